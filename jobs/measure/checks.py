"""The checks of a job's output: logits, ops, and the user's own command. Each runs once for all its processes."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from ...collectors.benchmarks.environment import process_environment
from ...collectors.benchmarks.trial import Outcome, Trial, Unsupported
from ...collectors.benchmarks.verify import check_output, without_figures
from ...collectors.builds.programs import mentions
from ...collectors.builds.source import Binaries, BuildSource, Revision
from ...collectors.builds.tools import prepare_tools
from ...collectors.machine.failures import make_failure
from ...collectors.machine.system import find_program
from ...data.model.record import digest
from ...data.model.runs import Failure
from ...data.privacy import scrub
from ...data.text import format_settings, format_variables, listed
from .points import Point

if TYPE_CHECKING:
    from ...collectors.benchmarks.logits.check import Checker, Reading

WRONG_LOGITS = "wrong logits"  # begins the signature of such a failure

_PROGRAM = "llama-perplexity"


class Checks:
    def __init__(self, trial_of: Callable[[Point, Binaries], Trial], say: Callable[[str], None]) -> None:
        self._trial_of, self._say = trial_of, say
        # The build whose logits count as right. With none, each build is held to its own on the CPU.
        self.baseline: tuple[BuildSource, Revision] | None = None
        self.readings: dict[str, list[Reading]] = {}
        self._unchecked: dict[str, tuple[Unsupported, str]] = {}  # each reason, and its sentence
        self._errors: dict[str, float] = {}  # the largest of each build whose logits are wrong
        self._ops: dict[str, Failure | None] = {}
        self._commands: dict[str, Failure | None] = {}

    def prepare(self, point: Point, binaries: Binaries) -> Binaries | None:
        """The program that gives logits, if it is wanted. It is built now, while the tree holds this commit."""
        if not (point.workload.check_output and point.benchmark.check == "logits" and binaries.folder):
            return None
        if not point.source.is_cached(point.revision, _PROGRAM):
            # A project that is not llama.cpp has no such target, and asking for one would cost it a clean build.
            if not mentions(binaries.folder.iterdir(), "llama_decode"):
                return None
            self._say(f"Each build also gets its {_PROGRAM}, for the output check.")
        tool = point.source.prepare(point.revision, _PROGRAM)
        return tool if tool.folder and any(find_program(name, tool.folder) for name in (_PROGRAM, "llama")) else None

    def apply(self, outcome: Outcome, point: Point, trial: Trial, identity: str) -> Outcome:
        """The outcome as it is, with a note if it could not be checked, or as a failure."""
        if outcome.failure:
            return outcome
        if trial.workload.check and (failure := self._run_command(point, trial, identity)):
            return without_figures(outcome, failure)
        if not (trial.workload.check_output and point.benchmark.check):
            return outcome
        try:
            if identity in self._unchecked:
                raise self._unchecked[identity][0]
            is_ops = point.benchmark.check == "ops"
            failure = self._check_ops(trial, identity) if is_ops else self._check_logits(outcome, point, trial)
        except Unsupported as reason:
            note = f"The output of {trial.build_name} was not checked: {reason}."
            self._unchecked[identity] = reason, note
            return replace(outcome, note=" ".join(filter(None, (outcome.note, note))))
        return without_figures(outcome, failure) if failure else outcome

    @property
    def caveats(self) -> list[str]:
        """What could not be checked, and where the reference itself has changed."""
        unchecked = dict.fromkeys(note for _, note in self._unchecked.values())
        return [*unchecked, *(self._checker.changed.values() if self.readings else ())]

    @property
    def notes(self) -> list[str]:
        """The caveats, and what the checks found."""
        differences = [reading.difference for readings in self.readings.values() for reading in readings]
        notes, the = self.caveats, "The other" if self._unchecked else "The"
        if differences and not any(difference.is_wrong for difference in differences):
            notes.append(f"{the} logits match the CPU's, for prompts and for generation.")
        notes += [
            f"The logits of {name} have an error of {error:.2g} against the CPU's, where zeros would give 1."
            for name, error in self._errors.items()
        ]
        if self._ops and not any(self._ops.values()):
            notes.append(f"{the} ops pass the checks of test-backend-ops.")
        return notes

    @cached_property
    def _checker(self) -> "Checker":
        from ...collectors.benchmarks.logits.check import Checker  # with NumPy, slow to import

        return Checker(self._say)

    def _run_command(self, point: Point, trial: Trial, identity: str) -> Failure | None:
        if identity not in self._commands:
            command = trial.workload.check or ""
            tools = prepare_tools(point.source, point.revision, command) if point.benchmark.target else []
            env = trial.env
            for tool in tools:  # a repository's build has only the benchmark's own program
                env = process_environment(env, tool, point.policy, (), None)
            unbuilt = next((tool.failure for tool in tools if tool.failure), None)
            self._commands[identity] = unbuilt or check_output(replace(trial, env=env))
        return self._commands[identity]

    def _check_ops(self, trial: Trial, identity: str) -> Failure | None:
        from ...collectors.benchmarks.ops.measure import check

        if identity not in self._ops:
            self._say("Checking each build's ops against the CPU's. --no-check-output skips this.")
            self._ops[identity] = check(trial)
        return self._ops[identity]

    def _check_logits(self, outcome: Outcome, point: Point, trial: Trial) -> Failure | None:
        speeds = (m.subject for m in outcome.measurements if m.subject.measure.has_direction)
        swept = {digest(subject.settings): subject.settings for subject in speeds}
        readings = (reading for settings in swept.values() for reading in self._read_logits(point, trial, settings))
        wrong = [reading for reading in readings if reading.difference.is_wrong]
        if not wrong:
            return None
        error = max(reading.difference.usual for reading in wrong)
        name = " with ".join(filter(None, (trial.build_name, scrub(format_variables(point.policy.variables)))))
        self._errors[name] = max(error, self._errors.get(name, 0))
        return _wrong_logits(wrong)

    def _read_logits(self, point: Point, trial: Trial, settings: dict[str, str]) -> list["Reading"]:
        from ...collectors.benchmarks.logits.check import jobs_for

        def judges() -> Iterator[Trial]:
            if self.baseline:
                source, revision = self.baseline
                baseline = replace(point, source=source, revision=revision)
                if tool := self.prepare(baseline, source.prepare(revision, point.benchmark.target)):
                    yield self._trial_of(baseline, tool)
            yield own

        jobs, model = jobs_for(trial, settings), trial.model and trial.model.facts.digest
        key = digest([point.revision.key, point.policy, [gpu.index for gpu in trial.gpus], model, jobs])
        if key not in self.readings:
            if not (tool := self.prepare(point, trial.binaries)):
                raise Unsupported(f"it has no {_PROGRAM} beside its llama-bench")
            self._say("Checking each build's logits against the CPU's. --no-check-output skips this.")
            own, changes = self._trial_of(point, tool), len(self._checker.changed)
            readings = self._checker.check(own, jobs, judges)
            if self.baseline and len(self._checker.changed) > changes:
                self.readings.clear()  # the reference that cleared them was not the baseline's
            self.readings[key] = readings
        return self.readings[key]


def _wrong_logits(wrong: list["Reading"]) -> Failure:
    lines = []
    for reading in wrong:
        usual, high, usual_limit, high_limit = reading.difference
        settings = format_settings(dict(reading.job.settings)) or "the usual settings"
        lines += [
            f"{reading.job.tokens} tokens in batches of {reading.job.batch}, with {settings}, "
            f"against {reading.reference} on the CPU:",
            f"  three tokens in four have an error above {usual:.2g}, where {usual_limit:.2g} is allowed,",
            f"  and one in ten above {high:.2g}, where {high_limit:.2g} is allowed.",
        ]
    paths = listed(sorted({reading.path for reading in wrong}, reverse=True))
    return make_failure("wrong_output", f"{WRONG_LOGITS} in {paths}", "\n".join(lines))
