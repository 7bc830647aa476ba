"""Keep bisections, and read back their runs and what the store already knows of their range."""

from typing import NamedTuple

import msgspec

from ..errors import VkwatchError
from ..model.bisections import Bisection
from ..model.record import to_json
from ..model.runs import Build, Run
from .database import Store
from .queries import load_runs
from .selection import Selection


class StoredLevel(NamedTuple):
    build: Build
    value: float | None
    working: float  # the share of its runs that gave a figure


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


def stored_levels(
    store: Store, selection: Selection, size_bytes: int | None, op: str | None = None
) -> list[list[StoredLevel]]:
    """For each selected series, the value of each build. A commit that has never compiled is left out."""
    condition, parameters = selection.on_series()
    with store.session() as connection:
        rows = connection.execute(
            f"""
            SELECT list((builds.record, value, build_values.runs / (build_values.runs + failed)))
            FROM build_values JOIN builds ON builds.key = build_key
            WHERE series_key IN (
                    SELECT key FROM series
                    WHERE {condition} AND size_bytes IS NOT DISTINCT FROM ? AND op IS NOT DISTINCT FROM ?
                )
                AND (value IS NOT NULL OR build_key NOT IN (
                    SELECT build_key FROM points JOIN runs ON runs.key = run_key WHERE failure = 'build'
                ))
            GROUP BY series_key
            """,
            [*parameters, size_bytes, op],
        ).fetchall()
    decode = msgspec.json.Decoder(Build).decode
    return [[StoredLevel(decode(build), value, working) for build, value, working in levels] for (levels,) in rows]
