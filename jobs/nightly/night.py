"""A runner's night. A step that fails is noted, and the others still run."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from ...collectors.builds import open_source
from ...collectors.builds.repository import Repository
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
from ...data.store.nights import covered_builds
from ..changes.confirm import confirm_surprises
from ..changes.current import current_changes, find_change
from ..measure.collect import Progress, collect
from ..measure.measurer import Measurer
from ..sharing.alerts import Action, AlertSettings, Issues
from ..sharing.findings import Findings, counterpart, is_called, stored_findings
from ..sharing.github import GitHub
from .checkout import fast_forward, fetch, is_among, mainline_tip, skipped_commits
from .delivery import Destination, Server
from .suite import Entry


@dataclass(frozen=True, kw_only=True)
class Orders:
    origin: Origin
    suite: Sequence[Entry]
    rev: str | None = None
    update: bool = True
    budget: float = 0  # seconds for skipped commits
    bisect: bool = False
    bisect_budget: float = math.inf  # seconds for all of a night's
    change: str | None = None  # one to bisect in any case
    out: Path | None = None
    alerts: tuple[GitHub, AlertSettings] | None = None


@dataclass
class Account:
    """What happened, in plain text that is safe to publish."""

    machine: str
    head: Build | None = None
    title: str = ""
    runs: list[Run] = field(default_factory=list)  # of the suite, at the head
    caught_up: list[Build] = field(default_factory=list)
    passed_over: int = 0
    changes: list[Change] = field(default_factory=list)  # on this machine: open, or just ended
    findings: Findings = field(default_factory=lambda: Findings([], []))
    alerts: list[Action] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    interrupted: bool = False


class _OutOfTime(Exception):
    pass


class Night:
    def __init__(
        self, measurer: Measurer, destination: Destination, orders: Orders, report: Callable[[Progress], None]
    ) -> None:
        self.measurer, self.destination, self.orders, self.report = measurer, destination, orders, report
        self.store, self.account = measurer.store, Account(measurer.machine)
        self._bisected: set[str] = set()
        self._bisect_seconds = orders.bisect_budget
        self._undelivered: list[str] = []
        measurer.out = destination.spool

    def run(self) -> Account:
        account = self.account
        if self.orders.out:
            append_to_bundle(self.orders.out, [])
        source = self._open_source()
        with self.measurer:
            self.destination.open(account.machine)
            try:
                with self._step():
                    self._work(source)
            except KeyboardInterrupt:
                account.interrupted = True
                self._problem("The night was interrupted. Finished runs are kept, and the next night goes on.")
                self.destination.hurry()
            self._share()
        for problem in self._undelivered:
            self._problem(problem)
        self._note(self.destination.receipt())
        account.changes = [] if account.interrupted else self._news()
        if self.orders.alerts and not account.interrupted:
            with self._step("No alerts."):
                self._alert(*self.orders.alerts)
        return account

    def _open_source(self) -> BuildSource:
        """A folder that cannot be built is refused before anything is fetched into it."""
        benchmarks = [entry.benchmark for entry in self.orders.suite if entry.benchmark.uses_build]
        source = open_source(self.orders.origin if benchmarks else Origin())
        for benchmark in benchmarks:
            source.is_cached(source.resolve("HEAD"), benchmark.target)
        return source

    def _work(self, source: BuildSource) -> None:
        source, head = self._update(source)
        self.account.head, self.account.title = head.build, head.title
        with self._step("No baseline."):
            self._take_baseline()
        covered = covered_builds(self.store, self.account.machine)
        if not covered and head.build != Build():
            self._note("This machine has no earlier build to compare with. Tonight's is the baseline for the next.")
        elif is_among(head.build, covered):
            self._note("No new commit. The same one was measured again, since the machine can change too.")
        repeatable = self._measure(source, head, self.orders.suite, self.account.runs)
        self._follow_up(self.account.runs)
        if self.orders.change:
            with self._step():
                self._bisect(self._own_change(self.orders.change))
        if repeatable and (runs := self._catch_up(source, head, repeatable)):
            self._follow_up(runs)

    def _update(self, source: BuildSource) -> tuple[BuildSource, Revision]:
        if not (isinstance(source, Repository) and self.orders.update):
            return source, source.resolve(self.orders.rev or "HEAD")
        with self._step():
            fetch(source)
        tip = mainline_tip(source)
        if not self.orders.rev and (reason := fast_forward(source, tip)):
            self._note(f"The checkout was left as it is: {reason}.")
        source = Repository(source.origin)  # what it knew of branches and tags is out of date
        return source, source.resolve(self.orders.rev or tip)

    def _take_baseline(self) -> None:
        """Until it has once worked, and again if the store has been lost."""
        machine, taken = self.account.machine, self.destination.home / "has-baseline"
        if not (taken.exists() and covered_builds(self.store, machine)):
            taken.unlink(missing_ok=True)
            if added := add_runs(self.store, self.destination.baseline(machine), uploader="baseline").runs:
                self._note(f"Took {added:,} earlier runs of this machine as its baseline.")
            taken.touch()

    def _measure(
        self, source: BuildSource, revision: Revision, suite: Sequence[Entry], runs: list[Run], deadline: float = 0
    ) -> list[Entry]:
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
                if entry.benchmark.uses_build and collected.runs:
                    repeatable.append(entry)
        return repeatable

    def _catch_up(self, source: BuildSource, head: Revision, suite: Sequence[Entry]) -> list[Run]:
        """A commit is begun only if it should fit in what is left of the budget."""
        covered, targets = covered_builds(self.store, self.account.machine), {e.benchmark.target for e in suite}
        skipped, runs = skipped_commits(source, head, covered, targets), []
        deadline = time.monotonic() + self.orders.budget
        needed = sum(run.seconds or 0 for run in self.account.runs if run.build.name == head.build.name)
        self.account.passed_over = len(skipped)
        with suppress(_OutOfTime):
            for revision in skipped:
                if (started := time.monotonic()) + needed >= deadline:
                    break
                self.account.caught_up.append(revision.build)
                self.account.passed_over -= 1
                self._measure(source, revision, suite, runs, deadline)
                needed = time.monotonic() - started
        return runs

    def _follow_up(self, runs: Sequence[Run]) -> None:
        with self._step("Could not confirm."):
            if runs:
                confirm_surprises(self.measurer, runs)
        self._share()  # before anything long, and to learn what people have already answered
        own = stored_findings(self.store)
        for change in self._here(own.changes) if self.orders.bisect else ():
            answered = not (counterpart(change, self.account.findings.changes) or change).is_open
            certain = change.gates and change.state == "confirmed"
            if certain and change.can_bisect and not (answered or own.bisection_of(change)):
                self._bisect(change)

    def _own_change(self, id: str) -> Change:
        theirs = next((change for change in self.account.findings.changes if is_called(change, id)), None)
        if not (change := counterpart(theirs, current_changes(self.store)) if theirs else find_change(self.store, id)):
            raise VkwatchError(f"{self.account.machine} does not show change {id}, so it cannot bisect it.")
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

    def _share(self) -> None:
        """Deliver the spool, and read the findings: the destination's, or the store's if it lacks runs."""
        runs = self.destination.spooled()
        if self.orders.out:
            append_to_bundle(self.orders.out, runs)
        self._undelivered = self.destination.deliver(runs, self.account.machine)
        self.destination.spool.unlink(missing_ok=True)
        if self.account.interrupted:
            return
        try:
            self.account.findings = stored_findings(self.store) if self._undelivered else self.destination.findings()
        except StoreError:
            raise
        except VkwatchError as error:
            self._undelivered.append(str(error))
            self.account.findings = stored_findings(self.store)

    def _news(self) -> list[Change]:
        """This machine's changes, as the fleet sees them where it does."""
        account, shared = self.account, self.account.findings.changes
        tonight = [build.name for build in (account.head, *account.caught_up) if build]

        def current(changes: Sequence[Change]) -> list[Change]:
            return [c for c in changes if c.is_open or (c.recovered and c.recovered.name in tonight)]

        own = [counterpart(change, shared) or change for change in current(self._here(current_changes(self.store)))]
        return ranked(current(list({change.id: change for change in (*own, *self._here(shared))}.values())))

    def _here(self, changes: Sequence[Change]) -> list[Change]:
        names = self.account.machine, section("aliases", Aliases).machine.get(self.account.machine)
        return [change for change in changes if any(shift.series.machine in names for shift in change.shifts)]

    def _alert(self, github: GitHub, settings: AlertSettings) -> None:
        if isinstance(self.destination, Server) and not self.account.findings.url:
            raise VkwatchError("They follow the server, which lacks tonight's results.")
        for action in Issues(github, settings, self.account.findings).keep_current():
            if action.action != "unchanged":
                self.account.alerts.append(action)

    @contextmanager
    def _step(self, preface: str = "") -> Iterator[None]:
        try:
            yield
        except StoreError:
            raise
        except (VkwatchError, OSError) as error:
            self._problem(f"{preface} {error}".strip())

    def _problem(self, text: str) -> None:
        self._tell(self.account.problems, text)

    def _note(self, text: str | None) -> None:
        self._tell(self.account.notes, text)

    def _tell(self, said: list[str], text: str | None) -> None:
        if text and scrub(text) not in said:
            self.measurer.say(text)
            said.append(scrub(text))
