"""Where one series moves, and how surely: steps, the newest builds, and dips of a single build."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from statistics import fmean, median

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...stats.noise import FLOOR, UNKNOWN, USUAL, Floats, Noise, from_gaps, spread, variance_share
from .drift import Drift, find_drifts, is_gradual
from .levels import Levels
from .signals import HUGE, NO_CEILING, WEAK, score

SHORT = 12  # up to this many builds, every gap is tried, and the step detector is not needed
SMALLEST = 0.02
WINDOW = 30  # builds on each side that give a move its size
_NEWEST_BAR = 3.6
_FAINT = 3  # sigmas: noise on a slope can make a step this large
_WANDER = 0.03  # the share of the variance that no number of builds averages away
_RARE, _RULED_OUT = 2e-3, 1e-5  # chances of a run of outliers: enough to mention a move, and to confirm it


@dataclass(frozen=True, kw_only=True)
class Move:
    """Levels [at, end) differ from levels [start, at)."""

    start: int
    at: int
    end: int
    size: float
    error: float
    noise: Noise
    bar: float
    ceiling: float
    score: float
    solid: tuple[bool, bool]  # for each side, that it cannot be a run of outliers
    back: int | None = None  # for one build that stands apart, the level after it


class Track:
    """The levels of one series, searched for moves. `kept` are the levels that are not lone spikes."""

    def __init__(self, levels: Levels) -> None:
        self.levels, self.count = levels, len(levels)
        self.shares = np.asarray(variance_share(levels.runs.astype(float)))
        self.all_gaps = np.diff(levels.heights) / np.sqrt(self.shares[1:] + self.shares[:-1])
        self.repeats = levels.repeat_noise if len(levels.points) > self.count else UNKNOWN
        # More builds are more places for chance to look like a step.
        self.bar = 3.1 + 0.25 * math.log(self.count)
        self.memory = 1.0  # how many builds in a row count as one
        self.noise = self._rough_noise()
        self.spikes = self._spikes()
        self.kept = np.delete(np.arange(self.count), self.spikes)
        self.heights = levels.heights[self.kept]
        candidates = self._candidates()
        self._largest_ramp, self._saw_ramp = math.inf, False
        self.moves, self.weak = self._search(candidates)
        if ripples := self._ripples():
            candidates = [at for at in candidates if self.kept[at] not in ripples]
            self.moves, self.weak = self._search(self._places([m for m in self.moves if m.at not in ripples]))
        self.drifts = self._drifts(self.moves)
        if self._saw_ramp:
            # A steep climb that makes no drift must not be lost: it is a step after all, or several.
            self._largest_ramp = 6 * self.noise.beside(USUAL).sigma
            free = [at for at in candidates if not any(d.before.start - 2 < at < d.after.stop + 2 for d in self.drifts)]
            self.moves, self.weak = self._search(sorted({*self._places(self.moves), *free}))

    def dips(self) -> list[Move]:
        """The builds that stand apart from both neighbours, unless the series makes a habit of it."""
        found, cuts = [], [0, *(move.at for move in self.moves), self.count]
        heights = self.levels.heights
        sizes = heights[self.spikes] - (heights[self.spikes - 1] + heights[self.spikes + 1]) / 2
        repeated = self.levels.runs[self.spikes] > 1
        tried = repeated | (sizes <= np.sort(sizes)[:2].max(initial=-np.inf))  # any other has those as precedents
        for index, size in zip(self.spikes[tried].tolist(), sizes[tried].tolist(), strict=True):
            if self.levels.runs[index] > 1 or self.precedents(size, index, index + 1) <= 1:
                start = max(cut for cut in cuts if cut < index)
                before = self.kept[(self.kept >= max(start, index - WINDOW)) & (self.kept < index)]
                if move := self._weigh(before, np.array([index]), start, index + 1, back=index + 1):
                    found.append(move)
        return found

    def _spikes(self) -> np.ndarray:
        heights, gaps = self.levels.heights, np.abs(self.all_gaps)
        rise, fall = heights[1:-1] - heights[:-2], heights[1:-1] - heights[2:]
        apart = np.minimum(gaps[1:], gaps[:-1]) > 3 * self.noise.beside(USUAL).sigma
        apart &= np.abs(rise - fall) < 0.5 * np.minimum(np.abs(rise), np.abs(fall))
        down = np.concatenate(([False], apart & (rise < 0), [False]))
        # Between two dips lies a normal build, not a spike.
        return np.flatnonzero(down[1:-1] | (apart & ~down[:-2] & ~down[2:])) + 1

    def _places(self, moves: list[Move]) -> list[int]:
        return np.searchsorted(self.kept, [move.at for move in moves]).tolist()

    def _ripples(self) -> list[int]:
        """Where a move of little more than the noise lies inside a far larger drift, and is only a part of it."""
        faint = [move for move in self.moves if abs(move.size) < _FAINT * move.noise.sigma]
        drifts = self._drifts([move for move in self.moves if move not in faint]) if faint else []
        return [
            move.at
            for move, at in zip(faint, self._places(faint), strict=True)
            if any(d.before.stop <= at <= d.after.start and d.size / move.size > 1.8 for d in drifts)
        ]

    def _drifts(self, moves: list[Move]) -> list[Drift]:
        """Between these moves. Their slices are of `kept`."""
        cuts = [0, *self._places(moves), len(self.kept)]
        return [drift for start, end in pairwise(cuts) for drift in find_drifts(self.heights[start:end], start)]

    def _search(self, candidates: list[int]) -> tuple[list[Move], list[Move]]:
        """Drop the weakest candidate until all stand alone. Those dropped may yet count beside their siblings."""
        cuts, moves, weak = [0, *candidates, len(self.kept)], [], []
        for _ in range(2):
            if self.count > SHORT:
                self._learn_noise(cuts)
            moves = [self._step(*cuts[index : index + 3]) for index in range(len(cuts) - 2)]
            inner = [cut for cut in cuts if cut < len(self.kept) - 3]
            while moves:
                doubts = [
                    (abs(move.size) / move.error if move else 0, index)
                    for index, move in enumerate(moves)
                    if not move or move.score < 1
                ]
                if not doubts:
                    break
                _, index = min(doubts)
                if move := moves.pop(index):
                    weak.append(move)
                del cuts[index + 1]
                for near in {max(index - 1, 0), min(index, len(moves) - 1)} if moves else ():
                    moves[near] = self._step(*cuts[near : near + 3])
            # What was dropped is noise after all, so learn again; in a long series the newest builds hardly matter.
            if self.count <= SHORT or (self.count > 3 * WINDOW and set(inner) <= set(cuts)):
                break
        return [move for move in moves if move], [move for move in weak if move.score >= WEAK]

    def _candidates(self) -> list[int]:
        count = len(self.kept)
        if count <= SHORT:
            return list(range(1, count))
        gaps = np.abs(np.diff(self.heights))
        ranks = [len(gaps) // 2, len(gaps) * 4 // 5]
        usual, wide = np.partition(gaps, ranks)[ranks].tolist()
        jumps = np.flatnonzero(gaps > max(min(3 * wide, 7 * usual), SMALLEST)) + 1
        if len(jumps) > 8 + count / 50:  # a second mode, which the detector knows how to treat
            jumps = jumps[gaps[jumps - 1] > 2 * np.median(gaps[jumps - 1])]
        steps = _detected(self.levels.values[self.kept])
        steps += [at for start, end in pairwise([0, *steps, count]) for at in self._best_split(start, end)]
        moved = abs(self.heights[-1] - median(self.heights[-12:-3].tolist())) > 1.5 * self.noise.sigma
        return sorted({*steps, *jumps.tolist(), *(range(count - 3, count) if moved else [count - 1])})

    def _best_split(self, start: int, end: int) -> list[int]:
        """The detector passes over ramps, however steep. This finds the middle of one."""
        heights, count = self.heights[start:end], end - start
        sums = np.abs((heights - heights.mean()).cumsum())
        at = int(sums.argmax()) + 1
        return (
            [start + at]
            if 2 <= at <= count - 2 and sums[at - 1] * count / (at * (count - at)) > 4 * self.noise.sigma
            else []
        )

    def _learn_noise(self, cuts: list[int]) -> None:
        """From gaps that cross no cut. Builds further apart differ by more where the noise has a memory."""
        segment = np.repeat(np.arange(len(cuts) - 1), np.diff(cuts))
        shares, sigmas = self.shares[self.kept], []
        for lag in (1, min(max(len(self.kept) // 6, 2), 8)):
            inside = segment[lag:] == segment[:-lag]
            gaps = ((self.heights[lag:] - self.heights[:-lag]) / np.sqrt(shares[lag:] + shares[:-lag]))[inside]
            sigmas.append(max(FLOOR, spread(gaps)) if len(gaps) >= 4 else self.noise.sigma)
        near, far = sigmas[0], max(sigmas)
        correlation = min(max(1 - (near / far) ** 2 - 1 / math.sqrt(self.count), 0) * 1.2 + 0.1, 0.9)
        self.memory = (1 + correlation) / (1 - correlation)
        self.noise = Noise(far, 0.75 * (len(self.kept) - len(cuts) + 1))

    def _rough_noise(self) -> Noise:
        if self.count > SHORT:
            return Noise(max(FLOOR, spread(self.all_gaps, 0.5)), self.count / 2)
        # The widest gap may be a step. Leaving it out flatters the rest.
        noise = self._few_noise(int(np.abs(self.all_gaps).argmax()) + 1)
        return noise if self.repeats.dof else Noise(noise.sigma * (1 + 1 / self.count), noise.dof)

    def _few_noise(self, at: int) -> Noise:
        """A short series' noise, from all that is known but the gap in question."""
        gaps = self.all_gaps.tolist()
        noise = from_gaps(gaps[: at - 1] + gaps[at:]).beside(self.repeats)
        # Samples inside one process understate the noise, so they can only raise it.
        inside = self._inside_noise
        return Noise(inside, max(noise.dof, 1)) if inside > noise.beside(USUAL).sigma else noise

    @cached_property
    def _inside_noise(self) -> float:
        return median(self.levels.points["scatter"].tolist()) / 2

    def _step(self, start: int, at: int, end: int) -> Move | None:
        before, after = self.kept[max(start, at - WINDOW) : at], self.kept[at : min(end, at + WINDOW)]
        return self._weigh(
            before, after, int(self.kept[start]), int(self.kept[end]) if end < len(self.kept) else self.count
        )

    def _weigh(
        self, before: np.ndarray, after: np.ndarray, start: int, end: int, back: int | None = None
    ) -> Move | None:
        old, new = self.levels.heights[before].tolist(), self.levels.heights[after].tolist()
        level, at = median(old), int(after[0])
        size = median(new) - level
        if abs(size) < SMALLEST:
            return None
        if max(len(old), len(new)) <= 3 and (new[0] - old[-1]) / size < 0.3:  # so few, and the step is elsewhere
            return None
        noise = self._few_noise(at) if self.count <= SHORT else self.noise
        error, assumed = math.sqrt(self._variance(before) + self._variance(after)), noise.beside(USUAL)
        # The newest build has one place to be, and all that it sets off is a rerun.
        fresh = at == self.count - 1 and not self.levels.was_rerun(at)
        bar = min(self.bar, _NEWEST_BAR) if fresh else self.bar

        ceiling, solid = NO_CEILING, (False, False)
        if score(size, error, assumed, bar, ceiling) >= WEAK:  # most candidates are not worth a closer look
            if abs(size) < self._largest_ramp and is_gradual(old, new):
                self._saw_ramp = True
                return None
            first = self._doubt(before, -size, level + size / 2, assumed.sigma, 1)
            second = self._doubt(after, size, level + size / 2, assumed.sigma, 2)
            ceiling, solid = min(first[0], second[0]), (first[1], second[1])
        if not ceiling:
            return None
        return Move(
            start=start, at=at, end=end, size=size, error=error, noise=noise, bar=bar, ceiling=ceiling,
            score=score(size, error, assumed, bar, ceiling), solid=solid, back=back,
        )  # fmt: skip

    def _doubt(self, side: np.ndarray, size: float, middle: float, sigma: float, fewest: int) -> tuple[float, bool]:
        """Could this side of a move be chance? The highest score that it allows, and whether that is ruled out."""
        if len(side) > WINDOW / 2:
            return NO_CEILING, True
        first, last = int(side[0]), int(side[-1]) + 1
        heights = self.levels.run_heights[self.levels.edges[first] : self.levels.edges[last]]
        agreeing = 2 * int(np.count_nonzero((heights - middle) * size > 0)) - len(heights)
        if agreeing <= 0:
            return 0, False
        share = self.precedents(size, first, last) / self.count
        if not share:
            return NO_CEILING, agreeing >= (fewest if abs(size) > min(9 * sigma, HUGE) else 3)
        chance = min(1, max(share**agreeing, 1e-30) * (1 if last == self.count else max(1, self.count / 10)))
        ceiling = math.log(chance) / math.log(_RARE) if abs(size) < HUGE else NO_CEILING
        return ceiling, agreeing >= 3 and chance <= _RULED_OUT

    def _variance(self, side: np.ndarray) -> float:
        """Of the median of these levels, in units of one run's."""
        return fmean(self.shares[side].tolist()) * min(1, _WANDER + 1.1 * self.memory / len(side))

    def precedents(self, size: float, first: int, last: int) -> int:
        """How many builds outside [first, last) strayed about as far, the same way, and came back."""
        far = self._strays * math.copysign(1, size) > abs(size) * (0.9 if abs(size) >= HUGE else 0.6)
        return int(np.count_nonzero(far) - np.count_nonzero(far[first:last]))

    @cached_property
    def _strays(self) -> Floats:
        """Each level's distance from the median of the seven around it."""
        heights = self.levels.heights
        windows = sliding_window_view(np.concatenate((heights[:1].repeat(3), heights, heights[-1:].repeat(3))), 7)
        return heights - np.sort(windows)[:, 3]


def start_detector(most_points: int) -> None:
    """Load its compiled code now, if a series with so many runs is likely to need it."""
    if most_points > 10 * SHORT:
        _detected(np.repeat([1.0, 2.0], SHORT))


def _detected(values: Floats) -> list[int]:
    from ...stats.steps import detect_changes  # Numba takes longer to start than short series take to analyse

    return [step.index for step in detect_changes(values)]
