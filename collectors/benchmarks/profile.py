"""profile: the time of each op, from llama-bench under ggml's perf logger.

The logger waits for the GPU after every graph, so that process's own speeds are never kept.
"""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Sequence
from statistics import median

from msgspec.structs import replace

from ...data.model.profiles import PER_LAYER, PROFILE, UNIT
from ...data.model.runs import Measurement, Subject
from ...data.model.series import Series
from ...data.model.test_names import canonical_test, parse_test
from ..backends import perf_logger
from ..models.files import SLICE
from ..models.slices.files import open_one_layer
from .llama_bench import measure as llama_bench
from .llama_bench.flags import with_tests
from .trial import Outcome, Trial, Unsupported, unfinished
from .workload import Workload

_REPETITIONS = 3
# Many short samples, since a projection magnifies their noise.
_PER_LAYER_REPETITIONS, _PER_LAYER_TOKENS = 11, 24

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
    per_layer = {} if workload.ops_only else _per_layer_times(trial, tests)
    measurements = []
    for test, part in zip(tests, _TEST_STARTS.split(log)[1:], strict=False):
        extra = {PER_LAYER: per_layer[key]} if (key := _key(test)) in per_layer else {}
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


def _per_layer_times(trial: Trial, tests: Sequence[Measurement]) -> dict[object, float]:
    """For a slice, what each layer adds to a generated token, which analysis/profile/projection.py needs.

    The slice and a cut of one layer run in one process, since the time outside the layers differs between processes.
    """
    name, cut = trial.workload.model, trial.model and trial.model.facts.slice
    generating = [tokens for m in tests if (tokens := parse_test(m.subject.test)) and not tokens.prompt]
    if not (generating and name and cut and cut.layers > 1):
        return {}
    if not (one_layer := open_one_layer(name.removeprefix(SLICE))):
        return {}
    brief = (tokens._replace(generated=min(tokens.generated, _PER_LAYER_TOKENS)).name for tokens in generating)
    workload = with_tests(trial.workload, brief)
    workload = replace(
        workload,
        arguments=(*workload.arguments, "-m", str(one_layer.path)),
        repetitions=workload.repetitions or _PER_LAYER_REPETITIONS,
    )
    outcome = llama_bench.measure(dataclasses.replace(trial, workload=workload))  # if it fails, there are none
    times = defaultdict(list)
    for m in outcome.measurements:
        if m.samples and min(m.samples) > 0:
            times[_key(m)].append(1e6 / median(m.samples))
    return {key: (both[0] - both[1]) / (cut.layers - 1) for key, both in times.items() if len(both) == 2}


def _key(measurement: Measurement) -> object:
    return canonical_test(measurement.subject.test), frozenset(measurement.subject.settings.items())


def _as_profiled(subject: Subject) -> Subject:
    return replace(subject, benchmark=PROFILE, unit=UNIT, better="lower")
