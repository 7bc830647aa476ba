"""Where the time went between two builds of a range, and the op that explains it."""

from collections import defaultdict
from dataclasses import replace

from ...analysis.profile.breakdown import Breakdown, break_down
from ...analysis.profile.pairing import REGROUPED
from ...analysis.profile.text import moved_kernels
from ...collectors.benchmarks.trial import Unsupported
from ...data.model.profiles import PER_LAYER, PROFILE, OpTiming, Profile
from ...data.model.series import Aliases, Topic, derive_series
from ...data.model.value import build_value
from .ranges import CommitRange, Range
from .runs import RunLog
from .symptoms import FigureKey, FigureSymptom, Symptom, figures_of

SPEED = "llama-bench"
EXPLAINED = 0.5  # the share of a graph's added time for which an op, or a commit, must account

_PROFILE_RUNS, _SPEED_RUNS = 2, 3  # of each build. Ops repeat far better than speeds


def has_graph(span: Range, symptom: Symptom) -> bool:
    """Whether the symptom is the speed of one graph, or the time of an op in it."""
    is_figure = isinstance(symptom, FigureSymptom) and not symptom.key.occurrence
    return is_figure and isinstance(span, CommitRange) and symptom.subject.benchmark in (SPEED, PROFILE)


def with_benchmark(span: Range, name: str) -> Range:
    return replace(span, base=span.base.with_workload(bench=name))


def with_settings(span: CommitRange, settings: dict[str, str]) -> CommitRange:
    return replace(span, base=span.base.with_workload(settings=span.base.workload.settings | settings))


def breakdown_between(runs: RunLog, span: Range, symptom: Symptom, good: int, bad: int) -> Breakdown | None:
    """None where the symptom has no graph, or a build has no perf logger."""
    if not has_graph(span, symptom):
        return None
    test = symptom.subject.test
    try:
        before = _profile(runs, with_benchmark(span, PROFILE), good, test)
        after = before and _profile(runs, with_benchmark(span, PROFILE), bad, test)
    except Unsupported:
        return None
    if not (before and after):
        return None
    old, new = _speeds(runs, with_benchmark(span, SPEED), (good, bad), test)
    return break_down(before, after, (old, new) if old and new else None)


def explaining_op(breakdown: Breakdown) -> FigureKey | None:
    """The kernel that accounts for most of the change in a graph's time, if one does."""
    total = breakdown.total.added
    for kernel in moved_kernels(breakdown):
        if kernel.name != REGROUPED and total and kernel.added / total >= EXPLAINED:
            return FigureKey(PROFILE, breakdown.b.series.test, op=kernel.name)
    return None


def _speeds(runs: RunLog, span: Range, sides: tuple[int, int], test: str | None) -> list[float | None]:
    for count in range(1, _SPEED_RUNS + 1):
        for side in sides:
            runs.at(span, side, count)
    key = FigureKey(SPEED, test)
    by_side = ([figures_of(run) for run in runs.at(span, side)] for side in sides)
    return [build_value([figures[key].value for figures in side if key in figures]) for side in by_side]


def _profile(runs: RunLog, span: Range, index: int, test: str | None) -> Profile | None:
    taken = runs.at(span, index, _PROFILE_RUNS)
    by_op = defaultdict(list)
    for run in taken:
        for measurement in run.measurements:
            if measurement.subject.op and measurement.subject.test == test and measurement.value:
                by_op[measurement.subject.op].append(measurement)
    if not by_op:
        return None
    topics = [Topic(taken[-1].machine, taken[-1].policy.name, own[-1].subject) for own in by_op.values()]
    ops = {
        op: OpTiming(series, [measurement.value for measurement in by_op[op]])
        for op, series in zip(by_op, derive_series(topics, Aliases()), strict=True)
    }
    per_layer = [m.extra[PER_LAYER] for m in next(iter(by_op.values())) if PER_LAYER in m.extra]
    return Profile(taken[-1].build, ops, build_value(per_layer))
