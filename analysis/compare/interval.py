"""How far the ratio of two sides may be from the truth. Radii and deviations are logarithms."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from functools import cache
from itertools import accumulate, groupby
from statistics import fmean, median
from typing import Literal, NamedTuple

import numpy as np

from ...data.model.samples import MOST_RUNS, Sample
from ...data.model.value import build_value
from ..stats.noise import Noise, from_differences, from_repeats, pooled
from .pairing import conflicts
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


def measured_apart(a: Sample, b: Sample) -> bool:
    """Whether the sides ran in blocks, and not in turn: taken by time, their runs seldom change side."""
    runs = [(run.order, index, side is b) for side in (a, b) for index, run in enumerate(side.processes)]
    turns = len(list(groupby(is_b for _, _, is_b in sorted(runs)))) - 1
    fewest = min(len(a.processes), len(b.processes))
    return fewest == 1 or turns <= THRESHOLDS.few_turns * fewest


def machine_change(a: Sample, b: Sample) -> float | None:
    """The ratio of the earlier side's controls to its value, if any ran since the later side and in its environment."""
    if not (a.controls or b.controls) or not measured_apart(a, b):
        return None
    earlier, later = sorted((a, b), key=lambda side: side.processes[0].order)
    since, facts = later.processes[0].order, later.processes[-1].facts
    controls = [run for run in earlier.controls if run.order >= since and not conflicts(run.facts, facts)]
    value = build_value(figure for run in controls for figure in run.figures)
    return earlier.series.measure.speedup(earlier.value, value)


def allow_for_drift(interval: Interval, a: Sample, b: Sample, inner: float) -> Interval:
    """Widen an interval by what controls measured, or else by what a busier machine could have done."""
    if not measured_apart(a, b):
        return interval
    if change := machine_change(a, b):
        return interval._replace(radius=interval.radius + abs(math.log(change)))
    if b.series.is_software:
        return interval._replace(radius=interval.radius + math.log(THRESHOLDS.busy_factor))
    deviation = max(interval.deviation, inner * THRESHOLDS.inner_share)
    return interval._replace(radius=max(interval.radius, THRESHOLDS.drift_deviations * deviation))


def read_history(values: Sequence[float]) -> History | None:
    """Its noise leaves out the largest difference between successive values, which may be the step in question."""
    if len(values) < THRESHOLDS.least_history:
        return None
    noise = from_differences([math.log(value) for value in values], steps=1)
    sigma, dof = max(noise.sigma, THRESHOLDS.least_history_deviation), noise.dof * THRESHOLDS.history_trust
    return History(Noise(sigma, max(3, dof)), values)


def runs_needed(deviation: float, radius: float, alpha: float) -> float:
    """The runs a side that would shrink an interval to this radius, or infinity if the most that count would not."""
    counts = range(2, MOST_RUNS + 1)
    index = bisect_left(
        counts, True, key=lambda n: _quantile(2 * n - 2, alpha) * deviation * math.sqrt(2 / n) <= radius
    )
    return counts[index] if index < len(counts) else math.inf


def _may_be_spike(side: Sequence[float], other: Sequence[float], history: History) -> bool:
    """Whether a side is one run, and few of the nearby runs are closer to it than to the other side."""
    own, rival = side[0], median(other)
    alike = sum(abs(math.log(value / own)) < abs(math.log(value / rival)) for value in history.values)
    return len(side) == 1 and alike < THRESHOLDS.least_alike


def _sign_test(values: Sequence[float], alpha: float) -> tuple[float, float]:
    """How far below and above their median the true one may lie (Thompson, Ann. Math. Statist. 7, 1936)."""
    ordered, middle = sorted(values), median(values)
    outside = _ranks_outside(len(values), alpha)
    return middle - ordered[outside], ordered[-1 - outside] - middle


@cache
def _ranks_outside(count: int, alpha: float) -> int:
    ways = accumulate(math.comb(count, rank) for rank in range(count // 2))
    return max((rank for rank, total in enumerate(ways) if total / 2**count <= alpha / 2), default=0)


@cache
def _quantile(dof: float, alpha: float) -> float:
    """The value that Student's t exceeds in size with probability `alpha`. Importing SciPy takes a third of a compare.

    With t = sqrt(dof) / tan(angle), the angle's density is sin(angle) ** (dof - 1): Abramowitz and Stegun, 26.7.
    """
    edges = np.geomspace(1e-9, math.pi / 2, 20_000)
    tail = np.cumsum(np.sin((edges[:-1] + edges[1:]) / 2) ** (dof - 1) * np.diff(edges))
    return math.sqrt(dof) / math.tan(np.interp(alpha * tail[-1], tail, edges[1:]))
