"""Ready-made binaries as a source of builds: one folder, or a folder of unpacked releases."""

import logging
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from ...data.errors import VkwatchError
from ...data.model.record import digest
from ...data.model.runs import Build
from ..backends.vulkan import SWITCH_PREFIX
from ..machine.lock import machine_lock
from ..machine.process import run_process
from ..machine.system import find_program, library_name, program_names
from ..readers.llama_bench import FIRST_BUILD, reported_build
from ..readers.options import parse_build
from .programs import compiler_of
from .source import Binaries, BuildSource, Origin, Revision

_PROGRAMS = {
    file for name in ("llama-bench", "llama-server", "llama", "test-backend-ops") for file in program_names(name)
}
_NESTING = 3  # a release unpacks to NAME/build/bin
_NUMBER_IN_NAME = re.compile(  # 2025-01-15 is a date
    r"(?<![a-z0-9])b(\d{1,5})(?![a-z0-9])|^(?:llama(?:\.cpp)?-)?(\d{4,5})(?:-(?!\d\d\b)|$)", re.IGNORECASE
)
# As in `build: H (N)`, `version: N (H)`, `(build N, commit H)` and JSON.
_REPORTED_COMMIT = r'(?:build: |version: \d+ \(|, commit |"build_commit": ")([0-9a-f]{6,64}(?:-dirty)?)'
_REPORTED_NUMBER = r'(?:build: \S+ \(|version: (?=\d+ )|\(build |"build_number": )(\d{1,9})'


class Releases(BuildSource):
    def __init__(self, origin: Origin) -> None:
        self.origin = origin

    def resolve(self, name: str) -> Revision:
        if name in ("HEAD", "latest"):
            return next(filter(_is_release, reversed(self._all)), self._all[0])
        steps = re.fullmatch(r"(.+?)(?:\^|~(\d{0,6}))", name)
        if steps and (earlier := self.before(self.resolve(steps[1]), int(steps[2] or 1))):
            return earlier
        named = (r for r in self._all if name in (r.build.label, *self._path_in_folder(r).parts[:1]))
        if found := next(named, None) or self.find(parse_build(name)):
            return found
        known = [revision.build.name for revision in self._all]
        listed = ", ".join(known) if len(known) <= 8 else f"{known[0]} to {known[-1]}"
        raise VkwatchError(f"There is no {name} in {self.origin.bin or 'these binaries'}, only {listed}.")

    def select(self, names: Sequence[str]) -> list[Revision]:
        return [self.resolve(name) for name in names] or list(self._all)

    def find(self, build: Build) -> Revision | None:
        return next((revision for revision in self._all if revision.build.is_same(build)), None)

    def between(self, old: Revision, new: Revision) -> list[Revision]:
        return [r for r in self._all[self._all.index(old) + 1 : self._all.index(new) + 1] if r == new or _is_release(r)]

    def before(self, revision: Revision, steps: int) -> Revision | None:
        older = [*filter(_is_release, self._all[: self._all.index(revision)])]
        return older[max(0, len(older) - steps)] if older else None

    def prepare(self, revision: Revision, target: str | None) -> Binaries:
        if not revision.key:
            return Binaries(build=revision.build, checkout=Path(self.origin.cwd) if self.origin.cwd else None)
        return binaries_in(Path(revision.key), revision.build, target, self.origin.cwd)

    @cached_property
    def _all(self) -> list[Revision]:
        """Oldest first, then those with no place in history."""
        stated = parse_build(self.origin.build) if self.origin.build else None
        if not self.origin.bin:
            return [Revision(key="", build=stated or Build())]
        top = Path(self.origin.bin)
        if not top.is_dir():
            raise VkwatchError(f"--bin takes a folder, and {top} is not one.")
        folders = program_folders(top) or [top]
        if len(folders) == 1:
            return [Revision(key=str(folders[0]), build=stated or _identify(folders[0], top, alone=True) or Build())]
        if stated:
            raise VkwatchError(f"{top} holds {len(folders)} builds, and --build names one. Choose one with --rev.")
        revisions = [
            Revision(key=str(folder), build=_identify(folder, top) or Build(label=folder.relative_to(top).parts[0]))
            for folder in folders
        ]
        # Two builds of one release differ in some other way, so neither may pass for a rerun of the other.
        names = [revision.build.name for revision in revisions]
        for index, (revision, name) in enumerate(zip(revisions, names, strict=True)):
            if names.index(name) < index:
                label = self._path_in_folder(revision).as_posix()
                revisions[index] = Revision(key=revision.key, build=replace(revision.build, label=label))
        return sorted(revisions, key=lambda revision: (not _is_release(revision), revision.build.number or 0))

    def _path_in_folder(self, revision: Revision) -> Path:
        return Path(revision.key).relative_to(self.origin.bin or "")


