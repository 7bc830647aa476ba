"""The cache of builds: one folder an entry. The least recently used go when all together pass a size."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from ...data.config import cache_path
from ...data.model.record import Record, digest
from ..machine.system import build_folder

T = TypeVar("T")

_ENTRY_FILE = "entry.json"


class Entry(Record, frozen=True):
    size: int
    facts: dict[str, str]


def folder_for(*key: object) -> Path:
    return _root() / digest(key)


def _root() -> Path:
    return build_folder(cache_path()) / "builds"


def read_entry(folder: Path) -> Entry | None:
    """None unless the folder was finished."""
    return read_json(folder / _ENTRY_FILE, Entry)


def read_json(path: Path, shape: type[T]) -> T | None:
    """None if the file is missing, or if a job was killed while it wrote it."""
    with suppress(FileNotFoundError, msgspec.DecodeError):
        return msgspec.json.decode(path.read_bytes(), type=shape)
    return None


def mark_used(folder: Path) -> None:
    with suppress(FileNotFoundError):
        os.utime(folder / _ENTRY_FILE)


def finish(folder: Path, facts: dict[str, str]) -> None:
    size = sum(Path(top, name).lstat().st_size for top, _, names in os.walk(folder) for name in names)
    (folder / _ENTRY_FILE).write_bytes(msgspec.json.encode(Entry(size, facts)))


def discard(folder: Path) -> None:
    (folder / _ENTRY_FILE).unlink(missing_ok=True)  # first, so that half a folder never counts as one
    shutil.rmtree(folder, ignore_errors=True)


def trim(limit: float, *in_use: Path) -> None:
    entries = sorted(_root().glob(f"*/{_ENTRY_FILE}"), key=lambda path: path.stat().st_mtime_ns)
    sizes = {path.parent: entry.size for path in entries if (entry := read_entry(path.parent))}
    excess = sum(sizes.values()) - limit
    for folder, size in sizes.items():
        if excess > 0 and folder not in in_use:
            discard(folder)
            excess -= size
