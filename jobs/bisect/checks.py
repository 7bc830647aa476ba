"""What is tried once a step is found: workarounds on the bad build, and other values about a setting's boundary."""

from collections.abc import Iterator

from ...analysis.tune.workarounds import Regression
from ..tune.workarounds import Measured, Workarounds, find_workarounds
from .findings import Finding
from .symptoms import FailureSymptom

_FRACTIONS = (1 / 64, 1 / 16, 1 / 4, 1 / 2, 3 / 4)  # of the way from a boundary to each end


def try_workarounds(finding: Finding, check_output: bool) -> Workarounds:
    """The speed judges them where it can. A switch may make an op quicker and all else slower, or rename the op."""
    if _regression(speed := finding.as_speed()).is_clear:
        finding = speed
    runs, span, symptom = finding.runs, finding.span, finding.symptom
    good, bad = (Measured(span.point(index), runs.at(span, index)) for index in finding.step.sides)
    judged_by = symptom.read, symptom.format, _regression(finding)
    return find_workarounds(runs.measurer, good, bad, *judged_by, before_run=runs.before_run, check_output=check_output)


def on_the_wrong_side(finding: Finding) -> Iterator[int]:
    """Of a sample of indices, those that are bad before the step or good after it."""
    good, bad = finding.step.sides
    for index in sorted({*_sample(good, 0), *_sample(bad, len(finding.span) - 1)}):
        share = _share_recovered(finding, index)
        if share is not None and (share > 0.5) != (index <= good):
            yield index


def _sample(boundary: int, end: int) -> Iterator[int]:
    """Indices between the two, most of them near the boundary. Odd and even values may behave differently."""
    direction, room = 1 if end > boundary else -1, abs(end - boundary)
    distances = {1, 2, 3, *(round(room * fraction) + odd for fraction in _FRACTIONS for odd in (0, 1))}
    return (boundary + direction * distance for distance in distances if 0 < distance < room)


def _regression(finding: Finding) -> Regression:
    """If the machine's speed drifted, only the last runs count: the two sides took them in turn."""
    good, bad = (finding.readings(index)[-2 if finding.drifted else 0 :] for index in finding.step.sides)
    symptom = finding.symptom
    return Regression(good, bad, isinstance(symptom, FailureSymptom), symptom.subject.better == "higher")


def _share_recovered(finding: Finding, index: int) -> float | None:
    """Where the runs at an index stand between the finding's later side, 0, and its earlier side, 1."""
    regression = _regression(finding)
    if regression.is_failure:
        fails = any(not all(finding.readings(index, count)) for count in range(1, regression.runs_needed + 1))
        return float(fails == finding.symptom.improvement) if finding.readings(index) else None
    readings = finding.readings(index, regression.runs_needed)
    return regression.share_recovered(readings) if readings and regression.step else None
