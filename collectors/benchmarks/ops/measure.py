"""Run test-backend-ops: `perf` for the time of each case, and `test` to compare the same ops with the CPU."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from ....data.errors import VkwatchError
from ....data.model.cases import split_case
from ....data.model.hardware import Device
from ....data.model.runs import Failure, Measurement, Subject
from ....data.model.series import Series
from ....data.model.test_names import parse_test
from ....data.text import listed
from ...backends.backend import backend_of_handle
from ...backends.log import listed_devices, without_colour
from ...machine.devices import capability_facts, expected_device, identify
from ...machine.failures import cpu_fallback, make_failure
from ...machine.process import Finished, gpu_program, run_process
from ...models.model_file import parts_of
from ...models.slices.header import read_header
from ...readers.formats.backend_ops import PerfPrintout, reader
from ...readers.rows import Row
from ..ggml_transfer import ggml_libraries
from ..trial import Outcome, Trial, Unsupported, failure_of, unfinished
from ..workload import Workload
from .cases import Case, cases_of_model, cases_of_shape
from .choice import Choice, escaped, parse_choice, writes_cases

PROGRAM = "test-backend-ops"

_LONGEST_PATTERN = 8000  # characters; Windows limits a command line
# The cause comes before the case in builds since July 2025, and after it in older ones.
_VERDICT = re.compile(r"\b([A-Z][A-Z_\d]*)\(.*\): .*?\b(OK|FAIL)$")


def subjects(trial: Trial) -> list[Subject]:
    """Only the program knows its cases, so a failure names none unless particular ones were asked for."""
    _own_cases(trial)  # bad input is refused before anything is built
    device = expected_device(trial.gpus)
    return [
        Subject(benchmark=PROGRAM, test=case, unit="us", better="lower", device=device, backend="Vulkan")
        for case in trial.workload.cases or [None]
    ]


def narrow(workload: Workload, series: Sequence[Series]) -> Workload:
    cases = tuple(sorted({one.test or "" for one in series}))
    is_usable = all(case.endswith(")") for case in cases) and sum(map(len, cases)) < _LONGEST_PATTERN
    return replace(workload, bench="ops", cases=cases if is_usable else (), settings={})


def measure(trial: Trial) -> Outcome:
    choice, cases = _choice(trial), trial.workload.cases
    if cases:
        names, parameters = zip(*map(split_case, cases), strict=True)
        finished = _run(trial, "perf", tuple(dict.fromkeys(names)), f"^(?:{'|'.join(map(escaped, parameters))})$")
    else:
        finished = _run(trial, "perf", choice.names, choice.pattern)
    log, failure = without_colour(finished.stdout), failure_of(finished)
    logged = {device.handle: device for device in listed_devices(finished.stderr)}
    measurements, used, printout = [], {}, PerfPrintout()

    def device_of(handle: str, description: str | None) -> Device:
        return identify(logged[handle], trial.gpus) if handle in logged else Device(name=description or handle)

    for handle, row in _rows(log, printout):
        case = row.subject.test or ""
        if handle != "BLAS" and (case in cases if cases else choice.takes(case)):
            used[handle] = logged.get(handle)
            device = device_of(handle, row.origin.hardware.gpus)
            measurements.append(Measurement(subject=replace(row.subject, device=device), value=row.value))
    if not (failure or measurements):
        if "-b" in trial.workload.arguments or logged or "Device description" in log:
            raise Unsupported(_why_nothing_ran(trial, log))
        failure = cpu_fallback(finished.log)
    if failure:
        done = {measurement.subject.test for measurement in measurements}
        left = [subject for subject in subjects(trial) if subject.test not in done]
        handle, description = printout.device.get("backend_name", ""), printout.device.get("device_description")
        if description and not handle.startswith("Vulkan"):  # it stopped in another backend
            device = device_of(handle, None if handle == "CPU" else description.strip())
            left = [replace(subject, backend=backend_of_handle(handle), device=device) for subject in left]
        measurements = [*measurements, *unfinished(left)] if left else unfinished(m.subject for m in measurements)
    facts = capability_facts([device for device in used.values() if device])
    return Outcome(measurements=measurements, failure=failure, command=finished.command, facts=facts)


def check(trial: Trial) -> Failure | None:
    """It ignores `cases`, so that a bisect of one meets the fault that the whole run met. Raises `Unsupported`."""
    choice = _choice(trial) if writes_cases(trial.workload) else _choice(trial).in_any_size
    finished = _run(trial, "test", choice.names, choice.pattern)
    verdicts = [found for line in without_colour(finished.stdout).splitlines() if (found := _VERDICT.search(line))]
    failed = [found for found in verdicts if found[2] == "FAIL"]
    if wrong := [found for found in failed if not _is_about_guards(found.string)]:
        ops = listed(sorted({found[1] for found in wrong}), most=4)
        return make_failure("wrong_output", f"wrong results from {ops}", "\n".join(one.string for one in wrong))
    if (failure := failure_of(finished)) and not (failed and finished.returncode == 1):
        return failure
    if not verdicts:
        raise Unsupported(f"its {PROGRAM} has no check for these ops")
    return None


def _is_about_guards(line: str) -> bool:
    """For a case from a file, the guard tensors around it hold whatever was in memory, which may be NaN."""
    return set(re.findall(r"\[([A-Z][A-Z_\d]*)\] |sentinel mismatch", line)) == {"NONE"}


def _choice(trial: Trial) -> Choice:
    """Beside a shape, a type says how to make the case, and is no filter."""
    choice = parse_choice(trial.workload.op)
    return Choice(choice.names) if choice.shape else choice


def _own_cases(trial: Trial) -> list[Case]:
    """Those that take the place of the program's."""
    workload, choice = trial.workload, parse_choice(trial.workload.op)
    if choice.shape and trial.model:
        raise VkwatchError("Give a shape in --op or a --model to take shapes from, not both.")
    if workload.tests and not trial.model:
        raise VkwatchError("With --bench ops, --test chooses the batches of a --model. Choose ops with --op.")
    if not trial.model:
        return cases_of_shape(choice) if choice.shape else []
    batches = []
    for test in workload.tests or (f"pp{workload.default_tokens[0]}", "tg1"):
        if not (tokens := parse_test(test)):
            raise VkwatchError(f"{test} is not a test. Write pp512 for a batch of 512 tokens, or tg128 for one.")
        batches += filter(None, (tokens.prompt, min(tokens.generated, 1)))
    return _cases_of_model(trial.model.path, tuple(batches))


