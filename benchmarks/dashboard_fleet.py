"""A simulated fleet of any size, for timing the dashboard.

Each device gives 100 measurements at each commit. Where it is profiled too, it gives 2,000 more: 25 ops for each test.
"""

import sys
import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.json import Encoder
from msgspec.structs import replace

from vkwatch.data.model.hardware import Fingerprint, Gpu, MemoryHeap, MemoryType
from vkwatch.data.model.record import digest
from vkwatch.data.model.runs import Build, Environment, Measurement, Model, Run, Subject
from vkwatch.data.model.series import Topic
from vkwatch.data.store.batch import Batch, MeasurementRow, RunRow
from vkwatch.data.store.database import Store
from vkwatch.data.store.ingest import add_batch, add_runs
from vkwatch.jobs.changes.current import current_changes

POLICIES = ("default", "device-local")
TESTS = ("pp128", "pp512", "pp2048", "tg128")
MODELS = [Model(label=f"model {n}B", size_bytes=n * 10**9, parameters=n * 10**9) for n in range(1, 11)]
FIRST_BUILD = 7000
_COMMITS_AT_ONCE = 50
_SPEEDS = 50  # in one run
OPS = ("GLU", *(f"MUL_MAT_VEC q4_K m={256 * n} n=1 k=4096" for n in range(1, 25)))
_STEPS = 8  # planted over the history, each on every fifth device


class Fleet(NamedTuple):
    devices: int
    commits: int
    profiled: int = 0  # how many of the last commits have profiles
    profiled_models: int = len(MODELS)


FLEETS = {
    "10 thousand": Fleet(2, 30, profiled=10, profiled_models=1),
    "10 million": Fleet(50, 1400, profiled=30),
    "100 million": Fleet(50, 2000, profiled=900),
}


def machine(device: int) -> str:
    return f"runner-{device:02}"


def gpu(device: int) -> Gpu:
    heaps, types = (MemoryHeap(2**33, True), MemoryHeap(2**34, False)), (MemoryType(0, 1), MemoryType(1, 6))
    return Gpu(
        index=0,
        name=f"Simulated GPU {device}",
        kind="discrete",
        vendor_id=1,
        device_id=device,
        driver="radv",
        heaps=heaps,
        types=types,
    )


def kept(folder: Path, size: str) -> Store:
    """The store of that size in this folder, made and analysed if it is not there yet."""
    fleet = FLEETS[size]
    store = Store(folder / f"{size.replace(' ', '-')}.duckdb")
    if not store.path.exists():
        print(f"Simulating {size} measurements", file=sys.stderr)
        fill(store, fleet)
    current_changes(store)
    return store


def fill(store: Store, fleet: Fleet) -> None:
    """In the order that nights would bring them. For speed, most measurements go straight into their table."""
    devices, commits = range(fleet.devices), range(fleet.commits)
    nights = [_jobs(fleet, devices, commit) for commit in commits]
    newest, topics = nights[-1], _topics(fleet, nights[-1])
    batch = _batch(fleet, [job for night in nights for job in night], measured=newest)
    with store.transaction() as connection:
        add_batch(store, batch)
        subjects = connection.execute("SELECT subject_key FROM measurements ORDER BY run_key, ordinal").fetchnumpy()
        connection.execute("DELETE FROM measurements")
    is_op = np.array([topic.subject.op is not None for topic in topics])
    first_run = 1
    for start in range(0, fleet.commits, _COMMITS_AT_ONCE):
        parts = []
        for night in nights[start : start + _COMMITS_AT_ONCE]:
            run, ordinal, value = _measure(fleet, night)
            subject = subjects["subject_key"] if night[-1].is_profile else subjects["subject_key"][~is_op]
            parts.append((first_run + run, ordinal, subject, value))
            first_run += len(night)
        columns = zip(("run_key", "ordinal", "subject_key", "value"), zip(*parts, strict=True), strict=True)
        with store.transaction() as connection:
            connection.register("new", {name: np.concatenate(arrays) for name, arrays in columns})
            connection.execute("""
                INSERT INTO measurements BY NAME
                SELECT new.*, value / 200 AS stddev, reported_build_key, environment_key, false AS control
                FROM new JOIN runs ON key = run_key ORDER BY run_key, ordinal
            """)
    if fleet.profiled:
        add_runs(store, map(_gpu_read, devices))


def add_night(store: Store, fleet: Fleet, device: int) -> None:
    """One device measures the newest commit again, as an upload would bring it."""
    jobs = _jobs(fleet, [device], fleet.commits - 1)
    add_batch(store, _batch(fleet, jobs, measured=jobs, turn=time.time_ns()))


class _Job(NamedTuple):
    """One run."""

    commit: int
    device: int
    policy: str
    is_profile: bool

    @property
    def fails(self) -> bool:
        return (self.commit * 7 + self.device) % 97 == 0 and self.policy != "default" and not self.is_profile


