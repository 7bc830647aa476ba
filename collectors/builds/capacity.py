"""How many builds this machine takes at once, and how many jobs each of them."""

import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from .settings import BuildSettings

JOBS_VARIABLE = "CMAKE_BUILD_PARALLEL_LEVEL"
CGROUP = Path("/sys/fs/cgroup")

# A build of llama.cpp waits on a few long files for most of its time, and keeps about five cores busy.
_CORES_A_BUILD, _GIB_A_BUILD, _USUAL_MOST = 5, 8, 4
_FULL = 0.85  # of the cores


class Capacity:
    def __init__(self, settings: BuildSettings, *, independent: bool) -> None:
        """`independent`: whether a build is known to write only in its own tree."""
        inherited = os.environ.get(JOBS_VARIABLE, "")
        self._jobs = int(inherited) if inherited.isdecimal() else settings.jobs
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self._cores = math.ceil(min(cores, self._jobs or cores, _container_limit("cpu.max")))
        self._gib = int(min(psutil.virtual_memory().total, _container_limit("memory.max")) // 2**30)
        usual = max(1, min(self._cores // _CORES_A_BUILD, self._gib // _GIB_A_BUILD, _USUAL_MOST))
        self.at_once, self._is_fixed = settings.at_once or (usual if independent else 1), bool(settings.at_once)

    def jobs(self, builds: int) -> int:
        """For each of these builds. They divide the memory and a user's limit, but each may use any idle core."""
        return max(1, self._jobs // builds if self._jobs else min(self._cores, self._gib // builds))

    @contextmanager
    def trying(self, builds: int) -> Iterator[None]:
        """Builds that fill the cores only wait for each other, so the next time there is one fewer."""
        used, started = _cpu_seconds(), time.monotonic()
        yield
        if _cpu_seconds() - used > _FULL * self._cores * (time.monotonic() - started) and not self._is_fixed:
            self.at_once = max(1, min(self.at_once, builds - 1))


def _container_limit(name: str) -> float:
    """In cores or bytes. Inside a container, the system still counts all of the host's."""
    with suppress(OSError, ValueError):  # there is none, or it reads "max"
        quota, _, period = (CGROUP / name).read_text().partition(" ")
        return int(quota) / int(period or 1)
    return math.inf


def _cpu_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system
