"""What a bisection searches along: commits, releases, or the values of a setting."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from msgspec import structs

from ...collectors.builds.inputs import Inputs
from ...collectors.builds.source import BuildSource, Revision
from ...data.model.runs import Build
from ..measure.measurer import Point

_VALUE = "{value}"


class Line(Protocol):
    """Places from 0, the oldest, to `len - 1`. A place's name lets its runs be found again."""

    def __len__(self) -> int: ...

    def point(self, base: Point, place: int) -> Point: ...

    def name(self, place: int) -> str: ...

    def place(self, name: str) -> int | None: ...

    def build(self, place: int) -> Build: ...


class Commits:
    """Each place is a commit, with the commits after it that share its build."""

    def __init__(self, groups: Sequence[Sequence[Revision]], measured: Sequence[Revision] | None = None) -> None:
        self.groups = groups
        self.measured = measured or [group[0] for group in groups]  # the one of each group that is run
        self._places = {_name(revision): place for place, group in enumerate(groups) for revision in group}

    @classmethod
    def of(cls, revisions: Sequence[Revision]) -> "Commits":
        return cls([[revision] for revision in revisions])

    def __len__(self) -> int:
        return len(self.groups)

    def point(self, base: Point, place: int) -> Point:
        return replace(base, revision=self.measured[place])

    def name(self, place: int) -> str:
        return _name(self.measured[place])

    def place(self, name: str) -> int | None:
        return self._places.get(name)

    def build(self, place: int) -> Build:
        return self.groups[place][0].build

    def sharing_builds(self, inputs: Inputs, cheapness: Callable[[Revision], object]) -> "Commits":
        """Join each commit that changes nothing the program is built from to the one before."""
        groups: list[list[Revision]] = []
        for group in self.groups:
            if groups and not inputs.include_any(group[0].paths):
                groups[-1] += group
            else:
                groups.append([*group])
        return Commits(groups, [max(group, key=cheapness) for group in groups])  # type: ignore[type-var]


@dataclass(frozen=True)
class Values:
    """Whole numbers for one flag, from the good value to the bad."""

    flag: str
    values: range

    def __len__(self) -> int:
        return len(self.values)

    def point(self, base: Point, place: int) -> Point:
        workload, value = base.workload, self.name(place)
        if command := workload.command:
            filled = (
                command.replace(_VALUE, value) if _VALUE in command else f"{command} {shlex.quote(self.flag)} {value}"
            )
            return replace(base, workload=structs.replace(workload, command=filled, name=None))
        return replace(base, workload=structs.replace(workload, arguments=(*workload.arguments, self.flag, value)))

    def name(self, place: int) -> str:
        return str(self.values[place])

    def place(self, name: str) -> int | None:
        return self.values.index(int(name)) if int(name) in self.values else None

    def build(self, place: int) -> Build:
        return Build(label=f"{self.flag} {self.values[place]}")


def first_parents(source: BuildSource, old: Revision, new: Revision) -> list[Revision]:
    """`new` and its first parents, oldest first, back to the first that `old` has too. Empty if `old` has `new`."""
    revisions = source.between(old, new)
    if not revisions or not source.origin.repo:
        return revisions and [old, *revisions]
    return [*(source.resolve(parent) for parent in revisions[0].parents[:1]), *revisions]


def _name(revision: Revision) -> str:
    return revision.build.name if Path(revision.key).is_absolute() else revision.key
