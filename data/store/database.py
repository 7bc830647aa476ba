"""The DuckDB file: who may open it when, and its schema's version."""

import errno
import os
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import duckdb
from filelock import FileLock
from platformdirs import user_data_path

from ..errors import VkwatchError
from ..model.record import to_json

Connection = duckdb.DuckDBPyConnection

NOW = "make_timestamp(epoch_us(now()))"  # in UTC, as every stored time is

_POLL_SECONDS = 0.002
_OUTSIDER_SECONDS = 10  # how long to wait for a program that holds the file without our lock
_SETTINGS: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
_MIGRATIONS = Path(__file__).with_name("migrations")


class StoreError(VkwatchError):
    """The store cannot be opened or written; nothing is wrong with the request."""


class DiskFull(StoreError):
    """There is no room to write the store."""


class _Access:
    """This process's hold on one file.

    DuckDB lets one process at a time open it. The threads of a process queue first, so each process has one
    contender. That one waits for `file` while holding `turnstile`, so a busy holder cannot take it straight back.
    """

    def __init__(self, path: Path) -> None:
        self.threads = threading.RLock()
        self.turnstile = FileLock(f"{path}.turnstile", thread_local=False)
        self.file = FileLock(f"{path}.lock", thread_local=False)
        self.connection: Connection | None = None
        self.in_transaction = False


_accesses: dict[Path, _Access] = {}


class Store:
    """A handle, cheap to make and safe to share between threads. The file is open only inside `session`."""

    def __init__(self, path: Path | str | None = None) -> None:
        default = os.environ.get("VKWATCH_DB") or user_data_path("vkwatch", appauthor=False) / "vkwatch.duckdb"
        self.path = Path(path or default).expanduser().resolve()
        self._access = _accesses.setdefault(self.path, _Access(self.path))

    @contextmanager
    def session(self) -> Iterator[Connection]:
        """Hold the file, and keep every other process out. Nested sessions share one connection."""
        access = self._access
        with access.threads:
            if access.connection is not None:
                yield access.connection
                return
            try:
                with self.locked(), self._connect() as access.connection:
                    self._migrate(access.connection)
                    yield access.connection
            except (duckdb.IOException, duckdb.TransactionException, duckdb.FatalException) as error:
                raise self._unusable(error) from error
            finally:
                access.connection = None

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        """A session whose writes are on disk together at its end, or not at all. Nested ones join it."""
        access = self._access
        with self.session() as connection:
            if access.in_transaction:
                yield connection
                return
            connection.begin()
            access.in_transaction = True
            try:
                yield connection
            except BaseException:
                connection.rollback()
                raise
            else:
                connection.commit()
            finally:
                access.in_transaction = False

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep everyone else out without opening the file."""
        access = self._access
        with access.threads:
            try:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                if access.file.is_locked:
                    access.file.acquire()
                else:
                    with access.turnstile.acquire(poll_interval=_POLL_SECONDS):
                        access.file.acquire(poll_interval=_POLL_SECONDS)
            except OSError as error:
                raise self._unusable(error) from error
            try:
                yield
            finally:
                access.file.release()

    def _unusable(self, error: Exception) -> StoreError:
        """DuckDB passes on the system's words for a full disk, but not its error number."""
        kind = DiskFull if os.strerror(errno.ENOSPC) in str(error) else StoreError
        return kind(f"Cannot use the store {self.path}: {error}")

    def _connect(self) -> Connection:
        """DuckDB has no error type for a file that is in use, so its message has to tell."""
        deadline = time.monotonic() + _OUTSIDER_SECONDS
        while True:
            try:
                return duckdb.connect(self.path, config=_SETTINGS)
            except duckdb.IOException as error:
                if "lock" not in str(error).replace(str(self.path), "") or time.monotonic() > deadline:
                    raise
                time.sleep(0.05)

    def _migrate(self, connection: Connection) -> None:
        known = sorted(script.name for script in _MIGRATIONS.glob("*.sql"))
        try:
            applied = {name for (name,) in connection.execute("SELECT name FROM migrations").fetchall()}
        except duckdb.CatalogException:
            applied = set()
        if applied - set(known):
            raise StoreError(f"{self.path} was written by a newer vkwatch. Upgrade to open it.")
        for name in known:
            if name not in applied:
                with self.transaction():
                    connection.execute("CREATE TABLE IF NOT EXISTS migrations (name VARCHAR)")
                    connection.execute((_MIGRATIONS / name).read_text(encoding="utf-8"))
                    connection.execute("INSERT INTO migrations VALUES (?)", [name])


def naive_utc(time: datetime) -> datetime:
    """A time as the store keeps it."""
    return time.astimezone(UTC).replace(tzinfo=None)


def fetch_dicts(cursor: Connection) -> list[dict[str, Any]]:
    names = [column[0] for column in cursor.description]
    return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]


def stage(connection: Connection, name: str, columns: Mapping[str, str], rows: Sequence[object]) -> None:
    """Put dicts or records in a temporary table.

    They travel as one JSON value: `executemany` is far slower, and Arrow takes half a second to import.
    """
    connection.execute(
        f"CREATE OR REPLACE TEMP TABLE {name} AS SELECT unnest(row) FROM (SELECT unnest(from_json(?, ?)) AS row)",
        [to_json(rows), to_json([columns])],
    )
