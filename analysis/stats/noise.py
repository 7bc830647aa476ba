"""The one model of noise: how much the figure of one run varies, and how much evidence says so.

The estimators work on whatever scale they are given. Callers mostly pass logarithms, so that 0.01 is 1%.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise
from statistics import fmean, median

import numpy as np

from ...data.model.record import Record
from .arrays import Floats, Indices

FLOOR = 0.002
STUBBORN = 0.25  # the share of a run's variance that repeating it on the same night does not average away


class Noise(Record, frozen=True, array_like=True, gc=False):
    sigma: float  # the standard deviation of one run
    dof: float  # the degrees of freedom that it rests on; 0 if nothing is known

    def beside(self, other: "Noise") -> "Noise":
        """This estimate, helped by a less direct one. That can raise it, but never lower it."""
        dof = self.dof + other.dof
        if not self.dof or not other.dof:
            return self if self.dof else other
        trust = self.dof / (self.dof + other.dof / 2)
        return Noise(max(self.sigma, self.sigma**trust * other.sigma ** (1 - trust)), dof)


UNKNOWN = Noise(FLOOR, 0)
USUAL = Noise(0.02, 5)  # assumed of a series until it, or its siblings, show otherwise


def from_repeats(groups: Iterable[Sequence[float]]) -> Noise:
    """The pooled standard deviation of runs about the mean of their own group, such as their build.

    Snedecor and Cochran, Statistical Methods (1989), chapter 6. A group of one run adds nothing.
    """
    squares, dof = 0.0, 0
    for group in filter(len, groups):
        mean = fmean(group)
        squares += math.fsum((value - mean) ** 2 for value in group)
        dof += len(group) - 1
    return Noise(math.sqrt(squares / dof) if dof else 0.0, dof)


def differences(values: Sequence[float]) -> list[float]:
    """Between successive values, scaled so that each varies as much as one value does."""
    return [(new - old) / math.sqrt(2) for old, new in pairwise(values)]


def from_differences(values: Sequence[float], steps: int = 0) -> Noise:
    """From the mean square successive difference, which a slow change of level hardly affects.

    Von Neumann and others, Annals of Mathematical Statistics 12 (1941). The largest `steps` differences are left out,
    as they may be real. Neighbouring differences share a value, so each counts for two thirds of a degree of freedom.
    """
    sizes = sorted(map(abs, differences(values)), reverse=True)[steps:]
    if not sizes:
        return Noise(0.0, 0)
    return Noise(math.sqrt(fmean(size * size for size in sizes)), 2 * len(sizes) / 3)


def robust_spread(deviations: Iterable[float]) -> float:
    """A standard deviation about zero that outliers and steps barely move: the scaled median absolute deviation.

    Hampel, Journal of the American Statistical Association 69 (1974). The median is zero for a coarsely rounded figure
    that seldom moves, so a share of the mean is its floor.
    """
    sizes = [abs(deviation) for deviation in deviations]
    return max(median(sizes) / 0.6745, 0.4 * fmean(sizes)) if sizes else 0.0


def pooled(noises: Iterable[Noise]) -> Noise:
    """Several estimates of the same noise as one: their variances, weighted by their degrees of freedom."""
    noises = list(noises)
    dof = sum(noise.dof for noise in noises)
    return Noise(math.sqrt(sum(noise.dof * noise.sigma**2 for noise in noises) / dof) if dof else 0.0, dof)


def variance_share(runs: Indices | int) -> Floats | float:
    """The variance of a build's value, as a share of one run's."""
    return STUBBORN + (1 - STUBBORN) / runs


def normal_deviate(t: Floats | float, dof: Floats | float) -> Floats:
    """The normal deviate that is as rare as this value of Student's t: Wallace's approximation (1959)."""
    return np.sqrt(dof * np.log1p(t * t / dof)) * (1 - 2 / (8 * dof + 3))


def from_siblings(noises: list[Noise], last_gaps: list[float]) -> Noise | None:
    """What like series on one device say of each other, if they say enough."""
    known = sorted(noise.sigma for noise in noises if noise.dof > 1)
    if len(known) >= 4:
        return Noise(max(known[len(known) * 2 // 3], 2 * FLOOR), min(USUAL.dof + len(known), 15))
    # With two builds each, only the gaps themselves are left. Noise goes both ways, and a commit mostly one.
    fewer = min([gap for gap in last_gaps if gap >= 0], [gap for gap in last_gaps if gap <= 0], key=len)
    if len(fewer) >= max(3, 0.3 * len(last_gaps)):
        return Noise(max(median(map(abs, fewer)) / 0.6745, USUAL.sigma / 2), USUAL.dof + min(len(fewer), 10))
    return None
