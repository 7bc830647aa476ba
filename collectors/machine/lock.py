"""One job at a time measures or builds on a machine, whoever runs it and whichever store it uses."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from .system import SHARED_FOLDER


@contextmanager
def machine_lock(say: Callable[[str], None]) -> Iterator[None]:
    """A thread may take it again. The system frees it when its holder dies."""
    path = os.environ.get("VKWATCH_LOCK") or SHARED_FOLDER / "vkwatch-machine.lock"
    lock = FileLock(path, mode=0o666, is_singleton=True)
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        say("Waiting for another vkwatch job to finish with this machine.")
        held = lock.acquire(poll_interval=0.2)
    with held:
        yield
