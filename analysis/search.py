"""Find the first bad commit from noisy runs. docs/bisecting.md explains the method."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from statistics import median

from .search_belief import Belief
from .search_choice import USUAL_BUILD_COST, Chooser
from .search_models import TRUSTED_RUNS, FailureModel, MetricModel, Model, Scale
from .search_runs import Measure, Runs

DIFFERENT, SAME = 0.9, 0.02  # the chances of a step at which the ends are taken to differ, or not to
_PROVEN = 0.99  # the chance of a step below which nobody is blamed
_NAMED = 0.9  # the chance that one commit must have to be named
_COVERED = 0.97  # the chance that the candidates hold together
_WORTHWHILE = 0.003  # nats a run
_FURTHER_ODDS = 0.05  # of another step beside one that was found
_RUNS_TO_COMPARE, _RUNS_BEFORE_WITNESSES, _RUNS_TO_LOCATE = 160, 50, 400
_REFERENCE_EVERY = 8  # runs
_MOST_BUILDS = 100
_LISTED = 10_000


@dataclass(frozen=True)
class Step:
    last_good: int
    candidates: Sequence[int]  # consecutive
    first_bad: int | None
    confidence: float  # in `first_bad` if there is one, else that the step is among the candidates


@dataclass(frozen=True)
class Verdict:
    """The earliest step, and any others. With no step there are no candidates."""

    steps: Sequence[Step]
    drifted: bool = False  # the machine's own speed changed, and runs were read against a reference

    @property
    def first_bad(self) -> int | None:
        return self.steps[0].first_bad if self.steps else None

    @property
    def candidates(self) -> Sequence[int]:
        return self.steps[0].candidates if self.steps else []

    @property
    def confidence(self) -> float:
        return self.steps[0].confidence if self.steps else 0.0

    @property
    def others(self) -> Sequence[Step]:
        return self.steps[1:]


def find_first_bad(count: int, measure: Measure) -> Verdict:
    """Commit 0 is good and `count - 1` is suspect. `measure(i)` is one run's value, higher better, or None."""
    return Search(measure).run(0, count - 1)


class _Drifted(Exception):
    """The machine's speed has changed, so runs taken at different times cannot be compared."""


