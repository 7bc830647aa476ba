"""Whether the code or the machine did it."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...data.model.changes import Cause, Difference
from .environments import are_comparable, difference, differences, is_recorded, of_the_machine
from .fleet import Fleet
from .libraries import mismatch
from .series.signals import Clue, Control


@dataclass(frozen=True)
class Verdict:
    cause: Cause
    differences: tuple[Difference, ...]
    mismatch: str | None
    clue: Clue  # the one that it rests on
    control: Control | None


def find_cause(clues: Sequence[Clue], fleet: Fleet) -> Verdict:
    """For clues from one place, the largest first. A control outweighs what the environments suggest."""
    controlled = [clue for clue in clues if clue.control]
    if controlled:
        moved = 2 * sum(clue.control.moved for clue in controlled if clue.control) > len(controlled)
        return _verdict(next(clue for clue in controlled if clue.control and clue.control.moved == moved), fleet)
    verdicts = [_verdict(clue, fleet) for clue in {_sides(clue): clue for clue in reversed(clues)}.values()][::-1]
    # If even one series moved in an environment that stayed as it was, the code is enough to explain it.
    return min(verdicts, key=lambda v: (not v.mismatch, ("code", "environment", "unknown").index(v.cause)))


def _sides(clue: Clue) -> tuple[object, ...]:
    start = clue.start or clue.end
    return start.environment, clue.end.environment, start.build == clue.end.build, clue.baseline is None


def _verdict(clue: Clue, fleet: Fleet) -> Verdict:
    after = fleet.environments[clue.end.environment]
    before = fleet.environments[clue.start.environment] if clue.start else None
    found = differences(before, after) if before else []
    mismatched = mismatch(after.facts) if clue.size < 0 else None
    cause: Cause = "unknown"
    if clue.baseline is not None:
        old, new = (fleet.series[key].driver or "" for key in (clue.baseline, clue.series))
        found = [difference("driver", old, new), *(d for d in found if not d.fact.startswith("driver"))]
        cause = "environment"
    elif clue.control:
        cause = "environment" if clue.control.moved else "code"
    elif before and clue.start and is_recorded(before) and is_recorded(after):
        if of_the_machine(found):
            cause = "environment"
        # Months of drift, or a benchmark with no build, leave room for all that no fact records.
        elif are_comparable(before, after) and clue.start.build != clue.end.build and clue.kind != "drift":
            cause = "code"
    if mismatched and (clue.kind == "failure" or cause == "unknown"):
        cause = "environment"
    return Verdict(cause, tuple(found), mismatched, clue, clue.control)
