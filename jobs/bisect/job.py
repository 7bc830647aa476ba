"""Carry out a request to bisect, and keep its stored record current."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import count

from msgspec import structs

from ...analysis.profile.text import ops_json
from ...collectors.benchmarks.trial import Unsupported
from ...collectors.benchmarks.workload import Workload
from ...collectors.builds.source import BuildSource, Revision
from ...data.errors import VkwatchError
from ...data.model.bisections import Bisection, Culprit
from ...data.model.record import digest
from ...data.store.bisections import list_bisections, save_bisection
from ...data.text import counted
from ..measure.measurer import Measurer
from ..measure.points import Point
from .bisector import Bisector
from .checks import on_the_wrong_side, try_workarounds
from .findings import Ends, Finding, is_convincing
from .history import clearest_model, ordered, search_history, search_with_flash_attention, step_back
from .ranges import CommitRange, SettingRange
from .report import (
    bug_report,
    build_name,
    figures_at,
    known_so_far,
    no_difference,
    outcome,
    progress,
    time_went,
    verdict,
    what_to_try_next,
)
from .runs import RunLog
from .symptoms import FailureSymptom, Focus

FURTHEST = 1024  # commits to step back
_SAVE_SECONDS = 2


@dataclass(frozen=True, kw_only=True)
class Request:
    point: Point  # at the bad revision
    is_latest: bool = False  # whether that is the newest release, which was not asked for by its number
    suite: Sequence[Workload] = ()  # to choose the clearest from, in place of the point's own workload
    good: Revision | None = None
    setting: SettingRange | None = None  # to search in place of revisions
    releases: BuildSource | None = None  # ready-made binaries that can narrow a repository's range
    focus: Focus = field(default_factory=Focus)
    furthest: int = FURTHEST
    workarounds: bool = True
    check_workarounds: bool = True  # whether their output is checked, even where the search's is not
    change: str | None = None  # the id of the change to explain
    invocation: str | None = None  # for the report
    seconds: float = math.inf  # by which it stops, to be resumed


class _BudgetSpent(Exception):
    """Not tune's `OutOfTime`, which the search for workarounds catches when its own time is up."""


def bisect(
    measurer: Measurer, request: Request, *, fresh: bool = False, show: Callable[[Bisection], None] = lambda _: None
) -> Bisection:
    """Resumes the same request where it was left unfinished. `show` is called before each run."""
    if not request.setting and not request.point.benchmark.uses_build:
        raise VkwatchError(f"{request.point.workload.bench} runs none of a build's code. Bisect ggml-transfer instead.")
    measurer.validate(request.point)
    with measurer:
        stored = list_bisections(measurer.store)
        if request.is_latest and not fresh:
            request = _as_begun(measurer, request, stored)
        job = _Job(measurer, request, _id(measurer, request, stored, fresh), show)
        try:
            job.run()
        except _BudgetSpent:
            job.stop_in_time()
        except Unsupported as error:
            variables = ",".join(f"{name}={value}" for name, value in request.point.policy.variables.items())
            advice = f" To set it throughout all the same, make it your own: --policy own:{variables}"
            raise Unsupported(f"{error}{advice if variables else ''}") from None
        finally:
            if job.record.state == "running":
                job.update(state="stopped", headline=f"Stopped before a verdict. {job.record.headline}")
            job.update(doing=None, seconds_left=None)
            job.save()
        return job.record


def _as_begun(measurer: Measurer, request: Request, stored: Sequence[Bisection]) -> Request:
    """With the release that was the newest when an unfinished search began. Several come out each day."""
    for earlier in stored:
        if earlier.state != "finished" and earlier.runs and (bad := request.point.source.find(earlier.bad)):
            begun = replace(request, point=replace(request.point, revision=bad))
            if _id(measurer, begun, stored, fresh=False) == earlier.id:
                if bad != request.point.revision:
                    measurer.say(f"Going on with {bad.build.name}, which was the latest. --fresh starts again.")
                return begun
    return request


