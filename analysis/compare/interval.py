"""How far the ratio of two sides may be from the truth. Radii and deviations are logarithms."""

import math
from collections.abc import Sequence
from functools import cache
from statistics import fmean, median
from typing import Literal, NamedTuple

from scipy.special import bdtr, stdtrit

from ..stats.noise import Noise, from_differences, from_repeats, pooled
from .thresholds import THRESHOLDS

Basis = Literal["runs", "history", "assumed"]  # where the noise is known from

_WIDEST_RADIUS = math.log(1e6)  # a wider interval says no more, and can overflow


class Interval(NamedTuple):
    radius: float
    basis: Basis
    deviation: float  # of one run


class History(NamedTuple):
    """The runs of a series at nearby builds, which stand in for repeats."""

    noise: Noise
    values: Sequence[float]


def student_interval(
    a: Sequence[float], b: Sequence[float], alpha: float, history: History | None = None, inner: float = 0.0
) -> Interval:
    """Student's two-sample interval on logarithms (Biometrika 6, 1908). It misses with probability `alpha`.

    Values are positive, one for each run. `inner` is the largest deviation inside one process.
    """
    logs = [[math.log(value) for value in side] for side in (a, b)]
    own = [from_repeats([side]) for side in logs]
    noise = pooled(own)
    deviation = max(noise.sigma, THRESHOLDS.least_deviation)
    error = math.sqrt(1 / len(a) + 1 / len(b))
    if len(a) + len(b) > THRESHOLDS.few_runs:
        if min(len(a), len(b)) < THRESHOLDS.few_runs:
            deviation = max(deviation, inner * THRESHOLDS.inner_share)
        # A pooled deviation would hide a small, noisy side beside a large one (Welch, Biometrika 34, 1947).
        unpooled = math.sqrt(own[0].sigma ** 2 / len(a) + own[1].sigma ** 2 / len(b))
        return Interval(_quantile(noise.dof, alpha) * max(deviation * error, unpooled), "runs", deviation)
    seen = max(deviation, inner, history.noise.sigma if history else 0)
    candidates = [Interval(math.log(THRESHOLDS.worst_factor) + THRESHOLDS.worst_deviations * seen, "assumed", seen)]
    if history:
        deviation = max(deviation, history.noise.sigma)
        # Rare spikes follow a Pareto tail, which is longer than Student's.
        spike = THRESHOLDS.spikes / alpha if _may_be_spike(a, b, history) or _may_be_spike(b, a, history) else 0
        radius = (_quantile(history.noise.dof, alpha) + spike) * deviation * error
        candidates.append(Interval(radius, "history", deviation))
    elif noise.dof:
        deviation = max(deviation, inner)  # so few runs can agree by luck
        candidates.append(Interval(_quantile(noise.dof, alpha) * deviation * error, "runs", deviation))
    return min(candidates)  # or Student's long tails would make a second run seem to say less than one


def ratio_bounds(a: Sequence[float], b: Sequence[float], alpha: float, radius: float) -> list[float]:
    """Ratios of B to A that the interval must reach: the ends of Student's, and those of the ratio of the medians.

    If B is A times a factor, both estimate that factor, and Student's needs fewer runs. Where runs fall into a fast and
    a slow group, the medians can lie outside it. Their own interval joins those of the two sign tests by squaring and
    adding (Newcombe, Statistics in Medicine 17, 1998).
    """
    logs_a, logs_b = ([math.log(value) for value in side] for side in (a, b))
    means, medians = fmean(logs_b) - fmean(logs_a), median(logs_b) - median(logs_a)
    (below_a, above_a), (below_b, above_b) = _sign_test(logs_a, alpha), _sign_test(logs_b, alpha)
    lowest, highest = medians - math.hypot(below_b, above_a), medians + math.hypot(above_b, below_a)
    radius = min(radius, _WIDEST_RADIUS)
    return [math.exp(end) for end in (means - radius, means + radius, lowest, highest)]


def read_history(values: Sequence[float]) -> History | None:
    """Its noise leaves out the largest difference between successive values, which may be the step in question."""
    if len(values) < THRESHOLDS.least_history:
        return None
    noise = from_differences([math.log(value) for value in values], steps=1)
    sigma, dof = max(noise.sigma, THRESHOLDS.least_history_deviation), noise.dof * THRESHOLDS.history_trust
    return History(Noise(sigma, max(3, dof)), values)


def runs_needed(deviation: float, radius: float, alpha: float, most: int = 100) -> float:
    """The runs a side that would shrink an interval to this radius, or infinity if `most` would not."""
    fits = (n for n in range(2, most + 1) if _quantile(2 * n - 2, alpha) * deviation * math.sqrt(2 / n) <= radius)
    return next(fits, math.inf)


def _may_be_spike(side: Sequence[float], other: Sequence[float], history: History) -> bool:
    """Whether a side is one run, and few of the nearby runs are closer to it than to the other side."""
    own, rival = side[0], median(other)
    alike = sum(abs(math.log(value / own)) < abs(math.log(value / rival)) for value in history.values)
    return len(side) == 1 and alike < THRESHOLDS.least_alike


def _sign_test(values: Sequence[float], alpha: float) -> tuple[float, float]:
    """How far below and above their median the true one may lie (Thompson, Ann. Math. Statist. 7, 1936)."""
    ordered, middle = sorted(values), median(values)
    outside = sum(bdtr(rank, len(values), 0.5) <= alpha / 2 for rank in range(1, len(values) // 2))
    return middle - ordered[outside], ordered[-1 - outside] - middle


@cache
def _quantile(dof: float, alpha: float) -> float:
    return -float(stdtrit(dof, alpha / 2))
