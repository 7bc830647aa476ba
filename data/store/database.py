"""The DuckDB file: who may open it when, and its schema's version."""

import errno
import os
import re
import shutil
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import duckdb
from platformdirs import user_data_path

from ..errors import VkwatchError
from ..files import scratch_folder
from ..model.record import digest, to_json
from .turns import Turns

Connection = duckdb.DuckDBPyConnection

NOW = "make_timestamp(epoch_us(now()))"  # in UTC, as every stored time is

_OUTSIDER_SECONDS = 10  # how long to wait for a program that holds the file without our lock
# DuckDB has no error type for a file that is in use. These are its words on POSIX, Windows and Wine.
_IN_USE = re.compile(r"\block\b|already open|another process|Sharing violation")
_SETTINGS: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
_MIGRATIONS = Path(__file__).with_name("migrations")


class StoreError(VkwatchError):
    """The store cannot be opened or written; nothing is wrong with the request."""


class DiskFull(StoreError):
    """There is no room to write the store."""


class _Visit(threading.local):
    """What the current thread holds of one file."""

    turns: Turns | None = None
    connection: Connection | None = None
    in_transaction = False


_visits: dict[Path, _Visit] = {}
_turns: dict[Path, Turns] = {}
_idle: dict[Path, Connection] = {}  # the DuckDB engine that was used last, with no file attached


@contextmanager
def interruptible() -> Iterator[None]:
    """DuckDB reports Ctrl-C during a query as an error, which nothing but its words tells from a fault."""
    try:
        yield
    except RuntimeError as error:
        if str(error) == "Query interrupted":
            raise KeyboardInterrupt from None
        raise


@contextmanager
def _connected(workplace: Path) -> Iterator[Connection]:
    """Starting an engine takes longer than most queries, so the next session takes this one over if all went well."""
    engine = _idle.pop(workplace, None) or duckdb.connect(config=_SETTINGS | {"temp_directory": f"{workplace}.tmp"})
    is_reusable = False
    try:
        with engine.cursor() as connection:  # its temporary tables end with it
            yield connection
        with suppress(duckdb.Error):  # what was committed is in the log, even if that cannot be moved into the file
            engine.execute("DETACH DATABASE IF EXISTS store; RESET memory_limit")
            is_reusable = True
    finally:
        if is_reusable:
            _idle.clear()
            _idle[workplace] = engine
        else:
            engine.close()


