"""Measure a set of points, several processes each, in a job that can be stopped and resumed."""

import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from ...collectors.benchmarks.trial import Unsupported
from ...collectors.benchmarks.workload import Workload
from ...collectors.builds.source import BuildSource, Revision
from ...data.config import cache_path
from ...data.model.record import digest
from ...data.model.runs import Policy, Run
from ...data.store.changes import read_changes
from ...data.store.queries import load_runs
from ...data.store.selection import Selection
from .checks import WRONG_LOGITS
from .measurer import Measurer
from .points import Point

QUICK_PROCESSES = 2

# Another process would only say the same, and a hang would take as long again. A crash may be a flaky one.
_NOT_REPEATED = ("build", "cpu_fallback", "timeout", "wrong_output")


@dataclass
class Collected:
    runs: list[Run] = field(default_factory=list)  # with those from before an interruption
    unsupported: list[str] = field(default_factory=list)  # why some points were not measured


@dataclass(frozen=True)
class Progress:
    run: Run
    done: int
    total: int
    seconds_left: float


def plan(
    measurer: Measurer,
    source: BuildSource,
    revisions: Sequence[Revision],
    workloads: Sequence[Workload],
    policies: Sequence[Policy],
    devices: Sequence[str] = (),
) -> list[Point]:
    return [
        Point(workload=workload, source=source, revision=revision, policy=policy, gpu=gpu)
        for revision in revisions
        for asked in workloads
        for gpu in measurer.devices(asked, devices)
        for workload in measurer.suite(asked, gpu)
        for policy in policies
    ]


def checked_where_output_is_wrong(measurer: Measurer, points: list[Point]) -> list[Point]:
    """While a machine's logits are known to be wrong, a run that went unchecked would pass for their recovery."""
    changes = (change for change in read_changes(measurer.store) if change.state != "recovered")
    wrong = (change for change in changes if change.failure and change.failure.signature.startswith(WRONG_LOGITS))
    machines = {shift.series.machine for change in wrong for shift in change.shifts}
    suspect = [point.benchmark.check == "logits" and measurer.machine_of(point) in machines for point in points]
    if any(suspect):
        measurer.say("An open change has wrong logits on this machine, so these runs are checked too.")
    return [
        point.with_workload(check_output=True) if is_suspect else point
        for point, is_suspect in zip(points, suspect, strict=True)
    ]


def collect(
    measurer: Measurer,
    points: Sequence[Point],
    *,
    processes: int | None = None,
    report: Callable[[Progress], None] = lambda progress: None,
) -> Collected:
    """After an interruption, the same points resume their job. Once it has ended, they start a new one."""
    names = {id(point): measurer.identity(point) for point in points}
    queue = [(point, f"{names[id(point)]}-{turn}") for point, turn in _interleaved(points, processes)]
    with measurer:
        for point in {digest(point.workload): point for point in points}.values():
            measurer.validate(point)
        journal = _journal(measurer, [step for _, step in queue])
        job = journal.read_text()
        stored = {run.id: run for run in load_runs(measurer.store, Selection(job=job))}
        if stored:
            measurer.say(f"Resuming: {len(stored)} of {len(queue)} runs are stored already.")
        collected, stopwatch, dropped = Collected(), _Stopwatch(measurer, points), set()
        for index, (point, step) in enumerate(queue):
            if id(point) in dropped:
                continue
            run_id = digest([job, step])
            try:
                run = stored.get(run_id) or stopwatch.measure(point, job, run_id)
            except Unsupported as reason:
                dropped.add(id(point))
                if str(reason) not in collected.unsupported:
                    collected.unsupported.append(str(reason))
                continue
            collected.runs.append(run)
            if run.failure and run.failure.kind in _NOT_REPEATED:
                dropped.add(id(point))
            if run_id not in stored:
                left = [later for later, _ in queue[index + 1 :] if id(later) not in dropped]
                done = len(collected.runs)
                report(Progress(run, done, done + len(left), stopwatch.seconds_for(left)))
        journal.unlink()
    return collected


def _interleaved(points: Sequence[Point], processes: int | None) -> Iterator[tuple[Point, int]]:
    """A revision's points take turns, and a different one leads each round, so that drift favours none."""
    for _, group in groupby(points, key=lambda point: (point.revision.key, point.revision.build.label)):
        counted = [(point, processes or _usual_processes(point)) for point in group]
        for turn in range(max(count for _, count in counted)):
            lead = turn % len(counted) if len(counted) > 2 else 0
            yield from ((point, turn) for point, count in counted[lead:] + counted[:lead] if turn < count)


def _usual_processes(point: Point) -> int:
    return min(point.benchmark.processes, QUICK_PROCESSES) if point.workload.quick else point.benchmark.processes


def _journal(measurer: Measurer, steps: list[str]) -> Path:
    """A file that holds the job's id until it ends. After a driver's update, the same command is another job."""
    drivers = [(gpu.driver, gpu.driver_version) for gpu in measurer.fingerprint.gpus]
    out = measurer.out and str(measurer.out.absolute())
    path = cache_path() / "jobs" / digest([str(measurer.store.path), out, drivers, steps])
    if not (path.exists() and path.read_text()):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"run-{uuid.uuid4().hex}")
    return path


class _Stopwatch:
    """Times each build and process, to estimate how long the rest of a job will take."""

    def __init__(self, measurer: Measurer, points: Sequence[Point]) -> None:
        self.measurer = measurer
        self.unbuilt = {point.revision.key for point in points if point.needs_building}
        self.builds: list[float] = []
        self.processes: dict[str, float] = {}  # by workload

    def measure(self, point: Point, job: str, run_id: str) -> Run:
        if point.revision.key in self.unbuilt:
            started = time.monotonic()
            self.measurer.prepare(point)
            self.builds.append(time.monotonic() - started)
            self.unbuilt.remove(point.revision.key)
        run = self.measurer.measure(point, job=job, id=run_id)
        if not run.failure or not self.processes:
            self.processes[digest(point.workload)] = run.seconds or 0
        return run

    def seconds_for(self, points: Sequence[Point]) -> float:
        usual = sum(self.processes.values()) / len(self.processes)
        incremental = self.builds[1:] or self.builds or [0]  # the first build starts from nothing
        revisions = {point.revision.key for point in points}
        measuring = sum(self.processes.get(digest(point.workload), usual) for point in points)
        warming = usual * max(0, len(revisions) - 1)
        return measuring + warming + len(revisions & self.unbuilt) * sum(incremental) / len(incremental)
