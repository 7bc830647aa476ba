"""What is tried once a step is found: other policies on the bad build, and other values about a setting's boundary."""

import math
from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean, median
from typing import NamedTuple

from ...analysis.memory.policies import all_policies, distinct_policies
from ...analysis.stats.noise import from_repeats
from ...collectors.benchmarks.trial import Unsupported
from ...data.model.runs import Policy
from ..measure.policies import custom_policies
from .findings import Finding
from .symptoms import FailureSymptom

_RECOVERED = 0.75  # the share of the step that a workaround must win back
_FRACTIONS = (1 / 64, 1 / 16, 1 / 4, 1 / 2, 3 / 4)  # of the way from a boundary to each end


class Workaround(NamedTuple):
    policy: Policy
    value: float | None  # None where it failed in another way
    works: bool


def try_workarounds(finding: Finding) -> Iterator[Workaround]:
    """The known policies that the bad build honours, and that could act differently on this device."""
    span, bad = finding.span, finding.step.known_bad
    point = span.point(bad)
    policies = [policy for policy in all_policies(custom_policies()).values() if policy != point.policy]
    if point.gpu and not point.workload.command:
        policies = distinct_policies(point.gpu, [point.policy, *policies], point.revision.build)[1:]
    for policy in policies:
        tried = replace(finding, span=replace(span, base=replace(span.base, policy=policy)))
        try:
            share = _share_recovered(finding, tried, bad)
        except Unsupported:
            continue
        yield Workaround(policy, tried.value(bad), share is not None and share >= _RECOVERED)


def on_the_wrong_side(finding: Finding) -> Iterator[int]:
    """Of a sample of indices, those that are bad before the step or good after it."""
    good, bad = finding.step.sides
    for index in sorted({*_sample(good, 0), *_sample(bad, len(finding.span) - 1)}):
        share = _share_recovered(finding, finding, index)
        if share is not None and (share > 0.5) != (index <= good):
            yield index


def _sample(boundary: int, end: int) -> Iterator[int]:
    """Indices between the two, most of them near the boundary. Odd and even values may behave differently."""
    direction, room = 1 if end > boundary else -1, abs(end - boundary)
    distances = {1, 2, 3, *(round(room * fraction) + odd for fraction in _FRACTIONS for odd in (0, 1))}
    return (boundary + direction * distance for distance in distances if 0 < distance < room)


def _share_recovered(finding: Finding, tried: Finding, index: int) -> float | None:
    """Where runs of `tried` at an index stand between the finding's later side, 0, and its earlier side, 1."""
    good, bad = map(finding.readings, finding.step.sides)
    if isinstance(finding.symptom, FailureSymptom):
        # A flaky failure gets enough runs to show itself four times on average.
        rate = max(1 - fmean(good), 1 - fmean(bad), 0.05)
        runs = 1 if rate == 1 else math.ceil(4 / rate)
        fails = any(not all(tried.readings(index, count)) for count in range(1, runs + 1))
        return float(fails == finding.symptom.improvement) if tried.readings(index) else None
    # A figure gets enough runs, from 2 to 15, for a standard error of a tenth of the step.
    step = median(good) - median(bad)
    runs = math.ceil((10 * from_repeats([good, bad]).sigma / step) ** 2) if step else 0
    readings = tried.readings(index, min(15, max(2, runs)))
    baseline = finding.readings(finding.step.known_bad, len(bad) + 1)[-1] if finding.drifted else median(bad)
    return (median(readings) - baseline) / step if readings and step else None
