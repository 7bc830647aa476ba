"""Our own checkout. It borrows the user's objects, as `git clone --shared` does, and is as shallow and sparse."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

import git

from ...data.errors import VkwatchError
from .history import History

_SUBMODULE_MODE = "160000"
_COPIED_SETTINGS = r"^(core\.sparsecheckout(cone)?|remote\..*\.(url|promisor|partialclonefilter))$"


def check_out(history: History, commit: str, tree: Path, more_objects: Sequence[Path] = ()) -> None:
    """Only files that differ are written, and untracked ones stay, so that the next build is incremental."""
    own = _shared_clone(history, tree, more_objects)
    own.update_index("-q", "--refresh", with_exceptions=False)  # or a tree that was copied is written all over again
    own.checkout("--force", "--quiet", "--detach", commit)
    # Python trusts bytecode whose source has the same size and second, which two quick checkouts can give.
    own.clean("-fdxq", "--", ":(glob)**/__pycache__/**")
    if (tree / ".gitmodules").exists():
        for entry in own.ls_files("--stage", "-z").split("\0"):
            facts, _, path = entry.partition("\t")
            # One that the user never fetched is one that their build does without.
            if facts.startswith(_SUBMODULE_MODE) and (history.root / path / ".git").exists():
                submodule, wanted = History(history.root / path), facts.split()[1]
                if not submodule.commit_of(wanted):
                    raise VkwatchError(f"The submodule {submodule.root} lacks commit {wanted}. Fetch it there.")
                check_out(submodule, wanted, tree / path)


def _shared_clone(history: History, tree: Path, more_objects: Sequence[Path]) -> git.Git:
    home, own = tree / ".git", git.Git(tree)
    own.update_environment(GIT_TERMINAL_PROMPT="0", GIT_DIR=str(home), GIT_WORK_TREE=str(tree))
    own.set_persistent_git_options(c=[f"core.hooksPath={os.devnull}", "core.fsmonitor=false", "gc.auto=0"])
    if not (home / "info").exists():
        tree.mkdir(parents=True, exist_ok=True)
        git.Git(tree).init("--quiet", "--template=", f"--object-format={history.git.rev_parse('--show-object-format')}")
        (home / "info").mkdir()
    for stale in home.glob("*.lock"):  # left by a job that was killed
        stale.unlink()
    borrowed = (history.git_path("objects"), *more_objects)
    (home / "objects/info/alternates").write_bytes(b"\n".join(map(os.fsencode, borrowed)) + b"\n")
    for name in ("shallow", "info/sparse-checkout"):
        (home / name).unlink(missing_ok=True)
        if (theirs := history.git_path(name)).exists():
            shutil.copyfile(theirs, home / name)
    # Builds take their version from tags.
    tags = history.git.for_each_ref("--format=%(objectname) %(refname)", "refs/tags", stdout_as_string=False)
    (home / "packed-refs").write_bytes(tags + b"\n" if tags else b"")
    for line in history.git.config("--get-regexp", _COPIED_SETTINGS, with_exceptions=False).splitlines():
        own.config("--replace-all", *line.split(" ", 1))
    return own