class Store:
    """A handle, cheap to make and safe to share between threads.

    DuckDB lets one process at a time open the file, so it is open only inside `session`. A long write goes to a
    draft (see draft.py), which keeps writers waiting but not readers.
    """

    def __init__(self, path: Path | str | None = None) -> None:
        default = os.environ.get("VKWATCH_DB") or user_data_path("vkwatch", appauthor=False) / "vkwatch.duckdb"
        self.path = Path(path or default).expanduser().resolve()
        self.log_path = Path(f"{self.path}.wal")  # DuckDB's; it outlasts a session only if that was killed
        self.draft_path = Path(f"{self.path}.draft")
        self._visit = _visits.setdefault(self.path, _Visit())

    @contextmanager
    def session(self) -> Iterator[Connection]:
        """Hold the file, and keep everyone else out. Nested sessions share one connection. Write in `transaction`."""
        visit = self._visit
        if visit.connection is not None:
            yield visit.connection
            return
        try:
            # The file is attached, not opened, so that the connection can outlast a move to another file.
            with interruptible(), self.locked(), _connected(self._workplace()) as visit.connection:
                self._attach(visit.connection)
                self._migrate(visit.connection)
                yield visit.connection
        except (duckdb.IOException, duckdb.TransactionException, duckdb.FatalException) as error:
            raise self._unusable(error) from error
        finally:
            visit.connection = None

    @contextmanager
    def transaction(self, derived: bool = False) -> Iterator[Connection]:
        """A session whose writes are on disk together at its end, or not at all. Nested ones join it.

        What is `derived` can be worked out again, so where the store is read-only it goes to a private copy.
        """
        visit = self._visit
        with self.session() as connection:
            if visit.in_transaction:
                yield connection
                return
            if self.is_read_only():
                if not derived:
                    raise self._unusable("it is read-only")
                self._move_to_private_copy(connection)
            elif self.draft_path.exists():
                connection.execute("USE memory; DETACH store")
                self.wait_for_draft()
                self._attach(connection)
            connection.begin()
            visit.in_transaction = True
            try:
                yield connection
            except BaseException:
                connection.rollback()
                raise
            else:
                connection.commit()
            finally:
                visit.in_transaction = False

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep everyone else out without opening the file."""
        if self._visit.turns:
            yield
            return
        self._take_turn()
        try:
            yield
        finally:
            self._end_turn()

    def wait_for_draft(self) -> None:
        """Inside `locked`, with the file closed: let a draft take the store's place first, or it would undo a write."""
        self._end_turn()
        drafting = self.draft_turns()
        drafting.take()
        try:
            self.remove_draft()  # if one is still here, its writer was killed
            self._take_turn()
        finally:
            drafting.give_back()

    def draft_turns(self) -> Turns:
        """Held by whoever has a draft. Each caller gets its own, so that threads see each other wait."""
        return Turns(f"{self.path}.drafting")

    def remove_draft(self) -> None:
        for path in (Path(f"{self.draft_path}.wal"), self.draft_path):
            path.unlink(missing_ok=True)

    def is_read_only(self) -> bool:
        return self.path.exists() and not (os.access(self.path, os.W_OK) and os.access(self.path.parent, os.W_OK))

    def stamp(self) -> str:
        """Differs whenever the file or its log has been written."""
        states = []
        for path in (self.path, self.log_path):
            with suppress(FileNotFoundError):  # the log comes and goes
                states.append(path.stat())
        return digest([(state.st_mtime_ns, state.st_size) for state in states])

    def checkpoint(self) -> None:
        """Move the log into the file, so that the file alone is the store."""
        with self.session() as connection:
            connection.execute("CHECKPOINT")

    def copy_to(self, target: Path) -> None:
        """The file and its log. Nobody may be writing them."""
        if self.log_path.exists():
            shutil.copyfile(self.log_path, f"{target}.wal")
        shutil.copyfile(self.path, target)

    def _take_turn(self) -> None:
        try:
            place = self._workplace()
            place.parent.mkdir(parents=True, exist_ok=True)
            turns = _turns.setdefault(place, Turns(place))
            turns.take()
        except OSError as error:
            raise self._unusable(error) from error
        self._visit.turns = turns

    def _end_turn(self) -> None:
        turns, self._visit.turns = self._visit.turns, None
        if turns:
            turns.give_back()

    def _workplace(self) -> Path:
        """The path that locks and temporary files are named after."""
        return scratch_folder() / digest(str(self.path)) / "store" if self.is_read_only() else self.path

    def _private_copy(self) -> Path:
        return self._workplace().with_name(f"{self.stamp()}.duckdb")

    def _move_to_private_copy(self, connection: Connection) -> None:
        if not (copy := self._private_copy()).exists():
            for outdated in copy.parent.glob("*.duckdb*"):
                outdated.unlink()
            try:
                self.copy_to(copy)  # while it is attached, so that DuckDB keeps writers out
            except OSError as error:
                copy.unlink(missing_ok=True)
                raise self._unusable(error) from error
            connection.execute("USE memory; DETACH store")
            self._attach(connection)

    def _attach(self, connection: Connection) -> None:
        path, options = self.path, "TYPE duckdb"
        if self.is_read_only():
            if self._private_copy().exists():
                path = self._private_copy()
            else:
                options += ", READ_ONLY"
        deadline = time.monotonic() + _OUTSIDER_SECONDS
        while True:
            try:
                connection.execute(f"ATTACH {quoted(path)} AS store ({options}); USE store")
                return
            except duckdb.IOException as error:
                if not _IN_USE.search(str(error).replace(str(path), "")) or time.monotonic() > deadline:
                    raise
                time.sleep(0.05)

    def _unusable(self, error: Exception | str) -> StoreError:
        """DuckDB passes on the system's words for a full disk, but not its error number."""
        kind = DiskFull if os.strerror(errno.ENOSPC) in str(error) else StoreError
        return kind(f"Cannot use the store {self.path}: {error}")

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
                with self.transaction(derived=True):
                    connection.execute("CREATE TABLE IF NOT EXISTS migrations (name VARCHAR)")
                    # Another process may have applied it while this one waited for a draft.
                    if not connection.execute("FROM migrations WHERE name = ?", [name]).fetchall():
                        connection.execute((_MIGRATIONS / name).read_text(encoding="utf-8"))
                        connection.execute("INSERT INTO migrations VALUES (?)", [name])


def quoted(path: Path | str) -> str:
    """A path as an SQL literal, for the statements that take no parameters."""
    return "'{}'".format(str(path).replace("'", "''"))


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
