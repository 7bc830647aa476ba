"""Which stored series, at which builds, a comparison sets against each other."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple, cast

from msgspec import structs

from ...data.errors import VkwatchError
from ...data.model.runs import Build
from ...data.model.samples import Bandwidth, Cell, Process, Sample
from ...data.model.series import Series
from .pairing import Pair, in_shared_environments, pair_up
from .sides import Side, find_driver, varied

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
        builds = self.builds or (_NO_BUILD, _NO_BUILD)
        return [member and (member.key, build) for member, build in zip((self.a, self.b), builds, strict=True)]

    @property
    def is_same_runs(self) -> bool:
        return self.a == self.b and self.cells[0] == self.cells[1]


def match_series(
    a: Side, b: Side, series: Mapping[int, Series], sweeps: Mapping[int, Bandwidth], builds: tuple[int, int] | None
) -> list[Match]:
    """`builds` are those that the user named. `transfer` runs no build, so its policies and drivers meet at any."""
    axes = varied(a, b)
    members_a, members_b = ([(m.series, m) for m in _members(side, series, sweeps)] for side in (a, b))
    matches = [Match(first, second, builds) for first, second in pair_up(members_a, members_b, axes)]
    return [Match(m.a, m.b) if axes and m.series.benchmark == "transfer" else m for m in matches]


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
    matches: Sequence[Match], builds: Mapping[int, Build], processes: Mapping[Cell, list[Process]]
) -> list[Pair]:
    """The samples of each match, less the machines that only one side ran on."""

    def sample(member: Member | None, cell: Cell | None) -> Sample | None:
        if member and cell and any(not run.control for run in processes.get(cell, ())):
            return Sample(member.series, builds[cell[1]], processes[cell])
        return None

    found = [(match, *map(sample, (match.a, match.b), match.cells)) for match in matches]
    shared = {a.series.machine for _, a, _ in found if a} & {b.series.machine for _, _, b in found if b}
    pairs: list[Pair] = []
    for match, a, b in found:
        # A build's crash stays whatever its machine, since its log may name no hardware.
        crashed = (b and b.failures) or (a and a.failures and not a.series.device)
        two_builds = match.builds and len(set(match.builds)) == 2
        if a and b:
            if match.is_same_runs and len(a.processes) > 1:
                a, b = Sample(a.series, a.build, a.processes[::2]), Sample(b.series, b.build, b.processes[1::2])
            pairs.append(in_shared_environments(a, b) if a.series.driver == b.series.driver else (a, b))
        elif (a or b) and (not shared or match.series.machine in shared or (crashed and two_builds)):
            pairs.append((a, b))
    return pairs


def _members(side: Side, series: Mapping[int, Series], sweeps: Mapping[int, Bandwidth]) -> list[Member]:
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
