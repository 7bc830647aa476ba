"""An op's findings, weighed against the rest of its graph: what they cost, and whether a fusion explains them."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from functools import cache

import numpy as np
from msgspec.structs import replace

from ....data.model.profiles import graph_key
from ....data.model.series import grouped
from ...profile.names import parse_op
from ...profile.thresholds import THRESHOLDS as PROFILES
from .findings import Finding, Summary
from .histories import Context, Histories
from .thresholds import THRESHOLDS

Times = dict[int, float]  # by series, an op's microseconds in one graph


def weigh_ops(
    family: list[int], histories: Histories, context: Context, summaries: Mapping[int, Summary]
) -> Iterator[tuple[int, Summary]]:
    """New summaries for those ops of a family that had findings, or wanted a rerun."""
    measured = [key for key in family if summaries[key].last]
    if any(summaries[key].findings or summaries[key].wants_rerun for key in measured):
        for graph in grouped(measured, lambda key: graph_key(context.series[key])).values():
            yield from _weigh_graph(graph, histories, context, summaries)


def _weigh_graph(
    graph: list[int], histories: Histories, context: Context, summaries: Mapping[int, Summary]
) -> Iterator[tuple[int, Summary]]:
    def builds_of(key: int) -> slice:
        index = bisect_left(histories.keys, key)
        return slice(histories.starts[index], histories.ends[index])

    @cache
    def values_of(key: int) -> dict[int, float]:
        own = builds_of(key)
        return dict(zip(histories.builds[own].tolist(), histories.values[own].tolist(), strict=True))

    @cache
    def times_at(build: int) -> Times:
        present = (key for key in graph if build in values_of(key))
        return {key: values_of(key)[build] * (context.series[key].calls or 1) for key in present}

    def weighed(finding: Finding) -> Iterator[Finding]:
        before, after = times_at((finding.start or finding.end).build), times_at(finding.end.build)
        slower = (finding.before or 0) * math.expm1(-finding.size)  # microseconds a call
        added = slower * (context.series[finding.series].calls or 1)
        matters = abs(finding.size) >= PROFILES.least_effect and abs(slower) >= PROFILES.least_microseconds
        if matters and not _is_fusion(added, before, after, context):
            yield replace(finding, cost=added / sum(before.values()))

    found = [new for key in graph for finding in summaries[key].findings for new in weighed(finding)]
    found = [finding for finding in found if finding.score() >= THRESHOLDS.op_hint]
    kept = []
    for (build, _), together in grouped(found, lambda finding: (finding.end.build, finding.size > 0)).items():
        is_general = len(together) >= max(THRESHOLDS.most_ops * len(times_at(build)), THRESHOLDS.fewest_ops)
        kept += (replace(finding, whole_graph=is_general) for finding in together)

    for key in graph:
        summary = summaries[key]
        wants_rerun = summary.wants_rerun
        if wants_rerun and summary.last:
            times, scaled = times_at(summary.last.build), histories.scaled[builds_of(key)]
            is_large = times[key] >= THRESHOLDS.op_share * sum(times.values())
            drop = np.median(scaled[-THRESHOLDS.short_history : -1]) - scaled[-1]
            wants_rerun = bool(is_large and drop >= THRESHOLDS.op_surprise)
        if summary.findings or summary.wants_rerun:
            yield key, replace(summary, findings=tuple(f for f in kept if f.series == key), wants_rerun=wants_rerun)


def _is_fusion(added: float, before: Times, after: Times, context: Context) -> bool:
    """Whether an op may have taken over the work of others. Early loggers do not say so in its name."""
    gone, come = before.keys() - after.keys(), after.keys() - before.keys()
    if any(parse_op(context.series[key].op or "").fusion for key in come):
        return False
    freed = sum(before[key] for key in gone) - sum(after[key] for key in come)
    return 0 < added <= freed