class Search:
    def __init__(
        self,
        measure: Measure,
        *,
        failures: bool = False,
        rising: bool = False,
        improvement: bool = False,
        known: Iterable[tuple[int, float | None]] = (),
        prior: Sequence[float] | None = None,
        ready: Collection[int] = (),
        build_cost: Callable[[], float] = lambda: USUAL_BUILD_COST,
        watch: Callable[[Step], None] | None = None,
    ) -> None:
        """
        failures: values are 1 for a run that works and 0 for one that fails.
        rising: the step sought is a rise. improvement: it is for the better, so that outliers go against it.
        known: earlier runs of this search, in order.
        prior: a weight for each commit. It steers the search and has no part in the verdict.
        ready: commits that need no build. build_cost: that of the others, in runs.
        watch: told the best guess before each run.
        """
        self._runs = Runs(measure, -1 if rising else 1)
        for commit, value in known:
            self._runs.add(commit, value)
        self._chooser = Chooser(self._runs, prior, ready, build_cost)
        self._failures, self._improvement, self._watch = failures, improvement, watch
        self._model: MetricModel | None = None
        self._whole = 0.0  # the difference between the ends of the whole range

    def run(self, good: int, bad: int) -> Verdict:
        first = self._measurable(good, bad)
        last = None if first is None else self._measurable(bad, first)
        if first is None or last is None or first >= last:
            return Verdict([])
        try:
            return Verdict(self._steps(first, last), drifted=self._runs.reference is not None)
        except _Drifted:
            self._runs.pair_with(first)
            self._model = None
            return Verdict(self._steps(first, last), drifted=True)

    def _measurable(self, end: int, other: int) -> int | None:
        """This end or, where it cannot be measured, a commit further in."""
        stride, inward = 0, 1 if other > end else -1
        while stride < abs(other - end):
            commit = end + inward * stride
            if commit not in self._runs.values and self._runs.usable(commit):
                self._runs.take(commit)
            if commit in self._runs.values:
                return commit
            stride += 1 + stride // 2
        return None

    def _steps(self, first: int, last: int, odds: float = 1.0) -> list[Step]:
        runs, started, comparing, confirmed = self._runs, self._runs.count, 0, None
        if not self._run_ends(first, last):
            return []
        while True:
            belief = self._belief(first, last, odds)
            if runs.trending() and not self._failures:
                raise _Drifted
            spent = runs.count - started
            exhausted = spent > _RUNS_TO_LOCATE + 10 * (last - first).bit_length() or len(belief.commits) > _MOST_BUILDS
            if belief.exists < SAME or self._is_flat(belief):
                return []
            choice = self._chooser.to_locate(belief, _WORTHWHILE) if belief.exists >= DIFFERENT else None
            settled = choice is not None and (choice.worth < _WORTHWHILE or exhausted)
            if choice is None or (settled and belief.exists < _PROVEN):
                if comparing > _RUNS_TO_COMPARE or exhausted:
                    return []
                for _ in range(1 + comparing // 24):
                    comparing += 1
                    runs.take(self._chooser.to_compare(belief, witnesses=comparing > _RUNS_BEFORE_WITNESSES))
                continue

            self._whole = self._whole or belief.fit.before - belief.fit.after
            if (plateau := self._third_level(belief)) is not None:
                return self._steps(first, plateau) + self._steps(plateau, last)
            step = _step(belief)
            if self._watch:
                self._watch(step)
            sides = step.last_good, step.candidates[-1]
            if not settled:
                if runs.since(first) >= _REFERENCE_EVERY:
                    self._check_reference(belief)
                runs.take(choice.commit)
            elif confirmed != sides and not exhausted:
                # Whatever was believed so far, the two sides must differ when run turn about.
                for commit in (*sides, *reversed(sides)):
                    runs.take(commit)
                self._check_reference(belief)
                confirmed = sides
            else:
                return [*self._further(first, sides[0]), step, *self._further(sides[1], last)]

    def _run_ends(self, first: int, last: int) -> bool:
        """Run both ends, turn about, until each has a median."""
        runs = self._runs
        while short := [end for end in (last, first) if len(runs.readings.get(end, ())) < TRUSTED_RUNS]:
            if not all(map(runs.usable, short)) or (runs.reference is not None and not runs.usable(runs.reference)):
                return first in runs.readings and last in runs.readings
            runs.take(min(short, key=lambda end: len(runs.readings.get(end, ()))))
        return True

    def _belief(self, first: int, last: int, odds: float) -> Belief:
        readings = self._runs.between(first, last)
        return Belief(readings, FailureModel() if self._failures else self._metric_model(readings.values()), odds)

    def _metric_model(self, builds: Iterable[Sequence[float]]) -> Model:
        scale = Scale.of(list(builds))
        if self._model is None or not self._model.scale.resembles(scale):
            # Disturbances slow a run down. Paired with a disturbed reference, it looks fast instead.
            slow, fast = (0.05, 0.005) if self._runs.reference is None else (0.06, 0.08)
            self._model = MetricModel(scale, *((fast, slow) if self._improvement else (slow, fast)))
        return self._model

    def _is_flat(self, belief: Belief) -> bool:
        """A metric with no noise and no difference, where more runs would tell nothing."""
        return not self._failures and len({r for c in belief.commits for r in self._runs.readings[c]}) == 1

    def _check_reference(self, belief: Belief) -> None:
        if not self._failures and self._runs.reference is None:
            tolerance = max(2.5 * belief.fit.noise, (belief.fit.before - belief.fit.after) / 4)
            if self._runs.has_moved(belief.commits[0], tolerance):
                raise _Drifted

    def _third_level(self, belief: Belief) -> int | None:
        """A commit that is clearly like neither end, so that the range holds more than one step."""
        if self._failures:
            return None
        runs, noise = self._runs, belief.fit.noise
        ends = [median(runs.readings[end]) for end in (belief.commits[0], belief.commits[-1])]

        def stands_apart(commit: int) -> bool:
            margin = max(noise * (1.5 + 2 / len(runs.readings[commit]) ** 0.5), self._whole / 7)
            return all(abs(median(runs.readings[commit]) - end) > margin for end in ends)

        for commit in belief.commits[1:-1]:
            while stands_apart(commit) and runs.usable(commit):
                if len(runs.readings[commit]) > TRUSTED_RUNS:
                    return commit
                runs.take(commit)
        return None

    def _further(self, first: int, last: int) -> list[Step]:
        """Steps on one side of a step. Nothing more is run unless the runs so far hint at one."""
        if first == last or self._failures:
            return []
        belief = self._belief(first, last, _FURTHER_ODDS)
        if belief.exists < 0.25 or belief.fit.before - belief.fit.after < self._whole / 20:
            return []
        return self._steps(first, last, _FURTHER_ODDS)


def _step(belief: Belief) -> Step:
    last_good, last, held = belief.span(_COVERED)
    before, after, chance = belief.span(0)
    named = after - before == 1 and chance >= _NAMED
    candidates = range(last_good + 1, last + 1)
    return Step(
        last_good=last_good,
        candidates=list(candidates) if len(candidates) <= _LISTED else candidates,
        first_bad=after if named else None,
        confidence=belief.exists * (chance if named else held),
    )
