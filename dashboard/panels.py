"""Which series share a chart, which charts come first, and what is marked on them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np
from markupsafe import Markup

from ..analysis.changes.environments import differences
from ..data.model.changes import Change, Shift
from ..data.model.series import Series
from ..data.store.charts import History, Levels, Provenance
from . import names
from .addresses import Address
from .figures.style import BETTER, WORSE
from .figures.timeline import Line, Mark, Timeline
from .labels import warning_badges, warnings
from .markup import link, muted, tag
from .snapshot import Snapshot, remembered

Panel = tuple[int, ...]  # the keys of series that differ only in policy and driver
Span = tuple[int | None, int | None]  # the keys of the first and last builds to show

_BENCHMARKS = ("llama-bench", "server", "command", "ggml-transfer")
_TESTS = ("tg128", "pp512")
CSV_HEADER = (
    "machine", "device", "driver", "policy", "benchmark", "model", "settings", "test", "size_bytes", "build", "commit",
    "value", "low", "high", "unit", "runs", "failed_runs", "labels",
)  # fmt: skip


def panels_of(snapshot: Snapshot, series: Collection[int]) -> list[Panel]:
    """Two panels of each device in turn, so that a first page shows many devices and their main tests."""
    seen: dict[str, int] = defaultdict(int)
    turns = []
    for panel in _all_panels(snapshot):
        if chosen := tuple(key for key in panel if key in series):
            device = names.device_key(first := snapshot.series[chosen[0]])
            turns.append(((_is_minor(first), seen[device] // 2), chosen))
            seen[device] += 1
    return [panel for _, panel in sorted(turns, key=lambda turn: turn[0])]


def _is_minor(series: Series) -> bool:
    """A crash log, a placement or one size of a transfer: seldom what a visitor came for."""
    return series.test is None or series.better == "neither" or series.size_bytes is not None


def panel_with(snapshot: Snapshot, series: int) -> Panel:
    return _panel_of_each(snapshot)[series]


@remembered
def _panel_of_each(snapshot: Snapshot) -> dict[int, Panel]:
    return {key: panel for panel in _all_panels(snapshot) for key in panel}


@remembered
def _all_panels(snapshot: Snapshot) -> list[Panel]:
    groups: dict[object, list[int]] = defaultdict(list)
    for key, s in snapshot.series.items():
        groups[_workload(s), s.test, s.size_bytes, s.unit].append(key)
    policies, use = list(snapshot.palette), Counter[object]()
    for key, series in snapshot.series.items():
        use[_workload(series)] += snapshot.use.get(key, 0)

    def interest(panel: Panel) -> tuple[object, ...]:
        s = snapshot.series[panel[0]]
        machine = snapshot.machines[s.machine]
        return (
            len(machine.builds) < 2, -machine.runs.bit_length(), names.device_key(s),
            _is_minor(s), (*_BENCHMARKS, s.benchmark).index(s.benchmark),
            s.test not in _TESTS, -use[_workload(s)], s.model or "", names.settings_text(s.settings),
            (*_TESTS, s.test).index(s.test), (s.test or "")[:2] != "tg", -(s.size_bytes or 0), panel[0],
        )  # fmt: skip

    def line_order(key: int) -> tuple[int, str]:
        return policies.index(snapshot.series[key].policy), names.driver_name(snapshot.series[key])

    return sorted((tuple(sorted(keys, key=line_order)) for keys in groups.values()), key=interest)


def _workload(series: Series) -> object:
    return series.machine, series.device_id, series.benchmark, series.model_id, frozenset(series.settings.items())


def panel_title(snapshot: Snapshot, panel: Panel, simulated: bool, address: Address) -> Markup:
    members = [snapshot.series[key] for key in panel]
    first = members[0]
    drivers = {names.driver_beside_device(series) for series in members}
    machine = link(first.machine, address("machines", machine=first.machine)) if first.device else None
    subtitle = muted(
        first.model or first.benchmark, names.settings_text(first.settings),
        drivers.pop() if len(drivers) == 1 else None, "lower is better" if first.better == "lower" else None, machine,
    )  # fmt: skip
    title = tag("b", names.test_name(first), " on ", names.device_name(first))
    return tag("div", tag("div", title, warning_badges(members, simulated)), subtitle, class_="panel")


def provenance_of(snapshot: Snapshot, series: Collection[int]) -> Provenance:
    return Provenance.of_all(history.provenance for history in snapshot.histories(series).values())


def timeline_of(
    snapshot: Snapshot, panel: Panel, changes: Iterable[Change], address: Address, *, span: Span = (None, None),
    relative: bool = False, picked: Sequence[tuple[str, int]] | None = None,
) -> Timeline:  # fmt: skip
    members = {key: snapshot.series[key] for key in panel}
    levels = {key: _within(snapshot, history.levels, span) for key, history in snapshot.histories(panel).items()}
    drivers = sorted({names.driver_name(series) for series in members.values()})
    lines = [
        Line(
            series.id, series.policy + (f", {names.driver_name(series) or 'unknown driver'}" * (len(drivers) > 1)),
            snapshot.palette[series.policy], drivers.index(names.driver_name(series)), levels[key],
        )
        for key, series in members.items()
    ]  # fmt: skip
    measured = set(np.concatenate([each["build"] for each in levels.values()]).tolist())
    builds = {key: build for key, build in snapshot.builds.items() if key in measured}
    return Timeline(
        lines, builds, mainline=len(measured & snapshot.positions.keys()), unit=members[panel[0]].unit or "",
        changes=list(_change_marks(snapshot, {line.id for line in lines}, changes, address)),
        events=_environment_marks(snapshot, levels.values()), picked=picked or (), relative=relative,
        clickable=picked is not None,
    )  # fmt: skip


def csv_rows(
    snapshot: Snapshot, histories: dict[int, History], span: Span = (None, None)
) -> Iterator[Sequence[object]]:
    """Every level, with none thinned away."""
    for key, history in histories.items():
        s = snapshot.series[key]
        named = (s.machine, s.device, s.driver, s.policy, s.benchmark, s.model)
        labels = ", ".join(warnings([s], history.provenance.simulated))
        for build, *figures, runs, failed, _ in _within(snapshot, history.levels, span).tolist():
            yield (
                *named, names.settings_text(s.settings), s.test, s.size_bytes, snapshot.builds[build].name,
                snapshot.builds[build].commit, *(figures if runs else [None] * 3), s.unit, runs, failed, labels,
            )  # fmt: skip


def is_worse(series: Series, ratio: float | None) -> bool:
    """A failure has no ratio. A figure that is neither better high nor low should not move at all."""
    return ratio is None or series.better == "neither" or (ratio < 1) == (series.better == "higher")


def _within(snapshot: Snapshot, levels: Levels, span: Span) -> Levels:
    """A span narrows the mainline. Other builds have no place in it, and stay."""
    first, last = (snapshot.positions.get(key or -1) for key in span)
    if first is None and last is None:
        return levels
    places = np.array([snapshot.positions.get(build, -1) for build in levels["build"].tolist()], int)
    return levels[(places < 0) | (places >= (first or 0)) & (last is None or places <= last)]


def _change_marks(snapshot: Snapshot, series: set[str], changes: Iterable[Change], address: Address) -> Iterator[Mark]:
    for change in changes:
        if change.kind == "policy" or change.state == "dismissed":
            continue
        shift: Shift | None = next((shift for shift in change.shifts if shift.series.id in series), None)
        if shift and (build := snapshot.build_keys.get(shift.end)):
            ratio = shift.ratio
            label = "✕ fails" if shift.after is None else "▲" if ratio is None or ratio > 1 else "▼"
            yield Mark(
                build, label if ratio is None else f"{label} {names.percent(ratio)}",
                f"{change.headline}\n{change.span}, {change.state}",
                WORSE if is_worse(shift.series, ratio) else BETTER, address("change", id=change.id),
            )  # fmt: skip


def _environment_marks(snapshot: Snapshot, histories: Iterable[Levels]) -> list[Mark]:
    texts: dict[int, dict[str, None]] = defaultdict(dict)
    for levels in histories:
        for index in np.flatnonzero(np.diff(levels["environment"])).tolist():
            before, after = (
                snapshot.environments.get(key) for key in levels["environment"][index : index + 2].tolist()
            )
            build = int(levels["build"][index + 1])
            if before and after and build in snapshot.positions:
                texts[build] |= dict.fromkeys(difference.text for difference in differences(before, after))
    return [Mark(build, "◆", "\n".join(["Environment changed:", *lines])) for build, lines in texts.items() if lines]
