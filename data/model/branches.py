"""Builds that print a mainline's number, and are not the mainline's.

A build's number is its count of commits, so a branch or a fork prints one that the mainline has too.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec.structs import replace

from .mainline import FULL_HASH, combine, merge_builds
from .runs import Build

_NEARBY = 200  # numbers further apart may count the commits of two different projects
_CLOCK_ERROR = timedelta(days=2)


class Sightings(NamedTuple):
    """What the runs of one reported build show of it."""

    machines: set[str]
    company: int  # the most builds that were stored in one go with it: a history is usually the mainline's
    first_run: datetime | None


def label_branches(
    reported: Mapping[int, Build], sightings_of: Callable[[Sequence[int]], Mapping[int, Sightings]]
) -> dict[int, Build]:
    """The reports, with a label on those that are off the mainline, which makes them variants named by their hash.

    Of several hashes with one number, the mainline's is the one that git reported, or else the best attested. Where
    nothing decides, none is. Nor is a build that ran before git says that its number existed.
    """
    hashed = {key: build for key, build in reported.items() if build.commit and not build.label}
    numbers = [build.number for build in hashed.values() if build.number is not None]
    if len(set(numbers)) == len(numbers) and not any(build.committed_at for build in hashed.values()):
        return dict(reported)  # a long imported history, at a glance
    groups = merge_builds(hashed)
    builds = {key: combine([hashed[report] for report in reports]) for key, reports in groups.items()}
    from_git = {key for key, build in builds.items() if len(build.commit or "") >= FULL_HASH}
    rivals: dict[int, list[int]] = defaultdict(list)
    for key, build in builds.items():
        if build.number is not None:
            rivals[build.number].append(key)
    dates = {builds[key].number: builds[key].committed_at for key in from_git if builds[key].committed_at}
    doubted = {number: keys for number, keys in rivals.items() if (dates or len(keys) > 1) and set(keys) - from_git}
    if not doubted:
        return dict(reported)
    sightings = sightings_of([report for keys in doubted.values() for key in keys for report in groups[key]])

    labelled = dict(reported)
    for number, keys in doubted.items():
        earlier = (dates.get(other) for other in range(number, number - _NEARBY, -1))
        born = next(filter(None, earlier), None)
        standing = {}
        for key in keys:
            seen = [sightings[report] for report in groups[key] if report in sightings]
            if not (born and any(each.first_run and each.first_run + _CLOCK_ERROR < born for each in seen)):
                machines = {machine for each in seen for machine in each.machines}
                standing[key] = len(machines), max((each.company for each in seen), default=0)
        best = [key for key in standing if standing[key] == max(standing.values())]
        mainline = from_git.intersection(keys) or (best if len(best) == 1 else ())
        for key in set(keys).difference(mainline):
            labelled |= {report: replace(reported[report], label=builds[key].short_commit) for report in groups[key]}
    return labelled
