"""Compare two sides from the runs in the store."""

from collections.abc import Sequence
from dataclasses import replace

from ...analysis.compare.choice import Match, match_series, meet_at_newest, pair_samples
from ...analysis.compare.graphs import explain, judge_with_ops
from ...analysis.compare.interval import History, read_history
from ...analysis.compare.notes import comparison_notes
from ...analysis.compare.pairing import Pair
from ...analysis.compare.rows import Comparison, Row, left_out
from ...analysis.compare.sides import Side, complete_sides, varied
from ...analysis.compare.thresholds import THRESHOLDS
from ...analysis.profile.breakdown import Breakdown
from ...data.model.mainline import StoredBuild
from ...data.model.samples import Bandwidth
from ...data.model.series import Series
from ...data.store.database import Store
from ...data.store.queries import EVERYTHING, find_build, list_builds, list_series
from ...data.store.samples import load_bandwidths, load_processes, nearby_values, select_series
from ...data.store.selection import Selection
from .profiles import StoredProfiles

_RECENT_BUILDS = 30  # most series meet among these, which saves reading the rest
_NEARBY_BUILDS = 200  # how far back to look for a series' last runs


def compare_stored(
    store: Store,
    a: Side,
    b: Side,
    selection: Selection = EVERYTHING,
    margin: float = THRESHOLDS.margin,
    *,
    ops: bool = True,
    until: str | None = None,
) -> Comparison:
    """Where the sides name no build, each row is at `selection.build`, else at the newest that both have up to `until`.

    A side that the store does not know is a VkwatchError. Sides with nothing in common give no rows.
    """
    a, b = complete_sides(a, b)
    selection = replace(selection, **{axis: None for axis in ("policy", "driver") if getattr(a, axis)})
    name_a, name_b = a.build or selection.build, b.build or selection.build
    with store.session():  # nobody can write meanwhile, so all of these reads see one state of the store
        series, builds = select_series(store, selection, profiled=False), list_builds(store)
        profiles = StoredProfiles(store, selection if ops else None)
        named = (find_build(store, name_a).key, find_build(store, name_b).key) if name_a and name_b else None
        sweeps = {
            key: s for key, s in series.items() if a.policy and (s.benchmark, s.policy) == ("transfer", "default")
        }
        matches = match_series(a, b, series | profiles.graphs, load_bandwidths(store, sweeps), named)
        matches = _with_builds(matches, _up_to(builds, find_build(store, until) if until else None), profiles)
        speeds = [match for match in matches if not profiles.holds(match)]
        processes = load_processes(store, {cell for match in speeds for cell in match.cells if cell})
        pairs = pair_samples(speeds, {stored.key: stored.build for stored in builds}, processes, varied(a, b))
        graphs = profiles.pair(matches, pairs, varied(a, b))
        histories = _histories(store, pairs, series, _nearby(builds, {build for _, build in processes}))
        bandwidths = gpu_read_bandwidths(store, pairs)
    rows, breakdowns = judge_with_ops(pairs, graphs, margin=margin, histories=histories)
    notes = comparison_notes(a, b, pairs, rows, margin, graphs)
    if (rows or graphs) and any(match.is_same_runs for match in matches):
        notes.insert(0, "Both sides are the same runs, so every other run is set against the rest.")
    return Comparison(a, b, rows, left_out(pairs), notes, margin, bandwidths, breakdowns)


def breakdown_of(store: Store, row: Row) -> Breakdown | None:
    """Where the time of one row went, for a comparison that was made without `ops`."""
    if not (row.a and row.b):
        return None
    with store.session():
        profiles = StoredProfiles(store, Selection(machine=row.series.machine, model=row.series.model))
        keys = {stored.build: stored.key for stored in list_builds(store)}
        match = Match(
            profiles.behind(row.a.series), profiles.behind(row.b.series), (keys[row.a.build], keys[row.b.build])
        )
        [row], _ = explain([row], profiles.pair([match], [], ()), THRESHOLDS.alpha / 2)
    return row.breakdown


def gpu_read_bandwidths(store: Store, pairs: Sequence[Pair]) -> list[Bandwidth]:
    machines = {sample.series.machine for pair in pairs for sample in pair if sample}
    series = list_series(store, Selection(benchmark="transfer", test="gpu_read"))
    return list(load_bandwidths(store, {key: s for key, s in series.items() if s.machine in machines}).values())


def _up_to(builds: Sequence[StoredBuild], last: StoredBuild | None) -> Sequence[StoredBuild]:
    if last is None or last.position is None:
        return builds
    return [stored for stored in builds if stored.position is None or stored.position <= last.position]


def _with_builds(matches: list[Match], builds: Sequence[StoredBuild], profiles: StoredProfiles) -> list[Match]:
    # The mainline counts as newer than any variant, and the order within each stays.
    oldest_first = [stored.key for stored in sorted(builds, key=lambda stored: stored.position is not None)]
    for keys, is_last_try in ((oldest_first[-_RECENT_BUILDS:], False), (oldest_first, True)):
        if waiting := {member.key for m in matches if not m.builds for member in (m.a, m.b) if member}:
            matches = meet_at_newest(matches, keys, profiles.measured_builds(waiting, keys), is_last_try=is_last_try)
    return matches


def _nearby(builds: Sequence[StoredBuild], compared: set[int]) -> list[int]:
    """The mainline's last builds up to just past the newest that is compared, or to its end if only variants are."""
    mainline = [stored.key for stored in builds if stored.position is not None]
    end = max((index + THRESHOLDS.least_alike for index, key in enumerate(mainline) if key in compared), default=None)
    return mainline[:end][-_NEARBY_BUILDS:]


def _histories(store: Store, pairs: list[Pair], series: dict[int, Series], builds: list[int]) -> dict[str, History]:
    """The history at these builds of the series that have few runs, by id."""
    few = [(a, b) for a, b in pairs if a and b and len(a.values) + len(b.values) <= THRESHOLDS.few_runs]
    ids = {sample.series.id for pair in few for sample in pair}
    nearby = nearby_values(store, [key for key, s in series.items() if s.id in ids], builds, THRESHOLDS.history_runs)
    return {series[key].id: history for key, values in nearby.items() if (history := read_history(values))}
