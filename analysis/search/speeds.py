"""A machine with two speeds: runs of one build fall into two groups, as when a GPU flips between power states.

To a model with one speed, a few slow runs in a row look like a slow commit. So each commit's runs are first searched
for a second group, whatever the commit's level.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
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

    def level(self, values: tuple[float, ...]) -> float:
        """The median, once the runs of the slower group are lifted by the gap."""
        return _lifted_median(self, values) if self.slow_share else median(values)


@lru_cache(maxsize=256)  # a run changes the level of only one commit
def _lifted_median(speeds: Speeds, values: tuple[float, ...]) -> float:
    runs = np.array(values)
    levels = np.concatenate([runs, runs + speeds.gap])
    best = levels[np.log(speeds.density(runs[:, None] - levels, THRESHOLDS.outlier_shares)).sum(axis=0).argmax()]
    return median(value + speeds.gap if value < best - speeds.gap / 2 else value for value in values)


def two_speeds(builds: Sequence[Sequence[float]]) -> Speeds | None:
    """Two groups, if they explain the repeats of these builds better than one group and outliers do."""
    repeated = [values for values in builds if len(values) > 1]
    recent = THRESHOLDS.runs_to_pair
    distances = np.sort([abs(a - b) for values in repeated for a, b in combinations(values[-recent:], 2)])
    if not (guess := _guess(distances)):
        return None
    # Each build's level is unknown, and is summed over. The axes are the hypothesis, the run and the level.
    levels = np.arange(-1.5 * guess.gap, 1.5 * guess.gap, guess.noise / 2)
    deviations = np.concatenate([np.array(values) - median(values) for values in repeated])[:, None] - levels
    noises = guess.noise * (guess.gap / 2 / guess.noise) ** np.linspace(0, 1, 5)
    one = Speeds(guess.noise).density(deviations, THRESHOLDS.outlier_shares, noises[:, None, None])
    all_slow = guess._replace(slow_share=1).density(deviations, THRESHOLDS.outlier_shares)
    two = one[0] + np.array(THRESHOLDS.slow_shares)[:, None, None] * (all_slow - one[0])
    with_two, with_one = _log_evidence(two, repeated), _log_evidence(one, repeated)
    if with_two.max() - with_one.max() < math.log(THRESHOLDS.one_speed_odds):
        return None
    share = np.average(THRESHOLDS.slow_shares, weights=np.exp(with_two - with_two.max()))
    return guess._replace(slow_share=round(float(share), 1))


def _guess(distances: Floats) -> Speeds | None:
    """Two runs of a build are either close, or about a gap apart. This is the gap that leaves them closest to that."""
    guesses = []
    for share in (0.7, 0.85) if len(distances) else ():
        start = _quantile(distances, share)
        far = distances[(distances > start / 2) & (distances < 1.5 * start)]
        if len(far):
            gap = _quantile(far, 0.5)
            noise = robust_spread(np.minimum(distances, abs(distances - gap)).tolist()) / math.sqrt(2)
            if gap > THRESHOLDS.gap_sigmas * noise:
                guesses.append(Speeds(max(noise, gap / 20), gap))
    return min(guesses, default=None)


def _quantile(ordered: Floats, share: float) -> float:
    """NumPy's own takes twenty times as long over so few values."""
    return float(np.interp(share * (len(ordered) - 1), np.arange(len(ordered)), ordered))


def _log_evidence(densities: Floats, builds: Sequence[Sequence[float]]) -> Floats:
    by_build = np.add.reduceat(np.log(densities), np.cumsum([0, *map(len, builds[:-1])]), axis=1)
    most = by_build.max(axis=2)
    return (most + np.log(np.exp(by_build - most[..., None]).sum(axis=2))).sum(axis=1)
