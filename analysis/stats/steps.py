"""Where a series changes level."""

from math import sqrt
from statistics import median

import numpy as np
from numpy.typing import ArrayLike

from ...data.model.record import Record
from .arrays import Flags, Floats, Indices
from .compiling import compilable, quickest
from .segmentation import clipped, fit_levels
from .thresholds import THRESHOLDS


class Step(Record, frozen=True):
    index: int  # of the first point at the new level
    before: float  # medians of the nearby points, in the series' own unit
    after: float
    sigmas: float  # the size in units of the series' noise, never negative


def detect_changes(values: ArrayLike) -> list[Step]:
    """The steps of one series, oldest first. None, NaN and infinite values are gaps, which keep their indices."""
    series = np.asarray(values, dtype=np.float64)
    if series.ndim != 1:
        raise ValueError(f"A series has one dimension, not {series.ndim}.")
    indices = np.isfinite(series).nonzero()[0]
    if len(indices) < 3:
        return []
    series = series[indices]
    points = _relative(series)

    settled = len(points)
    while settled > max(len(points) - 2, 2) and _newest_stands_alone(points[:settled]):
        settled -= 1
    is_step, _, [noise], _ = quickest(detect_many, settled)(points, np.array([0]), np.array([settled]))
    is_step[settled:] = True

    steps, edges = [], [0, *is_step.nonzero()[0].tolist(), len(points)]
    for start, at, end in zip(edges, edges[1:], edges[2:], strict=False):
        old, new = slice(max(start, at - THRESHOLDS.nearby), at), slice(at, min(end, at + THRESHOLDS.nearby))
        before, after = median(series[old].tolist()), median(series[new].tolist())
        size = median(points[new].tolist()) - median(points[old].tolist())
        steps.append(Step(int(indices[at]), before, after, float(abs(size) / noise)))
    return steps


def detect_many(points: Floats, starts: Indices, ends: Indices) -> tuple[Flags, Floats, Floats, Floats]:
    """For the series that lie in `points[start:end]`, on a scale where 0.01 is 1%. No single point is a step here.

    By point: whether a step leads to it, and its residual. By series: its noise, and the correlation of that.
    """
    is_step, residuals = np.zeros(len(points), np.bool_), np.zeros(len(points))
    noises, correlations = np.empty(len(starts)), np.empty(len(starts))
    for k, start in enumerate(starts):
        own = points[start : ends[k]]
        edges, own_residuals, noises[k], correlations[k] = fit_levels(own)
        for t, residual in enumerate(own_residuals):
            residuals[start + t] = residual
        for e in range(1, len(edges) - 1):
            is_step[start + edges[e]] = _is_step(own, edges[e - 1], edges[e], edges[e + 1], noises[k])
    return is_step, residuals, noises, correlations


def _relative(series: Floats) -> Floats:
    """The series on a scale where 0.01 is 1%: logarithms, or the nearest thing that admits zero and signs."""
    if series.min() > 0:
        return np.log(series)
    largest = np.abs(series).max()
    if largest == 0:
        return series
    shares = series / largest
    usual = max(float(np.median(np.abs(shares[shares != 0]))), 1e-100)  # so that nothing overflows
    return sqrt(2) * np.arcsinh(shares / usual)


def _newest_stands_alone(points: Floats) -> bool:
    """One point is an outlier anywhere else. The newest is a step if it is far beyond what the series is used to."""
    *recent, newest = points[-4:].tolist()
    size = min(abs(newest - recent[-1]), abs(newest - median(recent)))
    if size < THRESHOLDS.lone_step:
        return False
    moves = np.diff(points[:-1])
    spikes = np.minimum(np.abs(moves[1:]), np.abs(moves[:-1]))[moves[1:] * moves[:-1] < 0]
    return bool(np.count_nonzero(spikes > size / 2) <= 1)


@compilable
def _is_step(points: Floats, start: int, at: int, end: int, noise: float) -> bool:
    """Whether the edge `at` between two levels is large, sharp and sure enough."""
    first, last = max(start, at - THRESHOLDS.nearby), min(end, at + THRESHOLDS.nearby)
    size = _quantile(points[at:last], 0.5) - _quantile(points[first:at], 0.5)
    if abs(size) < max(THRESHOLDS.smallest_step, THRESHOLDS.early_step / at**2):
        return False
    # Levels fit a ramp as a staircase. A real step remains when each side's own trend is taken out.
    trend = (_rise(points[first:at], abs(size)) + _rise(points[at:last], abs(size))) / 2
    jump = abs(size) - (trend if size > 0 else -trend)
    error = sqrt(1 / (at - start) + 1 / (end - at))
    is_sharp = jump >= max(THRESHOLDS.smallest_step, THRESHOLDS.sharpness * abs(size))
    if not is_sharp or abs(size) < THRESHOLDS.standard_errors * _noise_near(points, at) * error:
        return False
    can_slope = min(at - start, end - at) >= THRESHOLDS.slope_points
    return not can_slope or _t_beside_slope(points[start:end], at - start, noise) >= THRESHOLDS.beside_slope


@compilable
def _t_beside_slope(points: Floats, at: int, noise: float) -> float:
    """Student's t for a step between two levels that share a slope: Fisher's analysis of covariance (1932)."""
    old, new = points[:at], points[at:]
    old_mean, old_lean = _mean_and_lean(old, THRESHOLDS.clip * noise)
    new_mean, new_lean = _mean_and_lean(new, THRESHOLDS.clip * noise)
    leverage, distance = (len(old) ** 3 + len(new) ** 3 - len(points)) / 12, len(points) / 2
    jump = new_mean - old_mean - (old_lean + new_lean) / leverage * distance
    return abs(jump) / noise / sqrt(1 / len(old) + 1 / len(new) + distance**2 / leverage)


@compilable
def _rise(points: Floats, limit: float) -> float:
    """How far a line through the points climbs over their length."""
    return 12 * _mean_and_lean(points, limit)[1] / (len(points) ** 2 - 1)


@compilable
def _mean_and_lean(points: Floats, limit: float) -> tuple[float, float]:
    """The mean, and the sum of each point times its distance from the middle. Outliers are held to `limit`."""
    level = _quantile(points[:: 1 + len(points) // 50], 0.5)  # a sample places it well enough, and is quick to sort
    total = lean = 0.0
    for t, point in enumerate(points):
        total += clipped(point - level, limit)
        lean += (t - (len(points) - 1) / 2) * clipped(point - level, limit)
    return level + total / len(points), lean


@compilable
def _noise_near(points: Floats, at: int) -> float:
    """The noise around a step, which may be far above that of the whole series."""
    moves, count = np.empty(2 * THRESHOLDS.nearby), 0
    for t in range(max(at - THRESHOLDS.nearby, 0) + 1, min(at + THRESHOLDS.nearby, len(points))):
        if t != at:
            moves[count] = abs(points[t] - points[t - 1])
            count += 1
    # Not the median, which is zero where values are coarsely rounded. For normal noise this move is 1.37 sigmas.
    return _quantile(moves[:count], 2 / 3) / 1.37


@compilable
def _quantile(values: Floats, share: float) -> float:
    """By insertion sort, which is quick on so few. Numba's own quantile takes seconds to compile."""
    ordered = np.empty(len(values))
    for count, value in enumerate(values):
        slot = count
        while slot and ordered[slot - 1] > value:
            ordered[slot] = ordered[slot - 1]
            slot -= 1
        ordered[slot] = value
    rank = share * (len(values) - 1)
    below = int(rank)
    return (below + 1 - rank) * ordered[below] + (rank - below) * ordered[min(below + 1, len(values) - 1)]
