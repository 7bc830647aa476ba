"""A search for a first bad commit, as far as it has come: what the terminal, the dashboard and a report show."""

from typing import Literal, NamedTuple

import msgspec

from .errors import VkwatchError
from .queries import load_runs
from .record import Record, to_json
from .runs import Build, Run, Time
from .selection import Selection
from .store import Store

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
    culprits: tuple[Culprit, ...] = ()  # oldest first; while it runs, the best guess so far
    workarounds: tuple[str, ...] = ()  # policies
    next_release: Build | None = None  # to download, where a folder of releases has a gap
    clean: bool | None = None  # whether a setting has one sharp boundary
    notes: tuple[str, ...] = ()
    headline: str  # one plain sentence: the progress, or the verdict
    markdown: str | None = None  # for a bug report, once it has finished


class StoredLevel(NamedTuple):
    commit: str | None
    number: int | None
    value: float | None
    failing: float  # share of runs


def save_bisection(store: Store, bisection: Bisection) -> None:
    with store.transaction() as connection:
        if connection.execute(
            "FROM bisections WHERE id = ? AND (record->>'uploader') IS DISTINCT FROM ?",
            [bisection.id, bisection.uploader],
        ).fetchall():
            raise VkwatchError(f"The bisection {bisection.id} belongs to another uploader.")
        connection.execute("DELETE FROM bisections WHERE id = ?", [bisection.id])
        connection.execute(
            "INSERT INTO bisections VALUES (?, ?, ?)", [bisection.id, bisection.change, to_json(bisection)]
        )


def list_bisections(store: Store) -> list[Bisection]:
    """All of them, the most recently active first."""
    with store.session() as connection:
        rows = connection.execute("SELECT record FROM bisections").fetchall()
    found = (msgspec.json.decode(record, type=Bisection) for (record,) in rows)
    return sorted(found, key=lambda bisection: bisection.updated_at, reverse=True)


def bisection_runs(store: Store, id: str) -> list[Run]:
    """In the order taken."""
    with store.session() as connection:
        ids = connection.execute("SELECT id FROM runs WHERE starts_with(job, ?)", [f"{id}/"]).fetchall()
    return list(load_runs(store, Selection(runs=[run for (run,) in ids]))) if ids else []


def stored_levels(store: Store, selection: Selection, size_bytes: int | None, but: str) -> list[list[StoredLevel]]:
    """For each selected series, what is stored of each build, apart from the runs of the bisection `but`."""
    condition, parameters = selection.on_series()
    with store.session() as connection:
        rows = connection.execute(
            f"""
            SELECT list(level) FROM (
                SELECT series_key, (builds.commit, builds.number, median(value), avg((value IS NULL)::INT)) AS level
                FROM points JOIN builds ON builds.key = build_key
                WHERE series_key IN (SELECT key FROM series WHERE {condition} AND size_bytes IS NOT DISTINCT FROM ?)
                    AND run_key NOT IN (SELECT key FROM runs WHERE starts_with(job, ?) OR failure = 'build')
                GROUP BY series_key, builds.key, builds.commit, builds.number
            ) GROUP BY series_key
            """,
            [*parameters, size_bytes, f"{but}/"],
        ).fetchall()
    return [[StoredLevel(*level) for level in levels] for (levels,) in rows]
