"""Compare two sides from the runs in the store."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from msgspec import structs

from ...analysis.compare.notes import comparison_notes
from ...analysis.compare.rows import MARGIN, Comparison, Pair, judge, left_out, like_for_like, pairing_key
from ...analysis.compare.sides import Side, complete_sides, find_driver, varied
from ...analysis.compare.verdict import Verdict, give_verdict
from ...analysis.stats.interval import Spread, usual_spread
from ...data.errors import VkwatchError
from ...data.model.mainline import StoredBuild
from ...data.model.samples import Sample
from ...data.model.series import Series
from ...data.store.database import Store
from ...data.store.queries import EVERYTHING, find_build, list_builds, list_series
from ...data.store.samples import Cell, builds_by_age, load_bandwidths, load_processes, measured_builds, nearby_values
from ...data.store.selection import Selection

_RECENT_BUILDS = 30
_NOWHERE = -1


class _Member(NamedTuple):
    """A series as one side sees it, and the key of the stored series that holds its figures."""

    key: int
    series: Series


_Members = tuple[_Member | None, _Member | None]


def compare_stored(
    store: Store, a: Side, b: Side, selection: Selection = EVERYTHING, margin: float = MARGIN
) -> Comparison:
    """Where the sides name no build, each row is at `selection.build`, else at the newest build that both have.

    A side that the store does not know is a VkwatchError. Sides with nothing in common give no rows.
    """
    a, b = complete_sides(a, b)
    open_axes = {axis: None for axis in ("policy", "driver") if getattr(a, axis)}
    with store.session():
        series = list_series(store, replace(selection, **open_axes))
        members = _match(a, b, *(_members(store, side, series) for side in (a, b)))
        builds = {stored.key: stored for stored in list_builds(store)}
        places = _places(store, members, a.build or selection.build, b.build or selection.build, bool(varied(a, b)))
        cells: list[tuple[Cell | None, ...]] = [
            tuple(member and (member.key, build) for member, build in zip(pair, place, strict=True))
            for pair, place in zip(members, places, strict=True)
        ]
        processes = load_processes(store, {cell for pair in cells for cell in pair if cell})

        def sample(member: _Member | None, cell: Cell | None) -> Sample | None:
            found = processes.get(cell) if cell else None
            return Sample(member.series, builds[cell[1]].build, found) if member and cell and found else None

        pairs = [(sample(x, at_x), sample(y, at_y)) for (x, y), (at_x, at_y) in zip(members, cells, strict=True)]
        pairs = _on_shared_machines(pairs, a.build != b.build)
        pairs = [_comparable(pair, a.driver == b.driver) for pair in pairs]
        usual = _usual_spreads(store, pairs, series, (builds[build] for _, build in processes))
    rows = judge(pairs, margin=margin, usual=usual)
    notes = comparison_notes(a, b, pairs, rows, margin)
    if any(x == y and x in processes for x, y in cells) and not varied(a, b):
        notes.insert(0, "Both sides are the same runs, so every other run is set against the rest.")
    return Comparison(a, b, rows, left_out(pairs), notes, margin)


def stored_verdict(store: Store, comparison: Comparison) -> Verdict:
    """The verdict across devices, with the store's transfer figures to explain speeds by."""
    with store.session():
        series = list_series(store, Selection(benchmark="transfer", test="gpu_read"))
        machines = {sample.series.machine for sample in comparison.samples}
        bandwidths = load_bandwidths(store, {key: s for key, s in series.items() if s.machine in machines})
    return give_verdict(comparison, list(bandwidths.values()))


def _members(store: Store, side: Side, series: dict[int, Series]) -> list[_Member]:
    members = [_Member(*item) for item in series.items()]
    if side.driver:
        driver = find_driver(side.driver, {member.series.driver for member in members})
        members = [member for member in members if member.series.driver == driver]
    if side.policy:
        policies = {member.series.policy for member in members}
        own = [member for member in members if member.series.policy.lower() == side.policy.lower()]
        members = [*_stand_ins(store, side.policy, members), *own]
        if not members:
            known = ", ".join(sorted(policies)) or "none"
            raise VkwatchError(f"No stored run has the policy {side.policy}. Those with runs: {known}.")
    return members


