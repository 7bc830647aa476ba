"""Read all that the analysis of changes needs, in one visit to the store."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from ..model.points import Points
from ..model.profiles import PROFILE
from ..model.record import to_json
from ..model.series import Series, grouped
from ..model.snapshot import Batch, Family, Snapshot
from .changes import read_changes, read_stamps, read_triage, with_current_ids
from .charts import key_list
from .database import Connection, Store
from .derive import former_series
from .points import load_points, read_visits, run_details
from .queries import list_builds, list_environments

_POINTS_AT_ONCE = 500_000
_FEW_FAMILIES = 50  # these are read at once without being counted first


def read_snapshot(
    store: Store, rules: int, find_families: Callable[[Mapping[int, Series]], list[Family]], afresh: bool = False
) -> Snapshot:
    """Only points beyond the first batch need another visit. The store is free between batches."""
    with store.session() as connection:
        token, _, stamp = read_stamps(store, rules)
        builds = {stored.key: stored for stored in list_builds(store)}
        triage, former = read_triage(store), former_series(store)
        changes = [
            replace(old, shifts=with_current_ids(old.shifts, former)) for old in read_changes(store, hidden=True)
        ]
        triaged = {shift.series.id for old in changes if triage.keys() & old.ids for shift in old.shifts}
        rows = _read_series(connection, rules, afresh, triaged)
        decode = msgspec.json.Decoder(Series).decode
        series = {row.key: decode(row.record) for row in rows}

        stale = {row.key: row.graph_stamp for row in rows if row.graph_stamp}
        families: list[Family] = [(keys, {}) for keys in grouped(stale, {r.key: r.graph for r in rows}.get).values()]
        others = {row.key: row for row in rows if row.graph is None}
        for keys, matches in find_families({key: series[key] for key in others}):
            # A new revision is above all earlier ones, so every edit alters this count or this sum.
            related = [*keys, *chain.from_iterable(matches.values())]
            own = f"{rules}/{len(related)}/{sum(others[key].revision for key in related)}"
            if afresh or any(others[key].stamp != own for key in keys):
                stale |= dict.fromkeys(keys, own)
                families.append((keys, matches))

        machines = connection.execute("SELECT machine, count(*), count(op) FROM series GROUP BY machine").fetchall()
        positions = {key: stored.position for key, stored in builds.items()}
        [(newest_run,)] = connection.execute("SELECT coalesce(max(key), 0) FROM runs").fetchall()
        load = partial(load_points, store, positions=positions, newest_run=newest_run)
        batches = (_read_batch(part, load) for part in _split(connection, families))
        first_batch = list(islice(batches, 1))
        return Snapshot(
            token=token,
            stamp=stamp,
            series=series,
            series_count=sum(count for _, count, _ in machines),
            machines={machine for machine, _, _ in machines},
            profiled={machine for machine, _, ops in machines if ops},
            builds=builds,
            environments=list_environments(store),
            changes=changes,
            triage=triage,
            summaries={row.key: row.summary for row in rows if row.summary and row.key not in stale},
            stale=stale,
            batches=chain(iter(first_batch), batches),
            run_details=partial(run_details, store),
            visits=partial(read_visits, store),
        )


class _Row(NamedTuple):
    key: int
    record: str
    revision: int
    stamp: str | None  # of its stored summary
    summary: str | None
    graph: int | None  # for an op of a profile, the same for all ops of its device, model and test
    graph_stamp: str | None  # the stamp for their new summaries, if they are stale


def _read_series(connection: Connection, rules: int, afresh: bool, wanted: set[str]) -> list[_Row]:
    """By id, which is one order in every store. Most series are ops with nothing to say, and those stay here."""
    rows = connection.execute(
        f"""
        WITH ops AS (
            SELECT key, revision, hash(machine, device_id, model, test) AS graph
            FROM series WHERE op IS NOT NULL AND benchmark = '{PROFILE}'
        ), graphs AS (
            SELECT graph, min(key) AS first_key, concat_ws('/', $1, count(*), sum(revision)) AS now
            FROM ops GROUP BY ALL
        ), chosen AS MATERIALIZED (
            SELECT key, stamp, first_key, if($2 OR stamp IS DISTINCT FROM now, now, NULL) AS graph_stamp
            FROM series LEFT JOIN ops USING (key) LEFT JOIN graphs USING (graph) LEFT JOIN summaries ON series_key = key
            WHERE graph IS NULL OR graph_stamp IS NOT NULL OR id IN (SELECT unnest($3::JSON::VARCHAR[]))
                OR contains(summaries.record, '"findings"') OR contains(summaries.record, '"wants_rerun"')
        )
        SELECT key, series.record, revision, chosen.stamp, summaries.record, first_key, graph_stamp
        FROM chosen JOIN series USING (key) LEFT JOIN summaries ON series_key = key
        ORDER BY id
        """,
        [rules, afresh, to_json(wanted)],
    ).fetchall()
    return list(map(_Row._make, rows))


def _split(connection: Connection, families: list[Family]) -> Iterator[list[Family]]:
    """Parts that bound the memory. Neighbours in the store go together, so that a read can skip the rest."""
    query = f"""
        SELECT series_key, count(*) FROM measurements JOIN subjects ON key = subject_key
        WHERE series_key IN {key_list(key for keys, _ in families for key in keys)} GROUP BY ALL
    """
    counts = dict(connection.execute(query).fetchall()) if len(families) > _FEW_FAMILIES else {}
    part, size = [], 0
    for keys, matches in sorted(families, key=lambda family: family[0]):
        part.append((keys, matches))
        size += sum(counts.get(key, 0) for key in keys)
        if size >= _POINTS_AT_ONCE:
            yield part
            part, size = [], 0
    if part:
        yield part


def _read_batch(families: list[Family], load: Callable[..., Points]) -> Batch:
    points = load([key for keys, _ in families for key in keys])
    failing = set(points["series"][points["fault"] != 0].tolist())
    unnamed = (item for _, matches in families for item in matches.items())
    passes = {key: load(others, first_passes=True) for key, others in unnamed if key in failing}
    return Batch([keys for keys, _ in families], points, passes)
