"""What is bisected: the figure or the failure that tells the two ends apart, and how to read it from a run."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median
from typing import NamedTuple

from ...analysis.stats.noise import from_repeats
from ...collectors.benchmarks.command import NO_FIGURE
from ...data.errors import VkwatchError
from ...data.model.runs import Failure, Measurement, Run, Subject
from ...data.model.value import build_value
from ...data.text import format_bytes, listed


class FigureKey(NamedTuple):
    """Identifies a figure across commits. A Subject cannot, since the settings that a program reports change."""

    benchmark: str
    test: str | None
    size_bytes: int | None
    occurrence: int = 0  # among the figures of one run that agree in the rest


@dataclass(frozen=True)
class FigureSymptom:
    key: FigureKey
    subject: Subject
    rising: bool

    @property
    def improvement(self) -> bool:
        return self.subject.better == ("higher" if self.rising else "lower")

    @property
    def name(self) -> str:
        test, size = self.subject.test, self.subject.size_bytes
        return f"{test} of {format_bytes(size)}" if size else test or ""

    def read(self, run: Run) -> float | None:
        return _values(run).get(self.key)

    def value(self, readings: Sequence[float]) -> float | None:
        return build_value(readings)

    def format(self, value: float | None) -> str:
        return "no result" if value is None else self.subject.measure.format(value)


@dataclass(frozen=True)
class FailureSymptom:
    failure: Failure
    subject: Subject
    improvement: bool = False  # the search is for the commit that ends the failure

    @property
    def name(self) -> str:
        return f"failure ({self.failure.signature})"

    def read(self, run: Run) -> float | None:
        """1 for a run that works, and 0 for one with this failure. Any other failure tells nothing."""
        if (failure := failure_in(run)) is None:
            return 1.0
        return 0.0 if failure.signature == self.failure.signature else None

    def value(self, readings: Sequence[float]) -> float | None:
        """The share of runs that fail."""
        return 1 - fmean(readings) if readings else None

    def format(self, value: float | None) -> str:
        return "no result" if value is None else f"{value:.0%} of runs"


Symptom = FigureSymptom | FailureSymptom


def failure_in(run: Run) -> Failure | None:
    """A command that exits with 0 has worked, even if it printed no figure."""
    return None if run.failure is None or run.failure.signature.startswith(NO_FIGURE) else run.failure


def is_skipped(run: Run) -> bool:
    """As by `git bisect skip`: the commit does not build, or the command exited with 125."""
    return run.failure is not None and run.failure.kind == "build"


def commonest_failure(runs: Sequence[Run], signature: str | None, improvement: bool = False) -> FailureSymptom | None:
    """Of the failures that have this text in their signature."""
    failed = [(failure, run) for run in runs if (failure := failure_in(run)) and not is_skipped(run)]
    counts = Counter(failure.signature for failure, _ in failed if (signature or "") in failure.signature)
    if not counts:
        return None
    failure, run = max(failed, key=lambda pair: counts[pair[0].signature])
    return FailureSymptom(failure, next(m.subject for m in run.measurements if m.value is None), improvement)


def moved_figures(old: Sequence[Run], new: Sequence[Run], name: str | None) -> list[FigureSymptom]:
    """The figure of that name. With no name, the one that moved most clearly, and then any placement that moved."""
    before, after = [*map(_values, old)], [*map(_values, new)]
    subjects = {key: measurement.subject for run in new for key, measurement in _by_key(run).items()}
    figures, clarity = [], {}  # how far each moved, in standard deviations with 1% added
    for key, subject in subjects.items():
        earlier, later = ([run[key] for run in runs if key in run] for runs in (before, after))
        if earlier and later:
            moved = median(later) - median(earlier)
            clarity[key] = abs(moved) / (from_repeats([earlier, later]).sigma + 0.01 * abs(median(earlier)) or 1.0)
            figures.append(FigureSymptom(key, subject, rising=moved > 0))
    clear = {key for key in clarity if clarity[key] > 2}
    # A clear loss comes before any gain.
    figures.sort(key=lambda one: (one.key in clear and not one.improvement, clarity[one.key]), reverse=True)
    if name and figures:
        exact = [figure for figure in figures if figure.subject.test == name]
        partial = [figure for figure in figures if name in f"{figure.subject.benchmark} {figure.subject.test}"]
        if not partial:
            tests = listed(sorted({figure.subject.test or "" for figure in figures}), word="or")
            raise VkwatchError(f"Nothing that was measured is called {name}. Choose from {tests}.")
        return (exact or partial)[:1]
    speeds = [figure for figure in figures if figure.subject.benchmark != "placement"]
    placements = [figure for figure in figures if figure.subject.benchmark == "placement" and figure.key in clear]
    return speeds[:1] + placements[:1]


def _by_key(run: Run) -> dict[FigureKey, Measurement]:
    seen: Counter[FigureKey] = Counter()
    found = {}
    for measurement in run.measurements:
        subject = measurement.subject
        # A command's test is named after its text, which changes with the value of a --setting.
        key = FigureKey(subject.benchmark, None if subject.benchmark == "command" else subject.test, subject.size_bytes)
        found[key._replace(occurrence=seen[key])] = measurement
        seen[key] += 1
    return found


def _values(run: Run) -> dict[FigureKey, float]:
    return {key: measurement.value for key, measurement in _by_key(run).items() if measurement.value is not None}
