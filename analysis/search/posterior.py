"""Where the runs so far put a single step, and whether there is one at all.

This is Bayesian inference of one change point (Smith, Biometrika 62, 1975), summed over a model's grid. The runs cannot
tell apart the commits between two measured neighbours, so each such interval is one hypothesis, however long it is.
Axes in `einsum` are i for intervals, n for noises, o for offsets, l for levels, c for commits and b for batches.
"""

from collections.abc import Mapping

import numpy as np

from .models import Array, Model
from .thresholds import THRESHOLDS


class Posterior:
    def __init__(self, readings: Mapping[int, tuple[float, ...]], model: Model, odds: float) -> None:
        """`odds` are those of a step before any run."""
        self.model = model
        self.commits = sorted(readings)
        self.runs = np.array([len(readings[commit]) for commit in self.commits], dtype=float)
        self._medians = np.array([model.level(readings[commit]) for commit in self.commits])

        # The likelihood that all commits up to each one share a level, and that all from each one onward do.
        likelihoods = [model.likelihood(readings[commit]) for commit in self.commits]
        upto, onward = _products([model.prior * likelihoods[0], *likelihoods[1:]]), _products(likelihoods[::-1])[::-1]
        fallen, risen = upto[:-1] @ model.drops, onward[1:] @ model.drops.swapaxes(1, 2)
        evidence = np.einsum("inol,inol->ino", fallen, onward[1:]) + 1e-300
        self._evidence = evidence.sum(axis=(1, 2))
        sizes = np.diff(self.commits) / (self.commits[-1] - self.commits[0])
        self.intervals = self.weigh(sizes)

        uneven = self._evidence @ sizes, upto[-1].sum()
        self.step_chance = _step_chance(odds, uneven)
        # A few builds cannot tell a step from their own offsets. With no offsets, do they differ at all?
        even = evidence[:, :, 0].sum(axis=1) @ sizes, upto[-1][:, 0].sum()
        self.difference_chance = _step_chance(odds, uneven, even)
        # Noise seldom singles out one commit of many. Among a few it does, so to blame one of those takes more proof.
        wary_odds = min(odds, THRESHOLDS.odds_of_a_commit * (self.commits[-1] - self.commits[0]))
        self.wary_difference_chance = _step_chance(wary_odds, uneven, even)

        unknowns = np.einsum("i,ino->no", sizes, evidence)
        unknowns /= unknowns.sum()
        self.noise = float(unknowns.sum(axis=1) @ model.noises)
        self._offsets = unknowns.sum(axis=0)

        # For each interval and spread of offsets: its chance given the interval, and the level on each side.
        by_offset = evidence.sum(axis=1)
        self._offsets_by_interval = by_offset / self._evidence[:, None]
        self._before = np.einsum("inol,inol->iol", upto[:-1], risen) @ model.levels / by_offset
        self._after = np.einsum("inol,inol->iol", fallen, onward[1:]) @ model.levels / by_offset
        self.drop = float(self.intervals @ (self._offsets_by_interval * (self._before - self._after)).sum(axis=1))

    def weigh(self, prior: Array) -> Array:
        """The chance that the step is in each interval, given its chance before any run."""
        weights = self._evidence * prior
        return weights / weights.sum()

    def chance_between(self, first: int, last: int) -> float:
        """That there is a step, and that it lies between these commits."""
        inside = np.diff(np.clip(self.commits, first, last)) / np.diff(self.commits)
        return float(inside @ self.intervals) * self.step_chance

    def credible_interval(self, least_chance: float) -> tuple[int, int, float]:
        """Two measured commits that have the step between them with at least this chance, and the actual chance."""
        first = last = int(self.intervals.argmax())
        while (chance := float(self.intervals[first : last + 1].sum())) < least_chance:
            if self.intervals[:first].sum() > self.intervals[last + 1 :].sum():
                first -= 1
            else:
                last += 1
        return self.commits[first], self.commits[last + 1], chance

    def likeliest_window(self, length: int) -> tuple[int, float]:
        """The commit just before the likeliest `length` commits in a row, and their chance."""
        commits, bad = np.array(self.commits), chances_of_bad(self.intervals)
        starts = np.concatenate([commits, commits - length]).clip(commits[0], commits[-1] - length)
        chances = np.interp(starts + length, commits, bad) - np.interp(starts, commits, bad)
        return int(starts[chances.argmax()]), float(chances.max())

    def precision(self, runs: Array) -> Array:
        """The inverse of the variance with which a build that has this many runs shows its side's level."""
        return 1 / (self._offsets @ self.model.offsets**2 + self.noise**2 / np.maximum(runs, 1e-9))

    def information_of_rerun(self, intervals: Array) -> Array:
        """The nats that one more run of each measured commit is expected to give about the step's interval.

        A run tells intervals apart as far as they predict different values for it, which they no longer do once the
        build's own speed is well known. It uses pairwise distances: Kolchinsky and Tracey, Entropy 19 (2017).
        """
        rivals, chances = _likeliest(intervals)
        spread = self.model.offsets**2
        own_share = spread / (spread + self.noise**2 / self.runs[:, None])
        is_bad = (np.arange(len(self.commits)) > rivals[:, None])[..., None]
        side = np.where(is_bad, self._after[rivals, None], self._before[rivals, None])
        by_offset = side + own_share * (self._medians[:, None] - side)
        predicted = np.einsum("ico,io->ic", by_offset, self._offsets_by_interval[rivals])
        alike = np.exp(-(((predicted[:, None] - predicted) / (2 * self.noise)) ** 2))
        return -chances @ np.log(np.einsum("ijc,j->ic", alike, chances) + 1e-300)

    def information_of_new(self, intervals: Array, shares: Array, batches: Array) -> Array:
        """Likewise for each batch of runs of unmeasured commits, given the share of each interval before them."""
        rivals, chances = _likeliest(intervals)
        weights = self._offsets_by_interval[rivals]
        predicted = np.concatenate([(side[rivals] * weights).sum(axis=1) for side in (self._after, self._before)])
        chances = np.hstack([shares[:, rivals], 1 - shares[:, rivals]]) * np.tile(chances, 2)
        variance = self.model.offsets[:, None] ** 2 + self.noise**2 / batches
        alike = np.exp(-((predicted[:, None] - predicted) ** 2) / (4 * variance[..., None, None]))
        return -np.einsum("o,obci,ci->cb", self._offsets, np.log(chances @ alike + 1e-300), chances)


def chances_of_bad(intervals: Array) -> Array:
    """The chance that each measured commit is bad, from the chance that the step is in each interval."""
    return np.concatenate([[0], intervals.cumsum()])


def _step_chance(odds: float, *likelihoods: tuple[float, float]) -> float:
    """The highest that any pair gives, of the runs' likelihood with a step and without one."""
    return max(float(odds * step / (odds * step + no_step)) for step, no_step in likelihoods)


def _likeliest(intervals: Array) -> tuple[np.ndarray, Array]:
    """The indices of the few likeliest intervals, and their chances against each other."""
    rivals = np.argsort(-intervals)[: THRESHOLDS.rivals]
    return rivals, intervals[rivals] / intervals[rivals].sum()


def _products(factors: list[Array]) -> Array:
    """`cumprod` on the first axis, which NumPy's own does five times slower."""
    products = np.empty((len(factors), *factors[0].shape))
    products[0] = factors[0]
    for index in range(1, len(factors)):
        np.multiply(products[index - 1], factors[index], out=products[index])
    return products
