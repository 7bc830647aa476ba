"""Analyse the series that were touched, and make the list of changes again. The store is free meanwhile."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from ..analysis.change_ids import with_lasting_ids
from ..analysis.changes import find_changes
from ..analysis.clues import Summary
from ..analysis.environments import epoch
from ..analysis.families import could_be, families, summarise
from ..analysis.fleet import Fleet
from ..analysis.levels import Setting, epoch_table
from ..data.changes import read_changes, read_revisions, read_standing, read_summaries, write_analysis
from ..data.findings import Change
from ..data.points import count_points, load_passes, load_points, read_newest_run, run_details
from ..data.queries import list_builds, list_environments, list_series
from ..data.record import digest, to_json
from ..data.runs import Build
from ..data.store import Store

_POINTS_AT_ONCE = 1_000_000


@dataclass(frozen=True)
class Analysis:
    changes: list[Change]  # before triage
    token: str | None  # None if another analysis was stored first
    analysed: int
    series: int


class _Stale(NamedTuple):
    keys: list[int]
    lenders: list[int] | None  # of passes, to failures that name no test
    stamp: str


def analyse(store: Store, rules: int, afresh: bool = False) -> Analysis:
    with store.session():
        standing, revisions = read_standing(store, rules), read_revisions(store)
        series, environments = list_series(store), list_environments(store)
        builds = {stored.key: stored for stored in list_builds(store)}
        newest_run = read_newest_run(store)
        kept = {} if afresh else read_summaries(store)
        earlier = read_changes(store)
    positions = {key: stored.position for key, stored in builds.items()}
    setting = Setting(
        epoch_table({key: epoch(environment) for key, environment in environments.items()}),
        next((key for key, stored in builds.items() if stored.build == Build()), None),
    )

    summaries: dict[int, Summary] = {}
    stale: list[_Stale] = []
    decode = msgspec.json.Decoder(Summary).decode
    for family in families(series):
        lenders = (
            None if series[family[0]].test else sorted({k for key in family for k in could_be(series[key], series)})
        )
        stamp = digest([rules, [(key, revisions[key]) for key in (*family, *(lenders or ()))]])
        if all(key in kept and kept[key][0] == stamp for key in family):
            summaries |= {key: decode(kept[key][1]) for key in family}
        else:
            stale.append(_Stale(family, lenders, stamp))

    fresh: dict[int, tuple[str, str]] = {}
    for batch in _batches(stale, count_points(store) if len(stale) > 100 else {}):
        points = load_points(store, [key for family, *_ in batch for key in family], positions, newest_run)
        for family, lenders, stamp in batch:
            passes = None if lenders is None else load_passes(store, lenders, positions, newest_run)
            found = summarise({key: series[key] for key in family}, points, setting, passes)
            summaries |= found
            fresh |= {key: (stamp, to_json(summary)) for key, summary in found.items()}

    summaries = {key: summaries[key] for key in sorted(series, key=lambda key: series[key].id)}
    runs = {c.end.run for summary in summaries.values() for c in summary.clues if c.kind in ("failure", "policy")}
    fleet = Fleet(
        {key: series[key] for key in summaries}, summaries, builds, environments, run_details(store, list(runs))
    )
    places = {
        name: position
        for _, position, build in builds.values()
        if position is not None
        for name in (build.name, build.commit and build.commit[:7])
        if name
    }
    changes = with_lasting_ids(find_changes(fleet), earlier, places, standing.triage)
    before = {change.id: change for change in earlier}
    unchanged = {change.id for change in changes if before.get(change.id) == change}
    return Analysis(changes, write_analysis(store, standing, fresh, changes, unchanged), len(fresh), len(series))


def _batches(stale: list[_Stale], counts: Mapping[int, int]) -> Iterator[list[_Stale]]:
    batch, size = [], 0
    for family in stale:
        batch.append(family)
        size += sum(counts.get(key, 0) for key in family.keys)
        if size >= _POINTS_AT_ONCE:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
