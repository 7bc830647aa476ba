"""Analyse the series that were touched, and make the list of changes again. The store is free meanwhile."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from ...analysis.changes.environments import epoch
from ...analysis.changes.find import find_changes
from ...analysis.changes.fleet import Fleet
from ...analysis.changes.ids import with_lasting_ids
from ...analysis.changes.series.families import families, lenders, summarise
from ...analysis.changes.series.levels import Setting, epoch_table
from ...analysis.changes.series.moves import start_detector
from ...analysis.changes.series.signals import Summary
from ...data.model.changes import Change
from ...data.model.points import Points
from ...data.model.record import digest, to_json
from ...data.model.runs import Build
from ...data.model.series import Series
from ...data.store.changes import read_changes, read_revisions, read_standing, read_summaries, write_analysis
from ...data.store.database import Store
from ...data.store.points import count_points, load_passes, load_points, read_newest_run, run_details
from ...data.store.queries import list_builds, list_environments, list_series

_POINTS_AT_ONCE = 500_000
_FEW_FAMILIES = 50  # these are read at once without being counted first


@dataclass(frozen=True)
class Analysis:
    changes: list[Change]  # before triage
    token: str | None  # None if another analysis was stored first
    analysed: int
    series: int


class _Family(NamedTuple):
    keys: list[int]
    lenders: list[int]  # of passes, to failures that name no test or device
    stamp: str


def analyse(store: Store, rules: int, afresh: bool = False) -> Analysis:
    with store.session():
        standing, revisions, newest_run = read_standing(store, rules), read_revisions(store), read_newest_run(store)
        series = dict(sorted(list_series(store).items(), key=lambda item: item[1].id))  # one order in every store
        builds, environments = {stored.key: stored for stored in list_builds(store)}, list_environments(store)
        kept, earlier = {} if afresh else read_summaries(store), read_changes(store)
    positions = {key: stored.position for key, stored in builds.items()}
    setting = Setting(
        epoch_table({key: epoch(environment) for key, environment in environments.items()}),
        next((key for key, stored in builds.items() if stored.build == Build()), None),
    )

    stale = [
        family
        for family in _families(series, revisions, rules)
        if any(key not in kept or kept[key][0] != family.stamp for key in family.keys)
    ]
    fresh: dict[int, tuple[str, str]] = {}

    def summarise_batch(batch: list[_Family], points_of: Callable[[int], Points], passes: dict[str, Points]) -> None:
        for keys, _, stamp in batch:
            points = {key: points_of(key) for key in keys}
            found = summarise({key: series[key] for key in keys}, points, setting, passes.get(stamp))
            fresh.update({key: (stamp, to_json(summary)) for key, summary in found.items()})

    # The worker computes while DuckDB reads the next batch. Only this thread uses the store.
    with ThreadPoolExecutor(1) as worker:
        counts = count_points(store) if len(stale) > _FEW_FAMILIES else {}
        busy = worker.submit(start_detector, max(counts.values(), default=0))
        for batch in _batches(stale, counts):
            points_of = load_points(store, [key for family in batch for key in family.keys], positions, newest_run)
            passes = {
                family.stamp: load_passes(store, family.lenders, positions, newest_run)
                for family in batch
                if family.lenders and any(points_of(key)["fault"].any() for key in family.keys)
            }
            busy.result()
            busy = worker.submit(summarise_batch, batch, points_of, passes)
        busy.result()

    decode = msgspec.json.Decoder(Summary).decode
    summaries = {key: decode((fresh.get(key) or kept[key])[1]) for key in series}
    runs = {c.end.run for summary in summaries.values() for c in summary.clues if c.kind in ("failure", "policy")}
    shown = {(s.series.id, s.end.name) for change in earlier if change.kind == "regression" for s in change.shifts}
    fleet = Fleet(series, summaries, builds, environments, run_details(store, list(runs)), shown)
    changes = with_lasting_ids(find_changes(fleet), earlier, builds.values(), standing.triage)
    before = {change.id: change for change in earlier}
    unchanged = {change.id for change in changes if before.get(change.id) == change}
    return Analysis(changes, write_analysis(store, standing, fresh, changes, unchanged), len(fresh), len(series))


def _families(series: Mapping[int, Series], revisions: Mapping[int, int], rules: int) -> Iterator[_Family]:
    could_be = lenders(series)
    for keys in families(series):
        others = sorted({lender for key in keys for lender in could_be.get(key, ())})
        yield _Family(keys, others, digest([rules, [(key, revisions[key]) for key in (*keys, *others)]]))


def _batches(stale: list[_Family], counts: Mapping[int, int]) -> Iterator[list[_Family]]:
    """Families in lots that bound the memory. Neighbours in the store go together, so that reads can skip the rest."""
    batch, size = [], 0
    for family in sorted(stale, key=lambda family: min(family.keys)):
        batch.append(family)
        size += sum(counts.get(key, 0) for key in family.keys)
        if size >= _POINTS_AT_ONCE:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
