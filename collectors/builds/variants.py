"""Patches, uncommitted work and pull requests as commits, kept outside the user's repository."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import git
from msgspec.structs import replace

from ...data.errors import VkwatchError
from ..readers.text import decode_text
from .history import FETCH_SECONDS, History, git_message
from .source import Revision

LARGEST_NEW_FILE = 16 * 2**20  # an untracked file above this is a model or a log, and no source

_OBJECTS_ONLY = (
    "--refmap=",
    "--no-tags",
    "--no-prune",
    "--no-write-fetch-head",
    "--no-auto-gc",
    "--no-recurse-submodules",
)
# With these fixed, the same change always has the same hash, and so finds its build in the cache.
_SIGNATURE = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "vkwatch"), ("EMAIL", "vkwatch@invalid"), ("DATE", "2000-01-01T00:00:00Z"))
}


class Variants:
    def __init__(self, history: History, objects: Path) -> None:
        self.history, self.objects = history, objects
        objects.mkdir(parents=True, exist_ok=True)
        history.git.update_environment(GIT_ALTERNATE_OBJECT_DIRECTORIES=str(objects))

    def worktree(self, head: Revision) -> Revision:
        """The checkout as it is: edits, staged or not, and new files that git does not ignore."""
        root = self.history.root
        with self._scratch() as (command, index):
            with suppress(FileNotFoundError):
                shutil.copy2(self.history.git_path("index"), index)  # it knows what a sparse checkout leaves out
            command.add("--update")
            untracked = [path for path in command.ls_files("--others", "--exclude-standard", "-z").split("\0") if path]
            built = tuple(p.removesuffix("CMakeCache.txt") for p in untracked if p.endswith("/CMakeCache.txt"))
            new = [
                path
                for path in untracked
                if not path.startswith(built)
                and (root / path).is_file()
                and (root / path).stat().st_size <= LARGEST_NEW_FILE
            ]
            with tempfile.TemporaryFile() as listing:
                listing.write("".join(f"{path}\0" for path in new).encode(errors="surrogateescape"))
                listing.seek(0)
                command.update_index("--add", "-z", "--stdin", istream=listing)
            if dirty := [line for line in command.status("--porcelain=2").splitlines() if line[5:8:2] == "SM"]:
                raise VkwatchError(f"The submodule {dirty[0].split()[-1]} has uncommitted work. Commit it there first.")
            return self._commit(command, head, "worktree")

    def patched(self, base: Revision, patch: Path) -> Revision:
        if not patch.is_file():
            raise VkwatchError(f"There is no patch file at {patch}.")
        # As PowerShell, an editor or a paste leaves it: in UTF-16, with CRLF, or without its last line end.
        text = decode_text(patch.read_bytes()).replace("\r\n", "\n").removesuffix("\n") + "\n"
        with self._scratch() as (command, index):
            index.with_name("patch").write_bytes(text.encode())
            command.read_tree(base.key)
            try:
                command.apply("--cached", "--ignore-whitespace", "--whitespace=nowarn", str(index.with_name("patch")))
            except git.GitCommandError as error:
                raise VkwatchError(f"{patch} does not apply to {base.build.name}: {git_message(error)}") from None
            return self._commit(command, base, patch.stem[:100])

    def fetch(self, *references: str) -> list[str]:
        """The commits that these names have at the remote. The user's repository gains no object and no name."""
        if not (remote := self.history.remote()):
            raise VkwatchError(f"{self.history.root} has no remote to fetch {references[-1]} from.")
        with self._scratch() as (command, _):
            try:
                rows = [line.split() for line in str(command.ls_remote("--", remote, *references)).splitlines()]
                commits = {name: commit for commit, name in rows}
                if missing := [name for name in references if name not in commits]:
                    raise VkwatchError(f"The remote {remote} has no {missing[0]}.")
                command.fetch(*_OBJECTS_ONLY, "--", remote, *references, kill_after_timeout=FETCH_SECONDS)
            except git.GitCommandError as error:
                raise VkwatchError(f"Could not fetch from {remote}: {git_message(error)}") from None
        return [commits[name] for name in references]

    @contextmanager
    def _scratch(self) -> Iterator[tuple[git.Git, Path]]:
        """git, reading the user's repository but writing to an index and objects of our own."""
        with tempfile.TemporaryDirectory() as folder:
            command, index = git.Git(self.history.root), Path(folder, "index")
            command.set_persistent_git_options(c=["core.splitIndex=false", "core.fsmonitor=false"])
            command.update_environment(
                GIT_INDEX_FILE=str(index),
                GIT_OBJECT_DIRECTORY=str(self.objects),
                GIT_ALTERNATE_OBJECT_DIRECTORIES=str(self.history.git_path("objects")),
                GIT_OPTIONAL_LOCKS="0",
                GIT_TERMINAL_PROMPT="0",
                **_SIGNATURE,
            )
            yield command, index

    def _commit(self, command: git.Git, base: Revision, name: str) -> Revision:
        """Its label ends in a digest of the change, so two versions of a patch are never taken for reruns."""
        tree = command.write_tree("--missing-ok")
        commit = command.commit_tree(tree, "--no-gpg-sign", "-p", base.key, "-m", "variant")
        paths = tuple(path for path in command.diff_tree("-r", "--name-only", "-z", base.key, tree).split("\0") if path)
        label = f"{name}-{tree[:6]}"
        build = replace(base.build, label=label, pull_request=None)
        self.history.known[commit] = Revision(key=commit, build=build, title=label, parents=(base.key,), paths=paths)
        return self.history.known[commit]
