"""What a chart shows of a series: its value and spread at each build, and where the figures came from."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..model.runs import Measurement, Run
from .database import Store, stage
from .queries import load_runs
from .selection import Selection

# A row of the view `build_values`. `value` is NaN where every run failed.
_FIGURES = [("value", "f8"), ("low", "f8"), ("high", "f8")]
_BUILD_VALUE = np.dtype([("build", "i4"), *_FIGURES, ("runs", "i4"), ("failed", "i4"), ("environment", "i4")])
History = NDArray[np.void]  # one series' builds: the mainline oldest first, then the rest


class Point(NamedTuple):
    """One series at one build, by their keys."""

    series: int
    build: int


class Provenance(NamedTuple):
    """What a reader must know about some figures before trusting them."""

    sources: list[str]
    notes: list[str]
    simulated: bool

    @staticmethod
    def of(sources: Iterable[str | None], notes: Iterable[str | None], simulated: bool) -> "Provenance":
        return Provenance(sorted(set(filter(None, sources))), sorted(set(filter(None, notes))), simulated)

    @staticmethod
    def merge(parts: Collection["Provenance"]) -> "Provenance":
        sources = (source for part in parts for source in part.sources)
        notes = (note for part in parts for note in part.notes)
        return Provenance.of(sources, notes, any(part.simulated for part in parts))


NO_PROVENANCE = Provenance([], [], False)
PROVENANCE_SQL = "list(DISTINCT source), list(DISTINCT note), bool_or(simulated)"  # the arguments of Provenance.of


def load_histories(store: Store, series: Collection[int], builds: Collection[int] | None = None) -> dict[int, History]:
    """The history of each series, at all builds or at these. A lone run's range is its samples' standard deviation."""
    with store.session() as connection:
        columns = connection.execute(f"""
            SELECT
                series_key, build_key AS build, runs, failed, environment_key AS environment,
                if(runs = 1, coalesce(stddev, 0), 0) AS margin, coalesce(value, 'NaN') AS value,
                coalesce(low - margin, 'NaN') AS low, coalesce(high + margin, 'NaN') AS high
            FROM build_values JOIN builds ON builds.key = build_key WHERE {_among(series, builds)}
            ORDER BY series_key, position NULLS LAST, build_key
        """).fetchnumpy()
    values = np.empty(len(columns["build"]), _BUILD_VALUE)
    for name in _BUILD_VALUE.names or ():
        values[name] = columns[name]
    keys = np.asarray(columns["series_key"])
    return {key: values[keys.searchsorted(key) : keys.searchsorted(key + 1)] for key in series}


class Trend(NamedTuple):
    """A series' value at its newest build and at its baseline. A value of None is a failure."""

    build: int
    value: float | None
    baseline: int | None
    before: float | None


def load_trends(store: Store, builds: Collection[int], spans: Mapping[int, range], latest: bool) -> dict[int, Trend]:
    """The trend of each series in `spans`, among these builds.

    Its baseline is the oldest build, or the `latest`, at which it passed within its span of mainline positions.
    A series that is only off the mainline counts if it has one build: of several, none stands for it.
    """
    ranges = [{"series_key": key, "start": span.start, "stop": span.stop} for key, span in spans.items()]
    wrong_output = "SELECT key FROM runs WHERE failure = 'wrong_output'"
    with store.session() as connection:
        stage(connection, "ranges", dict.fromkeys(("series_key", "start", "stop"), "INTEGER"), ranges)
        # Choosing the two builds first saves working out a value for every build between them.
        connection.execute(f"""
            CREATE OR REPLACE TEMP TABLE ends AS
            SELECT series_key, arg_max(build_key, place) AS newest,
                {"arg_max" if latest else "arg_min"}(build_key, place)
                    FILTER (passed AND place >= start AND place < stop) AS baseline
            FROM (
                SELECT *, value IS NOT NULL AND run_key NOT IN ({wrong_output}) AS passed FROM points
            ) JOIN (SELECT key, coalesce(position, -key) AS place FROM builds) ON key = build_key
            JOIN ranges USING (series_key) WHERE NOT control AND build_key IN {key_list(builds)}
            GROUP BY series_key HAVING max(place) >= 0 OR max(place) = min(place)
        """)
        chosen = connection.execute("SELECT newest FROM ends UNION SELECT coalesce(baseline, newest) FROM ends")
        rows = connection.execute(f"""
            SELECT series_key, newest, any_value(value) FILTER (build_key = newest),
                nullif(baseline, newest), any_value(value) FILTER (build_key = nullif(baseline, newest))
            FROM build_values JOIN ends USING (series_key)
            WHERE build_key IN {key_list(key for (key,) in chosen.fetchall())}
            GROUP BY series_key, newest, baseline ORDER BY series_key
        """).fetchall()
    return {key: Trend(*trend) for key, *trend in rows}


def series_provenance(
    store: Store, series: Collection[int], builds: Collection[int] | None = None
) -> dict[int, Provenance]:
    """The provenance of each series' history, at all builds or at these."""
    found = _provenance_by(store, "series_key", f"NOT control AND {_among(series, builds)}")
    return {key: found.get((key,), NO_PROVENANCE) for key in series}


def point_provenance(store: Store, points: Collection[Point]) -> dict[Point, Provenance]:
    condition = _among({point.series for point in points}, {point.build for point in points})
    found = _provenance_by(store, "series_key, build_key", condition)
    return {point: found.get(point, NO_PROVENANCE) for point in points}


def _provenance_by(store: Store, keys: str, condition: str) -> dict[tuple[int, ...], Provenance]:
    with store.session() as connection:
        rows = connection.execute(f"""
            SELECT ROW({keys}), {PROVENANCE_SQL} FROM (
                SELECT DISTINCT {keys}, source, note, simulated FROM points JOIN runs ON runs.key = run_key
                WHERE {condition}
            ) GROUP BY {keys}
        """).fetchall()
    return {key: Provenance.of(*provenance) for key, *provenance in rows}


def load_point(store: Store, point: Point, limit: int = 50) -> list[tuple[Run, Measurement]]:
    """The newest runs behind one point, controls too, each with its measurement of that series."""
    with store.session() as connection:
        rows = connection.execute(
            "SELECT runs.id, ordinal FROM points JOIN runs ON runs.key = run_key "
            "WHERE series_key = ? AND build_key = ? ORDER BY run_key DESC, ordinal LIMIT ?",
            [*point, limit],
        ).fetchall()
        runs = {run.id: run for run in load_runs(store, Selection(runs=[id for id, _ in rows]))} if rows else {}
    return [(runs[id], runs[id].measurements[ordinal]) for id, ordinal in reversed(rows)]


def _among(series: Iterable[int], builds: Iterable[int] | None) -> str:
    condition = f"series_key IN {key_list(series)}"
    return condition if builds is None else f"{condition} AND build_key IN {key_list(builds)}"


def key_list(keys: Iterable[int]) -> str:
    """Keys as an SQL list. As constants, they let DuckDB skip the row groups that hold none of them."""
    return f"({', '.join(str(int(key)) for key in keys) or 'NULL'})"
