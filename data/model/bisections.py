"""A search for a first bad commit, as far as it has come: what the terminal, the dashboard and a report show."""

from typing import Any, Literal

from .record import Record
from .runs import Build, Time

State = Literal["running", "stopped", "finished"]  # one that was killed stays "running": see `updated_at`


class Probe(Record, frozen=True, kw_only=True):
    """A build that the search has tried."""

    build: Build
    place: int  # in the range, from 0 at the good end
    values: tuple[float, ...] = ()
    failures: int = 0
    skipped: str | None = None  # why it cannot be measured


class Culprit(Record, frozen=True, kw_only=True):
    """One step in the range."""

    first_bad: Build | None  # None where no single commit can be named
    candidates: tuple[Build, ...]  # oldest first
    confidence: float  # that the step is among the candidates
    improvement: bool = False
    title: str | None = None  # of the first bad commit
    last_good: Build | None = None
    before: float | None = None  # for a failure, the share of runs that fail
    after: float | None = None


class Bisection(Record, frozen=True, kw_only=True):
    id: str  # the job of each of its runs starts with it
    change: str | None = None  # the id of the change that it explains
    machine: str
    uploader: str | None = None  # the token that sent it
    state: State
    started_at: Time
    updated_at: Time
    good: Build | None
    bad: Build
    commits: int  # in the range, ends included
    subject: str  # what is measured, as people read it
    unit: str | None = None
    builds: int = 0  # that were measured
    compiled: int = 0  # of those, since it last started
    runs: int = 0
    probes: tuple[Probe, ...] = ()  # by place
    culprits: tuple[Culprit, ...] = ()  # oldest first; until the verdict, the suspects so far
    time_went: tuple[str, ...] = ()  # for each step whose sides have profiles, a sentence on where the time went
    ops: tuple[dict[str, Any], ...] = ()  # the first of those breakdowns, in the shape of a comparison's `ops`
    workarounds: tuple[str, ...] = ()  # policies
    next_release: Build | None = None  # to download, where a folder of releases has a gap
    clean: bool | None = None  # whether a setting has one sharp boundary
    notes: tuple[str, ...] = ()
    doing: str | None = None  # while it runs, such as "Building b4678"
    seconds_left: float | None = None  # roughly; while the ends are compared, it presumes that they differ
    headline: str  # one plain sentence: the progress, or the verdict
    markdown: str | None = None  # for a bug report, once it has finished
