"""A git repository as a source of builds."""

import math
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import git
from msgspec import structs

from ...data.config import cache_path, section
from ...data.errors import VkwatchError
from ...data.model.record import digest
from ...data.model.runs import Build, Failure
from ...data.text import parse_bytes
from .ahead import building
from .builder import ProgramBuilder, TreeBuilder
from .checkout import check_out
from .history import History, git_message
from .inputs import Inputs
from .recipes import AsConfigured, Recipe, choose_recipe
from .settings import BuildSettings
from .source import Binaries, BuildSource, Origin, Revision
from .variants import Variants


class Repository(History, BuildSource):
    def __init__(self, origin: Origin, spare_tree: int = 0) -> None:
        self.origin, self.settings, self._spare_tree = origin, section("build", BuildSettings), spare_tree
        super().__init__(Path(origin.repo or "."), self.settings.mainline)
        self.variants = Variants(self, cache_path() / "variants" / digest(str(self.root)))
        self._pull_requests: dict[int, tuple[Revision, Revision]] = {}
        self._failed: dict[tuple[str, str | None], Failure] = {}

    def resolve(self, name: str) -> Revision:
        if name == "WORKTREE":
            try:
                return self.variants.worktree(self.resolve("HEAD"))
            except git.GitCommandError as error:
                raise VkwatchError(f"git cannot read the work in {self.root}: {git_message(error)}") from None
        if number := re.fullmatch(r"pr=#?(\d{1,9})", name, re.IGNORECASE):
            return self.pull_request(int(number[1]))[1]
        if commit := self.commit_of(name):
            return self.revisions([commit])[0]
        raise VkwatchError(f"{self.root} has no commit, tag or branch called {name}.{self._shallow_hint}")

    def pull_request(self, number: int) -> tuple[Revision, Revision]:
        """Its merge base with the remote's mainline as that is now, and its head."""
        if number not in self._pull_requests:
            mainline = f"refs/heads/{self.settings.mainline}" if self.settings.mainline else "HEAD"
            tip, commit = self.variants.fetch(mainline, f"refs/pull/{number}/head")
            self.add_to_mainline(tip)
            [head] = self.revisions([commit])
            build = structs.replace(head.build, label=f"pr-{number}", pull_request=number)
            if (base := self.merge_base(self.revisions([tip])[0], head)) == head:
                raise VkwatchError(f"Pull request {number} is on the mainline. Name the commits to compare.")
            self.known[commit] = replace(head, build=build)
            self._pull_requests[number] = base, self.known[commit]
        return self._pull_requests[number]

    def merge_base(self, one: Revision, other: Revision) -> Revision:
        if commit := self.git.merge_base(one.key, other.key, with_exceptions=False):
            return self.revisions([commit])[0]
        raise VkwatchError(f"{one.build.name} and {other.build.name} share no history here.{self._shallow_hint}")

    def find(self, build: Build) -> Revision | None:
        name = build.commit or (f"b{build.number}" if build.number is not None else None)
        commit = name and self.commit_of(name)
        if not commit:
            return None
        wanted = Build(commit=commit, label=build.label)
        return next((r for r in (*self.revisions([commit]), *self.known.values()) if r.build.is_same(wanted)), None)

    def is_cached(self, revision: Revision, target: str | None) -> bool:
        return (revision.key, target) in self._failed or self._builder(target).is_cached(revision, target)

    def prepare(self, revision: Revision, target: str | None) -> Binaries:
        # Only this job remembers a failed build: by the next, the user may have installed what it lacked.
        if failure := self._failed.get((revision.key, target)):
            return Binaries(build=revision.build, failure=failure)
        binaries = self._builder(target).prepare(revision, target)
        if binaries.failure:
            self._failed[revision.key, target] = binaries.failure
        return binaries

    @contextmanager
    def preparing_ahead(self, revisions: Sequence[Revision], target: str | None) -> Iterator[list[Revision]]:
        """Not for a command, whose tree must be built in its one place."""
        room = self.recipe.at_once - 1 if target and self.recipe else 0
        wanted, ready = [revision for revision in revisions if not self.is_cached(revision, target)][:room], []
        with building(self.origin, wanted, target or ""):
            yield ready
        ready += (revision for revision in wanted if self.is_cached(revision, target))

    def inputs(self, revision: Revision, target: str | None) -> Inputs:
        return self._builder(target).inputs(revision, target)

    def unusual_options(self, revision: Revision) -> str | None:
        if not isinstance(self.recipe, AsConfigured):
            return None
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            self._check_out(revision, Path(folder))
            return self.recipe.unusual_options(Path(folder))

    @cached_property
    def recipe(self) -> Recipe | None:
        return choose_recipe(self.root, self.origin, self.settings)

    @property
    def _shallow_hint(self) -> str:
        return " It is a shallow clone: `git fetch --deepen N` adds history." if self.shallow else ""

    def _builder(self, target: str | None) -> ProgramBuilder | TreeBuilder:
        if target and not self.recipe:
            raise VkwatchError(
                f"vkwatch builds {target} the way that {self.root} is configured, and finds no CMake cache there. "
                "Configure it with cmake, or give --build-dir, --preset or --build-command. "
                "--releases downloads official builds instead."
            )
        # A build beside the main one must not drop that one's tree from the cache.
        limit = math.inf if self._spare_tree else parse_bytes(str(self.settings.cache_size))
        builder = ProgramBuilder if target else TreeBuilder
        return builder(self.root, self.recipe, self._check_out, limit, self._spare_tree)

    def _check_out(self, revision: Revision, tree: Path) -> None:
        try:
            check_out(self, revision.key, tree, [self.variants.objects])
        except git.GitCommandError as error:
            raise VkwatchError(f"git cannot check out {revision.build.name}: {git_message(error)}") from None
