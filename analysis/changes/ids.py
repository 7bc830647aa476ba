"""Keep each change's id while new runs move its edges, add series to it, or show two changes to be one."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from msgspec.structs import replace

from ...data.model.changes import Change
from ...data.model.mainline import StoredBuild
from ...data.model.record import digest
from ...data.model.runs import Build

_SLACK = 2  # builds by which more data can move a step that noise had blurred


def with_lasting_ids(
    found: Sequence[Change], earlier: Sequence[Change], builds: Iterable[StoredBuild], triaged: Collection[str]
) -> list[Change]:
    """Ids come from the evidence, so stores with the same runs agree. But an id that was once shown is kept."""
    positions = {name: position for _, position, build in builds if position is not None for name in _names(build)}
    by_series: dict[tuple[str, str], list[int]] = defaultdict(list)
    for index, old in enumerate(earlier):
        for shift in old.shifts:
            by_series[old.kind, shift.series.id].append(index)

    claims = []
    for order, new in enumerate(found):
        for index in {index for shift in new.shifts for index in by_series[new.kind, shift.series.id]}:
            old = earlier[index]
            if (distance := _distance(old, new, positions)) <= _SLACK:
                known = new.id in (old.id, *old.aliases)
                claims.append(
                    (distance > 0, old.id not in triaged, not known, old.id != new.id, distance, order, index)
                )
    heirs: dict[int, list[str]] = defaultdict(list)
    claimed: set[int] = set()
    # First each change takes one id; then those left over lead to the change that took their place.
    for leftovers in (False, True):
        for near, *_, order, index in sorted(claims):
            if index not in claimed and (not near if leftovers else order not in heirs):
                claimed.add(index)
                heirs[order] += earlier[index].id, *earlier[index].aliases

    taken = {name for names in heirs.values() for name in names}
    changes = []
    for order, change in enumerate(found):
        names, name = heirs.get(order, []), change.id
        while not names and name in taken:
            name = name[0] + digest(name)[:6]
        if name not in taken:
            taken.add(name)
            names = [*names, name]
        changes.append(replace(change, id=names[0], aliases=tuple(names[1:])))
    return changes


def _distance(old: Change, new: Change, positions: Mapping[str, int]) -> int:
    """How many builds lie between the two ranges, where 0 is an overlap; or more than any slack."""
    if old.kind == "policy":
        return 0
    if _sort(old) != _sort(new) or (old.flakes and not new.flakes):
        return _SLACK + 1
    ranges = [(_position(c.start or c.end, positions), _position(_last(c), positions)) for c in (old, new)]
    (old_start, old_end), (new_start, new_end) = ranges
    if old_start is None or old_end is None or new_start is None or new_end is None:
        return 0 if new.id in (old.id, *old.aliases) else _SLACK + 1
    return max(0, min(max(old_start, new_start) + 1, max(old_end, new_end)) - min(old_end, new_end))


def _last(change: Change) -> Build:
    """A flaky failure takes in every time that it was seen."""
    return change.recovered if change.flakes and change.recovered else change.end


def _sort(change: Change) -> tuple[bool, str | None]:
    return change.is_bad, change.failure and change.failure.signature


def _position(build: Build, positions: Mapping[str, int]) -> int | None:
    return next((positions[name] for name in _names(build) if name in positions), None)


def _names(build: Build) -> list[str]:
    """A build that was known by its hash alone is named by its number once that is known."""
    return [build.name, build.commit[:7]] if build.commit else [build.name]
