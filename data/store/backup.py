"""Copy the store, and put a copy back, while other processes use it."""

import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import duckdb

from ..errors import VkwatchError
from ..files import copy_rights, replacing
from .database import Store, StoreError, interruptible
from .tokens import keep_revoked, revoked_tokens


def back_up(store: Store, target: Path) -> None:
    if not store.path.exists():
        raise VkwatchError(f"There is no store at {store.path} to back up.")
    if target.resolve() == store.path:
        raise VkwatchError("That is the store itself. Choose another name for the backup.")
    with replacing(target) as copy:
        with store.locked():
            with store.session():
                pass  # what is no store fails here
            store.copy_to(copy)
        _check_whole(copy, f"The store {store.path} is damaged, so no backup was written")


def restore(store: Store, backup: Path, say: Callable[[str], None]) -> Path | None:
    """Replace the store with a backup. The old store is kept, and its new path returned."""
    with store.locked():
        store.wait_for_draft()
        with replacing(store.path) as copy:
            Store(backup).copy_to(copy)
            _check_whole(copy, f"{backup} is not a backup that this vkwatch can open, so nothing was restored")
            revoked = []
            try:
                revoked = revoked_tokens(store) if store.path.exists() else []
            except (duckdb.Error, StoreError):
                say("The old store cannot be read, so tokens revoked since the backup work again. Revoke them again.")
            with Store(copy).transaction() as connection:
                keep_revoked(connection, revoked)
                # Open pages know the store by its revisions, so the restored one must not repeat any.
                connection.execute(f"""
                    CREATE OR REPLACE SEQUENCE revisions START {time.time_ns() // 1000};
                    UPDATE series SET revision = nextval('revisions')
                """)
            Store(copy).checkpoint()
            return _set_aside(store, copy) if store.path.exists() else None


def _check_whole(copy: Path, problem: str) -> None:
    """Read every value, since DuckDB checks a block's checksum only when it reads the block."""
    try:
        with interruptible(), duckdb.connect(copy, read_only=True) as connection:
            connection.execute("SELECT name FROM migrations")
            for (table,) in connection.execute("SELECT table_name FROM duckdb_tables()").fetchall():
                connection.execute("SELECT bit_xor(hash(COLUMNS(*))) FROM query_table(?)", [table]).fetchall()
        Store(copy).checkpoint()  # refuses a newer one, and migrates an older one
    except (duckdb.Error, StoreError) as error:
        raise VkwatchError(f"{problem}: {error}") from error


def _set_aside(store: Store, successor: Path) -> Path:
    kept = store.path.with_name(f"{store.path.name}.before-{datetime.now(UTC):%Y%m%dT%H%M%S.%f}")
    store.copy_to(kept)
    store.log_path.unlink(missing_ok=True)  # it must not be replayed onto the backup
    for path in (kept, successor):
        with suppress(PermissionError):
            copy_rights(store.path, path)
    return kept
