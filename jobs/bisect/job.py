"""Bisect a range, a setting or a change, and keep its record current."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import count

from msgspec import structs

from ...analysis.changes.environments import differences
from ...analysis.changes.libraries import mismatch
from ...collectors.benchmarks import find_benchmark
from ...collectors.builds.source import BuildSource, Revision
from ...data.errors import VkwatchError
from ...data.model.bisections import Bisection, Culprit, Probe
from ...data.model.record import digest
from ...data.model.runs import Build, Run
from ...data.store.bisections import list_bisections, save_bisection
from ..measure.measurer import Measurer, Point
from .checks import exceptions, try_policies
from .lines import Commits, Values
from .locate import Aim, Finding, Locator
from .questions import Fault, failure_in, is_skipped
from .ranges import ordered, search_range, step_back
from .report import bug_report, build_name, describe, effect, percent, verdict
from .runs import Ledger, Track

FURTHEST = 1024  # commits to step back
_SAVE_SECONDS = 2


@dataclass(frozen=True, kw_only=True)
class Request:
    point: Point  # at the bad revision
    good: Revision | None = None
    setting: Values | None = None  # in place of revisions
    releases: BuildSource | None = None  # ready-made binaries that can narrow a repository's range
    aim: Aim = field(default_factory=Aim)
    furthest: int = FURTHEST
    workarounds: bool = True
    change: str | None = None
    invocation: str | None = None  # for the report
    seconds: float = math.inf  # after which it stops, to be resumed


class _OutOfTime(Exception):
    pass


def bisect(
    measurer: Measurer, request: Request, *, fresh: bool = False, show: Callable[[Bisection], None] = lambda _: None
) -> Bisection:
    """Resumes the same request where it was left unfinished. `show` is told of each run."""
    if not request.setting and not find_benchmark(request.point.workload.bench).uses_build:
        raise VkwatchError(f"{request.point.workload.bench} runs none of a build's code. Bisect ggml-transfer instead.")
    measurer.validate(request.point)
    with measurer:
        job = _Job(measurer, request, _id(measurer, request, fresh), show)
        try:
            job.run()
        except _OutOfTime:
            job.stop()
        except BaseException:
            job.stop()
            raise
        return job.record


def _id(measurer: Measurer, request: Request, fresh: bool) -> str:
    setting = request.setting and (request.setting.flag, str(request.setting.values))
    stem = digest([measurer.identity(request.point), request.good and request.good.key, setting])[:10]
    states = {bisection.id: bisection.state for bisection in list_bisections(measurer.store)}
    taken = next(number for number in count() if f"bisect-{stem}-{number + 1}" not in states)
    resumes = taken and not fresh and states[f"bisect-{stem}-{taken}"] != "finished"
    return f"bisect-{stem}-{taken if resumes else taken + 1}"


class _Job:
    def __init__(self, measurer: Measurer, request: Request, id: str, show: Callable[[Bisection], None]) -> None:
        self.request, self.measurer, self.show = request, measurer, show
        self.ledger = Ledger(measurer, id, self._after_run)
        self.locator = Locator(self.ledger, self._guess, self.note)
        self._saved_at, self._deadline = 0.0, time.monotonic() + request.seconds
        now, workload = datetime.now(UTC), request.point.workload
        self.record = Bisection(
            id=id, change=request.change, machine=request.point.machine or measurer.machine, state="running",
            started_at=next((run.started_at for run in self.ledger.runs), None) or now, updated_at=now,
            good=request.good and request.good.build, bad=request.point.revision.build, commits=0,
            subject=request.aim.track or workload.bench, headline="Comparing the ends.",
        )  # fmt: skip
        if self.ledger.runs:
            measurer.say(f"Resuming after {len(self.ledger.runs)} runs.")

    def run(self) -> None:
        self.save()
        found = self._search_setting(self.request.setting) if self.request.setting else self._search_history()
        if found:
            self._conclude(found)
        else:
            ends = " and ".join(build_name(build) for build in (self.record.good, self.record.bad) if build)
            self.update(culprits=(), headline=f"No difference found between {ends}, so nothing is blamed.")
        self.update(state="finished")
        self.save()

    def stop(self) -> None:
        self.update(state="stopped", headline=f"Stopped before a verdict. {self.record.headline}")
        self.save()

    def update(self, **fields: object) -> None:
        counts = {"builds": self.ledger.builds, "compiled": self.ledger.compiled, "runs": len(self.ledger.runs)}
        self.record = structs.replace(self.record, updated_at=datetime.now(UTC), **counts, **fields)

    def save(self) -> None:
        save_bisection(self.measurer.store, self.record)
        self._saved_at = time.monotonic()

    def note(self, text: str) -> None:
        if text not in self.record.notes:
            self.update(notes=(*self.record.notes, text))

    def _search_history(self) -> list[Finding]:
        request, base = self.request, self.request.point
        if request.good is None:
            revisions, found = step_back(
                self.locator, base, base.revision, request.aim, request.releases, request.furthest
            )
            self.update(good=revisions[0].build, commits=len(revisions))
            return found
        revisions, bad_is_older = ordered(base.source, request.good, base.revision)
        self.update(commits=len(revisions))
        if bad_is_older:
            self.note("The bad build is older than the good one, so the search ran from the older to the newer.")
        elif revisions[0] != request.good:
            self.note(f"The good build is on another branch, so the search began at {build_name(revisions[0].build)}.")
        return search_range(
            self.locator, base, revisions, replace(request.aim, bad_is_older=bad_is_older), request.releases
        )

    def _search_setting(self, values: Values) -> list[Finding]:
        self.update(good=values.build(0), bad=values.build(len(values) - 1), commits=len(values))
        return self.locator.locate(Track(values, self.request.point), self.request.aim)

    def _conclude(self, found: list[Finding]) -> None:
        first, question = found[0], found[0].question
        culprits = [self._culprit(finding) for finding in found]
        self.update(culprits=tuple(culprits), subject=describe(question), unit=_unit(first))
        for finding in found:
            for text in self._caveats(finding):
                self.note(text)
        if isinstance(line := first.track.line, Values):
            headline = self._judge_boundary(first, line, culprits[0])
        else:
            headline = verdict(culprits, question)
            if release := self._next_release(found):
                self.update(next_release=release)
                headline += f" Download {release.name} next, and run this again."
        tries = self.request.workarounds and not question.improvement
        attempts = try_policies(self.locator, first) if tries else None
        self.update(headline=headline, workarounds=tuple(a.policy.name for a in attempts or () if a.works))
        run = self.ledger.at(first.track, first.sides[1])[-1]
        report = bug_report(self.record, question, run, attempts, first.track.target, self.request.invocation)
        self.update(markdown=report)

    def _judge_boundary(self, finding: Finding, line: Values, culprit: Culprit) -> str:
        good, bad = (line.build(side).name for side in finding.sides)
        if finding.question.improvement:
            good, bad = bad, good
        wrong = exceptions(self.locator, finding)
        self.update(clean=not wrong and finding.step.first_bad is not None)
        if wrong:
            self.update(culprits=(structs.replace(culprit, first_bad=None, confidence=0.0),))
            others = ", ".join(line.name(place) for place in wrong)
            return f"There is no clean boundary: {good} works and {bad} does not, but these go against it: {others}."
        checked = "The boundary is clean" if self.record.clean else "The values between could not be told apart"
        return (
            f"{good} works and {bad} does not, confidence {percent(culprit.confidence)}; "
            f"{effect(culprit, finding.question)}. {checked}."
        )

    def _culprit(self, finding: Finding) -> Culprit:
        line, step = finding.track.line, finding.step
        reported = {place: run.build for place, run in self.ledger.along(finding.track)}
        is_releases = isinstance(line, Commits) and not finding.track.base.source.origin.repo

        def build(place: int) -> Build:
            return reported.get(place, line.build(place)) if is_releases else line.build(place)

        places = step.candidates if len(step.candidates) <= FURTHEST else (step.candidates[0], step.candidates[-1])
        candidates = [build(place) for place in places]
        first_bad = None if step.first_bad is None else build(step.first_bad)
        last_good = build(step.last_good)
        if is_releases:
            candidates = _with_missing_releases(build(places[0] - 1), candidates)
            first_bad = None if step.first_bad is None or _gap(build(step.first_bad - 1), first_bad) else first_bad
        title = None
        if isinstance(line, Commits) and not is_releases:
            last_good = line.groups[step.last_good][-1].build
            title = None if step.first_bad is None else line.groups[step.first_bad][0].title
        before, after = (self.locator.level(finding, side) for side in finding.sides)
        return Culprit(
            first_bad=first_bad, candidates=tuple(candidates), confidence=step.confidence, title=title,
            improvement=finding.question.improvement, last_good=last_good, before=before, after=after,
        )  # fmt: skip

    def _next_release(self, found: Sequence[Finding]) -> Build | None:
        """The one that halves the first gap in a folder of releases that still hides a culprit."""
        for finding in found:
            line, first_bad = finding.track.line, finding.step.first_bad
            is_release = not finding.track.base.source.origin.repo
            if first_bad and is_release and (gap := _gap(line.build(first_bad - 1), line.build(first_bad))):
                return Build(number=gap[len(gap) // 2])
        return None

    def _caveats(self, finding: Finding) -> Iterator[str]:
        good, bad = (self.ledger.at(finding.track, side)[-1].environment for side in finding.sides)
        if exposed := mismatch(bad.facts):
            yield f"The binary was {exposed}. The commit may only have exposed that."
        if changed := differences(good, bad):
            yield f"The two sides also differ in this: {'; '.join(difference.text for difference in changed)}."
        if names := _variables_touched(finding):
            yield f"The commit adds or removes a use of {names}, which the policy sets. Other runs may be unaffected."
        if finding.drifted:
            yield "The machine's own speed changed during the search, so each run was read against a reference."
        skipped = {p for p, run in self.ledger.along(finding.track) if finding.question.read(run) is None}
        if finding.step.first_bad is None and skipped & set(finding.step.candidates[:FURTHEST]):
            yield "Some of the candidates do not build, or fail in another way, so they cannot be told apart."

    def _guess(self, finding: Finding) -> None:
        culprit = self._culprit(finding)
        suspects, (first, last) = len(finding.step.candidates), (build_name(culprit.candidates[i]) for i in (0, -1))
        self.update(
            culprits=(culprit,), subject=describe(finding.question), unit=_unit(finding), probes=self._probes(finding),
            headline=f"Checking {first}." if suspects == 1 else f"{suspects} suspects left, {first} to {last}.",
        )  # fmt: skip

    def _probes(self, finding: Finding) -> tuple[Probe, ...]:
        places: dict[int, list[Run]] = defaultdict(list)
        for place, run in self.ledger.along(finding.track):
            places[place].append(run)
        read = (lambda run: None) if isinstance(finding.question, Fault) else finding.question.read
        return tuple(
            Probe(
                build=finding.track.line.build(place), place=place,
                values=tuple(value for value in map(read, runs) if value is not None),
                failures=sum(failure_in(run) is not None for run in runs),
                skipped=runs[-1].failure.signature if runs[-1].failure and is_skipped(runs[-1]) else None,
            )
            for place, runs in sorted(places.items())
        )  # fmt: skip

    def _after_run(self, track: Track, place: int, run: Run) -> None:
        self.update()
        self.show(self.record)
        if time.monotonic() > self._deadline:
            raise _OutOfTime
        if time.monotonic() - self._saved_at > _SAVE_SECONDS:
            self.save()


def _unit(finding: Finding) -> str | None:
    return None if isinstance(finding.question, Fault) else finding.question.subject.unit


def _variables_touched(finding: Finding) -> str:
    line, base, place = finding.track.line, finding.track.base, finding.step.first_bad
    if not isinstance(line, Commits) or place is None:
        return ""
    parent, commit = line.groups[place - 1][-1], line.groups[place][0]
    return ", ".join(name for name in base.policy.variables if base.source.mentioning(name, parent, commit))


def _gap(older: Build, newer: Build | None) -> range:
    """The numbers of the releases between two."""
    if newer is None or older.number is None or newer.number is None:
        return range(0)
    return range(older.number + 1, newer.number)


def _with_missing_releases(last_good: Build, candidates: list[Build]) -> list[Build]:
    builds = []
    for older, newer in zip([last_good, *candidates], candidates, strict=False):
        builds += [*(Build(number=number) for number in _gap(older, newer)), newer]
    return builds
