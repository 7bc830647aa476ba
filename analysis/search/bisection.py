"""The search: compare the ends, locate the step, confirm it, and look for further steps beside it.

It is probabilistic bisection (Horstein, IEEE Transactions on Information Theory 9, 1963). Where `git bisect` rules out
half of the range for good, each run here only shifts the chances, so later runs can outweigh a misleading one.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from statistics import median

from .choice import Chooser
from .models import FailureModel, FigureModel, Scale
from .posterior import Posterior
from .runs import RunCommit, Runs
from .thresholds import THRESHOLDS
from .verdict import Guess, Step, Verdict, best_guess, likeliest_step


def find_first_bad(count: int, measure: RunCommit) -> Verdict:
    """Commit 0 is good and `count - 1` is suspect. `measure(i)` is one run's value, higher better, or None."""
    return Search(measure).run(0, count - 1) if count > 1 else Verdict([])


def inward(end: int, other: int) -> Iterator[int]:
    """An end, then commits ever further in, to try in its place where it cannot be measured."""
    distance = 0
    while distance < abs(other - end):
        yield end + distance if other > end else end - distance
        distance += 1 + distance // 2


class _Drifted(Exception):
    """The machine's speed has changed, so runs taken at different times cannot be compared."""


class Search:
    def __init__(
        self,
        measure: RunCommit,
        *,
        failures: bool = False,  # values are 1 for a run that works and 0 for one that fails
        rising: bool = False,  # the step is a rise
        improvement: bool = False,  # the step is for the better, so outliers go against it
        earlier: Iterable[tuple[int, float | None]] = (),  # runs to resume from, in order
        prior: Sequence[float] | None = None,  # a weight for each commit, which steers and has no part in the verdict
        built: Collection[int] = (),  # commits that need no build
        build_cost: Callable[[], float] = lambda: THRESHOLDS.usual_build_cost,  # of the others, in runs
        on_guess: Callable[[Guess], None] | None = None,  # called before each run that locates the step
    ) -> None:
        self._runs = Runs(measure, -1 if rising else 1, linear=failures)
        self._earlier: list[int] = []
        for commit, value in earlier:
            self._runs.add(commit, value)
            self._earlier.append(commit)
        self._chooser = Chooser(self._runs, prior, built, build_cost)
        self._failures, self._improvement, self._on_guess = failures, improvement, on_guess
        self._least_gain = THRESHOLDS.least_gain_for_failures if failures else THRESHOLDS.least_gain
        self._model: FigureModel | None = None
        self.likely_next: list[int] = []  # while a new commit is measured, the two that could follow it
        self._halvings = 0  # that `git bisect` would need
        self._gap = 0.0  # the difference between the ends of the whole range

    def run(self, good: int, bad: int) -> Verdict:
        first = self._runs.first_measurable(inward(good, bad))
        last = None if first is None else self._runs.first_measurable(inward(bad, first))
        if first is None or last is None:
            return Verdict([])
        self._halvings = (last - first).bit_length()
        try:
            steps = self._culprits(first, last)
            if self._gap and self._runs.two_speeds and not steps:  # it may have gone astray before it knew of them
                steps = self._culprits(first, last)
            return Verdict(steps)
        except _Drifted:
            self._runs.pair_with(first)
            self._model = None
            return Verdict(self._culprits(first, last), drifted=True)

    def _culprits(self, first: int, last: int) -> list[Step]:
        """The steps that explain the bad end. If a drop was fixed since, a later drop has to."""
        steps = self._without_small_steps(self._steps(first, last, THRESHOLDS.odds), first, last)
        if not steps or self._failures:
            return steps
        margin = self._clear_difference(self._posterior(first, last).noise)
        is_above = partial(self._runs.is_above, margin=margin)
        low, high = steps[-1].known_bad, last
        while is_above(last, low) and high - low > 1:  # it rose again somewhere between these two
            middle = self._runs.first_measurable(inward((low + high) // 2, high))
            if middle is None or not self._runs.run_in_turn(middle, last):
                break
            if is_above(middle, last):
                later = self._culprits(middle, last)
                fully_fixed = not is_above(first, middle)
                return later if later and fully_fixed else steps + later
            low, high = (middle, high) if is_above(last, middle) else (low, middle)
        return steps

    def _steps(self, first: int, last: int, odds: float) -> list[Step]:
        """Run commits between these two until their steps are known. `odds` are those of a step before any run."""
        runs = self._runs
        # Runs from before it resumed count towards the limits, or a search with a small budget might never reach them.
        resumed = sum(first <= commit <= last for commit in self._earlier) if runs.reference is None else 0
        runs_before, comparisons, proofs, ends_differ, confirmed = runs.count - resumed, resumed, 0, False, None
        if not runs.run_in_turn(first, last):
            return []
        while True:
            posterior = self._posterior(first, last, odds)
            if runs.has_trend() and not self._failures:
                raise _Drifted
            if self._is_no_worse(posterior):
                return []
            exhausted = self._is_exhausted(posterior, runs.count - runs_before)
            may_compare = not exhausted and comparisons <= THRESHOLDS.runs_to_compare
            # Once the ends have differed, or no more runs can compare them, even odds are enough to go on.
            needed = THRESHOLDS.different if may_compare and not ends_differ else 0.5
            ends_differ = posterior.wary_difference_chance >= needed
            if not ends_differ:
                is_long = comparisons > THRESHOLDS.runs_of_ends_alone
                if not may_compare or (is_long and posterior.wary_difference_chance < THRESHOLDS.same):
                    return []
                few_builds = len(posterior.commits) < 2 + THRESHOLDS.commits_beside_ends
                runs.take(self._chooser.to_compare(posterior, may_build=few_builds and is_long))
                comparisons += 1
                continue

            self._gap = self._gap or posterior.drop
            if not (exhausted or self._failures) and (middle := self._third_level(posterior)) is not None:
                return self._steps(first, middle, odds=1) + self._steps(middle, last, odds=1)
            if self._on_guess:
                self._on_guess(best_guess(posterior, drifted=runs.reference is not None))
            if not exhausted and (wanted := self._chooser.to_locate(posterior, self._least_gain)) is not None:
                if runs.since(first) >= max(THRESHOLDS.reference_every, (runs.count - runs_before) // 4):
                    self._check_for_drift(posterior)
                self.likely_next = self._chooser.likely_after(posterior, wanted) if runs.is_untried(wanted) else []
                runs.take(wanted)
                self.likely_next = []
                continue
            if not exhausted and posterior.step_chance < THRESHOLDS.named and proofs < THRESHOLDS.runs_to_prove:
                runs.take(self._chooser.to_compare(posterior, may_build=True))
                proofs += 1
                continue
            step = likeliest_step(posterior)
            if exhausted or confirmed == step.sides or (confirmed and step.first_bad is None):
                return [*self._further_steps(first, step.last_good), step, *self._further_steps(step.known_bad, last)]
            self._confirm(step, posterior)
            confirmed = step.sides

    def _confirm(self, step: Step, posterior: Posterior) -> None:
        """Whatever earlier runs said, the two sides must differ when they run in turn, as ABBA."""
        runs = self._runs
        a, b = sorted(step.sides, key=runs.since)
        if not self._was_confirmed(step, posterior):
            for commit in (a, b, b, a) if runs.since(a) else (b, b, a):  # the last run can be the first of those
                runs.take(commit)
            self._check_for_drift(posterior)
        if self._failures:
            return
        if self._may_be_two_speeds(step, posterior):
            for commit in (a, b, b, a) * THRESHOLDS.rounds_in_doubt:
                runs.take(commit)
        runs.look_for_two_speeds(now=True)

    def _was_confirmed(self, step: Step, posterior: Posterior) -> bool:
        """Before it resumed. Doing so again on each resumption could use up every small budget.

        The ends also run as ABBA, but those runs are the ones that raised the suspicion.
        """
        if step.sides == (posterior.commits[0], posterior.commits[-1]) or self._runs.reference is not None:
            return False
        (a, b), earlier = step.sides, self._earlier
        return any(earlier[start : start + 4] in ([a, b, b, a], [b, a, a, b]) for start in range(len(earlier)))

    def _may_be_two_speeds(self, step: Step, posterior: Posterior) -> bool:
        """Whether a run of one side gave just the other's level, which noise cannot explain and outliers seldom do."""
        readings, near = self._runs.readings, THRESHOLDS.clear_share * posterior.drop
        good, bad = (median(readings[side]) for side in step.sides)
        return posterior.drop > THRESHOLDS.gap_sigmas * posterior.noise and any(
            abs(reading - (bad if commit <= step.last_good else good)) < near
            for commit in posterior.commits
            for reading in readings[commit]
        )

    def _posterior(self, first: int, last: int, odds: float = 1) -> Posterior:
        readings = {commit: own for commit, own in self._runs.readings.items() if first <= commit <= last}
        if self._failures:
            return Posterior(readings, FailureModel(), odds)
        self._runs.look_for_two_speeds()
        scale = Scale.of(list(readings.values()), self._runs.two_speeds)
        if self._model is None or not self._model.scale.resembles(scale):
            slow, fast = THRESHOLDS.outlier_shares if self._runs.reference is None else THRESHOLDS.paired_outlier_shares
            self._model = FigureModel(scale, fast, slow) if self._improvement else FigureModel(scale, slow, fast)
        return Posterior(readings, self._model, odds)

    def _is_exhausted(self, posterior: Posterior, runs: int) -> bool:
        """A slope has no culprit, and could take a build of every commit."""
        most_builds = THRESHOLDS.spare_builds + self._halvings
        most_runs = THRESHOLDS.runs_to_locate * (THRESHOLDS.times_more_for_failures if self._failures else 1)
        most_runs += THRESHOLDS.usual_build_cost * self._halvings
        return len(posterior.commits) > most_builds or len(self._runs.readings) > 2 * most_builds or runs > most_runs

    def _is_no_worse(self, posterior: Posterior) -> bool:
        if posterior.difference_chance < THRESHOLDS.same:
            return True
        if self._failures:
            return False
        runs, first, last = self._runs, posterior.commits[0], posterior.commits[-1]
        if len({*runs.readings[first], *runs.readings[last]}) == 1:  # equal, with no noise to see through
            return True
        if runs.two_speeds:  # an end that has shown only one of them has no sure level
            return False
        well_known = min(len(runs.readings[first]), len(runs.readings[last])) >= 2 * THRESHOLDS.trusted_runs
        is_better = runs.level(last) - runs.level(first) > THRESHOLDS.better_sigmas * posterior.noise
        # Disturbed runs are slow, so one fast run of the good end outweighs its median.
        return well_known and is_better and max(runs.readings[first]) < runs.level(last)

    def _check_for_drift(self, posterior: Posterior) -> None:
        if not self._failures and self._runs.reference is None:
            tolerance = max(THRESHOLDS.drift_sigmas * posterior.noise, THRESHOLDS.clear_share * posterior.drop)
            if self._runs.has_moved(posterior.commits[0], tolerance):
                raise _Drifted

    def _third_level(self, posterior: Posterior) -> int | None:
        """A commit that is clearly like neither end, which shows that the range holds more than one step."""
        runs, (first, *inner, last) = self._runs, posterior.commits
        margin = self._clear_difference(posterior.noise)
        for commit in inner:
            while runs.is_usable(commit) and all(runs.differ(commit, end, margin) for end in (first, last)):
                if len(runs.readings[commit]) >= 2 * THRESHOLDS.trusted_runs:
                    return commit
                runs.take(commit)
                runs.look_for_two_speeds(now=True)
        return None

    def _further_steps(self, first: int, last: int) -> list[Step]:
        """Steps on one side of a step. Nothing more is run unless the runs so far suggest one."""
        if first == last or self._failures:
            return []
        posterior = self._posterior(first, last, THRESHOLDS.further_odds)
        likely = posterior.difference_chance > THRESHOLDS.further_chance and self._is_large(posterior)
        return self._steps(first, last, THRESHOLDS.further_odds) if likely else []

    def _without_small_steps(self, steps: list[Step], first: int, last: int) -> list[Step]:
        """The largest step, and those others that still hold in the light of all the runs."""
        if len(steps) < 2:
            return steps
        starts = [first, *(min(step.known_bad, later.last_good) for step, later in pairwise(steps))]
        ends = [*(max(step.known_bad, later.last_good) for step, later in pairwise(steps)), last]
        posteriors = list(map(self._posterior, starts, ends))
        largest = max(posteriors, key=lambda posterior: posterior.drop)
        return [
            step
            for step, posterior in zip(steps, posteriors, strict=True)
            if posterior is largest or (posterior.step_chance >= THRESHOLDS.different and self._is_large(posterior))
        ]

    def _is_large(self, posterior: Posterior) -> bool:
        """Whether a step is worth reporting beside another."""
        least = max(THRESHOLDS.further_share * self._gap, min(THRESHOLDS.further_size, self._gap / 2))
        return posterior.drop > max(least, self._offset_margin(posterior.noise))

    def _clear_difference(self, noise: float) -> float:
        return max(THRESHOLDS.clear_share * self._gap, THRESHOLDS.clear_sigmas * noise, self._offset_margin(noise))

    def _offset_margin(self, noise: float) -> float:
        """A difference that builds do not show by themselves."""
        return THRESHOLDS.offset_margin * (self._runs.between_builds() - noise)
