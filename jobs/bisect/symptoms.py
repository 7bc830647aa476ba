"""What is bisected: the figure or the failure that tells the two ends apart, and how to read it from a run."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean, median
from typing import NamedTuple

from ...analysis.profile.names import parse_op
from ...analysis.stats.noise import from_repeats
from ...collectors.benchmarks import SERIES_NAMES
from ...collectors.benchmarks.command import NO_FIGURE
from ...data.errors import VkwatchError
from ...data.model.cases import short_case
from ...data.model.flags import setting_words
from ...data.model.profiles import PROFILE
from ...data.model.runs import Failure, Run, Subject
from ...data.model.value import build_value
from ...data.text import format_bytes, listed

_CLEAR = 2  # see FigureSymptom.clarity


class Focus(NamedTuple):
    """What the user asked to bisect. By default, it is whatever differs most between the ends."""

    figure: str | None = None  # the name of the only figure to bisect
    signature: str | None = None  # part of the signature of the only failure to bisect
    op: str | None = None  # part of the name of the only op to bisect
    by_op: bool = True  # whether an op that explains a speed may be bisected in its place


class FigureKey(NamedTuple):
    """Identifies a figure across commits. A Subject cannot, since the settings that a program reports change."""

    benchmark: str
    test: str | None
    size_bytes: int | None = None
    op: str | None = None  # an op's whole name, or a kernel's for all of its shapes together
    occurrence: int = 0  # among the figures of one run that agree in the rest


class Figure(NamedTuple):
    subject: Subject  # for a kernel, that of its slowest shape
    value: float  # for a profile, in microseconds a graph, which a fusion of some calls does not distort


@dataclass(frozen=True)
class FigureSymptom:
    key: FigureKey
    subject: Subject
    rising: bool
    moved: float = 0  # between the ends, in the figure's unit
    clarity: float = 0  # the same in standard deviations, with 1% added to those
    swept: Mapping[str, str] = field(default_factory=dict)  # the settings that tell its row from others of the test

    @property
    def is_clear(self) -> bool:
        return self.clarity > _CLEAR

    @property
    def priority(self) -> tuple[bool, float]:
        """A clear loss comes before any gain. Of the ops that clearly moved, the one that cost most comes first."""
        size = _CLEAR + abs(self.moved) if self.is_clear and self.key.op else self.clarity
        return self.is_clear and not self.improvement, size

    @property
    def improvement(self) -> bool:
        return self.subject.better == ("higher" if self.rising else "lower")

    @property
    def name(self) -> str:
        return " with ".join(filter(None, (self._figure_name, " ".join(setting_words(self.swept)))))

    @property
    def _figure_name(self) -> str:
        test, size = self.subject.test, self.subject.size_bytes
        if self.key.op:
            return f"{self.key.op} in {test}" if self.key.benchmark == PROFILE else self.key.op
        if case := self.op:
            return short_case(case)
        return f"{test} of {format_bytes(size)}" if size else test or ""

    @property
    def op(self) -> str | None:
        """What is timed, if that is one op: a line of a profile, or a case of test-backend-ops."""
        return self.subject.test if SERIES_NAMES.get(self.subject.benchmark) == "ops" else self.subject.op

    def read(self, run: Run) -> float | None:
        figure = figures_of(run).get(self.key)
        return figure.value if figure else None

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

    @property
    def op(self) -> str | None:
        return self.subject.op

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


def moved_figures(
    old: Sequence[Run], new: Sequence[Run], name: str | None, op: str | None = None
) -> list[FigureSymptom]:
    """The figure of that name and op. With neither, the one that moved most clearly, then any placement that moved."""
    before, after = [*map(figures_of, old)], [*map(figures_of, new)]
    figures = []
    for key, subject in {key: figure.subject for run in after for key, figure in run.items()}.items():
        earlier, later = ([run[key].value for run in runs if key in run] for runs in (before, after))
        if earlier and later:
            moved = median(later) - median(earlier)
            clarity = abs(moved) / (from_repeats([earlier, later]).sigma + 0.01 * abs(median(earlier)) or 1.0)
            figures.append(FigureSymptom(key, subject, moved > 0, moved, clarity))
    figures.sort(key=lambda figure: figure.priority, reverse=True)
    if op and figures:
        figures = _of_op(figures, op)
    if name and figures:
        exact = [figure for figure in figures if figure.subject.test == name]
        partial = [figure for figure in figures if name in f"{figure.subject.benchmark} {figure.subject.test}"]
        if not partial:
            tests = listed(sorted({figure.subject.test or "" for figure in figures}), word="or")
            raise VkwatchError(f"Nothing that was measured is called {name}. Choose from {tests}.")
        return (exact or partial)[:1]
    speeds = [figure for figure in figures if figure.subject.benchmark != "placement"]
    placements = [one for one in figures if one.subject.benchmark == "placement" and one.is_clear]
    return speeds[:1] + placements[:1]


def figures_of(run: Run) -> dict[FigureKey, Figure]:
    seen: Counter[FigureKey] = Counter()
    found, kernels = {}, defaultdict(list)
    for measurement in run.measurements:
        subject = measurement.subject
        # A command's test is named after its text, which changes with the value of a --setting.
        test = None if subject.benchmark == "command" else subject.test
        first = FigureKey(subject.benchmark, test, subject.size_bytes, subject.op)
        key = first._replace(occurrence=seen[first])
        seen[first] += 1
        if measurement.value is not None:
            found[key] = Figure(subject, measurement.value * (subject.calls or 1))
            if subject.op and subject.benchmark == PROFILE:
                kernels[key._replace(op=parse_op(subject.op).kernel)].append(found[key])
    for key, shapes in kernels.items():
        found[key] = Figure(max(shapes, key=lambda shape: shape.value).subject, sum(shape.value for shape in shapes))
    return found


def _of_op(figures: Sequence[FigureSymptom], text: str) -> list[FigureSymptom]:
    exact = [figure for figure in figures if (figure.key.op or "").lower() == text.lower()]
    partial = [figure for figure in figures if text.lower() in (figure.key.op or "").lower()]
    if not partial:
        names = sorted({parse_op(figure.key.op).op for figure in figures if figure.key.op})
        choice = f"Choose from {listed(names, word='or')}." if names else "Ops are timed by --bench profile and ops."
        raise VkwatchError(f"No op that both ends ran has {text} in its name. {choice}")
    return exact or partial
