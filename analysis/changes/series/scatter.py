"""How each series scatters: its noise, its spikes, and how often its builds stray."""

import math
from collections.abc import Iterable
from itertools import pairwise
from statistics import median

import numpy as np

from ...stats import noise as estimate
from ...stats.arrays import Flags, Floats, Indices
from ...stats.compiling import quickest
from ...stats.noise import FLOOR, STUBBORN, UNKNOWN, USUAL, Noise, pooled, variance_share
from ...stats.steps import detect_many
from .histories import Histories
from .thresholds import THRESHOLDS


class Scatter:
    def __init__(self, histories: Histories) -> None:
        self._histories = histories
        values, series, count = histories.scaled, histories.series, len(histories.keys)
        is_inner = ~histories.is_first & ~np.roll(histories.is_first, -1)

        # By build.
        self.shares = np.asarray(variance_share(histories.runs))  # of the variance of one run
        self.gaps = np.where(histories.is_first, 0, values - np.roll(values, 1))
        self.gap_errors = np.sqrt(self.shares + np.roll(self.shares, 1))
        self.is_detected = np.zeros(len(values), bool)  # whether the detector found a step that leads to it
        arriving, leaving = self.gaps, -np.roll(self.gaps, -1)
        overshoot = np.where(is_inner & (arriving * leaving > 0), np.minimum(abs(arriving), abs(leaving)), 0)
        self.residuals = np.copysign(overshoot, arriving)  # about the median of three, unless the detector fits levels

        # By series.
        self.is_long = histories.lengths > THRESHOLDS.short_history
        self.correlations = np.zeros(count)
        self.noises = [UNKNOWN] * count
        if self.is_long.any():
            self._fit_long_series()
        for index in np.flatnonzero(~self.is_long & (histories.lengths > 1)).tolist():
            self._estimate_short_series(index)
        assumed = [noise.beside(USUAL) for noise in self.noises]
        self.sigmas, self.dofs = np.array([n.sigma for n in assumed]), np.array([n.dof for n in assumed])

        is_apart = overshoot > THRESHOLDS.spike * self.sigmas[series] * self.gap_errors
        is_apart &= abs(arriving - leaving) < THRESHOLDS.spike_return * overshoot
        is_dip = is_apart & (arriving < 0)
        # Between two dips lies a normal build, not a spike.
        self.is_spike: Flags = is_dip | (is_apart & ~np.roll(is_dip, 1) & ~np.roll(is_dip, -1))

        strays = np.flatnonzero(abs(self.residuals) > THRESHOLDS.smallest_step * THRESHOLDS.precedent)
        self._strays = np.sort(_sort_keys(series[strays], self.residuals[strays]))

    def count_strays(self, series: Indices, distances: np.ndarray) -> Indices:
        """How many builds of each of these series lie beyond this distance from their level, on the same side."""
        limits = _sort_keys(series, distances), _sort_keys(series, np.copysign(np.inf, distances))
        near, far = np.searchsorted(self._strays, limits)
        return abs(far - near)

    def _fit_long_series(self) -> None:
        histories, long = self._histories, np.flatnonzero(self.is_long)
        detect = quickest(detect_many, histories.lengths[long].sum())
        fit = detect(histories.scaled, histories.starts[long], histories.ends[long])
        self.is_detected, residuals, spreads, self.correlations[long] = fit
        self.residuals = np.where(self.is_long[histories.series], residuals, self.residuals)
        sigmas = np.maximum(spreads / np.sqrt(histories.mean(self.shares)[long]), FLOOR)
        for index, sigma, length in zip(long.tolist(), sigmas.tolist(), histories.lengths[long].tolist(), strict=True):
            self.noises[index] = Noise(sigma, length - 1)

    def _estimate_short_series(self, index: int) -> None:
        """From the gaps between its builds, its repeated runs, and the samples inside each run."""
        histories = self._histories
        start, end = histories.starts[index], histories.ends[index]
        values = histories.scaled[start:end].tolist()
        between = _between_builds(values, math.sqrt(self.shares[start:end].mean()))
        edges = histories.edges[start : end + 1].tolist()
        within = repeat_noise(histories.scaled_runs[a:b].tolist() for a, b in pairwise(edges) if b - a > 1)
        # Leaving out the widest gap flatters the rest.
        noise = pooled([between, within]) if within.dof else Noise(between.sigma * (1 + 1 / len(values)), between.dof)
        self.noises[index] = at_least_inside(noise, median(histories.between(start, end)["scatter"].tolist()))


def repeat_noise(builds: Iterable[list[float]]) -> Noise:
    """From the runs of each of these builds, which show only the part of the noise that repeats average away."""
    noise = estimate.from_repeats(builds)
    return Noise(max(noise.sigma / math.sqrt(1 - STUBBORN), FLOOR), noise.dof)


def at_least_inside(noise: Noise, scatter: float) -> Noise:
    """The scatter of the samples inside one process understates the noise, so it can only raise the estimate."""
    least = THRESHOLDS.inside_share * scatter
    return Noise(least, max(noise.dof, 1)) if least > noise.beside(USUAL).sigma else noise


def _between_builds(values: list[float], share: float) -> Noise:
    """One run's noise from the gaps between a few builds, less the widest gap and any others that dwarf the rest."""
    sizes = sorted(abs(new - old) / math.sqrt(2) / share for old, new in pairwise(values))
    # Steps are the exception, so where most gaps are wide, that is the noise.
    narrow = len(sizes) // 2 if len(sizes) > THRESHOLDS.few_gaps else 0
    while True:
        noise = estimate.from_differences(values, steps=len(sizes) - narrow)
        noise = Noise(max(noise.sigma / share, FLOOR), noise.dof)
        if narrow == len(sizes) - 1 or sizes[narrow] > THRESHOLDS.wide_gap * noise.beside(USUAL).sigma:
            return noise
        narrow += 1


def _sort_keys(series: Indices, residuals: Floats) -> Floats:
    """Numbers that sort by series and then by residual."""
    return series + np.arctan(residuals) / 4
