"""Gather clues into events: one commit that moves forty series is one change, and forty hints can add up to one."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np

from ...data.model.runs import Failure
from .cause import find_cause
from .fleet import Fleet, Span, rig
from .libraries import mismatch
from .series.signals import Clue

COMPANY = 0.7  # the score that a clue needs beside a sure one on its device
_CHORUS = 1.4  # how much more a score counts where many siblings agree
_BRIEF, _FLAKY = 2, 3  # a failure is flaky once a device has had it so many times, each for a build or two
_STRAY_SHARE = 0.05  # of series that show some hint at a given build by chance


@dataclass(frozen=True)
class Event:
    clues: list[Clue]  # the largest first
    span: Span
    confirmed: bool
    recovered: bool
    sightings: Sequence[Clue] = ()  # of a failure that comes and goes; `clues` has each series' first


def find_events(fleet: Fleet) -> Iterator[Event]:
    """All but policy findings, which have no place in history."""
    alike: dict[tuple[object, ...], list[Clue]] = defaultdict(list)
    for summary in fleet.summaries.values():
        for clue in summary.clues:
            if clue.kind != "policy" and _counts(clue, fleet):
                failure = failure_of(clue, fleet)
                alike[clue.kind, clue.size > 0, failure and (failure.kind, failure.signature)].append(clue)
    for clues in alike.values():
        if flakes := _flakes(clues, fleet):
            firsts = list({clue.series: clue for clue in reversed(flakes)}.values())
            yield Event(largest_first(firsts, fleet), fleet.span(flakes[0]), True, True, flakes)
        lasting = [clue for clue in clues if not (flakes and _is_brief_failure(clue))]
        for together in _by_place(lasting, fleet) if lasting else ():
            for part in _by_cause(_believed(together, fleet), fleet):
                yield from _by_recovery(part, fleet)


def failure_of(clue: Clue, fleet: Fleet) -> Failure | None:
    details = fleet.runs.get(clue.end.run)
    return details.failure if details and clue.kind == "failure" else None


def largest_first(clues: Sequence[Clue], fleet: Fleet) -> list[Clue]:
    """Speed leads placement, which explains it."""
    return sorted(
        clues, key=lambda c: (fleet.series[c.series].better == "neither", -abs(c.size), fleet.series[c.series].id)
    )


def _counts(clue: Clue, fleet: Fleet) -> bool:
    if clue.start is None:
        # What never passed is no change. A mismatch of libraries is worth saying all the same.
        return mismatch(fleet.environments[clue.end.environment].facts) is not None
    return clue.baseline is None or _replaced(clue.baseline, clue, fleet)


def _is_brief_failure(clue: Clue) -> bool:
    return clue.kind == "failure" and bool(clue.start and clue.recovered) and clue.builds_after <= _BRIEF


def _flakes(clues: list[Clue], fleet: Fleet) -> list[Clue]:
    """The brief failures of one signature, oldest first, if they keep coming back."""
    brief = sorted(filter(_is_brief_failure, clues), key=lambda clue: fleet.place(clue.end))
    times = Counter(device for device, _ in {(rig(fleet.series[clue.series]), clue.end.build) for clue in brief})
    return brief if max(times.values(), default=0) >= _FLAKY else []


def _replaced(old: int, clue: Clue, fleet: Fleet) -> bool:
    """Whether a driver is gone from a device since another came, rather than running beside it."""
    gone, new = fleet.series[old], fleet.series[clue.series]
    fingerprint = fleet.environments[clue.end.environment].fingerprint
    drivers = {
        (gpu.driver or "").lower() for gpu in (fingerprint.gpus if fingerprint else ()) if gpu.id == new.device_id
    }
    if (gone.driver or "").lower() in drivers:
        return False
    lasts = [mark for key in fleet.neighbours(old) if (mark := fleet.summaries[key].last)]
    firsts = [mark for key in fleet.neighbours(clue.series) if (mark := fleet.summaries[key].first)]
    last, first = max((fleet.place(m), m.time) for m in lasts), min((fleet.place(m), m.time) for m in firsts)
    # On one build, two drivers are a comparison unless the fingerprint shows that the first has left.
    return last[0] < first[0] or (last < first and fingerprint is not None)


def _by_place(clues: list[Clue], fleet: Fleet) -> Iterator[list[Clue]]:
    """Take the place that most clues point to, with all that could lie there, and so on."""
    spans, reaches = (np.array([method(clue) for clue in clues]) for method in (fleet.span, fleet.reach))
    places = np.unique(spans[:, 1])
    likely, possible = (
        (np.searchsorted(places, ends[:, 0]), np.searchsorted(places, ends[:, 1], "right")) for ends in (spans, reaches)
    )
    weights = np.array([min(fleet.score(clue), 1.5) ** 4 for clue in clues])
    left = np.arange(len(clues))
    while len(left):
        votes = np.zeros(len(places) + 1)
        for (first, end), share in ((likely, 1.0), (possible, 0.5)):
            np.add.at(votes, first[left], share * weights[left])
            np.add.at(votes, end[left], -share * weights[left])
        best = votes.cumsum().round(9).argmax()
        there = (possible[0][left] <= best) & (best < possible[1][left])
        # A series can step twice in a row, and is then in two events.
        taken: dict[int, int] = {}
        for index in left[there].tolist() or left[:1].tolist():
            if clues[index].series not in taken or likely[0][index] <= best < likely[1][index]:
                taken[clues[index].series] = index
        yield [clues[index] for index in taken.values()]
        left = np.setdiff1d(left, list(taken.values()), assume_unique=True)


def _believed(clues: list[Clue], fleet: Fleet) -> list[Clue]:
    """Those that stand alone, those that keep them company on their device, and those that many siblings share."""
    rigs: dict[object, list[Clue]] = defaultdict(list)
    for clue in clues:
        rigs[rig(fleet.series[clue.series])].append(clue)
    elsewhere = any(_is_sure(clue, fleet) and clue.repeated for clue in clues)
    found = []
    for own in rigs.values():
        sure = {clue for clue in own if _is_sure(clue, fleet)}
        chorus = _chorus(own, fleet) if len(sure) < len(own) else ()
        least = median(abs(clue.size) for clue in sure) / 10 if sure else math.inf
        found += [
            clue
            for clue in own
            if clue in sure
            or clue in chorus
            or (fleet.score(clue) >= COMPANY and abs(clue.size) >= least and _goes_with(clue, sure))
            or (elsewhere and clue.repeated and fleet.score(clue) >= 0.85)
        ]
    return found


def _is_sure(clue: Clue, fleet: Fleet) -> bool:
    # A drop that people were told of should end as recovered, not vanish.
    if clue.recovered and fleet.was_shown(clue):
        return True
    return not clue.lone and fleet.score(clue) >= 1


def _goes_with(clue: Clue, sure: set[Clue]) -> bool:
    """A dip of one build is company only for another."""
    return not clue.lone or any(other.builds_after == 1 and other.recovered for other in sure)


def _chorus(clues: list[Clue], fleet: Fleet) -> set[Clue]:
    """The clues of one device, where too many of a test's or a benchmark's series agree for it to be chance."""
    found: set[Clue] = set()
    for relatives in (fleet.siblings, fleet.neighbours) if len(clues) >= 3 else ():
        groups: dict[int, list[Clue]] = defaultdict(list)
        for clue in clues:
            groups[relatives(clue.series)[0]].append(clue)
        for key, group in groups.items():
            if len(group) < 3 or median(map(fleet.score, group)) * _CHORUS < 1:
                continue
            span = fleet.span(group[0])
            measured = sum(fleet.covers(other, span) for other in relatives(key))
            # Whatever disturbs a process disturbs all its tests, so of one sitting only processes count.
            voices = len({clue.series if clue.repeated else -clue.end.run for clue in group})
            if _chance(voices, max(voices, round(measured * voices / len(group)))) < 2e-4:
                found.update(group)
    return found


def _chance(count: int, among: int) -> float:
    """Chernoff's bound on so many strays."""
    share = count / among
    if share <= _STRAY_SHARE:
        return 1
    rest = (1 - share) * math.log((1 - share) / (1 - _STRAY_SHARE)) if share < 1 else 0
    return math.exp(-among * (share * math.log(share / _STRAY_SHARE) + rest))


