"""How runs scatter about a commit's true level: one model for a figure, and one for a failure that may be flaky.

A model is a grid over three unknowns: the noise between runs, the spread of the offsets that builds have of their own,
and the level. `prior` is over all three at the good end, and `drops` gives the chance of each fall between two levels.
"""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..stats.noise import differences, robust_spread
from .speeds import Speeds
from .thresholds import THRESHOLDS

Array = NDArray[np.float64]

_NEVER = 1e-30  # the least chance. It keeps most products from the subnormal numbers, which are very slow

_NOISES, _PASS_RATES = np.array(THRESHOLDS.grid_noises), np.array(THRESHOLDS.pass_rates)


class Scale(NamedTuple):
    """A rough idea of the values, good enough to lay a grid over them."""

    low: float
    high: float
    speeds: Speeds

    @classmethod
    def of(cls, builds: Sequence[tuple[float, ...]], two: Speeds | None = None) -> "Scale":
        trusted = [values for values in builds if len(values) >= THRESHOLDS.trusted_runs]
        repeats = (difference for values in builds for difference in differences(values))
        speeds = two or Speeds(robust_spread(repeats) / THRESHOLDS.outlier_inflation)
        levels = [speeds.level(values) for values in trusted or builds]
        return cls(min(levels), max(levels), speeds)

    @property
    def unit(self) -> float:
        """The noise, unless it is too small to matter beside the differences."""
        return max(self.speeds.noise, (self.high - self.low) / 20) or 1.0

    def resembles(self, other: "Scale") -> bool:
        """Whether one grid serves for both, which saves computing it again."""
        moved = max(abs(self.low - other.low), abs(self.high - other.high))
        moved = max(moved, abs(self.speeds.gap - other.speeds.gap))
        same_share = self.speeds.slow_share == other.speeds.slow_share
        return same_share and moved < 0.7 * self.unit and 0.8 < other.unit / self.unit < 1.25


class FigureModel:
    """Runs scatter as `Speeds` says, about a level that each build misses by a Gaussian offset of its own.

    Outliers as one part of a mixture follow Box and Tiao, Biometrika 55 (1968). The noise and the drop have Jeffreys'
    prior for a scale: every order of magnitude is as likely as the next.
    """

    def __init__(self, scale: Scale, low_outliers: float, high_outliers: float) -> None:
        self.scale, self._outliers = scale, (low_outliers, high_outliers)
        margin = max(2.5 * scale.unit, (scale.high - scale.low) / 4)
        self.levels = np.linspace(scale.low - margin, scale.high + margin, THRESHOLDS.grid_levels)
        self.noises = scale.unit * _NOISES
        self.offsets = scale.unit * np.array(THRESHOLDS.grid_offsets)
        offset_prior = np.array(THRESHOLDS.offset_prior)[:, None]
        self.prior = np.gradient(np.log(_NOISES))[:, None, None] * offset_prior * np.ones_like(self.levels)

        spacing = self.levels[1] - self.levels[0]
        fall = self.levels[:, None] - self.levels
        # This is 1 / size for a large drop, and fades out for one that vanishes in the noise.
        size = np.maximum(fall, 0) / self.noises[:, None, None]
        self.drops = size**4 / (1 + size**2) ** 2.5 * spacing / self.noises[:, None, None] / 3
        widths = np.maximum(self.offsets, spacing / 100)[:, None, None]
        blur = np.exp(-0.5 * np.minimum((fall / widths) ** 2, 160))  # see _NEVER
        blur /= blur.sum(axis=2).max(axis=1)[:, None, None]
        self._blur = np.hstack(list(blur))
        self._likelihoods: dict[tuple[float, ...], Array] = {}
        self._logs: dict[tuple[float, ...], Array] = {}  # of the same, before a build's offset blurs them

    def level(self, values: tuple[float, ...]) -> float:
        return self.scale.speeds.level(values)

    def likelihood(self, values: tuple[float, ...]) -> Array:
        if values not in self._likelihoods:
            known = len(values) - 1 if values[:-1] in self._logs else 0  # usually only the last run is new
            deviations = np.array(values[known:])[:, None, None] - self.levels
            logs = np.log(self.scale.speeds.density(deviations, self._outliers, self.noises[:, None])).sum(axis=0)
            logs = self._logs[values] = logs + self._logs.get(values[:known], 0)
            self._likelihoods[values] = (np.exp(logs - logs.max()) @ self._blur).reshape(self.prior.shape) + _NEVER
        return self._likelihoods[values]


class FailureModel:
    """Values are 1 for a run that works and 0 for one that fails. Bad commits may fail only now and then."""

    # The arcsine transform gives a run the same noise at every rate: Anscombe, Biometrika 35 (1948).
    levels = np.arcsin(np.sqrt(_PASS_RATES))
    noises, offsets = np.array([0.5]), np.array([0.0])
    prior = np.array([[THRESHOLDS.good_rate_prior]])
    _fails_twice_as_often = 2 * (1 - _PASS_RATES[:, None]) <= 1 - _PASS_RATES
    drops = np.array([_fails_twice_as_often * THRESHOLDS.bad_rate_prior])

    def level(self, values: tuple[float, ...]) -> float:
        return median(values)

    def likelihood(self, values: tuple[float, ...]) -> Array:
        passes = sum(values)
        logs = passes * np.log(_PASS_RATES) + (len(values) - passes) * np.log1p(-_PASS_RATES)
        return np.exp(logs - logs.max())[None, None, :] + _NEVER


Model = FigureModel | FailureModel
