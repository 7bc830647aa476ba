"""The runs of one series at one build, which is what a comparison sets side by side."""

from collections.abc import Iterable
from typing import NamedTuple

from .runs import Build, Failure
from .series import Series
from .value import build_value

Facts = frozenset[tuple[str, str]]
Cell = tuple[int, int]  # the keys of a series and a build
MOST_RUNS = 100  # that are read of a cell with no build, such as a transfer's, which gathers a run every night


class Process(NamedTuple):
    """What one run found for one series."""

    figures: list[float]  # several if the run repeats the test, and none if it failed
    stddev: float | None
    failure: Failure | None  # the run's, which may have come after this test
    facts: Facts
    simulated: bool
    order: float  # when it started, or else its place in the store
    control: bool = False
    per_layer: float | None = None  # of a profile; see profiles.py


def valid_figures(reported: Iterable[float | None], failure: Failure | None) -> list[float]:
    """A run whose output is wrong may be fast for that very reason, so none of its figures counts."""
    is_wrong = failure and failure.kind == "wrong_output"
    return [] if is_wrong else [figure for figure in reported if figure is not None]


class Sample:
    """One series at one build. Its controls are kept apart, and are no part of its value."""

    def __init__(self, series: Series, build: Build, runs: Iterable[Process], set_aside: int = 0) -> None:
        self.series, self.build, self.runs = series, build, list(runs)
        self.set_aside = set_aside  # how many more runs it has, in environments that are not being compared
        self.processes = [run for run in self.runs if not run.control]  # oldest first
        self.controls = [run for run in self.runs if run.control]
        self.value = build_value(figure for run in self.processes for figure in run.figures)
        self.values = [value for run in self.processes if (value := build_value(run.figures)) is not None]
        self.failures = [run.failure for run in self.processes if run.failure and not run.figures]


class Bandwidth(NamedTuple):
    """The newest figure of a `transfer` series, and the memory that it is of."""

    series: Series
    value: float
    memory: str | None
    policies: tuple[str, ...]  # those that land in this memory at this size
