"""A policy beside the default, in one test on one device."""

import math
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ....data.model.points import Points
from ...stats.arrays import Floats, Indices, sorted_medians
from ...stats.noise import Noise, variance_share
from .findings import Finding
from .histories import Context, mark
from .scatter import at_least_inside, repeat_noise
from .thresholds import THRESHOLDS


class _Builds(NamedTuple):
    """One series' runs, grouped by build and environment."""

    runs: Points
    groups: Indices  # for each run; equal in two series for the same build and environment
    known: Indices  # the groups, ascending
    firsts: Indices  # for each of those, its first run
    values: Floats  # and its `build_value`


class _Pairs(NamedTuple):
    """The builds that the default policy and another were both measured at, in one environment, oldest first."""

    default: _Builds
    other: _Builds
    groups: Indices
    before: Floats
    after: Floats
    gains: Floats

    def runs_at(self, index: int) -> tuple[Points, Points]:
        """Under the default, and under the other."""
        old, new = (side.runs[side.groups == self.groups[index]] for side in (self.default, self.other))
        return old, new


def policy_findings(default: Points, other: Points, context: Context, noise: Noise) -> Iterator[Finding]:
    """A policy against the default on the newest builds that have both, and before the default last caught up."""
    if not (len(default) and len(other)) or min(default["value"].min(), other["value"].min()) <= 0:
        return
    pairs = _pairs(default, other, context)
    if not len(pairs.groups):
        return
    newest = _policy_finding(pairs, len(pairs.groups) - 1, noise)
    if newest.size >= THRESHOLDS.policy_gain or newest.size <= -THRESHOLDS.policy_cost:
        yield newest
    is_ahead = pairs.gains >= THRESHOLDS.policy_gain
    lasting = (np.flatnonzero(is_ahead[:-1] & is_ahead[1:]) + 1).tolist()
    if lasting and not is_ahead[-1]:
        past = _policy_finding(pairs, lasting[-1], noise)
        if past.repeated and past.size >= 2 * newest.size:
            caught_up, _ = pairs.runs_at(lasting[-1] + 1)
            yield replace(past, recovered=mark(caught_up[0]))


def _pairs(default: Points, other: Points, context: Context) -> _Pairs:
    """From the passing runs of two series, which are in order."""
    old, new = _by_build(default, context), _by_build(other, context)
    groups, in_old, in_new = np.intersect1d(old.known, new.known, assume_unique=True, return_indices=True)
    order = old.firsts[in_old].argsort()
    is_placed = default["position"][old.firsts[in_old[order]]] >= 0
    if is_placed.any():  # a variant speaks only where the mainline is silent
        order = order[is_placed]
    before, after = old.values[in_old[order]], new.values[in_new[order]]
    sign = context.series[int(other["series"][0])].measure.sign
    return _Pairs(old, new, groups[order], before, after, sign * np.log(after / before))


def _by_build(runs: Points, context: Context) -> _Builds:
    groups = (runs["build"].astype(np.int64) << 32) + context.environments(runs)
    known, firsts, counts = np.unique(groups, return_index=True, return_counts=True)
    ordered, starts = runs["value"][np.lexsort((runs["value"], groups))], counts.cumsum() - counts
    return _Builds(runs, groups, known, firsts, sorted_medians(ordered, starts, counts))


def _policy_finding(pairs: _Pairs, last: int, noise: Noise) -> Finding:
    """At this one of the builds. Those before it add weight only while they tell the same story."""
    old, new = pairs.runs_at(last)
    before, after, gain = (float(column[last]) for column in (pairs.before, pairs.after, pairs.gains))
    earlier = reversed(pairs.gains[: last + 1][-THRESHOLDS.builds_compared : -1].tolist())
    builds = 1 + len(list(takewhile(lambda other: abs(other - gain) < abs(gain) / 2, earlier)))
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
