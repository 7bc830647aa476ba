"""How runs scatter about a commit's true level: one model for a metric, one for a failure that may be flaky.

A model is a grid. Its axes are the noise between runs, the spread of the builds' own offsets, and the level.
None has a fixed size: all are learnt from the runs, as is the drop.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean, median
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

TRUSTED_RUNS = 3  # the fewest whose median survives an outlier

_LEVELS = 40
_NOISES = np.array([0.55, 0.72, 0.87, 1, 1.17, 1.4, 1.9, 2.8, 4.5])  # times the rough estimate
_OFFSETS = np.array([0, 0.25, 0.5, 1, 2.5, 6])  # likewise: the spread of the speed that each build has of its own
_OFFSET_PRIOR = np.array([0.62, 0.14, 0.16, 0.05, 0.02, 0.01])
_OUTLIER_WIDTH = 8  # times the noise
_ROGUE_BUILD = 1e-9  # no single build can rule a hypothesis out

_PASS_RATES = np.array([0.002, 0.1, 0.25, 0.4, 0.55, 0.7, 0.8, 0.9, 0.95, 0.9995])
_GOOD_PRIOR = np.array([0, 0.002, 0.002, 0.002, 0.002, 0.004, 0.008, 0.01, 0.02, 0.95])
_BAD_PRIOR = np.array([0.45, 0.07, 0.08, 0.09, 0.09, 0.09, 0.07, 0.05, 0.01, 0])


class Model(Protocol):
    prior: Array  # of the good end
    levels: Array
    drops: Array  # from a level to a lower one
    noises: Array
    offsets: Array

    def likelihood(self, values: tuple[float, ...]) -> Array: ...


class Scale(NamedTuple):
    """A rough idea of the values, good enough to lay a grid over them."""

    low: float
    high: float
    noise: float

    @classmethod
    def of(cls, builds: Sequence[Sequence[float]], least_noise: float) -> "Scale":
        centres = [median(values) for values in builds if len(values) >= TRUSTED_RUNS] or [*map(median, builds)]
        jumps = [abs(a - b) for values in builds for a, b in pairwise(values)] or [0.0]
        # The median alone is zero for a coarse metric that seldom moves.
        return cls(min(centres), max(centres), max(median(jumps) / 1.05, 0.3 * fmean(jumps), least_noise))

    @property
    def unit(self) -> float:
        """The noise, unless it is too small to matter beside the differences."""
        return max(self.noise, (self.high - self.low) / 20) or 1.0

    def resembles(self, other: "Scale") -> bool:
        moved = max(abs(self.low - other.low), abs(self.high - other.high))
        return moved < 0.7 * self.unit and 0.8 < other.unit / self.unit < 1.25


class MetricModel:
    """Gaussian noise with heavy-tailed outliers, about a level that each build misses by an offset of its own."""

    def __init__(self, scale: Scale, low_outliers: float, high_outliers: float) -> None:
        self.scale, self._outliers = scale, (low_outliers, high_outliers)
        margin = max(2.5 * scale.unit, (scale.high - scale.low) / 4)
        self.levels = np.linspace(scale.low - margin, scale.high + margin, _LEVELS)
        self.noises = scale.unit * _NOISES
        self.offsets = scale.unit * _OFFSETS
        self.prior = np.gradient(np.log(_NOISES))[:, None, None] * _OFFSET_PRIOR[:, None] * np.ones(_LEVELS)

        spacing = self.levels[1] - self.levels[0]
        fall = self.levels[:, None] - self.levels
        # Every order of magnitude is as likely as the next, down to drops that vanish in the noise.
        size = np.maximum(fall, 0) / self.noises[:, None, None]
        self.drops = size**4 / (1 + size**2) ** 2.5 * spacing / self.noises[:, None, None] / 3
        widths = np.maximum(self.offsets, spacing / 100)[:, None, None]
        blur = np.exp(-0.5 * (fall / widths) ** 2)
        blur /= blur.sum(axis=2).max(axis=1)[:, None, None]
        self._blur = np.hstack(list(blur))
        self._known: dict[tuple[float, ...], Array] = {}

    def likelihood(self, values: tuple[float, ...]) -> Array:
        if values not in self._known:
            low, high = self._outliers
            noises = self.noises[:, None]
            z = (np.array(values)[:, None, None] - self.levels) / noises
            usual = (1 - low - high) * np.exp(-0.5 * z**2) / math.sqrt(2 * math.pi)
            stray = np.where(z < 0, low, high) * 2 / (math.pi * _OUTLIER_WIDTH) / (1 + (z / _OUTLIER_WIDTH) ** 2)
            logs = np.log((usual + stray) / _NOISES[:, None]).sum(axis=0)
            exact = np.exp(logs - logs.max())
            blurred = (exact @ self._blur).reshape(self.prior.shape)
            self._known[values] = blurred + _ROGUE_BUILD * exact.max(axis=1)[:, None, None] + 1e-30
        return self._known[values]


class FailureModel:
    """Values are 1 for a run that works and 0 for one that fails. Bad commits may fail only now and then."""

    levels = np.arcsin(np.sqrt(_PASS_RATES))  # on this scale a run's noise is the same at every rate
    noises = np.array([0.5])
    offsets = np.array([0.0])
    prior = _GOOD_PRIOR[None, None, :]
    drops = np.where(2 * (1 - _PASS_RATES[:, None]) <= 1 - _PASS_RATES, _BAD_PRIOR, 0.0)[
        None
    ]  # twice as often, or more

    def likelihood(self, values: tuple[float, ...]) -> Array:
        passes = sum(values)
        logs = passes * np.log(_PASS_RATES) + (len(values) - passes) * np.log1p(-_PASS_RATES)
        return np.exp(logs - logs.max())[None, None, :] + _ROGUE_BUILD
