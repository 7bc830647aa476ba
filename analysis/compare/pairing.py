"""Which samples of two sides belong together, and which of their runs can be compared."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from itertools import product
from typing import Protocol, TypeVar

from ...data.model.devices import device_slug
from ...data.model.profiles import PER_LAYER
from ...data.model.runs import Build, Measurement, Run
from ...data.model.samples import Facts, Process, Sample, valid_figures
from ...data.model.series import Aliases, Series, Topic, derive_series
from .sides import Axis

Pair = tuple[Sample | None, Sample | None]
T = TypeVar("T")
Entry = tuple[Series, T]

_PAIRED_BY = (
    "machine",
    "device_id",
    "driver",
    "backend",
    "policy",
    "benchmark",
    "model_id",
    "test",
    "size_bytes",
    "op",
    "calls",
)
# Its default has changed back and forth between builds, and logs leave a default out. So it rarely means a choice.
LOADING = "use_mmap"


class Measured(Protocol):
    """A sample, or a graph."""

    @property
    def series(self) -> Series: ...
    @property
    def build(self) -> Build: ...


M = TypeVar("M", bound=Measured)


def pair_up(
    a: Iterable[tuple[Series, T]], b: Iterable[tuple[Series, T]], axes: Sequence[Axis]
) -> list[tuple[T | None, T | None]]:
    """Match the items whose series differ in nothing but these axes, or failing that, also in `LOADING`.

    Of two on one side that fit, the later counts. Across backends, each of a device's drivers gets its own pair.
    """
    a, b = list(a), list(b)
    ignored = _set_apart_by(a, b) if "flags" in axes else set()
    ignored |= {"devices"} if "backend" in axes else set()  # which chooses the backend
    pairs = _pair_by(a, b, axes, ignored)
    alone_a, alone_b = [x for x, y in pairs if x and not y], [y for x, y in pairs if y and not x]
    if alone_a and alone_b:
        pairs = [(x, y) for x, y in pairs if x and y] + _pair_by(alone_a, alone_b, axes, ignored | {LOADING})
    return [(x[1] if x else None, y[1] if y else None) for x, y in pairs]


def pairing_key(series: Series, axes: Collection[str], ignored: Collection[str] = ()) -> tuple[object, ...]:
    """Equal for series that differ only in these axes and settings. A driver and a device's id go with the backend."""
    free = (*axes, "driver", "device_id") if "backend" in axes else axes
    fields = [getattr(series, name) for name in _PAIRED_BY if name not in free]
    return *fields, series.measure, frozenset(item for item in series.settings.items() if item[0] not in ignored)


def _pair_by(
    a: list[Entry[T]], b: list[Entry[T]], axes: Sequence[Axis], ignored: set[str]
) -> list[tuple[Entry[T] | None, Entry[T] | None]]:
    groups: dict[object, tuple[list[Entry[T]], list[Entry[T]]]] = defaultdict(lambda: ([], []))
    for side, entries in enumerate((a, b)):
        for entry in entries:
            groups[pairing_key(entry[0], axes, ignored)][side].append(entry)
    pairs = []
    for first, second in groups.values():
        if "backend" in axes and first and second:
            # Backends can name one card differently, and the CPU is set against any.
            crossed = list(product(first, second))
            pairs += [
                (x, y) for x, y in crossed if device_slug(x[0].device_name) == device_slug(y[0].device_name)
            ] or crossed
        else:
            pairs.append((first[-1] if first else None, second[-1] if second else None))
    return pairs


def _set_apart_by(a: list[Entry[T]], b: list[Entry[T]]) -> set[str]:
    """The settings in which no series of one side has a value that the other side has."""
    names = {name for series, _ in (*a, *b) for name in series.settings}
    first, second = ([series.settings for series, _ in side if series.model] for side in (a, b))
    return {name for name in names if {each.get(name) for each in first}.isdisjoint(each.get(name) for each in second)}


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
                per_layer = measurements[0].extra.get(PER_LAYER)
                processes[id].append(
                    Process(figures, stddev, run.failure, facts, run.simulated, order, False, per_layer)
                )
        return [(series[id], Sample(series[id], runs[-1].build, found)) for id, found in processes.items()]

    first, second = samples(a), samples(b)
    # Two folders of binaries may turn out to be two backends.
    if {each.backend for each, _ in first}.isdisjoint(each.backend for each, _ in second):
        axes = (*axes, "backend")
    return pair_up(first, second, axes)


def pair_leftovers(
    pairs: Sequence[tuple[M | None, M | None]], axes: Sequence[Axis], *, across_builds: bool
) -> list[tuple[M | None, M | None]]:
    """A series may have its exact partner at other builds only. Pair it with what else is left alone at these."""
    alone: dict[object, tuple[list[Entry[M]], list[Entry[M]]]] = defaultdict(lambda: ([], []))
    for a, b in pairs:
        if not (a and b) and (sample := a or b):
            alone[None if across_builds else sample.build][sample is b].append((sample.series, sample))
    return [(a, b) for a, b in pairs if a and b] + [pair for a, b in alone.values() for pair in pair_up(a, b, axes)]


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
