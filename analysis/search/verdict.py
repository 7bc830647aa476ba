"""What a search answers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist

from .models import FailureModel
from .posterior import Posterior
from .thresholds import THRESHOLDS

_LONGEST_LIST = 10_000  # more candidates stay a range


@dataclass(frozen=True)
class Step:
    last_good: int  # these two were measured
    known_bad: int
    candidates: Sequence[int]  # consecutive
    first_bad: int | None
    confidence: float  # in `first_bad` if there is one, else that the step is among the candidates

    @property
    def sides(self) -> tuple[int, int]:
        return self.last_good, self.known_bad


@dataclass(frozen=True)
class Guess:
    """Where a search stands. Nothing has been confirmed, so its step names no commit."""

    step: Step
    likeliest: range  # of its candidates. In noisy runs these narrow long before the others can be ruled out
    drifted: bool  # as in a verdict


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


def best_guess(posterior: Posterior, drifted: bool) -> Guess:
    start, end, _ = posterior.credible_interval(THRESHOLDS.covered)
    good, bad, _ = posterior.credible_interval(THRESHOLDS.named)
    step = _step_between(posterior, start, end)
    # A search that runs out of time states this, and its step may still prove to be none.
    confidence = min(step.confidence * posterior.step_chance, _most_confidence(posterior))
    return Guess(replace(step, confidence=confidence), range(good + 1, bad + 1), drifted)


def likeliest_step(posterior: Posterior) -> Step:
    start, end, _ = posterior.credible_interval(THRESHOLDS.covered)
    if end - start > THRESHOLDS.shortlist:
        short_start, short_chance = posterior.likeliest_window(THRESHOLDS.shortlist)
        if short_chance >= THRESHOLDS.shortlist_chance:
            start, end = short_start, short_start + THRESHOLDS.shortlist
    step = _step_between(posterior, start, end)

    good, bad, chance = posterior.credible_interval(0)
    chance *= posterior.step_chance
    if bad == good + 1 and chance >= THRESHOLDS.named:
        return Step(good, bad, step.candidates, first_bad=bad, confidence=min(chance, _most_confidence(posterior)))
    return step


def _step_between(posterior: Posterior, start: int, end: int) -> Step:
    between = range(start + 1, end + 1)
    candidates = list(between) if len(between) <= _LONGEST_LIST else between
    good = max(commit for commit in posterior.commits if commit <= start)
    bad = min(commit for commit in posterior.commits if commit >= end)
    return Step(good, bad, candidates, first_bad=None, confidence=posterior.chance_between(start, end))


def _most_confidence(posterior: Posterior) -> float:
    """Reruns cannot tell a build's own speed from the step, and a dozen builds seldom show how much those speeds vary.

    The search presumes that they vary little, or it could never name a commit. What it claims must also hold if they
    vary as much as runs do, and this is then the chance that a build stays on its own side of the step's middle.
    """
    if isinstance(posterior.model, FailureModel):
        return 1.0
    return NormalDist(sigma=posterior.noise).cdf(posterior.drop / 2)
