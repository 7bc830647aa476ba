"""What happened in a night, in text that is safe to publish."""

from dataclasses import dataclass, field

from ...data.model.changes import Change
from ...data.model.runs import Build, Run
from ...data.store.nights import Result
from ..sharing.alerts import Action
from ..sharing.findings import Findings


@dataclass
class Outcome:
    machine: str
    head: Build | None = None
    title: str = ""  # of the head's commit
    runs: list[Run] = field(default_factory=list)  # of the suite, at the head
    results: list[Result] = field(default_factory=list)  # of the series that those runs measured
    caught_up: list[Build] = field(default_factory=list)
    passed_over: int = 0  # skipped commits that the budget had no room for
    changes: list[Change] = field(default_factory=list)  # on this machine: open, or just recovered
    findings: Findings = field(default_factory=lambda: Findings([], []))
    alerts: list[Action] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    interrupted: bool = False

    def exit_code(self, fail_on_regression: bool) -> int:
        if self.interrupted:
            return 130
        if fail_on_regression and not self.problems and any(change.gates for change in self.changes):
            return 1
        return 2 if self.problems or not self.runs or any(run.failure for run in self.runs) else 0
