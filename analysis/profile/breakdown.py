"""Two profiles side by side: how each op moved, how surely, and what is left outside the ops."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from msgspec.structs import replace

from ...data.model.profiles import OpTiming, Profile, graph_key
from ...data.model.series import Series
from ...data.model.test_names import canonical_test, parse_test
from ..stats.noise import Noise, from_repeats, normal_deviate, pooled
from .names import parse_op
from .pairing import REGROUPED, Match, match_ops
from .projection import Timed, projected_speedup
from .thresholds import THRESHOLDS

OpVerdict = Literal["slower", "faster", "likely slower", "likely faster", "same", "unknown"]

OUTSIDE = "outside ops"  # submission, copies and the CPU. It is negative where ops overlap without the logger


class Part(NamedTuple):
    """An op, a group of renamed ones, or the time outside them, in microseconds a graph."""

    name: str
    a: float
    b: float
    verdict: OpVerdict = "unknown"

    @property
    def added(self) -> float:
        return self.b - self.a

    @property
    def speedup(self) -> float | None:
        return self.a / self.b if min(self.a, self.b) > 0 else None


class Breakdown(NamedTuple):
    """With both sides' speeds, `ops` and `outside` add up to the time of a graph."""

    a: Profile
    b: Profile
    ops: list[Part]  # the largest moves first
    outside: Part | None = None
    projected: float | None = None  # for a slice, B's speed over A's on the whole model

    @property
    def parts(self) -> list[Part]:
        return [*self.ops, self.outside] if self.outside else self.ops

    @property
    def total(self) -> Part:
        return Part("graph", sum(part.a for part in self.parts), sum(part.b for part in self.parts))


def break_down(
    a: Profile, b: Profile, speeds: tuple[float, float] | None = None, alpha: float = THRESHOLDS.alpha, drift: float = 0
) -> Breakdown:
    """`speeds` are the values of the graph's test in t/s, from processes that ran without the logger.

    Each op is flagged falsely with at most an equal share of `alpha` (Bonferroni). Where the sides were not measured in
    turn, it must also move by more than `drift` standard deviations of its runs.
    """
    series, tokens = b.series, parse_test(b.series.test)
    if tokens and (graphs := tokens.graphs(a.series.settings) / tokens.graphs(series.settings)) != 1:
        a = a.scaled(graphs)  # with another batch size, it takes so many of A's graphs to do the work of one of B's
    matches = match_ops(a, b)
    least = THRESHOLDS.least_share * a.microseconds
    parts = (_part(match, alpha / len(matches), drift, least) for match in matches)
    ops = sorted(parts, key=lambda part: (-abs(part.added), part.name))
    if not (speeds and tokens and min(speeds) > 0):
        return Breakdown(a, b, ops)
    before = Timed(a, tokens.graph_microseconds(speeds[0], series.settings))
    after = Timed(b, tokens.graph_microseconds(speeds[1], series.settings))
    outside = Part(OUTSIDE, before.microseconds - a.microseconds, after.microseconds - b.microseconds)
    cut = series.model_facts and series.model_facts.slice
    return Breakdown(a, b, ops, outside, cut and projected_speedup(cut, before, after))


def moved_kernels(breakdown: Breakdown, least_share: float = THRESHOLDS.notable_share) -> list[Part]:
    """The ops that were flagged, with each kernel's shapes added together, the largest move first."""
    groups = defaultdict(list)
    for part in breakdown.ops:
        if part.verdict not in ("same", "unknown"):
            groups[part.name if part.name == REGROUPED else parse_op(part.name).kernel, part.verdict].append(part)
    kernels = [
        Part(name, sum(part.a for part in parts), sum(part.b for part in parts), verdict)
        for (name, verdict), parts in groups.items()
    ]
    least = least_share * breakdown.a.microseconds
    return sorted((part for part in kernels if abs(part.added) >= least), key=lambda part: -abs(part.added))


def profile_behind(speed: Series, profiles: Iterable[Profile]) -> Profile | None:
    """The profile of a speed's graph, best of all that of its own test."""
    fitting = [profile for profile in profiles if runs_graph(speed, profile.series)]
    return min(fitting, key=lambda profile: profile.series.test != speed.test, default=None)


def runs_graph(speed: Series, op: Series) -> bool:
    """Whether a speed's test runs this op's graph."""
    is_same_test = canonical_test(op.test) == canonical_test(speed.test)
    return is_same_test and graph_key(replace(op, test=speed.test)) == graph_key(speed)


def _part(match: Match, alpha: float, drift: float, least: float) -> Part:
    before, after = (sum(op.graph_microseconds for op in side) for side in (match.a, match.b))
    if not (before and after):
        return Part(match.name, before, after)  # work that only one graph has is no slower kernel
    logs = [_log_totals(match.a), _log_totals(match.b)]
    size, own = math.log(after / before), from_repeats(logs)
    calls = max(sum(op.calls for op in side) for side in (match.a, match.b))
    least = max(least, THRESHOLDS.least_microseconds * calls)
    matters = abs(size) >= THRESHOLDS.least_effect and abs(after - before) >= least
    matters &= abs(size) > drift * (own.sigma or THRESHOLDS.usual_deviation)
    if not own.dof:
        likely = matters and abs(size) >= THRESHOLDS.lone_effect
        return Part(
            match.name, before, after, ("likely slower" if size > 0 else "likely faster") if likely else "unknown"
        )

    # A moderated t-test (Smyth, Statistical Applications in Genetics and Molecular Biology 3, 2004): a few runs that
    # agree by luck are pulled towards the usual noise.
    noise = pooled([own, Noise(THRESHOLDS.usual_deviation, THRESHOLDS.usual_dof)])
    error = noise.sigma * math.sqrt(1 / len(logs[0]) + 1 / len(logs[1]))

    def is_certain(distance: float, alpha: float) -> bool:
        return distance > 0 and math.erfc(normal_deviate(distance / error, noise.dof) / math.sqrt(2)) < alpha

    if matters and is_certain(abs(size), alpha):
        return Part(match.name, before, after, "slower" if size > 0 else "faster")
    is_same = is_certain(THRESHOLDS.margin - abs(size), THRESHOLDS.alpha)  # accuses nothing, so it needs no correction
    return Part(match.name, before, after, "same" if is_same else "unknown")


def _log_totals(ops: Sequence[OpTiming]) -> list[float]:
    """The time of these ops together in each process, from the newest back."""
    by_op = ([value * op.calls for value in reversed(op.values)] for op in ops)
    return [math.log(sum(times)) for times in zip(*by_op, strict=False)]
