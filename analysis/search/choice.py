"""Which commit to run next: the one that tells most for its cost."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from .belief import Belief
from .models import Array
from .runs import Runs

BuildTogether = Callable[[Iterable[int]], Collection[int]]

USUAL_BUILD_COST = 10.0  # in runs

_BATCHES = np.array([1.0, 2, 4, 8, 16])  # a build is worth the runs that will follow it, not only the first
_WORTH_BUILDING_AHEAD = 0.25  # nats. One more build at once takes about a third of the time of one alone


class Choice(NamedTuple):
    commit: int
    worth: float  # the most nats a run that anything still offers, at the usual cost of a build


def dividing(upto: Array, known: Collection[int]) -> Iterator[int]:
    """Commits to build ahead of need. Each divides best what the known ones and those before it leave open.

    `upto` is the chance that each commit is bad.
    """
    cuts, commits = {0, len(upto) - 1, *known}, np.arange(len(upto))
    while True:
        edges = np.array(sorted(cuts))
        after = np.searchsorted(edges, commits).clip(1)
        below, above = upto - upto[edges[after - 1]], upto[edges[after]] - upto
        told = _surprise(below) + _surprise(above) - _surprise(below + above)
        if told.max() < _WORTH_BUILDING_AHEAD:
            return
        cuts.add(best := int(told.argmax()))
        yield best


class Chooser:
    def __init__(
        self, runs: Runs, prior: Sequence[float] | None, ready: Collection[int], build_cost: Callable[[], float]
    ) -> None:
        self._runs, self._ready, self._build_cost = runs, set(ready), build_cost
        self._cumulative = None
        if prior is not None and (total := sum(prior)) > 0:
            # The even share bounds what a wrong prior can cost.
            self._cumulative = np.cumsum(0.95 * np.array(prior) / total + 0.05 / len(prior))

    def to_locate(self, belief: Belief, enough: float) -> Choice:
        """The prior steers for as long as it leaves something worth `enough`; then the runs must agree alone."""
        if (cumulative := self._cumulative) is None:
            return self._best(belief, None)
        if (choice := self._best(belief, cumulative)).worth >= enough:
            return choice
        # If the prior is right, the two sides of its favourite prove it.
        choice, mass = self._best(belief, None), cumulative[belief.commits]
        favourite = int(np.searchsorted(cumulative, np.interp(0.5, _upto(belief.weigh(np.diff(mass))), mass)))
        untried = (c for c in (favourite, favourite - 1) if c not in self._runs.readings and self._runs.usable(c))
        return choice._replace(commit=next(untried, choice.commit))

    def build_ahead(self, belief: Belief, commit: int, build: BuildTogether) -> None:
        """Where a commit needs a build, offer with it those that its result is likeliest to call for."""
        known = {*self._ready, *self._runs.values, *self._runs.lost}
        if commit not in known and (cumulative := self._cumulative) is not None:
            mass = cumulative[belief.commits]
            upto = np.interp(cumulative, mass, _upto(belief.weigh(np.diff(mass))))
            self._ready.update(build(chain([commit], dividing(upto, {*known, commit}))))

    def to_compare(self, belief: Belief, witnesses: bool) -> int:
        """What most sharpens the contrast between the sides. Witnesses are new builds near the ends."""
        first, last = belief.commits[0], belief.commits[-1]
        bad = _upto(belief.gaps)
        options = [(c, bad[i], belief.runs[i]) for i, c in enumerate(belief.commits) if self._runs.usable(c)]
        if witnesses:
            for commits, side in ((range(first, last), 0), (range(last, first, -1), 1)):
                untried = (c for c in commits if c not in self._runs.readings and self._runs.usable(c))
                if (commit := next(untried, None)) is not None:
                    options.append((commit, side, 0))
        if not options:
            return first

        commits, sides, runs = (np.array(column) for column in zip(*options, strict=True))
        have, more = belief.precision(belief.runs), np.where(runs > 0, 1, 8)
        gained = (belief.precision(runs + more) - belief.precision(runs)) * (2 * sides - 1) ** 2
        held = np.where(sides > 0.5, have @ bad, have @ (1 - bad))
        cost = more + np.where(runs > 0, 0, self._build_cost())
        return int(commits[np.argmax((1 / held - 1 / (held + gained)) / cost)])

    def _best(self, belief: Belief, cumulative: Array | None) -> Choice:
        measured = belief.commits
        mass = np.array(measured, dtype=float) if cumulative is None else cumulative[measured]
        gaps = belief.weigh(np.diff(mass))
        bad = _upto(gaps)
        middle = float(np.interp(0.5, bad, mass))
        centre = round(middle) if cumulative is None else int(np.abs(cumulative - middle).argmin())

        rates = belief.told_by_rerun(gaps) * [self._runs.usable(commit) for commit in measured]
        worth = rates.max()
        built = {c for c in (*self._ready, *self._runs.values) if measured[0] < c < measured[-1]}
        new = dict(self._unbuilt(measured, centre, even=cumulative is None))
        new |= {c: 1.0 for c in built if c not in self._runs.readings and self._runs.usable(c)}
        if new:
            places = np.array(list(new), dtype=float) if cumulative is None else cumulative[list(new)]
            shares = ((places[:, None] - mass[:-1]) / np.diff(mass)).clip(0, 1)
            told = belief.told_by_new(gaps, shares, _BATCHES) * np.array(list(new.values()))[:, None]
            unbuilt = np.array([commit not in built for commit in new])[:, None]
            rates = np.concatenate([rates, (told / (_BATCHES + unbuilt * self._build_cost())).max(axis=1)])
            worth = max(worth, (told / (_BATCHES + unbuilt * USUAL_BUILD_COST)).max())
        return Choice([*measured, *new][int(rates.argmax())], float(worth))

    def _unbuilt(self, measured: list[int], centre: int, even: bool) -> Iterator[tuple[int, float]]:
        """In each stretch of untried commits, the one nearest the centre, and the chance that it can be measured."""
        broken = sorted(commit for commit in self._runs.lost if commit not in self._runs.readings)
        for first, last in pairwise(measured):
            inside = broken[bisect_left(broken, first) : bisect_left(broken, last)]
            for left, right in pairwise([first, *inside, last]):
                if right - left > 1:
                    # Broken commits come in stretches: the more there are here, the wider the berth.
                    berth = min(3 ** max(len(inside) - 1, 0), (right - left) // 2)
                    low, high = left + (berth if left != first else 1), right - (berth if right != last else 1)
                    if even and not first < centre < last:
                        # Creeping in from the edge would tell the most now, and leave the whole stretch for later.
                        low, high = max(low, left + (right - left) // 3), min(high, right - (right - left) // 3)
                    enclosed = left != first and right != last
                    yield min(max(centre, low), high), 0.8 ** len(inside) if enclosed else 1.0


def _surprise(chances: Array) -> Array:
    return -chances * np.log(np.maximum(chances, 1e-300))


def _upto(gaps: Array) -> Array:
    """The chance that each measured commit is bad."""
    return np.concatenate([[0], gaps.cumsum()])
