"""Try the known policies, and each switch and flag, on the build that has a regression."""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache, partial
from statistics import median
from typing import NamedTuple

from ...analysis.memory.policies import all_policies
from ...analysis.memory.switches import transfer_only
from ...analysis.tune.search import OutOfTime
from ...analysis.tune.setups import Setup
from ...analysis.tune.text import workaround_sentences
from ...analysis.tune.workarounds import Outcome, Regression, Side, try_move
from ...collectors.benchmarks.llama_bench.flags import split_arguments
from ...data.errors import VkwatchError
from ...data.model.changes import Change
from ...data.model.profiles import PROFILE
from ...data.model.runs import Policy, Run
from ...data.privacy import scrub
from ..changes.confirm import points_at
from ..measure.measurer import Measurer
from ..measure.points import Point
from ..measure.policies import custom_policies
from .trials import Trials

COLUMNS = ("With", "Result", "Works around it", "Both builds level")
USUAL_SECONDS = 600
_FIRST_RUNS = 3  # of each build of a change


class Workaround(NamedTuple):
    name: str  # a known policy's, or else the move in words
    setting: str  # what to set, or to add to the command
    outcome: Outcome


class Workarounds(NamedTuple):
    tried: list[Workaround]
    untried: int  # for lack of time
    format: Callable[[float], str]  # for the figure by which they were judged

    @property
    def working(self) -> list[Workaround]:
        return [one for one in self.tried if one.outcome.works]

    @property
    def sentences(self) -> list[str]:
        levelling = [one.setting for one in self.tried if one.outcome.explains]
        sentences = list(workaround_sentences([one.setting for one in self.working], levelling))
        if self.untried:
            return [*sentences, f"The time ran out with {self.untried} switches and flags left to try."]
        if not self.tried:
            return ["No switch, flag or other policy acts differently on this build and device."]
        return (
            sentences
            if self.working
            else [f"No switch, flag or policy wins it back ({len(self.tried)} tried).", *sentences]
        )

    @property
    def rows(self) -> list[tuple[str, ...]]:
        """Cells for COLUMNS, of what helps or explains."""
        return [
            (setting, self.format(value), "yes" if works else "no", "yes" if level else "")
            for _, setting, (value, works, level) in self.tried
            if value is not None and (works or level)
        ]


class Measured(NamedTuple):
    """One side of a regression, with the runs that showed it."""

    point: Point
    runs: Sequence[Run]


def find_workarounds(
    measurer: Measurer,
    good: Measured,
    bad: Measured,
    read: Callable[[Run], float | None],
    format: Callable[[float], str],
    regression: Regression,
    seconds: float = USUAL_SECONDS,
    before_run: Callable[[str, float], None] = lambda text, seconds: None,
    check_output: bool = True,
) -> Workarounds:
    """`read` takes the regression's figure from a run. Only the runs of what helps or explains are stored."""
    start = Setup.of_run(bad.point.policy.variables, bad.runs[-1].measurements[0].subject.settings)
    trials: dict[Side, Trials] = {
        "good": Trials(measurer, good.point, start),
        "bad": Trials(measurer, bad.point, start),
    }
    deadline = time.monotonic() + seconds
    for each, side in zip(trials.values(), (good, bad), strict=True):
        each.runs[start], each.deadline = list(side.runs), deadline
        each.before_run = lambda setup, usual: before_run(f"Trying {_setting(setup, start)}", usual)

    def readings(setup: Setup, side: Side, count: int) -> list[float]:
        while len(trials[side].runs.get(setup, ())) < count and trials[side].take(setup, is_checked=True):
            pass
        return [figure for figure in map(read, trials[side].runs.get(setup, ())) if figure is not None]

    def does_harm(setup: Setup) -> bool:
        """It may be quick because it is wrong, or make an op quicker and the graph slower."""
        own = trials["bad"].runs
        if not regression.is_failure and _time_in_ops(own[setup]) > _time_in_ops(own[start]):
            return True
        return check_output and trials["bad"].gives_wrong_output(setup)

    known = all_policies(custom_policies())
    tried, waiting = [], _setups(trials["bad"], trials["good"], known.values(), regression)
    with measurer, suppress(OutOfTime):
        while waiting:
            outcome = try_move(regression, partial(readings, waiting[0]))
            if outcome.works and does_harm(waiting[0]):
                outcome = Outcome(outcome.value)
            setup = waiting.pop(0)
            if setup not in trials["bad"].unsupported:
                policy, setting = trials["bad"].point(setup).policy, _setting(setup, start)
                is_known = setup.flags == start.flags and policy.name in known
                tried.append(Workaround(policy.name if is_known else setting, setting, outcome))
            if outcome.works or outcome.explains:
                for each in trials.values():
                    each.keep([setup])
    return Workarounds(tried, len(waiting), format)


