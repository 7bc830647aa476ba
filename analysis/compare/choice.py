"""Which stored series, at which builds, a comparison sets against each other."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple, cast

from msgspec import structs

from ...data.errors import VkwatchError
from ...data.model.runs import Build
from ...data.model.samples import Bandwidth, Cell, Process, Sample
from ...data.model.series import USUAL_SETTINGS, Series
from .pairing import Pair, in_shared_environments, pair_leftovers, pair_up
from .sides import Axis, Side, find_driver, varied

_NO_BUILD = -1


class Member(NamedTuple):
    """A series as one side sees it, and the key of the stored series that holds its figures."""

    key: int
    series: Series


class Match(NamedTuple):
    """A series on each side, or on one only, and the keys of their builds once those are chosen."""

    a: Member | None
    b: Member | None
    builds: tuple[int, int] | None = None

    @property
    def series(self) -> Series:
        return cast(Member, self.b or self.a).series

    @property
    def cells(self) -> list[Cell | None]:
        build_a, build_b = self.builds or (_NO_BUILD, _NO_BUILD)
        return [self.a and (self.a.key, build_a), self.b and (self.b.key, build_b)]

    @property
    def is_same_runs(self) -> bool:
        first, second = self.cells
        return first == second and self.a == self.b


def match_series(
    a: Side, b: Side, series: Mapping[int, Series], sweeps: Mapping[int, Bandwidth], builds: tuple[int, int] | None
) -> list[Match]:
    """`builds` are those that the user named. `transfer` runs no build, so its policies and drivers meet at any."""
    axes = varied(a, b)
    if not axes:  # two builds of each series
        return [Match(member, member, builds) for member in _members(a, b, series, sweeps)]
    members_a, members_b = (
        [(m.series, m) for m in _members(own, other, series, sweeps)] for own, other in ((a, b), (b, a))
    )
    matches = [Match(first, second, builds) for first, second in pair_up(members_a, members_b, axes)]
    return [Match(m.a, m.b) if m.series.benchmark == "transfer" else m for m in matches]


def meet_at_newest(
    matches: Sequence[Match], builds: Sequence[int], measured: Mapping[int, int], *, is_last_try: bool
) -> list[Match]:
    """Give each match without builds the newest of `builds` that both its series have.

    A series with no partner gets the newest that both sides ran on its machine. Sets of builds are bits of a number:
    `measured` has bit `i` set for each series with runs at `builds[i]`.
    """
    ran_a: dict[str, int] = defaultdict(int)
    ran_b: dict[str, int] = defaultdict(int)
    bits = [[measured.get(member.key, 0) if member else 0 for member in (match.a, match.b)] for match in matches]
    for match, (a, b) in zip(matches, bits, strict=True):
        ran_a[match.series.machine] |= a
        ran_b[match.series.machine] |= b

    def placed(match: Match, a: int, b: int) -> Match:
        on_machine = ran_a[match.series.machine] & ran_b[match.series.machine]
        has_met = a & b if match.a and match.b else on_machine
        if match.builds or not (has_met or is_last_try):
            return match
        candidates = (a & b) or ((a | b) & on_machine) or b
        newest = builds[candidates.bit_length() - 1] if candidates else _NO_BUILD
        return Match(match.a, match.b, (newest, newest))

    return [placed(match, a, b) for match, (a, b) in zip(matches, bits, strict=True)]


def pair_samples(
    matches: Sequence[Match], builds: Mapping[int, Build], processes: Mapping[Cell, list[Process]], axes: Sequence[Axis]
) -> list[Pair]:
    """The samples of each match, less the machines that only one side ran on."""

    def sample(member: Member | None, cell: Cell | None) -> Sample | None:
        if member and cell and any(not run.control for run in processes.get(cell, ())):
            return Sample(member.series, builds[cell[1]], processes[cell])
        return None

    found: list[Pair] = []
    for match in matches:
        a, b = map(sample, (match.a, match.b), match.cells)
        if a and b and match.is_same_runs and len(a.processes) > 1:
            a, b = Sample(a.series, a.build, a.processes[::2]), Sample(b.series, b.build, b.processes[1::2])
        found.append((a, b))
    two_builds = any(match.builds and len(set(match.builds)) == 2 for match in matches)
    shared = {a.series.machine for a, _ in found if a} & {b.series.machine for _, b in found if b}
    pairs: list[Pair] = []
    for a, b in pair_leftovers(found, axes, across_builds=two_builds):
        # A build's crash stays whatever its machine, since its log may name no hardware.
        crashed = (b and b.failures) or (a and a.failures and not a.series.device)
        if a and b:
            pairs.append(in_shared_environments(a, b) if a.series.driver == b.series.driver else (a, b))
        elif not shared or cast(Sample, a or b).series.machine in shared or (crashed and two_builds):
            pairs.append((a, b))
    return pairs


def _with_setting(series: Mapping[int, Series], name: str, own: str | None, other: str | None) -> dict[int, Series]:
    """A side whose flags leave a setting alone has the usual value or, if the other side asks for that, any other."""
    usual = USUAL_SETTINGS.get(name)
    values = {key: each.settings.get(name, usual) for key, each in series.items() if each.model}
    if own is None and other == usual:
        return {key: series[key] for key, value in values.items() if value != usual}
    if own is not None and own not in values.values():
        known = ", ".join(sorted(set(filter(None, values.values())))) or "none"
        raise VkwatchError(f"No stored run has {name}={own}. Values with runs: {known}. Add --measure to run it now.")
    return {key: series[key] for key, value in values.items() if value == (own or usual)}


def _members(side: Side, other: Side, series: Mapping[int, Series], sweeps: Mapping[int, Bandwidth]) -> list[Member]:
    own_settings, other_settings = side.settings or {}, other.settings or {}
    for name in {**own_settings, **other_settings}:
        series = _with_setting(series, name, own_settings.get(name), other_settings.get(name))
    if side.backend:
        known = ", ".join(sorted({each.backend for each in series.values() if each.backend})) or "none"
        series = {key: each for key, each in series.items() if (each.backend or "").lower() == side.backend.lower()}
        if not series:
            raise VkwatchError(f"No stored run has the backend {side.backend}. Those with runs: {known}.")
    if side.driver:
        driver = find_driver(side.driver, {each.driver for each in series.values()})
        series = {key: each for key, each in series.items() if each.driver == driver}
    if not side.policy:
        return [Member(key, each) for key, each in series.items()]
    # A transfer run under `default` measures every memory type, and so also the one that this policy lands in.
    stand_ins = [
        Member(key, structs.replace(sweep.series, policy=side.policy, settings={}))
        for key, sweep in sweeps.items()
        if key in series and side.policy != "default" and side.policy in sweep.policies
    ]
    own = [Member(key, each) for key, each in series.items() if each.policy.lower() == side.policy.lower()]
    if not stand_ins and not own:
        known = ", ".join(sorted({each.policy for each in series.values()})) or "none"
        raise VkwatchError(f"No stored run has the policy {side.policy}. Those with runs: {known}.")
    return stand_ins + own
