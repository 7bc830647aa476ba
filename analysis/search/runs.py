"""The runs of one search in the order taken, with the machine's own drift taken out."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from itertools import pairwise
from statistics import fmean, median, median_low

from .models import TRUSTED_RUNS

Measure = Callable[[int], float | None]

_TREND_Z = 3.8


class Runs:
    """Readings are values on a scale where a step is a fall: logarithms where all values have one sign.

    Once the machine is seen to drift, earlier readings are dropped, and each new run is taken between two runs of
    a reference commit and read against them.
    """

    def __init__(self, measure: Measure, sign: int, linear: bool) -> None:
        self._measure, self._sign = measure, sign
        self.values: dict[int, list[float]] = defaultdict(list)
        self.lost: Counter[int] = Counter()
        self.count = 0
        self.readings: dict[int, tuple[float, ...]] = {}
        self.reference: int | None = None  # set once runs are paired with it
        self._log: list[tuple[int, float]] = []
        self._signs: set[int] = {0, 1} if linear else set()
        self._unit = 1.0  # keeps squares within what a float holds
        self._trend = self._trend_variance = 0.0

    def take(self, commit: int) -> None:
        if self.reference is None:
            self.add(commit, self._measure(commit))
            return
        if not self._log:
            self.add(self.reference, self._measure(self.reference))
        self.add(commit, self._measure(commit))
        if commit in self.values and commit != self.reference:
            self.add(self.reference, self._measure(self.reference))

    def add(self, commit: int, value: float | None) -> None:
        self.count += 1
        if value is None or not math.isfinite(value):
            self.lost[commit] += 1
            return
        earlier = self.values[commit]
        # Kendall's statistic within commits: do later runs of the same binary tend one way?
        self._trend += sum((value > other) - (value < other) for other in earlier)
        self._trend_variance += len(earlier) * (len(earlier) + 2) / 3
        earlier.append(value)
        self._log.append((commit, value))
        signs = self._signs | {(value > 0) - (value < 0)}
        if signs == self._signs and self.reference is None:
            self.readings[commit] = (*self.readings.get(commit, ()), self._reading(value))
        else:
            self._signs, self._unit = signs, max(abs(value) for _, value in self._log) or 1.0
            self._read_again()

    def usable(self, commit: int) -> bool:
        """A commit that has given values may lose a run now and then."""
        return self.lost[commit] <= 2 * len(self.values.get(commit, ()))

    def between(self, first: int, last: int) -> dict[int, tuple[float, ...]]:
        return {commit: readings for commit, readings in self.readings.items() if first <= commit <= last}

    def since(self, commit: int) -> int:
        """Runs since this commit's last."""
        return next((age for age, (other, _) in enumerate(reversed(self._log)) if other == commit), len(self._log))

    def wander(self, noise: float) -> float:
        """How far neighbouring builds usually differ, beyond the noise. A few steps have no effect on it."""
        levels = [median(self.readings[commit]) for commit in sorted(self.readings)]
        return math.sqrt(max(median_low(abs(a - b) for a, b in pairwise(levels)) ** 2 - 2 * noise**2, 0))

    def resolution(self) -> float:
        """The least difference that means anything: paired runs are no closer than the reference is steady."""
        if self.reference is None:
            return 0.0
        readings = [self._reading(value) for commit, value in self._log if commit == self.reference]
        return median([abs(a - b) for a, b in pairwise(readings)] or [0]) / 4

    def trending(self) -> bool:
        return self.reference is None and self._trend**2 > _TREND_Z**2 * self._trend_variance

    def has_moved(self, commit: int, tolerance: float) -> bool:
        """Run a commit again. Is it, run after run, no longer where it was?"""
        level, sides = median(self.readings[commit]), set()
        for _ in range(TRUSTED_RUNS):
            self.take(commit)
            shift = self.readings[commit][-1] - level
            sides.add(shift > 0)
            if abs(shift) <= tolerance or len(sides) > 1:
                return False
        return True

    def pair_with(self, reference: int) -> None:
        self.reference, self._log, self.readings = reference, [], {}

    def _reading(self, value: float) -> float:
        if self._signs == {1}:
            return self._sign * math.log(value)
        return -self._sign * math.log(-value) if self._signs == {-1} else self._sign * value / self._unit

    def _read_again(self) -> None:
        log = [(commit, self._reading(value)) for commit, value in self._log]
        readings: dict[int, list[float]] = defaultdict(list)
        for time, (commit, reading) in enumerate(log):
            if self.reference is None:
                readings[commit].append(reading)
            elif around := [*self._nearest(reversed(log[:time])), *self._nearest(log[time + 1 :])]:
                readings[commit].append(reading - fmean(around))
        self.readings = {commit: tuple(values) for commit, values in readings.items()}

    def _nearest(self, log: Iterable[tuple[int, float]]) -> list[float]:
        return next(([reading] for commit, reading in log if commit == self.reference), [])
