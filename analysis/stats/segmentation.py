"""Fits levels to a series while learning its noise: spread, habitual outliers, correlation and slope.

The fit minimises a robust loss plus a price for each step, as in Fearnhead and Rigaill, "Changepoint detection in the
presence of outliers" (2019). Correlation is that of a first-order autoregression.

These are plain loops for Numba. Sorting and array expressions would each add seconds to its first compilation.
"""

import numpy as np

from .arrays import Floats, Indices
from .compiling import compilable
from .thresholds import THRESHOLDS

MIDDLE = 80  # bins of the loss table on each side of zero

# Bins are quarters of a sigma up to ten, then ever wider, so that every residual has one.
_AWAY = np.arange(-MIDDLE, MIDDLE + 1)
CENTRES = np.where(abs(_AWAY) < 40, _AWAY / 4, np.sign(_AWAY) * 400 / np.maximum(MIDDLE - abs(_AWAY), 0.25))
STUDENT = 2.5 * np.log1p(CENTRES**2 / 4)  # the loss under Student's t with four degrees of freedom


@compilable
def fit_levels(points: Floats) -> tuple[Indices, Floats, float, float]:
    """The edges of the levels, from 0 to the length; and the residuals, their spread and their correlation."""
    n = len(points)
    scaled, residuals, innovations = np.empty(n), np.empty(n), np.empty(n)
    room = edges = np.empty(n + 1, np.int64)

    # Differences and a running median show the noise before any level is known.
    for t in range(1, n):
        residuals[t] = (points[t] - points[t - 1]) / np.sqrt(2)
    noise = sigma = _spread(residuals[1:])  # sigma is the part that the previous point does not predict
    for t in range(n):
        innovations[t] = points[t] - _median_of_five(points, t) if 2 <= t < n - 2 else 0.0
    slope = correlation = 0.0
    levels = 0

    for _ in range(THRESHOLDS.rounds):
        for t in range(n):
            scaled[t] = (points[t] - slope * t) / sigma
        penalty = THRESHOLDS.step_price + THRESHOLDS.length_price * np.log(n)
        penalty *= 1 + THRESHOLDS.correlation_price * correlation
        losses = _loss_table(innovations, sigma, penalty)
        edges = _segment(scaled, losses, correlation, THRESHOLDS.clip * noise / sigma, penalty, room, residuals)
        for t in range(n):
            residuals[t] *= sigma
        slope = _refit_slope(residuals, edges, slope, noise, correlation)

        # Fitted levels absorb some of the noise, and some of its correlation.
        settled, levels = levels == len(edges) - 1, len(edges) - 1
        absorbed = np.sqrt(n / (n - levels))
        noise = max(_spread(residuals) * absorbed, sigma / 2)
        correlation = _correlation(residuals, THRESHOLDS.clip * noise) + levels / n
        correlation = min(max(correlation - THRESHOLDS.correlation_doubt / np.sqrt(n), 0.0), 0.9)
        if settled:  # two rounds agree
            break
        previous = 0.0
        for t, residual in enumerate(residuals):
            innovations[t] = residual - correlation * previous
            previous = clipped(residual, THRESHOLDS.clip * noise)
        sigma = max(_spread(innovations) * absorbed, sigma / 2)
    return edges, residuals, noise, correlation


@compilable
def _segment(
    x: Floats, losses: Floats, correlation: float, clip: float, penalty: float, room: Indices, residuals: Floats
) -> Indices:
    """The cheapest path through a grid of levels, at `penalty` a step: Viterbi's algorithm (1967). Fills `residuals`.

    A level is followed only from when points lie near it until starting it afresh would be cheaper,
    so the work for a point does not grow with the series' length or range. That is the functional pruning of
    Maidstone and others, "On optimal multiple changepoint algorithms for large data" (2017).
    """
    n = len(x)
    grid, shortest, tried = THRESHOLDS.levels_per_sigma, THRESHOLDS.shortest_level, THRESHOLDS.levels_tried
    low = high = x[0]
    for value in x:
        low, high = min(low, value), max(high, value)
    low -= tried
    width = int((high + tried - low) * grid)

    # By level: the cheapest path that is there now, and when it arrived.
    cost, since, followed = np.empty(width), np.empty(width, np.int64), np.empty(width, np.int64)
    for level in range(width):
        cost[level] = np.inf
    count, bound = 0, np.inf
    # By end: the cheapest path over the points before it, with its last level and that level's start.
    best, last, start = np.empty(n + 1), np.empty(n + 1, np.int64), np.empty(n + 1, np.int64)
    best[0], last[0], start[0] = 0.0, 0, 0

    for t in range(1, n):
        kept = 0
        for level in followed[:count]:
            if cost[level] > bound:
                cost[level] = np.inf
            else:
                value = low + level / grid
                cost[level] += losses[_bin(x[t] - value - correlation * clipped(x[t - 1] - value, clip))]
                followed[kept] = level
                kept += 1
        count = kept

        # Offer new levels that began just long enough ago.
        for begin in range(max(t + 1 - shortest, 0), t if t in (1, n - 1) else t + 2 - shortest):
            if begin == 1:
                continue
            seen = int((_median_of_three(x[begin], x[begin + 1], x[t]) - low) * grid + 0.5)
            price = THRESHOLDS.late_price if begin >= n - shortest else 1.0
            home = last[start[begin]] if start[begin] > 0 and begin - start[begin] <= THRESHOLDS.dip_length else -1
            left = x[begin - 1] - low - last[begin] / grid if begin else 0.0
            lowest, highest = seen - tried, seen + tried
            if begin:
                # A new level is a sigma or more from the old, and its first point is nearer to it than to the old.
                old, point = last[begin], (x[begin] - low) * grid
                mirror = int(2 * point - old + 0.5)
                if point > old:
                    lowest, highest = max(lowest, old + grid), min(highest, mirror)
                else:
                    lowest, highest = max(lowest, mirror), min(highest, old - grid)
            for choice in range(min(lowest, highest + 1), highest + 1 + (home >= 0)):
                level = choice if choice <= highest else home
                offer = best[begin] + penalty * (THRESHOLDS.dip_price if level == home else price)
                if offer >= cost[level]:
                    continue
                previous = left
                for u in range(begin, t + 1):
                    residual = x[u] - low - level / grid
                    offer += losses[_bin(residual - correlation * clipped(previous, clip))]
                    previous = residual
                if offer < cost[level]:
                    if cost[level] == np.inf:
                        followed[count] = level
                        count += 1
                    cost[level], since[level] = offer, begin

        leader = followed[0]
        for level in followed[:count]:
            if cost[level] < cost[leader]:
                leader = level
        best[t + 1], last[t + 1], start[t + 1] = cost[leader], leader, since[leader]
        bound = cost[leader] + THRESHOLDS.pruning * penalty

    first = end = room[n] = n
    while end > 0:
        for t in range(start[end], end):
            residuals[t] = x[t] - (low + last[end] / grid)
        first, end = first - 1, start[end]
        room[first] = end
    return room[first:]


