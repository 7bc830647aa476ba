"""A point to measure, and the form in which it is saved so that it can be measured again.

A saved point holds paths and commands, so it stays in this machine's cache: nothing from a bundle is ever run.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import structs

from ...collectors.benchmarks import Benchmark, find_benchmark
from ...collectors.benchmarks.workload import Workload
from ...collectors.builds.releases import stamp_of
from ...collectors.builds.source import BuildSource, Origin, Revision
from ...collectors.machine.cache import read_cached, write_cached
from ...data.errors import VkwatchError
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

    @property
    def benchmark(self) -> Benchmark:
        return find_benchmark(self.workload.bench)

    @property
    def needs_building(self) -> bool:
        return self.benchmark.uses_build and not self.source.is_cached(self.revision, self.benchmark.target)

    @property
    def checks_with_another_program(self) -> bool:
        return bool(self.workload.check) or (self.workload.check_output and self.benchmark.check == "logits")

    def with_workload(self, **changes: object) -> "Point":
        return replace(self, workload=structs.replace(self.workload, **changes))


class SavedPoint(Record, frozen=True, kw_only=True):
    workload: Workload
    origin: Origin
    revision: str
    build: Build
    policy: Policy
    gpu: tuple[str | None, str | None] | None  # its id and driver
    machine: str
    hardware: str  # a home folder, and so the cache, can be shared between machines
    stamp: str = ""  # of ready-made binaries

    @classmethod
    def of(cls, point: Point, *, machine: str, hardware: str) -> "SavedPoint":
        return cls(
            workload=point.workload,
            origin=point.source.origin,
            revision=point.revision.key,
            build=point.revision.build,
            policy=point.policy,
            gpu=point.gpu and (point.gpu.id, point.gpu.driver),
            machine=machine,
            hardware=hardware,
            stamp=stamp_of(Path(point.revision.key)) if point.source.origin.bin else "",
        )

    def restore(self, source: BuildSource, gpus: Sequence[Gpu]) -> Point:
        """On the same card, and under the same driver if that is still installed."""
        cards = [gpu for gpu in gpus if self.gpu and gpu.id == self.gpu[0]]
        gpu = max(cards, key=lambda gpu: (gpu.id, gpu.driver) == self.gpu, default=None)
        if self.gpu and not gpu:
            raise VkwatchError("The device is gone.")
        found = source.find(self.build) if self.build != Build() and not self.build.label else None
        revision = found or Revision(key=self.revision, build=self.build)
        return Point(
            workload=self.workload, source=source, revision=revision, policy=self.policy, gpu=gpu, machine=self.machine
        )

    def runs_the_same_code(self) -> bool:
        """Only a commit, a release, or binaries that have not been replaced, can promise that."""
        return bool(
            self.origin.repo or self.origin.releases or (self.stamp and self.stamp == stamp_of(Path(self.revision)))
        )


def save_point(point: SavedPoint) -> str:
    name = digest(point)
    write_cached(f"points/{name}", point)
    return name


def load_point(name: str) -> SavedPoint | None:
    """The name comes from a stored run, which may have been imported, so it must not act as a path."""
    return read_cached(f"points/{name}", SavedPoint) if re.fullmatch(r"\w{24}", name) else None
