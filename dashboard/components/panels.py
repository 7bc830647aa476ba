"""Which series share a chart, which charts come first, and what is marked on them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import numpy as np
from markupsafe import Markup

from ...analysis.changes.environments import differences
from ...data.model.changes import Change
from ...data.model.series import Series
from ...data.store.activity import recent_use
from ...data.store.charts import History
from ...data.text import format_change, format_settings
from ..figures.style import TONE_COLOURS
from ..figures.timeline import Line, Mark, Timeline
from . import names
from .addresses import Address
from .labels import shift_tone, warning_badges, warnings
from .markup import chart_title, link
from .snapshot import Snapshot, cached_in_snapshot
from .spreadsheet import SERIES_FIELDS, series_fields

Panel = tuple[int, ...]  # the keys of series that differ only in policy, backend and driver
Span = tuple[int | None, int | None]  # the keys of the first and last builds to show
WHOLE_SPAN = (None, None)

_BENCHMARKS = ("llama-bench", "server", "command", "ggml-transfer")
_TESTS = ("tg128", "pp512")
CSV_HEADER = (*SERIES_FIELDS, "build", "commit", "value", "low", "high", "unit", "runs", "failed_runs", "labels")


def panels_of(snapshot: Snapshot, series: Collection[int]) -> list[Panel]:
    """Two panels of each device in turn, so that a first page shows many devices and their main tests."""
    seen: dict[str, int] = defaultdict(int)
    turns = []
    for panel in _all_panels(snapshot):
        if chosen := tuple(key for key in panel if key in series):
            device = names.device_key(first := snapshot.known[chosen[0]])
            turns.append(((_is_minor(first), seen[device] // 2), chosen))
            seen[device] += 1
    return [panel for _, panel in sorted(turns, key=lambda turn: turn[0])]


def _is_minor(series: Series) -> bool:
    """A crash log, a placement or one size of a transfer: seldom what a visitor came for."""
    return series.test is None or not series.measure.has_direction or series.size_bytes is not None


def panel_with(snapshot: Snapshot, key: int) -> Panel:
    series = snapshot.known[key]
    if series.op:
        alike = snapshot.ops(machine=series.machine, model=series.model, test=series.test, op=series.op)
    else:
        alike = {other: snapshot.series[other] for other in snapshot.facets["device"][names.device_key(series)]}
    return next((panel for panel in group_panels(snapshot, alike) if key in panel), (key,))


def group_panels(snapshot: Snapshot, series: Mapping[int, Series]) -> list[Panel]:
    groups: dict[object, list[int]] = defaultdict(list)
    for key, each in series.items():
        groups[_workload(each), each.test, each.size_bytes, each.unit, each.op].append(key)
    policies = list(snapshot.palette)

    def line_order(key: int) -> tuple[int, str, int]:
        return policies.index(series[key].policy), names.backend_and_driver(series[key]), key

    return [tuple(sorted(keys, key=line_order)) for keys in groups.values()]


@cached_in_snapshot
def _all_panels(snapshot: Snapshot) -> list[Panel]:
    """The most interesting first."""
    use, recent = Counter[object](), recent_use(snapshot.store)
    for key, series in snapshot.series.items():
        use[_workload(series)] += recent.get(key, 0)

    def interest(panel: Panel) -> tuple[object, ...]:
        s = snapshot.known[panel[0]]
        machine = snapshot.machines[s.machine]
        by_device = len(machine.builds) < 2, -machine.runs.bit_length(), names.device_key(s)
        by_kind = _is_minor(s), (*_BENCHMARKS, s.benchmark).index(s.benchmark), s.test not in _TESTS
        by_workload = -use[_workload(s)], s.model or "", format_settings(s.settings)
        by_test = (*_TESTS, s.test).index(s.test), not s.test_name.startswith("tg"), -(s.size_bytes or 0)
        return by_device, by_kind, by_workload, by_test, panel[0]

    return sorted(group_panels(snapshot, snapshot.series), key=interest)


def _workload(series: Series) -> object:
    return series.machine, series.device_id, series.benchmark, series.model_id, frozenset(series.settings.items())


def panel_title(snapshot: Snapshot, panel: Panel, simulated: bool, address: Address) -> Markup:
    members = [snapshot.known[key] for key in panel]
    first = members[0]
    drivers = {names.backend_and_driver(series) for series in members}
    driver = drivers.pop() if len(drivers) == 1 else None
    direction = "lower is better" if first.measure.sign < 0 else None
    machine = link(first.machine, address("machines", machine=first.machine)) if first.device else None
    subtitle = first.model or first.benchmark, format_settings(first.settings), driver, direction, machine
    return chart_title(f"{first.test_name} on {first.device_name}", warning_badges(members, simulated), *subtitle)


def timeline_of(
    snapshot: Snapshot, panel: Panel, changes: Iterable[Change], address: Address, span: Span = WHOLE_SPAN
) -> Timeline:
    histories = {key: _within(snapshot, history, span) for key, history in snapshot.histories(panel).items()}
    drivers = sorted({names.backend_and_driver(snapshot.known[key]) for key in panel})
    calls, lines = {snapshot.known[key].calls for key in panel}, []
    for key, history in histories.items():
        series = snapshot.known[key]
        driver = names.backend_and_driver(series)
        name = f"{series.policy}, {driver or 'unknown driver'}" if len(drivers) > 1 else series.policy
        name += f", {series.calls:g} calls" if len(calls) > 1 else ""
        lines.append(Line(series.id, name, snapshot.palette[series.policy], drivers.index(driver), history))
    measured = set(np.concatenate([history["build"] for history in histories.values()]).tolist())
    return Timeline(
        lines,
        builds={key: build for key, build in snapshot.builds.items() if key in measured},
        mainline=len(measured & snapshot.positions.keys()),
        unit=snapshot.known[panel[0]].unit or "",
        changes=list(_change_marks(snapshot, {line.id for line in lines}, changes, address)),
        events=_environment_marks(snapshot, histories.values()),
    )


def csv_rows(snapshot: Snapshot, keys: Collection[int], span: Span = WHOLE_SPAN) -> Iterator[Sequence[object]]:
    """Every build of these series, with none thinned away."""
    provenance = snapshot.provenance(keys)
    for key, history in snapshot.histories(keys).items():
        series = snapshot.known[key]
        fields, labels = series_fields(series), ", ".join(warnings([series], provenance[key].simulated))
        for build_key, value, low, high, runs, failed, _ in _within(snapshot, history, span).tolist():
            build, figures = snapshot.builds[build_key], (value, low, high) if runs else (None, None, None)
            yield *fields, build.name, build.commit, *figures, series.unit, runs, failed, labels


def _within(snapshot: Snapshot, history: History, span: Span) -> History:
    """A span narrows the mainline. Other builds have no place in it, and stay."""
    first, last = (snapshot.positions.get(key or -1) for key in span)
    if first is None and last is None:
        return history
    places = np.array([snapshot.positions.get(build, -1) for build in history["build"].tolist()], int)
    return history[(places < 0) | (places >= (first or 0)) & (last is None or places <= last)]


def _change_marks(snapshot: Snapshot, series: set[str], changes: Iterable[Change], address: Address) -> Iterator[Mark]:
    for change in changes:
        if change.kind in ("policy", "stopped") or change.state == "dismissed" or change.withdrawn:
            continue
        shift = next((shift for shift in change.shifts if shift.series.id in series), None)
        if shift and (build := snapshot.build_keys.get(shift.end)):
            if shift.ratio is None:
                label = "✕ fails" if shift.after is None else "▲"
            else:
                label = f"{'▲' if shift.ratio > 1 else '▼'} {format_change(shift.ratio)}"
            text = f"{change.headline}\n{change.span}, {change.state}"
            yield Mark(build, label, text, TONE_COLOURS[shift_tone(shift)], address("change", id=change.id))


def _environment_marks(snapshot: Snapshot, histories: Iterable[History]) -> list[Mark]:
    texts: dict[int, dict[str, None]] = defaultdict(dict)
    for history in histories:
        keys = history["environment"]
        for index in np.flatnonzero(np.diff(keys)).tolist():
            before, after = snapshot.environments.get(keys[index]), snapshot.environments.get(keys[index + 1])
            build = int(history["build"][index + 1])
            if before and after and build in snapshot.positions:
                texts[build] |= dict.fromkeys(difference.text for difference in differences(before, after))
    return [Mark(build, "◆", "\n".join(["Environment changed:", *lines])) for build, lines in texts.items() if lines]