def _by_cause(clues: list[Clue], fleet: Fleet) -> Iterator[list[Clue]]:
    """What one machine did to itself is no part of what a commit did to others."""
    machines: dict[str, list[Clue]] = defaultdict(list)
    for clue in largest_first(clues, fleet):
        machines[fleet.series[clue.series].machine].append(clue)
    parts: dict[object, list[Clue]] = defaultdict(list)
    for machine, own in machines.items():
        verdict = find_cause(own, fleet)
        # The same update on several machines at once is one event.
        why = verdict.mismatch or tuple(difference.text for difference in verdict.differences[:1]) or machine
        parts[why if verdict.cause == "environment" else None] += own
    yield from parts.values()


def _by_recovery(clues: list[Clue], fleet: Fleet) -> Iterator[Event]:
    """A fix that reaches only some series leaves the rest open. A few that were not measured since follow the many."""
    rigs: dict[object, list[Clue]] = defaultdict(list)
    for clue in clues:
        rigs[rig(fleet.series[clue.series])].append(clue)
    ended = {clue for clue in clues if clue.recovered}
    for own in rigs.values():
        if fixes := [fleet.place(clue.recovered) for clue in own if clue.recovered and clue.kind != "failure"]:
            unseen = [clue for clue in own if not fleet.covers(clue.series, (min(fixes), min(fixes)))]
            ended.update(unseen if len(unseen) <= len(fixes) else ())

    for over in (False, True):
        part = [clue for clue in clues if (clue in ended) == over]
        # Each part must be believed without the other.
        if part := _believed(part, fleet) if len(part) < len(clues) else part:
            yield Event(largest_first(part, fleet), _common_span(part, fleet), _is_confirmed(part, fleet), over)


def _common_span(clues: list[Clue], fleet: Fleet) -> Span:
    """Where most of them agree, narrowed by each series that was measured there."""
    spans = np.array([fleet.span(clue) for clue in clues])
    places = np.unique(spans[:, 1])
    weights = np.array([min(fleet.score(clue), 1.5) for clue in clues])
    inside = (spans[:, :1] <= places) & (places <= spans[:, 1:])
    agreeing = spans[inside[:, (weights @ inside).round(9).argmax()]]
    return int(agreeing[:, 0].max()), int(agreeing[:, 1].min())


def _is_confirmed(clues: list[Clue], fleet: Fleet) -> bool:
    repeated = [clue for clue in clues if clue.repeated]
    return any(_is_sure(clue, fleet) for clue in repeated) or bool(_believed(repeated, fleet))
