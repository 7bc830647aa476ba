"""What a move does to a regression. It may win the speed back, and it may show where the cause lies."""

import math
from collections.abc import Callable, Sequence
from statistics import fmean, median
from typing import Literal, NamedTuple

from ..stats.noise import from_repeats
from .thresholds import THRESHOLDS

Side = Literal["good", "bad"]
# At least so many runs of one build, with the move made. Runs that give no figure are left out.
Readings = Callable[[Side, int], Sequence[float]]


class Regression(NamedTuple):
    """The runs of its two builds. For a failure, a run is 1 if it works and 0 if it fails."""

    good: Sequence[float]
    bad: Sequence[float]
    is_failure: bool = False
    is_speed: bool = True  # as opposed to a time

    @property
    def step(self) -> float:
        return median(self.good) - median(self.bad)

    @property
    def is_shown(self) -> bool:
        """Whether the bad build is the worse, by more than one run's noise."""
        if not (self.good and self.bad):
            return False
        if self.is_failure:
            return fmean(self.bad) < fmean(self.good)
        return (self.step > 0) == self.is_speed and self.noise < 1

    @property
    def noise(self) -> float:
        """Of one run, as a share of the step."""
        return from_repeats([self.good, self.bad]).sigma / abs(self.step) if self.step else math.inf

    @property
    def runs_needed(self) -> int:
        """A flaky failure gets enough to show itself four times on average, and a figure enough to be precise."""
        if self.is_failure:
            rate = max(1 - fmean(self.good), 1 - fmean(self.bad), 0.05)
            return 1 if rate == 1 else math.ceil(4 / rate)
        return max(2, math.ceil(min(THRESHOLDS.most_workaround_runs, (self.noise / THRESHOLDS.precision) ** 2)))

    @property
    def is_clear(self) -> bool:
        """Whether it is shown, and the runs allowed are enough to tell what a move does to it."""
        return self.is_shown and self.runs_needed < THRESHOLDS.most_workaround_runs

    def share_recovered(self, readings: Sequence[float]) -> float:
        """Where these runs stand between the bad build, 0, and the good one, 1."""
        if self.is_failure:
            return float(all(readings))
        return (median(readings) - median(self.bad)) / self.step if self.step else 0

    def share_closed(self, good: Sequence[float], bad: Sequence[float]) -> float:
        """How much of the step is missing between other runs of its two builds.

        A move that slows everything would seem to close it as a ratio, and one that speeds everything up as a time.
        So it must close both.
        """
        new, old = (self._time(good), self._time(bad)), (self._time(self.good), self._time(self.bad))
        return 1 - max((new[1] - new[0]) / (old[1] - old[0]), math.log(new[1] / new[0], old[1] / old[0]))

    def noise_at(self, readings: Sequence[float]) -> float:
        """Of one run at the level of these, as a share of the step in time or as a ratio, whichever is more."""
        relative = from_repeats([list(map(math.log, side)) for side in (self.good, self.bad)]).sigma
        time = max(self._time(readings), self._time(self.bad))
        return relative * time / abs(self._time(self.bad) - self._time(self.good))

    def _time(self, readings: Sequence[float]) -> float:
        return 1 / median(readings) if self.is_speed else median(readings)


class Outcome(NamedTuple):
    value: float | None  # of the bad build; for a failure, the share of its runs that fail
    works: bool = False  # the bad build is about as good as the good one was
    explains: bool = False  # the two builds are level, so the cause lies in what the move turns off


def try_move(regression: Regression, readings: Readings) -> Outcome:
    """Most moves do nothing, and are dropped after one run."""
    noise, needed, bad = 0 if regression.is_failure else regression.noise, regression.runs_needed, []
    if regression.is_failure:  # a few runs that all failed do not show that every run does
        needed = max(needed, THRESHOLDS.least_passes)
    for count in range(1, needed + 1):
        bad = readings("bad", count)
        if len(bad) < count or not _may_reach(regression.share_recovered(bad), noise / math.sqrt(count)):
            break
    if not bad:
        return Outcome(None)
    works = len(bad) >= needed and regression.share_recovered(bad) >= THRESHOLDS.recovered
    if regression.is_failure:
        return Outcome(1 - fmean(bad), works, works)
    has_moved = abs(regression.share_recovered(bad)) > 1 - THRESHOLDS.recovered + 2 * noise / math.sqrt(len(bad))
    explains = (works or has_moved) and _levels_the_builds(regression, readings, bad)
    return Outcome(median(bad), works, explains)


def judge_stored(regression: Regression, good: Sequence[float], bad: Sequence[float]) -> Outcome:
    """From runs that are there already. They must be repeated, and agree well enough to tell."""
    if regression.is_failure:
        works = bool(bad) and all(bad)
        return Outcome(None, works, works)
    if len(bad) < 2 or min(*bad, *good, *regression.good, *regression.bad) <= 0:
        return Outcome(None)
    each = [regression.share_recovered([value]) for value in bad]
    works = regression.share_recovered(bad) >= THRESHOLDS.recovered and min(each) > 1 / 2
    gaps = [regression.share_closed([a], [b]) for a in good for b in bad]
    explains = len(good) > 1 and regression.share_closed(good, bad) >= THRESHOLDS.recovered and min(gaps) > 1 / 2
    return Outcome(median(bad), works, explains)


def _levels_the_builds(regression: Regression, readings: Readings, first: Sequence[float]) -> bool:
    if min(*regression.good, *regression.bad, *first) <= 0:
        return False
    noise = regression.noise_at(first) * math.sqrt(2)  # of the difference between two runs
    needed = max(2, math.ceil((noise / THRESHOLDS.precision) ** 2))
    if needed > THRESHOLDS.most_workaround_runs:
        return False
    for count in range(1, needed + 1):
        good, bad = readings("good", count), readings("bad", count)
        if min(len(good), len(bad)) < count or min(*good, *bad) <= 0:
            return False
        doubt = noise / math.sqrt(count) if count < needed else 0
        if not _may_reach(regression.share_closed(good, bad), doubt):
            return False
    return True


def _may_reach(share: float, error: float) -> bool:
    return share + THRESHOLDS.benefit_of_doubt * error >= THRESHOLDS.recovered
