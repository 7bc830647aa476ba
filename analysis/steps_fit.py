"""Fits levels to a series while learning its noise."""

import numpy as np
from numba import njit

compiled = njit(cache=True, nogil=True, error_model="numpy")
P = np.array(
    [2.0, 4.0, 4.0, 0.002, 0.5, 0.5, 1.0, 1.0, 2.5, 1.0, 0.6, 2.0, 1.0, 3.0, 0.0, 3.0, 0.1, 1.0, 2.5, 0.3, 0.0, 0.0]
)
# 0 pen*log n,1 pen const,2 dof,3 floor,4 size prior,5 trust,6 ignore,7 phi bias,8 clip,9 first pass,10 return share,
# 11 slope shrink,12 reach,13 rounds,14 phi shrink,15 scale c,16 reach growth,17 pen phi,18 level clip,19 , 20 late
PER = 3
BINS = 160
HALF = 80


@compiled
def _scale(r, floor, c):
    n = len(r)
    s = floor
    for x in r:
        s += abs(x) / n
    for _ in range(12):
        w = 0.0
        t = 0.0
        k = 1 / (s * s * c)
        for x in r:
            u = 1 / (1 + x * x * k)
            u *= u
            w += u
            t += u * x * x
        new = max(np.sqrt(t / w * (1 + 3.0 / c)), floor)
        if abs(new - s) < 0.03 * s:
            return new
        s = new
    return s


@compiled
def _bin(e):
    a = abs(e)
    b = 4 * a if a < 10 else 79.4 - 394 / a
    return int(HALF + 0.5 + (b if e > 0 else -b))


@compiled
def _centre(b):
    a = abs(b - HALF)
    return (a / 4 if a < 40 else 394 / max(79.4 - a, 0.4)) * (1 if b > HALF else -1)


@compiled
def _loss(table, x, t, level, phi, clip):
    return table[_bin(x[t] - level - phi * min(max(x[t - 1] - level, -clip), clip))]


@compiled
def _segment(x, table, phi, clip, penalty, P, fit, edges):
    n = len(x)
    low, high = x[0], x[0]
    for v in x:
        low, high = min(low, v), max(high, v)
    low -= 3
    size = int((high + 3 - low) * PER) + 2
    cost = np.full(size, np.inf)
    began = np.empty(size, np.int64)
    live = np.empty(size, np.int64)
    count = 0
    best = np.full(n + 1, np.inf)
    level = np.zeros(n + 1, np.int64)
    start = np.zeros(n + 1, np.int64)
    best[0] = 0
    bound = np.inf
    for t in range(2, n):
        kept = 0
        for i in range(count):
            g = live[i]
            if cost[g] > bound:
                cost[g] = np.inf
            else:
                cost[g] += _loss(table, x, t, low + g / PER, phi, clip)
                live[kept] = g
                kept += 1
        count = kept
        for s in range(t - 2, t - 1 + (t == n - 1)):
            if best[s] == np.inf:
                continue
            a, b, c = x[s], x[s + 1], x[t]
            mid = int((max(min(a, b), min(max(a, b), c)) - low) * PER + 0.5)
            old = low + level[s] / PER
            carry = phi * min(max(x[s - 1] - old, -clip), clip) if s else 0.0
            home = level[start[s]] if start[s] > 0 and s - start[s] <= 12 else -1
            reach = 8 if s == 0 else 4
            for g in range(mid - reach, mid + reach + 2):
                if g > mid + reach:
                    g = home
                    if g < 0:
                        break
                here = low + g / PER
                offer = best[s]
                if s:
                    offer += penalty * (P[10] if g == home else P[20] + 1 if s >= n - 3 else 1.0)
                if offer >= cost[g] or (s and abs(here - old) < P[19]):
                    continue
                offer += table[_bin(x[s] - here - carry)]
                for u in range(s + 1, t + 1):
                    offer += _loss(table, x, u, here, phi, clip)
                if offer < cost[g]:
                    if cost[g] == np.inf:
                        live[count] = g
                        count += 1
                    cost[g], began[g] = offer, s
        k = live[0]
        for i in range(count):
            if cost[live[i]] < cost[k]:
                k = live[i]
        best[t + 1], level[t + 1], start[t + 1] = cost[k], k, began[k]
        bound = cost[k] + penalty + 4
    end, k = n, len(edges)
    while end:
        k -= 1
        edges[k] = end
        for t in range(start[end], end):
            fit[t] = low + level[end] / PER
        end = start[end]
    edges[k - 1] = 0
    return edges[k - 1 :], best[n]


