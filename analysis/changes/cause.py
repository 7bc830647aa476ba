"""Whether the code or the machine did it."""

from collections.abc import Sequence
from typing import NamedTuple

from ...data.model.changes import Cause, Difference
from ...data.model.series import grouped
from .environments import are_comparable, difference, differences, is_recorded, of_the_machine
from .fleet import Fleet
from .libraries import mismatch
from .series.findings import Finding


class Verdict(NamedTuple):
    cause: Cause
    differences: tuple[Difference, ...]
    mismatch: str | None
    basis: Finding  # the one that it rests on


def find_cause(findings: Sequence[Finding], fleet: Fleet) -> Verdict:
    """For findings from one place, the largest first. The majority of the controls outweighs the environments."""
    held = [finding for finding in findings if finding.control and not finding.control.moved]
    moved = [finding for finding in findings if finding.control and finding.control.moved]
    if held or moved:
        return _verdict(max(held, moved, key=len)[0], fleet)
    verdicts = [_verdict(alike[0], fleet) for alike in grouped(findings, _circumstances).values()]
    # If even one series moved in an environment that stayed as it was, the code is enough to explain it.
    return min(verdicts, key=lambda v: (not v.mismatch, ("code", "environment", "unknown").index(v.cause)))


def _circumstances(finding: Finding) -> tuple[object, ...]:
    start = finding.start or finding.end
    return start.environment, finding.end.environment, start.build == finding.end.build, finding.baseline is None


def _verdict(finding: Finding, fleet: Fleet) -> Verdict:
    start, end = finding.start or finding.end, finding.end
    before, after = fleet.environments[start.environment], fleet.environments[end.environment]
    found = differences(before, after)
    mismatched = mismatch(after.facts) if finding.size < 0 else None
    cause: Cause = "unknown"
    if finding.baseline is not None:
        old, new = (fleet.series[key].driver or "" for key in (finding.baseline, finding.series))
        found = [difference("driver", old, new), *(d for d in found if not d.fact.startswith("driver"))]
        cause = "environment"
    elif finding.control:
        cause = "environment" if finding.control.moved else "code"
    elif is_recorded(before) and is_recorded(after) and of_the_machine(found):
        cause = "environment"
    # Months of drift, or a benchmark with no build, leave room for all that no fact records.
    elif are_comparable(before, after) and start.build != end.build and finding.kind != "drift":
        cause = "code"
    if mismatched and (finding.kind == "failure" or cause == "unknown"):
        cause = "environment"
    return Verdict(cause, tuple(found), mismatched, finding)
