"""How far apart two sets of processes are, as an interval on the logarithm of their ratio."""

import math
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import Literal, NamedTuple

from scipy.special import stdtrit

Basis = Literal["runs", "history", "assumed"]

# A machine's first process has been seen 2.8 times slower than its later ones, with samples that agreed to 1%.
LONE_RUN_FACTOR = 3.0
_LONE_RUN_DEVIATIONS = 5  # on top of that, where there is any sign of noise
_DRIFT_DEVIATIONS = 1.5  # a machine drifts between two sittings, and more runs in each do not average that out
_LEAST_SPREAD = 0.001  # runs that tie because their figures were rounded are not exact
_LEAST_HISTORY = 12
_LEAST_HISTORY_SPREAD = 0.01


class Spread(NamedTuple):
    """The standard deviation of one process's log value, and its degrees of freedom."""

    deviation: float
    freedom: int


class Interval(NamedTuple):
    centre: float
    radius: float
    basis: Basis
    deviation: float | None = None


def log_ratio(
    a: Sequence[float],
    b: Sequence[float],
    alpha: float,
    usual: Spread | None = None,
    inner: float = 0.0,
    apart: bool = False,
) -> Interval:
    """log(b / a), wrong with probability `alpha`. Values are positive, one for each process.

    `usual` is the series' spread at other builds, and `inner` the relative spread inside one process.
    `apart` says that one side was measured wholly before the other.
    """
    (mean_a, squares_a), (mean_b, squares_b) = _moments(a), _moments(b)
    centre, freedom, weight = mean_b - mean_a, len(a) + len(b) - 2, math.sqrt(1 / len(a) + 1 / len(b))
    deviation = max(math.sqrt((squares_a + squares_b) / max(freedom, 1)), _LEAST_SPREAD)
    seen = max(inner, deviation, usual.deviation if usual else 0)
    assumed = Interval(centre, math.log(LONE_RUN_FACTOR) + _LONE_RUN_DEVIATIONS * seen, "assumed")
    if usual and freedom <= 2:
        deviation = max(deviation, usual.deviation)
        return min(assumed, Interval(centre, quantile(usual.freedom, alpha) * deviation * weight, "history", deviation))
    if not freedom:
        return assumed
    if freedom <= 2:  # so few runs can agree by luck
        deviation = max(deviation, inner)
    # Pooling is exact where both sides are one build. Welch's error guards a small, noisy side beside a large one.
    welch = sum(squares / (n * (n - 1)) for squares, n in ((squares_a, len(a)), (squares_b, len(b))) if n > 1)
    radius = quantile(freedom, alpha) * max(deviation * weight, math.sqrt(welch))
    radius = math.hypot(radius, _DRIFT_DEVIATIONS * deviation) if apart else radius
    # Student's tails are so long at first that a second run would seem to say less than one.
    return assumed if freedom <= 2 and assumed.radius < radius else Interval(centre, radius, "runs", deviation)


def usual_spread(history: Sequence[float]) -> Spread | None:
    """From the differences between neighbouring values, but the largest, which may be the step in question."""
    steps = sorted(math.log(new / old) ** 2 for old, new in pairwise(history))[:-1]
    if len(steps) < _LEAST_HISTORY:
        return None
    # Real histories have outliers. A median would overlook them, and so would the full degrees of freedom.
    return Spread(max(math.sqrt(math.fsum(steps) / len(steps) / 2), _LEAST_HISTORY_SPREAD), max(3, len(steps) // 5))


def runs_needed(deviation: float, radius: float, alpha: float, most: int = 100) -> int | None:
    """The runs a side that would shrink an interval to this radius."""
    fits = (n for n in range(2, most + 1) if quantile(2 * n - 2, alpha) * deviation * math.sqrt(2 / n) <= radius)
    return next(fits, None)


@cache
def quantile(freedom: int, alpha: float) -> float:
    return -float(stdtrit(freedom, alpha / 2))


def _moments(values: Sequence[float]) -> tuple[float, float]:
    logs = [math.log(value) for value in values]
    mean = math.fsum(logs) / len(logs)
    return mean, math.fsum((log - mean) ** 2 for log in logs)
