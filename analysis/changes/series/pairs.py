"""A policy beside the default, in one test on one device."""

import math
from collections.abc import Iterator
from itertools import takewhile
from statistics import median
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ....data.model.points import Points
from ....data.model.series import grouped
from ...stats.noise import Noise, variance_share
from .findings import Finding
from .histories import Context, mark
from .scatter import at_least_inside, repeat_noise
from .thresholds import THRESHOLDS


class _Pair(NamedTuple):
    """The runs of one build in one environment, under the default policy and under another."""

    old: Points
    new: Points
    before: float
    after: float
    gain: float


def policy_findings(default: Points, other: Points, context: Context, noise: Noise) -> Iterator[Finding]:
    """A policy against the default on the newest builds that have both, and before the default last caught up."""
    pairs = _pairs(default, other, context)
    if not pairs:
        return
    newest = _policy_finding(pairs, noise)
    if newest.size >= THRESHOLDS.policy_gain or newest.size <= -THRESHOLDS.policy_cost:
        yield newest
    is_ahead = [pair.gain >= THRESHOLDS.policy_gain for pair in pairs]
    lasting = [index for index in range(1, len(pairs)) if is_ahead[index - 1] and is_ahead[index]]
    if lasting and not is_ahead[-1]:
        past = _policy_finding(pairs[: lasting[-1] + 1], noise)
        if past.repeated and past.size >= 2 * newest.size:
            yield replace(past, recovered=mark(pairs[lasting[-1] + 1].old[0]))


def _pairs(default: Points, other: Points, context: Context) -> list[_Pair]:
    """Oldest first, from the passing runs of two series."""
    if not (len(default) and len(other)) or min(default["value"].min(), other["value"].min()) <= 0:
        return []
    olds, news = (_by_build(points, context) for points in (default, other))
    sign, pairs = context.series[int(other["series"][0])].measure.sign, []
    for key in (key for key in olds if key in news):
        old, new = default[olds[key]], other[news[key]]
        before, after = (median(runs["value"].tolist()) for runs in (old, new))
        pairs.append(_Pair(old, new, before, after, sign * math.log(after / before)))
    # A variant speaks only where the mainline is silent.
    return [pair for pair in pairs if pair.old["position"][0] >= 0] or pairs


def _by_build(points: Points, context: Context) -> dict[tuple[int, int], list[int]]:
    keys = list(zip(points["build"].tolist(), context.environments(points).tolist(), strict=True))
    return grouped(range(len(points)), keys.__getitem__)


def _policy_finding(pairs: list[_Pair], noise: Noise) -> Finding:
    """At the last of these builds. Those before it add weight only while they tell the same story."""
    old, new, before, after, gain = pairs[-1]
    earlier = reversed(pairs[-THRESHOLDS.builds_compared : -1])
    builds = 1 + len(list(takewhile(lambda pair: abs(pair.gain - gain) < abs(gain) / 2, earlier)))
    if not noise.dof:
        noise = repeat_noise(np.log(runs["value"]).tolist() for runs in (old, new))
    return Finding(
        kind="policy",
        series=int(new["series"][0]),
        baseline=int(old["series"][0]),
        start=mark(old[-1]),
        end=mark(new[-1]),
        first_seen=mark(new[0]),
        before=before,
        after=after,
        size=gain,
        runs_after=len(new),
        builds_after=builds,
        error=math.sqrt((variance_share(len(old)) + variance_share(len(new))) / builds),
        noise=at_least_inside(noise, float(max(old["scatter"].max(), new["scatter"].max()))),
        bar=THRESHOLDS.pair_bar,
        repeated=builds > 1 or min(len(old), len(new)) > 1,
    )
