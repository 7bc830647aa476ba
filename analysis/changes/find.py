"""From a snapshot of the store to its changes."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ...data.model.changes import Change, Shift
from ...data.model.record import digest
from ...data.model.series import Series, grouped
from ...data.model.snapshot import Snapshot
from ..memory.policies import POLICIES
from .cause import find_cause
from .fleet import Fleet, Span, device_and_driver
from .grouping import Group, find_groups
from .ids import with_lasting_ids
from .series.findings import Finding, Mark, Summary
from .summaries import summarise_all
from .text import described
from .thresholds import THRESHOLDS

_SYNTHETIC = ("transfer", "ggml-transfer")


def analyse(snapshot: Snapshot) -> tuple[dict[int, Summary], list[Change]]:
    """Each series' summary, and every change before triage."""
    summaries = summarise_all(snapshot)
    fleet = Fleet(snapshot, summaries)

    def claim_to_id(group: Group) -> tuple[object, ...]:
        """Two changes can come by the same id. The open one keeps it, or else the one that was seen first."""
        first_series = min(fleet.series[finding.series].id for finding in group.findings)
        return group.state == "recovered", _first_seen(group, fleet).time, group.place, first_series

    found = [_change(group, fleet) for group in sorted(find_groups(fleet), key=claim_to_id)]
    return summaries, with_lasting_ids([*found, *_policy_changes(fleet)], snapshot)


def _first_seen(group: Group, fleet: Fleet) -> Mark:
    return min((finding.first_seen for finding in group.findings), key=lambda mark: (mark.time, fleet.place(mark)))


def _change(group: Group, fleet: Fleet) -> Change:
    findings, lead = group.findings, group.findings[0]
    verdict, failure = find_cause(findings, fleet), fleet.failure(lead)
    # The range is the narrowest that they agree on. Drift has no one place, so all of it is shown.
    agreeing = [f for f in findings if fleet.span(f)[0] <= group.place <= fleet.span(f)[1]]
    shown = [lead] if lead.kind == "drift" else agreeing
    start = max((finding.start for finding in shown if finding.start), key=fleet.place, default=None)
    end = min((finding.end for finding in shown), key=fleet.place)
    recovered = max((f.recovered for f in group.flakes or findings if f.recovered), key=fleet.place, default=None)
    span = max(fleet.span(f)[0] for f in agreeing), min(fleet.span(f)[1] for f in agreeing)
    spared = np.arange(0) if group.flakes else _spared(findings, span, fleet)
    _, distinct = np.unique(fleet.setups[spared], return_index=True)
    examples = fleet.records[spared[distinct]].tolist()  # one for each device, driver and policy
    change = Change(
        id=_id(lead.kind, _origin(group, fleet), failure and failure.signature),
        kind=lead.kind,
        cause="unknown" if group.flakes and not verdict.mismatch else verdict.cause,
        state=group.state,
        start=fleet.build(start),
        end=fleet.builds[end.build].build,
        shifts=tuple(_shift(finding, fleet) for finding in findings),
        headline="",
        score=_score(findings, fleet),
        spared=tuple(fleet.ids[spared]),
        differences=verdict.differences,
        mismatch=verdict.mismatch,
        failure=failure,
        flakes=len({finding.end.build for finding in group.flakes}),
        recovered=fleet.build(recovered),
        simulated=any(fleet.summaries[finding.series].simulated for finding in findings),
    )
    return described(change, examples, _shift(verdict.basis, fleet), max(finding.builds_after for finding in findings))


def _origin(group: Group, fleet: Fleet) -> object:
    """A bisect narrows the range, and other machines join in, but the build that first showed it stays the same."""
    lead, first = group.findings[0], _first_seen(group, fleet)
    if group.flakes:
        return "flaky"
    if lead.kind == "drift":
        return lead.size > 0, min(fleet.series[finding.series].id for finding in group.findings)
    stored = fleet.builds[first.build]
    return stored.build.name if stored.position is not None else (fleet.series[lead.series].machine, first.time)


