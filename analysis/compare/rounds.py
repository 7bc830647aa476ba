"""Measure two sides in turn until every row is settled. The measurements are functions, so this can be replayed."""

import random
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...data.model.runs import Run
from .pairing import Pair, pair_runs
from .rows import Row, judge
from .sides import Axis
from .thresholds import THRESHOLDS

Contest = tuple[Callable[[], Run], Callable[[], Run]]  # one process of A, and one of B


class Budget(NamedTuple):
    runs: int = 20  # a side
    seconds: float = 600  # inside the measured processes, so building does not count

    @property
    def alpha(self) -> float:
        """Each round from the second on is a chance to be wrong. They share alpha, so stopping at any is safe."""
        return THRESHOLDS.alpha / max(1, self.runs - 1)


class Settlement(NamedTuple):
    pairs: list[Pair]
    rows: list[Row]
    rounds: int
    ending: str  # why it stopped, to follow "until"


def settle(
    contests: Sequence[Contest],
    budget: Budget,
    axes: Sequence[Axis] = (),
    margin: float = THRESHOLDS.margin,
    chance: random.Random | None = None,
    after_round: Callable[[int, list[Row]], None] = lambda rounds, rows: None,
) -> Settlement:
    """A round runs both sides of each unsettled contest, in random order, so that drift favours neither."""
    chance = chance or random.Random()
    runs: list[tuple[list[Run], list[Run]]] = [([], []) for _ in contests]
    pairs: list[list[Pair]] = [[] for _ in contests]
    unsettled, rounds, seconds = list(range(len(contests))), 0, 0.0
    while True:
        ending = None
        try:
            for index in unsettled:
                for side in chance.sample((0, 1), 2):
                    runs[index][side].append(run := contests[index][side]())
                    seconds += run.seconds or 0
            rounds += 1
        except KeyboardInterrupt:
            if not rounds:
                raise
            ending = "it was interrupted"
        for index in unsettled:
            pairs[index] = pair_runs(*runs[index], axes)
        every_pair = [pair for own in pairs for pair in own]
        rows = judge(every_pair, budget.alpha, margin)
        after_round(rounds, rows)
        unknown = {row.a for row in rows if row.answer == "unknown"}
        unsettled = [i for i in unsettled if rounds < _least_rounds(pairs[i]) or any(a in unknown for a, _ in pairs[i])]
        if ending := ending or _ending(unsettled, rounds, seconds, budget):
            return Settlement(every_pair, rows, rounds, ending)


def _least_rounds(pairs: Sequence[Pair]) -> int:
    """A side that gives no figure at all gets one more try."""
    return THRESHOLDS.least_rounds if any(a and b and a.values and b.values for a, b in pairs) else 2


def _ending(unsettled: Sequence[int], rounds: int, seconds: float, budget: Budget) -> str | None:
    if not unsettled:
        return "every row was settled"
    if rounds >= budget.runs:
        return "the budget of runs ended (--runs)"
    return "the budget of time ended (--budget)" if seconds * (rounds + 1) / rounds > budget.seconds else None
