"""The runs of one search in the order taken, with the machine's own drift taken out."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from statistics import fmean, median

from ..stats.noise import from_differences
from .speeds import Speeds, two_speeds
from .thresholds import THRESHOLDS

RunCommit = Callable[[int], float | None]


class Runs:
    """Readings are values on a scale where the step is a fall: logarithms, where all values have one sign.

    Once the machine is seen to drift, earlier readings are dropped, and each new run is taken between two runs of
    a reference commit and read against them.
    """

    def __init__(self, measure: RunCommit, sign: int, linear: bool) -> None:
        self._measure, self._sign = measure, sign
        self.values: dict[int, list[float]] = defaultdict(list)
        self.lost: Counter[int] = Counter()  # runs that gave no value
        self.count = 0
        self.readings: dict[int, tuple[float, ...]] = {}
        self.reference: int | None = None  # set once runs are paired with it
        self.two_speeds: Speeds | None = None
        self._fitted_at = 0  # the count of runs
        self._in_order: list[tuple[int, float]] = []
        self._signs: set[int] = {0, 1} if linear else set()
        self._unit = 1.0  # keeps squares within what a float holds
        self._trend = self._trend_variance = 0.0

    def take(self, commit: int) -> None:
        if self.reference is not None and not self._in_order:
            self.add(self.reference, self._measure(self.reference))
        self.add(commit, self._measure(commit))
        if self.reference is not None and commit in self.values and commit != self.reference:
            self.add(self.reference, self._measure(self.reference))

    def add(self, commit: int, value: float | None) -> None:
        self.count += 1
        if value is None or not math.isfinite(value):
            self.lost[commit] += 1
            return
        earlier = self.values[commit]
        self._trend += sum((value > other) - (value < other) for other in earlier)
        self._trend_variance += len(earlier) * (len(earlier) + 2) / 3
        earlier.append(value)
        self._in_order.append((commit, value))
        signs = self._signs | {(value > 0) - (value < 0)}
        if signs == self._signs and self.reference is None:
            self.readings[commit] = (*self.readings.get(commit, ()), self._reading(value))
        else:
            self._signs, self._unit = signs, max(abs(value) for _, value in self._in_order) or 1.0
            self._read_again()

    def first_measurable(self, commits: Iterable[int]) -> int | None:
        for commit in commits:
            if commit not in self.values and self.is_usable(commit):
                self.take(commit)
            if commit in self.values:
                return commit
        return None

    def run_in_turn(self, first: int, last: int) -> bool:
        """Run both until each has a median that can be trusted. False if one has no reading."""
        while short := [end for end in (last, first) if len(self.readings.get(end, ())) < THRESHOLDS.trusted_runs]:
            if not all(self.is_usable(commit) for commit in (*short, self.reference) if commit is not None):
                break
            self.take(min(short, key=lambda end: len(self.readings.get(end, ()))))
        return first in self.readings and last in self.readings

    def is_usable(self, commit: int) -> bool:
        """A commit that has given values may lose a run now and then."""
        return self.lost[commit] <= 2 * len(self.values.get(commit, ()))

    def is_untried(self, commit: int) -> bool:
        return commit not in self.readings and self.is_usable(commit)

    def level(self, commit: int) -> float:
        return self.two_speeds.level(self.readings[commit]) if self.two_speeds else median(self.readings[commit])

    def is_above(self, commit: int, other: int, margin: float) -> bool:
        """Whether it is clearly the faster. Not by the gap between two speeds, which a few runs can show by chance."""
        difference = self.level(commit) - self.level(other)
        return difference > margin and not (self.two_speeds and abs(difference - self.two_speeds.gap) < margin)

    def differ(self, commit: int, other: int, margin: float) -> bool:
        return self.is_above(commit, other, margin) or self.is_above(other, commit, margin)

    def look_for_two_speeds(self, now: bool = False) -> None:
        """Unless it was done a few runs ago. Runs that are read against a reference have no such groups."""
        if self.reference is None and (now or self.count > 1.1 * self._fitted_at):
            self._fitted_at = self.count
            self.two_speeds = two_speeds(list(self.readings.values()))

    def since(self, commit: int) -> int:
        """Runs since this commit's last."""
        newest_first = [other for other, _ in reversed(self._in_order)]
        return newest_first.index(commit) if commit in newest_first else len(newest_first)

    def between_builds(self) -> float:
        """How far neighbouring builds usually differ. The largest third of the differences may be steps."""
        levels = [self.level(commit) for commit in sorted(self.readings)]
        return from_differences(levels, steps=len(levels) // 3 + 1).sigma

    def has_trend(self) -> bool:
        """Whether later runs of the same commit tend one way: the Mann-Kendall test, summed over commits.

        Mann, Econometrica 13 (1945). The sum is that of Hirsch, Slack and Smith, Water Resources Research 18 (1982).
        """
        return self.reference is None and self._trend**2 > THRESHOLDS.trend_z**2 * self._trend_variance

    def has_moved(self, commit: int, tolerance: float) -> bool:
        """Run a commit again. It has moved if more runs in a row are off to one side than two speeds would give."""
        level, sides = median(self.readings[commit]), set()
        for count in range(THRESHOLDS.drift_runs):
            self.take(commit)
            shift = self.readings[commit][-1] - level
            sides.add(shift > 0)
            if abs(shift) <= (tolerance if count < THRESHOLDS.trusted_runs else tolerance / 2) or len(sides) > 1:
                return False
        return True

    def pair_with(self, reference: int) -> None:
        self.reference, self._in_order, self.readings, self.two_speeds = reference, [], {}, None

    def _reading(self, value: float) -> float:
        if self._signs == {1}:
            return self._sign * math.log(value)
        return -self._sign * math.log(-value) if self._signs == {-1} else self._sign * value / self._unit

    def _read_again(self) -> None:
        in_order = [(commit, self._reading(value)) for commit, value in self._in_order]
        self.readings = {}
        for time, (commit, reading) in enumerate(in_order):
            references = self._next_reference(reversed(in_order[:time])) + self._next_reference(in_order[time + 1 :])
            if references or self.reference is None:
                self.readings[commit] = (*self.readings.get(commit, ()), reading - fmean(references or [0]))

    def _next_reference(self, runs: Iterable[tuple[int, float]]) -> list[float]:
        return next(([reading] for commit, reading in runs if commit == self.reference), [])
