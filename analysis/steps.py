"""Where a series changes level."""

from itertools import pairwise
from math import log, nan, sqrt
from statistics import median

import numpy as np
from numpy.typing import ArrayLike

from ..data.record import Record
from .steps_fit import Floats, fit_levels

NEARBY = 20  # points on each side that give a step its size
SMALLEST_STEP = 0.019  # just under 2%, so that 2% passes
LONE_STEP = log(1.5)  # the least that the newest point must move to be a step by itself
STANDARD_ERRORS = 3.5


class Step(Record, frozen=True):
    index: int  # of the first point at the new level
    before: float  # medians of the nearby points, in the series' own unit
    after: float
    sigmas: float  # the size in units of the series' noise, never negative


class Detection(Record, frozen=True):
    steps: list[Step]
    noise: float  # one point's standard deviation as a share of its level, outliers apart; NaN under three points


def detect_changes(values: ArrayLike) -> list[Step]:
    """The steps of one series, oldest first. None, NaN and infinite values are gaps, which keep their indices."""
    return detect(values).steps


def detect_many(values: ArrayLike, offsets: ArrayLike) -> list[Detection]:
    """Series `i` is `values[offsets[i] : offsets[i + 1]]`, and its indices count from its own start."""
    joined = np.asarray(values, dtype=np.float64)
    return [detect(joined[start:end]) for start, end in pairwise(np.asarray(offsets).tolist())]


def detect(values: ArrayLike) -> Detection:
    """The steps of one series, and its noise."""
    series = np.asarray(values, dtype=np.float64)
    if series.ndim != 1:
        raise ValueError(f"A series has one dimension, not {series.ndim}.")
    indices = np.flatnonzero(np.isfinite(series))
    if len(indices) < 3:
        return Detection([], nan)
    series = series[indices]
    points = _relative(series)

    settled = len(points)
    while settled > max(len(points) - 2, 2) and _newest_stands_alone(points[:settled]):
        settled -= 1
    fitted, noise = fit_levels(points[:settled])
    edges = [*fitted.tolist(), *range(settled + 1, len(points) + 1)]

    steps = []
    for start, at, end in zip(edges, edges[1:], edges[2:], strict=False):
        before, after = slice(max(start, at - NEARBY), at), slice(at, min(end, at + NEARBY))
        size = _median(points[after]) - _median(points[before])
        # A series' first few points are a weak baseline, and often taken while its setup was still settling.
        if abs(size) < max(SMALLEST_STEP, 0.85 / at**2):
            continue
        if at >= settled or (
            _is_abrupt(size, points[before], points[after])
            and abs(size) >= STANDARD_ERRORS * _noise_near(points, at) * sqrt(1 / (at - start) + 1 / (end - at))
        ):
            steps.append(Step(int(indices[at]), _median(series[before]), _median(series[after]), abs(size) / noise))
    return Detection(steps, noise)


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
    earlier = points[:-1]
    size = min(abs(points[-1] - earlier[-1]), abs(points[-1] - _median(earlier[-3:])))
    if size < LONE_STEP:
        return False
    moves = np.diff(earlier)
    spikes = np.minimum(np.abs(moves[1:]), np.abs(moves[:-1]))[moves[1:] * moves[:-1] < 0]
    habitual = np.count_nonzero(spikes > size / 2) > 1
    return not habitual and size > 8 * _median(np.abs(moves))


def _is_abrupt(size: float, before: Floats, after: Floats) -> bool:
    """Levels fit a ramp as a staircase. A real step remains when each side's own trend is taken out."""
    jump = abs(size) - np.sign(size) * (_rise(before, abs(size)) + _rise(after, abs(size))) / 2
    return jump >= max(SMALLEST_STEP, abs(size) / 2)


def _rise(points: Floats, limit: float) -> float:
    """How far a line through the points climbs over their length, with outliers held to `limit`."""
    count, level = len(points), _median(points)
    lean = sum((t - (count - 1) / 2) * min(max(p - level, -limit), limit) for t, p in enumerate(points.tolist()))
    return 12 * lean / (count**2 - 1)


def _noise_near(points: Floats, at: int) -> float:
    """The noise around a step, which may be far above that of the whole series."""
    sides = points[max(at - NEARBY, 0) : at], points[at : at + NEARBY]
    moves = sorted(abs(b - a) for side in sides for a, b in pairwise(side.tolist()))
    # Not the median, which is zero where values are coarsely rounded. For normal noise this move is 1.37 sigmas.
    return moves[(len(moves) - 1) * 2 // 3] / 1.37


def _median(values: Floats) -> float:
    return median(values.tolist())  # a tenth of NumPy's time on so few
