"""Where a series changes level."""

from itertools import pairwise
from statistics import median

import numpy as np
from numpy.typing import ArrayLike

from ..data.record import Record
from .steps_fit import Floats, fit_levels

NEARBY = 15  # points on each side that give a step its size
SMALLEST_STEP = 0.019
LONE_STEP = np.log(1.5)  # the least that the newest point must move to be a step by itself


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
        return Detection([], np.nan)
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
        size = abs(_median(points[after]) - _median(points[before]))
        if size >= max(SMALLEST_STEP + 2 / at**3, noise):
            steps.append(Step(int(indices[at]), _median(series[before]), _median(series[after]), size / noise))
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
    return np.sqrt(2) * np.arcsinh(shares / usual)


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


def _median(values: Floats) -> float:
    return median(values.tolist())  # a tenth of NumPy's time on so few
