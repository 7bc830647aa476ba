"""Bring the stored records up to date with what was found. A record keeps its id, and no id is used twice."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from ...data.model.changes import Change, Event, with_triage
from ...data.model.record import digest
from ...data.model.snapshot import Snapshot
from .fleet import Fleet
from .thresholds import THRESHOLDS

_WITHDRAWN = "The results that are now in the store do not show it. These are its figures as they last stood."

Found = tuple[Change, str | None]  # with the id of the triaged record that it is known to continue


def updated_records(found: Sequence[Found], snapshot: Snapshot, fleet: Fleet) -> list[Change]:
    """Ids come from the evidence, so stores with the same runs agree. But an id that was once shown is kept."""
    continued = _continued(found, snapshot, fleet)
    taken = {id for old in snapshot.changes for id in old.ids}
    records = []
    for index, (change, _) in enumerate(found):
        ids, own = [id for old in continued[index] for id in old.ids], change.id
        while not ids and own in taken:
            own = own[0] + digest(own)[:6]
        # A released store can hold triage for an id that has no record. It must not pass to a change that has an id.
        if own not in taken and not (ids and own in snapshot.triage):
            taken.add(own)
            ids.append(own)
        records.append(replace(change, id=ids[0], aliases=tuple(ids[1:])))
    kept = {old.id for stored in continued.values() for old in stored}
    records += _withdrawn([old for old in snapshot.changes if old.id not in kept], snapshot)
    stored = {old.id: old for old in snapshot.changes}
    return [_with_events(record, stored.get(record.id), snapshot) for record in records]


def _withdrawn(records: list[Change], snapshot: Snapshot) -> Iterator[Change]:
    """A triaged one stays listed while any of its series has a run. Others stay only to hold their ids."""
    ids = {series.id for series in snapshot.series.values()} if records else set()
    for old in records:
        is_triaged = not snapshot.triage.keys().isdisjoint(old.ids)
        if is_triaged or any(shift.series.machine in snapshot.machines for shift in old.shifts):
            is_listed = is_triaged and any(shift.series.id in ids for shift in old.shifts)
            state = "recovered" if old.state == "recovered" else "dismissed"
            yield replace(old, state=state, evidence=(_WITHDRAWN,), spared=(), withdrawn=True, hidden=not is_listed)


def _with_events(new: Change, old: Change | None, snapshot: Snapshot) -> Change:
    state, events = with_triage(new, snapshot.triage).state, old.events if old else ()
    if old is None or with_triage(old, snapshot.triage).state != state:
        events = (*events, Event(datetime.now(UTC), state))
    return replace(new, events=events)


def _continued(found: Sequence[Found], snapshot: Snapshot, fleet: Fleet) -> dict[int, list[Change]]:
    """For the index of each change that was found, the stored changes that it continues, the best match first."""
    free = {old.id: old for old in snapshot.changes}
    continued: dict[int, list[Change]] = defaultdict(list)
    for index, (_, id) in enumerate(found):
        if id in free:
            continued[index].append(free.pop(id))

    by_series: dict[tuple[str, str], set[str]] = defaultdict(set)
    for old in free.values():
        if old.kind == "policy" or snapshot.triage.keys().isdisjoint(old.ids):
            for shift in old.shifts:
                by_series[old.kind, shift.series.id].add(old.id)

    matches = []
    for index, (new, _) in enumerate(found):
        for id in {id for shift in new.shifts for id in by_series[new.kind, shift.series.id]}:
            old = free[id]
            distance = _distance(old, new, fleet)
            if distance == 0 or (distance <= THRESHOLDS.id_slack and _are_of_one_size(old, new)):
                unlike = distance > 0, bool(old.flakes) != bool(new.flakes), id not in snapshot.triage, old.withdrawn
                matches.append((unlike, new.id not in old.ids, new.id != id, distance, index, id))

    # First each change continues one; then those left over lead to the change that took their place.
    for leftovers in (False, True):
        for *_, distance, index, id in sorted(matches):
            if id in free and (distance == 0 if leftovers else index not in continued):
                continued[index].append(free.pop(id))
    return continued


def _are_of_one_size(old: Change, new: Change) -> bool:
    olds = {shift.series.id: shift for shift in old.shifts}
    return any(shift.is_about(olds[shift.series.id]) for shift in new.shifts if shift.series.id in olds)


def _distance(old: Change, new: Change, fleet: Fleet) -> float:
    """How many builds lie between the two ranges: 0 if they overlap, and infinity if they cannot be one change."""
    if old.kind == "policy":
        return 0
    old_signature, new_signature = (change.failure and change.failure.signature for change in (old, new))
    if old.is_bad != new.is_bad or old_signature != new_signature or (old.flakes and not new.flakes):
        return math.inf
    was, now = fleet.locate(old), fleet.locate(new)
    if was is None or now is None:
        return 0 if new.id in old.ids else math.inf
    if new.flakes and was[1] >= now[0]:  # a flaky failure takes in every time that it was seen
        return 0
    return max(0, max(was[0], now[0]) - min(was[1], now[1])) // 2
