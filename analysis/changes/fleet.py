"""Every series' summary, with what its keys stand for: all that is needed to weigh clues together."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...data.model.mainline import StoredBuild
from ...data.model.points import RunDetails
from ...data.model.runs import Environment
from ...data.model.series import Series
from ..stats.noise import USUAL, Noise, from_siblings
from .series.signals import Clue, Mark, Summary

# Places count half-steps along the mainline: a build's is even, and the gap after it odd.
Span = tuple[int, int]
_BUILDLESS = 2**40  # a benchmark that needs no build takes its place from the clock, beyond any build's


@dataclass(frozen=True)
class Fleet:
    series: Mapping[int, Series]
    summaries: Mapping[int, Summary]
    builds: Mapping[int, StoredBuild]
    environments: Mapping[int, Environment]
    runs: Mapping[int, RunDetails]  # of the runs that failure and policy clues end in
    shown: Collection[tuple[str, str]]  # the id of each series in a listed regression, and its first bad build's name

    def place(self, mark: Mark) -> int:
        position = self.builds[mark.build].position
        return 2 * (_BUILDLESS + int(mark.time) if position is None else position)

    def span(self, clue: Clue) -> Span:
        """The first and the last place at which it can have happened."""
        end = self.place(clue.end)
        return _inside(self.place(clue.start) if clue.start else end - 1, end)

    def reach(self, clue: Clue) -> Span:
        """The same, allowing for noise."""
        first, last = (self.builds[build].position for build in clue.reach) if clue.reach else (None, None)
        span = self.span(clue)
        if first is None or last is None:
            return span
        return min(span[0], 2 * first + 1), max(span[1], 2 * last - 1)

    def touching(self, span: Span) -> Iterator[Clue]:
        """Every clue that could lie there."""
        clues, reaches = self._reaches
        return (clues[index] for index in np.flatnonzero((reaches[:, 0] <= span[1]) & (span[0] <= reaches[:, 1])))

    def covers(self, key: int, span: Span) -> bool:
        """Whether a series was measured on both sides."""
        extent = self._extents.get(key)
        return extent is not None and extent[0] <= span[0] and span[1] <= extent[1]

    def score(self, clue: Clue) -> float:
        """1 or more stands alone. The more series there are, the more of them will stray by chance."""
        return self._scores[clue]

    def was_shown(self, clue: Clue) -> bool:
        return clue.size < 0 and (self.series[clue.series].id, self.builds[clue.end.build].build.name) in self.shown

    def _sibling_noise(self, key: int) -> Noise:
        series = self.series[key]
        return self._noises[kin(series)] or self._noises[kin(series)[:-2]] or USUAL

    def siblings(self, key: int) -> list[int]:
        """The series of the same test on the same device and driver, itself among them."""
        return self._kin[kin(self.series[key])]

    def neighbours(self, key: int) -> list[int]:
        """The series of the same benchmark on the same device and driver, itself among them."""
        return self._kin[kin(self.series[key])[:-2]]

    @cached_property
    def _scores(self) -> dict[Clue, float]:
        crowd = 1 + 0.05 * math.log(1 + len(self.series) / 10)
        return {c: c.score(self._sibling_noise(key)) / crowd for key, s in self.summaries.items() for c in s.clues}

    @cached_property
    def _extents(self) -> dict[int, Span]:
        return {
            key: (self.place(s.first), self.place(s.last)) for key, s in self.summaries.items() if s.first and s.last
        }

    @cached_property
    def _reaches(self) -> tuple[list[Clue], np.ndarray]:
        clues = [clue for clue in self._scores if clue.kind != "policy"]
        return clues, np.array([self.reach(clue) for clue in clues])

    @cached_property
    def _kin(self) -> dict[tuple[object, ...], list[int]]:
        found = defaultdict(list)
        for key, series in self.series.items():
            found[kin(series)].append(key)
            found[kin(series)[:-2]].append(key)
        return found

    @cached_property
    def _noises(self) -> dict[tuple[object, ...], Noise | None]:
        groups = {name: [self.summaries[key] for key in keys] for name, keys in self._kin.items()}
        return {
            name: from_siblings([s.noise for s in group], [s.last_gap for s in group if s.last_gap is not None])
            for name, group in groups.items()
        }


def rig(series: Series) -> tuple[str, str | None, str | None]:
    return series.machine, series.device_id, series.driver


def kin(series: Series) -> tuple[object, ...]:
    return *rig(series), series.benchmark, series.test, series.size_bytes


def overlap(one: Span, other: Span) -> bool:
    return one[0] <= other[1] and other[0] <= one[1]


def _inside(start: int, end: int) -> Span:
    return (start + 1, end - 1) if end - start >= 2 else (end, end)
