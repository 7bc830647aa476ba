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
    """The build's value in each series that these runs measured. Where they name no build, only they count."""
    query = """
        WITH given AS (SELECT points.* FROM points JOIN runs ON runs.key = run_key WHERE runs.id IN (SELECT unnest(?)))
        SELECT any_value(series.record), list(value) FROM points SEMI JOIN given USING (series_key, build_key)
        JOIN series ON series.key = series_key JOIN builds ON builds.key = build_key
        WHERE value IS NOT NULL AND NOT control AND (builds.record != '{}' OR run_key IN (SELECT run_key FROM given))
        GROUP BY series_key, build_key ORDER BY min(subject_key)
    """
    with store.session() as connection:
        rows = connection.execute(query, [[run.id for run in runs]]).fetchall()
    return [Result(msgspec.json.decode(record, type=Series), build_value(found), len(found)) for record, found in rows]
