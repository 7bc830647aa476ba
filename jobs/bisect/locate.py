"""Find the steps along one line: survey its ends, settle what differs, and search for where it changes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean, median

import numpy as np

from ...analysis.search.bisection import Search, Step, inward
from ...analysis.search.choice import dividing
from ...analysis.search.models import TRUSTED_RUNS
from ...collectors.benchmarks import find_benchmark
from ...collectors.builds.inputs import Inputs
from ...collectors.builds.source import Revision
from ...data.errors import VkwatchError
from ...data.model.runs import Run
from ...data.model.series import Aliases, Topic, derive_series
from .lines import Commits
from .prior import prior, suspects
from .questions import Fault, Figure, Question, commonest_fault, failure_in, is_skipped, telling_figures
from .runs import Ledger, Track

_RUNS_TO_SEE_A_FLAKE = 30


@dataclass(frozen=True)
class Finding:
    track: Track
    question: Question
    step: Step
    drifted: bool = False

    @property
    def sides(self) -> tuple[int, int]:
        return self.step.last_good, self.step.known_bad


@dataclass(frozen=True, kw_only=True)
class Aim:
    track: str | None = None  # the figure's name
    signature: str | None = None  # part of the failure's
    bad_is_older: bool = False
    losses_only: bool = False


def is_firm(found: list[Finding]) -> bool:
    return any(finding.step.confidence > 0.5 for finding in found)


class Locator:
    def __init__(self, ledger: Ledger, watch: Callable[[Finding], None], note: Callable[[str], None]) -> None:
        self.ledger, self._watch, self._note = ledger, watch, note

    def locate(self, track: Track, aim: Aim) -> list[Finding]:
        """The steps in the first thing that proves to differ between the ends."""
        self._build_ends(track, aim)
        first, last = self._ends(track, aim)
        doubtful: list[Finding] = []
        for question in self._questions(track, first, last, aim):
            if not (aim.losses_only and question.improvement):
                narrowed = self._narrowed(track, question, last)
                if is_firm(found := self.search(*narrowed, first, last)):
                    return found
                doubtful = doubtful or found
        return doubtful

    def search(self, track: Track, question: Question, first: int, last: int) -> list[Finding]:
        self.ledger.at(track, first)
        if not isinstance(commits := track.line, Commits):
            return self._search(track, question, first, last)
        inputs = self._inputs(track, first, last)
        while True:
            line = self._sharing_builds(track, commits, inputs)
            ends = (line.place(commits.name(end)) or 0 for end in (first, last))
            found = self._search(replace(track, line=line), question, *ends)
            # The builds made on the way may show that a commit beside the step needed one of its own after all.
            inputs |= self._inputs(track, first, last)
            joined = (revision for finding in found for side in finding.sides for revision in line.groups[side][1:])
            if not any(inputs.include_any(revision.paths) for revision in joined):
                return found

    def _search(self, track: Track, question: Question, first: int, last: int) -> list[Finding]:
        weights, ready = None, []
        if isinstance(line := track.line, Commits):
            before, after = (self.values(track, question, place, 1) for place in (first, last))
            weights = prior(self.ledger, track, line, question, before, after)
            ready = [place for place in range(len(line)) if self.ledger.is_built(track, place)]
        all_ready = not isinstance(line, Commits) or len(ready) == len(line)
        is_fault = isinstance(question, Fault)

        def value(run: Run) -> float | None:
            reading = question.read(run)
            return 1 - reading if is_fault and question.rising and reading is not None else reading

        def measure(place: int) -> float | None:
            """Another failure may be flaky, and one run of it should not put a commit out of reach."""
            for _ in range(TRUSTED_RUNS):
                run = self.ledger.take(track, place)
                if value(run) is not None or is_skipped(run) or (run.failure and run.failure.kind == "timeout"):
                    return value(run)
            return None

        known = [(place, run) for place, run in self.ledger.along(track) if value(run) is not None or is_skipped(run)]
        verdict = Search(
            measure, failures=is_fault, rising=question.rising and not is_fault, improvement=question.improvement,
            known=[(place, value(run)) for place, run in known], prior=weights, ready=() if all_ready else ready,
            build_cost=(lambda: 1) if all_ready else self.ledger.build_cost,
            build_together=partial(self.ledger.build_together, track),
            watch=lambda step: self._watch(Finding(track, question, step)),
        ).run(first, last)  # fmt: skip
        return [Finding(track, question, step, verdict.drifted) for step in verdict.steps]

    def level(self, finding: Finding, place: int) -> float | None:
        """The median figure, or the share of runs that fail. Where the machine drifted, of the last runs alone."""
        values = self.values(finding.track, finding.question, place)[-2 if finding.drifted else 0 :]
        return _level(finding.question, values) if values else None

    def values(self, track: Track, question: Question, place: int, at_least: int = 0) -> list[float]:
        return [value for run in self.ledger.at(track, place, at_least) if (value := question.read(run)) is not None]

    def survey(self, track: Track, place: int) -> list[Run]:
        """Enough runs for a first idea of a place."""
        runs = self.ledger.at(track, place, 1)
        return runs if is_skipped(runs[-1]) else self.ledger.at(track, place, TRUSTED_RUNS)

    def _build_ends(self, track: Track, aim: Aim) -> None:
        """Side by side, and where there is room, with the first commits that the search is likely to want."""

        def wanted(line: Commits) -> Iterator[int]:
            yield from ends
            if not any(self.ledger.is_built(track, place) for place in range(1, len(line) - 1)):
                weights = np.array([0, *suspects(track, line, aim.signature)[1:]])
                yield from dividing(weights.cumsum() / weights.sum(), ())

        ends = len(track.line) - 1, 0
        if isinstance(track.line, Commits) and not all(self.ledger.is_built(track, end) for end in ends):
            self.ledger.build_together(track, wanted(track.line))

    def _ends(self, track: Track, aim: Aim) -> tuple[int, int]:
        """The outermost places that can be judged. The bad end may fail, since that may be what is sought."""
        end = len(track.line) - 1

        def builds(place: int) -> bool:
            return not is_skipped(self.ledger.at(track, place, 1)[-1])

        def works(place: int) -> bool:
            return builds(place) and any(not failure_in(self.ledger.at(track, place, n)[-1]) for n in (1, 2, 3))

        last = next(filter(builds, inward(end, 0)), None)
        if last is None:
            raise _unmeasurable("No build in the range can be measured", self.ledger.at(track, end)[-1])
        if builds(0) and not works(0) and not works(last):
            old, new = (commonest_fault(self.ledger.at(track, place), None) for place in (0, last))
            if old and new and old.failure.signature == new.failure.signature:
                raise _unmeasurable("Both ends fail in the same way", self.ledger.at(track, last)[-1])
        first = next(filter(builds if aim.bad_is_older else works, inward(0, last)), None)
        if first is None and (first := next(filter(builds, inward(0, last)), None)) is None:
            raise _unmeasurable("Only one build in the range can be measured", self.ledger.at(track, 0)[-1])
        for wanted, used in ((0, first), (end, last)):
            if wanted != used:
                names = track.line.build(wanted).name, track.line.build(used).name
                self._note("{} cannot be measured, so the search took {} as that end.".format(*names))
        return first, last

    def _questions(self, track: Track, first: int, last: int, aim: Aim) -> Iterator[Question]:
        """Each is asked only if those before it came to nothing, and so after all their runs."""
        for count in range(1, TRUSTED_RUNS + 1):
            for place in (last, first) if count % 2 else (first, last):
                self.ledger.at(track, place, count)

        def fault_at(place: int) -> Fault | None:
            return commonest_fault(self.ledger.at(track, place), aim.signature, rising=place == first)

        def figures() -> list[Figure]:
            return telling_figures(self.ledger.at(track, first), self.ledger.at(track, last), aim.track)

        asked: list[tuple[str, bool]] = []
        for place in (last, first):
            if (fault := fault_at(place)) and (aim.signature or not any(self.values(track, fault, place))):
                asked.append((fault.failure.signature, fault.rising))
                yield fault
        for figure in [] if aim.signature else figures():
            yield figure
            # The first few runs may have pointed the wrong way.
            yield from (again for again in figures() if again.key == figure.key and again.rising != figure.rising)

        suspect = first if aim.bad_is_older else last
        while not fault_at(suspect) and len(self.ledger.at(track, suspect)) < _RUNS_TO_SEE_A_FLAKE:
            self.ledger.take(track, suspect)
        for place in (last, first):
            if (fault := fault_at(place)) and (fault.failure.signature, fault.rising) not in asked:
                yield fault

    def _narrowed(self, track: Track, question: Question, place: int) -> tuple[Track, Question]:
        """Where a run measures several things, go on with only the one that is bisected."""
        run, workload = self.ledger.at(track, place)[-1], track.base.workload
        alike = [m for m in run.measurements if m.subject.benchmark == question.subject.benchmark]
        if isinstance(question, Fault) or len(alike) < 2 or not isinstance(track.line, Commits):
            return track, question
        series = derive_series([Topic(run.machine, run.policy.name, question.subject)], Aliases())
        narrow = find_benchmark(workload.bench).module.narrow(workload, series)
        if narrow == workload or question.key[-1]:
            return track, question
        return replace(track, base=replace(track.base, workload=narrow)), question

    def _inputs(self, track: Track, *ends: int) -> Inputs:
        built = [track.point(place).revision for place in {*ends, *(place for place, _ in self.ledger.along(track))}]
        return track.base.source.inputs(built, track.target)

    def _sharing_builds(self, track: Track, line: Commits, inputs: Inputs) -> Commits:
        measured = {line.measured[place] for place, run in self.ledger.along(track) if not is_skipped(run)}

        def cheapness(revision: Revision) -> tuple[bool, bool]:
            return revision in measured, self.ledger.measurer.is_cached(replace(track.base, revision=revision))

        return line.sharing_builds(inputs, cheapness)


def _level(question: Question, values: list[float]) -> float:
    return 1 - fmean(values) if isinstance(question, Fault) else median(values)


def _unmeasurable(what: str, run: Run) -> VkwatchError:
    assert run.failure
    tail = "\n".join(run.failure.log.splitlines()[-8:])
    return VkwatchError(f"{what}: {run.failure.signature}.\n{tail}".rstrip())
