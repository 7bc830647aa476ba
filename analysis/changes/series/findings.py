"""What one series shows by itself. Findings are kept between analyses, and weighed together to make Changes."""

from ....data.model.changes import Kind
from ....data.model.record import Record
from ...stats.noise import UNKNOWN, USUAL, Noise, normal_deviate

NO_CEILING = 9.0


class Mark(Record, frozen=True, array_like=True, gc=False):
    """A place in a series, by the store's keys."""

    build: int
    environment: int
    run: int
    time: float


class Control(Record, frozen=True):
    """The last good build, measured after the step was seen."""

    value: float | None  # None if it failed
    environment: int
    moved: bool  # whether it is now like the new build


class Finding(Record, frozen=True, kw_only=True, gc=False):
    kind: Kind
    series: int
    baseline: int | None = None  # the series that `before` comes from, if another
    start: Mark | None
    end: Mark
    reach: tuple[int, int] | None = None  # the builds that could be `start` and `end`, if noise blurs the place
    first_seen: Mark  # the first run, by the clock, that showed it; later runs cannot change this
    before: float | None  # the value of the build at `start`
    after: float | None  # and at `end`
    size: float  # the logarithm of the ratio, estimated over many builds; positive for the better
    runs_after: int = 0
    builds_after: int = 1
    error: float = 0.0  # of `size`, in units of the noise; 0 for what is not a matter of noise
    noise: Noise = UNKNOWN
    bar: float = 1.0  # the normal deviate that it must reach
    ceiling: float = NO_CEILING  # on its score, where the series has done the like before
    lone: bool = False  # measured in one job only, and later builds show it to be like an outlier
    repeated: bool = False  # by a rerun or by later builds, often enough to rule out chance
    recovered: Mark | None = None
    control: Control | None = None
    intermittent: bool = False  # a failure whose build passed again afterwards
    runs_since: int = 0  # of the series, from this failure's first on
    cost: float | None = None  # for an op, the share of its graph's time that it adds
    whole_graph: bool = False  # most ops of its graph moved with it, so it is no kernel's doing

    def deviate(self, siblings: Noise = USUAL) -> float:
        noise = self.noise.beside(siblings)
        return float(normal_deviate(self.size / self.error / noise.sigma, noise.dof))

    def score(self, siblings: Noise = USUAL) -> float:
        """1 or more stands alone."""
        return min(self.ceiling, self.deviate(siblings) / self.bar) if self.error else self.ceiling


class Summary(Record, frozen=True, kw_only=True, gc=False):
    """All that grouping and reruns need of one series."""

    findings: tuple[Finding, ...] = ()
    noise: Noise = UNKNOWN
    last_gap: float | None = None  # between its two newest builds, scaled to one run
    first: Mark | None = None  # of the builds that gave a figure
    last: Mark | None = None
    builds: int = 0
    wants_rerun: bool = False  # the newest build is slow, and its runs so far neither confirm nor refute that
    logarithmic: bool = True  # False if its figures can be zero or less; its sizes are then shares of the usual figure
    simulated: bool = False
