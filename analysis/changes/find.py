"""From every series' summary to the list of changes."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ...data.model.changes import Change, Shift
from ...data.model.record import digest
from ...data.model.runs import Build
from ...data.model.series import Series
from ...data.model.snapshot import Snapshot
from ..memory.policies import POLICIES
from . import text as change_text
from .cause import find_cause
from .fleet import Fleet, overlap, rig
from .grouping import COMPANY, Event, failure_of, find_events, largest_first
from .ids import with_lasting_ids
from .series.signals import Clue, Mark, Summary
from .summaries import summarise_all

_SYNTHETIC = ("transfer", "ggml-transfer")


def analyse(snapshot: Snapshot) -> tuple[dict[int, Summary], list[Change]]:
    summaries = summarise_all(snapshot)
    runs = {c.end.run for summary in summaries.values() for c in summary.clues if c.kind in ("failure", "policy")}
    shown = {(s.series.id, s.end.name) for c in snapshot.changes if c.kind == "regression" for s in c.shifts}
    details = snapshot.run_details(list(runs))
    fleet = Fleet(snapshot.series, summaries, snapshot.builds, snapshot.environments, details, shown)
    return summaries, with_lasting_ids(find_changes(fleet), snapshot.changes, snapshot.builds.values(), snapshot.triage)


def find_changes(fleet: Fleet) -> list[Change]:
    """Each with the id that its evidence gives it, in the order of their claim to it: ids can collide."""
    events = sorted(find_events(fleet), key=lambda event: (event.recovered, *_precedence(event, fleet)))
    return [*(_change(event, fleet) for event in events), *_policy_changes(fleet)]


def _witness(event: Event, fleet: Fleet) -> Mark:
    return min((clue.witness for clue in event.clues), key=lambda mark: (mark.time, fleet.place(mark)))


def _precedence(event: Event, fleet: Fleet) -> tuple[float, int, str]:
    return _witness(event, fleet).time, event.span[1], min(fleet.series[clue.series].id for clue in event.clues)


def _change(event: Event, fleet: Fleet) -> Change:
    clues, lead = event.clues, event.clues[0]
    verdict, failure = find_cause(clues, fleet), failure_of(lead, fleet)
    agreeing = [clue for clue in clues if overlap(fleet.span(clue), event.span)]
    start = max((clue.start for clue in agreeing if clue.start), key=fleet.place, default=None)
    end = min((clue.end for clue in agreeing), key=fleet.place)
    if lead.kind == "drift":  # it has no one place, so show all of it
        start, end = lead.start, lead.end
    recovered = max((c.recovered for c in event.sightings or clues if c.recovered), key=fleet.place, default=None)
    shifts = tuple(_shift(clue, fleet) for clue in clues)
    spared = [] if event.sightings else _spared(event, fleet)

    # A bisect narrows the range, and other machines join in, but the build that first showed it stays the same.
    witness = _witness(event, fleet)
    stored = fleet.builds[witness.build]
    origin = stored.build.name if stored.position is not None else [shifts[0].series.machine, witness.time]
    if lead.kind == "drift":
        origin = [lead.size > 0, min(shift.series.id for shift in shifts)]
    change = Change(
        id=_id(lead.kind, "flaky" if event.sightings else origin, failure and failure.signature),
        kind=lead.kind,
        cause="unknown" if event.sightings and not verdict.mismatch else verdict.cause,
        state="recovered" if event.recovered else "confirmed" if event.confirmed else "suspected",
        start=_build(start, fleet),
        end=fleet.builds[end.build].build,
        shifts=shifts,
        headline="",
        score=_score(clues, fleet),
        spared=tuple(series.id for series in spared),
        differences=verdict.differences,
        mismatch=verdict.mismatch,
        failure=failure,
        flakes=len({clue.end.build for clue in event.sightings}),
        recovered=_build(recovered, fleet),
        simulated=any(fleet.summaries[clue.series].simulated for clue in clues),
    )
    return change_text.described(change, spared, _shift(verdict.clue, fleet), max(c.builds_after for c in clues))


def _policy_changes(fleet: Fleet) -> Iterator[Change]:
    """One for each policy that clearly beats the default on a device."""
    pairs: dict[tuple[object, ...], list[Clue]] = defaultdict(list)
    for key, summary in fleet.summaries.items():
        for clue in summary.clues:
            if clue.kind == "policy" and fleet.score(clue) >= (COMPANY if clue.size > 0 else 0.4):  # warn readily
                pairs[*rig(fleet.series[key]), fleet.series[key].policy].append(clue)
    inferring = {(*rig(s), s.policy) for s in fleet.series.values() if s.benchmark not in _SYNTHETIC}
    for pair, clues in pairs.items():
        # A quicker copy is no reason to change a policy where a real model can be asked.
        clues = [clue for clue in clues if (fleet.series[clue.series].benchmark in _SYNTHETIC) != (pair in inferring)]
        clues = largest_first(clues, fleet)
        costs = [clue for clue in clues if clue.size < 0]
        gains = [clue for clue in clues if clue.size > 0]
        sure = [clue for clue in gains if fleet.score(clue) >= 1]
        over = all(clue.recovered for clue in sure)
        gains = [clue for clue in gains if bool(clue.recovered) == over]
        if not sure or (costs and -costs[0].size > gains[0].size):
            continue
        lead, shifts = gains[0], tuple(_shift(clue, fleet) for clue in gains)
        policy, details = shifts[0].series.policy, fleet.runs.get(lead.end.run)
        repeated = any(clue.repeated for clue in gains if clue in sure)
        change = Change(
            id=_id("policy", pair),
            kind="policy",
            cause="unknown",
            state="recovered" if lead.recovered else "confirmed" if repeated else "suspected",
            start=shifts[0].end,
            end=shifts[0].end,
            shifts=shifts,
            headline="",
            score=_score(gains, fleet),
            variables=(details and details.variables) or (POLICIES[policy].variables if policy in POLICIES else {}),
            costs=tuple(_shift(clue, fleet) for clue in costs),
            recovered=shifts[0].recovered,
            simulated=any(fleet.summaries[clue.series].simulated for clue in gains),
        )
        yield change_text.described(change, [], shifts[0], lead.builds_after)


def _id(kind: str, *origin: object) -> str:
    return kind[0] + digest([kind, origin])[:6]


def _score(clues: Sequence[Clue], fleet: Fleet) -> float:
    """A typical large move, times a breadth that grows slowly with series and faster with devices."""
    devices = {rig(fleet.series[clue.series])[:2] for clue in clues}
    size = (abs(clues[0].size) + abs(clues[len(clues) // 2].size)) / 2
    return round(size * (1 + math.log(len(clues)) / 2 + math.log(len(devices)) / 2), 6)


def _spared(event: Event, fleet: Fleet) -> list[Series]:
    """Series of the same tests that were measured on both sides, quietly enough to have shown it, and did not."""
    hit = {clue.series for clue in event.clues} | {clue.baseline for clue in event.clues}
    tests = {(s.benchmark, s.test, s.size_bytes) for s in (fleet.series[clue.series] for clue in event.clues)}
    lead, typical = event.clues[0], abs(event.clues[len(event.clues) // 2].size)
    hit |= {
        clue.series
        for clue in fleet.touching(event.span)
        if clue.kind == "failure" or (lead.kind != "failure" and (clue.size > 0) == (lead.size > 0))
    }
    return [
        series
        for key, series in fleet.series.items()
        if key not in hit
        and (series.benchmark, series.test, series.size_bytes) in tests
        and fleet.covers(key, event.span)
        and 2 * fleet.summaries[key].noise.sigma < typical
    ]


def _shift(clue: Clue, fleet: Fleet) -> Shift:
    return Shift(
        series=fleet.series[clue.series],
        before=clue.before,
        after=clue.after,
        start=_build(clue.start, fleet),
        end=fleet.builds[clue.end.build].build,
        runs_before=clue.runs_before,
        runs_after=clue.runs_after,
        recovered=_build(clue.recovered, fleet),
        baseline=None if clue.baseline is None else fleet.series[clue.baseline],
        control=clue.control and ("moved" if clue.control.moved else "held"),
        control_value=clue.control and clue.control.value,
    )


def _build(mark: Mark | None, fleet: Fleet) -> Build | None:
    return mark and fleet.builds[mark.build].build
