"""The steps of a runner's night. A step that fails is recorded, and the others still run."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ...collectors.builds import open_source
from ...collectors.builds.source import BuildSource, Origin, Revision
from ...data.bundle import append_to_bundle
from ...data.config import section
from ...data.errors import VkwatchError
from ...data.model.changes import Change, ranked
from ...data.model.runs import Build, Run
from ...data.model.series import Aliases
from ...data.privacy import scrub
from ...data.store.database import StoreError
from ...data.store.ingest import add_runs
from ...data.store.nights import covered_builds, results_of
from ..changes.confirm import confirm_surprises
from ..changes.current import current_changes, find_change
from ..measure.collect import Progress, collect
from ..measure.measurer import Measurer
from ..sharing.alerts import AlertSettings
from ..sharing.findings import stored_findings
from ..sharing.github import GitHub
from ..sharing.issues import Issues
from ..sharing.matching import counterpart
from .delivery import Destination, Server
from .outcome import Outcome
from .skipped import skipped_commits
from .suite import SuiteEntry


@dataclass(frozen=True, kw_only=True)
class Plan:
    origin: Origin
    suite: Sequence[SuiteEntry]
    rev: str | None
    update: bool
    budget: float  # seconds for skipped commits
    bisect: bool
    bisect_budget: float  # seconds for all of the night's bisections
    change: str | None  # the id of a change to bisect in any case
    out: Path | None
    alerts: tuple[GitHub, AlertSettings] | None


class _OutOfTime(Exception):
    pass


class Night:
    def __init__(
        self, measurer: Measurer, destination: Destination, plan: Plan, report: Callable[[Progress], None]
    ) -> None:
        self.measurer, self.destination, self.plan, self.report = measurer, destination, plan, report
        self.store, self.outcome = measurer.store, Outcome(measurer.machine)
        self._bisected: set[str] = set()
        self._bisect_seconds = plan.bisect_budget
        self._delivery_problems: list[str] = []
        measurer.out = destination.spool

    def run(self) -> Outcome:
        outcome = self.outcome
        if self.plan.out:
            append_to_bundle(self.plan.out, [])
        source = self._open_source()
        with self.measurer:
            self.destination.open(outcome.machine)
            try:
                with self._step():
                    self._measure_and_follow_up(source)
            except KeyboardInterrupt:
                outcome.interrupted = True
                self._problem("The night was interrupted. Finished runs are kept, and the next night goes on.")
                self.destination.stop_retrying()
            self._deliver()
        for problem in self._delivery_problems:
            self._problem(problem)
        self._note(self.destination.describe_delivery())
        outcome.results = results_of(self.store, outcome.runs)
        outcome.changes = [] if outcome.interrupted else self._changes_to_report()
        if self.plan.alerts and not outcome.interrupted:
            with self._step("No alerts."):
                self._alert(*self.plan.alerts)
        return outcome

    def _open_source(self) -> BuildSource:
        """A folder that cannot be built is refused before anything is fetched into it."""
        benchmarks = [entry.benchmark for entry in self.plan.suite if entry.benchmark.uses_build]
        source = open_source(self.plan.origin if benchmarks else Origin())
        for benchmark in benchmarks:
            source.is_cached(source.resolve("HEAD"), benchmark.target)
        return source

    def _measure_and_follow_up(self, source: BuildSource) -> None:
        source, head = self._update(source)
        self.outcome.head, self.outcome.title = head.build, head.title
        with self._step("No baseline."):
            self._take_baseline()
        covered = covered_builds(self.store, self.outcome.machine)
        if not covered and head.build != Build():
            self._note("This machine has no earlier build to compare with. Tonight's is the baseline for the next.")
        elif any(map(head.build.is_same, covered)):
            self._note("No new commit. The same one was measured again, since the machine can change too.")
        repeatable = self._measure(source, head, self.plan.suite, self.outcome.runs)
        self._follow_up(self.outcome.runs)
        if self.plan.change:
            with self._step():
                self._bisect(self._local_change(self.plan.change))
        if repeatable and (runs := self._catch_up(source, head, repeatable)):
            self._follow_up(runs)

    def _update(self, source: BuildSource) -> tuple[BuildSource, Revision]:
        if not (source.origin.repo and self.plan.update):
            return source, source.resolve(self.plan.rev or "HEAD")
        from ...collectors.builds.repository import Repository  # a runner that follows releases may have no git
        from .checkout import fast_forward, fetch, mainline_tip

        assert isinstance(source, Repository)
        with self._step():
            fetch(source)
        tip = mainline_tip(source)
        if not self.plan.rev and (reason := fast_forward(source, tip)):
            self._note(f"The checkout was left as it is: {reason}.")
        source = Repository(source.origin)  # what it knew of branches and tags is out of date
        return source, source.resolve(self.plan.rev or tip)

    def _take_baseline(self) -> None:
        """Fetch this machine's earlier runs, unless that has been done and the store still has its history."""
        machine, taken = self.outcome.machine, self.destination.home / "has-baseline"
        if not (taken.exists() and covered_builds(self.store, machine)):
            taken.unlink(missing_ok=True)
            if added := add_runs(self.store, self.destination.baseline(machine), uploader="baseline").runs:
                self._note(f"Took {added:,} earlier runs of this machine as its baseline.")
            taken.touch()

    def _measure(
        self, source: BuildSource, revision: Revision, suite: Sequence[SuiteEntry], runs: list[Run], deadline: float = 0
    ) -> list[SuiteEntry]:
        """Add to `runs`, and return the entries that are worth trying on another commit."""

        def report(progress: Progress) -> None:
            runs.append(progress.run)
            self.report(progress)
            if deadline and time.monotonic() > deadline:
                raise _OutOfTime

        repeatable = []
        for entry in suite:
            with self._step(f"{entry.workload.bench}:"):
                start, points = len(runs), entry.points(self.measurer, source, revision)
                collected = collect(self.measurer, points, processes=entry.processes, report=report)
                runs[start:] = collected.runs  # with those from before an interruption
                for reason in collected.unsupported:
                    self._note(f"Not measured. {reason}")
                for note in self.measurer.checks.caveats:
                    self._note(note)
                if entry.benchmark.uses_build and collected.runs:
                    repeatable.append(entry)
        return repeatable

    def _catch_up(self, source: BuildSource, head: Revision, suite: Sequence[SuiteEntry]) -> list[Run]:
        """A commit is begun only if it should fit in what is left of the budget."""
        covered, targets = covered_builds(self.store, self.outcome.machine), {e.benchmark.target for e in suite}
        skipped, runs = skipped_commits(source, head, covered, targets), []
        deadline = time.monotonic() + self.plan.budget
        needed = sum(run.seconds or 0 for run in self.outcome.runs if run.build.is_same(head.build))
        self.outcome.passed_over = len(skipped)
        with suppress(_OutOfTime):
            for revision in skipped:
                if (started := time.monotonic()) + needed >= deadline:
                    break
                self.outcome.caught_up.append(revision.build)
                self.outcome.passed_over -= 1
                self._measure(source, revision, suite, runs, deadline)
                needed = time.monotonic() - started
        return runs

    def _follow_up(self, runs: Sequence[Run]) -> None:
        with self._step("Could not confirm."):
            if runs:
                confirm_surprises(self.measurer, runs)
        self._deliver()  # before a long bisection, and to learn which changes people have triaged
        own = stored_findings(self.store)
        for change in self._on_this_machine(own.changes) if self.plan.bisect else ():
            triaged = not (counterpart(change, self.outcome.findings.changes) or change).is_open
            certain = change.gates and change.state == "confirmed"
            if certain and change.can_bisect and not (triaged or own.bisection_of(change)):
                self._bisect(change)

    def _local_change(self, id: str) -> Change:
        theirs = next((change for change in self.outcome.findings.changes if id in change.ids), None)
        change = counterpart(theirs, current_changes(self.store)) if theirs else find_change(self.store, id)
        if change is None:
            raise VkwatchError(f"{self.outcome.machine} does not show change {id}, so it cannot bisect it.")
        return change

    def _bisect(self, change: Change) -> None:
        from ..bisect.change import bisect_change  # most nights need no search

        if change.id in self._bisected:
            return
        self._bisected.add(change.id)
        if self._bisect_seconds <= 0:
            self._note(f"No time was left to bisect {change.id}.")
            return
        self.measurer.say(f"Bisecting {change.span}: {change.headline}")
        started = time.monotonic()
        with self._step(f"Could not bisect {change.id}."):
            self._note(f"Bisected {change.span}. {bisect_change(self.measurer, change, self._bisect_seconds).headline}")
        self._bisect_seconds -= time.monotonic() - started

    def _deliver(self) -> None:
        """Deliver the spool, and read the findings: the destination's, or the store's if it lacks runs."""
        runs = self.destination.spooled()
        if self.plan.out:
            append_to_bundle(self.plan.out, runs)
        self._delivery_problems = self.destination.deliver(runs, self.outcome.machine)
        self.destination.spool.unlink(missing_ok=True)
        if self.outcome.interrupted:
            return
        if not self._delivery_problems:
            try:
                self.outcome.findings = self.destination.findings()
                return
            except VkwatchError as error:
                self._delivery_problems.append(str(error))
        self.outcome.findings = stored_findings(self.store)

    def _changes_to_report(self) -> list[Change]:
        """This machine's changes, in the server's version where it has one."""
        outcome, shared = self.outcome, self.outcome.findings.changes
        tonight = [build for build in (outcome.head, *outcome.caught_up) if build]

        def current(changes: Sequence[Change]) -> list[Change]:
            return [c for c in changes if c.is_open or (c.recovered and any(map(c.recovered.is_same, tonight)))]

        local = current(self._on_this_machine(current_changes(self.store)))
        changes = [counterpart(change, shared) or change for change in local] + self._on_this_machine(shared)
        return ranked(current(list({change.id: change for change in changes}.values())))

    def _on_this_machine(self, changes: Sequence[Change]) -> list[Change]:
        names = self.outcome.machine, section("aliases", Aliases).machine.get(self.outcome.machine)
        return [change for change in changes if any(shift.series.machine in names for shift in change.shifts)]

    def _alert(self, github: GitHub, settings: AlertSettings) -> None:
        if isinstance(self.destination, Server) and not self.outcome.findings.url:
            raise VkwatchError("Issues follow the server's changes, and it lacks tonight's results.")
        actions = Issues(github, settings, self.outcome.findings).keep_current()
        self.outcome.alerts.extend(action for action in actions if action.action != "unchanged")

    @contextmanager
    def _step(self, preface: str = "") -> Iterator[None]:
        try:
            yield
        except StoreError:
            raise
        except (VkwatchError, OSError) as error:
            self._problem(f"{preface} {error}".strip())

    def _problem(self, text: str) -> None:
        self._record(self.outcome.problems, text)

    def _note(self, text: str | None) -> None:
        self._record(self.outcome.notes, text)

    def _record(self, texts: list[str], text: str | None) -> None:
        if text and scrub(text) not in texts:
            self.measurer.say(text)
            texts.append(scrub(text))
