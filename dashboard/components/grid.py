"""The device-by-test grid: each series' newest value against a baseline."""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from functools import partial
from statistics import geometric_mean
from typing import NamedTuple

from markupsafe import Markup

from ...data.model.series import Series
from ...data.store.charts import Trend, load_trends
from ...data.text import format_change, format_settings, natural_order
from . import names
from .addresses import Address
from .labels import figure_text, warning_badges
from .markup import join, link, muted, policy_chip, table, tag
from .snapshot import Snapshot, cached_in_snapshot

WINDOW = 30  # a machine's recent builds; by default, a series' baseline is the oldest of them that it passed at
_COLUMNS = 8
_LEAST_COLOURED = 0.03  # a smaller move gets no colour


class Move(NamedTuple):
    """How one series has moved since its baseline."""

    series: Series
    build: int
    value: float | None  # None where it fails at its newest build
    baseline: int | None
    before: float | None
    speed: float | None  # against the baseline: above 1 is better, whatever the unit


GridRow = list[Move]  # of one device, driver and policy


@cached_in_snapshot
def grid_rows(snapshot: Snapshot, baseline: int | None) -> list[GridRow]:
    """Failing rows first, then by their worst move."""
    rows: dict[object, GridRow] = defaultdict(list)
    for move in _moves(snapshot, baseline):
        # Transfers come in dozens of sizes, which one figure cannot stand for. The Memory page has them.
        if move.speed or move.series.size_bytes is None:
            rows[names.device_key(move.series), names.backend_and_driver(move.series), move.series.policy].append(move)
    return sorted(rows.values(), key=lambda row: min(0 if m.value is None else m.speed or math.inf for m in row))


def _moves(snapshot: Snapshot, baseline: int | None) -> list[Move]:
    known = dict(snapshot.trends) if baseline is None else {}
    if waiting := snapshot.machines.keys() - known:
        known |= {name: {} for name in waiting}
        for key, trend in _read_trends(snapshot, waiting, baseline).items():
            known[snapshot.series[key].machine][key] = trend
    if baseline is None:
        snapshot.trends = known
    trends = ((series, known[series.machine].get(key)) for key, series in snapshot.series.items())
    return [
        Move(series, *trend, series.measure.speedup(trend.before, trend.value)) for series, trend in trends if trend
    ]


def _read_trends(snapshot: Snapshot, machines: Collection[str], baseline: int | None) -> dict[int, Trend]:
    places, spans, ends = snapshot.positions, {}, {}
    wanted = {key for key, build in snapshot.builds.items() if key not in places and not build.label}
    for name in machines:
        builds = snapshot.machines[name].builds
        end = None if baseline is None else bisect_right(builds, places[baseline], key=places.__getitem__)
        bases = builds[:end][-WINDOW:]
        wanted.update(builds[-WINDOW:], bases)
        spans[name] = range(places[bases[0]], places[bases[-1]] + 1) if bases else range(0)
        if bases:
            ends[name] = bases[0] if baseline is None else bases[-1], builds[-1]
    speeds = {
        key: series.machine
        for key, series in snapshot.series.items()
        if series.machine in machines and series.test and series.measure.has_direction
    }
    load = partial(load_trends, snapshot.store, spans=spans, latest=baseline is not None)
    with snapshot.store.session():
        # Most series have both ends of their machine's span. Only the rest need a value for every build between.
        quick = load(speeds, set().union(*ends.values()))
        trends = {key: trend for key, trend in quick.items() if (trend.baseline, trend.build) == ends.get(speeds[key])}
        return trends | load(speeds.keys() - trends, wanted) if len(trends) < len(speeds) else trends


def grid_table(snapshot: Snapshot, rows: Sequence[GridRow], address: Address) -> Markup:
    tests, body = grid_columns(rows), []
    for row in rows:
        series = row[0].series
        device, driver = names.device_key(series), names.driver_name(series)
        name = link(snapshot.device_names[device], address("timeline", device=device))
        badges = warning_badges((move.series for move in row), snapshot.is_simulated(series.machine))
        title = join(name, muted(names.backend_and_driver(series)), badges, separator=" ")
        links = {test: address("timeline", device=device, driver=driver, test=test) for test in tests}
        cells = (_cell(snapshot, moves_in(row, test), links[test]) for test in tests)
        body.append([title, policy_chip(series.policy, snapshot.palette), *cells])
    return tag("div", table(["Device", "Policy", *tests], body, numeric=tests), class_="grid")


def moves_in(row: GridRow, test: str) -> list[Move]:
    return [move for move in row if move.series.test == test]


def grid_columns(rows: Sequence[GridRow]) -> list[str]:
    """The tests that most rows have a move in, and one more for each row that has none of those."""
    moved = Counter(test for row in rows for test in {move.series.test: None for move in row if move.speed})
    measured = Counter(move.series.test for row in rows for move in row)
    tests = [test for test, _ in (moved or measured).most_common(_COLUMNS)]
    for row in rows:
        if not any(move.series.test in tests for move in row):
            tests.append(row[0].series.test)
    return sorted(filter(None, tests), key=natural_order)


def cell_texts(moves: Sequence[Move]) -> tuple[str | None, str | None]:
    """A cell's change, and the line under it: the newest value, or how many series the change is the mean of.

    A new series has no baseline yet.
    """
    speeds, failing = [move.speed for move in moves if move.speed], sum(move.value is None for move in moves)
    text = format_change(geometric_mean(speeds)) if speeds else "fails" if 0 < failing == len(moves) else None
    if len(moves) > 1:
        if failing or not speeds:
            return text, f"{failing} of {len(moves)} fail" if failing else f"{len(moves)} new"
        compared = f"mean of {len(speeds)}" if len(speeds) > 1 else "1 series"
        return text, compared if len(speeds) == len(moves) else f"{compared}, {len(moves) - len(speeds)} new"
    return text, next((m.series.measure.format(m.value) for m in moves if m.value is not None), None)


def _cell(snapshot: Snapshot, moves: list[Move], address: str | None) -> Markup | None:
    if not moves:
        return None
    text, detail = cell_texts(moves)
    speed = geometric_mean([move.speed for move in moves if move.speed] or [1])
    speed = 0.5 if any(move.value is None for move in moves) else speed  # a failure sets the colour
    distance = abs(math.log(speed))
    strength = 0 if distance < _LEAST_COLOURED else min(45, 10 + 70 * distance)
    style = {"class_": "cell better" if speed > 1 else "cell worse", "style": f"--strength: {strength:.0f}%"}
    tooltip = "\n".join(_describe(snapshot, move) for move in sorted(moves, key=lambda move: not move.speed)[:12])
    return link(join(text and tag("b", text), muted(detail)), address, title=tooltip, **style)


def _describe(snapshot: Snapshot, move: Move) -> str:
    series = move.series
    figures = (
        f"{figure_text(series, value)} at {snapshot.builds[build].name}"
        for value, build in ((move.before, move.baseline), (move.value, move.build))
        if build is not None
    )
    subject = f"{series.model or series.test_name} {format_settings(series.settings)}".strip()
    return f"{subject}: {' to '.join(figures)}"
