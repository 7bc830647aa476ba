"""For each pair of samples: whether B is faster, slower or the same, or it cannot be told."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple, cast

from ...data.model.profiles import PROFILE
from ...data.model.samples import Bandwidth, Sample
from ...data.model.series import Series
from ...data.text import natural_order
from ..profile.breakdown import Breakdown, moved_kernels
from .interval import Basis, History, allow_for_drift, ratio_bounds, runs_needed, student_interval
from .pairing import Pair
from .sides import Side
from .thresholds import THRESHOLDS

Answer = Literal["failed", "slower", "faster", "likely slower", "likely faster", "same", "unknown"]
MOVED = ("faster", "slower")
LIKELY = ("likely faster", "likely slower")
SETTLED = (*MOVED, "same", "failed")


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
    alpha: float = THRESHOLDS.alpha  # its share of the chance of a false alarm
    breakdown: Breakdown | None = None  # where both sides have a profile of its test

    @property
    def series(self) -> Series:
        """B's, or else A's."""
        return cast(Sample, self.b or self.a).series

    @property
    def projected(self) -> float | None:
        """For a slice with profiles, the ratio that its whole model is projected to have."""
        return self.breakdown and self.breakdown.projected

    @property
    def is_suggestive(self) -> bool:
        """Whether it differs by much more than runs usually do, though it has too few of them to prove that."""
        if self.basis == "runs" or not (self.ratio and self.deviation):
            return False
        return abs(math.log(self.ratio)) > max(math.log1p(THRESHOLDS.hint), THRESHOLDS.hint_deviations * self.deviation)

    def runs_to_settle(self, margin: float) -> float:
        """A side: enough to exclude either no change or the margin, whichever is further from the ratio seen."""
        if not (self.ratio and self.deviation):
            return math.inf
        change = abs(math.log(self.ratio))
        return runs_needed(self.deviation, max(change, math.log1p(margin) - change), self.alpha)

    @property
    def simulated(self) -> bool:
        return any(process.simulated for sample in (self.a, self.b) if sample for process in sample.processes)


class Comparison(NamedTuple):
    a: Side
    b: Side
    rows: list[Row]
    left_out: list[Pair]  # speeds that only one side has
    notes: list[str]  # plain sentences: how little is known, what else differs, what was left out
    margin: float
    bandwidths: Sequence[Bandwidth]  # how fast these machines' GPUs read memory, to explain speeds by
    breakdowns: Sequence[Breakdown] = ()  # one for each graph that both sides have a profile of

    @property
    def is_worse(self) -> bool:
        """Whether B is slower or fails anywhere. A slower kernel counts if it costs a noticeable part of its graph."""
        kernels = (kernel for each in self.breakdowns for kernel in moved_kernels(each, THRESHOLDS.costly_share))
        rows_worse = any(row.answer == "slower" or (row.b and row.b.failures) for row in self.rows)
        return rows_worse or any(kernel.verdict == "slower" for kernel in kernels)


def judge(
    pairs: Iterable[Pair],
    alpha: float = THRESHOLDS.alpha,
    margin: float = THRESHOLDS.margin,
    histories: Mapping[str, History] | None = None,
) -> list[Row]:
    """A row for each pair of speeds and for each failure. `histories` goes by the ids of series.

    All intervals hold at once, by Bonferroni's correction (Dunn, Journal of the American Statistical Association 56,
    1961). Benchmarks share `alpha` first, so that a sweep over a hundred sizes cannot drown the two rows of a model.
    """
    kept = [(a, b, _history(a, b, histories or {})) for a, b in pairs if _is_row(a, b)]
    tested = Counter(b.series.benchmark for a, b, history in kept if a and b and _needs_alpha(a, b, history))
    shares = {benchmark: alpha / len(tested) / count for benchmark, count in tested.items()}
    rows = [
        _row(a, b, shares.get(b.series.benchmark, alpha), margin, history) if a and b else Row(a, b, "failed")
        for a, b, history in kept
    ]
    return sorted(rows, key=lambda row: reading_order(row.series))


def left_out(pairs: Iterable[Pair]) -> list[Pair]:
    """The speeds that only one side has, less the memory types that only the sweep under `default` measures."""
    return [
        (a, b)
        for a, b in pairs
        if (alone := a or b) and not _is_row(a, b) and _is_speed(alone.series) and "memory" not in alone.series.settings
    ]


def _is_row(a: Sample | None, b: Sample | None) -> bool:
    return bool((a and b and _is_speed(b.series)) or (a and a.failures) or (b and b.failures))


def _is_speed(series: Series) -> bool:
    """Placement is not one, a plain memcpy is the same whatever the side, and an op is part of its graph."""
    return series.measure.has_direction and series.test != "memcpy" and not (series.op and series.benchmark == PROFILE)


def _history(a: Sample | None, b: Sample | None, histories: Mapping[str, History]) -> History | None:
    known = [histories[side.series.id] for side in (a, b) if side and side.series.id in histories]
    return max(known, key=lambda history: history.noise.sigma, default=None)


def _needs_alpha(a: Sample, b: Sample, history: History | None) -> bool:
    """Lone runs with no history get a fixed interval, which takes no share of alpha."""
    return bool(a.values and b.values) and (len(a.values) + len(b.values) > 2 or history is not None)


def _row(a: Sample, b: Sample, alpha: float, margin: float, history: History | None) -> Row:
    failed = bool(a.failures or b.failures)
    ratio = b.series.measure.speedup(a.value, b.value)
    if not ratio or min(a.values + b.values) <= 0:
        return Row(a, b, "failed" if failed else "unknown")
    if a.runs[0] is b.runs[0] and a.series.policy != b.series.policy:  # two policies that land in one memory
        return Row(a, b, "failed" if failed else "same", 1.0, 1.0, 1.0)
    inner = max((run.stddev or 0) / max(run.figures) for run in a.processes + b.processes if run.figures)
    interval = allow_for_drift(student_interval(a.values, b.values, alpha, history, inner), a, b, inner)
    ends = [end**b.series.measure.sign for end in ratio_bounds(a.values, b.values, alpha, interval.radius)]
    low, high = min(ratio, *ends), max(ratio, *ends)
    answer: Answer = "unknown"
    if failed:
        answer = "failed"
    elif (low > 1 or high < 1) and max(ratio, 1 / ratio) > 1 + THRESHOLDS.least_effect:
        answer = "faster" if ratio > 1 else "slower"
    elif max(high, 1 / low) <= 1 + margin:
        answer = "same"
    row = Row(a, b, answer, ratio, low, high, interval.basis, interval.deviation, alpha)
    # On a software device, other programs make such differences all the time.
    has_lone_run = min(len(a.values), len(b.values)) == 1 and not b.series.is_software
    if answer == "unknown" and row.basis == "assumed" and has_lone_run and row.is_suggestive:
        return row._replace(answer="likely faster" if ratio > 1 else "likely slower")
    return row


def reading_order(series: Series) -> tuple[object, ...]:
    place = series.machine, series.device or "", series.driver or "", series.policy
    model = series.model is None, series.benchmark, series.model or "", series.model_id or ""
    return place, model, sorted(series.settings.items()), natural_order(series.test or ""), series.size_bytes or 0
