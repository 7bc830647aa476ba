"""Slow drift: a stretch with no step in it, whose ends are far apart all the same."""

import math
from collections.abc import Iterator

import numpy as np

from ...stats.arrays import Floats, Indices
from ...stats.noise import FLOOR, robust_spread
from .findings import Finding
from .histories import Histories
from .scatter import Scatter
from .thresholds import THRESHOLDS


def drift_findings(histories: Histories, scatter: Scatter, cuts: Indices) -> Iterator[Finding]:
    """In the stretches between these steps. Only those whose fitted level moves far enough are searched."""
    starts = np.union1d(histories.starts, cuts)
    ends, fitted = np.append(starts[1:], len(histories)), histories.scaled - scatter.residuals
    ranges = np.maximum.reduceat(fitted, starts) - np.minimum.reduceat(fitted, starts)
    series = histories.series[starts]
    least = np.maximum(THRESHOLDS.smallest_drift, np.where(scatter.is_long, THRESHOLDS.drift_hint * scatter.sigmas, 0))
    for index in np.flatnonzero((ranges >= least[series]) & (ends - starts >= THRESHOLDS.drift_builds)):
        builds = np.arange(starts[index], ends[index])
        yield from _drifts(histories, builds[~scatter.is_spike[builds]])


def _drifts(histories: Histories, builds: Indices) -> Iterator[Finding]:
    """From the medians of blocks of builds, which end with the newest."""
    if len(builds) < THRESHOLDS.drift_builds:
        return
    values, width = histories.scaled[builds], min(max(len(builds) // 8, 1), 25)
    blocks = builds[len(builds) % width :].reshape(-1, width)
    levels = np.median(histories.scaled[blocks], axis=1)
    lag = min(max(len(builds) // 10, 1), 8)
    bends = values[2 * lag :] - 2 * values[lag:-lag] + values[: -2 * lag]  # second differences: zero along a line
    sigma = max(robust_spread(bends.tolist()) / math.sqrt(6), FLOOR)
    least = max(THRESHOLDS.smallest_drift, sigma * THRESHOLDS.drift_sigmas * (1 + THRESHOLDS.drift_doubt / len(builds)))
    series = histories.series[builds[0]]
    for first, last in _legs(levels, least):
        size = float(levels[last] - levels[first])
        start, end = blocks[first, 0], blocks[last, -1]
        if width < 3 and (
            end - start + 1 < THRESHOLDS.drift_builds or np.abs(np.diff(levels[first : last + 1])).max() > abs(size) / 2
        ):
            continue  # so few builds may be outliers
        later = histories.scaled[end : histories.ends[series]]
        is_back = later > levels[first] + size / 5
        is_undone = size < 0 and is_back[-5:].mean() > 0.5
        yield Finding(
            kind="drift",
            series=histories.keys[series],
            start=histories.mark(start),
            end=histories.mark(end),
            first_seen=histories.mark(end),
            before=float(histories.values[start]),
            after=float(histories.values[end]),
            size=size,
            builds_after=int(end - start),
            repeated=abs(size) > THRESHOLDS.sure_drift * least and len(builds) >= THRESHOLDS.sure_drift_builds,
            recovered=histories.mark(end + is_back.argmax()) if is_undone else None,
        )


def _legs(levels: Floats, least: float) -> Iterator[tuple[int, int]]:
    """The first and last block of each rise or fall of at least this size."""
    if len(levels) < 2 or np.ptp(levels) < least:
        return
    first, last = sorted((int(levels.argmin()), int(levels.argmax())))
    progress = (levels[first : last + 1] - levels[first]) / (levels[last] - levels[first])
    # The flat ends are no part of it.
    arrived = int(np.argmax(progress >= 0.95))
    left = int(np.flatnonzero(progress[:arrived] <= 0.05)[-1])
    yield from _legs(levels[: first + 1], least)
    yield first + left, first + arrived
    yield from ((last + a, last + b) for a, b in _legs(levels[last:], least))
