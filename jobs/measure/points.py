"""A point to measure, and this machine's memory of the points that it has measured.

That memory holds paths and commands, so it stays in the cache: nothing that arrives in a bundle is ever run.
"""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from ...collectors.benchmarks.workload import Workload
from ...collectors.builds.releases import stamp_of
from ...collectors.builds.source import BuildSource, Origin, Revision
from ...data.config import cache_path
from ...data.model.hardware import Gpu
from ...data.model.record import Record, digest
from ...data.model.runs import Build, Policy


@dataclass(frozen=True, kw_only=True)
class Point:
    """All that one process depends on. `dataclasses.replace` moves it to another revision or policy."""

    workload: Workload
    source: BuildSource
    revision: Revision
    policy: Policy
    gpu: Gpu | None
    machine: str | None = None  # the name that it was measured under before


class Remembered(Record, frozen=True, kw_only=True):
    workload: Workload
    origin: Origin
    revision: str
    build: Build
    policy: Policy
    gpu: tuple[str | None, str | None] | None  # its id and driver
    machine: str
    hardware: str  # a home folder, and so the cache, can be shared between machines
    stamp: str = ""  # of ready-made binaries

    def is_still_there(self) -> bool:
        """Whether running it again would run the same code. Only a commit or unchanged binaries promise that."""
        return bool(self.origin.repo or (self.stamp and self.stamp == stamp_of(Path(self.revision))))


def remembered(point: Point, machine: str, hardware: str) -> Remembered:
    return Remembered(
        workload=point.workload, origin=point.source.origin, revision=point.revision.key, build=point.revision.build,
        policy=point.policy, gpu=point.gpu and (point.gpu.id, point.gpu.driver), machine=machine, hardware=hardware,
        stamp=stamp_of(Path(point.revision.key)) if point.source.origin.bin else "",
    )  # fmt: skip


def save_point(memory: Remembered) -> str:
    name = digest(memory)
    _file(name).parent.mkdir(parents=True, exist_ok=True)
    _file(name).write_bytes(msgspec.json.encode(memory))
    return name


def load_point(name: str) -> Remembered | None:
    with suppress(FileNotFoundError, msgspec.DecodeError):
        return msgspec.json.decode(_file(name).read_bytes(), type=Remembered) if re.fullmatch(r"\w{24}", name) else None
    return None


def _file(name: str) -> Path:
    return cache_path() / "points" / f"{name}.json"
