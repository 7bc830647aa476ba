"""llama-bench: prompt processing and generation, on the device that really ran them."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from ....data.errors import VkwatchError
from ....data.model.devices import together
from ....data.model.flags import FLAGS
from ....data.model.hardware import Device
from ....data.model.runs import Measurement, Model, Subject
from ....data.model.series import USUAL_SETTINGS, Series
from ...backends.log import placement_measurements
from ...backends.vulkan import VULKAN, named_device
from ...machine.devices import expected_device, logged_gpus, remember_device
from ...machine.failures import cpu_fallback, make_failure
from ...machine.system import link_file
from ...models.model_file import parts_of
from ...readers.formats.llama_bench import build_of, json_rows, measurement_of
from ..trial import Outcome, Trial, Unsupported, failure_of, unfinished
from ..workload import Workload
from .flags import (
    Request,
    flags_for,
    has_auto_flash_attention,
    known_flags,
    names_tests,
    request_of,
    split_arguments,
    translated,
    with_tests,
)

SLICE_DEPTH = 4096  # tokens in the cache, for the second half of a slice's tests

_UNKNOWN_TO_THE_BUILD = re.compile(r"unknown model architecture|invalid ggml type|type < GGML_TYPE_COUNT")
_ABSENT_DEVICE = re.compile(r"error: invalid device: (\w+)")
_WITHOUT_AND_WITH = ["0", "auto"]  # flash attention
_AUTOMATIC_CONTEXT = re.compile(r"flash_attn += auto")


def subjects(trial: Trial) -> list[Subject]:
    return _subjects(trial, _request(trial))


def _subjects(trial: Trial, request: Request) -> list[Subject]:
    device, model = expected_device(trial.gpus), trial.model and trial.model.facts
    about = partial(Subject, benchmark="llama-bench", unit="t/s", device=device, backend=VULKAN.name, model=model)
    return [about(test=test, settings=settings) for test, settings in request.combinations()]


def narrow(workload: Workload, series: Sequence[Series]) -> Workload:
    if any(one.benchmark != workload.bench or not one.test for one in series):
        return workload  # placement depends on the largest test
    values, words = split_arguments(with_tests(workload, ()).arguments)
    for name in values:
        swept = {one.settings.get(name, USUAL_SETTINGS.get(name)) for one in series}
        kept = [value for value in values[name] if value in swept]
        words += [FLAGS[name].short, ",".join(kept if len(kept) == len(swept) else values[name])]
    if "flash_attn" not in request_of(workload).values and all(s.settings.get("flash_attn") == "auto" for s in series):
        words += [FLAGS["flash_attn"].short, "auto"]  # or it would run both ways
    return with_tests(replace(workload, arguments=tuple(words)), (one.test or "" for one in series))


def measure(trial: Trial) -> Outcome:
    return measure_with_log(trial)[0]


def measure_with_log(trial: Trial) -> tuple[Outcome, str]:
    assert trial.model
    program = trial.program("llama-bench")
    usage = trial.usage(program)
    lacking = [name for name in _slice_defaults(trial) if FLAGS[name].short not in known_flags(usage)]
    request = translated(_request(trial, without=lacking), usage)
    both_ways = _runs_both_ways(trial, request, usage)
    if both_ways:
        request = request._replace(values=request.values | {"flash_attn": _WITHOUT_AND_WITH})
    flags, wanted = flags_for(request, usage), _subjects(trial, request)
    with _without_commas(trial.model.path) as path:
        # Only the verbose log says where the model went.
        finished = trial.run([*program, "-m", path, *flags, "-o", "json", "-v"])
    failure, rows, measured = failure_of(finished), json_rows(finished.stdout), []
    if failure and trial.model.facts.slice and _UNKNOWN_TO_THE_BUILD.search(finished.log):
        raise Unsupported(f"{trial.build_name} is too old to load {trial.model.facts.slice.model}.")
    if failure and (absent := _ABSENT_DEVICE.search(finished.log)) and not absent[1].startswith(VULKAN.name):
        raise Unsupported(
            f"{trial.build_name} has no device {absent[1]}. It needs a build with that backend, and a GPU for it."
        )
    try:
        measured += map(measurement_of, rows)
    except VkwatchError as error:
        failure = failure or make_failure("error", f"llama-bench printed a bad row: {error}", finished.log)

    gpus = logged_gpus(finished.stderr, trial.gpus)
    ran_on = _device_in_row(rows[0], trial) if gpus.is_silent and rows else gpus.used
    if measured and ran_on is None and not all(_asks_for_cpu(m.subject) for m in measured):
        failure, measured = cpu_fallback(finished.log), []
    elif not (failure or measured):
        failure = make_failure("error", "llama-bench printed no results", finished.log)

    model = _model(trial, measured)
    backend = gpus.backend or (measured[0].subject.backend if measured else VULKAN.name)
    if request.values.get("devices") == ["none"]:  # a row names every backend that was compiled in
        backend = "CPU"
    as_run = partial(replace, model=model, backend=backend)
    measurements = [replace(m, subject=as_run(m.subject, device=ran_on or Device(name="CPU"))) for m in measured]
    if ran_on and backend == VULKAN.name:
        remember_device(trial.gpus, ran_on)
    if failure:
        left = [as_run(subject, device=ran_on or subject.device) for subject in _unmeasured(wanted, measured)]
        # If it printed every row and then crashed, there is no telling which test did the harm.
        measurements = [*measurements, *unfinished(left)] if left else unfinished(m.subject for m in measurements)
    else:
        placed, log = list(zip(rows, measurements, strict=True)), finished.stderr
        if both_ways:
            placed = [(row, m) for row, m in placed if m.subject.settings.get("flash_attn") != "auto"]
            log = _AUTOMATIC_CONTEXT.split(log, maxsplit=1)[0]
        if len({tuple(m.subject.settings.items()) for _, m in placed}) == 1:  # a sweep has no single placement
            largest = max(placed, key=lambda pair: _tokens(pair[0]))[1].subject
            measurements += placement_measurements(log, replace(largest, device=gpus.offered or largest.device))
    build = build_of(rows[0]) if measured else None
    note = " ".join(f"This build has no {FLAGS[name].long}, so slices are measured without." for name in lacking)
    outcome = Outcome(
        measurements=measurements,
        failure=failure,
        command=finished.command,
        facts=gpus.facts,
        build=build,
        note=note or None,
    )
    return outcome, finished.stderr


def _request(trial: Trial, without: Sequence[str] = ()) -> Request:
    request = request_of(trial.workload)
    defaults = {name: values for name, values in _slice_defaults(trial).items() if name not in without}
    return request._replace(values=request.values | defaults)


def _slice_defaults(trial: Trial) -> dict[str, list[str]]:
    """A slice runs as people run its model: with flash attention, and also with a long context."""
    workload = trial.workload
    if not (trial.model and trial.model.facts.slice):
        return {}
    defaults = {"flash_attn": ["1"]}
    if not (workload.quick or names_tests(workload)):
        defaults["n_depth"] = ["0", str(SLICE_DEPTH)]
    asked = request_of(workload).values
    return {name: values for name, values in defaults.items() if name not in asked}


def _runs_both_ways(trial: Trial, request: Request, usage: str) -> bool:
    """Where a build's default is `-fa auto`, a real model runs so. It also runs without, to compare with older ones."""
    is_real = trial.model is not None and not trial.model.facts.random_weights
    return is_real and "flash_attn" not in request.values and has_auto_flash_attention(usage)


