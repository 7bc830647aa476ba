"""What a chart shows of a series: its value and spread at each build, and where the figures came from."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..model.runs import Measurement, Run
from .database import Store, stage
from .queries import load_runs
from .selection import Selection

_FEW_KEYS = 50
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
    def merge(parts: Collection["Provenance"]) -> "Provenance":
        sources = {source for part in parts for source in part.sources}
        notes = {note for part in parts for note in part.notes}
        return Provenance(sorted(sources), sorted(notes), any(part.simulated for part in parts))


# The fields of a Provenance, from some runs. `list_distinct` drops nulls.
_TEXTS = "list_sort(list_distinct(list(DISTINCT nullif({}, ''))))"
PROVENANCE_SQL = f"{_TEXTS.format('source')}, {_TEXTS.format('note')}, bool_or(simulated)"


def load_histories(store: Store, series: Collection[int], builds: Collection[int] | None = None) -> dict[int, History]:
    """The history of each series, at all builds or at these. A lone run's range is its samples' standard deviation."""
    with store.session() as connection:
        columns = connection.execute(f"""
            SELECT
                series_key, build_key AS build, runs, failed, environment_key AS environment,
                if(runs = 1, coalesce(stddev, 0), 0) AS margin, coalesce(value, 'NaN') AS value,
                coalesce(low - margin, 'NaN') AS low, coalesce(high + margin, 'NaN') AS high
            FROM build_values JOIN builds ON builds.key = build_key WHERE {among(series, builds, _constants)}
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


def load_trends(
    store: Store, series: Collection[int], builds: Collection[int], spans: Mapping[str, range], latest: bool
) -> dict[int, Trend]:
    """The trend of these series among these builds.

    A baseline is the oldest build, or the `latest`, at which a series passed within its machine's span of positions.
    A series that is only off the mainline counts if it has one build: of several, none stands for it.
    """
    ranges = [{"machine": name, "start": span.start, "stop": span.stop} for name, span in spans.items()]
    chosen, usable = "arg_max" if latest else "arg_min", "runs > 0 AND place >= start AND place < stop"
    with store.session() as connection:
        stage(connection, "ranges", {"machine": "VARCHAR", "start": "INTEGER", "stop": "INTEGER"}, ranges)
        rows = connection.execute(f"""
            SELECT series_key, arg_max(build_key, place) AS newest, arg_max_null(value, place),
                nullif({chosen}(build_key, place) FILTER ({usable}), newest) AS baseline,
                if(baseline IS NULL, NULL, {chosen}(value, place) FILTER ({usable}))
            FROM build_values JOIN series ON series.key = series_key JOIN ranges USING (machine)
            JOIN (SELECT key, coalesce(position, -key) AS place FROM builds) AS placed ON placed.key = build_key
            WHERE {among(series, builds, _constants)} GROUP BY series_key HAVING max(place) >= 0 OR count(*) = 1
        """).fetchall()
    return {key: Trend(*trend) for key, *trend in rows}


def load_provenance(store: Store, series: Collection[int], builds: Collection[int] | None) -> dict[int, Provenance]:
    """Of each series that has runs at these builds, or at any."""
    with store.session() as connection:
        rows = connection.execute(f"""
            SELECT series_key, {PROVENANCE_SQL} FROM (
                SELECT DISTINCT series_key, source, note, simulated FROM points JOIN runs ON runs.key = run_key
                WHERE {among(series, builds)}
            ) GROUP BY series_key
        """).fetchall()
    return {key: Provenance(*provenance) for key, *provenance in rows}


class LoneRun(NamedTuple):
    key: int
    source: str | None
    is_dated: bool
    value: float


def load_last_runs(store: Store, series: Collection[int], build: int, count: int) -> dict[int, list[LoneRun]]:
    """Each series' last runs that gave a figure at one build, the newest first."""
    with store.session() as connection:
        rows = connection.execute(f"""
            SELECT series_key, arg_max((run_key, source, started_at IS NOT NULL, value), run_key, {count:d})
            FROM points JOIN runs ON runs.key = run_key
            WHERE {among(series, [build])} AND value IS NOT NULL GROUP BY series_key
        """).fetchall()
    return {key: [LoneRun(*run) for run in runs] for key, runs in rows}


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


def key_list(keys: Iterable[int]) -> str:
    """Keys as the right side of an SQL `IN`. DuckDB is slow to plan a long list of constants, so that goes as JSON."""
    numbers = [int(key) for key in keys]
    return _constants(numbers) if len(numbers) <= _FEW_KEYS else f"(SELECT unnest('{numbers}'::JSON::INTEGER[]))"


def _constants(keys: Iterable[int]) -> str:
    """The only form in which DuckDB applies keys to `build_values` before it has taken every series' medians."""
    return f"({', '.join(str(int(key)) for key in keys) or 'NULL'})"


def among(series: Iterable[int], builds: Iterable[int] | None, form: Callable[[Iterable[int]], str] = key_list) -> str:
    """A condition on `points` or `build_values`: these series, at these builds or at all."""
    condition = f"series_key IN {form(series)}"
    return condition if builds is None else f"{condition} AND build_key IN {form(builds)}"
