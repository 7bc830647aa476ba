"""Find the fastest setup in few runs. The measurement is a function, so a search can be simulated.

This is coordinate ascent with racing (Maron and Moore, NIPS 6, 1993). Each move from the leader gets one run, and most
are dropped after it. The rest race the leader in fresh runs, since their first run was chosen for its luck.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from statistics import fmean, median_high
from typing import NamedTuple

from ..compare.interval import student_interval
from ..stats.noise import Noise, differences, pooled, robust_spread
from .setups import Move, Setup
from .thresholds import THRESHOLDS

# One process: its speed, or None if it failed. With True, wrong output is a failure too.
Measure = Callable[[Setup, bool], float | None]


class OutOfTime(Exception):
    """A `Measure` raises this in place of a run that there is no time for."""


class Attempt(NamedTuple):
    """How a move did against the setup that led when it was last tried."""

    setup: Setup
    ratio: float | None  # None where it failed, or had no working setup to be set against
    runs: int  # none count once one has failed
    adopted: bool = False

    @property
    def failed(self) -> bool:
        return not self.runs


class Gain(NamedTuple):
    """A winner's speed over the start's, in fresh runs."""

    ratio: float
    low: float
    high: float

    @property
    def is_confirmed(self) -> bool:
        return self.low > 1


class Search:
    """`effect` is equal for setups that must act alike. Those share their runs."""

    def __init__(self, start: Setup, measure: Measure, effect: Callable[[Setup], Hashable]) -> None:
        self.leaders, self.attempts = [start], dict[Move, Attempt]()
        # The leader's level when each move last had its turn. Those that could make no difference are here too.
        self.level_when_tried: dict[Move, float] = {}
        self._measure, self._effect = measure, effect
        self._scores: dict[Hashable, list[float]] = defaultdict(list)  # logarithms of speeds
        self._broken: set[Hashable] = set()
        self._since_reference = 0

    @property
    def leader(self) -> Setup:
        return self.leaders[-1]

    @property
    def noise(self) -> float:
        """The relative standard deviation of one run."""
        steps = [step for own in self._scores.values() for step in differences(own)]
        usual = Noise(THRESHOLDS.usual_noise, THRESHOLDS.usual_noise_weight)
        return pooled([Noise(robust_spread(steps), len(steps) / 2), usual]).sigma

    def run(self, moves: Sequence[Move]) -> None:
        """If time runs out, the leader and the attempts so far stand."""
        for _ in range(2):
            self._take(self.leader, is_checked=True)
        waiting = list(moves)
        while waiting:
            promising = []
            for move in waiting:
                has_a_chance = self._screen(move)
                if has_a_chance and self._is_ahead(self._of(self.leader.after(move))):
                    self._race(move)  # at once, so that the later moves start from it
                elif has_a_chance:
                    promising.append(move)
                self.level_when_tried[move] = self._level()
            for move in sorted(promising, key=lambda move: -(self.attempts[move].ratio or math.inf)):
                if self._screen(move):
                    self._race(move)
            # A setup that was far slower, or broken, may have hidden a gain.
            waiting = [move for move in moves if self._level() > self.level_when_tried[move] + THRESHOLDS.new_ground]

    def could_differ(self, move: Move) -> bool:
        """Whether the leader would act otherwise after it."""
        return self._effect(self.leader.after(move)) != self._effect(self.leader)

    def _screen(self, move: Move) -> bool:
        """Whether a move still has a chance after its first run."""
        if not self.could_differ(move):
            return False
        rival = self.leader.after(move)
        if self._since_reference >= THRESHOLDS.reference_every:
            self._take(self.leader)
        if not self._of(rival):
            self._take(rival)
        self._record(move, rival)
        return self._has_a_chance(rival)

    def _race(self, move: Move) -> None:
        rival = self.leader.after(move)
        screened = len(self._of(rival))
        while self._has_a_chance(rival) and len(self._of(rival)) < THRESHOLDS.most_runs:
            if len(self._of(rival)) > screened:
                self._take(self.leader)
            self._take(rival, is_checked=True)
            is_winner = self._is_ahead(self._of(rival)[screened:])
            self._record(move, rival, is_winner)
            if is_winner:
                self.leaders.append(rival)
                return

    def _take(self, setup: Setup, is_checked: bool = False) -> None:
        self._since_reference = 0 if setup == self.leader else self._since_reference + 1
        if (effect := self._effect(setup)) in self._broken:
            return
        # The leader is not given up for one failure, or anything that ran at all would beat it.
        if speed := self._measure(setup, is_checked) or (setup == self.leader and self._measure(setup, is_checked)):
            self._scores[effect].append(math.log(speed))
        else:
            self._broken.add(effect)

    def _of(self, setup: Setup) -> list[float]:
        """One failure rules a rival out."""
        effect = self._effect(setup)
        return [] if effect in self._broken else self._scores[effect]

    def _reference(self) -> list[float]:
        return self._of(self.leader)[-THRESHOLDS.reference_runs :]

    def _level(self) -> float:
        return _typical(self._reference() or [-math.inf])

    def _lead(self, scores: Sequence[float]) -> tuple[float, float]:
        """The gain of these runs over the leader's, and its standard error."""
        error = self.noise * math.sqrt(1 / len(scores) + 1 / (len(self._reference()) or 1))
        return _typical(scores) - self._level(), error

    def _has_a_chance(self, rival: Setup) -> bool:
        if not self._of(rival):
            return False
        gain, error = self._lead(self._of(rival))
        return gain + THRESHOLDS.benefit_of_doubt * error >= THRESHOLDS.worthwhile

    def _is_ahead(self, scores: Sequence[float]) -> bool:
        if not scores:
            return False
        gain, error = self._lead(scores)
        return gain >= max(THRESHOLDS.least_gain, THRESHOLDS.sure * error)

    def _record(self, move: Move, rival: Setup, adopted: bool = False) -> None:
        scores = self._of(rival)
        ratio = math.exp(_typical(scores) - self._level()) if scores and self._reference() else None
        self.attempts[move] = Attempt(rival, ratio, len(scores), adopted)


def _typical(scores: Sequence[float]) -> float:
    """The mean, less any run that is far below the others: a busy machine makes a run slower, and never faster."""
    lowest = median_high(scores) - THRESHOLDS.outlier
    return fmean(score for score in scores if score >= lowest)


def confirm(start: Setup, winner: Setup, measure: Measure) -> Gain | None:
    """Run both in turn until the winner is surely ahead.

    None if the winner fails. The gain is infinite if most runs of the start do.
    """
    speeds: dict[Setup, list[float]] = {start: [], winner: []}
    looks = THRESHOLDS.most_runs - THRESHOLDS.least_confirming + 1
    gain = None
    for count in range(1, THRESHOLDS.most_runs + 1):
        for setup in (winner, start) if count % 2 else (start, winner):
            if speed := measure(setup, True):
                speeds[setup].append(speed)
            elif setup == winner:
                return None
        if count < THRESHOLDS.least_confirming:
            continue
        if len(speeds[start]) < count / 2:
            return Gain(math.inf, math.inf, math.inf)
        # Only one end of the interval can accuse, so it may be twice as likely to miss.
        radius = student_interval(speeds[start], speeds[winner], 2 * THRESHOLDS.alpha / looks).radius
        size = fmean(map(math.log, speeds[winner])) - fmean(map(math.log, speeds[start]))
        gain = Gain(math.exp(size), math.exp(size - radius), math.exp(size + radius))
        if gain.is_confirmed or size + radius < THRESHOLDS.worthwhile:
            break
    return gain
