"""Series that end: whether a twin took their place, and which just stopped."""

from collections import Counter
from collections.abc import Iterator
from itertools import starmap

import numpy as np

from ...data.model.runs import Environment
from ...data.model.series import Series, differing_settings, grouped
from ...data.model.snapshot import Snapshot
from .fleet import Fleet
from .series.findings import Finding, Mark
from .thresholds import THRESHOLDS


def is_replacement(old: int, finding: Finding, fleet: Fleet) -> bool:
    """Whether the old series' setup left the machine when the new one came, rather than running beside it."""
    new, start, end = finding.series, finding.start or finding.end, finding.end
    gone, come = fleet.series[old], fleet.series[new]
    environment = fleet.environments[end.environment]
    is_hardware = (gone.device_id, gone.driver) != (come.device_id, come.driver)
    if is_hardware and _has_device(environment, gone):
        return False
    # On one build, two setups are a comparison unless the fingerprint shows that the first has left.
    is_proven = is_hardware and environment.fingerprint is not None

    def precedes(one: Mark | None, other: Mark | None) -> bool:
        if one is None or other is None:
            return True
        if one.build == other.build:
            return is_proven and one.time < other.time
        return fleet.place(one) < fleet.place(other)

    def alike(key: int) -> list[int]:
        own, names = fleet.series[key], differing_settings(gone, come)
        peers = ((other, fleet.series[other]) for other in fleet.same_benchmark[key])
        return [
            other
            for other, peer in peers
            if peer.backend == own.backend and all(peer.settings.get(n) == own.settings.get(n) for n in names)
        ]

    # The machine's other tests must agree. A series that was there before, or comes back, has only itself to go by.
    summaries = fleet.summaries
    lasts = [summaries[key].last for key in alike(old)] if precedes(summaries[old].last, end) else []
    firsts = [summaries[key].first for key in alike(new)] if precedes(start, summaries[new].first) else []
    return all(precedes(mark, end) for mark in (start, *lasts)) and all(precedes(start, mark) for mark in firsts)


def stopped_findings(fleet: Fleet, snapshot: Snapshot) -> Iterator[Finding]:
    """Series that came with nearly every build, and that their machine has gone on without.

    Left out are those that fail, and those whose suite was plainly changed on purpose.
    """
    lasts = fleet.extents[:, 1]
    if not (lasts < lasts[~np.isnan(lasts)].max(initial=0)).any():
        return
    extents = {
        key: (int(first), int(last))
        for (key, series), (first, last) in zip(fleet.series.items(), fleet.extents.tolist(), strict=True)
        if fleet.summaries[key].last and not series.op and series.measure.has_direction
    }
    suites = grouped(extents, lambda key: (fleet.series[key].machine, fleet.series[key].benchmark))
    ended = {}
    for suite, keys in suites.items():
        newest = max(extents[key][1] for key in keys)
        regular = (key for key in keys if fleet.summaries[key].builds >= THRESHOLDS.regular_builds)
        if own := [key for key in regular if extents[key][1] < newest]:
            ended[suite] = own
    visits = snapshot.visits({machine for machine, _ in ended})
    failing = [finding for finding in fleet.findings if finding.kind == "failure" and not finding.recovered]

    for (machine, benchmark), keys in ended.items():
        placed = (mark for mark in starmap(Mark, visits[machine]) if mark.build in fleet.mainline)
        marks = {fleet.place(mark): mark for mark in sorted(placed, key=fleet.place)}
        beginnings, endings = map(set, zip(*(extents[key] for key in suites[machine, benchmark]), strict=True))
        explained = beginnings | {fleet.place(f.end) for f in failing if fleet.series[f.series].machine == machine}
        pruned = _where_models_were_dropped({key: extents[key][1] for key in suites[machine, benchmark]}, fleet)
        for (first, last), own in grouped(keys, extents.__getitem__).items():
            measured = sum(first <= place <= last for place in marks)
            missed = [place for place in marks if last < place <= max(endings)][: THRESHOLDS.missed_builds]
            if len(missed) == THRESHOLDS.missed_builds and explained.isdisjoint(missed) and last not in pruned:
                yield from _stops(own, measured, marks[missed[0]], fleet)


def _where_models_were_dropped(lasts: dict[int, int], fleet: Fleet) -> set[int]:
    """The places after which a device went on without several of its models. Someone has cut down the suite."""
    places = set()
    for keys in grouped(lasts, lambda key: fleet.series[key].device_id).values():
        models = grouped(keys, lambda key: fleet.series[key].model_id).values()
        endings = Counter(max(lasts[key] for key in own) for own in models)
        places |= {place for place, count in endings.items() if count > 1 and place < max(endings)}
    return places


def _stops(keys: list[int], measured: int, missed: Mark, fleet: Fleet) -> Iterator[Finding]:
    for key in keys:
        summary = fleet.summaries[key]
        is_regular = summary.builds >= THRESHOLDS.regular_share * measured
        # vkwatch records a failure for each test that it runs, so with the device there, nobody asked for this one.
        is_unasked = _has_device(fleet.environments[missed.environment], fleet.series[key])
        if is_regular and not is_unasked and summary.last and summary.last.time <= missed.time:
            yield Finding(
                kind="stopped",
                series=key,
                start=summary.last,
                end=missed,
                first_seen=missed,
                before=None,
                after=None,
                size=-THRESHOLDS.stopped_size,
            )


def _has_device(environment: Environment, series: Series) -> bool:
    """Whether the machine was looked at, and had this series' device and driver. Any machine has a CPU."""
    if not environment.fingerprint:
        return False
    ids, driver = series.device_id or "", (series.driver or "").lower()
    return not ids or any(
        gpu.id and gpu.id in ids and driver in ("", (gpu.driver or "").lower()) for gpu in environment.fingerprint.gpus
    )
