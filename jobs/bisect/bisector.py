"""Bisect one range: find ends that can be measured, see which symptom tells them apart, and search for its step."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import filterfalse

from ...analysis.search.bisection import Search, inward
from ...analysis.search.thresholds import THRESHOLDS
from ...analysis.search.verdict import Guess
from ...collectors.benchmarks.llama_bench.flags import request_of
from ...collectors.builds.inputs import Inputs
from ...collectors.builds.official.archives import BadArchive
from ...collectors.builds.source import Revision
from ...data.errors import VkwatchError
from ...data.model.flags import SETTING_FLAGS
from ...data.model.profiles import PROFILE
from ...data.model.runs import Run
from ...data.model.series import Aliases, Topic, derive_series
from .by_op import search_by_op
from .findings import Ends, Finding, is_convincing
from .prior import prior_weights
from .profiles import SPEED, with_settings
from .ranges import CommitRange, Range
from .runs import RunLog
from .symptoms import (
    FailureSymptom,
    FigureSymptom,
    Focus,
    Symptom,
    commonest_failure,
    failure_in,
    is_skipped,
    moved_figures,
)

_RUN_COUNTS = range(1, THRESHOLDS.trusted_runs + 1)
_RUNS_TO_SEE_A_FLAKY_FAILURE = 30


class _NoRelease(Exception):
    """The number that was to be run has no release, so the search goes on in a range without it."""


@dataclass(frozen=True)
class Bisector:
    runs: RunLog
    focus: Focus
    on_guess: Callable[[Finding, range], None]  # with the likeliest of its candidates
    note: Callable[[str], None]
    on_compare: Callable[[Ends], None]
    bad_is_older: bool = False
    losses_only: bool = False

    def bisect(self, span: Range) -> list[Finding]:
        """The steps of the first symptom that proves to differ between the ends."""
        first, last = self.measurable_ends(span)
        doubtful: list[Finding] = []
        for symptom in self._symptoms(span, first, last):
            if not (self.losses_only and symptom.improvement):
                narrow, symptom = self._narrowed(span, symptom, first)
                if isinstance(symptom, FigureSymptom) and symptom.subject.measure.has_direction:
                    self.on_compare(Ends(self.runs, narrow, symptom, (first, last)))
                found = self.search_by_any_means(narrow, symptom, first, last)
                if is_convincing(found):
                    return found
                doubtful = doubtful or found
        return doubtful

    def search_by_any_means(self, span: Range, symptom: Symptom, first: int, last: int) -> list[Finding]:
        """By the op that explains a speed, if one does, and else by the symptom itself."""
        found = []
        if self.focus.by_op and isinstance(symptom, FigureSymptom) and symptom.subject.benchmark == SPEED:
            found = search_by_op(self.runs, self.search, span, symptom, first, last)
        return found or self.search(span, symptom, first, last)

    def search(self, span: Range, symptom: Symptom, first: int, last: int) -> list[Finding]:
        """The steps of one symptom. Commits that would build the same program share one build."""
        self.runs.at(span, first)  # a resumed range first drops its outdated runs
        if not isinstance(span, CommitRange):
            return self._search(span, symptom, first, last)
        inputs = self._inputs(span, first, last)
        while True:
            shared = self._sharing_builds(span, inputs)
            try:
                found = self._search(shared, symptom, *(shared.index(span.key(end)) or 0 for end in (first, last)))
            except _NoRelease:
                continue
            # The builds made on the way may show that a commit beside the step needed one of its own after all.
            inputs += self._inputs(span, first, last)
            joined = (commit for one in found for side in one.step.sides for commit in shared.groups[side][1:])
            if not any(inputs.include_any(commit.paths) for commit in joined):
                return found

    def figures(self, span: Range, first: int, last: int) -> list[FigureSymptom]:
        # A command has one figure, and test-backend-ops runs only the op's cases. There the op only steers.
        op = None if span.base.workload.bench in ("command", "ops") else self.focus.op
        return moved_figures(self.runs.at(span, first), self.runs.at(span, last), self.focus.figure, op)

    def comes_first(self, span: Range, failure: FailureSymptom, end: int) -> bool:
        """Whether a failure is bisected before any figure: it was asked for, or that end never passes."""
        return bool(self.focus.signature) or not any(self.runs.readings(span, failure, end))

    def _search(self, span: Range, symptom: Symptom, first: int, last: int) -> list[Finding]:
        weights, built, needs_builds = None, set(), False
        if isinstance(span, CommitRange):
            weights = prior_weights(self.runs, span, symptom, first, last, symptom.op or self.focus.op)
            built = {index for index in range(len(span)) if not span.point(index).needs_building}
            needs_builds = len(built) < len(span)
        is_failure = isinstance(symptom, FailureSymptom)

        def read(run: Run) -> float | None:
            """The search takes a failure to start at the step, so one that ends there is turned round."""
            reading = symptom.read(run)
            return 1 - reading if is_failure and symptom.improvement and reading is not None else reading

        def measure(index: int) -> float | None:
            """Another failure may be flaky, and one run of it should not put a commit out of reach."""
            if not _exists(span, index):
                for side in (range(index, first, -1), range(index, last)):  # learn the whole gap in one go
                    any(_exists(span, other) for other in side)
                raise _NoRelease
            for _ in _RUN_COUNTS:
                try:
                    run = self.runs.take(span, index, search.likely_next)
                except BadArchive as error:
                    self.note(f"{span.build(index).name} was passed over. {error}")
                    raise _NoRelease from None
                built.update(filter(None, (span.index(revision.key) for revision in self.runs.prepared_ahead)))
                if read(run) is not None or is_skipped(run) or (run.failure and run.failure.kind == "timeout"):
                    return read(run)
            return None

        def on_guess(guess: Guess) -> None:
            self.on_guess(Finding(self.runs, span, symptom, guess.step, guess.drifted), guess.likeliest)

        search = Search(
            measure,
            failures=is_failure,
            rising=isinstance(symptom, FigureSymptom) and symptom.rising,
            improvement=symptom.improvement,
            earlier=[(i, read(run)) for i, run in self.runs.within(span) if read(run) is not None or is_skipped(run)],
            prior=weights,
            built=built if needs_builds else (),
            build_cost=self.runs.build_cost if needs_builds else lambda: 1,
            on_guess=on_guess,
        )
        verdict = search.run(first, last)
        return [Finding(self.runs, span, symptom, step, verdict.drifted) for step in verdict.steps]

    def measurable_ends(self, span: Range) -> tuple[int, int]:
        """The outermost commits that can be judged. The bad end may fail, since that may be the symptom."""
        end = len(span) - 1

        def builds(index: int) -> bool:
            return _exists(span, index) and not is_skipped(self.runs.at(span, index, 1)[-1])

        def works(index: int) -> bool:
            return builds(index) and any(not failure_in(self.runs.at(span, index, n)[-1]) for n in _RUN_COUNTS)

        last = next(filter(builds, inward(end, 0)), None)
        if last is None:
            raise _unmeasurable("No build in the range can be measured", self.runs.at(span, end)[-1])
        if builds(0) and not works(0) and not works(last):
            old, new = (commonest_failure(self.runs.at(span, index), None) for index in (0, last))
            if old and new and old.name == new.name:
                raise _unmeasurable("Both ends fail in the same way", self.runs.at(span, last)[-1])
        first = next(filter(builds if self.bad_is_older else works, inward(0, last)), None)
        if first is None:
            first = next(filter(builds, inward(0, last)), None)
            if first is not None and not works(last) and (old := commonest_failure(self.runs.at(span, first), None)):
                what = f"No build that was tried works. The older end has a {old.name}, and the newer another"
                raise _unmeasurable(what, self.runs.at(span, last)[-1])
        if first is None:
            raise _unmeasurable("Only one build in the range can be measured", self.runs.at(span, 0)[-1])
        for wanted, used in ((span.build(0), span.build(first)), (span.build(end), span.build(last))):
            if wanted != used:
                self.note(f"{wanted.name} cannot be measured, so the search took {used.name} as that end.")
        return first, last

    def _symptoms(self, span: Range, first: int, last: int) -> Iterator[Symptom]:
        """Steady failures, then figures, then flaky failures. Each is chosen after the searches for those before it."""
        for count in _RUN_COUNTS:
            for index in (last, first) if count % 2 else (first, last):
                self.runs.at(span, index, count)

        def failure_at(end: int) -> FailureSymptom | None:
            return commonest_failure(self.runs.at(span, end), self.focus.signature, improvement=end == first)

        searched: list[tuple[int, str]] = []
        for end in (last, first):
            if (failure := failure_at(end)) and self.comes_first(span, failure, end):
                searched.append((end, failure.name))
                yield failure
        for figure in [] if self.focus.signature else self.figures(span, first, last):
            yield figure
            # The first few runs may have pointed the wrong way.
            for again in self.figures(span, first, last):
                if again.key == figure.key and again.rising != figure.rising:
                    yield again

        bad = first if self.bad_is_older else last
        while not failure_at(bad) and len(self.runs.at(span, bad)) < _RUNS_TO_SEE_A_FLAKY_FAILURE:
            self.runs.take(span, bad)
        for end in (last, first):
            if (failure := failure_at(end)) and (end, failure.name) not in searched:
                yield failure

    def _narrowed(self, span: Range, symptom: Symptom, index: int) -> tuple[Range, Symptom]:
        """Where a run has several tests, or sweeps a setting, go on with only the row that is bisected."""
        if isinstance(symptom, FailureSymptom) or not isinstance(span, CommitRange):
            return span, symptom
        run, subject = self.runs.at(span, index)[-1], symptom.subject
        alike = [m.subject for m in run.measurements if m.subject.benchmark == subject.benchmark and m.value]
        settings = subject.settings if subject.benchmark in (SPEED, PROFILE) else {}
        varied = {name for name in SETTING_FLAGS if len({one.settings.get(name) for one in alike}) > 1}
        swept = {name: value for name, value in settings.items() if name in varied}
        if len(alike) < 2 or (symptom.key.occurrence and not swept):
            return span, symptom
        series = derive_series([Topic(run.machine, run.policy.name, subject)], Aliases())
        workload = span.base.benchmark.module.narrow(span.base.workload, series)
        # That has narrowed the user's own sweeps. A real model also runs with flash attention and without, unasked.
        unasked = {name: value for name, value in swept.items() if request_of(workload).values.get(name) != [value]}
        narrow = with_settings(replace(span, base=replace(span.base, workload=workload)), unasked)
        return narrow, replace(symptom, key=symptom.key._replace(occurrence=0), swept=swept)

    def _inputs(self, span: CommitRange, *ends: int) -> Inputs:
        indices = {*ends, *(index for index, _ in self.runs.within(span))}
        return sum((span.base.source.inputs(span.measured[i], span.base.benchmark.target) for i in indices), Inputs())

    def _sharing_builds(self, span: CommitRange, inputs: Inputs) -> CommitRange:
        """Join each commit that changes none of the program's inputs to the group before it, and leave out gaps."""
        groups: list[list[Revision]] = []
        for commit in filterfalse(span.base.source.is_known_gap, span.measured):
            if groups and not inputs.include_any(commit.paths):
                groups[-1].append(commit)
            else:
                groups.append([commit])
        measured = {span.measured[index] for index, run in self.runs.within(span) if not is_skipped(run)}

        def preference(revision: Revision) -> tuple[bool, bool]:
            return revision in measured, not replace(span.base, revision=revision).needs_building

        return CommitRange(span.base, groups, [max(group, key=preference) for group in groups])


def _exists(span: Range, index: int) -> bool:
    return span.base.source.exists(span.point(index).revision)


def _unmeasurable(what: str, run: Run) -> VkwatchError:
    assert run.failure
    tail = "\n".join(run.failure.log.splitlines()[-8:])
    return VkwatchError(f"{what}: {run.failure.signature}.\n{tail}".rstrip())
