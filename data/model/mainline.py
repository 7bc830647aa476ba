"""Which reported builds are one build, and where each stands in history."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping
from itertools import accumulate
from typing import NamedTuple

from .runs import Build

FULL_HASH = 40


class StoredBuild(NamedTuple):
    key: int
    position: int | None  # on the mainline; it shifts as builds arrive, so never keep it
    build: Build


def merge_builds(reported: Mapping[int, Build]) -> dict[int, list[int]]:
    """Group the keys of the reports that are the same build, under the lowest key.

    A report with only a number joins the hash that has that number. If several have it, git's own report decides.
    """
    groups: list[list[int]] = []
    # Sorted, a hash comes just before the longer ones that begin with it.
    hashed = sorted((build.label or "", build.commit, key) for key, build in reported.items() if build.commit)
    for *_, key in hashed:
        if groups and reported[key].is_same(reported[groups[-1][-1]]):
            groups[-1].append(key)
        else:
            groups.append([key])

    numbered: dict[tuple[str | None, int | None], list[list[int]]] = defaultdict(list)
    for group in groups:
        build = combine([reported[key] for key in group])
        if build.number is not None:
            numbered[build.label, build.number].append(group)
    unhashed: dict[tuple[str | None, int | None], list[int]] = defaultdict(list)
    for key, build in reported.items():
        if not build.commit:
            unhashed[build.label, build.number].append(key)
    for name, keys in unhashed.items():
        candidates = numbered[name]
        candidates = [group for group in candidates if any(_from_git(reported[key]) for key in group)] or candidates
        if len(candidates) == 1:
            candidates[0].extend(keys)
        else:
            groups.append(keys)
    return {min(group): group for group in groups}


def combine(reports: list[Build]) -> Build:
    """All that is known of one build. The longest hash is believed first, since it came from git."""
    if len(reports) == 1:
        return reports[0]
    reports = sorted(reports, key=lambda build: -len(build.commit or ""))
    known = {
        name: value
        for build in reversed(reports)
        for name in Build.__struct_fields__
        if (value := getattr(build, name)) is not None
    }
    return Build(**known)


def positions(builds: Mapping[int, Build]) -> dict[int, int]:
    """The place of each build on the mainline. Variants have none, nor do builds with neither number nor date."""
    mainline = {key: build for key, build in builds.items() if build.label is None}
    numbered_by_git = {build.number for build in mainline.values() if _from_git(build)}
    dated = sorted((b.number, b.committed_at) for b in mainline.values() if b.number is not None and b.committed_at)
    latest = list(accumulate((date for _, date in dated), max))
    order: dict[int, tuple[int, bool, float, int]] = {}
    for key, build in mainline.items():
        date = build.committed_at.timestamp() if build.committed_at else 0.0
        if build.number is not None:
            # A branch has the same count as the mainline commit beside it: git says which one is the mainline's.
            if _from_git(build) or not build.commit or build.number not in numbered_by_git:
                order[key] = build.number, False, date, 0
        elif build.committed_at:
            before = bisect_right(latest, build.committed_at)
            order[key] = dated[before - 1][0] if before else -1, True, date, build.depth or 0
    return {key: position for position, key in enumerate(sorted(order, key=lambda key: (order[key], key)))}


def _from_git(build: Build) -> bool:
    return len(build.commit or "") >= FULL_HASH
