"""When a fresh result surprises, measure it again, and rerun the last good build on today's machine."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from ..collectors.trial import Unsupported
from ..data.errors import VkwatchError
from ..data.findings import Change, Shift
from ..data.points import measured_in
from ..data.runs import Purpose, Run
from ..data.store import StoreError
from .changes import current_changes
from .measure import Measurer, Point

RERUNS = 3
MOST_FOLLOWED = 20  # surprises in one job; the rest wait for later builds
_ROUNDS = 3  # when the largest move of a change proves to be an outlier, the next largest takes the lead


def confirm_surprises(measurer: Measurer, runs: Sequence[Run]) -> list[Change]:
    """Follow up the changes that these stored runs show, and return those that still stand."""
    fresh = measured_in(measurer.store, [run.id for run in runs])
    tried: set[tuple[str, str]] = set()
    for _ in range(_ROUNDS):
        surprises = [
            (change, shifts[0])
            for change in current_changes(measurer.store)
            if (shifts := _fresh_shifts(change, fresh)) and _is_unsettled(change, shifts, tried)
        ][: MOST_FOLLOWED - len(tried)]
        if not surprises:
            break
        tried |= {(shift.series.id, shift.end.name) for _, shift in surprises}
        _follow(measurer, surprises, fresh)
    return [change for change in current_changes(measurer.store) if _fresh_shifts(change, fresh)]


def _fresh_shifts(change: Change, fresh: set[tuple[str, str]]) -> list[Shift]:
    """Those at whose first new level the fresh runs are."""
    return [shift for shift in change.shifts if change.is_open and (shift.series.id, shift.end.name) in fresh]


def _is_unsettled(change: Change, shifts: list[Shift], tried: set[tuple[str, str]]) -> bool:
    lead = shifts[0]
    if change.kind in ("policy", "drift") or lead.start is None or (lead.series.id, lead.end.name) in tried:
        return False
    if change.failure and change.failure.kind == "build":  # it is remembered, and would only be reported again
        return False
    return change.state == "suspected" or (
        change.is_bad and _needs_control(lead) and not any(s.control for s in shifts)
    )


def _needs_control(shift: Shift) -> bool:
    return shift.start != shift.end and shift.baseline is None


def _follow(measurer: Measurer, surprises: list[tuple[Change, Shift]], fresh: set[tuple[str, str]]) -> None:
    # One process often measures several of the series.
    points: dict[str, Point] = {}
    done: list[Point] = []
    for change, shift in surprises:
        for recalled in measurer.recall([shift.series])[:1]:
            same = recalled.revision.build.name == shift.end.name
            if revision := recalled.revision if same else recalled.source.find(shift.end):
                points[change.id] = point = replace(recalled, revision=revision)
                if point not in done:
                    done.append(point)
                    measurer.say(f"Measuring {shift.end.name} again: {change.headline}")
                    _measure(measurer, [(point, "confirm")] * _repeats(change, RERUNS - 1))

    # An old build may have to be compiled, so only what survived its reruns gets a control.
    standing = {shift.series.id for c in current_changes(measurer.store) for shift in _fresh_shifts(c, fresh)}
    for change, shift in surprises:
        if (point := points.get(change.id)) and shift.series.id in standing:
            turns: list[tuple[Point, Purpose]] = [(point, "confirm")]
            if shift.start and _needs_control(shift) and not shift.control:
                if revision := point.source.find(shift.start):
                    measurer.say(f"Measuring the last good build, {shift.start.name}, on today's machine.")
                    control: tuple[Point, Purpose] = replace(point, revision=revision), "control"
                    # The new build runs between the controls, so that both meet the same machine.
                    turns = [control, *turns, *[control] * _repeats(change, RERUNS - 1)]
                else:
                    measurer.say(f"{shift.start.name} is not at hand, so no control can tell code from machine.")
            _measure(measurer, turns)


def _repeats(change: Change, usual: int) -> int:
    """A hang costs its whole timeout each time."""
    return 0 if change.failure and change.failure.kind == "timeout" else usual


def _measure(measurer: Measurer, turns: list[tuple[Point, Purpose]]) -> None:
    for point, purpose in turns:
        try:
            with suppress(Unsupported):  # the old build may not know the policy
                measurer.measure(point, purpose=purpose)
        except StoreError:
            raise
        except VkwatchError as error:
            measurer.say(f"Could not measure {point.revision.build.name} again: {error}")
            return
