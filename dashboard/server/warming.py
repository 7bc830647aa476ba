"""Analyse new uploads in the background, so that the first page opened after them is as quick as the rest."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ...collectors.machine.lock import machine_lock
from ...data.store.database import Store

QUIET_SECONDS = 10.0  # uploads come in bursts


class _Measuring(Exception):
    """A job has the machine, and work here would spoil its figures."""


@contextmanager
def kept_warm(store: Store) -> Iterator[None]:
    stopping = threading.Event()
    thread = threading.Thread(target=_watch, args=(store, stopping), name="warming")
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()


def _watch(store: Store, stopping: threading.Event) -> None:
    modified = warmed = None
    while not stopping.wait(QUIET_SECONDS):
        try:
            earlier, modified = modified, store.path.stat().st_mtime_ns
            if modified == earlier and modified != warmed:
                with suppress(_Measuring), machine_lock(_give_way):
                    from ..components.grid import grid_rows  # the server starts sooner without these
                    from ..components.snapshot import take_snapshot

                    warmed, snapshot = modified, take_snapshot(store)
                    snapshot.changes()
                    grid_rows(snapshot, None)
        except Exception:  # a page will meet the same fault, and say so
            logging.getLogger(__name__).exception("Background analysis failed")


def _give_way(_: str) -> None:
    raise _Measuring
