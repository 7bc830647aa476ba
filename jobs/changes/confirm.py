"""When a fresh result surprises, measure it again, and rerun the last good build on today's machine."""

from collections.abc import Sequence
from dataclasses import replace

from ...data.errors import VkwatchError
from ...data.model.changes import Change, Shift
from ...data.model.profiles import PROFILE, graph_key
from ...data.model.runs import Build, Purpose, Run
from ...data.model.series import Series, grouped
from ...data.store.changes import count_runs_to_outvote
from ...data.store.database import StoreError
from ...data.store.points import measured_in
from ...data.text import counted
from ..measure.measurer import Measurer, Point
from .current import RULES, current_changes

_MOST_FOLLOWED = 20  # surprises in one job; the rest wait for later builds
_MOST_POINTS = 8  # that are measured again for one change, the largest moves first
_FEWEST_RERUNS = 2
_ENOUGH_RUNS = 10  # a suspicion that has had so many is left to later builds
_LEAST_COST = 0.001  # of a graph's time, for an op's change to be measured again
_MOST_PROFILED = 2  # graphs of one change
_PROFILE_RUNS = 2  # a side, which is the fewest that give a verdict

SeriesAtBuild = tuple[str, str]  # a series' id and a build's name


def confirm_surprises(measurer: Measurer, runs: Sequence[Run]) -> list[Change]:
    """Follow up the changes that these stored runs show, and return those that are still open."""
    fresh = measured_in(measurer.store, [run.id for run in runs])
    rerun: list[Point] = []
    for change, shifts in _unsettled(measurer, fresh):
        if change.state == "suspected":
            rerun += _measure_again(measurer, change, shifts, done=rerun)
    _settle_slow_results(measurer, fresh)
    # An old build may have to be compiled, so only what survived its reruns gets a control.
    controlled: list[Point] = []
    for change, shifts in _unsettled(measurer, fresh):
        if not change.is_minor:
            controlled += _measure_with_control(measurer, change, shifts, done=controlled)
    for change, shifts in _open_changes(measurer, fresh)[:_MOST_FOLLOWED]:
        if change.gates and change.kind == "regression" and change.cause != "environment":
            _profile_both_builds(measurer, shifts)
    return [change for change, _ in _open_changes(measurer, fresh)]


def _settle_slow_results(measurer: Measurer, fresh: set[SeriesAtBuild]) -> None:
    """Measure each slow result once more, and again, until it is confirmed or refuted: Wald's sequential test (1945).

    Most of them are too slight to be listed, and one rerun refutes them.
    """
    confirmed = [shifts for change, shifts in _open_changes(measurer, fresh) if change.state == "confirmed"]
    slow = _slow_results(measurer, fresh - {_key(shift) for shifts in confirmed for shift in shifts})
    followed: set[SeriesAtBuild] = set()
    # Speeds go first. One process serves all the ops of a graph, so they count as one.
    for own in grouped(sorted(slow, key=lambda result: bool(result[0].op)), lambda result: result[0].machine).values():
        processes = grouped(own, lambda result: graph_key(result[0]) if result[0].op else result[0].id)
        for results in list(processes.values())[:_MOST_FOLLOWED]:
            followed.update((series.id, build.name) for series, build in results)
    if slow:
        measurer.say(f"Measuring {counted(len(followed), 'slow result')} again.")
    while slow := [(series, build) for series, build in slow if (series.id, build.name) in followed]:
        passed: list[str] = []
        for build in {build for _, build in slow}:
            points = points_at(measurer, [series for series, own in slow if own == build], build)
            passed += [run.id for run in _measure(measurer, points, "confirm") if not run.failure]
        # The analysis ends the reruns by counting figures, so a result that gained none is given up.
        followed &= measured_in(measurer.store, passed)
        slow = _slow_results(measurer, followed)


def _slow_results(measurer: Measurer, among: set[SeriesAtBuild]) -> list[tuple[Series, Build]]:
    # NumPy and the analysis take long to load, and a command that measures nothing should not wait for them.
    from ...analysis.changes.series.families import find_families
    from ...analysis.changes.summaries import summarise_all
    from ...data.store.snapshot import read_snapshot

    snapshot = read_snapshot(measurer.store, RULES, find_families)
    slow = [
        (snapshot.series[key], snapshot.builds[summary.last.build].build)
        for key, summary in summarise_all(snapshot).items()
        if summary.wants_rerun and summary.last
    ]
    return [(series, build) for series, build in slow if (series.id, build.name) in among]


def _unsettled(measurer: Measurer, fresh: set[SeriesAtBuild]) -> list[tuple[Change, list[Shift]]]:
    return [pair for pair in _open_changes(measurer, fresh) if _is_unsettled(*pair)][:_MOST_FOLLOWED]


def _key(shift: Shift) -> SeriesAtBuild:
    return shift.series.id, shift.end.name


