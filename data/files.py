"""Files that are written whole or not at all, and a folder for what need not last."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from .errors import VkwatchError


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A path to write, which takes the target's place only once it is whole and on disk."""
    if not target.parent.is_dir():
        raise VkwatchError(f"There is no folder {target.parent} to write {target.name} in.")
    with TemporaryDirectory(dir=target.parent, prefix=".vkwatch-") as folder:
        draft = Path(folder, target.name)
        yield draft
        flush(draft)
        move(draft, target)


def flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def move(path: Path, target: Path) -> None:
    """Rename a file, so that a power cut cannot undo it."""
    path.replace(target)
    with suppress(OSError):  # Windows, and some file systems, cannot flush a folder
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def copy_rights(original: Path, copy: Path) -> None:
    """Give a copy the original's mode and owner, so that a command run by root leaves it usable by the server."""
    shutil.copymode(original, copy)
    wanted, now = original.stat(), copy.stat()
    if (wanted.st_uid, wanted.st_gid) != (now.st_uid, now.st_gid):
        shutil.chown(copy, wanted.st_uid, wanted.st_gid)


def scratch_folder() -> Path:
    """This process's own, removed when it ends."""
    return Path(_scratch().name)


@cache
def _scratch() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="vkwatch-", ignore_cleanup_errors=True)