@cache
def _cases_of_model(path: Path, batches: tuple[int, ...]) -> list[Case]:
    return cases_of_model(read_header(parts_of(path)), batches)


def _run(trial: Trial, mode: str, names: Sequence[str], pattern: str) -> Finished:
    program, cases = trial.program(PROGRAM), _own_cases(trial)
    usage, words = trial.usage(program), [mode]
    if len(names) > 1 and "<op,..>" not in usage:
        raise Unsupported(f"The {PROGRAM} of {trial.build_name} takes one op at a time.")
    if cases and "--test-file" not in usage:
        raise Unsupported(f"The {PROGRAM} of {trial.build_name} runs only its own cases. Others need March 2026's.")
    if names:
        words += ["-o", ",".join(names)]
    if pattern != "^" and "[-p " in usage:  # without -p, the other cases are run and then left out
        words += ["-p", pattern]
    with TemporaryDirectory() as folder:
        if cases:
            file, numbers = Path(folder, "cases.txt"), _op_numbers(trial)
            file.write_text("".join(f"{case.line(numbers)}\n" for case in cases), encoding="ascii")
            words += ["--test-file", str(file)]
        return trial.run([*program, *words, *trial.workload.arguments])


def _op_numbers(trial: Trial) -> dict[str, list[int]]:
    base, *_ = ggml_libraries(trial.binaries.libraries)
    finished = run_process([*gpu_program("op_numbers"), base], env=trial.env, timeout=60)
    if not finished.ok:
        raise Unsupported(f"The ops of {trial.build_name} cannot be listed: {finished.last_error_line}")
    return json.loads(finished.stdout)


def _rows(log: str, printout: PerfPrintout) -> Iterator[tuple[str, Row]]:
    """Each with ggml's name for its device."""
    for fields in filter(None, map(printout, log.splitlines())):
        known = reader(list(fields))
        assert known
        yield from ((fields.get("backend_name", ""), row) for row in known.read(list(fields.values()), "."))


def _why_nothing_ran(trial: Trial, log: str) -> str:
    asked = trial.workload.op or "any op"
    if "Device description" not in log and "-b" in trial.workload.arguments:
        return f"{trial.build_name} has no such backend. It has {listed(re.findall(r'Backend [0-9/]+: (.+)', log))}."
    if "not supported" in log:
        return f"This device supports none of the cases for {asked}."
    if trial.model:
        names = listed(sorted({case.name for case in _own_cases(trial)}))
        return f"None of this model's cases matches {asked}. Its ops are {names}."
    return (
        f"The {PROGRAM} of {trial.build_name} times no case that matches {asked}. Check the spelling. "
        "It times only some ops: for another, add a shape, as in --op 'SWIGLU 14336x512', or a --model."
    )
