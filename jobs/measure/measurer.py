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

from ...analysis.memory.policies import POLICIES, why_unsupported
from ...analysis.memory.switches import transfer_only
from ...collectors.benchmarks.environment import process_environment, why_ignored
from ...collectors.benchmarks.trial import Outcome, Trial, Unsupported, unfinished
from ...collectors.benchmarks.workload import Workload
from ...collectors.builds import open_source
from ...collectors.builds.source import Binaries, BuildSource, Origin
from ...collectors.machine.devices import holding_a_model
from ...collectors.machine.fingerprint import environment_facts
from ...collectors.machine.lock import machine_lock
from ...collectors.machine.system import find_program
from ...collectors.machine.toolchain import loaded_libraries
from ...collectors.models.files import RANDOM, open_model
from ...collectors.models.hub import HUB
from ...data.bundle import append_to_bundle
from ...data.errors import VkwatchError
from ...data.model.hardware import Fingerprint, Gpu
from ...data.model.record import digest
from ...data.model.runs import Build, Environment, Purpose, Run
from ...data.model.series import Series
from ...data.store.database import Store
from ...data.store.ingest import add_runs
from ...data.store.measured_points import POINT, newest_points
from .checks import Checks
from .machine import Machine
from .points import Point, SavedPoint, load_point, save_point
from .suite import default_suite

Say = Callable[[str], None]


