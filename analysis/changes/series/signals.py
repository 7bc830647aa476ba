"""What one series says by itself. Clues are kept between analyses, and weighed together to make Changes."""

import math

from ....data.model.changes import Kind
from ....data.model.record import Record
from ...stats.noise import UNKNOWN, USUAL, Noise

WEAK = 0.5  # a clue that scores less is not worth keeping; one that scores 1 stands alone
NO_CEILING = 9.0
HUGE = math.log(2.75)  # more than a disturbed run is seen to lose


class Mark(Record, frozen=True, array_like=True):
    """A place in a series, by the store's keys."""

    build: int
    environment: int
    run: int
    time: float


class Control(Record, frozen=True):
    """The last good build, measured after the move was seen."""

    value: float | None  # None if it failed
    environment: int
    moved: bool  # whether it is now like the new build


class Clue(Record, frozen=True, kw_only=True):
    kind: Kind
    series: int
    baseline: int | None = None  # the series that `before` comes from, if another
    start: Mark | None
    end: Mark
    reach: tuple[int, int] | None = None  # the builds that could be `start` and `end`, if noise blurs the place
    witness: Mark  # the first run, by the clock, that showed it; later runs cannot change this
    before: float | None
    after: float | None
    size: float  # logarithm of the ratio, positive for the better
    runs_before: int = 0
    runs_after: int = 0
    builds_after: int = 1
    error: float = 0.0  # of `size`, in units of the noise; 0 for what is not a matter of noise
    noise: Noise = UNKNOWN
    bar: float = 1.0  # the normal deviate that it must reach
    ceiling: float = NO_CEILING  # on its score, where the series has done the like before
    lone: bool = False  # one sitting, with nothing after it to tell it from an outlier
    repeated: bool = False  # by a rerun or by later builds, often enough to rule out chance
    recovered: Mark | None = None
    control: Control | None = None

    def score(self, siblings: Noise = USUAL) -> float:
        return score(self.size, self.error, self.noise.beside(siblings), self.bar, self.ceiling)


class Summary(Record, frozen=True, kw_only=True):
    """All that grouping needs of one series."""

    clues: tuple[Clue, ...] = ()
    noise: Noise = UNKNOWN
    last_gap: float | None = None  # between its two newest builds, scaled to one run
    first: Mark | None = None  # of the builds that gave a figure
    last: Mark | None = None
    simulated: bool = False


def score(size: float, error: float, noise: Noise, bar: float, ceiling: float) -> float:
    return min(ceiling, noise.deviates(size / error) / bar) if error else ceiling
