"""The options that say what to measure, shared by run, compare and bisect."""

import dataclasses
import inspect
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from msgspec.structs import replace
from typer import Argument, Option

from ...analysis.memory.policies import find_policy
from ...analysis.memory.switches import MEMORY_ORDER
from ...collectors.benchmarks import BENCHMARKS, SERIES_NAMES, find_benchmark
from ...collectors.benchmarks.workload import Workload
from ...collectors.builds import open_source
from ...collectors.builds.source import BuildSource, Origin
from ...collectors.machine.system import find_program, require_program
from ...collectors.models.files import anchored
from ...collectors.models.hub import HUB
from ...data.errors import VkwatchError
from ...data.model.record import digest
from ...data.model.runs import Policy
from ...data.store.database import Store
from ...data.text import parse_bytes
from ...jobs.measure.policies import custom_policies, inline_policy
from .common import Command, say, with_parameters

if TYPE_CHECKING:
    from ...jobs.measure.measurer import Measurer

Texts = list[str] | None


@dataclass(frozen=True, kw_only=True)
class Measuring:
    bench: Annotated[
        str | None,
        Option(help=f"One of {', '.join(BENCHMARKS)}. Default: llama-bench, with profiles."),
    ] = None
    bin: Annotated[Path | None, Option(help="A folder of binaries, or a folder of unpacked releases.")] = None
    releases: Annotated[bool, Option("--releases", help="Download llama.cpp's official releases.")] = False
    build: Annotated[str | None, Option(help="What the binaries in --bin are: b4678, a hash or a label.")] = None
    repo: Annotated[Path | None, Option(help="A git checkout. It is built elsewhere and never changed.")] = None
    build_command: Annotated[str | None, Option(help="Build with this shell command, run in the commit.")] = None
    build_dir: Annotated[Path | None, Option(help="The CMake build folder whose options to use.")] = None
    preset: Annotated[str | None, Option(help="Build with this CMake preset.")] = None
    no_build: Annotated[bool, Option("--no-build", help="Only check commits out, for --command.")] = False
    policy: Annotated[Texts, Option(help="A name, or your own as [NAME:]VAR=VALUE. Repeat it for several.")] = None
    device: Annotated[Texts, Option(help="A Vulkan index, or part of a device's or driver's name.")] = None
    machine: Annotated[str | None, Option(help="This machine's name. Default: made from its hardware.")] = None
    model: Annotated[Texts, Option(help="A GGUF, hf:OWNER/REPO[:QUANT] or slice:NAME. Default: slices.")] = None
    test: Annotated[Texts, Option(help="Such as pp512, tg128, pp512+tg128, tg128@d4096 or host_read.")] = None
    op: Annotated[
        str | None, Option(help="ops: which, as MUL_MAT, ADD,MUL, 'MUL_MAT q4_K n=512' or 'SWIGLU 14336x512'.")
    ] = None
    quick: Annotated[bool, Option("--quick", help="Smaller tests, and fewer of them.")] = False
    repetitions: Annotated[int | None, Option(min=1, help="Samples inside each process.")] = None
    timeout: Annotated[float, Option(min=0.001, help="Seconds that one process may take.")] = Workload().timeout
    check: Annotated[str | None, Option(help="A shell command; where it fails, runs are wrong_output.")] = None
    check_output: Annotated[
        bool | None, Option(help="Check results against the CPU's. Default: in compare, nightly, tune and ops.")
    ] = None
    size: Annotated[Texts, Option(help="Transfers: sizes, such as 2KiB,64MiB.")] = None
    memory_order: Annotated[str | None, Option(help="transfer: an order to try, such as 'HV+HC+CA > DL'.")] = None
    prompt_tokens: Annotated[int | None, Option(min=1, help="server: the length of each prompt.")] = None
    reply_tokens: Annotated[int | None, Option(min=1, help="server: the length of each reply.")] = None
    turns: Annotated[int | None, Option(min=1, help="server: turns in the conversation.")] = None
    command: Annotated[
        str | None,
        Option(help="A shell command, run in the commit. It prints a figure, or what import reads."),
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
        if self.releases and (self.repo or self.bin or self.build):
            raise VkwatchError("--releases downloads the builds, so it does not go with --repo, --bin or --build.")
        names_a_program = self.bin and find_program(str(self.bin.expanduser().absolute()))
        folder = self.bin.parent if self.bin and names_a_program else self.bin
        return Origin(
            repo=_absolute(self.repo),
            bin=_absolute(folder),
            releases=self.releases,
            build=self.build,
            build_command=self.build_command,
            build_dir=_absolute(self.build_dir),
            preset=self.preset,
            no_build=self.no_build,
            cwd=None if self.repo else str(Path.cwd()),
        )

    @property
    def says_how_to_build(self) -> bool:
        return bool(self.build_command or self.preset or self.build_dir)

    def or_this_folder(self, *revisions: str | None) -> "Measuring":
        """With no source given: the checkout that this folder is in or, if none has them, the releases named."""
        if self.repo or self.bin or self.releases:
            return self
        names = [part for revision in revisions if revision for part in revision.split("..")]
        are_releases = names and all(re.fullmatch(r"([bB]?\d{1,5}|latest)(\^|~\d*)?", name) for name in names)
        here = dataclasses.replace(self, repo=Path())
        if not are_releases or self.says_how_to_build:
            return here
        with suppress(VkwatchError):
            checkout = open_source(here.origin)
            if all(map(checkout.resolve, names)):
                return here
        return dataclasses.replace(self, releases=True)

    @property
    def allows_output_check(self) -> bool:
        return self.check_output is not False

    def checked_by_default(self) -> "Measuring":
        return dataclasses.replace(self, check_output=self.allows_output_check)

    @property
    def benchmark(self) -> str:
        if self.bench:
            return SERIES_NAMES.get(self.bench, self.bench)
        return "command" if self.command else "ops" if self.op is not None else "llama-bench"

    def _checks_output(self) -> bool:
        check = find_benchmark(self.benchmark).check
        return bool(check) and (check == "ops" if self.check_output is None else self.check_output)

    def refuse_idle_options(self) -> None:
        """An option that this benchmark ignores would leave the user believing that it had acted."""
        if self.op is not None and self.benchmark != "ops":
            raise VkwatchError(f"--op chooses cases of --bench ops, and does nothing for {self.benchmark}.")
        if self.check_output and not find_benchmark(self.benchmark).check:
            raise VkwatchError(f"vkwatch has no output check for {self.benchmark}. Give your own with --check COMMAND.")

    def source(self) -> BuildSource:
        """With neither --repo nor --bin: the current folder's repository if told how to build, else the PATH."""
        origin, target = self.origin, find_benchmark(self.benchmark).target
        if not (origin.repo or origin.bin or origin.releases):
            if self.says_how_to_build:
                origin = replace(origin, repo=str(Path.cwd()), cwd=None)
            elif target:
                origin = replace(origin, bin=str(require_program(target).resolve().parent))
        return open_source(origin)

    def workloads(self) -> list[Workload]:
        """One for each model."""
        bench, arguments, models = self.benchmark, self.arguments or [], self.model or []
        if find_benchmark(bench).uses_model:
            arguments, named_in_flags = _without_models(arguments)
            models = models or named_in_flags  # a reporter's arguments name a file on the reporter's disk
        if (bench == "command") != bool(self.command):
            raise VkwatchError("--bench command and --command go together.")
        if bench == "command" and arguments:
            raise VkwatchError(f"Put {arguments[0]} inside the quotes of --command.")
        if arguments and not arguments[0].startswith("-"):
            raise VkwatchError(f"{arguments[0]} follows no option. Repeat one for each value: --model A --model B.")
        # An option that is named as a field of the workload goes into it as it is, unless it is listed below.
        as_given = {name: value for name, value in vars(self).items() if name in Workload.__struct_fields__}
        workload = replace(
            Workload(**as_given),
            bench=bench,
            check_output=self._checks_output(),
            op=self.op if bench == "ops" else None,  # a bisect also takes it for an op of a profile
            arguments=tuple(arguments),
            tests=split_commas(self.test),
            sizes=tuple(map(parse_bytes, split_commas(self.size))),
            better="lower" if self.lower_is_better or self.wall_time else "higher",
        )
        if not models:
            return [replace(workload, model=None, with_profiles=not self.bench and bench == "llama-bench")]
        return [replace(workload, model=name) for name in dict.fromkeys(anchored(m, Path.cwd()) for m in models)]

    def policies(self) -> list[Policy]:
        custom = custom_policies()
        texts = [part for text in self.policy or () for part in ([text] if "=" in text else split_commas([text]))]
        if self.memory_order:
            texts = [*(texts or ["default"]), f"{MEMORY_ORDER}={self.memory_order}"]
        found = [inline_policy(text) if "=" in text else find_policy(text, custom) for text in texts or ["default"]]
        distinct = {digest(policy): policy for policy in found}
        if len({policy.name for policy in found}) < len(distinct):
            raise VkwatchError("Two of these policies have one name and different variables.")
        return list(distinct.values())

    def measurer(self, store: Store) -> "Measurer":
        from ...jobs.measure.measurer import Measurer

        return Measurer(store, machine=self.machine, out=self.out, say=say)


def with_measuring(command: Command) -> Command:
    """Give a command these options, which it receives as its parameter `measuring`.

    Where the command declares one of them itself, its declaration counts, and both receive the value.
    """
    own = {name: p for name, p in inspect.signature(command).parameters.items() if name != "measuring"}
    shared = inspect.signature(Measuring).parameters

    @wraps(command)
    def flattened(**values: Any) -> None:
        command(measuring=Measuring(**{name: values[name] for name in shared}), **{name: values[name] for name in own})

    return with_parameters(flattened, (own | dict(shared) | own).values())


def split_commas(values: Sequence[str] | None) -> tuple[str, ...]:
    return tuple(dict.fromkeys(part.strip() for value in values or () for part in value.split(",") if part.strip()))


def parse_seconds(text: str) -> float:
    """90, 90s, 20m, 1.5h or 1h30m."""
    part = r"(\d{1,9}(?:\.\d+)?) *(?:(h)(?:ours?|rs?)?|(m)(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?|$) *"
    if not re.fullmatch(f"(?:{part})+", text.strip().lower()):
        raise VkwatchError(f"{text!r} is not a time. Write one like 90s, 20m or 2h.")
    parts = re.findall(part, text.strip().lower())
    return sum(float(number) * (3600 if hours else 60 if minutes else 1) for number, hours, minutes in parts)


def _without_models(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """Flags that name a model become the workload's, so that results are filed under the model that ran."""
    rest, models, words = [], [], iter(arguments)
    for word in words:
        if word in ("-m", "--model"):
            models += next(words, "").split(",")
        elif word in ("-hf", "-hfr", "--hf-repo"):
            models.append(HUB + next(words, ""))
        elif word in ("-hff", "--hf-file") and models:
            models[-1] = re.sub(r"(?<!^hf):.*", "", models[-1]) + "/" + next(words, "")
        else:
            rest.append(word)
    return rest, models


def _absolute(path: Path | None) -> str | None:
    return None if path is None else str(path.expanduser().resolve())
