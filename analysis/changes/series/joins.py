"""The step across a join: one series ends, and a near twin on another device, driver or setting takes its place."""

import math
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import combinations, pairwise
from statistics import median

import numpy as np

from ....data.model.points import Points
from ....data.model.series import differing_settings, grouped
from ...stats.noise import Noise, variance_share
from .families import are_twins
from .findings import Finding, Summary
from .histories import Context, mark, of_series
from .scatter import repeat_noise
from .thresholds import THRESHOLDS


def join_findings(
    family: list[int], history: Points, context: Context, summaries: Mapping[int, Summary]
) -> Iterator[Finding]:
    """Each series is set against the twin that ended last before it. `ends.is_replacement` has the last word."""

    @cache
    def builds(key: int) -> set[int]:
        return set(of_series(history, key)["build"].tolist())

    found: list[tuple[tuple[float, ...], Finding]] = []
    for one, other in combinations([key for key in family if summaries[key].last], 2):
        a, b = context.series[one], context.series[other]
        if are_twins(a, b) and len(builds(one) & builds(other)) <= THRESHOLDS.shared_builds:
            noise = max(summaries[one].noise, summaries[other].noise, key=lambda noise: noise.sigma)
            turns = _turns(of_series(history, one), of_series(history, other))
            is_driver = (a.device_id, a.settings) == (b.device_id, b.settings) and a.driver != b.driver
            for index, (old, new) in enumerate(pairwise(turns)):
                finding = _step(old, new, turns[index + 2 :], a.measure.sign, noise)
                # One result with other settings is more likely an experiment than the end of a history.
                if is_driver or len(old) > 1 or finding.size < -THRESHOLDS.huge:
                    remoteness = -old["position"][-1], len(differing_settings(a, b)), abs(finding.size)
                    found.append((remoteness, finding))

    for rivals in grouped(found, lambda pair: (pair[1].series, pair[1].end.build)).values():
        _, nearest = min(rivals, key=lambda pair: pair[0])
        if nearest.score() >= THRESHOLDS.weak and abs(nearest.size) >= THRESHOLDS.smallest_step:
            yield nearest


def _turns(one: Points, other: Points) -> list[Points]:
    """The runs of two series along the mainline, cut wherever one gives way to the other. None if they alternate."""
    runs = np.concatenate((one, other))
    runs = runs[np.lexsort((runs["time"], runs["position"]))]
    turns = np.split(runs, np.flatnonzero(np.diff(runs["series"])) + 1)
    alternate = len(turns) > 3 and median(len(_by_build(turn)) for turn in turns) < THRESHOLDS.builds_compared
    return [] if alternate or runs["value"].min() <= 0 else turns


def _by_build(runs: Points) -> list[Points]:
    return np.split(runs, np.flatnonzero(np.diff(runs["position"])) + 1)


def _value(runs: Points) -> float:
    return median(runs["value"].tolist())


def _step(old: Points, new: Points, later: list[Points], sign: int, noise: Noise) -> Finding:
    compared, after = _by_build(old)[-THRESHOLDS.builds_compared :], _by_build(new)
    last, first = compared[-1], after[0]
    if not noise.dof:
        noise = repeat_noise(np.log(runs["value"]).tolist() for runs in (last, first))
    level = median(map(_value, compared))
    size = sign * math.log(_value(first) / level)
    is_undone = size < 0 and later and sign * math.log(_value(_by_build(later[0])[0]) / level) > size / 2
    return Finding(
        kind="regression" if size < 0 else "improvement",
        series=int(new["series"][0]),
        baseline=int(old["series"][0]),
        start=mark(last[-1]),
        end=mark(first[0]),
        first_seen=mark(new[new["time"].argmin()]),
        before=_value(last),
        after=_value(first),
        size=size,
        runs_after=len(new),
        builds_after=len(after),
        error=math.sqrt(variance_share(len(last)) / len(compared) + variance_share(len(first))),
        noise=noise,
        bar=THRESHOLDS.pair_bar,
        repeated=len(after) > 1 or len(new) > len(last),
        recovered=mark(later[0][0]) if is_undone else None,
    )
