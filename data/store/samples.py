"""The processes behind a comparison, read for chosen series and builds only."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import msgspec

from ..model.profiles import PROFILE
from ..model.runs import Environment, Failure
from ..model.samples import MOST_RUNS, Bandwidth, Cell, Process, valid_figures
from ..model.series import Series
from .charts import key_list
from .database import Store, stage
from .selection import Selection


def select_series(store: Store, selection: Selection, *, profiled: bool) -> dict[int, Series]:
    """By key, either the selected ops of profiles or all the rest. Ops are most of a store's series."""
    condition, parameters = selection.on_series()
    with store.session() as connection:
        rows = connection.execute(
            f"SELECT key, record FROM series WHERE {condition} AND (op IS NOT NULL AND benchmark = ?) = ? ORDER BY key",
            [*parameters, PROFILE, profiled],
        ).fetchall()
    decode = msgspec.json.Decoder(Series).decode
    return {key: decode(record) for key, record in rows}


def load_processes(store: Store, cells: Collection[Cell]) -> dict[Cell, list[Process]]:
    """The runs of each cell that has any, controls too, oldest first. A build's value needs all of its runs."""
    series, builds = {series for series, _ in cells}, {build for _, build in cells}
    with store.session() as connection:
        stage(connection, "cells", {"s": "INTEGER", "b": "INTEGER"}, [{"s": s, "b": b} for s, b in cells])
        cap = ""
        if unnamed := connection.execute(
            f"SELECT key FROM builds WHERE key IN {key_list(builds)} AND record = '{{}}'"
        ).fetchall():
            age = "row_number() OVER (PARTITION BY series_key, build_key, control ORDER BY run_key DESC)"
            cap = f"QUALIFY {age} <= {MOST_RUNS} OR build_key NOT IN {key_list(key for (key,) in unnamed)}"
        rows = connection.execute(f"""
            SELECT series_key, build_key, figures, stddev, failure, signature, runs.environment_key, simulated,
                coalesce(epoch(started_at), run_key), control
            FROM (
                SELECT series_key, build_key, run_key, control, list(value) AS figures, max(stddev) AS stddev
                FROM points SEMI JOIN cells ON series_key = s AND build_key = b
                WHERE series_key IN {key_list(series)} AND build_key IN {key_list(builds)}
                GROUP BY series_key, build_key, run_key, control
                {cap}
            ) JOIN runs ON runs.key = run_key ORDER BY run_key
        """).fetchall()
        environments = connection.execute(
            f"SELECT key, record FROM environments WHERE key IN {key_list({row[6] for row in rows})}"
        ).fetchall()
    facts = {key: frozenset(msgspec.json.decode(text, type=Environment).facts.items()) for key, text in environments}
    found: dict[Cell, list[Process]] = defaultdict(list)
    for series_key, build_key, figures, stddev, kind, signature, environment, *rest in rows:
        failure = Failure(kind=kind, signature=signature) if kind else None
        process = Process(valid_figures(figures, failure), stddev, failure, facts[environment], *rest)
        found[series_key, build_key].append(process)
    return dict(found)


def measured_builds(store: Store, series: Collection[int], builds: Sequence[int]) -> dict[int, int]:
    """For each series, a number whose bit `i` says whether it has runs at `builds[i]`."""
    with store.session() as connection:
        ages = [{"key": key, "age": age} for age, key in enumerate(reversed(builds))]
        stage(connection, "ages", {"key": "INTEGER", "age": "INTEGER"}, ages)
        rows = connection.execute(f"""
            SELECT series_key, bitstring_agg(age, 0, {len(builds) - 1})::VARCHAR
            FROM points JOIN ages ON ages.key = build_key
            WHERE series_key IN {key_list(series)} AND NOT control GROUP BY series_key
        """).fetchall()
    return {key: int(bits, 2) for key, bits in rows}


def nearby_values(store: Store, series: Collection[int], builds: Sequence[int], count: int) -> dict[int, list[float]]:
    """The figures of each series' last runs at these builds of the mainline."""
    with store.session() as connection:
        rows = connection.execute(f"""
            SELECT series_key, arg_max(value, position::BIGINT << 32 | run_key, {count:d})
            FROM points JOIN builds ON builds.key = build_key
            WHERE series_key IN {key_list(series)} AND build_key IN {key_list(builds)}
                AND value > 0 AND NOT control
            GROUP BY series_key
        """).fetchall()
    return dict(rows)


def load_bandwidths(store: Store, series: dict[int, Series]) -> dict[int, Bandwidth]:
    with store.session() as connection:
        rows = connection.execute(f"""
            SELECT series_key, value, extra->>'memory', from_json(extra->'policies', '["VARCHAR"]') FROM (
                SELECT series_key, arg_max(value, run_key) AS value, arg_max(extra, run_key) AS extra FROM points
                WHERE series_key IN {key_list(series)} AND value IS NOT NULL GROUP BY series_key
            )
        """).fetchall()
    return {key: Bandwidth(series[key], value, memory, tuple(names or ())) for key, value, memory, names in rows}
