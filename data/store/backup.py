"""Copy the store, and put a copy back, while other processes use it."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from ..errors import VkwatchError
from .database import Store, StoreError


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A path to write, which takes the target's place only once it is whole and on disk."""
    if not target.parent.is_dir():
        raise VkwatchError(f"There is no folder {target.parent} to write {target.name} in.")
    with TemporaryDirectory(dir=target.parent, prefix=".vkwatch-") as folder:
        draft = Path(folder, target.name)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(target)


def back_up(store: Store, target: Path) -> None:
    if not store.path.exists():
        raise VkwatchError(f"There is no store at {store.path} to back up.")
    if target.resolve() == store.path:
        raise VkwatchError("That is the store itself. Choose another name for the backup.")
    with replacing(target) as draft, store.locked():
        with store.session() as connection:
            connection.execute("CHECKPOINT")  # the log of a killed process goes into the file
        shutil.copyfile(store.path, draft)


def restore(store: Store, backup: Path) -> Path | None:
    """Replace the store with a backup. The old store is kept, and its new path returned."""
    with store.locked(), replacing(store.path) as draft:
        shutil.copyfile(backup, draft)
        try:
            with duckdb.connect(draft, read_only=True) as connection:
                connection.execute("SELECT name FROM migrations")
            with Store(draft).session():  # refuses a newer one, and migrates an older one
                pass
        except (duckdb.Error, StoreError) as error:
            raise VkwatchError(f"{backup} is not a backup that this vkwatch can open: {error}") from error
        if not store.path.exists():
            return None
        kept = store.path.with_name(f"{store.path.name}.before-{datetime.now(UTC):%Y%m%dT%H%M%S.%f}")
        shutil.copyfile(store.path, kept)
        # The old store's log must not be replayed onto the backup.
        if (log := Path(f"{store.path}.wal")).exists():
            log.replace(f"{kept}.wal")
        return kept