def _id(measurer: Measurer, request: Request, stored: Sequence[Bisection], fresh: bool) -> str:
    """A digest of the request, and which attempt at it this is."""
    setting = request.setting and (request.setting.flag, str(request.setting.values))
    asked = [measurer.identity(request.point), request.good and request.good.key, setting]
    stem = digest([*asked, "latest"] if request.is_latest else asked)[:10]
    states = {bisection.id: bisection.state for bisection in stored}
    attempts = next(number for number in count() if f"bisect-{stem}-{number + 1}" not in states)
    resumes = attempts and not fresh and states[f"bisect-{stem}-{attempts}"] != "finished"
    return f"bisect-{stem}-{attempts if resumes else attempts + 1}"


class _Job:
    def __init__(self, measurer: Measurer, request: Request, id: str, show: Callable[[Bisection], None]) -> None:
        self.request, self.store, self.show = request, measurer.store, show
        self.runs = RunLog(measurer, id, self._before_run)
        self._saved_at, self._deadline = 0.0, time.monotonic() + request.seconds
        self._ends: Ends | None = None
        now = datetime.now(UTC)
        self.record = Bisection(
            id=id,
            change=request.change,
            machine=measurer.machine_of(request.point),
            state="running",
            started_at=next((run.started_at for run in self.runs.all), None) or now,
            updated_at=now,
            good=request.good and request.good.build,
            bad=request.point.revision.build,
            commits=0,
            subject=request.focus.figure or request.point.workload.bench,
            headline="Comparing the ends.",
        )
        if self.runs.all:
            measurer.say(f"Resuming after {len(self.runs.all)} runs.")

    def run(self) -> None:
        self.save()
        if found := self._search():
            self._conclude(found)
        else:
            ends = " and ".join(build_name(build) for build in (self.record.good, self.record.bad) if build)
            ruled_out = no_difference(self._ends) if self._ends else ""
            headline = f"No difference found between {ends}, so nothing is blamed. {ruled_out}"
            self.update(culprits=(), headline=headline.rstrip())
            self._note(what_to_try_next(self.request.point.workload))
        self.update(state="finished")

    def stop_in_time(self) -> None:
        if self.record.culprits:
            known = " ".join(map(known_so_far, self.record.culprits))
        elif figures := self._ends and figures_at(self._ends):
            known = f"No commit is suspected yet. At the ends, {figures}."
        else:
            known = "The ends have not been compared yet."
        headline = f"Out of time after {counted(len(self.runs.all), 'run')}. {known}"
        self.update(state="stopped", headline=headline)
        self._note("The same command goes on from here, with a fresh budget.")

    def update(self, **fields: object) -> None:
        runs, compiled = self.runs.all, len(self.runs.build_seconds) + len(self.runs.prepared_ahead)
        counts = {"builds": len({run.build for run in runs}), "compiled": compiled, "runs": len(runs)}
        self.record = structs.replace(self.record, updated_at=datetime.now(UTC), **counts, **fields)

    def save(self) -> None:
        save_bisection(self.store, self.record)
        self._saved_at = time.monotonic()

    def _note(self, text: str) -> None:
        if text not in self.record.notes:
            self.update(notes=(*self.record.notes, text))

    def _search(self) -> list[Finding]:
        request, point = self.request, self.request.point
        points = [replace(point, workload=workload) for workload in request.suite] or [point]
        bisector = Bisector(self.runs, request.focus, self._on_guess, self._note, self._on_compare)
        if span := request.setting:
            self.update(good=span.build(0), bad=span.build(len(span) - 1), commits=len(span))
            found = bisector.bisect(span)
            if not found and span.changes_the_test:
                raise VkwatchError(
                    f"Neither value fails, and {span.flag} changes the test, so their speeds were not compared. "
                    f"To bisect the speed, give --command 'llama-bench ... {span.flag} {{value}}'."
                )
            return found
        if request.good is None:
            span, found = step_back(bisector, points, request.releases, request.furthest)
            self.update(good=span.build(0), commits=len(span))
            return self._or_with_flash_attention(found, bisector, span)
        revisions, bad_is_older = ordered(point.source, request.good, point.revision)
        self.update(commits=len(revisions))
        if bad_is_older:
            self._note("The bad build is older than the good one, so the search ran from the older to the newer.")
        elif revisions[0] != request.good:
            start = build_name(revisions[0].build)
            self._note(f"The good build is on another branch, so the search began at {start}.")
        bisector = replace(bisector, bad_is_older=bad_is_older)
        span = clearest_model(bisector, points, revisions, request.releases)
        found = search_history(bisector, span, request.releases)
        return found if bad_is_older else self._or_with_flash_attention(found, bisector, span)

    def _or_with_flash_attention(self, found: list[Finding], bisector: Bisector, span: CommitRange) -> list[Finding]:
        """Where no loss was found, and no particular change or op was asked for."""
        request = self.request
        if request.change or request.focus.op or (is_convincing(found) and not found[0].symptom.improvement):
            return found
        return search_with_flash_attention(bisector, span, request.releases) or found

    def _conclude(self, found: list[Finding]) -> None:
        first = found[0]
        # This takes further runs. It comes first, so that a stop among them leaves no unchecked value as the first bad.
        exceptions = list(on_the_wrong_side(first)) if isinstance(first.span, SettingRange) else []
        self._record_findings(found)
        for finding in found:
            for text in finding.caveats():
                self._note(text)
        if isinstance(first.span, SettingRange):
            headline = self._judge_boundary(first, self.record.culprits[0], exceptions)
        else:
            headline = verdict(self.record.culprits, first.symptom)
            gaps = (one.missing_releases(one.step.first_bad) for one in found if one.step.first_bad is not None)
            if (gap := next(filter(None, gaps), None)) and first.span.base.source.origin.bin:
                self.update(next_release=gap[len(gap) // 2])
                headline += f" Download {gap[len(gap) // 2].name} next, and run this again."
        self.update(headline=headline, seconds_left=None)
        tried = None
        try:
            breakdowns = [breakdown for finding in found if (breakdown := finding.breakdown())]
            rows = ops_json(breakdowns[0]) if breakdowns else []
            self.update(time_went=tuple(map(time_went, breakdowns)), ops=tuple(rows))
            if self.request.workarounds and not first.symptom.improvement:
                tried = try_workarounds(first, self.request.check_workarounds)
        except _BudgetSpent:
            self._note("The budget left no time for all of the profiles and workarounds.")
        self.update(workarounds=tuple(one.name for one in tried.working) if tried else ())
        self.update(markdown=bug_report(self.record, found, tried, self.request.invocation))

    def _judge_boundary(self, finding: Finding, culprit: Culprit, exceptions: Sequence[int]) -> str:
        good, bad = (finding.span.build(side).name for side in finding.step.sides)
        boundary = f"{bad} works and {good} does not" if culprit.improvement else f"{good} works and {bad} does not"
        if others := ", ".join(map(finding.span.key, exceptions)):
            self.update(clean=False, culprits=(structs.replace(culprit, first_bad=None, confidence=0.0),))
            return f"There is no clean boundary: {boundary}, but these go against it: {others}."
        self.update(clean=culprit.first_bad is not None)
        checked = "The boundary is clean" if self.record.clean else "The values between could not be told apart"
        return f"{boundary}, {outcome(culprit, finding.symptom)}. {checked}."

    def _record_findings(self, found: list[Finding]) -> None:
        symptom = found[0].symptom
        unit = None if isinstance(symptom, FailureSymptom) else symptom.subject.unit
        self.update(culprits=tuple(finding.culprit() for finding in found), subject=symptom.name, unit=unit)

    def _on_guess(self, finding: Finding, likeliest: range) -> None:
        self._record_findings([finding])
        headline, seconds_left = progress(finding, likeliest), self._seconds_left(len(finding.step.candidates))
        self.update(probes=tuple(finding.probes()), headline=headline, seconds_left=seconds_left)

    def _seconds_left(self, suspects: int) -> float:
        return max(0, min(self.runs.seconds_to_locate(suspects), self._deadline - time.monotonic()))

    def _on_compare(self, ends: Ends) -> None:
        self._ends = ends

    def _before_run(self, doing: str, seconds: float) -> None:
        # A first run is always taken, so that a small budget still gets somewhere night by night.
        if self.record.doing and time.monotonic() + seconds > self._deadline:
            raise _BudgetSpent
        if not self.record.culprits and self.record.commits and self.runs.all:  # the whole search is still to come
            self.update(seconds_left=self._seconds_left(self.record.commits))
        self.update(doing=doing)
        self.show(self.record)
        if time.monotonic() - self._saved_at > _SAVE_SECONDS:
            self.save()
