"""A machine with two speeds: runs of one build fall into two groups, as when a GPU flips between power states.

To a model with one speed, a few slow runs in a row look like a slow commit. So each commit's runs are first searched
for a second group, whatever the commit's level.
"""

import math
from collections.abc import Sequence
from itertools import combinations
from statistics import median
from typing import NamedTuple

import numpy as np

from ..stats.noise import Floats, robust_spread
from .thresholds import THRESHOLDS


class Speeds(NamedTuple):
    """How runs scatter about a commit's level, which is that of its faster group."""

    noise: float  # within a group
    gap: float = 0  # down to the slower group
    slow_share: float = 0

    def density(self, deviations: Floats, outliers: tuple[float, float], noise: Floats | None = None) -> Floats:
        """Gaussian groups, with these shares of Cauchy outliers below and above. `noise` can try several at once."""
        sigma, (low, high), width = self.noise if noise is None else noise, outliers, THRESHOLDS.outlier_sigmas
        z = deviations / sigma
        usual = np.exp(-0.5 * z**2)
        if self.slow_share:
            usual += self.slow_share * (np.exp(-0.5 * (z + self.gap / sigma) ** 2) - usual)
        outlying = np.where(z < 0, low, high) * 2 / (math.pi * width) / (1 + (z / width) ** 2)
        return ((1 - low - high) * usual / math.sqrt(2 * math.pi) + outlying) / sigma

    def level(self, values: Sequence[float]) -> float:
        """The median, once the runs of the slower group are lifted by the gap."""
        if not self.slow_share:
            return median(values)
        runs = np.array(values)
        levels = np.concatenate([runs, runs + self.gap])
        best = levels[np.log(self.density(runs[:, None] - levels, THRESHOLDS.outlier_shares)).sum(axis=0).argmax()]
        return median(value + self.gap if value < best - self.gap / 2 else value for value in values)


def two_speeds(builds: Sequence[Sequence[float]]) -> Speeds | None:
    """Two groups, if they explain the repeats of these builds better than one group and outliers do."""
    repeated = [values for values in builds if len(values) > 1]
    recent = THRESHOLDS.runs_to_pair
    distances = np.array([abs(a - b) for values in repeated for a, b in combinations(values[-recent:], 2)])
    if not (guess := _guess(distances)):
        return None
    two = [guess._replace(slow_share=share) for share in THRESHOLDS.slow_shares]
    one = [Speeds(float(noise)) for noise in np.geomspace(guess.noise, guess.gap / 2, 5)]
    with_two, with_one = (np.array([_log_evidence(each, repeated, guess) for each in kind]) for kind in (two, one))
    if with_two.max() - with_one.max() < math.log(THRESHOLDS.one_speed_odds):
        return None
    share = np.average(THRESHOLDS.slow_shares, weights=np.exp(with_two - with_two.max()))
    return guess._replace(slow_share=round(float(share), 1))


def _guess(distances: Floats) -> Speeds | None:
    """Two runs of a build are either close, or about a gap apart. This is the gap that leaves them closest to that."""
    guesses = []
    for start in np.quantile(distances, (0.7, 0.85)) if len(distances) else ():
        far = distances[(distances > start / 2) & (distances < 1.5 * start)]
        if len(far):
            gap = float(np.median(far))
            noise = robust_spread(np.minimum(distances, abs(distances - gap)).tolist()) / math.sqrt(2)
            if gap > THRESHOLDS.gap_sigmas * noise:
                guesses.append(Speeds(max(noise, gap / 20), gap))
    return min(guesses, default=None)


def _log_evidence(speeds: Speeds, builds: Sequence[Sequence[float]], guess: Speeds) -> float:
    """Each build's level is unknown, and is summed over."""
    offsets = np.arange(-1.5 * guess.gap, 1.5 * guess.gap, guess.noise / 2)
    deviations = np.concatenate([np.array(values) - median(values) for values in builds])
    logs = np.log(speeds.density(deviations[:, None] - offsets, THRESHOLDS.outlier_shares))
    starts = np.cumsum([0, *map(len, builds[:-1])])
    return float(np.logaddexp.reduce(np.add.reduceat(logs, starts), axis=1).sum())
