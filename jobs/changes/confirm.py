"""When a fresh result surprises, measure it again, and rerun the last good build on today's machine."""

from collections.abc import Sequence
from dataclasses import replace

from ...data.errors import VkwatchError
from ...data.model.changes import Change, Shift
from ...data.model.runs import Build, Purpose, Run
from ...data.model.series import Series
from ...data.store.changes import count_runs_to_outvote
from ...data.store.database import StoreError
from ...data.store.points import measured_in
from ..measure.measurer import Measurer, Point
from .current import current_changes

_MOST_FOLLOWED = 20  # surprises in one job; the rest wait for later builds
_MOST_POINTS = 8  # that are measured again for one change, the largest moves first
_FEWEST_RERUNS = 2
_ENOUGH_RUNS = 10  # a suspicion that has had so many is left to later builds
_ROUNDS = 3  # when the largest move of a change proves to be an outlier, the next largest takes the lead

SeriesAtBuild = tuple[str, str]  # a series' id and a build's name


def confirm_surprises(measurer: Measurer, runs: Sequence[Run]) -> list[Change]:
    """Follow up the changes that these stored runs show, and return those that are still open."""
    fresh = measured_in(measurer.store, [run.id for run in runs])
    tried: set[SeriesAtBuild] = set()
    rerun: list[Point] = []
    shown = _open_changes(measurer, fresh)
    for _ in range(_ROUNDS):
        untried = [(change, shifts) for change, shifts in shown if _key(shifts[0]) not in tried]
        surprises = [pair for pair in untried if _is_unsettled(*pair)][: max(0, _MOST_FOLLOWED - len(tried))]
        if not surprises:
            break
        tried |= {_key(shifts[0]) for _, shifts in surprises}
        for change, shifts in surprises:
            if change.state == "suspected":
                rerun += _measure_again(measurer, change, shifts, done=rerun)

        # An old build may have to be compiled, so only what survived its reruns gets a control.
        followed = {_key(shift) for _, shifts in surprises for shift in shifts}
        for change, shifts in _open_changes(measurer, fresh):
            if _key(shifts[0]) in followed and _is_unsettled(change, shifts):
                tried.add(_key(shifts[0]))
                _measure_with_control(measurer, change, shifts)
        shown = _open_changes(measurer, fresh)
    return [change for change, _ in shown]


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
    if change.kind in ("policy", "drift") or (change.failure and change.failure.kind == "build"):
        return False
    return shifts[0].start is not None and (change.state == "suspected" or _lacks_control(shifts))


def _lacks_control(shifts: list[Shift]) -> bool:
    lead = shifts[0]
    return lead.start != lead.end and lead.baseline is None and not any(shift.control for shift in shifts)


def _measure_again(measurer: Measurer, change: Change, shifts: list[Shift], done: list[Point]) -> list[Point]:
    """A build's value is the median of all its runs, so reruns refute it only if they outnumber the others."""
    build = shifts[0].end
    series = [shift.series for shift in shifts if shift.end.is_same(build)]
    points = [point for point in _points(measurer, series, build)[:_MOST_POINTS] if point not in done]
    if points:
        measurer.say(f"Measuring {build.name} again: {change.headline}")
        majority = 0 if change.failure else count_runs_to_outvote(measurer.store, series, build) + 1
        _measure(measurer, points * max(majority, _repeats(change)), "confirm")
    return points


def _measure_with_control(measurer: Measurer, change: Change, shifts: list[Shift]) -> None:
    """The new build runs between the controls, so that both meet the same machine."""
    lead = shifts[0]
    new, old = _points(measurer, [lead.series], lead.end), []
    if new and lead.start and _lacks_control(shifts):
        if old := _points(measurer, [lead.series], lead.start):
            measurer.say(f"Measuring {lead.start.name}, the last build before the change, on today's machine.")
        else:
            measurer.say(f"{lead.start.name} is no longer at hand, so no control can tell code from machine.")
    if _measure(measurer, old, "control") and _measure(measurer, new, "confirm"):
        _measure(measurer, old * _repeats(change), "control")


def _points(measurer: Measurer, series: list[Series], build: Build) -> list[Point]:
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


def _measure(measurer: Measurer, points: list[Point], purpose: Purpose) -> bool:
    """Whether all could be measured. What cannot be measured again does not undo the job that found it."""
    for point in points:
        try:
            measurer.measure(point, purpose=purpose)
        except StoreError:
            raise
        except VkwatchError as error:
            measurer.say(f"Could not measure {point.revision.build.name} again: {error}")
            return False
    return True
