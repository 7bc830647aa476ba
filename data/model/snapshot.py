"""What the analysis of changes knows of the store: how it was at one moment."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from .changes import Change, Triage
from .mainline import StoredBuild
from .points import Points, RunDetails, Visit
from .runs import Environment
from .series import Series

# The keys of series that are analysed together and, for each whose failures are unnamed, the series that it could be.
Family = tuple[list[int], dict[int, list[int]]]


class Batch(NamedTuple):
    """The runs of as many series as fit in memory."""

    families: list[list[int]]
    points: Points  # in no order
    passes: dict[int, Points]  # by the key of a series whose failures name no test or device


class Snapshot(NamedTuple):
    """Points and logs are too many to hold, so they are read as they are needed, from the runs of that moment."""

    token: str | None  # of the stored changes
    stamp: str  # names the revisions of all series
    series: dict[int, Series]  # of the many ops of profiles, only those that are stale, triaged or of note
    series_count: int
    machines: set[str]
    profiled: set[str]  # the machines that have profiles
    builds: dict[int, StoredBuild]
    environments: dict[int, Environment]
    changes: list[Change]  # hidden ones too
    triage: dict[str, list[Triage]]
    summaries: dict[int, str]  # the JSON of those that are still current
    stale: dict[int, str]  # the other series, each with the stamp for its new summary
    batches: Iterator[Batch]  # of the stale series
    run_details: Callable[[Sequence[int]], dict[int, RunDetails]]
    visits: Callable[[Collection[str]], dict[str, list[Visit]]]  # to each build, by these machines