class Measurer:
    """`with measurer:` keeps other jobs off the machine throughout; otherwise each call does so for itself."""

    def __init__(
        self, store: Store, *, machine: str | None = None, out: Path | None = None, say: Say = lambda text: None
    ) -> None:
        if machine is not None and not 0 < len(machine.strip()) <= 200:
            raise VkwatchError("A machine's name takes 1 to 200 characters.")
        self.store, self.out, self.say = store, out, say
        self._given_name, self._say_once = machine, cache(say)
        self._here = Machine(say, store, is_named=machine is not None)
        self.checks = Checks(self._trial, self._say_once)
        self._locks: list[ExitStack] = []
        self._sources: dict[Origin, BuildSource] = {}
        self._model_paths: dict[str, str] = {}
        self._remarked: set[str | None] = set()
        self._warm: set[str] = set()
        self._libraries: dict[str, dict[str, str]] = {}

    def __enter__(self) -> "Measurer":
        lock = ExitStack()
        lock.enter_context(machine_lock(self.say))
        self._locks.append(lock)
        return self

    def __exit__(self, *error: object) -> None:
        self._locks.pop().close()

    @property
    def fingerprint(self) -> Fingerprint:
        return self._here.fingerprint

    @property
    def machine(self) -> str:
        return self._given_name or self._here.name

    def machine_of(self, point: Point) -> str:
        """The name that the point's runs are stored under."""
        return point.machine or self.machine

    def devices(self, workload: Workload, names: Sequence[str] = ()) -> list[Gpu | None]:
        """The devices with these indices or names, else all that the workload should be measured on."""
        return self._here.devices(workload, names)

    def is_cached(self, point: Point) -> bool:
        """Whether measuring it needs no build."""
        return not point.needs_building

    def suite(self, workload: Workload, gpu: Gpu | None) -> list[Workload]:
        """The workload itself or, if it names no model, the default suite for this device."""
        gpus = holding_a_model(self._here.offered(gpu, POLICIES["default"]))
        return default_suite(workload, gpus, self._say_once)

    def identity(self, point: Point) -> str:
        """The same for the same point, in any process."""
        return digest(self._to_save(point))

    def validate(self, point: Point) -> None:
        """Raise now for a bad model, test or bundle, and not after the first build."""
        with suppress(Unsupported):
            point.benchmark.module.subjects(self._trial(point, Binaries(build=Build())))
        if self.out:
            self.out.parent.mkdir(parents=True, exist_ok=True)
            append_to_bundle(self.out, [])

    def prepare(self, point: Point) -> Binaries:
        """Build it, unless it is cached. A build would disturb a measurement, so it holds the machine too."""
        if not point.benchmark.uses_build:
            return Binaries(build=point.revision.build)
        with self:
            if point.needs_building:
                self.say(f"{point.source.activity} {point.revision.build.name}  {point.revision.title}".rstrip())
            binaries = point.source.prepare(point.revision, point.benchmark.target)
            self.checks.prepare(point, binaries)
            return binaries

    def warm_up(self, point: Point) -> None:
        """Now, where `measure` would otherwise do it first."""
        with self:
            trial = self._trial(point, self.prepare(point))
            if point.benchmark.warm_up and not trial.binaries.failure:
                self._note_on_policy(trial, point.benchmark.target)
                self._warm_up(point, trial)

    def measure(
        self,
        point: Point,
        *,
        purpose: Purpose = "history",
        job: str | None = None,
        warm_up: bool = True,
        id: str | None = None,
        keep: bool = True,
    ) -> Run:
        """Build if need be, warm up the first time, run one process, check it and keep it. Raises `Unsupported`."""
        benchmark, saved = point.benchmark, self._to_save(point)
        self._sources[point.source.origin] = point.source
        if benchmark.uses_build and transfer_only(point.policy) and (reason := why_unsupported(point.policy, None)):
            raise Unsupported(reason)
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
            if outcome.remark and point.workload.command not in self._remarked:
                self._remarked.add(point.workload.command)
                self.say(outcome.remark)
            outcome = self.checks.apply(outcome, point, trial, digest(saved))
            mark = {POINT: save_point(saved)}
            run = Run(
                id=id or uuid.uuid4().hex,
                machine=saved.machine,
                policy=point.policy,
                build=_fill_in_build(trial.binaries.build, outcome.build),
                measurements=tuple(structs.replace(m, extra=m.extra | mark) for m in outcome.measurements),
                environment=self._environment(trial, outcome, benchmark.target),
                failure=outcome.failure,
                started_at=started_at,
                seconds=seconds,
                command=outcome.command,
                purpose=purpose,
                job=job,
                note=" ".join(filter(None, (note, outcome.note))) or None,
            )
            if keep:
                self.keep(run)
        return run

    def keep(self, run: Run) -> None:
        """Store it, and add it to the bundle if there is one."""
        try:
            if self.out:
                append_to_bundle(self.out, [run])
        finally:
            add_runs(self.store, [run])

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
            saved = load_point(name)
            if not saved or (build and not saved.runs_the_same_code()):
                continue
            if saved.hardware == self._here.name and self._given_name in (None, saved.machine):
                with suppress(VkwatchError):  # its repository or its GPU is gone
                    point = saved.restore(self._source(saved.origin), self.fingerprint.gpus)
                    points.append(replace(point, workload=point.benchmark.module.narrow(point.workload, members)))
        return points

    def _source(self, origin: Origin) -> BuildSource:
        if origin not in self._sources:
            self._sources[origin] = open_source(origin)
        return self._sources[origin]

    def _to_save(self, point: Point) -> SavedPoint:
        return SavedPoint.of(point, machine=self.machine_of(point), hardware=self._here.name)

    def _trial(self, point: Point, binaries: Binaries) -> Trial:
        workload, benchmark = point.workload, point.benchmark
        gpus = self._here.offered(point.gpu, point.policy)
        software = all(gpu.kind == "cpu" for gpu in gpus)
        name = workload.model
        if benchmark.uses_model and not name:
            name = RANDOM + ("tiny" if software else "small")
        model = open_model(self._model_paths.get(name, name), self.say) if name else None
        if name and model and name.startswith(HUB):
            self._model_paths[name] = str(model.path)  # the hub is asked once
        # ggml ignores a software device unless it is named, even for a command that is filed under no device.
        forced = gpus if point.gpu or software else []
        return Trial(
            workload=workload,
            binaries=binaries,
            policy=point.policy,
            gpus=tuple(gpus),
            model=model,
            gpu=gpus[0] if point.gpu and len(gpus) == 1 else None,
            env=process_environment(self._here.inherited, binaries, point.policy, forced, model and model.path),
        )

    def _note_on_policy(self, trial: Trial, program: str | None) -> str | None:
        policy = trial.policy
        reason = why_ignored(policy, trial.binaries, program) if program and not trial.binaries.failure else None
        if reason and POLICIES.get(policy.name) == policy:
            raise Unsupported(f"Policy {policy.name} is unsupported: {reason}")
        if reason:
            self._say_once(f"Policy {policy.name} is measured anyway, but {reason}")
        return reason

    def _warm_up(self, point: Point, trial: Trial) -> None:
        """A first process fills the driver's shader cache. ggml's own policies all use the same shaders."""
        policy = POLICIES["default"] if point.policy.name in POLICIES else point.policy
        if (key := self.identity(replace(point, policy=policy))) not in self._warm:
            self._say_once("Warming up: the first process of each build is not kept.")
            brief = replace(trial, workload=structs.replace(trial.workload, repetitions=1))
            point.benchmark.module.measure(brief)
            self._warm.add(key)

    def _environment(self, trial: Trial, outcome: Outcome, target: str | None) -> Environment:
        fingerprint, device = self._here.seen_by(trial.policy), outcome.measurements[0].subject.device
        gpu = next((g for g in trial.gpus if device is None or (g.id and g.id in (device.id or ""))), None)
        facts = environment_facts(fingerprint, gpu, trial.policy) | trial.binaries.facts
        if target and trial.binaries.folder and (program := find_program(target, trial.binaries.folder)):
            if (key := digest([str(program), trial.policy])) not in self._libraries:
                self._libraries[key] = loaded_libraries(program, trial.env)
            facts |= self._libraries[key]
        return Environment(facts=facts | outcome.facts, fingerprint=fingerprint)


def _fill_in_build(known: Build, reported: Build | None) -> Build:
    """Binaries can misreport their build, so what they print only fills gaps, and only if it names the same build."""
    if known == Build():
        return reported or known
    if not reported or not known.is_same(structs.replace(reported, label=known.label)):
        return known
    # A commit with a date came from a repository, which gave it no number because none can be trusted.
    number = reported.number if known.number is None and not known.committed_at else known.number
    return structs.replace(known, commit=known.commit or reported.commit, number=number)