def _stand_ins(store: Store, policy: str, members: Sequence[_Member]) -> list[_Member]:
    """A transfer run under `default` measures every memory type, and so also the one that this policy lands in."""
    sweep = {key: s for key, s in members if s.benchmark == "transfer" and s.policy == "default" != policy}
    return [
        _Member(key, structs.replace(cell.series, policy=policy, settings={}))
        for key, cell in load_bandwidths(store, sweep).items()
        if policy in cell.policies
    ]


def _match(a: Side, b: Side, members_a: list[_Member], members_b: list[_Member]) -> list[_Members]:
    """Of two members of one side that fit, the later counts."""
    axes = varied(a, b)
    pairs: dict[object, list[_Member | None]] = defaultdict(lambda: [None, None])
    for side, members in enumerate((members_a, members_b)):
        for member in members:
            pairs[pairing_key(member.series, axes)][side] = member
    return [(first, second) for first, second in pairs.values()]


def _places(
    store: Store, members: Sequence[_Members], a: str | None, b: str | None, varies: bool
) -> list[tuple[int, int]]:
    """The keys of the builds at which each pair is compared. `transfer` runs no build, so it stands beside any."""
    if a is None or b is None:
        return _newest_shared(store, members)
    named = find_build(store, a).key, find_build(store, b).key
    free = [i for i, pair in enumerate(members) if varies and any(m and m.series.benchmark == "transfer" for m in pair)]
    found = dict(zip(free, _newest_shared(store, [members[i] for i in free]), strict=True)) if free else {}
    return [found.get(index, named) for index in range(len(members))]


def _newest_shared(store: Store, members: Sequence[_Members]) -> list[tuple[int, int]]:
    """Each pair's newest build. For a series with no partner, the newest that both sides ran on its machine."""
    every, found = builds_by_age(store), [_NOWHERE] * len(members)
    waiting = list(range(len(members)))
    for builds in (every[-_RECENT_BUILDS:], every):  # most pairs meet among the first, which saves reading the rest
        measured = measured_builds(store, {m.key for index in waiting for m in members[index] if m}, builds)
        bits = {index: [measured.get(m.key, 0) if m else 0 for m in members[index]] for index in waiting}
        machines = {index: m.series.machine for index in waiting for m in members[index] if m}
        ran: dict[str, tuple[int, int]] = defaultdict(lambda: (0, 0))
        for index, (a, b) in bits.items():
            ran[machines[index]] = ran[machines[index]][0] | a, ran[machines[index]][1] | b
        waiting = []
        for index, (a, b) in bits.items():
            both = ran[machines[index]][0] & ran[machines[index]][1]
            if builds is not every and not (a & b if all(members[index]) else both):
                waiting.append(index)
            elif shared := a & b or (a | b) & both or b:
                found[index] = builds[shared.bit_length() - 1]
    return [(key, key) for key in found]


def _on_shared_machines(pairs: Sequence[Pair], two_builds: bool) -> list[Pair]:
    """Leave out machines that only one side ran on. A build's crash stays, since its log may name no hardware."""
    shared = {a.series.machine for a, _ in pairs if a} & {b.series.machine for _, b in pairs if b}

    def belongs(a: Sample | None, b: Sample | None) -> bool:
        crash = (b and b.failures) or (a and a.failures and not a.series.device)
        return any(s and (not shared or s.series.machine in shared) for s in (a, b)) or (two_builds and bool(crash))

    return [pair for pair in pairs if belongs(*pair)]


def _comparable(pair: Pair, one_driver: bool) -> Pair:
    a, b = pair
    if not (a and b):
        return pair
    if a.processes is b.processes and a.series.policy == b.series.policy and len(a.processes) > 1:
        a, b = a._replace(processes=a.processes[::2]), b._replace(processes=b.processes[1::2])
    return like_for_like(a, b) if one_driver else (a, b)


def _usual_spreads(
    store: Store, pairs: Sequence[Pair], series: dict[int, Series], builds: Iterable[StoredBuild]
) -> dict[str, Spread]:
    lone = {s.series.id for a, b in pairs if a and b and len(a.processes) + len(b.processes) <= 4 for s in (a, b)}
    position = max((build.position for build in builds if build.position is not None), default=None)
    if not lone:
        return {}
    nearby = nearby_values(store, (key for key, s in series.items() if s.id in lone), position)
    return {series[key].id: spread for key, values in nearby.items() if (spread := usual_spread(values))}
