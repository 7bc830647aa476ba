"""What to bisect: which figure or which failure tells the two ends apart, and how to read it from a run."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median, pstdev

from ...collectors.benchmarks.command import NO_FIGURE
from ...data.errors import VkwatchError
from ...data.model.runs import Failure, Run, Subject

Key = tuple[str, str | None, int | None, int]  # benchmark, test, size, and which of those in a run


@dataclass(frozen=True)
class Figure:
    key: Key
    subject: Subject
    rising: bool

    @property
    def improvement(self) -> bool:
        return self.subject.better == ("higher" if self.rising else "lower")

    def read(self, run: Run) -> float | None:
        return _figures(run).get(self.key, (None, None))[1]


@dataclass(frozen=True)
class Fault:
    """Reads 1 for a run that works and 0 for one with this failure. Any other failure tells nothing."""

    failure: Failure
    subject: Subject
    rising: bool = False  # the search is for the commit that ends it

    @property
    def improvement(self) -> bool:
        return self.rising

    def read(self, run: Run) -> float | None:
        if (failure := failure_in(run)) is None:
            return 1.0
        return 0.0 if failure.signature == self.failure.signature else None


Question = Figure | Fault


def failure_in(run: Run) -> Failure | None:
    """A command that exits with 0 has worked, even if it printed no figure."""
    return None if run.failure is None or run.failure.signature.startswith(NO_FIGURE) else run.failure


def is_skipped(run: Run) -> bool:
    return run.failure is not None and run.failure.kind == "build"


def commonest_fault(runs: Sequence[Run], signature: str | None, *, rising: bool = False) -> Fault | None:
    failed = [(failure, run) for run in runs if (failure := failure_in(run)) and not is_skipped(run)]
    counts = Counter(failure.signature for failure, _ in failed if (signature or "") in failure.signature)
    if not counts:
        return None
    failure, run = max(failed, key=lambda pair: counts[pair[0].signature])
    return Fault(failure, next(m.subject for m in run.measurements if m.value is None), rising)


def telling_figures(old: Sequence[Run], new: Sequence[Run], track: str | None) -> list[Figure]:
    """The figure that best tells the ends apart, with a clear loss before any gain; then any placement that moved."""
    before, after = _by_key(old), _by_key(new)
    ranked = []
    for key in (key for key in after if key in before):
        (subject, earlier), (_, later) = before[key], after[key]
        moved = median(later) - median(earlier)
        noise = (pstdev(earlier) + pstdev(later)) / 2 + 0.01 * abs(median(earlier)) or 1.0
        figure, clarity = Figure(key, subject, moved > 0), abs(moved) / noise
        ranked.append(((clarity > 2 and not figure.improvement, clarity), figure))
    ranked.sort(key=lambda pair: pair[0], reverse=True)
    if track and ranked:
        tests = {figure.subject.test or "": figure for _, figure in reversed(ranked)}
        matches = [figure for _, figure in ranked if track in f"{figure.subject.benchmark} {figure.subject.test}"]
        if not matches:
            raise VkwatchError(f"Nothing that was measured is called {track}. Choose from {', '.join(sorted(tests))}.")
        return [tests.get(track, matches[0])]
    speeds = [figure for _, figure in ranked if figure.subject.benchmark != "placement"]
    places = [figure for (_, clarity), figure in ranked if figure.subject.benchmark == "placement" and clarity > 2]
    return speeds[:1] + places[:1]


def _figures(run: Run) -> dict[Key, tuple[Subject, float | None]]:
    """Subjects cannot serve as keys: the settings that a program reports change between commits."""
    seen: Counter[tuple[str, str | None, int | None]] = Counter()
    found = {}
    for measurement in run.measurements:
        subject = measurement.subject
        # The name of a command that takes a setting changes with the value.
        kind = subject.benchmark, None if subject.benchmark == "command" else subject.test, subject.size_bytes
        found[*kind, seen[kind]] = subject, measurement.value
        seen[kind] += 1
    return found


def _by_key(runs: Sequence[Run]) -> dict[Key, tuple[Subject, list[float]]]:
    found: dict[Key, tuple[Subject, list[float]]] = {}
    for run in runs:
        for key, (subject, value) in _figures(run).items():
            if value is not None:
                found.setdefault(key, (subject, []))[1].append(value)
    return found
