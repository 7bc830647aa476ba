"""What a machine's nights have measured."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from ..model.runs import Build, Run
from ..model.series import Series
from ..model.value import build_value
from .database import Store


class Result(NamedTuple):
    series: Series
    value: float | None
    runs: int


def covered_builds(store: Store, machine: str) -> list[Build]:
    """The mainline builds that a machine has tried for its history. A bisect's runs, of one test, do not count."""
    query = """
        SELECT record FROM builds WHERE position IS NOT NULL AND key IN (
            SELECT build_key FROM runs JOIN reported_builds ON reported_builds.key = reported_build_key
            WHERE machine = ? AND purpose = 'history'
        )
    """
    with store.session() as connection:
        rows = connection.execute(query, [machine]).fetchall()
    return [msgspec.json.decode(record, type=Build) for (record,) in rows]


def results_of(store: Store, runs: Sequence[Run]) -> list[Result]:
    """The build's value in each series that these runs measured.

    A benchmark that needs no build is followed by the clock, so its value comes from these runs alone.
    """
    query = """
        SELECT series.record, builds.record != '{}', build_values.value, build_values.runs, list(points.value)
        FROM points JOIN build_values USING (series_key, build_key) JOIN runs ON runs.key = run_key
        JOIN series ON series.key = series_key JOIN builds ON builds.key = build_key
        WHERE runs.id IN (SELECT unnest(?)) AND points.value IS NOT NULL AND failure IS DISTINCT FROM 'wrong_output'
        GROUP BY ALL ORDER BY min(subject_key)
    """
    with store.session() as connection:
        rows = connection.execute(query, [[run.id for run in runs]]).fetchall()
    results = []
    for record, has_build, value, count, figures in rows:
        series = msgspec.json.decode(record, type=Series)
        results.append(
            Result(series, value, count) if has_build else Result(series, build_value(figures), len(figures))
        )
    return results
