"""Gather findings into groups: one commit that moves forty series is one change, and forty hints can add up to one."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import median
from typing import NamedTuple

import numpy as np

from ...data.model.changes import State
from ...data.model.series import grouped
from ..profile.names import parse_op
from .cause import find_cause
from .ends import is_replacement
from .fleet import Fleet, overlapping
from .libraries import mismatch
from .series.findings import Finding
from .thresholds import THRESHOLDS


class Group(NamedTuple):
    """The findings that make one change."""

    findings: list[Finding]  # the largest first
    place: int  # where most of them agree
    state: State
    flakes: Sequence[Finding] = ()  # each time that a flaky failure came; `findings` has each series' first
    record: str | None = None  # the id of the triaged change that it continues


def find_groups(fleet: Fleet) -> Iterator[Group]:
    """Of all but policy findings, which have no place in history."""

    def sort_of(finding: Finding) -> tuple[object, ...]:
        failure, op = fleet.failure(finding), fleet.series[finding.series].op
        # An operation is one change across its types, shapes and models, and no part of another's.
        operation = op and (finding.whole_graph or parse_op(op).op)
        return finding.kind, finding.size > 0, (failure.kind, failure.signature) if failure else operation

    for alike in grouped((finding for finding in fleet.findings if _is_change(finding, fleet)), sort_of).values():
        if alike[0].kind == "failure":
            if flakes := _flakes(alike, fleet):
                yield flaky_group(flakes, fleet)
            brief = set(flakes)
            alike = [finding for finding in alike if not finding.lone and finding not in brief]
        for together in _by_place(alike, fleet) if alike else ():
            yield from regroup(together, fleet)


def regroup(findings: list[Finding], fleet: Fleet) -> Iterator[Group]:
    """The changes that findings at one place make."""
    for part in _by_cause(_believed(findings, fleet), fleet):
        yield from _by_recovery(part, fleet)


def whole_group(findings: list[Finding], fleet: Fleet) -> Group:
    """One group of all these findings, which is open while any part of them is."""
    parts = list(_by_recovery(findings, fleet))
    state = parts[0].state if parts else "recovered" if all(f.recovered for f in findings) else "suspected"
    ordered = sorted(fleet.largest_first(findings), key=lambda finding: finding.recovered is not None)
    return Group(ordered, _likeliest_place(np.array([fleet.span(finding) for finding in findings])), state)


def flaky_group(flakes: list[Finding], fleet: Fleet) -> Group:
    """It is open until each series has passed too many times in a row for that to be luck."""
    by_series = grouped(flakes, lambda finding: finding.series).values()
    state = "recovered" if all(map(_has_stopped_coming, by_series)) else "confirmed"
    return Group(fleet.largest_first(own[0] for own in by_series), fleet.span(flakes[0])[1], state, flakes)


def _has_stopped_coming(flakes: list[Finding]) -> bool:
    passes = flakes[-1].runs_since - flakes[-1].runs_after
    # The runs from the first failure to the last were picked for ending in one, so that one does not count.
    rate = (sum(finding.runs_after for finding in flakes) - 1) / max(flakes[0].runs_since - passes, 1)
    fewest, most = THRESHOLDS.flaky_passes
    return passes >= most or (passes >= fewest and (rate == 0 or (1 - rate) ** passes < THRESHOLDS.flaky_chance))


def _is_change(finding: Finding, fleet: Fleet) -> bool:
    if finding.start is None and not finding.intermittent:
        # What never passed is no change. A mismatch of libraries is worth saying all the same.
        return mismatch(fleet.environments[finding.end.environment].facts) is not None
    return finding.kind != "policy" and (finding.baseline is None or is_replacement(finding.baseline, finding, fleet))


def _flakes(findings: list[Finding], fleet: Fleet) -> list[Finding]:
    """The failures of one signature that came and went, oldest first, if they keep coming back."""

    def is_chancy(finding: Finding) -> bool:
        """No build was shown to fail every time. A crash that vkwatch has just seen waits for its reruns."""
        is_fresh = not finding.recovered and fleet.environments[finding.end.environment].fingerprint is not None
        return finding.intermittent or (finding.runs_after == 1 and not is_fresh)

    def keeps_coming(own: list[Finding]) -> bool:
        times = len({finding.end.build for finding in own})
        by_chance = len({finding.end.build for finding in own if is_chancy(finding)})
        within_build = any(finding.intermittent and finding.runs_after > 1 for finding in own)
        has_gone = any(finding.recovered or finding.intermittent for finding in own)
        return has_gone and (times >= THRESHOLDS.flaky_times or by_chance > 1 or within_build)

    failure = fleet.failure(findings[0])
    if failure and failure.kind == "build":
        return []
    brief = [
        finding
        for finding in findings
        if is_chancy(finding) or (finding.recovered and finding.builds_after <= THRESHOLDS.brief_builds)
    ]
    is_flaky = any(map(keeps_coming, fleet.by_device(brief)))
    return sorted(brief, key=lambda finding: fleet.place(finding.end)) if is_flaky else []


def _by_place(findings: list[Finding], fleet: Fleet) -> Iterator[list[Finding]]:
    """Take the place that most findings point to, with all that could lie there, and so on.

    This is the greedy method for set cover (Chvátal 1979, doi:10.1287/moor.4.3.233).
    """
    spans, reaches = (np.array([method(finding) for finding in findings]) for method in (fleet.span, fleet.reach))
    left = np.ones(len(findings), bool)
    while left.any():
        place = _likeliest_place(spans[left])
        # A series can step twice in a row, and is then in two groups.
        taken: dict[int, int] = {}
        for index in np.flatnonzero(left & overlapping(reaches, (place, place))).tolist():
            if findings[index].series not in taken or spans[index, 0] <= place <= spans[index, 1]:
                taken[findings[index].series] = index
        yield [findings[index] for index in taken.values()]
        left[list(taken.values())] = False


def _likeliest_place(spans: np.ndarray) -> int:
    """The place that lies in the most spans."""
    starts, ends = np.sort(spans, axis=0).T
    return int(ends[np.argmax(np.searchsorted(starts, ends, "right") - np.searchsorted(ends, ends))])


def _believed(findings: list[Finding], fleet: Fleet) -> list[Finding]:
    """Those that are sure, those that a sure one supports, and those that many related series share."""
    confirmed = any(finding.repeated and _is_sure(finding, fleet) for finding in findings)
    believed = []
    for own in fleet.by_device(findings):
        sure = {finding for finding in own if _is_sure(finding, fleet)}
        shared = _widely_shared(own, fleet) if len(sure) < len(own) else ()
        for finding in own:
            beside = sure and not finding.lone and fleet.scores[finding] >= THRESHOLDS.supported_score
            elsewhere = confirmed and finding.repeated and fleet.scores[finding] >= THRESHOLDS.elsewhere_score
            if finding in sure or finding in shared or beside or elsewhere:
                believed.append(finding)
    return believed


def _is_sure(finding: Finding, fleet: Fleet) -> bool:
    # A drop that people were told of should end as recovered, not vanish.
    if finding.recovered and fleet.was_shown(finding):
        return True
    return not finding.lone and fleet.scores[finding] >= 1


def _widely_shared(findings: list[Finding], fleet: Fleet) -> set[Finding]:
    """The findings of one device, where too many of a test's or a benchmark's series agree for it to be chance."""
    shared: set[Finding] = set()
    findings = [finding for finding in findings if finding.cost is None]  # ops that did not move are not at hand
    for related in (fleet.same_test, fleet.same_benchmark):
        for key, agreeing in grouped(findings, lambda finding, related=related: related[finding.series][0]).items():
            # Whatever disturbs a process disturbs all its tests, so those that were not repeated count as one.
            count = len({("series", f.series) if f.repeated else ("run", f.end.run) for f in agreeing})
            if count >= 3 and median(fleet.scores[finding] for finding in agreeing) >= THRESHOLDS.supported_score:
                measured = fleet.measured_across(fleet.span(agreeing[0]))[[fleet.rows[k] for k in related[key]]].sum()
                if _chance(count, max(count, round(measured * count / len(agreeing)))) < THRESHOLDS.shared_chance:
                    shared.update(agreeing)
    return shared


def _chance(count: int, among: int) -> float:
    """At most the chance that so many series stray together.

    This is the Chernoff bound on a binomial tail: theorem 1 of Hoeffding 1963, doi:10.1080/01621459.1963.10500830.
    """
    share, usual = count / among, THRESHOLDS.stray_share
    if share <= usual:
        return 1
    rest = (1 - share) * math.log((1 - share) / (1 - usual)) if share < 1 else 0
    return math.exp(-among * (share * math.log(share / usual) + rest))


def _by_cause(findings: list[Finding], fleet: Fleet) -> Iterator[list[Finding]]:
    """What one machine did to itself is no part of what a commit did to others."""
    parts: dict[object, list[Finding]] = defaultdict(list)
    for machine, own in grouped(fleet.largest_first(findings), lambda f: fleet.series[f.series].machine).items():
        verdict = find_cause(own, fleet)
        # The same update on several machines at once is one change.
        why = verdict.mismatch or (verdict.differences[0].text if verdict.differences else machine)
        parts[why if verdict.cause == "environment" or verdict.basis.baseline is not None else None] += own
    yield from parts.values()


def _by_recovery(findings: list[Finding], fleet: Fleet) -> Iterator[Group]:
    """A fix that reaches only some series leaves the rest open. A few that were not measured since follow the many."""
    ended = {finding for finding in findings if finding.recovered}
    for own in fleet.by_device(findings):
        if fixes := [fleet.place(f.recovered) for f in own if f.recovered and f.kind != "failure"]:
            seen = fleet.measured_across((min(fixes), min(fixes)))
            unseen = [finding for finding in own if not seen[fleet.rows[finding.series]]]
            ended.update(unseen if len(unseen) <= len(fixes) else ())

    for recovered in (False, True):
        part = [finding for finding in findings if (finding in ended) == recovered]
        # Each part must be believed without the other.
        if part := _believed(part, fleet) if len(part) < len(findings) else part:
            confirmed = _believed([finding for finding in part if finding.repeated], fleet)
            state = "recovered" if recovered else "confirmed" if confirmed else "suspected"
            yield Group(fleet.largest_first(part), _likeliest_place(np.array([fleet.span(f) for f in part])), state)
