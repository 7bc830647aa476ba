"""Which commit to run next: the one with the most expected information for its cost.

That is Lindley's rule for choosing an experiment (Annals of Mathematical Statistics 27, 1956).
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import pairwise

import numpy as np

from .models import Array
from .posterior import Posterior, chances_of_bad
from .runs import Runs
from .thresholds import THRESHOLDS


class Chooser:
    def __init__(
        self, runs: Runs, prior: Sequence[float] | None, built: Collection[int], build_cost: Callable[[], float]
    ) -> None:
        self._runs, self._built, self._build_cost = runs, built, build_cost
        self._prior = None  # cumulative
        if prior is not None and (total := sum(prior)) > 0:
            even = THRESHOLDS.even_share
            self._prior = np.cumsum((1 - even) * np.array(prior) / total + even / len(prior))

    def to_locate(self, posterior: Posterior, least_gain: float) -> int | None:
        """None if no run is worth its cost. The prior steers while it can; then the runs must agree without it."""
        if self._prior is not None and (steered := self._best(posterior, self._prior, least_gain)) is not None:
            return steered
        commit = self._best(posterior, None, least_gain)
        if commit is None or self._prior is None:
            return commit
        # If the prior is right, its favourite and the commit before prove it.
        positions = self._prior[posterior.commits]
        middle = np.interp(0.5, chances_of_bad(posterior.weigh(np.diff(positions))), positions)
        favourite = int(np.searchsorted(self._prior, middle))
        return next(filter(self._runs.is_untried, (favourite, favourite - 1)), commit)

    def likely_after(self, posterior: Posterior, commit: int) -> list[int]:
        """What would be built next if this new commit proved good, and if it proved bad. The likelier comes first."""
        measured = sorted({*posterior.commits, commit})
        positions, place = _positions(measured, self._prior), measured.index(commit)
        sides = sorted((place - 1, place), key=lambda side: positions[side] - positions[side + 1])
        certain = np.eye(len(measured) - 1)
        centres = {side: self._centre(measured, positions, certain[side], self._prior) for side in sides}
        return [one for side in sides for one, _ in self._worth_building(measured[side : side + 2], centres[side])]

    def to_compare(self, posterior: Posterior, may_build: bool) -> int:
        """The commit whose run most reduces the variance of the difference between the good side and the bad."""
        first, last, bad = posterior.commits[0], posterior.commits[-1], chances_of_bad(posterior.intervals)
        options = [(c, bad[i], posterior.runs[i]) for i, c in enumerate(posterior.commits) if self._runs.is_usable(c)]
        # An end's own speed can hide a step, so in the end the commits beside the ends get a say.
        if may_build:
            for commits, side in ((range(first, last), 0), (range(last, first, -1), 1)):
                if (commit := next(filter(self._runs.is_untried, commits), None)) is not None:
                    options.append((commit, side, 0))
        if not options:
            return first

        commits, sides, runs = (np.array(column) for column in zip(*options, strict=True))
        more = np.where(runs > 0, 1, 8)  # a new build will be run several times
        gained = (posterior.precision(runs + more) - posterior.precision(runs)) * (2 * sides - 1) ** 2
        by_commit = posterior.precision(posterior.runs)
        of_side = np.where(sides > 0.5, by_commit @ bad, by_commit @ (1 - bad))
        cost = more + np.where(runs > 0, 0, self._build_cost())
        return int(commits[np.argmax((1 / of_side - 1 / (of_side + gained)) / cost)])

    def _best(self, posterior: Posterior, prior: Array | None, least_gain: float) -> int | None:
        measured, batches = posterior.commits, np.array(THRESHOLDS.batches)
        positions = _positions(measured, prior)
        intervals = posterior.weigh(np.diff(positions))
        centre = self._centre(measured, positions, intervals, prior)

        gains = posterior.information_of_rerun(intervals) * [self._runs.is_usable(commit) for commit in measured]
        usual_gain = gains.max()  # at the usual cost of a build, so that slow builds do not end a search early
        built = {c for c in (*self._built, *self._runs.values) if measured[0] < c < measured[-1]}
        new = dict(self._worth_building(measured, centre)) | dict.fromkeys(filter(self._runs.is_untried, built), 1.0)
        if new:
            new_positions = _positions(list(new), prior)
            shares = ((new_positions[:, None] - positions[:-1]) / np.diff(positions)).clip(0, 1)
            nats = posterior.information_of_new(intervals, shares, batches) * np.array(list(new.values()))[:, None]
            unbuilt = np.array([commit not in built for commit in new])[:, None]
            gains = np.concatenate([gains, (nats / (batches + unbuilt * self._build_cost())).max(axis=1)])
            usual_gain = max(usual_gain, (nats / (batches + unbuilt * THRESHOLDS.usual_build_cost)).max())
        return [*measured, *new][int(gains.argmax())] if usual_gain >= least_gain else None

    def _centre(self, measured: list[int], positions: Array, intervals: Array, prior: Array | None) -> int:
        """The commit that best halves the chances, among those that are safe to try."""
        middle = float(np.interp(0.5, chances_of_bad(intervals), positions))
        return max(_commit_at(middle, prior), self._earliest_safe(measured, positions, intervals, prior))

    def _earliest_safe(self, measured: list[int], positions: Array, intervals: Array, prior: Array | None) -> int:
        """A good commit clears all before it, but a bad one does not convict all after it: its drop may have been
        reverted, and have come again. So the bad side grows by strides that such a good stretch would seldom fit into.
        They shrink towards the good end, where there is less room for a long one.
        """
        edge = int(np.argmax(chances_of_bad(intervals) > 0.5))
        remaining, whole = positions[edge] - positions[0], positions[-1] - positions[0]
        if remaining < THRESHOLDS.halving_share * whole:
            return measured[0]
        stride = THRESHOLDS.stride_share * remaining
        if remaining - stride < THRESHOLDS.halving_share * whole:
            stride = max(stride, remaining - whole / 4)  # so the four strides do the work of two halvings
        return min(_commit_at(positions[edge] - stride, prior), measured[edge] - THRESHOLDS.least_stride)

    def _worth_building(self, measured: list[int], centre: int) -> Iterator[tuple[int, float]]:
        """In each stretch of untried commits, the one nearest the centre, and the chance that it can be measured."""
        for first, last in pairwise(measured):
            broken = sorted(commit for commit in self._runs.lost if first < commit < last)
            for left, right in pairwise([first, *broken, last]):
                if right - left > 1:
                    # Broken commits come in stretches: the more there are here, the further to keep from them.
                    distance = min(THRESHOLDS.broken_distance ** max(len(broken) - 1, 0), (right - left) // 2)
                    low, high = left + (1 if left == first else distance), right - (1 if right == last else distance)
                    enclosed = left != first and right != last
                    yield (
                        min(max(centre, low), high),
                        THRESHOLDS.broken_discount ** len(broken) if enclosed else 1,
                    )


def _positions(commits: list[int], prior: Array | None) -> Array:
    """A commit's position is the prior's weight up to it or, with no prior, its index."""
    return np.array(commits, dtype=float) if prior is None else prior[commits]


def _commit_at(position: float, prior: Array | None) -> int:
    return round(position) if prior is None else int(np.abs(prior - position).argmin())
