"""What a chart shows of a series: one level and spread for each build, and where the figures came from."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..model.runs import Measurement, Run
from .database import Store, stage
from .queries import load_runs
from .selection import Selection

# `value` is NaN where every run failed. The spread is that of the runs, or of a lone run's samples.
LEVEL = np.dtype([
    ("build", "i4"), ("value", "f8"), ("low", "f8"), ("high", "f8"), ("runs", "i4"), ("failed", "i4"),
    ("environment", "i4"),
])  # fmt: skip
Levels = NDArray[np.void]


@dataclass
class Provenance:
    """What a reader must know about some figures before trusting them."""

    sources: set[str] = field(default_factory=set)
    notes: set[str] = field(default_factory=set)
    simulated: bool = False

    def add(self, source: str | None, note: str | None, simulated: bool) -> None:
        self.sources |= {source} if source else set()
        self.notes |= {note} if note else set()
        self.simulated |= simulated

    @staticmethod
    def of_all(parts: Iterable["Provenance"]) -> "Provenance":
        parts = list(parts)
        return Provenance(
            {source for part in parts for source in part.sources},
            {note for part in parts for note in part.notes},
            any(part.simulated for part in parts),
        )


class History(NamedTuple):
    levels: Levels  # the mainline oldest first, then the other builds
    provenance: Provenance


def load_histories(store: Store, series: Collection[int], builds: Collection[int] | None = None) -> dict[int, History]:
    """The history of each of these series, by key, at all builds or at these."""
    with store.session() as connection:
        connection.execute(f"""
            CREATE OR REPLACE TEMP TABLE charted AS
            SELECT series_key, build_key, run_key, environment_key, value, stddev FROM points
            WHERE NOT control AND series_key IN {key_list(series)}
                {"" if builds is None else f"AND build_key IN {key_list(builds)}"}
        """)
        columns = connection.execute("""
            SELECT level.* FROM (
                SELECT
                    series_key, build_key AS build, coalesce(median(value), 'NaN') AS value,
                    coalesce(min(value) - if(count(value) = 1, coalesce(max(stddev), 0), 0), 'NaN') AS low,
                    coalesce(max(value) + if(count(value) = 1, coalesce(max(stddev), 0), 0), 'NaN') AS high,
                    count(value) AS runs, count(*) - count(value) AS failed,
                    arg_max(environment_key, run_key) AS environment
                FROM charted GROUP BY series_key, build_key
            ) AS level JOIN builds ON builds.key = build ORDER BY series_key, position NULLS LAST, build
        """).fetchnumpy()
        remarks = connection.execute("""
            SELECT DISTINCT series_key, source, note, simulated FROM charted JOIN runs ON runs.key = run_key
        """).fetchall()
    levels = np.empty(len(columns["build"]), LEVEL)
    for name in LEVEL.names or ():
        levels[name] = columns[name]
    provenance: dict[int, Provenance] = defaultdict(Provenance)
    for key, *remark in remarks:
        provenance[key].add(*remark)
    keys = np.asarray(columns["series_key"])
    return {key: History(levels[slice(*keys.searchsorted([key, key + 1]))], provenance[key]) for key in series}


class Ends(NamedTuple):
    """A series' newest level, and the one that it is set against. A value of None is a failure."""

    build: int
    value: float | None
    baseline: int | None
    before: float | None


def load_ends(store: Store, builds: Collection[int], baselines: Mapping[int, range], latest: bool) -> dict[int, Ends]:
    """Among these builds, for each series in `baselines`: the oldest or the latest pass in its range of positions.

    A series that is only off the mainline counts if it has one build: of several, none stands for it.
    """
    ranges = [{"series_key": key, "start": span.start, "stop": span.stop} for key, span in baselines.items()]
    with store.session() as connection:
        stage(connection, "ranges", dict.fromkeys(("series_key", "start", "stop"), "INTEGER"), ranges)
        rows = connection.execute(f"""
            WITH seen AS MATERIALIZED (
                SELECT series_key, build_key, coalesce(position, -build_key) AS place, value
                FROM points JOIN builds ON builds.key = build_key WHERE NOT control AND build_key IN {key_list(builds)}
            ), ends AS (
                SELECT series_key, max(place) AS newest,
                    {"max" if latest else "min"}(place)
                        FILTER (value IS NOT NULL AND place >= start AND place < stop) AS base
                FROM seen JOIN ranges USING (series_key) GROUP BY series_key HAVING newest >= 0 OR newest = min(place)
            )
            SELECT series_key, any_value(build_key) FILTER (place = newest), median(value) FILTER (place = newest),
                any_value(build_key) FILTER (place < newest), median(value) FILTER (place < newest)
            FROM seen JOIN ends USING (series_key) WHERE place IN (newest, base) GROUP BY ALL ORDER BY ALL
        """).fetchall()
    return {key: Ends(*ends) for key, *ends in rows}


def load_provenance(store: Store, points: Collection[tuple[int, int]]) -> dict[tuple[int, int], Provenance]:
    """For each point, as the keys of a series and a build."""
    with store.session() as connection:
        rows = connection.execute(f"""
            SELECT DISTINCT series_key, build_key, source, note, simulated FROM points JOIN runs ON runs.key = run_key
            WHERE series_key IN {key_list({s for s, _ in points})} AND build_key IN {key_list({b for _, b in points})}
        """).fetchall()
    found = {point: Provenance() for point in points}
    for series, build, *remark in rows:
        found.get((series, build), Provenance()).add(*remark)
    return found


def load_point(store: Store, series: int, build: int, limit: int = 50) -> list[tuple[Run, Measurement]]:
    """The newest runs behind one point, controls too, each with its measurement of that series."""
    with store.session() as connection:
        rows = connection.execute(
            "SELECT runs.id, ordinal FROM points JOIN runs ON runs.key = run_key "
            "WHERE series_key = ? AND build_key = ? ORDER BY run_key DESC, ordinal LIMIT ?",
            [series, build, limit],
        ).fetchall()
        runs = {run.id: run for run in load_runs(store, Selection(runs=[id for id, _ in rows]))} if rows else {}
    return [(runs[id], runs[id].measurements[ordinal]) for id, ordinal in reversed(rows)]


def key_list(keys: Iterable[int]) -> str:
    """Keys as an SQL list. As constants, they let DuckDB skip the row groups that hold none of them."""
    return f"({', '.join(str(int(key)) for key in keys) or 'NULL'})"
