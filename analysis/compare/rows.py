"""Two sides, row by row: which samples pair up, and whether B is faster, slower, the same, or it cannot be told."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import geometric_mean, median
from typing import Literal, NamedTuple, cast

from ...data.model.runs import Run
from ...data.model.samples import Facts, Process, Sample
from ...data.model.series import Aliases, Series, Topic, derive_series
from ..stats.interval import Basis, Spread, log_ratio
from .sides import Axis, Side

Answer = Literal["faster", "slower", "same", "unknown", "failed"]
Pair = tuple[Sample | None, Sample | None]

FALSE_ALARMS = 0.05  # at most this share of whole comparisons flags any row falsely
ALPHA = FALSE_ALARMS / 2  # real noise is not normal: a test at 5% flagged up to 6% of real runs
MARGIN = 0.05  # "same" means shown to be within this
LEAST_EFFECT = 0.01  # smaller differences are not flagged, however sure


class Row(NamedTuple):
    """`ratio` is B's speed over A's, so above 1 is better whatever the unit. A side is None only beside a failure."""

    a: Sample | None
    b: Sample | None
    answer: Answer
    ratio: float | None = None
    low: float | None = None
    high: float | None = None
    basis: Basis | None = None  # of the interval
    deviation: float | None = None  # between processes, relative
    alpha: float = ALPHA  # its share of the chance of a false alarm

    @property
    def series(self) -> Series:
        """B's, or else A's."""
        return cast(Sample, self.b or self.a).series

    @property
    def simulated(self) -> bool:
        return any(process.simulated for sample in (self.a, self.b) if sample for process in sample.processes)


@dataclass(frozen=True)
class Comparison:
    a: Side
    b: Side
    rows: list[Row]
    left_out: list[Pair]  # speeds that only one side has
    notes: list[str]  # plain sentences: how little is known, what else differs, what was left out
    margin: float = MARGIN

    @property
    def samples(self) -> list[Sample]:
        return [sample for pair in (*(row[:2] for row in self.rows), *self.left_out) for sample in pair if sample]

    @property
    def is_worse(self) -> bool:
        """Whether B is slower or fails anywhere."""
        return any(row.answer == "slower" or (row.b and row.b.failures) for row in self.rows)


def pairing_key(series: Series, axes: Sequence[Axis]) -> tuple[object, ...]:
    """Equal for two series that differ in nothing but these axes."""
    return (
        series.machine, series.device_id, series.backend, series.benchmark, series.model_id,
        frozenset(series.settings.items()), series.test, series.size_bytes, series.unit, series.better,
        "policy" in axes or series.policy, "driver" in axes or series.driver,
    )  # fmt: skip


def pair_runs(a: Sequence[Run], b: Sequence[Run], axes: Sequence[Axis] = ()) -> list[Pair]:
    """The samples of two sets of runs, matched up."""
    found = [(side, run, m) for side, runs in enumerate((a, b)) for run in runs for m in run.measurements]
    derived = derive_series([Topic(run.machine, run.policy.name, m.subject) for _, run, m in found], Aliases())
    facts = {run.id: frozenset(run.environment.facts.items()) for run in (*a, *b)}
    pairs: dict[object, list[Sample | None]] = defaultdict(lambda: [None, None])
    counted = set()
    for (side, run, m), series in zip(found, derived, strict=True):
        if (side, run.id, series.id) not in counted:  # a test that one process repeats is no second process
            counted.add((side, run.id, series.id))
            failure = run.failure if m.value is None else None
            order = run.started_at.timestamp() if run.started_at else 0
            process = Process(m.value, m.stddev, failure, facts[run.id], run.simulated, order)
            pair = pairs[pairing_key(series, axes)]
            earlier = pair[side]
            pair[side] = Sample(series, run.build, (*(earlier.processes if earlier else ()), process))
    return [(first, second) for first, second in pairs.values()]


def like_for_like(a: Sample, b: Sample) -> tuple[Sample, Sample]:
    """Keep the runs whose environment the other side was measured in too, unless there are none."""
    facts_a, facts_b = {p.facts for p in a.processes}, {p.facts for p in b.processes}
    shared = {facts for x in facts_a for y in facts_b if not conflicts(x, y) for facts in (x, y)}
    if not shared or shared == facts_a | facts_b:
        return a, b
    a, b = (side._replace(processes=tuple(p for p in side.processes if p.facts in shared)) for side in (a, b))
    return a, b


@lru_cache(4096)
def conflicts(a: Facts, b: Facts) -> tuple[tuple[str, str, str], ...]:
    """The facts that both record, with different values."""
    other = dict(b)
    return tuple(sorted((fact, value, other[fact]) for fact, value in a - b if fact in other))


def judge(
    pairs: Iterable[Pair], alpha: float = ALPHA, margin: float = MARGIN, usual: Mapping[str, Spread] | None = None
) -> list[Row]:
    """A row for each pair of speeds and for each failure. The rows share `alpha`, so all intervals hold at once.

    `usual` is the spread of a series, by id, at other builds.
    """
    kept, usual = [pair for pair in pairs if _is_row(*pair)], usual or {}
    # By benchmark first, so that a sweep over a hundred sizes cannot drown the two rows of a model.
    tested = Counter(b.series.benchmark for a, b in kept if a and b and _is_tested(a, b, usual))
    shares = {benchmark: alpha / len(tested) / count for benchmark, count in tested.items()}
    rows = (_row(a, b, shares.get(b.series.benchmark, alpha) if b else alpha, margin, usual) for a, b in kept)
    return sorted(rows, key=_reading_order)


def left_out(pairs: Iterable[Pair]) -> list[Pair]:
    """Only `default` sweeps the memory types that no policy lands in, so nobody misses those."""
    return [
        (a, b)
        for a, b in pairs
        if (alone := a or b) and not _is_row(a, b) and _is_speed(alone.series) and "memory" not in alone.series.settings
    ]


def measured_apart(a: Sample, b: Sample) -> bool:
    """Whether all runs of one side came before all of the other."""
    first, second = sorted(sorted(process.order for process in side.processes) for side in (a, b))
    return first[-1] < second[0]


def level(sample: Sample | None) -> float | None:
    """The figure that a side is shown with."""
    values = sample.values if sample else []
    mean: Callable[[list[float]], float] = geometric_mean if min(values, default=0) > 0 else median
    return None if not values else values[0] if len(set(values)) == 1 else mean(values)


def _is_row(a: Sample | None, b: Sample | None) -> bool:
    return bool((a and b and _is_speed(b.series)) or (a and a.failures) or (b and b.failures))


def _is_tested(a: Sample, b: Sample, usual: Mapping[str, Spread]) -> bool:
    """Lone runs with no history get a fixed interval, which takes no share of alpha."""
    repeated = len(a.values) + len(b.values) > 2
    return bool(a.values and b.values) and (repeated or a.series.id in usual or b.series.id in usual)


def _is_speed(series: Series) -> bool:
    """Placement is not one, and a plain memcpy is the same whatever the side."""
    return series.better != "neither" and series.test != "memcpy"


def _row(a: Sample | None, b: Sample | None, alpha: float, margin: float, usual: Mapping[str, Spread]) -> Row:
    failed = any(sample and sample.failures for sample in (a, b))
    if not (a and b and (values_a := a.values) and (values_b := b.values)):
        return Row(a, b, "failed")
    if min(*values_a, *values_b) <= 0:
        return Row(a, b, "failed" if failed else "unknown")
    if a.processes is b.processes and a.series.policy != b.series.policy:  # two policies that land in one memory
        return Row(a, b, "failed" if failed else "same", 1.0, 1.0, 1.0)
    spreads = [usual[sample.series.id] for sample in (a, b) if sample.series.id in usual]
    inner = max((p.stddev or 0) / p.value for p in (*a.processes, *b.processes) if p.value)
    spread, apart = max(spreads, default=None), measured_apart(a, b)
    centre, radius, basis, deviation = log_ratio(values_a, values_b, alpha, spread, inner, apart)
    centre *= -1 if b.series.better == "lower" else 1
    answer: Answer = "unknown"
    if failed:
        answer = "failed"
    elif abs(centre) > max(radius, math.log1p(LEAST_EFFECT)):
        answer = "faster" if centre > 0 else "slower"
    elif abs(centre) + radius <= math.log1p(margin):
        answer = "same"
    ratio, low, high = (math.exp(min(log, 700)) for log in (centre, centre - radius, centre + radius))
    return Row(a, b, answer, ratio, low, high, basis, deviation, alpha)


def _reading_order(row: Row) -> tuple[object, ...]:
    s = row.series
    return (
        s.machine, s.device or "", s.driver or "", s.policy, s.model is None, s.benchmark, s.model or "",
        s.model_id or "", sorted(s.settings.items()), _by_number(s.test or ""), s.size_bytes or 0,
    )  # fmt: skip


@lru_cache(4096)
def _by_number(test: str) -> tuple[object, ...]:
    """So that pp64 comes before pp512."""
    return tuple(int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d{1,18})", test)))
