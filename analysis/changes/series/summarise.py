"""From the runs of a batch of series to a summary of each. Speed is analysed for all of them at once."""

from collections.abc import Iterator
from itertools import permutations

import numpy as np
from msgspec.structs import replace

from ....data.model.points import Points
from ....data.model.series import grouped
from ....data.model.snapshot import Batch
from .failures import failure_findings
from .families import PLACEMENT
from .findings import Finding, Summary
from .histories import Context, Histories, in_order, of_series, passing, split_history
from .joins import join_findings
from .ops import weigh_ops
from .pairs import policy_findings
from .placement import placement_findings
from .speed import summarise_speed


def summarise(batch: Batch, context: Context) -> dict[int, Summary]:
    points = in_order(batch.points)
    history, controls = split_history(points, context)
    passed = passing(history)
    histories = Histories(passed, controls, context)
    summaries = dict.fromkeys((key for family in batch.families for key in family), Summary())
    summaries |= summarise_speed(histories)

    found = list(_among_old_builds(passed, controls, context, summaries))
    failing = set(history["series"][np.isnan(history["value"])].tolist())
    for family in batch.families:
        if context.series[family[0]].benchmark == PLACEMENT:
            members = {key: Histories(of_series(passed, key), controls, context) for key in family}
            found += placement_findings({key: (context.series[key], own) for key, own in members.items() if len(own)})
            continue
        for key in failing.intersection(family):
            found += _failures(of_series(history, key), batch.passes.get(key), controls, context)
        if len(family) > 1 and not context.series[family[0]].is_profiled_op:
            found += _policies(family, points, context, summaries)
            found += join_findings(family, passed, context, summaries)

    for finding in found:
        summary = summaries[finding.series]
        summaries[finding.series] = replace(summary, findings=(*summary.findings, finding))
    for family in batch.families:
        if context.series[family[0]].is_profiled_op:
            summaries |= dict(weigh_ops(family, histories, context, summaries))
    for key in np.unique(points["series"][points["simulated"]]).tolist():
        summaries[key] = replace(summaries[key], simulated=True)
    return summaries


def _failures(own: Points, passes: Points | None, controls: Points, context: Context) -> Iterator[Finding]:
    """A failure that names no test or device borrows the passes of the series that it could be."""
    if passes is None:
        return failure_findings(Histories(own, controls, context))
    borrowed = passes[(passes["position"] >= 0) & ~np.isin(passes["build"], own["build"])]
    borrowed["series"] = own["series"][0]
    history = Histories(in_order(np.concatenate((own, borrowed))), controls, context)
    return (replace(finding, before=None) for finding in failure_findings(history))


def _policies(family: list[int], points: Points, context: Context, summaries: dict[int, Summary]) -> Iterator[Finding]:
    def all_but_policy(key: int) -> tuple[object, ...]:
        one = context.series[key]
        return one.machine, one.device_id, one.driver, one.backend, one.compared_settings

    for keys in grouped(family, all_but_policy).values():
        for old, new in permutations(keys, 2):
            a, b = context.series[old], context.series[new]
            if a.policy == "default" != b.policy and a.measure.has_direction:
                noise = max(summaries[old].noise, summaries[new].noise, key=lambda noise: noise.sigma)
                default, other = (of_series(points, key) for key in (old, new))
                default, other = (passing(runs[~runs["control"]]) for runs in (default, other))
                yield from policy_findings(default, other, context, noise)


def _among_old_builds(
    history: Points, controls: Points, context: Context, summaries: dict[int, Summary]
) -> Iterator[Finding]:
    """Old builds that were measured again in another environment make a history of their own, with its other runs."""
    again = passing(controls[~controls["control"]])
    for key, environment in sorted({*zip(again["series"].tolist(), context.environments(again).tolist(), strict=True)}):
        runs = np.concatenate((of_series(again, key), of_series(history, key)))
        positions = dict(runs[["run", "position"]].tolist())
        own = in_order(runs[context.environments(runs) == environment])
        for finding in summarise_speed(Histories(own, controls[controls["control"]], context))[key].findings:
            # Measuring old builds again mostly finds the same steps again.
            if not any(_overlap(finding, known, positions) for known in summaries[key].findings):
                yield finding


def _overlap(one: Finding, other: Finding, positions: dict[int, int]) -> bool:
    """Whether two findings go the same way, in ranges of builds that overlap."""
    starts = [positions[(finding.start or finding.end).run] for finding in (one, other)]
    ends = [positions[finding.end.run] for finding in (one, other)]
    return one.size * other.size > 0 and starts[0] < ends[1] and starts[1] < ends[0]
