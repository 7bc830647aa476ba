"""profile: the time of each op, from llama-bench under ggml's perf logger.

The logger waits for the GPU after every graph, so that process's own speeds are never kept.
"""

import dataclasses
import re
from collections.abc import Sequence
from statistics import median

from msgspec.structs import replace

from ...data.model.profiles import ONE_LAYER, PROFILE, UNIT
from ...data.model.runs import Measurement, Subject
from ...data.model.series import Series
from ...data.model.test_names import parse_test
from ..backends import perf_logger
from ..models.files import SLICE
from ..models.slices.files import open_slice
from .llama_bench import measure as llama_bench
from .llama_bench.flags import with_tests
from .trial import Outcome, Trial, Unsupported, unfinished
from .workload import Workload

_REPETITIONS = 3
_ONE_LAYER_REPETITIONS = 9  # they are quick, and a projection magnifies their noise

# With --progress, llama-bench announces each test, and in it each warm-up, prefill and timed run.
_TEST_STARTS = re.compile(r"^llama-bench: benchmark \d+/\d+: starting$", re.MULTILINE)
_RUN_STARTS = re.compile(r"^llama-bench: benchmark \d+/\d+: (?:(?:prompt|generation) run (\d+)/)?", re.MULTILINE)


def subjects(trial: Trial) -> list[Subject]:
    return [_as_profiled(subject) for subject in llama_bench.subjects(trial)]


def narrow(workload: Workload, series: Sequence[Series]) -> Workload:
    return llama_bench.narrow(workload, series)


def measure(trial: Trial) -> Outcome:
    workload = replace(trial.workload, repetitions=trial.workload.repetitions or _REPETITIONS)
    logged = dataclasses.replace(
        trial,
        workload=replace(workload, arguments=(*workload.arguments, "--progress")),
        env=trial.env | {perf_logger.VARIABLE: "1"},
    )
    outcome, log = llama_bench.measure_with_log(logged)
    tests = [m for m in outcome.measurements if m.subject.benchmark == "llama-bench"]
    if outcome.failure:
        return dataclasses.replace(outcome, measurements=unfinished(_as_profiled(m.subject) for m in tests))
    one_layer = _one_layer_times(trial, tests)
    measurements = []
    for test, part in zip(tests, _TEST_STARTS.split(log)[1:], strict=False):
        extra = {ONE_LAYER: one_layer[key]} if (key := _key(test)) in one_layer else {}
        measurements += (replace(op, extra=op.extra | extra) for op in _ops(test.subject, part))
    if not measurements:
        raise Unsupported(f"{trial.build_name} printed no op times. They need the Vulkan backend, from about b5520.")
    return dataclasses.replace(outcome, measurements=measurements)


def _ops(subject: Subject, log: str) -> list[Measurement]:
    """Of one test. Warm-up and prefill graphs are announced without a repetition's number, and are left out."""
    _, *numbers_and_texts = _RUN_STARTS.split(log)
    repetitions: dict[str, list[perf_logger.Block]] = {}
    for number, text in zip(numbers_and_texts[::2], numbers_and_texts[1::2], strict=True):
        if number:
            repetitions.setdefault(number, []).extend(perf_logger.read_blocks(text))
    tokens = parse_test(subject.test)
    graphs = tokens.graphs(subject.settings) if tokens else 1
    return perf_logger.op_measurements(list(repetitions.values()), graphs, subject)


def _one_layer_times(trial: Trial, tests: Sequence[Measurement]) -> dict[object, float]:
    """For a slice, the time of a generated token with one layer, which analysis/profile/projection.py needs."""
    name = trial.workload.model
    generating = [m.subject.test or "" for m in tests if (t := parse_test(m.subject.test)) and not t.prompt]
    if not (generating and name and trial.model and trial.model.facts.slice):
        return {}
    model = open_slice(name.removeprefix(SLICE), lambda text: None, layers=1)
    workload = replace(trial.workload, repetitions=trial.workload.repetitions or _ONE_LAYER_REPETITIONS)
    shallow = dataclasses.replace(trial, workload=with_tests(workload, generating), model=model)
    outcome = llama_bench.measure(shallow)  # should it fail, the projection does without
    return {_key(m): 1e6 / median(m.samples) for m in outcome.measurements if m.samples and min(m.samples) > 0}


def _key(measurement: Measurement) -> object:
    return measurement.subject.test, frozenset(measurement.subject.settings.items())


def _as_profiled(subject: Subject) -> Subject:
    return replace(subject, benchmark=PROFILE, unit=UNIT, better="lower")
