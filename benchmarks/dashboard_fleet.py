"""A simulated fleet of any size, for timing the dashboard.

Each device gives 100 measurements at each commit. Where it is profiled too, it gives 2,000 more: 25 ops for each test.
"""

from datetime import UTC, datetime, timedelta

import numpy as np
from msgspec.json import Encoder
from msgspec.structs import replace

from vkwatch.data.model.hardware import Fingerprint, Gpu, MemoryHeap, MemoryType
from vkwatch.data.model.record import digest
from vkwatch.data.model.runs import Build, Environment, Measurement, Model, Run, Subject
from vkwatch.data.model.series import Topic
from vkwatch.data.store.batch import Batch
from vkwatch.data.store.database import Store
from vkwatch.data.store.ingest import add_batch, add_runs

POLICIES = ("default", "device-local")
TESTS = ("pp128", "pp512", "pp2048", "tg128")
MODELS = [Model(label=f"model {n}B", size_bytes=n * 10**9, parameters=n * 10**9) for n in range(1, 11)]
FIRST_BUILD = 7000
_COMMITS_AT_ONCE = 100
_PROFILED_AT_ONCE = 5
OPS = ("GLU", *(f"MUL_MAT_VEC q4_K m={256 * n} n=1 k=4096" for n in range(1, 25)))
_STEPS = 8  # planted over the history, each on every fifth device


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


def fill(store: Store, devices: int, commits: int, profiled: int = 0) -> None:
    """The last `profiled` commits have profiles."""
    for start in range(0, commits, _COMMITS_AT_ONCE):
        add_commits(store, devices, range(start, min(start + _COMMITS_AT_ONCE, commits)), commits)
    for start in range(max(0, commits - profiled), commits, _PROFILED_AT_ONCE):
        add_commits(store, devices, range(start, min(start + _PROFILED_AT_ONCE, commits)), commits, profiles=True)
    if profiled:
        add_runs(store, map(_gpu_read, range(devices)))


def add_commits(
    store: Store, devices: int, commits: range, history: int, turn: int = 0, profiles: bool = False
) -> None:
    """One run for each commit, device and policy, in the order that nights would bring them."""
    subjects = _ops if profiles else _subjects
    topics = [
        Topic(machine(d), policy, subject) for d in range(devices) for policy in POLICIES for subject in subjects(d)
    ]
    each = len(topics) // devices // len(POLICIES)
    builds = [Build(commit=(digest(commit) * 2)[:40], number=FIRST_BUILD + commit) for commit in commits]
    environments = [_environment(device, version) for device in range(devices) for version in ("24.0", "24.3")]
    now = datetime.now(UTC).replace(tzinfo=None)

    def fails(commit: int, device: int, policy: str) -> bool:
        return (commit * 7 + device) % 97 == 0 and policy != "default" and not profiles

    runs = [
        {
            "id": f"{commit}-{device}-{policy}-{turn}{'-ops' if profiles else ''}",
            "machine": machine(device),
            "build": index,
            "policy": policy,
            "environment": 2 * device + (commit > history // 3),
            "started_at": now - timedelta(hours=history - commit),
            "command": "simulated",
            "simulated": True,
            "failure": "device_lost" if fails(commit, device, policy) else None,
        }
        for index, commit in enumerate(commits)
        for device in range(devices)
        for policy in POLICIES
    ]
    runs = [run | {"signature": run["failure"] and "simulated device loss"} for run in runs]

    topic, commit = np.tile(np.arange(len(topics)), len(commits)), np.repeat(commits, len(topics))
    device, ordinal = topic // (each * len(POLICIES)), topic % each
    values = (50 + 9 * ordinal + device) * np.random.default_rng([commits.start, turn]).normal(1, 0.01, len(topic))
    if profiles:  # GLU slows near the end, on every fifth device
        values[(commit >= history - 4) & (device % 5 == 0) & (ordinal % len(OPS) == 0)] *= 1.3
    for step in range(0 if profiles else _STEPS):
        hit = (commit >= history * (step + 1) // (_STEPS + 1)) & (device % 5 == step % 2) & (ordinal % 16 == step)
        values[hit] *= 0.7
    failed = np.repeat([run["failure"] is not None for run in runs], each) & (ordinal == 0)
    ids = (run["id"] for run in runs for _ in range(each))
    rows = zip(ids, ordinal.tolist(), topic.tolist(), values.tolist(), failed.tolist(), strict=True)
    measurements = [
        {"run": id, "ordinal": ordinal, "topic": topic, "value": None if lost else value, "stddev": value / 200}
        for id, ordinal, topic, value, lost in rows
    ]
    encode = Encoder().encode_lines
    add_batch(store, Batch(builds, environments, topics, bytearray(encode(runs)), bytearray(encode(measurements))))


def _subjects(device: int) -> list[Subject]:
    shared = {"device": gpu(device).device, "backend": "Vulkan"}
    inference = [Subject(benchmark="llama-bench", test=t, unit="t/s", model=m, **shared) for m in MODELS for t in TESTS]
    return inference + [
        Subject(benchmark="ggml-transfer", test=test, unit="GB/s", size_bytes=2**power, **shared)
        for test in ("tensor_set", "tensor_get")
        for power in range(11, 31, 4)
    ]


def _ops(device: int) -> list[Subject]:
    profile = {"benchmark": "profile", "unit": "us", "better": "lower", "calls": 4.0}
    return [replace(test, op=op, **profile) for test in _subjects(device) if test.model for op in OPS]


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
