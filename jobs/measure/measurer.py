"""Measure one point once. Collecting, confirming, comparing and bisecting all come through here."""

import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from msgspec import structs

from ...analysis.memory.policies import POLICIES, transfer_only, why_unsupported
from ...collectors.benchmarks import find_benchmark
from ...collectors.benchmarks.environment import process_environment, why_ignored
from ...collectors.benchmarks.trial import Outcome, Trial, Unsupported, unfinished
from ...collectors.benchmarks.verify import check_output, withdrawn
from ...collectors.benchmarks.workload import Workload
from ...collectors.builds import open_source
from ...collectors.builds.source import Binaries, BuildSource, Origin, Revision
from ...collectors.machine.fingerprint import environment_facts
from ...collectors.machine.lock import machine_lock
from ...collectors.machine.toolchain import loaded_libraries
from ...collectors.models.files import RANDOM, open_model
from ...data.bundle import append_to_bundle
from ...data.errors import VkwatchError
from ...data.model.hardware import Fingerprint, Gpu
from ...data.model.record import digest
from ...data.model.runs import Build, Environment, Failure, Purpose, Run
from ...data.model.series import Series
from ...data.store.database import Store
from ...data.store.ingest import add_runs
from ...data.store.measured_points import POINT, newest_points
from .machine import Machine
from .points import Point, Remembered, load_point, remembered, save_point

__all__ = ["Measurer", "Point"]


