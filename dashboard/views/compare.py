"""Two builds, policies or drivers across devices."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import plotly.graph_objects as go
import streamlit as st
from markupsafe import Markup

from ...analysis.compare.rows import Comparison, Row
from ...analysis.compare.sides import Side
from ...analysis.profile.breakdown import Breakdown
from ...data.errors import VkwatchError
from ...data.model.series import Series
from ...data.store.activity import Activity
from ...data.store.queries import EVERYTHING
from ...data.store.selection import Selection
from ...jobs.compare.stored import breakdown_of, compare_stored
from ..components import names, ratios
from ..components.addresses import live
from ..components.labels import machine_remarks
from ..components.markup import badge, bullets, chart_title, heading, link, muted, notice, tag
from ..components.panels import panels_of
from ..components.snapshot import FACETS, Snapshot, cached_in_snapshot
from ..components.waterfall import moved_ops, waterfalls
from ..figures.curves import Curve, sweep_figure
from ..figures.style import NEUTRAL, LineStyle
from .controls import View, chart_grid, filter_test, show, show_empty
from .outdated import changes_of

MOST_SERIES = 1000
_ROWS_ON_A_PAGE = 15
_SWEEPS = _WATERFALLS = 4
_AXES = {"build": "Builds", "policy": "Policies", "driver": "Drivers", "backend": "Backends"}
_ADVICE = {
    "build": "vkwatch run --bench llama-bench --repo DIR --rev A --rev B",
    "policy": "vkwatch run --bench llama-bench --bin DIR --policy default --policy device-local",
    "driver": "vkwatch import RADV.log AMDVLK.log --machine NAME",
    "backend": "vkwatch import VULKAN.log CUDA.log --machine NAME",
}
_USUAL_SIDES = ("default", "Vulkan")


class Choice(NamedTuple):
    """What to compare, by the names that `vkwatch compare` takes."""

    a: Side
    b: Side
    build: str | None = None  # for sides that name none
    until: str | None = None  # or else the newest that both have, up to this one
    builds: frozenset[int | None] = frozenset()  # the keys of those that the sides name


def page(snapshot: Snapshot) -> None:
    view = View("compare", "Compare", "B's speed against A's. The intervals allow for the number of rows")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        default_builds = _default_builds(snapshot)
        usual = "policy" if len(default_builds) < 2 and len(snapshot.facets["policy"]) > 1 else "build"
        by = view.switch("Sides", "by", _AXES, usual, clears=("a", "b", "build", "until", "page", *_AXES))
        choice = _choose_builds(view, snapshot, default_builds) if by == "build" else _choose_sides(view, snapshot, by)
    with st.container(horizontal=True):
        facets = [facet for facet in FACETS if facet != by and (by, facet) != ("backend", "driver")]
        chosen = view.filter(snapshot, facets)
    if choice is None:
        return show_empty(f"Choose two {_AXES[by].lower()}", "Measure a second one like this:", _ADVICE[by])

    machines = _machines_with_both(snapshot, by, choice)
    chosen = {key for key in chosen if snapshot.series[key].machine in machines} or chosen
    series, left_out = _main_series(snapshot, chosen)
    if left_out:
        show(notice(f"This covers each device's main tests. Filter to reach the other {left_out:,} series."))
    if choice.until:
        show(muted(f"Up to {choice.until}, as the link asks.", link("Show the newest", view.link(until=None))))
    comparison = _compare_filtered(snapshot, choice, series)
    if comparison and comparison.rows:
        _show_comparison(view, snapshot, comparison)
        if by != "build" and not choice.build:
            view.pin(
                "until", snapshot.newest_id(side.build for row in comparison.rows for side in (row.a, row.b) if side)
            )
    elif ops := _profiles_alone(snapshot, choice, machines, facets):
        show(ops)
    else:
        under = " under these filters" if any(facet in st.query_params for facet in facets) else ""
        show_empty(f"These two have no test in common{under}", "Both must be measured on one machine:", _ADVICE[by])
        show(bullets(comparison.notes) if comparison else None)
    return view.offer_link_and_csv(ratios.CSV_HEADER, lambda: ratios.csv_rows(comparison) if comparison else ())


@cached_in_snapshot
def compare(snapshot: Snapshot, choice: Choice, selection: Selection = EVERYTHING, ops: bool = False) -> Comparison:
    selection = replace(selection, build=choice.build)
    return compare_stored(snapshot.store, choice.a, choice.b, selection, ops=ops, until=choice.until)


def _compare_filtered(snapshot: Snapshot, choice: Choice, series: tuple[str, ...]) -> Comparison | None:
    """None where the filters leave a side with nothing, which a comparison would take for a name that is unknown."""
    try:
        return compare(snapshot, choice, Selection(series=series))
    except VkwatchError:
        if choice.builds:
            raise
        return None


def _choose_builds(view: View, snapshot: Snapshot, defaults: list[int]) -> Choice:
    defaults = defaults or list(snapshot.builds)
    a = view.choose_build("A", "a", snapshot, snapshot.builds, defaults[0], ["page"])
    b = view.choose_build("B", "b", snapshot, snapshot.builds, defaults[-1], ["page"])
    return Choice(Side(_name_for_compare(snapshot, a)), Side(_name_for_compare(snapshot, b)), builds=frozenset({a, b}))


def _choose_sides(view: View, snapshot: Snapshot, by: str) -> Choice | None:
    """By default, the two that are commonest on machines with more than one."""
    found = {(s.machine, value) for s in snapshot.listed.values() if (value := getattr(s, by))}
    choices = Counter(machine for machine, _ in found)
    shared = Counter(value for machine, value in found if choices[machine] > 1)
    known = sorted({value for _, value in found}, key=lambda name: (name not in _USUAL_SIDES, -shared[name], name))
    a = view.choose("A", "a", known)
    b = view.choose("B", "b", known, next((name for name in known if name != a), None))
    at = view.choose_build(
        "At build", "build", snapshot, snapshot.builds, "The newest that both have", ["page", "until"]
    )
    if a is None or b is None or a == b:
        return None
    until = None if at else snapshot.find_build(st.query_params.get("until"))
    return Choice(Side(**{by: a}), Side(**{by: b}), _name_for_compare(snapshot, at), _name_for_compare(snapshot, until))  # type: ignore


def _machines_with_both(snapshot: Snapshot, by: str, choice: Choice) -> set[str]:
    if by == "build":
        return {
            name for name, machine in snapshot.machines.items() if choice.builds <= {*machine.builds, *machine.others}
        }
    found = {(series.machine, getattr(series, by)) for series in snapshot.listed.values()}
    both = {
        name for name in snapshot.machines if all((name, getattr(side, by)) in found for side in (choice.a, choice.b))
    }
    sweeps = snapshot.facets["benchmark"].get("transfer", ()) if by == "policy" else ()  # they cover every policy
    return both | {snapshot.series[key].machine for key in sweeps}


def _profiles_alone(snapshot: Snapshot, choice: Choice, machines: set[str], facets: list[str]) -> Markup | None:
    """The waterfalls of a machine that has profiles of both sides, and no speeds."""
    passes = filter_test(facets)
    graphs = (each for each in snapshot.graphs.values() if each.machine in machines and passes(each))
    if (graph := next(graphs, None)) is None:
        return None
    found = compare(snapshot, choice, Selection(machine=graph.machine, model=graph.model), ops=True).breakdowns
    wanted = ((each.b.series, each) for each in found if passes(each.b.series))
    return waterfalls(snapshot, islice(wanted, _WATERFALLS), live)


def _default_builds(snapshot: Snapshot) -> list[int]:
    """Those of the worst open change, or the last two of the longest history, or a build and its variant."""
    for change in changes_of(snapshot):
        start, end = change.start and snapshot.build_keys.get(change.start), snapshot.build_keys.get(change.end)
        if change.is_open and change.kind == "regression" and start and end and start != end:
            return [start, end]

    def comparable(machine: Activity) -> list[int]:
        variants = [key for key in machine.others if snapshot.builds[key].label]
        return machine.builds if len(machine.builds) > 1 else machine.builds + variants

    return max(map(comparable, snapshot.machines.values()), key=len)[-2:]


def _name_for_compare(snapshot: Snapshot, key: int | None) -> str | None:
    if key is None:
        return None
    build = snapshot.builds[key]
    return build.name if build.label or snapshot.build_ids[key] == build.name else build.commit or build.name


def _main_series(snapshot: Snapshot, chosen: Collection[int]) -> tuple[tuple[str, ...], int]:
    """Nobody reads thousands of rows, and each one widens the intervals of the rest."""
    kept: list[int] = []
    for panel in panels_of(snapshot, chosen):
        if len(kept) < MOST_SERIES:
            kept += panel
    return tuple(snapshot.series[key].id for key in kept), len(chosen) - len(kept)


def _show_comparison(view: View, snapshot: Snapshot, comparison: Comparison) -> None:
    answers = Counter(row.answer for row in comparison.rows)
    counts = (badge(f"{answers[answer]} {answer}", tone) for answer, tone in ratios.TONES.items() if answers[answer])
    rows = sorted(comparison.rows, key=_row_order)
    shown, pager = view.paged(rows, _ROWS_ON_A_PAGE)
    breakdowns = _breakdowns(snapshot, shown)
    summary = tag("p", *counts, ratios.row_badges(rows), moved_ops(breakdown for _, breakdown in breakdowns))
    show(summary, ratios.ratio_table(snapshot, comparison, shown, live))
    pager()
    show(waterfalls(snapshot, breakdowns, live))
    show(muted(bullets(comparison.notes)), machine_remarks(snapshot, (row.series.machine for row in rows)))
    if sweeps := ratios.find_sweeps(comparison.rows):
        show(heading("Sweeps", f"{_SWEEPS} of {len(sweeps)}; filter for more" if len(sweeps) > _SWEEPS else None))
        chart_grid([_sweep_chart(snapshot, comparison, sweep) for sweep in sweeps[:_SWEEPS]])


def _breakdowns(snapshot: Snapshot, rows: Sequence[Row]) -> list[tuple[Series, Breakdown]]:
    """Of the first rows whose model has been profiled on their machine."""
    profiled = {(series.machine, series.model) for series in snapshot.graphs.values()}
    tried = [row for row in rows if row.ratio and (row.series.machine, row.series.model) in profiled][:_WATERFALLS]
    if not tried:
        return []
    with snapshot.store.session():
        return [(row.series, found) for row in tried if (found := breakdown_of(snapshot.store, row))]


def _row_order(row: Row) -> tuple[bool, int, float]:
    """Models before transfers, bad news before good, large before small."""
    return row.series.size_bytes is not None, list(ratios.TONES).index(row.answer), -abs(math.log(row.ratio or 1))


def _sweep_chart(snapshot: Snapshot, comparison: Comparison, sweep: ratios.Sweep) -> tuple[Markup, go.Figure]:
    """Each side has its policy's colour. Under one policy, A is grey."""
    rows = list(sweep.rows.values())
    series, policy = rows[0].series, None if comparison.a.policy else rows[0].series.policy
    subtitle = (
        series.model,
        None if comparison.a.driver or comparison.a.backend else names.backend_and_driver(series),
        policy,
    )
    title = chart_title(f"{sweep.subject} on {series.device_name}", ratios.row_badges(rows), *subtitle)
    curves = []
    for index, side in enumerate((comparison.a, comparison.b)):
        samples = {size: (row.a, row.b)[index] for size, row in sweep.rows.items()}
        passed = {size: sample.value for size, sample in samples.items() if sample and sample.value is not None}
        style, dash = snapshot.palette[side.policy or series.policy], "solid"
        if index == 0 and side.policy is None:
            style, dash = LineStyle(NEUTRAL, style.symbol), "dash"
        curves.append(Curve(ratios.side_name(comparison, index, rows), style, dash, passed))
    return title, sweep_figure(curves, sweep.over, series.unit or "")
