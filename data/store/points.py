"""Series as arrays of runs, for analysis."""

from collections.abc import Collection, Mapping, Sequence

import msgspec
import numpy as np

from ..model.points import POINT, Points, RunDetails, Visit
from ..model.record import to_json
from ..model.runs import Failure
from .charts import key_list
from .database import Store

_RANGE = "1e-50 AND 1e50"  # no real figure is beyond it, and no ratio of two within it overflows
_UNLISTED = -2  # the position of a build that was merged or added while the points were read
_FIRST_PASSES = """
    AND value NOT NULL AND is_usable AND NOT control QUALIFY row_number() OVER (PARTITION BY build_key ORDER BY run) = 1
"""

Positions = Mapping[int, int | None]  # on the mainline, by build


def load_points(
    store: Store, series: Collection[int], *, positions: Positions, newest_run: int, first_passes: bool = False
) -> Points:
    """The points of these series in no order or, with `first_passes`, only the earliest figure of each build."""
    with store.session() as connection:
        columns = connection.execute(
            f"""
            SELECT
                series_key AS series, build_key AS build, points.environment_key AS environment, run_key AS run,
                coalesce(epoch(started_at), 0) AS time,
                -- A run whose output is wrong may be fast for that very reason.
                CASE WHEN value IS NULL OR failure = 'wrong_output' THEN 'NaN'::DOUBLE ELSE value END AS value,
                CASE WHEN abs(stddev) < abs(value) THEN abs(stddev / value) ELSE 0 END::FLOAT AS scatter,
                (hash(purpose, source, job) & 65535)::USMALLINT AS job,
                CASE WHEN failure IS NULL THEN 0 ELSE hash(failure, signature) & 4294967295 END::UINTEGER AS fault,
                purpose = 'confirm' AS confirm, control, purpose = 'bisect' AS bisect, simulated,
                -- As a condition, this would have DuckDB read the values of every series.
                value IS NULL OR value = 0 OR abs(value) BETWEEN {_RANGE} AS is_usable
            FROM points JOIN runs ON runs.key = run_key
            WHERE series_key IN {key_list(series)} AND run_key <= ? AND run_key NOT IN (FROM copies)
            {_FIRST_PASSES if first_passes else ""}
            """,
            [newest_run],
        ).fetchnumpy()
    columns = {name: np.asarray(column) for name, column in columns.items()}
    is_usable = columns.pop("is_usable")
    places = np.full(max(*positions, 0, columns["build"].max(initial=0)) + 1, _UNLISTED, "i4")
    places[list(positions)] = [-1 if position is None else position for position in positions.values()]
    columns["position"] = places.take(columns["build"])
    points = np.empty(len(columns["build"]), POINT)
    for name, column in columns.items():
        points[name] = column
    is_usable = is_usable & (columns["position"] > _UNLISTED)
    return points if is_usable.all() else points[is_usable]


def run_details(store: Store, runs: Sequence[int]) -> dict[int, RunDetails]:
    if not runs:
        return {}
    with store.session() as connection:
        rows = connection.execute(
            f"SELECT key, failure, signature, log, variables FROM runs WHERE key IN {key_list(runs)}"
        ).fetchall()
    return {
        key: RunDetails(
            kind and Failure(kind=kind, signature=signature or kind, log=log or ""),
            msgspec.json.decode(variables or "{}"),
        )
        for key, kind, signature, log, variables in rows
    }


def read_visits(store: Store, machines: Collection[str]) -> dict[str, list[Visit]]:
    """The builds that each machine measured in the ordinary way. A run has its machine's name from before aliases."""
    found: dict[str, list[Visit]] = {machine: [] for machine in machines}
    if not machines:
        return found
    with store.session() as connection:
        rows = connection.execute(
            """
            WITH names AS (
                SELECT DISTINCT subjects.record->>'machine' AS machine, series.machine AS shown
                FROM subjects JOIN series ON series.key = series_key
                WHERE op IS NULL AND list_contains(?, series.machine)
            )
            SELECT shown, build_key, arg_max(environment_key, runs.key), max(runs.key),
                coalesce(epoch(max(started_at)), 0)
            FROM runs JOIN names USING (machine) JOIN reported_builds ON reported_builds.key = reported_build_key
            WHERE purpose = 'history' GROUP BY ALL
            """,
            [list(machines)],
        ).fetchall()
    for machine, build, environment, run, time in rows:
        found[machine].append((build, environment, run, time))
    return found


def measured_in(store: Store, runs: Sequence[str]) -> set[tuple[str, str]]:
    """The id of each series that these runs measured, with the name of the build."""
    with store.session() as connection:
        rows = connection.execute(
            """
            SELECT DISTINCT series.id, builds.name
            FROM points JOIN series ON series.key = series_key JOIN builds ON builds.key = build_key
            WHERE run_key IN (SELECT key FROM runs WHERE id IN (SELECT unnest(?::JSON::VARCHAR[])))
            """,
            [to_json(runs)],
        ).fetchall()
    return set(rows)
