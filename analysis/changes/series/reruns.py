"""Which results are worth a rerun, and which drops their reruns bear out.

A disturbed run is slow and never fast. So both questions are asked of a series' undisturbed runs, its faster ones,
which show the level and the noise beneath any second speed.
"""

import numpy as np

from ...stats.arrays import Flags, Floats, Indices, row_quantiles, windows
from .histories import Histories
from .scatter import Scatter
from .thresholds import THRESHOLDS


class Reruns:
    """The newest runs of each build `at`, against the builds from `start` up to it."""

    def __init__(self, histories: Histories, scatter: Scatter, start: Indices, at: Indices) -> None:
        series, first = histories.series[at], np.maximum(start, at - THRESHOLDS.noise_window)
        self._history, self._count = at - start, np.minimum(histories.runs[at], THRESHOLDS.most_runs)
        self._old = windows(histories.scaled, first, at)
        self._runs = windows(histories.scaled_runs, histories.edges[at + 1] - self._count, histories.edges[at + 1])

        # The 60th and 95th percentiles of a normal distribution lie 1.39 sigmas apart, and the 50th and 90th 1.28.
        residuals = windows(scatter.residuals, np.maximum(histories.starts[series], at - THRESHOLDS.noise_window), at)
        rough = (row_quantiles(residuals, 0.95) - row_quantiles(residuals, 0.6)) / 1.39
        faster = _undisturbed(residuals, rough)
        sigmas = THRESHOLDS.undisturbed_margin * (row_quantiles(faster, 0.9) - row_quantiles(faster, 0.5)) / 1.28
        self.sigmas = np.where(scatter.is_long[series], np.fmin(sigmas, scatter.sigmas[series]), scatter.sigmas[series])

        recent = windows(histories.scaled, np.maximum(start, at - THRESHOLDS.window), at)
        self.level = row_quantiles(_undisturbed(recent, np.fmax(rough, self.sigmas)), 0.5)
        self._drop = self.level - histories.scaled[at]
        self._is_quiet = self.sigmas < THRESHOLDS.quiet
        self._surprise = np.where(self._is_quiet, THRESHOLDS.surprise, THRESHOLDS.surprise_sigmas * self.sigmas)

    def are_wanted(self) -> Flags:
        """Whether the build is slow enough to be worth another run."""
        fast_runs = self._count - self._slower(self._runs, THRESHOLDS.refuting * self._surprise)
        is_refuted = fast_runs >= THRESHOLDS.refuting_share * self._count
        # Reruns cannot be spent on every slow run of a series with two speeds. Small regressions are the commonest.
        is_habit = self._slower(self._old, self._drop) > THRESHOLDS.habit * THRESHOLDS.noise_window
        is_routine = is_habit & (~self._is_quiet | (self._drop > THRESHOLDS.second_speed))
        most_runs = np.where(self._history > THRESHOLDS.short_history, THRESHOLDS.most_runs, THRESHOLDS.lasting_runs)
        is_futile = (self._count >= most_runs) | (self._history < THRESHOLDS.fewest_builds)
        return (self._drop > self._surprise) & ~(is_refuted | is_routine | is_futile)

    def bear_out(self) -> Flags:
        """Whether too many runs were slow for it to be chance, given how often the builds before were: a sign test."""
        least = np.maximum(THRESHOLDS.surprise, THRESHOLDS.lasting_sigmas * self.sigmas)
        line = THRESHOLDS.slow_run * least
        # Allow for a slow build that has not been seen yet: Laplace's rule of succession.
        usual = (self._slower(self._old, line) + 1) / (np.minimum(self._history, THRESHOLDS.noise_window) + 2)
        agreeing = 2 * self._slower(self._runs, line) - self._count
        return (
            (usual**agreeing <= THRESHOLDS.ruled_out)
            & (self._drop > least)
            & (self._history > THRESHOLDS.short_history)
        )

    def _slower(self, table: Floats, margin: Floats) -> Indices:
        """How many in each row lie below the level by more than the margin."""
        return np.count_nonzero(table < (self.level - margin)[:, None], axis=1)


def _undisturbed(table: Floats, sigmas: Floats) -> Floats:
    """Each row without the values that lie far below its faster ones."""
    return np.where(table >= (row_quantiles(table, 0.9) - THRESHOLDS.disturbed * sigmas)[:, None], table, np.nan)
