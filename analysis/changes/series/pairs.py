"""Clues from two series of one test: a policy beside the default, and one driver after another."""

import math
from collections.abc import Iterator, Mapping
from statistics import median

import numpy as np
from msgspec.structs import replace

from ....data.model.points import Points
from ....data.model.series import Series
from ...stats.noise import Noise, from_deviations, variance_share
from .levels import Levels, Setting, mark, passing
from .signals import WEAK, Clue

POLICY_GAIN = math.log(1.1)  # the least that is worth setting a variable for
POLICY_COST = math.log(1.05)
_PAIR_BAR = 3.5
_BUILDS_COMPARED = 3


def handover_clues(old: int, new: int, before: Levels, after: Levels, noise: Noise) -> Iterator[Clue]:
    """The step from one driver's last builds to another's first. Grouping decides if one replaced the other."""
    last, first = before.points[-1], after.points[0]
    if (last["position"], last["time"]) >= (first["position"], first["time"]):
        return
    ending, beginning = before.values[-_BUILDS_COMPARED:].tolist(), after.values[:1].tolist()
    heights = before.scaled(np.array([median(ending), beginning[0]]))
    clue = Clue(
        kind="regression" if heights[1] < heights[0] else "improvement", series=new, baseline=old,
        start=before.mark(len(before) - 1), end=after.mark(0), witness=after.witness(0, len(after)),
        before=median(ending), after=beginning[0], size=float(heights[1] - heights[0]),
        runs_before=int(before.runs[-_BUILDS_COMPARED:].sum()), runs_after=len(after.points), builds_after=len(after),
        error=math.sqrt(variance_share(before.runs[-1]) / len(ending) + variance_share(after.runs[0])),
        noise=noise, bar=_PAIR_BAR, repeated=len(after) > 1 or len(after.points) > int(before.runs[-1]),
    )  # fmt: skip
    if clue.score() >= WEAK and abs(clue.size) >= 0.02:
        yield clue


def policy_clues(
    default: int, other: int, series: Series, points: Mapping[int, Points], setting: Setting, noise: Noise
) -> Iterator[Clue]:
    """A policy against the default on the newest builds that have both, and before the default last caught up."""
    sides = [passing(points[key][~points[key]["control"]]) for key in (default, other)]
    if not all(len(side) and side["value"].min() > 0 for side in sides):
        return
    pairs = [side["build"].astype(np.int64) << 32 | setting.epochs[side["environment"]] for side in sides]
    common, index, _ = np.intersect1d(pairs[0], pairs[1], return_indices=True)
    if not len(common):
        return
    firsts = sides[0][index]
    if (firsts["position"] >= 0).any():  # a variant speaks only where the mainline is silent
        common, firsts = common[firsts["position"] >= 0], firsts[firsts["position"] >= 0]
    common = common[np.lexsort((firsts["run"], firsts["time"], firsts["position"]))]
    sign = -1 if series.better == "lower" else 1
    means = [_means(side, pair, common) for side, pair in zip(sides, pairs, strict=True)]
    gains = sign * (means[1] - means[0])

    def clue_at(end: int) -> Clue:
        # Builds before the newest add weight only while they tell the same story.
        start = end
        while start > max(0, end - _BUILDS_COMPARED + 1) and abs(gains[start - 1] - gains[end]) < abs(gains[end]) / 2:
            start -= 1
        old, new = (side[pair == common[end]] for side, pair in zip(sides, pairs, strict=True))
        before, after = (median(runs["value"].tolist()) for runs in (old, new))
        logs = [np.log(runs["value"]) for runs in (old, new) if len(runs) > 1]
        deviations = np.concatenate([[], *((log - log.mean()) / math.sqrt(1 - 1 / len(log)) for log in logs)])
        known = noise if noise.dof else from_deviations(deviations, len(deviations) - len(logs))
        inside = float(max(runs["scatter"].max() for runs in (old, new))) / 2
        builds = end - start + 1
        return Clue(
            kind="policy", series=other, baseline=default, start=mark(old[-1]), end=mark(new[-1]),
            witness=mark(new[0]), before=before, after=after, size=sign * math.log(after / before),
            runs_before=len(old), runs_after=len(new), builds_after=builds,
            error=math.sqrt((variance_share(len(old)) + variance_share(len(new))) / builds),
            noise=Noise(inside, 5) if inside > max(known.sigma, 0.02) else known, bar=_PAIR_BAR,
            repeated=builds > 1 or min(len(old), len(new)) > 1,
        )  # fmt: skip

    newest = clue_at(len(common) - 1)
    if newest.size >= POLICY_GAIN or newest.size <= -POLICY_COST:
        yield newest
    ahead = gains >= POLICY_GAIN
    if newest.size < POLICY_GAIN and len(lasting := np.flatnonzero(ahead[1:] & ahead[:-1])):
        past = clue_at(int(lasting[-1]) + 1)
        if past.repeated and past.size >= max(POLICY_GAIN, 2 * newest.size):
            yield replace(past, recovered=mark(sides[0][pairs[0] == common[min(lasting[-1] + 2, len(common) - 1)]][0]))


def _means(side: Points, pairs: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    found, which = np.unique(pairs, return_inverse=True)
    return (np.bincount(which, np.log(side["value"])) / np.bincount(which))[np.searchsorted(found, wanted)]
