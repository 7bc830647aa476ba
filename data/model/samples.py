"""The runs of one series at one build, which is what a comparison sets side by side."""

from typing import NamedTuple

from .runs import Build, Failure
from .series import Series

Facts = frozenset[tuple[str, str]]


class Process(NamedTuple):
    """What one run found for one series."""

    value: float | None
    stddev: float | None = None
    failure: Failure | None = None
    facts: Facts = frozenset()
    simulated: bool = False
    order: float = 0  # when it started, or else its place in the store


class Sample(NamedTuple):
    """One series at one build."""

    series: Series
    build: Build
    processes: tuple[Process, ...]  # oldest first

    @property
    def values(self) -> list[float]:
        return [process.value for process in self.processes if process.value is not None]

    @property
    def failures(self) -> list[Failure]:
        return [process.failure for process in self.processes if process.failure]


class Bandwidth(NamedTuple):
    """The newest figure of a `transfer` series, and the memory that it is of."""

    series: Series
    value: float
    memory: str | None
    policies: tuple[str, ...]  # those that land in this memory at this size