def binaries_in(folder: Path, build: Build, target: str | None, cwd: str | None) -> Binaries:
    places = (folder, folder.parent / "lib", folder.parent / "lib64")
    libraries = tuple(place for place in places if any(place.glob("*ggml*.*")) or any(place.glob("libllama*")))
    program = target and (find_program(target, folder) or find_program("llama", folder))
    facts = compiler_of(program) if program else {}
    checkout = Path(cwd) if cwd else None
    return Binaries(build=build, folder=folder, libraries=libraries[:1], checkout=checkout, facts=facts)


def stamp_of(folder: Path) -> str:
    """Changes when the binaries are replaced, as by the next release unpacked over them."""
    files = sorted(
        path
        for pattern in ("*llama*", "*ggml*", "test-backend-ops*")
        for path in folder.glob(pattern)
        if path.is_file()
    )
    return digest([(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files]) if files else ""


def _is_release(revision: Revision) -> bool:
    return revision.build.number is not None and not revision.build.label


def program_folders(folder: Path, depth: int = _NESTING + 1) -> list[Path]:
    """The folders, down to this depth, that hold llama.cpp's programs or ggml's library."""
    for place in (folder, folder / "bin"):
        files = filter(Path.is_file, place.glob("*"))
        if any(file.name in _PROGRAMS or library_name(file) == "ggml" for file in files):
            return [place]
    inside = sorted(filter(Path.is_dir, folder.glob("[!.]*"))) if depth else []
    return [found for path in inside for found in program_folders(path, depth - 1)]


def _identify(folder: Path, top: Path, alone: bool = False) -> Build | None:
    """The name of a conda package or a folder is trusted first, since packagers' binaries report wrong builds."""
    package = [path.name for path in folder.parent.glob("conda-meta/llama.cpp-*.json")]
    own = [part for part in folder.parts[-_NESTING:] if part not in ("bin", "build")][-1:]
    checkout = next((p for p in folder.parents if (p / ".git").exists() and (p / "ggml").is_dir()), None)
    # A checkout's folder keeps its name when another commit is built there, so that name tells nothing.
    folder_names = [] if checkout else [*own, *folder.relative_to(top).parts[:1]]
    for name in package + folder_names:
        numbers = [int("".join(groups)) for groups in _NUMBER_IN_NAME.findall(name)]
        if numbers and (max(numbers) >= FIRST_BUILD or not alone):  # by itself, b580 is likelier a GPU
            return Build(number=max(numbers))
    log = _version_output(folder)
    commit, number = re.search(_REPORTED_COMMIT, log), re.search(_REPORTED_NUMBER, log)
    reported = reported_build(commit and commit[1], number and number[1])
    if checkout and reported.commit:
        from .history import History  # GitPython is slow to import

        with suppress(VkwatchError):
            history = History(checkout)
            if full := history.commit_of(reported.commit):
                return history.revisions([full])[0].build
    return reported if reported != Build() else None


def _version_output(folder: Path) -> str:
    """What a program prints when it has nothing to do. It still opens the GPUs, so it waits for other jobs."""
    if program := find_program("llama-bench", folder):
        command = [program, "-p", "0", "-n", "0"]
    elif program := find_program("llama-server", folder):
        command = [program, "--version"]
    elif program := find_program("llama", folder):
        command = [program, "version"]
    else:
        return ""
    env = {name: value for name, value in os.environ.items() if not name.startswith(SWITCH_PREFIX)}
    with machine_lock(logging.getLogger(__name__).warning):
        return run_process(command, env=env, timeout=10).log
