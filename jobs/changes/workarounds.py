"""A change's workarounds, from stored runs of its two builds under other policies and flags."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ...analysis.tune.setups import FLAGS, Setup
from ...analysis.tune.workarounds import Regression, judge_stored
from ...data.model.changes import Change, Shift
from ...data.model.samples import Process
from ...data.model.series import Series, grouped
from ...data.model.snapshot import Snapshot
from ...data.store.database import Store
from ...data.store.policies import policy_variables
from ...data.store.samples import load_processes
from ...data.text import format_settings


def with_workarounds(store: Store, changes: Sequence[Change], snapshot: Snapshot) -> list[Change]:
    """Runs are read again only for a change that moved, or whose alternatives have new ones."""
    speeds = (key for key, series in snapshot.series.items() if not series.op)
    alike = grouped(speeds, lambda key: _same_work(snapshot.series[key])) if any(map(_wants_them, changes)) else {}
    builds = {stored.build: key for key, stored in snapshot.builds.items()}
    stored, found, asked = {old.id: old for old in snapshot.changes}, list(changes), {}
    for index, change in enumerate(changes):
        lead, old = change.shifts[0], stored.get(change.id)
        keys = alike.get(_same_work(lead.series), ()) if _wants_them(change) else ()
        others = [key for key in keys if _is_alternative(snapshot.series[key], lead.series)]
        if old and old.is_open and old.shifts == change.shifts and others and snapshot.stale.keys().isdisjoint(others):
            found[index] = replace(change, workarounds=old.workarounds, gone_with=old.gone_with)
        elif others and lead.start in builds and lead.end in builds:
            asked[index] = [(key, builds[lead.start], builds[lead.end]) for key in others]
    cells = {(key, build) for own in asked.values() for key, *sides in own for build in sides}
    processes = load_processes(store, cells) if cells else {}
    for index, own in asked.items():
        lead, working, levelling = changes[index].shifts[0], [], []
        for key, *sides in own:
            good, bad = (list(_readings(processes.get((key, build), ()), lead)) for build in sides)
            outcome = judge_stored(_regression(lead), good, bad)
            if not (outcome.works or outcome.explains):
                continue
            setting = _setting(store, snapshot.series[key], lead.series)
            if outcome.works:
                working.append(setting)
            if outcome.explains:
                levelling.append(setting)
        found[index] = replace(changes[index], workarounds=tuple(working), gone_with=tuple(levelling))
    return found


def _wants_them(change: Change) -> bool:
    lead = change.shifts[0]
    is_step = change.can_work_around and not change.flakes
    return is_step and change.is_open and lead.series.measure.has_direction and not lead.series.op


def _same_work(series: Series) -> tuple[object, ...]:
    settings = frozenset(item for item in series.settings.items() if item[0] not in FLAGS)
    device = series.machine, series.device_id, series.driver, series.backend
    return *device, series.benchmark, series.model_id, series.test, series.size_bytes, series.unit, settings


def _is_alternative(series: Series, affected: Series) -> bool:
    """Whether it differs in its policy or in its flags, but not in both."""
    return (series.policy != affected.policy) != (series.settings != affected.settings)


def _regression(shift: Shift) -> Regression:
    if shift.before is None or shift.after is None:
        return Regression([1], [0], is_failure=True)
    return Regression([shift.before], [shift.after], is_speed=shift.series.better == "higher")


def _readings(processes: Sequence[Process], shift: Shift) -> Iterator[float]:
    for process in processes:
        if not process.control:
            yield from [float(bool(process.figures))] if shift.after is None else process.figures


def _setting(store: Store, series: Series, affected: Series) -> str:
    if series.policy != affected.policy:
        return format_settings(policy_variables(store, series.machine, series.policy)) or f"the {series.policy} policy"
    return Setup.of_run({}, series.settings).text_from(Setup.of_run({}, affected.settings))
