"""From a snapshot of the store to its changes."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ...data.model.changes import Change, with_triage
from ...data.model.profiles import graph_key
from ...data.model.record import digest
from ...data.model.series import Series, grouped
from ...data.model.snapshot import Snapshot
from ..memory.policies import POLICIES
from ..profile.names import parse_op
from .cause import find_cause
from .ends import stopped_findings
from .fleet import Fleet, Span, device_and_driver
from .grouping import Group, find_groups
from .records import updated_records
from .series.findings import Finding, Mark, Summary
from .summaries import summarise_all
from .text import described
from .thresholds import THRESHOLDS
from .triaged import keep_triaged_apart

_SYNTHETIC = ("transfer", "ggml-transfer")


def analyse(snapshot: Snapshot) -> tuple[dict[int, Summary], list[Change]]:
    """Each series' summary, and every change's record before triage."""
    summaries = summarise_all(snapshot)
    fleet = Fleet(snapshot, summaries)
    fleet.add(stopped_findings(fleet, snapshot))

    def claim_to_id(group: Group) -> tuple[object, ...]:
        """Two changes can come by the same id. The open one keeps it, or else the one that was seen first."""
        first_series = min(fleet.series[finding.series].id for finding in group.findings)
        return group.state == "recovered", _first_seen(group, fleet).time, group.place, first_series

    stored = (with_triage(change, snapshot.triage) for change in snapshot.changes if change.kind != "policy")
    groups = keep_triaged_apart(list(find_groups(fleet)), [change for change in stored if change.history], fleet)
    found = [(_change(group, fleet), group.record) for group in sorted(groups, key=claim_to_id)]
    found += ((change, None) for change in _policy_changes(fleet))
    return summaries, updated_records(found, snapshot, fleet)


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
    spared = np.arange(0) if group.flakes or lead.kind == "stopped" or lead.cost else _spared(findings, span, fleet)
    _, distinct = np.unique(fleet.setups[spared], return_index=True)
    examples = fleet.records[spared[distinct]].tolist()  # one for each device, driver and policy
    cost = _cost(findings, fleet)
    change = Change(
        id=_id(lead.kind, _origin(group, fleet), failure and failure.signature),
        kind=lead.kind,
        cause="unknown" if group.flakes and not verdict.mismatch else verdict.cause,
        state=group.state,
        start=fleet.build(start),
        end=fleet.builds[end.build].build,
        shifts=tuple(fleet.shift(finding) for finding in findings),
        headline="",
        score=_score(findings, fleet, cost),
        cost=cost,
        spared=tuple(fleet.ids[spared]),
        differences=verdict.differences,
        mismatch=verdict.mismatch,
        failure=failure,
        flakes=len({finding.end.build for finding in group.flakes}),
        flake_rate=_flake_rate(group) if group.flakes else None,
        recovered=fleet.build(recovered) if group.state == "recovered" else None,
        simulated=any(fleet.summaries[finding.series].simulated for finding in findings),
    )
    return described(change, examples, fleet.shift(verdict.basis), max(finding.builds_after for finding in findings))


def _origin(group: Group, fleet: Fleet) -> object:
    """A bisect narrows the range, and other machines join in, but the build that first showed it stays the same."""
    lead, first = group.findings[0], _first_seen(group, fleet)
    if group.flakes:
        return "flaky"
    if lead.kind == "drift":
        return lead.size > 0, min(fleet.series[finding.series].id for finding in group.findings)
    stored = fleet.builds[first.build]
    series = fleet.series[lead.series]
    place = stored.build.name if stored.position is not None else (series.machine, first.time)
    return (place, lead.whole_graph or parse_op(series.op).op) if series.op else place


def _flake_rate(group: Group) -> float:
    failed = sum(finding.runs_after for finding in group.flakes)
    return round(failed / max(failed, sum(first.runs_since for first in group.findings)), 4)


def _cost(findings: Sequence[Finding], fleet: Fleet) -> float | None:
    """Of an op's change, where it is most. A whole model's time is nearly all in ops, so it pays about this share."""
    graphs = grouped((f for f in findings if f.cost), lambda finding: graph_key(fleet.series[finding.series]))
    return max((round(sum(f.cost or 0 for f in own), 6) for own in graphs.values()), key=abs, default=None)


def _breaks_a_test(gain: Finding, fleet: Fleet) -> bool:
    """Whether this gain's policy goes on failing on its device, in a test in which the default does not."""
    winner = fleet.series[gain.series]
    failing = (fleet.series[f.series] for f in fleet.findings if f.kind == "failure" and not f.recovered)
    own = [series for series in failing if device_and_driver(series) == device_and_driver(winner)]
    tests = [{(s.model_id, s.test) for s in own if s.policy == policy} for policy in (winner.policy, "default")]
    return bool(tests[0] - tests[1])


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
        if not sure or (costs and -costs[0].size > gains[0].size) or _breaks_a_test(gains[0], fleet):
            continue
        lead, details = fleet.shift(gains[0]), fleet.runs.get(gains[0].end.run)
        known = POLICIES.get(lead.series.policy)
        repeated = any(finding.repeated for finding in gains if finding in sure)
        change = Change(
            id=_id("policy", origin),
            kind="policy",
            cause="unknown",
            state="recovered" if ended else "confirmed" if repeated else "suspected",
            start=lead.end,
            end=lead.end,
            shifts=tuple(fleet.shift(finding) for finding in gains),
            headline="",
            score=_score(gains, fleet),
            variables=(details and details.variables) or (known.variables if known else {}),
            costs=tuple(fleet.shift(finding) for finding in costs),
            recovered=lead.recovered,
            simulated=any(fleet.summaries[finding.series].simulated for finding in gains),
        )
        yield described(change, [], lead, gains[0].builds_after)


def _id(kind: str, *origin: object) -> str:
    return kind[0] + digest([kind, origin])[:6]


def _score(findings: Sequence[Finding], fleet: Fleet, cost: float | None = None) -> float:
    """A typical large move or an op's cost, times a breadth that grows slowly with series and faster with devices."""
    devices = {(series.machine, series.device_id) for series in (fleet.series[f.series] for f in findings)}
    size = abs(cost) if cost else (abs(findings[0].size) + abs(findings[len(findings) // 2].size)) / 2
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
