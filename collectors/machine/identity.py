"""Which of several identical boxes this is. Nothing that could identify a box elsewhere ever leaves it.

An installation draws a random tag, and its machine is named by its hardware and that tag. Two kinds go by the
hardware's name alone: a box that already has results under it, and a runner that is thrown away after each job. Their
runs carry the tag beside the name, so that a store which hears of two can still tell them apart (data/store/twins.py).
"""

import os
import secrets
from collections.abc import Callable
from pathlib import Path

import msgspec
from filelock import FileLock
from platformdirs import user_data_path

from ...data.model.hardware import Fingerprint
from ...data.model.record import Record, digest, to_json
from . import system
from .fingerprint import hardware_name

_CI_SERVICES = ("GITHUB_ACTIONS", "GITLAB_CI", "BUILDKITE", "CIRCLECI", "TF_BUILD", "CODEBUILD_BUILD_ID")
_NVIDIA = 0x10DE  # other drivers make a card's UUID from its slot, which identical boxes share


class Identity(Record, frozen=True, kw_only=True):
    hardware: str
    tag: str | None  # None for a pool of runners
    is_tagged: bool  # whether the tag is part of the name
    host: dict[str, list[str]]  # digests of the system's own ids, by kind

    @property
    def full_name(self) -> str:
        return f"{self.hardware}-{self.tag}" if self.tag else self.hardware

    @property
    def name(self) -> str:
        return self.full_name if self.is_tagged else self.hardware

    def fits(self, host: dict[str, list[str]]) -> bool:
        """An id that cannot be read today, or one network card more, makes no other box."""
        return all(set(ids) & set(host[kind]) for kind, ids in self.host.items() if kind in host)


def identify_machine(fingerprint: Fingerprint, has_results: Callable[[str], bool]) -> Identity:
    """Decided once, and kept in the user's data folder. That can be shared or cloned, so each box has its own file."""
    folder, hardware = user_data_path("vkwatch", appauthor=False) / "machines", hardware_name(fingerprint)
    host = {kind: sorted(map(digest, ids)) for kind, ids in system.host_ids().items() if ids}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock"):
            twins = [msgspec.json.decode(file.read_bytes(), type=Identity) for file in folder.glob(f"{hardware}*.json")]
            if fitting := [twin for twin in twins if twin.fits(host)]:
                return min(fitting, key=lambda twin: twin.full_name)
            if _is_thrown_away(fingerprint, folder):
                identity = _of_the_host(fingerprint, host)
            else:
                carries_on = all(twin.is_tagged for twin in twins) and has_results(hardware)
                identity = Identity(hardware=hardware, tag=secrets.token_hex(3), is_tagged=not carries_on, host=host)
            (folder / "new").write_text(to_json(identity))
            (folder / "new").replace(folder / f"{identity.full_name}.json")
            return identity
    except OSError:  # a home folder that cannot be written keeps no tag either
        return _of_the_host(fingerprint, host)


def _is_thrown_away(fingerprint: Fingerprint, folder: Path) -> bool:
    """A CI job is, and so is a container that borrows its host's GPU, unless the folder is on a volume."""
    has_gpu = any(gpu.kind != "cpu" for gpu in fingerprint.gpus)
    return _is_ci_job() or (has_gpu and system.ends_with_the_container(folder))


def _is_ci_job() -> bool:
    return any(os.environ.get(name) for name in _CI_SERVICES)


def _of_the_host(fingerprint: Fingerprint, host: dict[str, list[str]]) -> Identity:
    """The same at every start. A CI service hands out another virtual machine each time, so those count as one."""
    cards = sorted({gpu.serial for gpu in fingerprint.gpus if gpu.serial and gpu.vendor_id == _NVIDIA})
    lasting = host.get("firmware") or cards or host.get("system")
    is_pooled = _is_ci_job() and not system.is_bare_metal()
    tag = digest(lasting)[:6] if lasting and not is_pooled else None
    return Identity(hardware=hardware_name(fingerprint), tag=tag, is_tagged=False, host=host)
