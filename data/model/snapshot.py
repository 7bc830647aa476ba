"""What the analysis of changes knows of the store: how it was at one moment."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from .changes import Change, Triage
from .mainline import StoredBuild
from .points import Points, RunDetails
from .runs import Environment
from .series import Series


class Batch(NamedTuple):
    """The runs of as many series as fit in memory. A family is the keys of series that are analysed together."""

    families: list[list[int]]
    points: Points  # in no order
    passes: dict[int, Points]  # by a family's first key, where it has failures that name no test or device


class Snapshot(NamedTuple):
    """Points and logs are too many to hold, so they are read as they are needed, from the runs of that moment."""

    token: str | None  # of the stored changes
    stamp: str  # names the revisions of all series
    series: dict[int, Series]
    builds: dict[int, StoredBuild]
    environments: dict[int, Environment]
    changes: list[Change]
    triage: dict[str, Triage]
    summaries: dict[int, str]  # the JSON of those that are still current
    stale: dict[int, str]  # the other series, each with the stamp for its new summary
    batches: Iterator[Batch]  # of the stale series
    run_details: Callable[[Sequence[int]], dict[int, RunDetails]]
