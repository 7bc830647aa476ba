"""Where the time went: the profiles of both sides, graph by graph, beside the rows that they explain."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import median
from typing import NamedTuple

from msgspec.structs import replace

from ...data.model.profiles import PROFILE, OpTiming, Profile, graph_key
from ...data.model.runs import Build
from ...data.model.samples import Sample
from ...data.model.series import Series
from ..profile.breakdown import Breakdown, OpVerdict, Part, break_down, moved_kernels, runs_graph
from .interval import History, measured_apart
from .pairing import Pair, pair_up
from .rows import MOVED, Row, judge, reading_order
from .sides import Axis
from .thresholds import THRESHOLDS


class Graph(NamedTuple):
    """One side's profile of one test."""

    profile: Profile
    runs: Sample  # of one of its ops, for when and in what environment they all ran

    @property
    def series(self) -> Series:
        return whole_graph(self.runs.series)

    @property
    def build(self) -> Build:
        return self.profile.build


GraphPair = tuple[Graph, Graph]


def whole_graph(op: Series) -> Series:
    """A series that stands for all the ops of this one's graph, whose names may differ between the sides."""
    return replace(op, op="all ops", calls=None)


def pair_graphs(pairs: Sequence[Pair], axes: Sequence[Axis]) -> list[GraphPair]:
    """The graphs that the samples of ops among these pairs make up."""

    def graphs(samples: Iterable[Sample | None]) -> Iterable[tuple[Series, Graph]]:
        by_graph: dict[object, list[Sample]] = defaultdict(list)
        for sample in samples:
            if sample and sample.series.benchmark == PROFILE and sample.series.op and sample.values:
                by_graph[graph_key(sample.series)].append(sample)
        return ((graph.series, graph) for graph in map(_graph, by_graph.values()))

    return [(a, b) for a, b in pair_up(graphs(a for a, _ in pairs), graphs(b for _, b in pairs), axes) if a and b]


def judge_with_ops(
    pairs: Sequence[Pair],
    graphs: Sequence[GraphPair],
    alpha: float = THRESHOLDS.alpha,
    margin: float = THRESHOLDS.margin,
    histories: Mapping[str, History] | None = None,
) -> tuple[list[Row], list[Breakdown]]:
    """One `alpha` covers it all: speeds and ops each have half."""
    rows = judge(pairs, alpha / 2 if graphs else alpha, margin, histories)
    return explain(rows, graphs, alpha / 2 if rows else alpha)


def explain(rows: Sequence[Row], graphs: Sequence[GraphPair], alpha: float) -> tuple[list[Row], list[Breakdown]]:
    """The rows, each with its breakdown if it has one, and one breakdown for each graph. The graphs share `alpha`."""
    by_model: dict[object, list[int]] = defaultdict(list)
    for index, row in enumerate(rows):
        by_model[row.series.machine, row.series.model_id].append(index)
    explained, breakdowns = list(rows), []
    for a, b in sorted(graphs, key=lambda pair: reading_order(pair[1].profile.series)):
        series, share = b.profile.series, alpha / len(graphs)
        own = {
            i: _break_down(a, b, share, rows[i])
            for i in by_model[series.machine, series.model_id]
            if _runs(rows[i], a, b)
        }
        for index, breakdown in own.items():
            if not explained[index].breakdown or rows[index].series.test == series.test:
                explained[index] = rows[index]._replace(breakdown=breakdown)
        breakdowns.append(next(iter(own.values()), None) or _break_down(a, b, share))
    return explained, breakdowns


def has_suspects(a: Graph, b: Graph, breakdown: Breakdown) -> bool:
    """Whether ops that are not yet flagged would name a kernel, if each were tested alone. More runs settle that."""
    if len(a.runs.values) == len(b.runs.values) == 1:
        moved = (op for op in breakdown.ops if op.speedup and abs(op.added) >= THRESHOLDS.lone_suspicion * op.a)
        suspects = [op._replace(verdict="likely slower" if op.added > 0 else "likely faster") for op in moved]
    else:
        lenient = break_down(a.profile, b.profile, alpha=THRESHOLDS.suspicion * len(breakdown.ops))
        flagged = {op.name for op in breakdown.ops if op.verdict in MOVED}
        suspects = [op for op in lenient.ops if op.name not in flagged]
    return bool(moved_kernels(breakdown._replace(ops=suspects)))


def _graph(ops: Sequence[Sample]) -> Graph:
    newest = max(op.processes[-1].order for op in ops)
    ops = [op for op in ops if op.processes[-1].order == newest]  # so an op whose calls vary is counted once
    timings = {op.series.op or "": OpTiming(op.series, op.values) for op in ops}
    per_layer = [run.per_layer for run in ops[0].processes if run.per_layer]
    return Graph(Profile(ops[0].build, timings, median(per_layer) if per_layer else None), ops[0])


def _runs(row: Row, a: Graph, b: Graph) -> bool:
    """Whether these are the graphs that the row's test runs, at the row's builds."""
    return row.series.benchmark == "llama-bench" and all(
        speed and speed.value and speed.build == graph.build and runs_graph(speed.series, graph.profile.series)
        for speed, graph in ((row.a, a), (row.b, b))
    )


def _break_down(a: Graph, b: Graph, alpha: float, row: Row | None = None) -> Breakdown:
    drift = 0.0
    if measured_apart(a.runs, b.runs):
        drift = math.inf if b.runs.series.is_software else THRESHOLDS.drift_deviations
    if not (row and row.a and row.a.value and row.b and row.b.value):
        return break_down(a.profile, b.profile, None, alpha, drift)
    found = break_down(a.profile, b.profile, (row.a.value, row.b.value), alpha, drift)
    return found._replace(
        outside=found.outside and found.outside._replace(verdict=_outside(row, found.total, found.outside))
    )


def _outside(row: Row, total: Part, outside: Part) -> OpVerdict:
    """The time outside ops has moved if the row has, and by more than its ops explain, so it takes no alpha."""
    if not (row.low and row.high):
        return "unknown"
    least, most = (total.a / speed - total.a - (total.added - outside.added) for speed in (row.high, row.low))
    if row.answer == "slower" and least > 0:
        return "slower"
    if row.answer == "faster" and most < 0:
        return "faster"
    return "same" if max(most, -least) <= THRESHOLDS.margin * total.a else "unknown"