def _jobs(fleet: Fleet, devices: Sequence[int], commit: int) -> list[_Job]:
    kinds = (False, True) if commit >= fleet.commits - fleet.profiled else (False,)
    return [_Job(commit, device, policy, kind) for device in devices for kind in kinds for policy in POLICIES]


def _topics(fleet: Fleet, jobs: list[_Job]) -> list[Topic]:
    return [
        Topic(machine(job.device), job.policy, subject)
        for job in jobs
        for subject in (_ops(job.device, fleet.profiled_models) if job.is_profile else _subjects(job.device))
    ]


def _measure(fleet: Fleet, jobs: list[_Job], turn: int = 0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each measurement of one commit's jobs: its job's index, its place in that job, and its value."""
    commit, ops = jobs[0].commit, fleet.profiled_models * len(TESTS) * len(OPS)
    lengths = [ops if job.is_profile else _SPEEDS for job in jobs]
    run, ordinal = np.repeat(np.arange(len(jobs)), lengths), np.concatenate([np.arange(n) for n in lengths])
    device, is_op, fails = np.array([(job.device, job.is_profile, job.fails) for job in jobs]).T[:, run]
    values = (50 + 9 * ordinal + device) * np.random.default_rng([commit, turn]).normal(1, 0.01, len(run))
    if commit >= fleet.commits - 4:  # GLU slows near the end, on every fifth device
        values[(is_op == 1) & (device % 5 == 0) & (ordinal % len(OPS) == 0)] *= 1.3
    for step in range(_STEPS):
        if commit >= fleet.commits * (step + 1) // (_STEPS + 1):
            values[(is_op == 0) & (device % 5 == step % 2) & (ordinal % 16 == step)] *= 0.7
    values[(fails == 1) & (ordinal == 0)] = np.nan
    return run, ordinal, values


def _batch(fleet: Fleet, jobs: list[_Job], measured: list[_Job], turn: int = 0) -> Batch:
    def id_of(job: _Job) -> str:
        return "-".join(map(str, (*job, turn)))

    builds = [Build(commit=(digest(commit) * 2)[:40], number=FIRST_BUILD + commit) for commit in range(fleet.commits)]
    environments = [_environment(device, version) for device in range(fleet.devices) for version in ("24.0", "24.3")]
    now = datetime.now(UTC).replace(tzinfo=None)
    runs = [
        RunRow(
            id_of(job),
            machine(job.device),
            build=job.commit,
            policy=job.policy,
            environment=2 * job.device + (job.commit > fleet.commits // 3),
            started_at=now - timedelta(hours=fleet.commits - job.commit),
            command="simulated",
            simulated=True,
            failure="device_lost" if job.fails else None,
            signature="simulated device loss" if job.fails else None,
        )
        for job in jobs
    ]
    ids, columns = list(map(id_of, measured)), (column.tolist() for column in _measure(fleet, measured, turn))
    measurements = [
        MeasurementRow(ids[run], ordinal, topic, value, value / 200, None, None)
        for topic, (run, ordinal, value) in enumerate(zip(*columns, strict=True))
    ]
    encode = Encoder().encode_lines
    return Batch(
        builds, environments, _topics(fleet, measured), bytearray(encode(runs)), bytearray(encode(measurements))
    )


def _subjects(device: int) -> list[Subject]:
    shared = {"device": gpu(device).device, "backend": "Vulkan"}
    inference = [Subject(benchmark="llama-bench", test=t, unit="t/s", model=m, **shared) for m in MODELS for t in TESTS]
    return inference + [
        Subject(benchmark="ggml-transfer", test=test, unit="GB/s", size_bytes=2**power, **shared)
        for test in ("tensor_set", "tensor_get")
        for power in range(11, 31, 4)
    ]


def _ops(device: int, models: int) -> list[Subject]:
    profile = {"benchmark": "profile", "unit": "us", "better": "lower", "calls": 4.0}
    return [
        replace(test, op=op, **profile) for test in _subjects(device) if test.model in MODELS[:models] for op in OPS
    ]


def _gpu_read(device: int) -> Run:
    read = Subject(
        benchmark="transfer",
        test="gpu_read",
        unit="GB/s",
        size_bytes=2**28,
        device=gpu(device).device,
        backend="Vulkan",
    )
    measured = (Measurement(subject=read, value=300.0),)
    return Run(machine=machine(device), measurements=measured, environment=_environment(device, "24.3"), simulated=True)


def _environment(device: int, version: str) -> Environment:
    system = Fingerprint(cpu="Simulated", cores=8, memory_bytes=2**35, os="Linux", kernel="6.8", gpus=(gpu(device),))
    return Environment(facts={"driver": "radv", "driver version": f"Mesa {version}"}, fingerprint=system)
