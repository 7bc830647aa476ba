"""What a source of builds is: a repository, ready-made binaries, or the official releases."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from ...data.model.record import Record
from ...data.model.runs import Build, Failure
from .inputs import Inputs


class Origin(Record, frozen=True, kw_only=True):
    """Where builds come from, as the user said it. Paths are absolute."""

    repo: str | None = None
    bin: str | None = None
    releases: bool = False  # download the official ones
    build: str | None = None  # what the binaries in `bin` are: b4678, a hash or a label
    build_command: str | None = None
    build_dir: str | None = None
    preset: str | None = None
    no_build: bool = False
    cwd: str | None = None  # where a command runs when there is no repository


@dataclass(frozen=True, kw_only=True)
class Revision:
    """Something that can be measured: a commit, a variant of one, a folder of binaries, or a release."""

    key: str  # the full hash to check out, the folder, or the release's name
    build: Build = field(compare=False)
    title: str = field(default="", compare=False)  # the commit's subject
    parents: tuple[str, ...] = field(default=(), compare=False)
    paths: tuple[str, ...] | None = field(default=None, compare=False)  # changed since the first parent


@dataclass(frozen=True, kw_only=True)
class Binaries:
    """A revision made ready to run, or the reason why it could not be."""

    build: Build
    folder: Path | None = None  # of the programs
    libraries: tuple[Path, ...] = ()  # folders of its own shared libraries
    checkout: Path | None = None  # where a command runs; it holds this revision until the next `prepare`
    facts: dict[str, str] = field(default_factory=dict)  # for the environment: compiler, build options
    failure: Failure | None = None


class BuildSource(Protocol):
    """`target` is a benchmark's: the program to build, or None for all that a command may need."""

    origin: Origin
    activity: str = "Building"  # what `prepare` does to a revision that is not cached

    def resolve(self, name: str) -> Revision:
        """One revision by commit, tag, branch, b4678, HEAD or WORKTREE. An unknown name is a VkwatchError."""
        ...

    def enclosing(self, name: str, step: int) -> Revision:
        """As `resolve`, but a number with no release gives the nearest in this direction, or else in the other."""
        return self.resolve(name)

    def select(self, names: Sequence[str]) -> list[Revision]:
        """Revisions by name. No names means HEAD, or every release, oldest first."""
        return [self.resolve(name) for name in names or ["HEAD"]]

    def find(self, build: Build) -> Revision | None:
        """The revision that a stored build was made from, if it is here."""
        ...

    def exists(self, revision: Revision) -> bool:
        """`find` and `between` can give the number of a release that was never published."""
        return True

    def is_known_gap(self, revision: Revision) -> bool:
        """Whether `exists` has already said no."""
        return False

    def between(self, old: Revision, new: Revision) -> list[Revision]:
        """`new` and those of its first parents that `old` lacks, oldest first. Empty if `new` is the older."""
        ...

    def before(self, revision: Revision, steps: int) -> Revision | None:
        """That many first parents back, or the oldest there is. None if `revision` is the oldest."""
        ...

    def is_cached(self, revision: Revision, target: str | None) -> bool:
        """Whether `prepare` would be quick."""
        return True

    def prepare(self, revision: Revision, target: str | None) -> Binaries:
        """Build it, or take it from the cache."""
        ...

    def preparing_ahead(
        self, revisions: Sequence[Revision], target: str | None
    ) -> AbstractContextManager[list[Revision]]:
        """While the block runs, get the first few of these ready too, or their neighbours. It lists those that are."""
        return nullcontext([])

    def commits_between(self, old: Revision, new: Revision) -> list[tuple[str, str]]:
        """The hash and subject of each commit that one release adds to another, as far as they are published."""
        return []

    def mentioning(self, text: str, old: Revision, new: Revision) -> set[str]:
        """The keys of the revisions after `old`, up to `new`, that add or remove this text, as far as is known."""
        return set()

    def touching(self, word: str, files: str, old: Revision, new: Revision) -> set[str]:
        """Likewise those whose changes to these files have this word in any case, or lie in a function that has it."""
        return set()

    def unusual_options(self, revision: Revision) -> str | None:
        """The build's options that differ from this revision's defaults. None where they are not known."""
        return None

    def inputs(self, revision: Revision, target: str | None) -> Inputs:
        """What the target is made from, if the revision is cached and its build system kept a record."""
        return Inputs()