@compilable
def _loss_table(innovations: Floats, sigma: float, penalty: float) -> Floats:
    """Minus the log likelihood of a residual, by bin and never negative: Student's t, with recurring offsets cheap."""
    size = len(CENTRES)
    counts, losses = np.zeros(size), np.empty(size)
    for innovation in innovations:
        counts[_bin(innovation / sigma)] += 1
    lower = upper = 0
    near = 0.0
    for b in range(size):
        reach = 1 + THRESHOLDS.widening * abs(CENTRES[b])
        while upper < size and CENTRES[upper] <= CENTRES[b] + reach:
            near += counts[upper]
            upper += 1
        while CENTRES[lower] < CENTRES[b] - reach:
            near -= counts[lower]
            lower += 1
        habit = THRESHOLDS.habit_weight * max(near - 1, 0.0) / len(innovations)  # once is not a habit
        loss = -np.log(np.exp(-STUDENT[b]) + habit) if habit else STUDENT[b]
        # An outlier costs less than a step, or a level too short to stand would borrow its neighbour's point.
        losses[b] = min(loss, THRESHOLDS.outlier_price * penalty + THRESHOLDS.outlier_growth * loss) + np.log(2)
    return losses


@compilable
def _bin(sigmas: float) -> int:
    size = abs(sigmas)
    return int(MIDDLE + 0.5 + np.copysign(4 * size if size < 10 else 80 - 400 / size, sigmas))


@compilable
def _spread(residuals: Floats) -> float:
    """A standard deviation about zero that outliers barely move: an M-estimate of scale (Huber, 1964)."""
    spread = THRESHOLDS.least_noise
    for residual in residuals:
        spread += abs(residual) / len(residuals)
    for _ in range(12):
        weights = squares = 0.0
        sharpness = 1 / (5 * spread**2)
        for residual in residuals:
            weight = 1 / (1 + sharpness * residual**2) ** 2
            weights += weight
            squares += weight * residual**2
        previous = spread
        spread = max(np.sqrt(1.6 * squares / weights), THRESHOLDS.least_noise)  # 1.6 suits normal noise
        if abs(spread - previous) < 0.03 * previous:
            break
    return spread


@compilable
def _refit_slope(residuals: Floats, edges: Indices, slope: float, noise: float, correlation: float) -> float:
    """The slope that all levels share, shrunk to nothing where noise could explain it. Updates `residuals`."""
    lean = leverage = 0.0
    for k in range(len(edges) - 1):
        for t in range(edges[k], edges[k + 1]):
            offset = t - (edges[k] + edges[k + 1] - 1) / 2
            lean += offset * clipped(residuals[t], THRESHOLDS.clip * noise)
            leverage += offset**2
    fitted = slope + lean / leverage
    evidence = (fitted / noise) ** 2 * leverage * (1 - correlation) / (1 + correlation)
    fitted *= evidence / (evidence + THRESHOLDS.slope_doubt)
    for k in range(len(edges) - 1):
        for t in range(edges[k], edges[k + 1]):
            residuals[t] -= (fitted - slope) * (t - (edges[k] + edges[k + 1] - 1) / 2)
    return fitted


@compilable
def _correlation(residuals: Floats, clip: float) -> float:
    """Of each clipped residual with the one before."""
    mean = products = squares = previous = 0.0
    for residual in residuals:
        mean += clipped(residual, clip) / len(residuals)
    for residual in residuals:
        centred = clipped(residual, clip) - mean
        products += centred * previous
        squares += centred**2 + (THRESHOLDS.least_noise / 2) ** 2
        previous = centred
    return products / squares


@compilable
def clipped(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@compilable
def _median_of_three(a: float, b: float, c: float) -> float:
    return max(min(a, b), min(max(a, b), c))


@compilable
def _median_of_five(x: Floats, t: int) -> float:
    a, b, c, d = x[t - 2], x[t - 1], x[t + 1], x[t + 2]
    return _median_of_three(max(min(a, b), min(c, d)), min(max(a, b), max(c, d)), x[t])
