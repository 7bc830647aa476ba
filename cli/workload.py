"""The options that say what to measure, shared by run, compare and bisect."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ..analysis.policies import find_policy
from ..collectors.benchmarks import BENCHMARKS, find_benchmark
from ..collectors.builds import open_source
from ..collectors.builds.source import BuildSource, Origin
from ..collectors.workload import Workload
from ..data.errors import VkwatchError
from ..data.runs import Policy
from ..data.store import Store
from .common import say

if TYPE_CHECKING:
    from ..jobs.measure import Measurer

Texts = list[str] | None


@dataclass(frozen=True, kw_only=True)
class Measuring:
    bench: Annotated[
        str | None, Option(help=f"One of {', '.join(BENCHMARKS)}. Default: command with --command, else llama-bench.")
    ] = None
    bin: Annotated[Path | None, Option(help="A folder of binaries, or a folder of unpacked releases.")] = None
    build: Annotated[str | None, Option(help="What the binaries in --bin are: b4678, a hash or a label.")] = None
    repo: Annotated[Path | None, Option(help="A git checkout. It is built elsewhere and never changed.")] = None
    build_command: Annotated[str | None, Option(help="Build with this shell command, run in the commit.")] = None
    build_dir: Annotated[Path | None, Option(help="The CMake build folder whose options to use.")] = None
    preset: Annotated[str | None, Option(help="Build with this CMake preset.")] = None
    no_build: Annotated[bool, Option("--no-build", help="Only check commits out, for --command.")] = False
    policy: Annotated[Texts, Option(help="A policy's name. Repeat it, or use commas, for several.")] = None
    device: Annotated[Texts, Option(help="A Vulkan index, or part of a device's or driver's name.")] = None
    machine: Annotated[str | None, Option(help="This machine's name. Default: made from its hardware.")] = None
    model: Annotated[Texts, Option(help="A GGUF file or hf:OWNER/REPO[:QUANT]. Default: random weights.")] = None
    test: Annotated[Texts, Option(help="Such as pp512, tg128, pp512+tg128, tg128@d4096 or host_read.")] = None
    quick: Annotated[bool, Option("--quick", help="Smaller tests, and fewer of them.")] = False
    repetitions: Annotated[int | None, Option(min=1, help="Samples inside each process.")] = None
    timeout: Annotated[float, Option(min=0.001, help="Seconds that one process may take.")] = Workload().timeout
    check: Annotated[str | None, Option(help="A shell command; where it fails, runs are wrong_output.")] = None
    size: Annotated[Texts, Option(help="Transfers: sizes, such as 2KiB,64MiB.")] = None
    memory_order: Annotated[str | None, Option(help="transfer: an order to try, such as 'HV+HC+CA > DL'.")] = None
    prompt_tokens: Annotated[int | None, Option(min=1, help="server: the length of each prompt.")] = None
    reply_tokens: Annotated[int | None, Option(min=1, help="server: the length of each reply.")] = None
    turns: Annotated[int | None, Option(min=1, help="server: turns in the conversation.")] = None
    command: Annotated[
        str | None, Option(help="A shell command, run in the checked-out commit. Its last number is the metric.")
    ] = None
    metric: Annotated[str | None, Option(help="command: a regular expression that captures the metric.")] = None
    wall_time: Annotated[bool, Option("--wall-time", help="command: measure how long it takes.")] = False
    name: Annotated[str | None, Option(help="command: the test's name.")] = None
    unit: Annotated[str | None, Option(help="command: the metric's unit.")] = None
    lower_is_better: Annotated[bool, Option("--lower-is-better", help="command: as for a time.")] = False
    out: Annotated[Path | None, Option(help="Also add each run to this bundle, as it ends.")] = None
    arguments: Annotated[Texts, Argument(metavar="[-- FLAGS]", help="Passed to the program.")] = None

    @property
    def origin(self) -> Origin:
        return Origin(
            repo=_absolute(self.repo), bin=_absolute(self.bin), build=self.build, build_command=self.build_command,
            build_dir=_absolute(self.build_dir), preset=self.preset, no_build=self.no_build,
        )  # fmt: skip

    def source(self) -> BuildSource:
        return open_source(self.origin)

    def workloads(self) -> list[Workload]:
        """One for each model."""
        bench = self.bench or ("command" if self.command else "llama-bench")
        find_benchmark(bench)
        if (bench == "command") != bool(self.command):
            raise VkwatchError("--bench command and --command go together.")
        return [
            Workload(
                bench=bench, tests=_split(self.test), quick=self.quick, arguments=tuple(self.arguments or ()),
                timeout=self.timeout, check=self.check, model=model, repetitions=self.repetitions,
                sizes=tuple(map(int, _split(self.size))), memory_order=self.memory_order,
                prompt_tokens=self.prompt_tokens, reply_tokens=self.reply_tokens, turns=self.turns,
                command=self.command, metric=self.metric, wall_time=self.wall_time, name=self.name, unit=self.unit,
                better="lower" if self.lower_is_better or self.wall_time else "higher",
            )
            for model in self.model or [None]
        ]  # fmt: skip

    def policies(self) -> list[Policy]:
        from ..jobs.policies import custom_policies

        custom = custom_policies()
        return [find_policy(name, custom) for name in _split(self.policy) or ["default"]]

    def measurer(self, store: Store) -> "Measurer":
        from ..jobs.measure import Measurer

        return Measurer(store, machine=self.machine, out=self.out, say=say)


def with_measuring(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command these options, which it receives as its parameter `measuring`.

    Where the command declares one of them itself, its declaration counts, and both receive the value.
    """
    own = {name: p for name, p in inspect.signature(command).parameters.items() if name != "measuring"}
    shared = inspect.signature(Measuring).parameters

    @wraps(command)
    def flattened(**values: Any) -> None:
        command(measuring=Measuring(**{name: values[name] for name in shared}), **{name: values[name] for name in own})

    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (own | dict(shared) | own).values()]
    flattened.__dict__["__signature__"] = inspect.Signature(parameters)
    flattened.__annotations__ = {p.name: p.annotation for p in parameters}
    return flattened


def _split(values: Sequence[str] | None) -> tuple[str, ...]:
    return tuple(dict.fromkeys(part.strip() for value in values or () for part in value.split(",") if part.strip()))


def _absolute(path: Path | None) -> str | None:
    return None if path is None else str(path.expanduser().resolve())
