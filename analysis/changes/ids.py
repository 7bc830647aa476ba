"""Keep each change's id while new runs move its edges, add series to it, or show two changes to be one."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache

from msgspec.structs import replace

from ...data.model.changes import Change
from ...data.model.record import digest
from ...data.model.runs import Build
from ...data.model.snapshot import Snapshot
from .thresholds import THRESHOLDS


def with_lasting_ids(found: Sequence[Change], snapshot: Snapshot) -> list[Change]:
    """Ids come from the evidence, so stores with the same runs agree. But an id that was once shown is kept."""
    continued = _continued(found, snapshot)
    taken = {id for stored in continued.values() for old in stored for id in old.ids}
    changes = []
    for index, change in enumerate(found):
        ids, own = [id for old in continued[index] for id in old.ids], change.id
        while not ids and own in taken:
            own = own[0] + digest(own)[:6]
        if own not in taken:
            taken.add(own)
            ids.append(own)
        changes.append(replace(change, id=ids[0], aliases=tuple(ids[1:])))
    return changes


def _continued(found: Sequence[Change], snapshot: Snapshot) -> dict[int, list[Change]]:
    """For the index of each change that was found, the stored changes that it continues, the best match first."""
    mainline = {stored.build: stored.position for stored in snapshot.builds.values() if stored.position is not None}

    @cache
    def position(build: Build) -> int | None:
        if build in mainline:
            return mainline[build]
        # More has been learnt of the build since, such as its number.
        return next((place for other, place in mainline.items() if other.is_same(build)), None)

    by_series: dict[tuple[str, str], set[int]] = defaultdict(set)
    for old_index, old in enumerate(snapshot.changes):
        for shift in old.shifts:
            by_series[old.kind, shift.series.id].add(old_index)

    matches = []
    for index, new in enumerate(found):
        for old_index in {number for shift in new.shifts for number in by_series[new.kind, shift.series.id]}:
            old = snapshot.changes[old_index]
            if (distance := _distance(old, new, position)) <= THRESHOLDS.id_slack:
                rank = distance > 0, old.id not in snapshot.triage, new.id not in old.ids, new.id != old.id
                matches.append((rank, distance, index, old_index))

    continued: dict[int, list[Change]] = defaultdict(list)
    free = dict(enumerate(snapshot.changes))
    # First each change continues one; then those left over lead to the change that took their place.
    for leftovers in (False, True):
        for _, distance, index, old_index in sorted(matches):
            if old_index in free and (distance == 0 if leftovers else index not in continued):
                continued[index].append(free.pop(old_index))
    return continued


def _distance(old: Change, new: Change, position: Callable[[Build], int | None]) -> float:
    """How many builds lie between the two ranges: 0 if they overlap, and infinity if they cannot be one change."""
    if old.kind == "policy":
        return 0
    old_signature, new_signature = (change.failure and change.failure.signature for change in (old, new))
    if old.is_bad != new.is_bad or old_signature != new_signature or (old.flakes and not new.flakes):
        return math.inf
    old_start, new_start = (position(change.start or change.end) for change in (old, new))
    # A flaky failure takes in every time that it was seen.
    old_end, new_end = (position(c.recovered if c.flakes and c.recovered else c.end) for c in (old, new))
    if old_start is None or old_end is None or new_start is None or new_end is None:
        return 0 if new.id in old.ids else math.inf
    return max(0, min(max(old_start, new_start) + 1, max(old_end, new_end)) - min(old_end, new_end))
