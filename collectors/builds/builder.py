"""Build commits in a checkout of our own, so that each build is incremental, and cache what comes out."""

import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from ...data.model.runs import Failure
from ..machine.failures import build_failure, make_failure
from ..machine.system import library_name, program_names
from . import cache
from .inputs import Inputs, read_inputs
from .programs import compiler_of
from .recipes import CMake, Recipe
from .source import Binaries, Revision

_BUILT_MARKER = ".git/vkwatch-built"


class _Builder:
    """`check_out` puts a revision's files in a folder, and `cache_limit` is in bytes.

    Builders that work at the same time need different numbers as their `spare_tree`. They share the cache.
    """

    def __init__(
        self,
        root: Path,
        recipe: Recipe | None,
        check_out: Callable[[Revision, Path], None],
        cache_limit: float,
        spare_tree: int,
    ) -> None:
        self.recipe, self.check_out, self.cache_limit = recipe, check_out, cache_limit
        self.id = type(self).__name__, str(root), recipe and recipe.id
        self.home = cache.folder_for(self.id, spare_tree)
        self.tree = self.home / "tree"

    def inputs(self, revision: Revision, target: str | None) -> Inputs:
        return cache.read_json(self._entry(revision.key, target) / "inputs.json", Inputs) or Inputs()

    def _entry(self, commit: str, target: str | None) -> Path:
        return cache.folder_for(self.id, commit, target)

    def _build(self, revision: Revision, target: str | None) -> Failure | None:
        self.check_out(revision, self.tree)
        if self.recipe is None or (finished := self.recipe.build(self.tree, target)).ok:
            return None
        log = finished.log.replace(f"{self.tree}{os.sep}", "")
        if finished.timed_out:
            return make_failure("build", "the build timed out", log)
        return build_failure(log, f"the build ended with status {finished.returncode}")

    def _facts(self) -> dict[str, str]:
        return self.recipe.facts(self.tree) if self.recipe else {}


class ProgramBuilder(_Builder):
    """Caches one program of each commit, with its libraries.

    A program looks for its libraries in the tree where it was built, which may hold another commit by the time it
    runs. So the tree is moved away between builds, and the loader falls back on the cached copies.
    """

    def is_cached(self, revision: Revision, target: str | None) -> bool:
        return cache.read_entry(self._entry(revision.key, target)) is not None

    def prepare(self, revision: Revision, target: str | None) -> Binaries:
        assert target
        folder, idle = self._entry(revision.key, target), self.home / "idle"
        try:
            if not self.is_cached(revision, target):
                cache.mark_used(self.home)
                _move_if_present(idle, self.tree)
                started = time.time()
                failure = self._build(revision, target) or self._copy_to_cache(target, folder, started)
                cache.finish(self.home, {})
                cache.trim(self.cache_limit, self.home, folder)
                if failure:
                    return Binaries(build=revision.build, failure=failure)
        finally:
            _move_if_present(self.tree, idle)  # even with no build, as a job that was killed leaves it in place
        cache.mark_used(folder)
        entry = cache.read_entry(folder)
        assert entry
        return Binaries(build=revision.build, folder=folder / "bin", libraries=(folder / "bin",), facts=entry.facts)

    def _copy_to_cache(self, target: str, folder: Path, started: float) -> Failure | None:
        files = [Path(top, name) for top, _, names in os.walk(self.tree) for name in names]
        programs = [path for path in files if path.name in program_names(target) and os.access(path, os.X_OK)]
        if not programs:
            return make_failure("build", f"the build made no {target}")
        program = max(programs, key=lambda path: path.stat().st_mtime_ns)
        # Of two libraries with one name, the one beside the program wins, and then the newer.
        libraries = [path for path in files if library_name(path) and path.exists()]
        libraries.sort(key=lambda path: (path.parent == program.parent, path.stat().st_mtime_ns))
        products = {path.name: path for path in (*libraries, program)}
        cache.discard(folder)
        (folder / "bin").mkdir(parents=True)
        for name, path in products.items():
            is_alias = path.is_symlink() and str(path.readlink()) in products
            shutil.copy2(path, folder / "bin" / name, follow_symlinks=not is_alias)
        facts = compiler_of(program) | self._facts()
        if isinstance(self.recipe, CMake):
            inputs = read_inputs(self.tree, self.tree / self.recipe.build_folder, target)
            (folder / "inputs.json").write_bytes(msgspec.json.encode(inputs))
        # Linking again is quick, and then no file of this commit can be taken for the next one's.
        for path in (*libraries, program):
            if path.lstat().st_mtime >= started - 1 and "_deps" not in path.parts:
                path.unlink()
        cache.finish(folder, facts)
        return None


class TreeBuilder(_Builder):
    """Caches the whole built tree of each commit, since a --command may use any of it.

    The tree that is wanted is moved back to where it was built, so the paths inside it still hold.
    """

    def is_cached(self, revision: Revision, target: str | None) -> bool:
        commit, _ = self._in_place()
        return not self.recipe or commit == revision.key or bool(cache.read_entry(self._entry(revision.key, None)))

    def prepare(self, revision: Revision, target: str | None) -> Binaries:
        commit, _ = self._in_place()
        if commit != revision.key and (failure := self._switch(commit, revision)):
            return Binaries(build=revision.build, failure=failure)
        cache.mark_used(self.home)
        _, facts = self._in_place()
        return Binaries(build=revision.build, checkout=self.tree, facts=facts)

    def _switch(self, current: str | None, revision: Revision) -> Failure | None:
        wanted = self._entry(revision.key, None)
        is_cached = cache.read_entry(wanted) is not None and (wanted / "tree").exists()
        if current and self.recipe:
            outgoing = self._entry(current, None)
            cache.discard(outgoing)
            outgoing.mkdir()
            if is_cached:
                self.tree.rename(outgoing / "tree")
            else:  # the next build starts from this one
                shutil.copytree(self.tree, outgoing / "tree", symlinks=True)
            cache.finish(outgoing, {})
        if is_cached:
            shutil.rmtree(self.tree, ignore_errors=True)
            (wanted / "tree").rename(self.tree)
            cache.discard(wanted)
            return None
        (self.tree / _BUILT_MARKER).unlink(missing_ok=True)
        failure = self._build(revision, None)
        if not failure:
            (self.tree / _BUILT_MARKER).write_bytes(msgspec.json.encode([revision.key, self._facts()]))
        cache.finish(self.home, {})
        cache.trim(self.cache_limit, self.home)
        return failure

    def _in_place(self) -> tuple[str | None, dict[str, str]]:
        """The commit that is built in the tree, and that build's facts."""
        return cache.read_json(self.tree / _BUILT_MARKER, tuple[str, dict[str, str]]) or (None, {})


def _move_if_present(source: Path, destination: Path) -> None:
    with suppress(FileNotFoundError):
        source.rename(destination)
