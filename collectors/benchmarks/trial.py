"""The contract between a benchmark and its caller: a Trial goes in, one process runs, an Outcome comes out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from ...data.errors import VkwatchError
from ...data.model.hardware import Device, Gpu
from ...data.model.runs import Build, Failure, Measurement, Policy, Subject
from ...data.model.series import Series
from ...data.privacy import scrub
from ..builds.source import Binaries
from ..machine.failures import find_failure, timeout_failure
from ..machine.process import Command, Finished, run_process
from ..machine.system import find_program, require_program
from ..models.files import ModelFile
from .workload import Workload

_LLAMA_COMMANDS = {"llama-bench": "bench", "llama-server": "serve", "llama-perplexity": "perplexity"}
_usages: dict[tuple[int | str, ...], str] = {}


class Unsupported(VkwatchError):
    """This build or device cannot do what was asked. Nothing is stored, and the rest of a job goes on."""


@dataclass(frozen=True, kw_only=True)
class Trial:
    workload: Workload
    binaries: Binaries
    policy: Policy
    gpu: Gpu | None  # the one to measure; None where the machine has none, or the program is left to choose
    gpus: tuple[Gpu, ...]  # those that ggml will see, in its order: Vulkan0, Vulkan1...
    env: dict[str, str]  # all of it, with the policy, the device and the build's own libraries
    model: ModelFile | None = None  # where the benchmark's line in the table asks for one

    @property
    def device(self) -> Device | None:
        return self.gpu.device if self.gpu else None

    @property
    def build_name(self) -> str:
        """For a sentence. Binaries that do not say what they are go by their folder."""
        build, folder = self.binaries.build, self.binaries.folder
        return scrub(str(folder)) if folder and build == Build() else build.name

    def program(self, name: str) -> list[str]:
        """The words that start a program. A build may have only `llama`, which offers the others as commands."""
        folder = self.binaries.folder
        if name in _LLAMA_COMMANDS and not find_program(name, folder) and (llama := find_program("llama", folder)):
            return [str(llama), _LLAMA_COMMANDS[name]]
        return [str(require_program(name, folder))]

    def usage(self, program: Sequence[str]) -> str:
        """Its --help, which says what flags this build takes."""
        key = *program, Path(program[0]).stat().st_mtime_ns
        if key not in _usages:
            timeout = min(60, self.workload.timeout)
            _usages[key] = run_process([*program, "--help"], env=self.env, timeout=timeout).stdout
        return _usages[key]

    def run(self, command: Command) -> Finished:
        return run_process(command, env=self.env, cwd=self.binaries.checkout, timeout=self.workload.timeout)


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """It has a failure exactly when a measurement has no value. Kind `build` makes a bisect skip the commit."""

    measurements: Sequence[Measurement]
    failure: Failure | None = None
    command: str | None = None
    facts: dict[str, str] = field(default_factory=dict)  # for the environment
    note: str | None = None
    remark: str | None = None  # said once in a job, and not stored
    build: Build | None = None  # what the program says that it is


class BenchmarkModule(Protocol):
    """The functions of a module in benchmarks/. Bad input is a VkwatchError; a crash is an Outcome."""

    def measure(self, trial: Trial) -> Outcome: ...

    def subjects(self, trial: Trial) -> list[Subject]:
        """What `measure` would measure, found without running anything. A failed build is stored against these."""
        ...

    def narrow(self, workload: Workload, series: Sequence[Series]) -> Workload:
        """The smallest part of a workload that measures these series again."""
        ...


def failure_of(finished: Finished) -> Failure | None:
    """Why a process failed, or None if it exited with 0."""
    if finished.timed_out:
        return timeout_failure(finished.log)
    return find_failure(finished.log, finished.returncode)


def unfinished(subjects: Iterable[Subject]) -> list[Measurement]:
    return [Measurement(subject=subject, value=None) for subject in subjects]