def _policy_changes(fleet: Fleet) -> Iterator[Change]:
    """One for each policy that clearly beats the default on a device."""

    def policy_on_device(series: Series) -> tuple[object, ...]:
        return *device_and_driver(series), series.policy

    findings = fleet.largest_first(finding for finding in fleet.findings if finding.kind == "policy")
    with_models = {policy_on_device(s) for s in fleet.series.values() if findings and s.benchmark not in _SYNTHETIC}
    for origin, own in grouped(findings, lambda finding: policy_on_device(fleet.series[finding.series])).items():
        if origin in with_models:  # a quicker copy is no reason to change a policy where a real model can be asked
            own = [finding for finding in own if fleet.series[finding.series].benchmark not in _SYNTHETIC]
        costs = [f for f in own if f.size < 0 and fleet.scores[f] >= THRESHOLDS.policy_cost_score]
        gains = [f for f in own if f.size > 0 and fleet.scores[f] >= THRESHOLDS.supported_score]
        sure = [finding for finding in gains if fleet.scores[finding] >= 1]
        ended = all(finding.recovered for finding in sure)
        gains = [finding for finding in gains if bool(finding.recovered) == ended]
        if not sure or (costs and -costs[0].size > gains[0].size):
            continue
        lead, details = _shift(gains[0], fleet), fleet.runs.get(gains[0].end.run)
        known = POLICIES.get(lead.series.policy)
        repeated = any(finding.repeated for finding in gains if finding in sure)
        change = Change(
            id=_id("policy", origin),
            kind="policy",
            cause="unknown",
            state="recovered" if ended else "confirmed" if repeated else "suspected",
            start=lead.end,
            end=lead.end,
            shifts=tuple(_shift(finding, fleet) for finding in gains),
            headline="",
            score=_score(gains, fleet),
            variables=(details and details.variables) or (known.variables if known else {}),
            costs=tuple(_shift(finding, fleet) for finding in costs),
            recovered=lead.recovered,
            simulated=any(fleet.summaries[finding.series].simulated for finding in gains),
        )
        yield described(change, [], lead, gains[0].builds_after)


def _id(kind: str, *origin: object) -> str:
    return kind[0] + digest([kind, origin])[:6]


def _score(findings: Sequence[Finding], fleet: Fleet) -> float:
    """A typical large move, times a breadth that grows slowly with series and faster with devices."""
    devices = {(series.machine, series.device_id) for series in (fleet.series[f.series] for f in findings)}
    size = (abs(findings[0].size) + abs(findings[len(findings) // 2].size)) / 2
    return round(size * (1 + math.log(len(findings) * len(devices)) / 2), 6)


def _spared(findings: Sequence[Finding], span: Span, fleet: Fleet) -> np.ndarray:
    """The rows of series of the same tests that were measured on both sides, could have shown it, and did not."""
    lead, typical = findings[0], abs(findings[len(findings) // 2].size)
    hit = {key for finding in findings for key in (finding.series, finding.baseline) if key is not None} | {
        finding.series
        for finding in fleet.findings_near(span)
        if finding.kind == "failure" or (lead.kind != "failure" and (finding.size > 0) == (lead.size > 0))
    }
    spared = np.isin(fleet.tests, [fleet.tests[fleet.rows[finding.series]] for finding in findings])
    spared[[fleet.rows[key] for key in hit]] = False
    return np.flatnonzero(spared & fleet.measured_across(span) & (THRESHOLDS.spared_sigmas * fleet.sigmas < typical))


def _shift(finding: Finding, fleet: Fleet) -> Shift:
    series, control = fleet.series[finding.series], finding.control
    is_ratio = series.measure.has_direction and fleet.summaries[finding.series].logarithmic
    is_ratio = is_ratio and series.measure.speedup(finding.before, finding.after) is not None
    return Shift(
        series=series,
        before=finding.before,
        after=finding.after,
        estimated_ratio=round(math.exp(series.measure.sign * finding.size), 6) if is_ratio else None,
        start=fleet.build(finding.start),
        end=fleet.builds[finding.end.build].build,
        runs_after=finding.runs_after,
        recovered=fleet.build(finding.recovered),
        baseline=None if finding.baseline is None else fleet.series[finding.baseline],
        control=control and ("moved" if control.moved else "held"),
        control_value=control and control.value,
    )
