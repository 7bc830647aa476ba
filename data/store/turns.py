"""A lock that threads and processes take in turn."""

import threading
from pathlib import Path

from filelock import FileLock, Timeout

_POLL_SECONDS = 0.002
_FOR_EVER = 1e9


class Turns:
    """The system frees it when its holder dies. Any thread may give it back.

    The threads that share this object queue first, so they make one contender. That one waits for the lock while
    holding the turnstile, so a busy holder cannot take the lock straight back.
    """

    def __init__(self, path: Path | str) -> None:
        self._threads = threading.Lock()
        # Whoever makes the files first, root included, must not shut out the others who may write the store.
        self._turnstile = FileLock(f"{path}.turnstile", mode=0o666, thread_local=False)
        self._lock = FileLock(f"{path}.lock", mode=0o666, thread_local=False)

    def take(self) -> None:
        self._threads.acquire()
        try:
            with self._turnstile.acquire(poll_interval=_POLL_SECONDS):
                # With no timeout, filelock refuses to wait for a lock that this thread took, though another frees it.
                self._lock.acquire(timeout=_FOR_EVER, poll_interval=_POLL_SECONDS)
        except BaseException:
            self._threads.release()
            raise

    def give_back(self) -> None:
        self._lock.release()
        self._threads.release()

    def is_wanted(self) -> bool:
        """Whether another contender is waiting. It is for the holder to ask."""
        try:
            with self._turnstile.acquire(blocking=False):
                return False
        except Timeout:
            return True
