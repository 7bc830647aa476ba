"""A Change and its parts: what analysis finds, and the CLI, the dashboard, the report and alerts all show."""

import math
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Literal

from msgspec import field
from msgspec.structs import replace

from .record import Record
from .runs import Build, Failure
from .series import Series

Kind = Literal["regression", "improvement", "drift", "failure", "policy", "stopped"]
Cause = Literal["code", "environment", "unknown"]
State = Literal["suspected", "confirmed", "accepted", "dismissed", "recovered"]

_STATES = ("confirmed", "suspected", "accepted", "recovered", "dismissed")

MINOR_COST = 0.005  # an op's change that costs a model less than this share of its time raises no alert

# Sizes are logarithms. A step has grown once it is half as large again or a fifth larger, and more than noise.
_GROWTH, _MOST_GROWTH, _SLACK = 0.5, 0.2, 0.02
_SLIGHT = 0.1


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
    stopped: bool = False  # `after` is None because it was not measured, and not because it failed

    @property
    def ratio(self) -> float | None:
        return self.after / self.before if self.before and self.after is not None else None

    @property
    def size(self) -> float:
        """The logarithm of how far it moved, by its two builds or by the estimate if that is more."""
        if not self.ratio or self.ratio < 0:
            return math.inf
        return max(abs(math.log(ratio)) for ratio in (self.ratio, self.estimated_ratio or 1))

    @property
    def is_slight(self) -> bool:
        """Whether it can take many builds to stand out from the noise, and to settle at one of them."""
        return self.size <= _SLIGHT

    @property
    def is_worse(self) -> bool:
        return self.series.measure.sign * ((self.after or 0) - (self.before or 0)) < 0

    def outgrows(self, other: "Shift") -> bool:
        """The estimate decides, since two builds alone can stray far from it."""
        size = abs(math.log(self.estimated_ratio)) if self.estimated_ratio else self.size
        return size > other.size + min(_GROWTH * other.size, _MOST_GROWTH) + _SLACK

    def is_about(self, other: "Shift") -> bool:
        return not (self.outgrows(other) or other.outgrows(self))


class Difference(Record, frozen=True):
    """One fact of the environment that is not what it was."""

    fact: str
    before: str
    after: str
    text: str  # "Mesa 24.0 to 24.3"


class Triage(Record, frozen=True, kw_only=True):
    """What a person said of a change, as they saw it."""

    state: State | None = None  # None leaves the state to the evidence
    note: str | None = None
    link: str | None = None  # always http or https
    at: datetime | None = None
    by: str | None = None
    seen: tuple[Shift, ...] = ()

    @property
    def silences(self) -> bool:
        return self.state not in (None, "confirmed")

    def covers(self, *shifts: Shift) -> bool:
        """Whether this word holds for these shifts: they were seen at about this size, or it hides nothing.

        A slight step of another test on a device that was seen is covered too, if a step as large was seen there.
        """
        if not self.silences:
            return True
        by_series = {seen.series.id: seen for seen in self.seen}

        def is_covered(shift: Shift) -> bool:
            if shift.series.id in by_series:
                return not shift.outgrows(by_series[shift.series.id])
            near = (seen for seen in self.seen if seen.series.setup == shift.series.setup)
            return shift.is_slight and any(not shift.outgrows(seen) for seen in near)

        return all(map(is_covered, shifts))


class Event(Record, frozen=True):
    """Analysis found a change, or altered its state."""

    at: datetime
    state: State


