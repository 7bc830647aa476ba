"""Build commits in trees of our own, so that each build is incremental, and keep what comes out."""

import os
import shutil
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import msgspec

from ...data.model.runs import Failure
from ..backends.failures import build_failure, make_failure
from ..machine.process import side_by_side
from . import cache
from .inputs import Inputs, read_inputs
from .programs import SHARED_LIBRARY, compiler_of
from .recipes import CMake, Recipe
from .settings import MOST_AT_ONCE
from .source import Binaries, Revision
from .trees import Lane, nearest

CheckOut = Callable[[Revision, Path], None]


class Workshop(ABC):
    def __init__(self, root: Path, recipe: Recipe | None, check_out: CheckOut, limit: int) -> None:
        self.recipe, self.check_out, self.limit = recipe, check_out, limit
        self.id = type(self).__name__, str(root), recipe and recipe.id

    @abstractmethod
    def is_cached(self, revision: Revision, target: str | None) -> bool: ...

    @abstractmethod
    def prepare(self, revision: Revision, target: str | None) -> Binaries: ...

    def inputs(self, revision: Revision, target: str | None) -> Inputs:
        return Inputs()

    def _build(self, tree: Path, target: str | None, builds: int = 1) -> Failure | None:
        """What is checked out there, as one of so many builds at once."""
        if self.recipe is None or (finished := self.recipe.build(tree, target, self.recipe.capacity.jobs(builds))).ok:
            return None
        log = finished.log.replace(f"{tree}{os.sep}", "")
        if finished.timed_out:
            return make_failure("build", "the build timed out", log)
        return build_failure(log, f"the build ended with status {finished.returncode}")


class Programs(Workshop):
    """Keeps one program of each commit, with its libraries."""

    def is_cached(self, revision: Revision, target: str | None) -> bool:
        return cache.read_entry(self._kept(revision, target)) is not None

    def prepare(self, revision: Revision, target: str | None) -> Binaries:
        assert target
        for lane in self._lanes:
            lane.hide()  # a job that was killed left it in place
        if not self.is_cached(revision, target) and (failure := self.make([revision], target)[0]):
            return Binaries(build=revision.build, failure=failure)
        cache.mark_used(kept := self._kept(revision, target))
        entry = cache.read_entry(kept)
        assert entry
        return Binaries(build=revision.build, folder=kept / "bin", libraries=(kept / "bin",), facts=entry.facts)

    def make(self, revisions: Sequence[Revision], target: str) -> list[Failure | None]:
        """Build them side by side."""

        def make_one(revision: Revision, lane: Lane) -> Failure | None:
            started, kept = time.time(), self._kept(revision, target)
            return self._build(lane.tree, target, len(revisions)) or self._keep(lane.tree, target, kept, started)

        chosen = dict(zip(revisions, nearest(self._lanes, revisions), strict=True))
        with ExitStack() as opened:
            for revision, lane in chosen.items():
                self.check_out(revision, opened.enter_context(lane.opened(revision)))
            failures = side_by_side([partial(make_one, *pair) for pair in chosen.items()])
        cache.trim(self.limit, *(lane.home for lane in chosen.values()), *(self._kept(r, target) for r in revisions))
        return failures

    def inputs(self, revision: Revision, target: str | None) -> Inputs:
        with suppress(FileNotFoundError, msgspec.DecodeError):
            return msgspec.json.decode((self._kept(revision, target) / "inputs.json").read_bytes(), type=Inputs)
        return Inputs()

    @property
    def _lanes(self) -> list[Lane]:
        """Their paths have one length, so that no lane's binaries are laid out differently."""
        return [Lane(cache.folder_for(self.id, number)) for number in range(MOST_AT_ONCE)]

    def _kept(self, revision: Revision, target: str | None) -> Path:
        return cache.folder_for(self.id, revision.key, target)

    def _keep(self, tree: Path, target: str, kept: Path, started: float) -> Failure | None:
        files = [Path(top, name) for top, _, names in os.walk(tree) for name in names]
        programs = [path for path in files if path.name in (target, f"{target}.exe") and os.access(path, os.X_OK)]
        if not programs:
            return make_failure("build", f"the build made no {target}")
        program = max(programs, key=lambda path: path.stat().st_mtime_ns)
        libraries = [path for path in files if SHARED_LIBRARY.fullmatch(path.name) and path.exists()]
        libraries.sort(key=lambda path: (path.parent == program.parent, path.stat().st_mtime_ns))
        products = {path.name: path for path in (*libraries, program)}
        cache.discard(kept)
        (kept / "bin").mkdir(parents=True)
        for name, path in products.items():
            is_alias = path.is_symlink() and str(path.readlink()) in products
            shutil.copy2(path, kept / "bin" / name, follow_symlinks=not is_alias)
        facts = compiler_of(program) | (self.recipe.facts(tree) if self.recipe else {})
        if isinstance(self.recipe, CMake):
            inputs = read_inputs(tree, tree / self.recipe.build_folder, target)
            (kept / "inputs.json").write_bytes(msgspec.json.encode(inputs))
        # Linking again is quick, and then nothing of this commit can pass for the next one's.
        for path in (*libraries, program):
            if path.lstat().st_mtime >= started - 1 and "_deps" not in path.parts:
                path.unlink()
        cache.finish(kept, facts)
        return None


