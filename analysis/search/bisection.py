"""Find the first bad commit from noisy runs. docs/bisecting.md explains the method."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

from .belief import Belief
from .choice import USUAL_BUILD_COST, BuildTogether, Chooser
from .models import TRUSTED_RUNS, FailureModel, MetricModel, Model, Scale
from .runs import Measure, Runs

DIFFERENT, SAME = 0.9, 0.008  # the chances of a step at which the ends are taken to differ, or not to
_PROVEN = 0.8  # the chance of a step below which more builds are compared
_HOPELESS = 0.05  # the chance of a step below which even candidates are not worth listing
_NAMED = 0.8  # the chance that one commit must have to be named
_COVERED = 0.995  # the chance that the candidates hold together
_WORTHWHILE = 0.008  # nats a run
_ODDS = 4.0  # of a step in a range that somebody suspects
_FURTHER_ODDS = 0.05  # of another step beside one that was found
_RUNS_TO_COMPARE, _RUNS_BEFORE_WITNESSES, _RUNS_TO_LOCATE = 160, 50, 160
_WITNESSES = 4  # builds beside the ends, for when an end's own offset may hide the step
_REFERENCE_EVERY = 8  # runs
_SPARE_BUILDS = 20  # beyond those of a plain binary search
_SHORTLIST, _SHORTLIST_COVERS = 8, 0.2  # likeliest commits, listed in place of a long range if they hold this much
_LISTED = 10_000


@dataclass(frozen=True)
class Step:
    last_good: int  # these two were measured
    known_bad: int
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
    return Search(measure).run(0, count - 1) if count > 1 else Verdict([])


def inward(end: int, other: int) -> Iterator[int]:
    """An end, then commits ever further in, to try in its place where it cannot be measured."""
    stride = 0
    while stride < abs(other - end):
        yield end + stride if other > end else end - stride
        stride += 1 + stride // 2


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
        build_together: BuildTogether = lambda commits: (),
        watch: Callable[[Step], None] | None = None,
    ) -> None:
        """
        failures: values are 1 for a run that works and 0 for one that fails.
        rising: the step sought is a rise. improvement: it is for the better, so that outliers go against it.
        known: earlier runs of this search, in order.
        prior: a weight for each commit. It steers the search and has no part in the verdict.
        ready: commits that need no build. build_cost: that of the others, in runs.
        build_together: with a prior, offered commits, the most useful first. It returns those that it has built.
        watch: told the best guess before each run.
        """
        self._runs = Runs(measure, -1 if rising else 1, linear=failures)
        for commit, value in known:
            self._runs.add(commit, value)
        self._chooser = Chooser(self._runs, prior, ready, build_cost)
        self._failures, self._improvement, self._watch = failures, improvement, watch
        self._build_together = build_together
        self._model: MetricModel | None = None
        self._halvings = 0
        self._whole = 0.0  # the difference between the ends of the whole range

    def run(self, good: int, bad: int) -> Verdict:
        first = next(filter(self._measurable, inward(good, bad)), None)
        last = None if first is None else next(filter(self._measurable, inward(bad, first)), None)
        if first is None or last is None:
            return Verdict([])
        self._halvings = (last - first).bit_length()
        try:
            steps = self._culprits(first, last)
        except _Drifted:
            self._runs.pair_with(first)
            self._model = None
            steps = self._culprits(first, last)
        return Verdict(steps, drifted=self._runs.reference is not None)

    def _culprits(self, first: int, last: int) -> list[Step]:
        """A drop that was mended since does not explain the bad end; one that came after the mending does."""
        steps = self._without_slight(self._steps(first, last), first, last)
        if not steps or self._failures:
            return steps
        runs, noise = self._runs, self._belief(first, last, 1).noise
        margin = max(self._whole / 4, 4 * noise, self._beyond_wander(noise))

        def lead(commit: int, other: int = last) -> float:
            return median(runs.readings[commit]) - median(runs.readings[other])

        low, high = steps[-1].known_bad, last
        while lead(low) < -margin and high - low > 1:  # it rose again somewhere between these two
            middle = next(filter(self._measurable, inward((low + high) // 2, high)), None)
            if middle is None or not self._run_ends(middle, last) or middle not in runs.readings:
                break
            if lead(middle) > margin:
                later = self._culprits(middle, last)
                return later if later and lead(middle, first) > -margin else steps + later
            low, high = (middle, high) if lead(middle) < -margin else (low, middle)
        return steps

    def _measurable(self, commit: int) -> bool:
        if commit not in self._runs.values and self._runs.usable(commit):
            self._runs.take(commit)
        return commit in self._runs.values

    def _steps(self, first: int, last: int, odds: float = _ODDS) -> list[Step]:
        runs, started, comparing, confirmed, differ = self._runs, self._runs.count, 0, None, False
        worthwhile = _WORTHWHILE / (16 if self._failures else 1)  # no one run tells much of a rare failure
        if not self._run_ends(first, last):
            return []
        while True:
            belief = self._belief(first, last, odds)
            if runs.trending() and not self._failures:
                raise _Drifted
            spent = runs.count - started
            exhausted = self._is_exhausted(belief, spent)
            compared = exhausted or comparing > _RUNS_TO_COMPARE
            if self._is_no_worse(belief):
                return []
            differ = belief.differ >= (0.5 if differ or compared else DIFFERENT)
            choice = self._chooser.to_locate(belief, worthwhile) if differ else None
            settled = choice is None or choice.worth < worthwhile or exhausted
            if settled and compared and (not differ or belief.exists < _HOPELESS):
                return []
            if choice is None or (settled and belief.exists < _PROVEN and not compared):
                witnesses = comparing > _RUNS_BEFORE_WITNESSES and (differ or len(belief.commits) < 2 + _WITNESSES)
                for _ in range(1 + comparing // 24):
                    comparing += 1
                    runs.take(self._chooser.to_compare(belief, witnesses))
                continue

            self._whole = self._whole or belief.drop
            if not exhausted and (plateau := self._third_level(belief)) is not None:
                return self._steps(first, plateau, 1) + self._steps(plateau, last, 1)
            if self._watch:
                self._watch(_step(belief, shortlist=False))
            step = _step(belief)
            sides = step.last_good, step.known_bad
            if not settled:
                self._chooser.build_ahead(belief, choice.commit, self._build_together)
                if runs.since(first) >= max(_REFERENCE_EVERY, spent // 4):
                    self._check_reference(belief)
                runs.take(choice.commit)
            elif confirmed != sides and (confirmed is None or step.first_bad is not None) and not exhausted:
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
        scale = Scale.of(list(builds), self._runs.resolution())
        if self._model is None or not self._model.scale.resembles(scale):
            # Disturbances slow a run down. Paired with a disturbed reference, it looks fast instead.
            slow, fast = (0.05, 0.005) if self._runs.reference is None else (0.06, 0.08)
            self._model = MetricModel(scale, *((fast, slow) if self._improvement else (slow, fast)))
        return self._model

    def _is_exhausted(self, belief: Belief, runs: int) -> bool:
        """A slope has no culprit, and could take a build of every commit."""
        builds = _SPARE_BUILDS + 1.2 * self._halvings
        too_many_builds = len(belief.commits) > builds or len(self._runs.readings) > 2 * builds
        return too_many_builds or runs > _RUNS_TO_LOCATE * (5 if self._failures else 1) + 10 * self._halvings

    def _is_no_worse(self, belief: Belief) -> bool:
        """Early on, a step must be far less likely before it is given up: runs of the ends are cheap."""
        if belief.differ < SAME * min(1, belief.runs.sum() / _RUNS_BEFORE_WITNESSES) ** 2:
            return True
        if self._failures:
            return False
        good, bad = (self._runs.readings[belief.commits[end]] for end in (0, -1))
        is_better = min(len(good), len(bad)) >= 2 * TRUSTED_RUNS and median(bad) - median(good) > 2 * belief.noise
        return is_better or len({*good, *bad}) == 1  # or the same, with no noise for more runs to see through

    def _check_reference(self, belief: Belief) -> None:
        if not self._failures and self._runs.reference is None:
            tolerance = max(2.5 * belief.noise, belief.drop / 4)
            if self._runs.has_moved(belief.commits[0], tolerance):
                raise _Drifted

    def _third_level(self, belief: Belief) -> int | None:
        """A commit that is clearly like neither end, so that the range holds more than one step."""
        if self._failures or len(self._runs.readings) < 5:
            return None
        runs, noise = self._runs, belief.noise
        ends = [runs.readings[end] for end in (belief.commits[0], belief.commits[-1])]
        least = max(self._whole / 7, self._beyond_wander(noise))

        def stands_apart(commit: int, least: float) -> bool:
            own = runs.readings[commit]
            return all(
                abs(median(own) - median(end)) > max(noise * (2 + 1.5 * (1 / len(own) + 1 / len(end)) ** 0.5), least)
                for end in ends
            )

        for commit, neighbour in pairwise(belief.commits[1:]):
            # One build may just have an odd speed of its own, unless it is far out or a neighbour bears it out.
            margin = least if stands_apart(neighbour, least) else max(least, self._whole / 4)
            while stands_apart(commit, margin) and runs.usable(commit):
                if len(runs.readings[commit]) >= 2 * TRUSTED_RUNS:
                    return commit
                runs.take(commit)
        return None

    def _further(self, first: int, last: int) -> list[Step]:
        """Steps on one side of a step. Nothing more is run unless the runs so far hint at one."""
        if first == last or self._failures:
            return []
        belief = self._belief(first, last, _FURTHER_ODDS)
        return self._steps(first, last, _FURTHER_ODDS) if belief.differ > 0.25 and self._stands_out(belief) else []

    def _without_slight(self, steps: list[Step], first: int, last: int) -> list[Step]:
        """Beside the largest step, those that still hold in the light of all the runs."""
        if len(steps) < 2:
            return steps
        starts = [first, *(min(step.known_bad, later.last_good) for step, later in pairwise(steps))]
        ends = [*(max(step.known_bad, later.last_good) for step, later in pairwise(steps)), last]
        beliefs = [self._belief(start, end, 1) for start, end in zip(starts, ends, strict=True)]
        largest = max(beliefs, key=lambda belief: belief.drop)
        return [
            step
            for step, belief in zip(steps, beliefs, strict=True)
            if belief is largest or (belief.exists >= DIFFERENT and self._stands_out(belief))
        ]

    def _stands_out(self, belief: Belief) -> bool:
        """Whether a step is large enough to report beside another. Readings are relative, so 0.03 is 3%."""
        least = max(self._whole / 20, min(self._whole / 2, 0.03))
        return belief.drop > max(least, self._beyond_wander(belief.noise))

    def _beyond_wander(self, noise: float) -> float:
        """A difference that builds do not show by themselves. Few builds can overstate it, hence the limit."""
        return min(5 * self._runs.wander(noise), 0.1)


def _step(belief: Belief, *, shortlist: bool = True) -> Step:
    start, end, held = belief.span(_COVERED)
    if shortlist and end - start > _SHORTLIST and (short := belief.window(_SHORTLIST))[2] >= _SHORTLIST_COVERS:
        start, end, held = short
    before, after, chance = belief.span(0)
    named = after - before == 1 and chance * belief.exists >= _NAMED
    candidates = range(start + 1, end + 1)
    return Step(
        last_good=before if named else max(commit for commit in belief.commits if commit <= start),
        known_bad=after if named else min(commit for commit in belief.commits if commit >= end),
        candidates=list(candidates) if len(candidates) <= _LISTED else candidates,
        first_bad=after if named else None,
        confidence=belief.exists * (chance if named else held),
    )