def _setups(bad: Trials, good: Trials, known: Iterable[Policy], regression: Regression) -> list[Setup]:
    """One of each that could act differently. A flag that is swept, or that tells the sides apart, stays as it is."""
    policies = [policy for policy in known if not transfer_only(policy)]
    own, others = (split_arguments(each.base.workload.arguments).values for each in (bad, good))
    fixed = {name for name, values in own.items() if len(values) > 1 or values != others.get(name)}
    if bad.base.workload.bench == PROFILE and not regression.is_failure:
        fixed |= {"n_batch", "n_ubatch"}  # a smaller batch makes each graph's ops quicker, and the graphs more
    setups = [
        *(Setup.of(policy.variables, bad.start.flags) for policy in policies),
        *(bad.start.after(move) for move in bad.moves() if move.name not in fixed),
    ]
    return bad.distinct(setups)


def _time_in_ops(runs: Sequence[Run]) -> float:
    """0 where the runs are no profiles."""
    ops = ([m for m in run.measurements if m.subject.benchmark == PROFILE] for run in runs if not run.failure)
    return median([sum((m.value or 0) * (m.subject.calls or 1) for m in own) for own in ops] or [0])


def _setting(setup: Setup, start: Setup) -> str:
    return scrub(setup.text_from(start))


def workarounds_for_change(measurer: Measurer, change: Change, seconds: float, check_output: bool) -> Workarounds:
    """On the first of its series that this machine can measure at both builds."""
    if not change.can_work_around:
        raise VkwatchError(f"{change.id} is no regression or failure between two builds, so it has no workaround.")
    for shift in change.shifts:
        points = [points_at(measurer, [shift.series], build) for build in (shift.start, shift.end) if build]
        if len(points) == 2 and all(points):
            break
    else:
        raise VkwatchError(
            f"This machine cannot measure both builds of {change.id}. Run this where it was measured, or run "
            f"`vkwatch bisect {change.id}` with --repo or --releases, which also tries workarounds."
        )

    def read(run: Run) -> float | None:
        if change.failure:
            return 1 if not run.failure else 0 if run.failure.signature == change.failure.signature else None
        wanted = shift.series.benchmark, shift.series.test, shift.series.op, shift.series.size_bytes
        subjects = ((m.subject, m.value) for m in run.measurements)
        return next((value for s, value in subjects if (s.benchmark, s.test, s.op, s.size_bytes) == wanted), None)

    def format(value: float) -> str:
        return f"fails in {value:.0%} of runs" if change.failure else shift.series.measure.format(value)

    with measurer:
        measurer.say(f"Measuring both builds of {change.id} again.")
        runs = [measurer.measure(own[0], purpose="compare") for own in points * _FIRST_RUNS]
        good, bad = (Measured(own[0], runs[side::2]) for side, own in enumerate(points))
        before, after = ([figure for figure in map(read, side.runs) if figure is not None] for side in (good, bad))
        regression = Regression(before, after, bool(change.failure), shift.series.better == "higher")
        if not regression.is_shown:
            raise VkwatchError(f"{change.id} does not show in fresh runs of its two builds, so nothing was tried.")
        return find_workarounds(
            measurer, good, bad, read, format, regression, seconds, _once(measurer.say), check_output
        )


def _once(say: Callable[[str], None]) -> Callable[[str, float], None]:
    say_once = cache(say)
    return lambda text, seconds: say_once(text)
