"""Recognise one change in two stores. Its id differs where two runners first saw it at different builds."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from ...analysis.profile.breakdown import runs_graph
from ...data.model.changes import Change
from ...data.model.record import Record, digest
from ...data.model.runs import Build


class Outline(Record, frozen=True, kw_only=True):
    """Enough of a change to recognise it. Issues store it in an HTML comment, so users' text appears only as hashes."""

    id: str
    kind: str
    machines: tuple[str, ...]
    environment: bool = False  # whether that is the cause
    fault: str | None = None  # the failure's signature
    op: str | None = None  # the name of the op, without its types and shapes
    numbers: tuple[int, int] | None = None  # of the first and the last build that could be to blame
    commit: str | None = None  # the first bad one that was measured

    def matches(self, other: "Outline") -> bool:
        if (self.kind, self.fault, self.op) != (other.kind, other.fault, other.op):
            return False
        # A commit affects every machine, but a change of environment only its own.
        if (self.environment or other.environment) and not set(self.machines) & set(other.machines):
            return False
        if self.numbers and other.numbers:
            return max(self.numbers[0], other.numbers[0]) <= min(self.numbers[1], other.numbers[1])
        return self.commit is not None and Build(commit=self.commit).is_same(Build(commit=other.commit))


def outline(change: Change) -> Outline:
    start, last = change.start and change.start.number, change.end.number
    op = change.shifts[0].series.op
    return Outline(
        id=change.id,
        kind=change.kind,
        machines=tuple(sorted({short_hash(shift.series.machine) for shift in change.shifts})),
        environment=change.cause == "environment",
        fault=change.failure and short_hash(change.failure.signature),
        op=op and short_hash(re.split(r"[ (]", op)[0]),
        numbers=None if last is None else (last if start is None else min(start + 1, last), last),
        commit=change.end.commit and change.end.commit[:7],
    )


def counterpart(change: Change, others: Iterable[Change]) -> Change | None:
    """The same change in another store that holds the same runs: the match that has the most series in common."""
    own, series = outline(change), {shift.series.id for shift in change.shifts}

    def in_common(other: Change) -> int:
        return sum(shift.series.id in series for shift in other.shifts)

    matching = (other for other in others if change.id in other.ids or own.matches(outline(other)))
    return max(filter(in_common, matching), key=in_common, default=None)


def is_told_by(change: Change, speed: Change) -> bool:
    """Whether an op's change lies in a graph whose speed changed at the same builds, and so is in that one's report."""
    if not change.shifts[0].series.op or speed.shifts[0].series.op:
        return False
    if not replace(outline(change), op=None).matches(outline(speed)):
        return False
    return any(runs_graph(test.series, op.series) for test in speed.shifts for op in change.shifts)


def short_hash(text: str) -> str:
    return digest(text)[:8]