class Change(Record, frozen=True, kw_only=True):
    """A step in one or more series at the same place. All its text is plain, and can hold users' names for things."""

    id: str
    kind: Kind
    cause: Cause
    state: State
    start: Build | None  # "from": the last good build; None for a failure with no pass before it
    end: Build  # "to": the first bad one. For a policy, or a new driver under one build, the two are equal
    shifts: tuple[Shift, ...]  # the headline's, then the rest by size, a software device's last; never empty
    headline: str  # "tg128 3.4x slower on RX 560, default policy only"
    evidence: tuple[str, ...] = ()  # sentences: why this state, why this cause, what to do
    score: float = 0.0  # size and breadth; orders the changes of one kind
    spares: tuple[str, ...] = ()  # the devices, drivers and policies that it leaves alone, as people read them
    spared: tuple[str, ...] = ()  # ids of like series that were measured on both sides and did not move
    differences: tuple[Difference, ...] = ()
    mismatch: str | None = None  # of GPU libraries; the headline then leads with it
    failure: Failure | None = None
    flakes: int = 0  # for a failure that comes and goes, at how many builds it came; `end` is the first
    flake_rate: float | None = None  # the share of the runs since then that it came in
    cost: float | None = None  # for an op, the share of a whole model's time that it adds, projected from its graph
    ops: tuple[dict[str, Any], ...] = ()  # the op times of its leading graphs on both sides, as `compare` gives them
    time_went: tuple[str, ...] = ()  # the same in words, a sentence for each graph
    workarounds: tuple[str, ...] = ()  # what to set, or which flag to give, to win it back on the bad build
    gone_with: tuple[str, ...] = ()  # the same, for those under which its two builds are level
    variables: dict[str, str] = field(default_factory=dict)  # what to set, for a policy
    costs: tuple[Shift, ...] = ()  # where that policy loses to the default
    recovered: Build | None = None
    simulated: bool = False
    aliases: tuple[str, ...] = ()  # other ids that lead here, such as those of changes that proved to be this one
    withdrawn: bool = False  # the results no longer show it
    hidden: bool = False  # it is withdrawn, and no triage keeps it listed
    events: tuple[Event, ...] = ()
    # `with_triage` fills in the rest.
    triage: Triage = field(default_factory=Triage)  # the latest word; `state` has taken it into account
    history: tuple[Triage, ...] = ()  # every word, oldest first
    reopened: bool = False  # it has grown past what the latest word covers

    @property
    def ids(self) -> tuple[str, ...]:
        return self.id, *self.aliases

    @property
    def is_open(self) -> bool:
        return self.state in ("suspected", "confirmed")

    @property
    def is_bad(self) -> bool:
        """Whether something got worse. Drift can go either way."""
        return self.shifts[0].is_worse if self.kind == "drift" else self.kind in ("regression", "failure", "stopped")

    @property
    def is_minor(self) -> bool:
        """Whether it is an op's, and costs real models too little for an alert."""
        return self.cost is not None and abs(self.cost) < MINOR_COST

    @property
    def gates(self) -> bool:
        """Whether `changes --check` fails on it: an open failure, or a confirmed regression that is not minor."""
        if self.kind == "failure":
            return self.is_open
        return self.kind == "regression" and self.state == "confirmed" and not self.is_minor

    @property
    def can_bisect(self) -> bool:
        """Whether there may be several commits to blame."""
        if self.start is None or self.start == self.end or self.cause == "environment":
            return False
        if self.kind in ("drift", "stopped") or self.flakes:
            return False
        return self.start.number is None or self.end.number != self.start.number + 1

    @property
    def can_work_around(self) -> bool:
        """Whether it is a regression or a failure with a good build to set beside the bad one."""
        return self.kind in ("regression", "failure") and self.start not in (None, self.end)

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
            "flake_rate": self.flake_rate,
            "cost": self.cost,
            "ops": self.ops,
            "time_went": self.time_went,
            "workarounds": self.workarounds,
            "gone_with": self.gone_with,
            "variables": self.variables,
            "costs": [_shift_json(shift) for shift in self.costs],
            "recovered": self.recovered and _build_json(self.recovered),
            "simulated": self.simulated,
            "note": self.triage.note,
            "link": self.triage.link,
            "history": [_triage_json(entry) for entry in self.history],
            "reopened": self.reopened,
            "withdrawn": self.withdrawn,
        }


def with_triage(change: Change, said: Mapping[str, Sequence[Triage]]) -> Change:
    """A person's word stands for what it covers, except that a change which has ended is recovered unless dismissed."""
    history = tuple(entry for id in reversed(change.ids) for entry in said.get(id, ()))
    if not history:
        return change
    word = history[-1]
    is_covered = change.withdrawn or not change.is_bad or word.covers(*change.shifts)
    has_ended = change.state == "recovered" and word.state != "dismissed"
    state = word.state if word.state and is_covered and not has_ended else change.state
    return replace(change, state=state, triage=word, history=history, reopened=change.is_open and not is_covered)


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


def _triage_json(entry: Triage) -> dict[str, Any]:
    said = {"state": entry.state, "note": entry.note, "link": entry.link, "by": entry.by}
    return said | {"at": entry.at and entry.at.isoformat(), "series": [shift.series.id for shift in entry.seen]}
