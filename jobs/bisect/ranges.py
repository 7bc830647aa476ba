"""What a bisection searches: commits, releases, or the values of a setting."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from msgspec import structs

from ...collectors.benchmarks.llama_bench.flags import split_arguments
from ...collectors.builds.source import Revision
from ...collectors.machine.system import shell_command
from ...data.errors import VkwatchError
from ...data.model.flags import NAMES_BY_SPELLING, TEST_FLAGS
from ...data.model.record import digest
from ...data.model.runs import Build
from ..measure.points import Point


@dataclass(frozen=True)
class _Range:
    """Points to measure, by index from 0. A run is stored under its point's key, since a resumed range may differ."""

    base: Point  # all else about each point

    @cached_property
    def id(self) -> str:
        """Equal for ranges whose runs can be compared with each other."""
        return digest([self.base.source.origin, self.base.workload, self.base.policy])[:8]


@dataclass(frozen=True)
class CommitRange(_Range):
    """Each index has a group: a commit or a release, and the commits after it that would build the same program."""

    groups: Sequence[Sequence[Revision]]
    measured: Sequence[Revision]  # the one of each group that is run

    @classmethod
    def of(cls, base: Point, revisions: Sequence[Revision]) -> "CommitRange":
        return cls(base, [[revision] for revision in revisions], revisions)

    def __len__(self) -> int:
        return len(self.groups)

    def point(self, index: int) -> Point:
        return replace(self.base, revision=self.measured[index])

    def build(self, index: int) -> Build:
        return self.groups[index][0].build

    def key(self, index: int) -> str:
        return _key(self.measured[index])

    def index(self, key: str) -> int | None:
        return self._indices.get(key)

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {_key(revision): index for index, group in enumerate(self.groups) for revision in group}


@dataclass(frozen=True)
class SettingRange(_Range):
    """Whole numbers for one flag, from the good value to the bad."""

    flag: str
    values: range

    @classmethod
    def of(cls, base: Point, flag: str, good: int, bad: int, stride: int) -> "SettingRange":
        if good == bad or (bad - good) % stride or max(abs(good), abs(bad)) > 2**60:
            raise VkwatchError("--good and --bad must differ by a multiple of --stride, and be below 2^60.")
        if not flag.startswith("-"):
            flag = f"-{flag}" if len(flag) <= 3 else f"--{flag}"
        if (name := _name_in_llama_bench(base, flag)) and name in split_arguments(base.workload.arguments).values:
            raise VkwatchError(f"{flag} is both the --setting and after --. llama-bench would run both values.")
        step = stride if bad > good else -stride
        return cls(base, flag, range(good, bad + step, step))

    @property
    def changes_the_test(self) -> bool:
        return _name_in_llama_bench(self.base, self.flag) in TEST_FLAGS

    def __len__(self) -> int:
        return len(self.values)

    def point(self, index: int) -> Point:
        workload, value = self.base.workload, self.key(index)
        if not (command := workload.command):
            workload = structs.replace(workload, arguments=(*workload.arguments, self.flag, value))
        elif "{value}" in command:
            workload = structs.replace(workload, command=command.replace("{value}", value), name=None)
        else:
            workload = structs.replace(workload, command=f"{command} {shell_command([self.flag, value])}", name=None)
        return replace(self.base, workload=workload)

    def build(self, index: int) -> Build:
        return Build(label=f"{self.flag} {self.values[index]}")

    def key(self, index: int) -> str:
        return str(self.values[index])

    def index(self, key: str) -> int | None:
        return self.values.index(int(key)) if int(key) in self.values else None


Range = CommitRange | SettingRange


def _name_in_llama_bench(point: Point, flag: str) -> str | None:
    return NAMES_BY_SPELLING.get(flag) if point.benchmark.runs_llama_bench else None


def _key(revision: Revision) -> str:
    """A release goes by its name, since its own key is a folder of this machine."""
    return revision.build.name if Path(revision.key).is_absolute() else revision.key
