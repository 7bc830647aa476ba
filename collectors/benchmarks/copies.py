"""What the two transfer benchmarks share: their sizes, and a child process whose readings become an Outcome."""

import dataclasses
import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from ...data.errors import VkwatchError
from ...data.model.hardware import Gpu
from ...data.model.record import to_json
from ...data.model.runs import Failure, Measurement, Subject
from ...data.model.series import Series
from ...data.text import format_bytes
from ..gpu.protocol import PREFIX, Cell, Reading, Request
from ..machine.failures import make_failure
from ..machine.process import Finished, gpu_program
from .trial import Outcome, Trial, Unsupported, failure_of
from .workload import Workload

SIZES = (2**11, *(4**power for power in range(6, 16)))
QUICK_SIZES = (2**11, 2**16, 2**20, 2**26)
LARGEST = 2**32
SAMPLES = 7
QUICK_SAMPLES = 5


class Planned(NamedTuple):
    """A measurement that is still to be made, and the cell whose reading will give its value."""

    subject: Subject
    cell: Cell
    extra: dict[str, Any]


def gpu_of(trial: Trial) -> Gpu:
    if trial.gpu is None:
        raise Unsupported(f"{trial.workload.bench} needs a Vulkan device. `vkwatch doctor` says why there is none.")
    return trial.gpu


def sizes_of(workload: Workload) -> list[int]:
    for size in workload.sizes:
        if size % 64 or not 0 < size <= LARGEST:
            raise VkwatchError(f"A transfer's size is a multiple of 64 bytes, up to 4 GiB. {size} is not.")
    return sorted(set(workload.sizes or (QUICK_SIZES if workload.quick else SIZES)))


def tests_of(workload: Workload, known: Sequence[str]) -> list[str]:
    if unknown := [test for test in workload.tests if test not in known]:
        raise VkwatchError(f"{workload.bench} has no test called {unknown[0]}. Choose from {', '.join(known)}.")
    if workload.arguments:
        raise VkwatchError(f"{workload.bench} runs no program that could take {workload.arguments[0]}.")
    return [test for test in known if test in (workload.tests or known)]


def narrow_transfers(workload: Workload, series: Sequence[Series]) -> Workload:
    tests, sizes = {s.test for s in series if s.test}, {s.size_bytes for s in series if s.size_bytes}
    return replace(workload, tests=tuple(sorted(tests)) or workload.tests, sizes=tuple(sorted(sizes)) or workload.sizes)


def run_child(
    trial: Trial, module: str, plan: Sequence[Planned], **request: Any
) -> tuple[dict[Cell, Reading], Finished]:
    """What a program of collectors/gpu read before it ended, and its output without those lines."""
    cells = tuple(dict.fromkeys(planned.cell for planned in plan))
    samples = trial.workload.repetitions or (QUICK_SAMPLES if trial.workload.quick else SAMPLES)
    asked = to_json(Request(gpu=gpu_of(trial), cells=cells, samples=samples, **request))
    finished = trial.run([*gpu_program(module), asked])
    readings, rest = {}, []
    for line in finished.stdout.splitlines():
        if line.startswith(PREFIX) and line.endswith("}"):
            reading = msgspec.json.decode(line.removeprefix(PREFIX), type=Reading)
            readings[reading.cell] = reading
        elif line:
            rest.append(line)
    return readings, dataclasses.replace(finished, stdout="\n".join(rest))


def outcome_of(
    plan: Sequence[Planned], readings: dict[Cell, Reading], finished: Finished, failure: Failure | None = None
) -> Outcome:
    """Cells that finished keep their values whatever became of the process. `failure` is one that the caller found."""
    skipped = {cell for cell, reading in readings.items() if reading.skipped}
    measurements = [_measurement(one, readings.get(one.cell)) for one in plan if one.cell not in skipped]
    notes = _skipped(list(readings.values()))
    if not measurements:
        raise Unsupported(" ".join(notes))
    ended = failure or failure_of(finished)
    if ended and ended.kind == "crash" and finished.returncode == 1:  # the child's last line names the cause
        ended = make_failure("error", finished.last_error_line or ended.signature, finished.log)
    if any(planned.cell not in readings for planned in plan):
        failure = ended or make_failure("crash", "exited before its last test", finished.log)
    elif damaged := [reading.cell for reading in readings.values() if not reading.intact]:
        log = "\n".join(f"{cell.test} of {format_bytes(cell.size)}: the bytes differ" for cell in damaged)
        failure = make_failure("wrong_output", "the bytes that arrived are not those that were sent", log)
    elif ended:
        notes.append(f"The process failed after its last test: {ended.signature}.")
    return Outcome(measurements=measurements, failure=failure, note=" ".join(notes) or None)


def _measurement(planned: Planned, reading: Reading | None) -> Measurement:
    subject, cell, extra = planned
    if reading is None:
        return Measurement(subject=subject, value=None, extra=extra)
    if reading.copied < cell.size:
        extra = extra | {"measured_bytes": reading.copied}
    samples = tuple(reading.copied / rate / 1e3 for rate in reading.rates) if subject.unit == "us" else reading.rates
    value = statistics.median(samples)
    if not reading.intact:
        return Measurement(subject=subject, value=None, extra=extra | {"value": value})
    spread = statistics.stdev(samples) if len(samples) > 1 else None
    return Measurement(subject=subject, value=value, stddev=spread, samples=samples, extra=extra)


def _skipped(readings: Sequence[Reading]) -> list[str]:
    """A sentence for each reason, with the smallest size that it held for."""
    sizes: dict[tuple[str, int | None], list[int]] = defaultdict(list)
    for reading in readings:
        if reading.skipped:
            sizes[reading.skipped, reading.cell.memory_type].append(reading.cell.size)
    return [
        f"Not measured from {format_bytes(min(found))}{'' if index is None else f' in memory type {index}'}: {reason}."
        for (reason, index), found in sizes.items()
    ]
