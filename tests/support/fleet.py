"""A small made-up fleet with something for every page."""

import random
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from factories import subject
from vkwatch.data.model.hardware import Fingerprint, Gpu, MemoryHeap, MemoryType
from vkwatch.data.model.runs import Build, Environment, Failure, Measurement, Policy, Run, Subject

FIRST, STEP, UPDATE, LAST = 7000, 7020, 7012, 7029
GIB = 2**30
SMALL_BAR = Gpu(
    index=0,
    name="Test GPU 560",
    kind="discrete",
    vendor_id=0x1002,
    device_id=0x67FF,
    driver="radv",
    driver_version="Mesa 24.0",
    heaps=(MemoryHeap(4 * GIB, True), MemoryHeap(8 * GIB, False), MemoryHeap(2**28, True)),
    types=(MemoryType(0, 1), MemoryType(1, 6), MemoryType(2, 7), MemoryType(1, 14)),
)
UMA = Gpu(
    index=0,
    name="Test APU 8",
    kind="integrated",
    vendor_id=0x1002,
    device_id=0x1638,
    driver="radv",
    driver_version="Mesa 24.0",
    heaps=(MemoryHeap(2 * GIB, True), MemoryHeap(14 * GIB, False)),
    types=(MemoryType(0, 1), MemoryType(1, 6), MemoryType(0, 7), MemoryType(1, 14)),
)
ASSERTION = Failure(kind="assert", signature="GGML_ASSERT(size <= limit) failed", log="ggml.c:1: the log's last line")
SWITCHES = {"default": {}, "device-local": {"GGML_VK_DISABLE_HOST_VISIBLE_VIDMEM": "1"}}


def build(number):
    commit = f"{random.Random(number).getrandbits(160):040x}"
    day = datetime(2025, 11, 1, tzinfo=UTC) + timedelta(days=number - FIRST)
    return Build(commit=commit, number=number, committed_at=day, pull_request=number + 10_000)


def environment(gpu, version="Mesa 24.0"):
    gpus = (replace(gpu, driver_version=version),)
    fingerprint = Fingerprint(cpu="Test CPU", cores=8, memory_bytes=16 * GIB, os="Linux", kernel="6.8", gpus=gpus)
    return Environment(facts={"driver": "radv", "driver version": version, "kernel": "6.8"}, fingerprint=fingerprint)


def fleet_runs():
    """`desk` drops 3.4x in tg128 at STEP, under the default only. `laptop` has a new driver at UPDATE, fails at its
    last builds with a large micro-batch, and has been silent for days."""
    noise, now, runs = random.Random(1), datetime.now(UTC), []

    def run(machine, gpu, number, policy, speeds, settings=None, **fields):
        values = {test: speed and speed * noise.gauss(1, 0.008) for test, speed in speeds.items()}
        measurements = tuple(
            Measurement(
                subject=subject(test, device=gpu.device, settings=settings or {}),
                value=value,
                stddev=value and value / 100,
                samples=(value * 0.99, value, value * 1.01) if value else (),
            )
            for test, value in values.items()
        )
        version = "Mesa 24.3" if machine == "laptop" and number >= UPDATE else "Mesa 24.0"
        started = now - timedelta(days=LAST - number + 5 * (machine == "laptop"), hours=1)
        usual = {"build": build(number), "command": "llama-bench -m model.gguf -o jsonl", "started_at": started}
        runs.append(
            Run(
                machine=machine,
                policy=Policy(policy, SWITCHES[policy]),
                measurements=measurements,
                environment=environment(gpu, version),
                **usual | fields,
            )
        )

    for number in range(FIRST, LAST + 1):
        for _ in range(3):
            for policy in SWITCHES:
                generation = 14.7 if number >= STEP and policy == "default" else 50
                run("desk", SMALL_BAR, number, policy, {"pp128": 380, "pp512": 470, "pp2048": 440, "tg128": generation})
            run("laptop", UMA, number, "default", {"pp512": 150 if number < UPDATE else 180, "tg128": 20})
        fails = number > LAST - 3
        speeds = {"pp512": None if fails else 160}
        run("laptop", UMA, number, "default", speeds, {"n_ubatch": "2048"}, failure=ASSERTION if fails else None)
    patched = replace(build(LAST), label="my patch")
    run(
        "desk",
        SMALL_BAR,
        LAST,
        "default",
        {"tg128": 49},
        build=patched,
        note="Tried by hand.",
        source="https://example.org/1",
    )
    return [*runs, transfer_run()]


def transfer_run():
    peaks = {"DL": 95, "DL+HV+HC": 95, "HV+HC": 6, "HV+HC+CA": 6.2}
    measurements = []
    for size in (2**11, 2**16, 2**20, 2**26, 2**30):
        own = "DL+HV+HC" if size <= 2**28 else "DL"
        for memory, peak in peaks.items():
            lands = {"default": own, "device-local": "DL", "prefer-host": "HV+HC", "sysmem-fallback": own}
            what = Subject(
                benchmark="transfer",
                test="gpu_read",
                unit="GB/s",
                device=SMALL_BAR.device,
                backend="Vulkan",
                size_bytes=size,
                settings={} if memory == own else {"memory": memory},
            )
            extra = {"memory": memory, "policies": [policy for policy in lands if lands[policy] == memory]}
            if size <= 2**28 or memory != "DL+HV+HC":
                measurements.append(Measurement(subject=what, value=peak * size / (size + 2**17), extra=extra))
    return Run(machine="desk", measurements=tuple(measurements), environment=environment(SMALL_BAR))
