"""A Change and its parts: what analysis finds, and the CLI, the dashboard, the report and alerts all show."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal

from msgspec import field

from .record import Record
from .runs import Build, Failure
from .series import Series

Kind = Literal["regression", "improvement", "drift", "failure", "policy"]
Cause = Literal["code", "environment", "unknown"]
State = Literal["suspected", "confirmed", "accepted", "dismissed", "recovered"]

_STATES = ("confirmed", "suspected", "accepted", "recovered", "dismissed")


class Shift(Record, frozen=True, kw_only=True):
    """One series' part in a change. Its own builds can span more than the change's, if it is measured less often."""

    series: Series
    before: float | None  # the value of `start`; None for a failure of something that never gave a figure
    after: float | None  # the value of `end`; None for a failure
    estimated_ratio: float | None = None  # of after to before, over the builds on each side
    start: Build | None  # the last build at the old level
    end: Build  # the first at the new one
    runs_after: int = 0
    recovered: Build | None = None  # the first build back at the old level
    baseline: Series | None = None  # where `before` is another series': the default policy, or a replaced driver
    control: Literal["held", "moved"] | None = None  # what the last good build did when it was measured again
    control_value: float | None = None

    @property
    def ratio(self) -> float | None:
        return self.after / self.before if self.before and self.after is not None else None


class Difference(Record, frozen=True):
    """One fact of the environment that is not what it was."""

    fact: str
    before: str
    after: str
    text: str  # "Mesa 24.0 to 24.3"


class Triage(Record, frozen=True, kw_only=True):
    """What a person said of a change."""

    state: State | None = None  # None leaves the state to the evidence
    note: str | None = None
    link: str | None = None  # always http or https
    at: datetime | None = None


class Change(Record, frozen=True, kw_only=True):
    """A step in one or more series at the same place. All its text is plain, and can hold users' names for things."""

    id: str
    kind: Kind
    cause: Cause
    state: State
    start: Build | None  # "from": the last good build; None for a failure with no pass before it
    end: Build  # "to": the first bad one. For a policy, or a new driver under one build, the two are equal
    shifts: tuple[Shift, ...]  # the headline's, then the rest by size; never empty
    headline: str  # "tg128 3.4x slower on RX 560, default policy only"
    evidence: tuple[str, ...] = ()  # sentences: why this state, why this cause, what to do
    score: float = 0.0  # size and breadth; orders the changes of one kind
    spares: tuple[str, ...] = ()  # the devices, drivers and policies that it leaves alone, as people read them
    spared: tuple[str, ...] = ()  # ids of like series that were measured on both sides and did not move
    differences: tuple[Difference, ...] = ()
    mismatch: str | None = None  # of GPU libraries; the headline then leads with it
    failure: Failure | None = None
    flakes: int = 0  # for a failure that comes and goes, at how many builds it came; `end` is the first
    variables: dict[str, str] = field(default_factory=dict)  # what to set, for a policy
    costs: tuple[Shift, ...] = ()  # where that policy loses to the default
    recovered: Build | None = None
    simulated: bool = False
    aliases: tuple[str, ...] = ()  # other ids that lead here, such as those of changes that proved to be this one
    triage: Triage = field(default_factory=Triage)  # `state` has taken it into account

    @property
    def ids(self) -> tuple[str, ...]:
        return self.id, *self.aliases

    @property
    def is_open(self) -> bool:
        return self.state in ("suspected", "confirmed")

    @property
    def is_bad(self) -> bool:
        """Whether something got worse. Drift can go either way."""
        if self.kind != "drift":
            return self.kind in ("regression", "failure")
        lead = self.shifts[0]
        return lead.series.measure.sign * ((lead.after or 0) - (lead.before or 0)) < 0

    @property
    def gates(self) -> bool:
        """Whether `changes --check` fails on it: an open failure, or a confirmed regression."""
        return self.is_open if self.kind == "failure" else (self.kind, self.state) == ("regression", "confirmed")

    @property
    def can_bisect(self) -> bool:
        """Whether there may be several commits to blame."""
        if self.start is None or self.start == self.end or self.cause == "environment" or self.kind == "drift":
            return False
        return self.start.number is None or self.end.number != self.start.number + 1

    @property
    def span(self) -> str:
        return format_span(self.start, self.end)

    def as_json(self) -> dict[str, Any]:
        """The public shape, for `changes --json` and the API."""
        return {
            "id": self.id,
            "kind": self.kind,
            "cause": self.cause,
            "state": self.state,
            "from": _build_json(self.start),
            "to": _build_json(self.end),
            "series": [_shift_json(shift) for shift in self.shifts],
            "headline": self.headline,
            "evidence": self.evidence,
            "spares": self.spares,
            "environment": [difference.text for difference in self.differences],
            "mismatch": self.mismatch,
            "failure": self.failure and self.failure.kind,
            "signature": self.failure and self.failure.signature,
            "flakes": self.flakes,
            "variables": self.variables,
            "costs": [_shift_json(shift) for shift in self.costs],
            "recovered": self.recovered and _build_json(self.recovered),
            "simulated": self.simulated,
            "note": self.triage.note,
            "link": self.triage.link,
        }


def ranked(changes: Sequence[Change]) -> list[Change]:
    """Open before closed, bad news before good, and then by size and breadth."""

    def rank(change: Change) -> tuple[object, ...]:
        closed = 0 if change.is_open else _STATES.index(change.state)
        weight = 1 if change.state == "confirmed" else 0.5
        return closed, not change.is_bad, change.kind == "improvement", -change.score * weight, change.id

    return sorted(changes, key=rank)


def format_span(start: Build | None, end: Build) -> str:
    """Such as "b7670 to b7938", or one build's name."""
    return f"{start.name} to {end.name}" if start and start != end else end.name


def _build_json(build: Build | None) -> dict[str, Any]:
    build = build or Build()
    return {"commit": build.commit, "build_number": build.number, "label": build.label}


def _shift_json(shift: Shift) -> dict[str, Any]:
    figures = {"before": shift.before, "after": shift.after, "estimated_ratio": shift.estimated_ratio}
    builds = {"from": _build_json(shift.start), "to": _build_json(shift.end)}
    return shift.series.as_json() | figures | builds | {"id": shift.series.id}