@compiled
def _table(e, learn, P):
    n = len(e)
    counts = np.zeros(BINS + 1)
    if learn:
        for t in range(n):
            if t == 0 or abs(e[t] - e[t - 1]) > P[21] + P[16] * abs(e[t]) or abs(e[t]) < 1.5:
                counts[_bin(e[t])] += 1
    table = np.empty(BINS + 1)
    centres = np.empty(BINS + 1)
    for b in range(BINS + 1):
        centres[b] = _centre(b)
    lo = hi = 0
    near = 0.0
    for b in range(BINS + 1):
        c = centres[b]
        reach = P[12] + P[16] * abs(c)
        while hi <= BINS and centres[hi] <= c + reach:
            near += counts[hi]
            hi += 1
        while centres[lo] < c - reach:
            near -= counts[lo]
            lo += 1
        table[b] = -np.log((1 + c * c / P[2]) ** (-(P[2] + 1) / 2) + P[5] * max(near - P[6], 0) / n)
    return table


@compiled
def _fit(y, P):
    n = len(y)
    r = np.empty(n)
    x = np.empty(n)
    e = np.empty(n)
    fit = np.empty(n)
    room = np.empty(n + 1, np.int64)
    edges = room
    for t in range(1, n):
        r[t] = (y[t] - y[t - 1]) / np.sqrt(2)
    sigma = inner = _scale(r[1:], P[3], P[15])
    phi = slope = 0.0
    base = P[0] * np.log(n) + P[1]
    for turn in range(int(P[13])):
        for t in range(n):
            x[t] = (y[t] - slope * t) / inner
        table = _table(e, turn > 0, P)
        edges, _ = _segment(
            x, table, phi, P[8] * sigma / inner, base * (1 + P[17] * phi if turn else P[9]), P, fit, room
        )
        # slope
        sxy = sxx = 0.0
        for k in range(len(edges) - 1):
            a, b = edges[k], edges[k + 1]
            for t in range(a, b):
                r[t] = (x[t] - fit[t]) * inner
                d = t - (a + b - 1) / 2
                sxy += d * min(max(r[t], -P[18] * sigma), P[18] * sigma)
                sxx += d * d
        new = slope + sxy / sxx * P[4]
        z2 = new * new * sxx / sigma**2 * (1 - phi) / (1 + phi)
        new *= z2 / (z2 + P[11] + 1e-9)
        for k in range(len(edges) - 1):
            a, b = edges[k], edges[k + 1]
            for t in range(a, b):
                r[t] -= (new - slope) * (t - (a + b - 1) / 2)
        slope = new
        dofs = np.sqrt(n / max(n - len(edges) + 1, 1))
        sigma = max(_scale(r, P[3], P[15]) * dofs, inner / 2)
        lim = P[8] * sigma
        m = 0.0
        for t in range(n):
            e[t] = min(max(r[t], -lim), lim)
            m += e[t] / n
        num = den = 0.0
        for t in range(n):
            den += (e[t] - m) ** 2
            if t:
                num += (e[t] - m) * (e[t - 1] - m)
        phi = min(max(num / (den + n * P[3] ** 2 / 4) + P[7] * (len(edges) - 1) / n - P[14] / np.sqrt(n), 0.0), 0.9)
        for t in range(n - 1, 0, -1):
            e[t] = r[t] - phi * e[t - 1]
        inner = max(_scale(e, P[3], P[15]) * dofs, inner / 2)
        for t in range(n):
            e[t] /= inner
    return edges, r, sigma


def fit_levels(y):
    return _fit(y, P)
