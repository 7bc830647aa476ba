"""Read series, builds and whole runs back from the store."""

from collections.abc import Iterator
from datetime import UTC
from typing import TypeVar

import msgspec

from ..errors import VkwatchError
from ..model.mainline import StoredBuild
from ..model.runs import Build, Environment, Failure, Measurement, Policy, Run
from ..model.series import Series, Topic
from .database import Connection, Store, fetch_dicts
from .selection import Selection, build_clause

EVERYTHING = Selection()
_RUNS_AT_ONCE = 20_000
_STORED_AS_THEY_ARE = (
    "id",
    "machine",
    "seconds",
    "command",
    "source",
    "purpose",
    "job",
    "note",
    "simulated",
    "printout",
)

T = TypeVar("T")


def list_series(store: Store, selection: Selection = EVERYTHING) -> dict[int, Series]:
    """Series by key. Only the fields of the selection that describe a series apply."""
    condition, parameters = selection.on_series()
    with store.session() as connection:
        return _records(connection, Series, f"series WHERE {condition}", parameters)


def list_builds(store: Store, name: str | None = None) -> list[StoredBuild]:
    """All builds, or those that answer to a name: the mainline oldest first, then the rest."""
    condition, parameters = build_clause(name) if name else ("true", [])
    decode = msgspec.json.Decoder(Build).decode
    with store.session() as connection:
        rows = connection.execute(
            f"SELECT key, position, record FROM builds WHERE {condition} ORDER BY position NULLS LAST, key", parameters
        ).fetchall()
    return [StoredBuild(key, position, decode(record)) for key, position, record in rows]


def find_build(store: Store, name: str) -> StoredBuild:
    """The one build that `b4678`, a hash or a label names."""
    found = list_builds(store, name)
    found = [stored for stored in found if stored.position is not None] or found
    if not found:
        raise VkwatchError(f"No build in the store is called {name}. `vkwatch results` lists what was measured.")
    if len(found) > 1:
        names = ", ".join(build.name if build.label else build.commit or build.name for *_, build in found)
        raise VkwatchError(f"{name} could be any of {names}. Name one of them.")
    return found[0]


def list_environments(store: Store) -> dict[int, Environment]:
    with store.session() as connection:
        return _records(connection, Environment, "environments", [])


def load_runs(store: Store, selection: Selection = EVERYTHING) -> Iterator[Run]:
    """Each run that has a selected measurement, whole, in the order stored. The store is free between batches."""
    with store.session() as connection:
        keys = _run_keys(connection, selection, "ASC")
    for start in range(0, len(keys), _RUNS_AT_ONCE):
        with store.session() as connection:
            runs = _load(connection, keys[start : start + _RUNS_AT_ONCE])
        yield from runs


def newest_runs(store: Store, selection: Selection, limit: int, offset: int = 0) -> list[Run]:
    """A page of the selected runs, the last stored first."""
    with store.session() as connection:
        keys = _run_keys(connection, selection, f"DESC LIMIT {limit:d} OFFSET {offset:d}")
        return _load(connection, keys[::-1])[::-1] if keys else []


def _run_keys(connection: Connection, selection: Selection, order: str) -> list[int]:
    condition, parameters = selection.on_points()
    rows = connection.execute(f"SELECT DISTINCT run_key FROM points WHERE {condition} ORDER BY 1 {order}", parameters)
    return [key for (key,) in rows.fetchall()]


def _load(connection: Connection, keys: list[int]) -> list[Run]:
    for table, key in (("runs", "key"), ("measurements", "run_key")):
        connection.execute(
            f"CREATE OR REPLACE TEMP TABLE loaded_{table} AS FROM {table} "
            f"WHERE {key} BETWEEN ? AND ? AND {key} IN (SELECT unnest(?::JSON::INTEGER[]))",
            [keys[0], keys[-1], str(keys)],
        )
    topics = _records(connection, Topic, "subjects WHERE key IN (SELECT subject_key FROM loaded_measurements)", [])
    builds = _records(
        connection, Build, "reported_builds WHERE key IN (SELECT reported_build_key FROM loaded_runs)", []
    )
    environments = _records(
        connection, Environment, "environments WHERE key IN (SELECT environment_key FROM loaded_runs)", []
    )
    measurements: dict[int, list[Measurement]] = {key: [] for key in keys}
    for run, subject, value, stddev, samples, extra in connection.execute(
        "SELECT run_key, subject_key, value, stddev, samples, extra FROM loaded_measurements ORDER BY run_key, ordinal"
    ).fetchall():
        measurements[run].append(
            Measurement(
                subject=topics[subject].subject,
                value=value,
                stddev=stddev,
                samples=tuple(samples or ()),
                extra=msgspec.json.decode(extra) if extra else {},
            )
        )
    runs = []
    for row in fetch_dicts(connection.execute("FROM loaded_runs ORDER BY key")):
        runs.append(
            Run(
                measurements=tuple(measurements[row["key"]]),
                build=builds[row["reported_build_key"]],
                environment=environments[row["environment_key"]],
                policy=Policy(row["policy"], msgspec.json.decode(row["variables"] or "{}")),
                failure=row["failure"]
                and Failure(kind=row["failure"], signature=row["signature"], log=row["log"] or ""),
                started_at=row["started_at"] and row["started_at"].replace(tzinfo=UTC),
                **{name: row[name] for name in _STORED_AS_THEY_ARE},
            )
        )
    return runs


def _records(connection: Connection, shape: type[T], source: str, parameters: list[object]) -> dict[int, T]:
    decode = msgspec.json.Decoder(shape).decode
    rows = connection.execute(f"SELECT key, record FROM {source} ORDER BY key", parameters).fetchall()
    return {key: decode(record) for key, record in rows}
