"""The processes behind a comparison, read for chosen series and builds only."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

import msgspec

from ..model.runs import Environment, Failure
from ..model.samples import Bandwidth, Process
from ..model.series import Series
from .charts import key_list
from .database import Store, stage

Cell = tuple[int, int]  # the keys of a series and a build

NEWEST_RUNS = 100  # of one cell: transfers have no build, so theirs gathers a run every night
_NEARBY_BUILDS = 200
NEARBY_LEVELS = 31


def load_processes(store: Store, cells: Collection[Cell]) -> dict[Cell, tuple[Process, ...]]:
    """The newest runs of each cell that has any. A test that a run repeats counts once."""
    series, builds = {series for series, _ in cells}, {build for _, build in cells}
    with store.session() as connection:
        stage(connection, "cells", {"s": "INTEGER", "b": "INTEGER"}, [{"s": s, "b": b} for s, b in cells])
        rows = connection.execute(f"""
            SELECT series_key, build_key, value, stddev, failure, signature, runs.environment_key, simulated,
                coalesce(epoch(started_at), run_key)
            FROM (
                SELECT series_key, build_key, run_key, avg(value) AS value, max(stddev) AS stddev
                FROM points SEMI JOIN cells ON series_key = s AND build_key = b
                WHERE series_key IN {key_list(series)} AND build_key IN {key_list(builds)}
                GROUP BY series_key, build_key, run_key
                QUALIFY row_number() OVER (PARTITION BY series_key, build_key ORDER BY run_key DESC) <= {NEWEST_RUNS}
            ) JOIN runs ON runs.key = run_key ORDER BY run_key
        """).fetchall()
        environments = connection.execute(
            f"SELECT key, record FROM environments WHERE key IN {key_list({row[6] for row in rows})}"
        ).fetchall()
    facts = {key: frozenset(msgspec.json.decode(text, type=Environment).facts.items()) for key, text in environments}
    found: dict[Cell, list[Process]] = defaultdict(list)
    for series_key, build_key, value, stddev, kind, signature, environment, simulated, order in rows:
        failure = Failure(kind=kind, signature=signature) if value is None else None
        found[series_key, build_key].append(Process(value, stddev, failure, facts[environment], simulated, order))
    return {cell: tuple(processes) for cell, processes in found.items()}


def builds_by_age(store: Store) -> list[int]:
    """Keys, the most recent last. The mainline counts as more recent than any variant."""
    with store.session() as connection:
        return [
            key for (key,) in connection.execute("SELECT key FROM builds ORDER BY position NULLS FIRST, key").fetchall()
        ]


def measured_builds(store: Store, series: Collection[int], builds: Sequence[int]) -> dict[int, int]:
    """For each series, a number whose bit `i` says whether it has runs at `builds[i]`."""
    if not series:
        return {}
    with store.session() as connection:
        ages = [{"key": key, "age": age} for age, key in enumerate(reversed(builds))]
        stage(connection, "ages", {"key": "INTEGER", "age": "INTEGER"}, ages)
        rows = connection.execute(f"""
            SELECT series_key, bitstring_agg(age, 0, {len(builds) - 1})::VARCHAR
            FROM points JOIN ages ON ages.key = build_key WHERE series_key IN {key_list(series)} GROUP BY series_key
        """).fetchall()
    return {key: int(bits, 2) for key, bits in rows}


def nearby_values(store: Store, series: Iterable[int], position: int | None) -> dict[int, list[float]]:
    """The last values of each series along the mainline, up to a position or else its end."""
    with store.session() as connection:
        builds = connection.execute(
            "SELECT key FROM builds WHERE position <= coalesce(?, position) ORDER BY position DESC LIMIT ?",
            [position, _NEARBY_BUILDS],
        ).fetchall()
        rows = connection.execute(f"""
            SELECT series_key, arg_max(value, position::BIGINT << 32 | run_key, {NEARBY_LEVELS})
            FROM points JOIN builds ON builds.key = build_key
            WHERE series_key IN {key_list(series)} AND build_key IN {key_list(key for (key,) in builds)}
                AND value > 0 AND NOT control
            GROUP BY series_key
        """).fetchall()
    return dict(rows)


def load_bandwidths(store: Store, series: dict[int, Series]) -> dict[int, Bandwidth]:
    if not series:
        return {}
    with store.session() as connection:
        rows = connection.execute(f"""
            SELECT series_key, value, extra->>'memory', from_json(extra->'policies', '["VARCHAR"]') FROM (
                SELECT series_key, arg_max(value, run_key) AS value, arg_max(extra, run_key) AS extra FROM points
                WHERE series_key IN {key_list(series)} AND value IS NOT NULL GROUP BY series_key
            )
        """).fetchall()
    return {key: Bandwidth(series[key], value, memory, tuple(names or ())) for key, value, memory, names in rows}
