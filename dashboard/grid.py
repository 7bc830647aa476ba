"""The device-by-test grid: each series' newest level against a baseline."""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import geometric_mean
from typing import NamedTuple

from markupsafe import Markup

from ..data.model.series import Series
from ..data.store.charts import load_ends
from ..data.text import format_value
from . import names
from .addresses import Address
from .labels import warning_badges
from .markup import join, link, muted, policy_chip, table, tag
from .snapshot import Snapshot, remembered

WINDOW = 30  # with no baseline chosen, each series is set against its oldest level in this many of its machine's builds
_COLUMNS = 8
_QUIET = 0.03  # a smaller move gets no colour


class Move(NamedTuple):
    series: Series
    build: int
    value: float | None  # None where it fails at its newest build
    baseline: int | None = None
    before: float | None = None

    @property
    def speed(self) -> float | None:
        """Against the baseline: above 1 is better, whatever the unit."""
        if not self.value or not self.before or min(self.value, self.before) < 0:
            return None
        return self.before / self.value if self.series.better == "lower" else self.value / self.before


GridRow = list[Move]  # of one device, driver and policy


@remembered
def grid_rows(snapshot: Snapshot, baseline: int | None) -> list[GridRow]:
    """Failing rows first, then by their worst move."""
    rows: dict[object, GridRow] = defaultdict(list)
    for move in _moves(snapshot, baseline):
        # Transfers come in dozens of sizes, which one figure cannot stand for. The Memory page has them.
        if move.speed or move.series.size_bytes is None:
            rows[names.device_key(move.series), names.driver_name(move.series), move.series.policy].append(move)
    return sorted(rows.values(), key=lambda row: min(0 if m.value is None else m.speed or math.inf for m in row))


def _moves(snapshot: Snapshot, baseline: int | None) -> Iterator[Move]:
    places, spans = snapshot.positions, {}
    wanted = {key for key, build in snapshot.builds.items() if key not in places and not build.label}
    for name, machine in snapshot.machines.items():
        end = None if baseline is None else bisect_right(machine.builds, places[baseline], key=places.__getitem__)
        bases = machine.builds[:end][-WINDOW:]
        wanted.update(machine.builds[-WINDOW:], bases)
        spans[name] = range(places[bases[0]], places[bases[-1]] + 1) if bases else range(0)
    speeds = {
        key: spans.get(series.machine, range(0))
        for key, series in snapshot.series.items()
        if series.better != "neither" and series.test
    }
    for key, ends in load_ends(snapshot.store, wanted, speeds, latest=baseline is not None).items():
        yield Move(snapshot.series[key], *ends)


def grid_table(snapshot: Snapshot, rows: Sequence[GridRow], address: Address) -> Markup:
    tests = grid_columns(rows)
    body = []
    for row in rows:
        series = row[0].series
        device = names.device_key(series)
        simulated = snapshot.is_simulated(series.machine)
        cells = (
            _cell(snapshot, moves, address("timeline", device=device, driver=names.driver_name(series), test=test))
            if (moves := [move for move in row if move.series.test == test]) else None
            for test in tests
        )  # fmt: skip
        title = [link(snapshot.device_names[device], address("timeline", device=device))]
        title += [muted(names.driver_beside_device(series)), warning_badges((move.series for move in row), simulated)]
        body.append([join(title, " "), policy_chip(series.policy, snapshot.palette), *cells])
    return tag("div", table(["Device", "Policy", *tests], body, numeric=tests), class_="grid")


def grid_columns(rows: Sequence[GridRow]) -> list[str]:
    """The tests that most rows have a move in, and one more for each row that has none of those."""
    moved = Counter(test for row in rows for test in {move.series.test: None for move in row if move.speed})
    measured = Counter(move.series.test for row in rows for move in row)
    tests = [test for test, _ in (moved or measured).most_common(_COLUMNS)]
    for row in rows:
        if not any(move.series.test in tests for move in row):
            tests.append(row[0].series.test)
    return sorted(filter(None, tests), key=names.natural)


def cell_texts(moves: Sequence[Move]) -> tuple[str | None, str | None]:
    """The move, and what it is of."""
    speeds, failing = [move.speed for move in moves if move.speed], sum(move.value is None for move in moves)
    text = names.percent(geometric_mean(speeds)) if speeds else "fails" if 0 < failing == len(moves) else None
    if len(moves) > 1:
        return text, f"{failing} of {len(moves)} fail" if failing else f"{len(moves)} series"
    return text, next((format_value(m.value, m.series.unit) for m in moves if m.value is not None), None)


def _cell(snapshot: Snapshot, moves: list[Move], address: str | None) -> Markup:
    text, detail = cell_texts(moves)
    speed = geometric_mean([move.speed for move in moves if move.speed] or [1])
    speed = 0.5 if any(move.value is None for move in moves) else speed  # a failure sets the colour
    distance = abs(math.log(speed))
    strength = 0 if distance < _QUIET else min(45, 10 + 70 * distance)
    return link(
        join([text and tag("b", text), muted(detail)]), address, style=f"--strength: {strength:.0f}%",
        class_=f"cell {'better' if speed > 1 else 'worse'}", title="\n".join(_told(snapshot, m) for m in moves[:12]),
    )  # fmt: skip


def _told(snapshot: Snapshot, move: Move) -> str:
    levels = [(move.before, move.baseline)] * (move.baseline is not None) + [(move.value, move.build)]
    figures = (
        f"{'fails' if value is None else format_value(value, move.series.unit)} at {snapshot.builds[build or 0].name}"
        for value, build in levels
    )
    subject = (
        move.series.model or names.test_name(move.series),
        names.settings_text(move.series.settings),
    )
    return f"{' '.join(filter(None, subject))}: {' to '.join(figures)}"