def _device_in_row(row: dict[str, object], trial: Trial) -> Device | None:
    """For a wrapper that hides the log. An empty `gpu_info` means the CPU; a missing one says nothing."""
    offered = together([gpu.device for gpu in trial.gpus])
    if "gpu_info" not in row or (offered and row["gpu_info"] == offered.name):
        return offered
    return named_device(str(row["gpu_info"])) if row["gpu_info"] else None


@contextmanager
def _without_commas(model: Path) -> Iterator[Path]:
    """llama-bench would take a path with a comma for two models, so it gets a link."""
    if "," not in str(model):
        yield model
        return
    with TemporaryDirectory() as folder:
        for part in parts_of(model):
            link_file(Path(folder, part.name.replace(",", "_")), part.absolute())
        yield Path(folder, model.name.replace(",", "_"))


def _model(trial: Trial, measured: Sequence[Measurement]) -> Model:
    assert trial.model
    printed = measured[0].subject.model if measured else None
    if not (printed and printed.label):
        return trial.model.facts
    facts = trial.model.with_label(printed.label)
    # The file's own figures come first: builds have differed on whether a tied tensor counts twice.
    return facts if facts.size_bytes else replace(facts, size_bytes=printed.size_bytes, parameters=printed.parameters)


def _unmeasured(wanted: Sequence[Subject], measured: Sequence[Measurement]) -> list[Subject]:
    """A row has every setting, and a wanted subject only those that were asked for."""
    names = list(wanted[0].settings)
    done = {(m.subject.test, *map(m.subject.settings.get, names)) for m in measured}
    return [subject for subject in wanted if (subject.test, *subject.settings.values()) not in done]


def _asks_for_cpu(subject: Subject) -> bool:
    return subject.settings.get("n_gpu_layers") == "0" or subject.settings.get("devices") == "none"


def _tokens(row: dict[str, int]) -> int:
    return sum(int(row.get(name) or 0) for name in ("n_prompt", "n_gen", "n_depth"))
