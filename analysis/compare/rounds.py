"""Measure two sides in turn until every row is settled. The measurements are functions, so this can be replayed."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ...data.model.runs import Run
from ..profile.breakdown import Breakdown
from .graphs import GraphPair, has_suspects, judge_with_ops, pair_graphs
from .pairing import Pair, pair_runs
from .rows import SETTLED, Row
from .sides import Axis
from .thresholds import THRESHOLDS

INTERRUPTED = "it was interrupted"

_WHOLE_ROUNDS = 2  # the fewest of a contest that are not brief


class Contest(NamedTuple):
    """Each side runs one process, or returns None if it cannot.

    `brief` gives a quicker contest, if there is one, that times only the ops of some tests or, given none, of all.
    """

    a: Callable[[], Run | None]
    b: Callable[[], Run | None]
    goes_first: bool = False
    brief: Callable[[Sequence[str]], "Contest | None"] = lambda tests: None


class Budget(NamedTuple):
    runs: int = 20  # a side
    seconds: float = 600  # inside the measured processes, so building does not count

    @property
    def alpha(self) -> float:
        """Each round from the second on is a chance to be wrong. They share alpha, so stopping at any is safe."""
        return THRESHOLDS.alpha / max(1, self.runs - 1)


class Settlement(NamedTuple):
    contests: list[list[Pair]]  # the samples of each
    graphs: list[GraphPair]
    rows: list[Row]
    breakdowns: list[Breakdown]
    rounds: int
    seconds: float
    ending: str  # why it stopped, to follow "until"

    @property
    def pairs(self) -> list[Pair]:
        return [pair for own in self.contests for pair in own]


@dataclass
class _Standing:
    """What one contest has shown so far."""

    contest: Contest
    whole_rounds: int = 0
    runs: tuple[list[Run], list[Run]] = field(default_factory=lambda: ([], []))
    pairs: list[Pair] = field(default_factory=list)
    graphs: list[GraphPair] = field(default_factory=list)
    suspect_tests: list[str] = field(default_factory=list)
    is_supported: bool = True

    @property
    def rounds(self) -> int:
        return min(map(len, self.runs))

    @property
    def seconds(self) -> float:
        return sum(run.seconds or 0 for side in self.runs for run in side)

    def play(self, chance: random.Random, runs: int) -> None:
        """The first round is brief, and so is one for suspect ops, unless the whole rounds can wait no longer."""
        owed = _WHOLE_ROUNDS - self.whole_rounds
        can_wait = owed <= 0 or self.rounds < min(THRESHOLDS.early_rounds, runs - owed)
        wants_brief = can_wait and (self.suspect_tests or not self.rounds)
        brief = self.contest.brief(self.suspect_tests) if wants_brief else None
        contest = brief or self.contest
        for side in chance.sample((0, 1), 2):
            if not (run := (contest.a, contest.b)[side]()):
                self.is_supported = False
                return
            self.runs[side].append(run)
        self.whole_rounds += brief is None

    def needs_more(self, rows: Sequence[Row], runs: int, margin: float) -> bool:
        """A side that gives no figure at all gets one more try. Ops repeat well, so two quiet runs of them will do."""
        if not self.is_supported:
            return False
        samples = {a for a, _ in self.pairs if a}
        rows = [row for row in rows if row.a in samples]
        if self.whole_rounds < (THRESHOLDS.least_rounds if any(row.ratio for row in rows) else _WHOLE_ROUNDS):
            return True
        rows = [row for row in rows if row.answer not in SETTLED]
        if self.rounds >= THRESHOLDS.patient_rounds:
            rows = [row for row in rows if row.runs_to_settle(margin) <= runs]
        return bool(rows or self.suspect_tests)

    def find_suspects(self, breakdowns: Sequence[Breakdown]) -> None:
        own = ((a, b, each) for a, b in self.graphs for each in breakdowns if each.a is a.profile)
        self.suspect_tests = [b.series.test or "" for a, b, each in own if has_suspects(a, b, each)]


def settle(
    contests: Sequence[Contest],
    budget: Budget,
    axes: Sequence[Axis] = (),
    margin: float = THRESHOLDS.margin,
    chance: random.Random | None = None,
    after_round: Callable[[Settlement], None] = lambda so_far: None,
) -> Settlement:
    """A round runs both sides of an unsettled contest, in random order, so that drift favours neither.

    Profiles repeat best, so a slower op is named soonest if they go first. Those with a suspect op are then repeated
    before all else. Every contest gets one round, whatever the budget.
    """
    chance = chance or random.Random()
    standings = [_Standing(contest) for contest in contests]
    unsettled, playing = standings, [each for each in standings if each.contest.goes_first] or standings
    while True:
        ending = None
        try:
            for standing in playing:
                standing.play(chance, budget.runs)
        except KeyboardInterrupt:
            if not any(standing.pairs for standing in standings):
                raise
            ending = INTERRUPTED
        for standing in playing:
            standing.pairs = pair_runs(*standing.runs, axes)
            standing.graphs = pair_graphs(standing.pairs, axes)
        pairs = [pair for standing in standings for pair in standing.pairs]
        graphs = [pair for standing in standings for pair in standing.graphs]
        rows, breakdowns = judge_with_ops(pairs, graphs, budget.alpha, margin)
        for standing in unsettled:
            standing.find_suspects(breakdowns)
        unsettled = [standing for standing in unsettled if standing.needs_more(rows, budget.runs, margin)]
        waiting = [standing for standing in unsettled if standing.rounds < budget.runs]
        profiles = [each for each in waiting if each.graphs and each.rounds < THRESHOLDS.early_rounds]
        unplayed = [each for each in waiting if not each.rounds]
        playing = [each for each in profiles if each.suspect_tests] or unplayed or profiles or waiting
        rounds, seconds = max((each.rounds for each in standings), default=0), sum(each.seconds for each in standings)
        ending = ending or _ending(rows, unsettled, playing, budget.seconds - seconds)
        if unplayed and ending not in (None, INTERRUPTED):
            playing, ending = unplayed, None
        found = Settlement([each.pairs for each in standings], graphs, rows, breakdowns, rounds, seconds, ending or "")
        after_round(found)
        if ending:
            return found


def _ending(
    rows: Sequence[Row], unsettled: Sequence[_Standing], next_round: Sequence[_Standing], seconds_left: float
) -> str | None:
    if not unsettled:
        is_settled = all(row.answer in SETTLED for row in rows)
        return "every row was settled" if is_settled else "the runs allowed (--runs) could settle no more"
    if not next_round:
        return "the budget of runs ended (--runs)"
    if sum(standing.seconds / max(1, standing.rounds) for standing in next_round) > seconds_left:
        return "the budget of time ended (--budget)"
    return None
