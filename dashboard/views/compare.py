"""Two builds, policies or drivers across devices."""

import math
from collections import Counter
from collections.abc import Collection

import plotly.graph_objects as go
import streamlit as st
from markupsafe import Markup

from ...analysis.compare.rows import Comparison, Row
from ...analysis.compare.sides import Side
from ...data.store.activity import Activity
from ...data.store.selection import Selection
from ...jobs.compare.stored import compare_stored
from ..components import names, ratios
from ..components.addresses import live
from ..components.labels import machine_remarks
from ..components.markup import badge, bullets, chart_title, heading, muted, notice, tag
from ..components.panels import panels_of
from ..components.snapshot import FACETS, Snapshot, cached_in_snapshot
from ..components.waterfall import End, waterfalls
from ..figures.curves import Curve, sweep_figure
from ..figures.style import NEUTRAL, LineStyle
from .controls import View, changes_of, chart_grid, show, show_empty

MOST_SERIES = 1000
_ROWS_ON_A_PAGE = 15
_SWEEPS = _WATERFALLS = 4
_AXES = {"build": "Builds", "policy": "Policies", "driver": "Drivers"}
_ADVICE = {
    "build": "vkwatch run --bench llama-bench --repo DIR --rev A --rev B",
    "policy": "vkwatch run --bench llama-bench --bin DIR --policy default --policy device-local",
    "driver": "vkwatch import RADV.log AMDVLK.log --machine NAME",
}


def page(snapshot: Snapshot) -> None:
    view = View("compare", "Compare", "B's speed against A's. The intervals allow for the number of rows")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        default_builds = _default_builds(snapshot)
        usual = "policy" if len(default_builds) < 2 and len(snapshot.facets["policy"]) > 1 else "build"
        by = view.switch("Sides", "by", _AXES, usual, clears=("a", "b", "build", "page", *_AXES))
        options, defaults = _sides(snapshot, by, default_builds)
        a, b = (view.choose(name.upper(), name, options, default) for name, default in zip("ab", defaults, strict=True))
        builds = list(reversed(snapshot.build_ids.values()))
        at = view.choose_optional("At build", "build", builds, "The newest that both have") if by != "build" else None
    with st.container(horizontal=True):
        chosen = view.filter(snapshot, [facet for facet in FACETS if facet != by])
    if a is None or b is None or (a == b and by != "build"):
        return show_empty(f"Choose two {_AXES[by].lower()}", "Measure a second one like this:", _ADVICE[by])

    sides = [Side(_name_for_compare(snapshot, id)) if by == "build" else Side(**{by: id}) for id in (a, b)]
    if by == "build":
        both = {snapshot.find_build(a), snapshot.find_build(b)}
        machines = {name for name, machine in snapshot.machines.items() if both <= {*machine.builds, *machine.others}}
        chosen = {key for key in chosen if snapshot.series[key].machine in machines} or chosen
    series, left_out = _main_series(snapshot, chosen)
    comparison = compare(snapshot, sides[0], sides[1], series, at and _name_for_compare(snapshot, at))
    if left_out:
        show(notice(f"This covers each device's main tests. Filter to reach the other {left_out:,} series."))
    if comparison.rows:
        _show_comparison(view, snapshot, comparison)
    else:
        show_empty("These two have no test in common", "Both must be measured on one machine:", _ADVICE[by])
        show(bullets(comparison.notes))
    return view.offer_link_and_csv(ratios.CSV_HEADER, lambda: ratios.csv_rows(comparison))


@cached_in_snapshot
def compare(snapshot: Snapshot, a: Side, b: Side, series: tuple[str, ...] | None, build: str | None) -> Comparison:
    return compare_stored(snapshot.store, a, b, Selection(series=series, build=build))


def _sides(snapshot: Snapshot, by: str, default_builds: list[int]) -> tuple[list[str], list[str | None]]:
    """What can be a side, and two that have something in common."""
    if by == "build":
        pair = [snapshot.build_ids[key] for key in default_builds] or [None]
        return list(reversed(snapshot.build_ids.values())), [pair[0], pair[-1]]
    # The commonest on machines that have more than one.
    found = {(s.machine, value) for s in snapshot.series.values() if (value := getattr(s, by))}
    choices = Counter(machine for machine, _ in found)
    shared = Counter(value for machine, value in sorted(found) if choices[machine] > 1)
    known = sorted({value for _, value in found}, key=lambda value: (value != "default", -shared[value], value))
    return known, [known[index] if index < len(known) else None for index in (0, 1)]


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


def _name_for_compare(snapshot: Snapshot, id: str) -> str:
    build = snapshot.builds[snapshot.find_build(id) or 0]
    return build.name if build.label or id == build.name else build.commit or build.name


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
    show(tag("p", *counts, ratios.row_badges(rows)), ratios.ratio_table(snapshot, comparison, shown, live))
    pager()
    pairs = (
        [End(side.series, side.build, side.value) for side in (row.a, row.b) if side] for row in shown if row.ratio
    )
    show(waterfalls(snapshot, ((a, b) for a, b in pairs), _WATERFALLS, live))
    show(muted(bullets(comparison.notes)), machine_remarks(snapshot, (row.series.machine for row in rows)))
    if sweeps := ratios.find_sweeps(comparison.rows):
        show(heading("Sweeps", f"{_SWEEPS} of {len(sweeps)}; filter for more" if len(sweeps) > _SWEEPS else None))
        chart_grid([_sweep_chart(snapshot, comparison, sweep) for sweep in sweeps[:_SWEEPS]])


def _row_order(row: Row) -> tuple[bool, int, float]:
    """Models before transfers, bad news before good, large before small."""
    return row.series.size_bytes is not None, list(ratios.TONES).index(row.answer), -abs(math.log(row.ratio or 1))


def _sweep_chart(snapshot: Snapshot, comparison: Comparison, sweep: ratios.Sweep) -> tuple[Markup, go.Figure]:
    """Each side has its policy's colour. Under one policy, A is grey."""
    rows = list(sweep.rows.values())
    series, policy = rows[0].series, None if comparison.a.policy else rows[0].series.policy
    subtitle = series.model, None if comparison.a.driver else names.backend_and_driver(series), policy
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
