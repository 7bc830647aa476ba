"""How much one run varies, and how far a move stands out from that. Figures are logarithms: 0.01 is 1%."""

import math
from statistics import median

import numpy as np
from numpy.typing import NDArray

from ...data.model.record import Record

Floats = NDArray[np.float64]

FLOOR = 0.002
STUBBORN = 0.25  # the share of a run's variance that repeating it on the same night does not average away
_MOST_FROM_REPEATS = 6  # degrees of freedom: repeats say only so much about how builds and nights differ


class Noise(Record, frozen=True, array_like=True):
    sigma: float  # of one run
    dof: float  # how much evidence that rests on

    def beside(self, other: "Noise") -> "Noise":
        """This estimate, helped by a less direct one. That can raise it, but never lower it."""
        dof = self.dof + other.dof
        if not self.dof or not other.dof:
            return self if self.dof else other
        trust = self.dof / (self.dof + other.dof / 2)
        return Noise(max(self.sigma, self.sigma**trust * other.sigma ** (1 - trust)), dof)

    def deviates(self, size: float) -> float:
        """Student's t for a move of this size, as the normal deviate that is as rare (Wallace's approximation)."""
        return math.sqrt(self.dof * math.log1p((size / self.sigma) ** 2 / self.dof)) * (1 - 2 / (8 * self.dof + 3))


UNKNOWN = Noise(FLOOR, 0)
USUAL = Noise(0.02, 5)  # assumed of a series until it, or its siblings, show otherwise


def variance_share(runs: Floats | float) -> Floats | float:
    """The variance of a build's level, as a share of one run's."""
    return STUBBORN + (1 - STUBBORN) / runs


def from_gaps(gaps: list[float]) -> Noise:
    """From a few gaps between neighbouring builds, each scaled to one run. Those that dwarf the rest are steps."""
    noise, squares = UNKNOWN, 0.0
    for count, gap in enumerate(sorted(map(abs, gaps)), 1):
        # Steps are the exception, so where most gaps are wide, that is the noise.
        if gap > 4 * noise.beside(USUAL).sigma and (count > len(gaps) / 2 or len(gaps) < 5):
            break
        squares += gap * gap
        noise = Noise(max(FLOOR, math.sqrt(squares / count)), 0.75 * count)
    return noise


def from_repeats(deviations: Floats, dof: int) -> Noise:
    """From runs' distances to the mean of their build, each scaled to one run."""
    if not dof:
        return UNKNOWN
    sigma = spread(deviations, 0.5 if len(deviations) > 5 else 1) / math.sqrt(1 - STUBBORN)
    return Noise(max(FLOOR, sigma), min(dof, _MOST_FROM_REPEATS))


def from_siblings(noises: list[Noise], last_gaps: list[float]) -> Noise | None:
    """What like series on one device say of each other, if they say enough."""
    known = sorted(noise.sigma for noise in noises if noise.dof >= 1.5)
    if len(known) >= 4:
        return Noise(max(known[len(known) * 2 // 3], 2 * FLOOR), min(USUAL.dof + len(known), 15))
    # With two builds each, only the gaps themselves are left. Noise goes both ways, and a commit mostly one.
    fewer = min([gap for gap in last_gaps if gap >= 0], [gap for gap in last_gaps if gap <= 0], key=len)
    if len(fewer) >= max(3, 0.3 * len(last_gaps)):
        return Noise(max(median(map(abs, fewer)) / 0.6745, USUAL.sigma / 2), USUAL.dof + min(len(fewer), 10))
    return None


def spread(deviations: Floats, trust: float = 0.9) -> float:
    """The root mean square, with whatever is far beyond the `trust` quantile counted as less."""
    sizes = np.abs(deviations)
    rank = min(int(trust * len(sizes)), len(sizes) - 1)
    sizes = np.minimum(sizes, np.partition(sizes, rank)[rank] * (4 if trust <= 0.5 else 1.5))
    return math.sqrt(sizes @ sizes / len(sizes))
