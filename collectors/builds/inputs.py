"""Which of a repository's files a program is built from, by the build system's own records."""

import re
import subprocess
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from ...data.model.record import Record
from .cmake import CMakeCache

_BUILD_SCRIPT = re.compile(r"(^|/)(CMakeLists\.txt|CMakePresets\.json)$|\.(cmake|in)$")
_PROSE = re.compile(r"\.(md|rst)$|(^|/)(LICENSE|AUTHORS|CODEOWNERS|README)$")


class Inputs(Record, frozen=True):
    """True of the commits that were built and used for their neighbours, so it leans towards "yes"."""

    files: frozenset[str] = frozenset()
    folders: frozenset[str] = frozenset()  # all that the commits have
    used_folders: frozenset[str] = frozenset()

    def __add__(self, other: "Inputs") -> "Inputs":
        return Inputs(self.files | other.files, self.folders | other.folders, self.used_folders | other.used_folders)

    def include_any(self, paths: Iterable[str] | None) -> bool:
        """Whether a commit that changes these can change the program. With no record, any can."""
        return paths is None or any(not self.files or self._include(path) for path in paths)

    def _include(self, path: str) -> bool:
        if path in self.files or _BUILD_SCRIPT.search(path):
            return True
        return not _PROSE.search(path) and (_folder(path) in self.used_folders or _folder(path) not in self.folders)


def read_inputs(tree: Path, build_folder: Path, target: str) -> Inputs:
    """After a build that succeeded. Empty for a build system that does not tell."""
    import git  # slow, and releases need none of it

    tracked = set(git.Git(tree).ls_files("-z").split("\0"))
    prefix = f"{tree.as_posix()}/"
    # ccache makes a header's path relative to the folder that the compiler ran in.
    paths = re.compile(rf"(?:{re.escape(prefix)}|(?<!\S)\.\./)[^\s:\"';]+")
    written = {base / path for base, text in _records(build_folder, target) for path in set(paths.findall(text))}
    named = {path.resolve().as_posix() for path in written}
    files = {path.removeprefix(prefix) for path in named} & tracked
    used = {_folder(path) for path in files if not _BUILD_SCRIPT.search(path)}
    if not used or " " in prefix:
        return Inputs()
    # Records name no file of a submodule as tracked, and quote a name with spaces in ways of their own.
    used |= {_folder(path) for path in tracked if " " in path or (path and (tree / path).is_dir())}
    return Inputs(frozenset(files), frozenset(map(_folder, tracked)), frozenset(used))


def _records(folder: Path, target: str) -> list[tuple[Path, str]]:
    """Texts that name inputs, each with the folder that its relative paths start from."""
    if (folder / "build.ninja").exists():
        ninja = CMakeCache.read(folder).get("CMAKE_MAKE_PROGRAM") or "ninja"
        answers = [
            subprocess.run([ninja, "-t", *tool], cwd=folder, capture_output=True, text=True, errors="replace")
            for tool in (["inputs", target, "build.ninja"], ["deps"])
        ]
        return [] if any(answer.returncode for answer in answers) else [(folder, answer.stdout) for answer in answers]
    headers = list(folder.rglob("*.o.d"))
    built = {parent for path in headers for parent in path.parents if parent.suffix == ".dir"}
    built |= {path.parent for path in folder.rglob("build.make") if not any(path.parent.glob("link.txt"))}
    rules = [*(place / "build.make" for place in built), folder / "CMakeFiles/Makefile.cmake"] if headers else []
    return [(_compiled_in(path), path.read_text(errors="replace")) for path in (*headers, *rules) if path.exists()]


def _compiled_in(record: Path) -> Path:
    """Make compiles a target in the folder that holds its CMakeFiles."""
    return next((parent.parent for parent in record.parents if parent.name == "CMakeFiles"), record.parent)


def _folder(path: str) -> str:
    return str(PurePosixPath(path).parent)