def _open_changes(measurer: Measurer, fresh: set[SeriesAtBuild]) -> list[tuple[Change, list[Shift]]]:
    """The open changes, each with those of its shifts that the fresh runs bear on."""
    measured = {series for series, _ in fresh}

    def is_fresh(change: Change, shift: Shift) -> bool:
        # An outlier just before a drop makes it seem to start earlier. Measuring that build again sets it right.
        doubtful = change.state == "suspected" and change.kind == "regression" and not shift.control
        return _key(shift) in fresh or (doubtful and shift.series.id in measured and shift.runs_after < _ENOUGH_RUNS)

    found = ((c, [shift for shift in c.shifts if is_fresh(c, shift)]) for c in current_changes(measurer.store))
    return [(change, shifts) for change, shifts in found if shifts and change.is_open]


def _is_unsettled(change: Change, shifts: list[Shift]) -> bool:
    # A job remembers a failed build, and would only report it again.
    if change.kind in ("policy", "drift", "stopped") or (change.failure and change.failure.kind == "build"):
        return False
    if change.flakes or change.withdrawn or (change.cost is not None and change.cost < _LEAST_COST):
        return False
    return shifts[0].start is not None and (change.state == "suspected" or _lacks_control(shifts))


def _lacks_control(shifts: list[Shift]) -> bool:
    lead = shifts[0]
    return lead.start != lead.end and lead.baseline is None and not any(shift.control for shift in shifts)


def _measure_again(measurer: Measurer, change: Change, shifts: list[Shift], done: list[Point]) -> list[Point]:
    """A build's value is the median of all its runs, so reruns refute it only if they outnumber the others."""
    build = shifts[0].end
    series = [shift.series for shift in shifts if shift.end.is_same(build)]
    points = [point for point in points_at(measurer, series, build)[:_MOST_POINTS] if point not in done]
    if points:
        measurer.say(f"Measuring {build.name} again: {change.headline}")
        majority = 0 if change.failure else count_runs_to_outvote(measurer.store, series, build) + 1
        _measure(measurer, points * max(majority, _repeats(change)), "confirm")
    return points


def _measure_with_control(measurer: Measurer, change: Change, shifts: list[Shift], done: list[Point]) -> list[Point]:
    """The new build runs between the controls, so that both meet the same machine."""
    lead = shifts[0]
    new, old = points_at(measurer, [lead.series], lead.end), []
    if new and lead.start and _lacks_control(shifts):
        old = points_at(measurer, [lead.series], lead.start)
        if old and all(point in done for point in old):  # one process served another op of its graph too
            return []
        if old:
            measurer.say(f"Measuring {lead.start.name}, the last build before the change, on today's machine.")
        else:
            measurer.say(f"{lead.start.name} is no longer at hand, so no control can tell code from machine.")
    if len(_measure(measurer, old, "control")) == len(old) and _measure(measurer, new, "confirm"):
        _measure(measurer, old * _repeats(change), "control")
    return old


def _profile_both_builds(measurer: Measurer, shifts: list[Shift]) -> None:
    """Collect the profiles that the change lacks, so that it can say where the time went."""
    from .breakdowns import profiles_around  # it loads NumPy

    speeds = [shift for shift in shifts if not (shift.series.op or shift.baseline)]
    for shift, before, after in list(profiles_around(measurer.store, speeds))[:_MOST_PROFILED]:
        # An old build is the likelier to have no logger, and one side alone is of no use.
        for build, profile in ((shift.start, before), (shift.end, after)):
            missing = _PROFILE_RUNS - (min(len(op.values) for op in profile.ops.values()) if profile else 0)
            if build and missing > 0:
                points = points_at(measurer, [shift.series], build)
                points = [point.with_workload(bench=PROFILE) for point in points]
                if points:
                    measurer.say(f"Profiling {shift.series.test} at {build.name}.")
                if not _measure(measurer, points * missing, "confirm"):
                    break


def points_at(measurer: Measurer, series: list[Series], build: Build) -> list[Point]:
    """What measures these series at a build: from where they were last measured, or else from where it was."""
    points = [
        replace(point, revision=revision)
        for point in measurer.recall(series)
        if (revision := point.revision if point.revision.build.is_same(build) else point.source.find(build))
    ]
    return points or measurer.recall(series, build)


def _repeats(change: Change) -> int:
    """A hang costs its whole timeout each time."""
    return 0 if change.failure and change.failure.kind == "timeout" else _FEWEST_RERUNS


def _measure(measurer: Measurer, points: list[Point], purpose: Purpose) -> list[Run]:
    """Up to the first point that cannot be measured again, which does not undo the job that found it."""
    runs = []
    for point in points:
        try:
            runs.append(measurer.measure(point, purpose=purpose))
        except StoreError:
            raise
        except VkwatchError as error:
            measurer.say(f"Could not measure {point.revision.build.name} again: {error}")
            break
    return runs