class Measurer:
    """`with measurer:` keeps other jobs off the machine throughout; otherwise each call does so for itself."""

    def __init__(
        self,
        store: Store,
        *,
        machine: str | None = None,
        out: Path | None = None,
        say: Callable[[str], None] = lambda text: None,
    ) -> None:
        if machine is not None and not 0 < len(machine.strip()) <= 200:
            raise VkwatchError("A machine's name takes 1 to 200 characters.")
        self.store, self.out, self.say = store, out, say
        self._named, self._here, self._say_once = machine, Machine(say), cache(say)
        self._holds: list[ExitStack] = []
        self._sources: dict[Origin, BuildSource] = {}
        self._model_paths: dict[str, str] = {}
        self._warm: set[str] = set()
        self._checks: dict[str, Failure | None] = {}
        self._libraries: dict[str, dict[str, str]] = {}

    def __enter__(self) -> "Measurer":
        hold = ExitStack()
        hold.enter_context(machine_lock(self.say))
        self._holds.append(hold)
        return self

    def __exit__(self, *error: object) -> None:
        self._holds.pop().close()

    @property
    def fingerprint(self) -> Fingerprint:
        return self._here.fingerprint

    @property
    def machine(self) -> str:
        return self._named or self._here.name

    def devices(self, workload: Workload, names: Sequence[str] = ()) -> list[Gpu | None]:
        """The devices with these indices or names, else all that the workload should be measured on."""
        return self._here.devices(workload, names)

    def is_cached(self, point: Point) -> bool:
        """Whether measuring it needs no build."""
        benchmark = find_benchmark(point.workload.bench)
        return not benchmark.uses_build or point.source.is_cached(point.revision, benchmark.target)

    def identity(self, point: Point) -> str:
        """The same for the same point, in any process."""
        return digest(self._memory(point))

    def validate(self, point: Point) -> None:
        """Raise now for a bad model, test or bundle, and not after the first build."""
        with suppress(Unsupported):
            find_benchmark(point.workload.bench).module.subjects(self._trial(point, Binaries(build=Build())))
        if self.out:
            self.out.parent.mkdir(parents=True, exist_ok=True)
            append_to_bundle(self.out, [])

    def prepare(self, point: Point) -> Binaries:
        """Build it, unless it is cached. A build would disturb a measurement, so it holds the machine too."""
        benchmark = find_benchmark(point.workload.bench)
        if not benchmark.uses_build:
            return Binaries(build=point.revision.build)
        with self:
            if not self.is_cached(point):
                self.say(f"Building {point.revision.build.name}  {point.revision.title}".rstrip())
            return point.source.prepare(point.revision, benchmark.target)

    def prepare_together(self, points: Sequence[Point]) -> None:
        """Build revisions of one source side by side, no more than its `at_once`."""
        with self:
            self.say(f"Building {', '.join(point.revision.build.name for point in points)} side by side")
            target = find_benchmark(points[0].workload.bench).target
            points[0].source.prepare_together([point.revision for point in points], target)

    def measure(
        self,
        point: Point,
        *,
        purpose: Purpose = "history",
        job: str | None = None,
        warm_up: bool = True,
        id: str | None = None,
    ) -> Run:
        """Build if need be, warm up the first time, run one process and store it. Raises trial.Unsupported."""
        benchmark, memory = find_benchmark(point.workload.bench), self._memory(point)
        self._sources[point.source.origin] = point.source
        if transfer_only(point.policy) and benchmark.uses_build:
            raise Unsupported(why_unsupported(point.policy, None))
        with self:
            trial = self._trial(point, self.prepare(point))
            note = self._note_on_policy(trial, benchmark.target)
            if warm_up and benchmark.warm_up and not trial.binaries.failure:
                self._warm_up(point, trial)
            started_at, started = datetime.now(UTC), time.perf_counter()
            if failure := trial.binaries.failure:
                outcome = Outcome(measurements=unfinished(benchmark.module.subjects(trial)), failure=failure)
            else:
                outcome = benchmark.module.measure(trial)
            seconds = time.perf_counter() - started
            outcome = self._checked(outcome, trial, digest(memory))
            mark = {POINT: save_point(memory)}
            run = Run(
                id=id or uuid.uuid4().hex, machine=memory.machine, policy=point.policy,
                build=_believed(trial.binaries.build, outcome.build),
                measurements=tuple(structs.replace(m, extra=m.extra | mark) for m in outcome.measurements),
                environment=self._environment(trial, outcome), failure=outcome.failure, started_at=started_at,
                seconds=seconds, command=outcome.command, purpose=purpose, job=job,
                note=" ".join(filter(None, (note, outcome.note))) or None,
            )  # fmt: skip
            try:
                if self.out:
                    append_to_bundle(self.out, [run])
            finally:
                add_runs(self.store, [run])
        return run

    def recall(self, series: Sequence[Series], build: Build | None = None) -> list[Point]:
        """The fewest points that measure these series again, each at `build` or the revision last measured.

        Series that this machine did not measure are left out, as are those whose `build` is no longer at hand.
        """
        names = newest_points(self.store, [one.id for one in series], build and build.name)
        groups = defaultdict(list)
        for one in series:
            groups[names.get(one.id, "")].append(one)
        points = []
        for name, members in groups.items():
            memory = load_point(name)
            if not memory or (build and not memory.is_still_there()):
                continue
            if memory.hardware == self._here.name and self._named in (None, memory.machine):
                with suppress(VkwatchError):  # its repository or its GPU is gone
                    points.append(self._restore(memory, members))
        return points

    def _restore(self, memory: Remembered, series: Sequence[Series]) -> Point:
        gpus = [gpu for gpu in self.fingerprint.gpus if memory.gpu and gpu.id == memory.gpu[0]]
        gpu = max(gpus, key=lambda gpu: (gpu.id, gpu.driver) == memory.gpu, default=None)
        if memory.gpu and not gpu:
            raise Unsupported("The device is gone.")
        if memory.origin not in self._sources:
            self._sources[memory.origin] = open_source(memory.origin)
        source = self._sources[memory.origin]
        revision = source.find(memory.build) if memory.build != Build() and not memory.build.label else None
        return Point(
            workload=find_benchmark(memory.workload.bench).module.narrow(memory.workload, series),
            source=source, revision=revision or Revision(key=memory.revision, build=memory.build),
            policy=memory.policy, gpu=gpu, machine=memory.machine,
        )  # fmt: skip

    def _memory(self, point: Point) -> Remembered:
        return remembered(point, point.machine or self.machine, self._here.name)

    def _trial(self, point: Point, binaries: Binaries) -> Trial:
        workload, benchmark = point.workload, find_benchmark(point.workload.bench)
        gpus = self._here.offered(point.gpu, point.policy)
        software = all(gpu.kind == "cpu" for gpu in gpus)
        name = workload.model or (RANDOM + ("tiny" if software else "small") if benchmark.uses_model else None)
        model = open_model(self._model_paths.get(name, name), self.say) if name else None
        if name and model and not name.startswith(RANDOM):
            self._model_paths[name] = str(model.path)  # the hub is asked once
        # A command that is no part of a device's series still needs ggml told to accept a software one.
        forced = gpus if point.gpu or software or benchmark.devices == "each" else []
        return Trial(
            workload=workload, binaries=binaries, policy=point.policy, gpus=tuple(gpus), model=model,
            gpu=gpus[0] if point.gpu and len(gpus) == 1 else None,
            env=process_environment(self._here.inherited, binaries, point.policy, forced, model and model.path),
        )  # fmt: skip

    def _note_on_policy(self, trial: Trial, program: str | None) -> str | None:
        policy = trial.policy
        reason = why_ignored(policy, trial.binaries, program) if program and not trial.binaries.failure else None
        if reason and POLICIES.get(policy.name) == policy:
            raise Unsupported(f"Policy {policy.name} is unsupported: {reason}")
        if reason:
            self._say_once(f"Policy {policy.name} runs all the same, but {reason}")
        return reason

    def _warm_up(self, point: Point, trial: Trial) -> None:
        """A first process fills the driver's shader cache. ggml's own policies all use the same shaders."""
        policy = POLICIES["default"] if point.policy.name in POLICIES else point.policy
        if (key := self.identity(replace(point, policy=policy))) not in self._warm:
            self._say_once("Warming up: the first process of each build is not kept.")
            brief = replace(trial, workload=structs.replace(trial.workload, repetitions=1))
            find_benchmark(point.workload.bench).module.measure(brief)
            self._warm.add(key)

    def _checked(self, outcome: Outcome, trial: Trial, key: str) -> Outcome:
        if outcome.failure or not trial.workload.check:
            return outcome
        if key not in self._checks:
            self._checks[key] = check_output(trial)
        return withdrawn(outcome, failure) if (failure := self._checks[key]) else outcome

    def _environment(self, trial: Trial, outcome: Outcome) -> Environment:
        fingerprint, target = self._here.seen_by(trial.policy), find_benchmark(trial.workload.bench).target
        device = outcome.measurements[0].subject.device
        gpu = next((g for g in trial.gpus if device is None or (g.id and g.id in (device.id or ""))), None)
        facts = environment_facts(fingerprint, gpu, trial.policy) | trial.binaries.facts
        if target and trial.binaries.folder and (program := trial.binaries.folder / target).exists():
            if (key := digest([str(program), trial.policy])) not in self._libraries:
                self._libraries[key] = loaded_libraries(program, trial.env)
            facts |= self._libraries[key]
        return Environment(facts=facts | outcome.facts, fingerprint=fingerprint)


def _believed(known: Build, reported: Build | None) -> Build:
    """Binaries misreport, so theirs only fills a gap, and only where it agrees with the rest."""
    if reported and known == Build():
        return reported
    if reported and known.commit is None and known.number is not None and known.number == reported.number:
        return structs.replace(known, commit=reported.commit)
    if reported and known.number is None and known.commit and known.commit.startswith(reported.commit or "?"):
        return known if known.committed_at else structs.replace(known, number=reported.number)
    return known
