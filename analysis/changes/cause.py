"""Whether the code or the machine did it."""

from collections.abc import Sequence
from typing import NamedTuple

from ...data.model.changes import Cause, Difference
from ...data.model.series import grouped
from .environments import across_join, differences, is_recorded, of_the_machine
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
    # If even one series moved with no known change of its machine, such a change elsewhere does not explain it.
    verdict = min(verdicts, key=lambda verdict: (not verdict.mismatch, verdict.cause == "environment"))
    unexplained = {
        fleet.series[finding.series].machine
        for finding in findings
        if finding.start and finding.start.build != finding.end.build and _is_unexplained(finding, fleet)
    }
    # Months of drift leave room for all that no fact records, on any number of machines.
    is_shared = len(unexplained) > 1 and verdict.cause == "unknown" and findings[0].kind not in ("drift", "stopped")
    return verdict._replace(cause="code") if is_shared else verdict


def _is_unexplained(finding: Finding, fleet: Fleet) -> bool:
    before, after = (fleet.environments[mark.environment] for mark in (finding.start or finding.end, finding.end))
    return finding.baseline is None and (before is after or not of_the_machine(differences(before, after)))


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
        joined = across_join(fleet.series[finding.baseline], fleet.series[finding.series])
        # A setting can change with a build's defaults, or by the user's hand.
        cause = "environment" if any(one.fact in ("device", "driver") for one in joined) else "unknown"
        found = [*joined, *(one for one in found if not one.fact.startswith("driver"))]
    elif finding.control:
        cause = "environment" if finding.control.moved else "code"
    elif is_recorded(before) and is_recorded(after) and of_the_machine(found):
        cause = "environment"
    if mismatched and (finding.kind == "failure" or cause == "unknown"):
        cause = "environment"
    return Verdict(cause, tuple(found), mismatched, finding)
