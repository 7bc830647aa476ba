"""One job at a time measures or builds on a machine, whoever runs it and whichever store it uses."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

from .system import SHARED_FOLDER, try_to_lock

_held: ContextVar[Path | None] = ContextVar("held", default=None)


@contextmanager
def machine_lock(say: Callable[[str], None]) -> Iterator[None]:
    """A thread may take it again. The system frees it when its holder dies."""
    path = Path(os.environ.get("VKWATCH_LOCK") or SHARED_FOLDER / "vkwatch-machine.lock")
    if _held.get() == path:
        yield
        return
    with _open_shared(path) as file:
        if not try_to_lock(file):
            say("Waiting for another vkwatch job to finish with this machine.")
            while not try_to_lock(file):
                time.sleep(0.2)
        before = _held.set(path)
        try:
            yield
        finally:
            _held.reset(before)


def _open_shared(path: Path) -> BinaryIO:
    """Only for reading, which is all that a lock needs, and all that is allowed with another user's file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        path.touch(exist_ok=False)
        path.chmod(0o666)  # whatever the umask
    return path.open("rb")
