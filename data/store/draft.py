"""Write at length without stalling readers: write to a copy of the store, which then takes its place.

Readers keep the store as it was. A writer has to wait, or the copy would undo its work, so the copy takes the store's
place as soon as one asks, and the long write goes on in a new copy.
"""

import shutil
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ..files import copy_rights, flush, move
from .database import Connection, Store, StoreError

_POLL_SECONDS = 0.05


@contextmanager
def drafting(store: Store) -> Iterator[Store]:
    """A Store to use in place of `store`. What it has committed is in `store` once the block ends, even by an error."""
    with store.transaction():
        pass  # a store that cannot be written fails here
    draft, done = _Draft(store), threading.Event()

    def give_way() -> None:
        while not done.wait(_POLL_SECONDS):
            draft.publish(only_if_wanted=True)

    with _only_long_write(store), ThreadPoolExecutor(1) as watcher:
        watching = watcher.submit(give_way)
        try:
            yield draft
        finally:
            done.set()
            draft.publish()
        watching.result()


def is_being_filled(store: Store) -> bool:
    """Whether a long write is under way, so that anything worked out from the store now would soon be outdated."""
    with store.locked():  # or two who ask at once would take each other for the writer
        lock = _only_long_write(store)
        if store.is_read_only() or not Path(lock.lock_file).exists():
            return False
        try:
            with lock.acquire(blocking=False):
                return False
        except Timeout:
            return True


def _only_long_write(store: Store) -> FileLock:
    return FileLock(f"{store.path}.filling.lock", mode=0o666)


class _Draft(Store):
    def __init__(self, store: Store) -> None:
        super().__init__(store.draft_path)
        self._store, self._drafting = store, store.draft_turns()
        self._in_use = threading.RLock()
        self._copied_at: str | None = None  # the store's stamp, while there is a copy
        self._in_place = False

    @contextmanager
    def session(self) -> Iterator[Connection]:
        with self._in_use:
            self.publish(only_if_wanted=True)
            if self._copied_at is None and not self._in_place:
                self._copy()
            with self._store.session() if self._in_place else super().session() as connection:
                yield connection

    @contextmanager
    def transaction(self, derived: bool = False) -> Iterator[Connection]:
        with self.session(), (self._store if self._in_place else super()).transaction(derived) as connection:
            yield connection

    def _copy(self) -> None:
        """Where there is no room for a copy, or no right to make a true one, the writes go to the store itself."""
        store = self._store
        self._drafting.take()
        try:
            store.remove_draft()
            with store.locked():
                store.checkpoint()
                self.path.touch(mode=0o600)  # from now on, writers wait
                stamp = store.stamp()
            if shutil.disk_usage(self.path).free > 2 * store.path.stat().st_size:
                copy_rights(store.path, self.path)
                store.copy_to(self.path)
                flush(self.path)
                self._copied_at = stamp
        except OSError:
            pass
        finally:
            if self._copied_at is None:
                self._in_place = True
                self._discard()

    def publish(self, only_if_wanted: bool = False) -> None:
        with self._in_use:
            if self._copied_at is None or self._visit.connection is not None:
                return
            if only_if_wanted and not self._drafting.is_wanted():
                return
            try:
                Store(self.path).checkpoint()
                with self._store.locked():
                    if self._store.stamp() != self._copied_at:
                        raise StoreError(f"Another program wrote to {self._store.path} meanwhile. Run this again.")
                    move(self.path, self._store.path)
            finally:
                self._discard()

    def _discard(self) -> None:
        self._copied_at = None
        try:
            self._store.remove_draft()
        finally:
            self._drafting.give_back()
