"""What is tried once a step is found: other policies on the bad build, and other values about a setting's boundary."""

import math
from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean, median, pstdev
from typing import NamedTuple

from ...analysis.memory.policies import all_policies, distinct_policies
from ...collectors.benchmarks.trial import Unsupported
from ...data.model.runs import Policy
from ..measure.policies import custom_policies
from .locate import Finding, Locator
from .questions import Fault

_RECOVERED = 0.75  # of the step
_FRACTIONS = (1 / 64, 1 / 16, 1 / 4, 1 / 2, 3 / 4)  # of the way from a boundary to each end


class Attempt(NamedTuple):
    policy: Policy
    level: float | None  # None where it failed in another way
    works: bool


def try_policies(locator: Locator, finding: Finding) -> list[Attempt]:
    """The known policies that the bad build honours, and that could act differently on this device."""
    track, bad = finding.track, finding.sides[1]
    point = track.point(bad)
    policies = [policy for policy in all_policies(custom_policies()).values() if policy != point.policy]
    if point.gpu and not point.workload.command:
        policies = distinct_policies(point.gpu, [point.policy, *policies], point.revision.build)[1:]
    attempts = []
    for policy in policies:
        trying = replace(finding, track=replace(track, base=replace(track.base, policy=policy)))
        try:
            share = _recovered(locator, finding, trying, bad)
        except Unsupported:
            continue
        attempts.append(Attempt(policy, locator.level(trying, bad), share is not None and share >= _RECOVERED))
    return attempts


def exceptions(locator: Locator, finding: Finding) -> list[int]:
    """Places that are on the wrong side of a step."""
    good, bad = finding.sides
    wrong = []
    for place in sorted({*_spread(good, 0), *_spread(bad, len(finding.track.line) - 1)}):
        share = _recovered(locator, finding, finding, place)
        if share is not None and (share > 0.5) != (place <= good):
            wrong.append(place)
    return wrong


def _spread(boundary: int, end: int) -> Iterator[int]:
    direction, room = 1 if end > boundary else -1, abs(end - boundary)
    distances = {1, 2, 3, *(round(room * fraction) + odd for fraction in _FRACTIONS for odd in (0, 1))}
    return (boundary + direction * distance for distance in distances if 0 < distance < room)


def _recovered(locator: Locator, finding: Finding, trying: Finding, place: int) -> float | None:
    """Where a place stands between the step's bad level, 0, and its good level, 1."""
    good, bad = (locator.values(finding.track, finding.question, side) for side in finding.sides)
    if isinstance(finding.question, Fault):
        failing = max(1 - fmean(good), 1 - fmean(bad), 0.05)
        for count in range(1, 1 + (1 if failing == 1 else math.ceil(4 / failing))):
            if not all(locator.values(trying.track, trying.question, place, count)):
                return float(finding.question.rising)
        return float(not finding.question.rising) if locator.values(trying.track, trying.question, place) else None
    step = median(good) - median(bad)
    runs = min(15, max(2, math.ceil((10 * max(pstdev(good), pstdev(bad)) / step) ** 2))) if step else 2
    values = locator.values(trying.track, trying.question, place, runs)
    # Against the bad build as it runs now, in case the machine has drifted.
    now = locator.values(finding.track, finding.question, finding.sides[1], len(bad) + finding.drifted)
    return (median(values) - (now[-1] if finding.drifted else median(bad))) / step if values and step else None
