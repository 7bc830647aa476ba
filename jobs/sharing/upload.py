"""Send runs to a server through an outbox on disk, so that none is lost while the server is away."""

import hashlib
import io
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ...data.bundle import SUFFIX, bundle_bytes, read_bundle
from ...data.errors import VkwatchError
from ...data.files import replacing
from ...data.model.record import Record, digest
from ...data.model.runs import Run
from ...data.store.database import Store
from .http import Refused
from .remote import Remote

_MEASUREMENTS_PER_BUNDLE = 10_000


class Receipt(Record, frozen=True):
    runs: int
    new_runs: int


@dataclass
class Uploaded:
    runs: int = 0
    new_runs: int = 0
    waiting: int = 0  # bundles still in the outbox
    problems: list[str] = field(default_factory=list)


def outbox(store: Store, remote: Remote) -> Path:
    """The folder of unsent bundles. Each server has its own, so that runs never go to the wrong one."""
    return Path(f"{store.path}.outbox", digest(remote.url)[:12])


def upload(store: Store, remote: Remote, runs: Iterable[Run]) -> Uploaded:
    """Send these runs, and whatever earlier tries left behind."""
    folder, result = outbox(store, remote), Uploaded()
    folder.mkdir(parents=True, exist_ok=True)
    for batch in _batches(runs):
        _enqueue(folder, batch)
    queue = sorted(folder.glob(f"*{SUFFIX}"))
    try:
        if queue and not remote.token:
            raise VkwatchError("Set $VKWATCH_TOKEN to a token from `vkwatch token create NAME` on the server.")
        while queue:
            with suppress(FileNotFoundError):  # another upload has sent it meanwhile
                queue += _send(remote, queue.pop(), result)
    except VkwatchError as error:
        result.problems.append(str(error))
    result.waiting = len(list(folder.glob(f"*{SUFFIX}")))
    return result


def _send(remote: Remote, path: Path, result: Uploaded) -> list[Path]:
    """Send one bundle. Returns its halves if it was too large."""
    body, halves = path.read_bytes(), []
    try:
        receipt = remote.request("POST", "/upload", Receipt, content=body, headers={"Content-Type": "application/gzip"})
        result.runs += receipt.runs
        result.new_runs += receipt.new_runs
    except Refused as error:
        if error.status not in (400, 403, 413):
            raise
        if error.status != 413 or len(runs := list(read_bundle(io.BytesIO(body)))) < 2:
            result.problems.append(f"{path}: {error}")  # it stays, and does not hold up the rest
            return []
        middle = len(runs) // 2
        halves = [_enqueue(path.parent, half) for half in (runs[:middle], runs[middle:])]
    path.unlink(missing_ok=True)
    return halves


def _enqueue(folder: Path, runs: list[Run]) -> Path:
    body = bundle_bytes(runs)
    path = folder / f"{hashlib.sha256(body).hexdigest()[:16]}{SUFFIX}"
    write_whole(path, body)
    return path


def write_whole(path: Path, content: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content)


def _batches(runs: Iterable[Run]) -> Iterator[list[Run]]:
    batch: list[Run] = []
    size = 0
    for run in runs:
        batch.append(run)
        size += len(run.measurements)
        if size >= _MEASUREMENTS_PER_BUNDLE:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
