"""Which samples of two sides belong together, and which of their runs can be compared."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import TypeVar

from ...data.model.runs import Measurement, Run
from ...data.model.samples import Facts, Process, Sample, valid_figures
from ...data.model.series import Aliases, Series, Topic, derive_series
from .sides import Axis

Pair = tuple[Sample | None, Sample | None]
T = TypeVar("T")

_PAIRED_BY = ("machine", "device_id", "driver", "backend", "policy", "benchmark", "model_id", "test", "size_bytes")


def pair_up(
    a: Iterable[tuple[Series, T]], b: Iterable[tuple[Series, T]], axes: Sequence[Axis]
) -> list[tuple[T | None, T | None]]:
    """Match the items whose series differ in nothing but these axes. Of two on one side that fit, the later counts."""

    def key(series: Series) -> tuple[object, ...]:
        fields = [getattr(series, name) for name in _PAIRED_BY if name not in axes]
        return *fields, series.measure, frozenset(series.settings.items())

    first, second = ({key(series): item for series, item in side} for side in (a, b))
    return [(first.get(shared), second.get(shared)) for shared in first | second]


def pair_runs(a: Sequence[Run], b: Sequence[Run], axes: Sequence[Axis] = ()) -> list[Pair]:
    """The samples of two sets of runs, matched up."""
    topics = [Topic(run.machine, run.policy.name, m.subject) for run in (*a, *b) for m in run.measurements]
    derived = derive_series(topics, Aliases())
    series, ids = {each.id: each for each in derived}, (each.id for each in derived)

    def samples(runs: Sequence[Run]) -> list[tuple[Series, Sample]]:
        processes: dict[str, list[Process]] = defaultdict(list)
        for run in runs:
            repeats: dict[str, list[Measurement]] = defaultdict(list)
            for measurement in run.measurements:
                repeats[next(ids)].append(measurement)
            facts, order = frozenset(run.environment.facts.items()), run.started_at.timestamp() if run.started_at else 0
            for id, measurements in repeats.items():
                figures = valid_figures((m.value for m in measurements), run.failure)
                stddev = max(m.stddev or 0 for m in measurements)
                processes[id].append(Process(figures, stddev, run.failure, facts, run.simulated, order))
        return [(series[id], Sample(series[id], runs[-1].build, found)) for id, found in processes.items()]

    return pair_up(samples(a), samples(b), axes)


def in_shared_environments(a: Sample, b: Sample) -> Pair:
    """Set aside the runs whose environment the other side was never measured in, unless none would be left."""
    facts_a, facts_b = ({run.facts for run in side.processes} for side in (a, b))
    shared = {facts for x in facts_a for y in facts_b if not conflicts(x, y) for facts in (x, y)}
    if not shared or shared == facts_a | facts_b:
        return a, b

    def narrowed(side: Sample) -> Sample:
        kept = [run for run in side.runs if run.control or run.facts in shared]
        return Sample(side.series, side.build, kept, set_aside=len(side.runs) - len(kept))

    return narrowed(a), narrowed(b)


@lru_cache(4096)
def conflicts(a: Facts, b: Facts) -> list[tuple[str, str, str]]:
    """The facts that both record, with different values."""
    other = dict(b)
    return sorted((fact, value, other[fact]) for fact, value in a - b if fact in other)