class Trees(Workshop):
    """Keeps the whole built tree of each commit, since a command may use any of it.

    The one that is wanted takes the place where it was built, so the paths inside it hold.
    """

    def __init__(self, root: Path, recipe: Recipe | None, check_out: CheckOut, limit: int) -> None:
        super().__init__(root, recipe, check_out, limit)
        self.home = cache.folder_for(self.id)
        self.tree = self.home / "tree"

    def is_cached(self, revision: Revision, target: str | None) -> bool:
        return not self.recipe or self._holds()[0] == revision.key or bool(cache.read_entry(self._shelf(revision.key)))

    def prepare(self, revision: Revision, target: str | None) -> Binaries:
        if self._holds()[0] != revision.key and (failure := self._switch(revision)):
            return Binaries(build=revision.build, failure=failure)
        cache.mark_used(self.home)
        return Binaries(build=revision.build, checkout=self.tree, facts=self._holds()[1])

    def _switch(self, revision: Revision) -> Failure | None:
        wanted = self._shelf(revision.key)
        shelved = cache.read_entry(wanted) is not None and (wanted / "tree").exists()
        current, _ = self._holds()
        if current and self.recipe:
            cache.discard(shelf := self._shelf(current))
            shelf.mkdir()
            if shelved:
                self.tree.rename(shelf / "tree")
            else:  # the next build starts from this one
                shutil.copytree(self.tree, shelf / "tree", symlinks=True)
            cache.finish(shelf, {})
        if shelved:
            shutil.rmtree(self.tree, ignore_errors=True)
            (wanted / "tree").rename(self.tree)
            cache.discard(wanted)
            return None
        self._mark.unlink(missing_ok=True)
        self.check_out(revision, self.tree)
        failure = self._build(self.tree, None)
        if not failure:
            facts = self.recipe.facts(self.tree) if self.recipe else {}
            self._mark.write_bytes(msgspec.json.encode([revision.key, facts]))
        cache.finish(self.home, {})
        cache.trim(self.limit, self.home)
        return failure

    @property
    def _mark(self) -> Path:
        return self.tree / ".git/vkwatch-built"

    def _holds(self) -> tuple[str | None, dict[str, str]]:
        """The commit that is built in the tree, and that build's facts."""
        with suppress(FileNotFoundError, msgspec.DecodeError):
            return msgspec.json.decode(self._mark.read_bytes(), type=tuple[str, dict[str, str]])
        return None, {}

    def _shelf(self, commit: str) -> Path:
        return cache.folder_for(self.id, commit)
