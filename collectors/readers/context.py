"""Give each stretch of rows the device, build, label and failure that the text around it shows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from msgspec.structs import replace

from ...data.runs import Build, Failure, Model, Subject
from ..failures import find_failure, make_failure
from ..ggml_log import LoggedDevice, listed_devices, named_device, placement_measurements, used_devices
from ..toolchain import logged_toolchain
from .captions import Caption, caption, is_command, process_starts, sets_variable, trailer, versions
from .labels import assigned_variables
from .llama_bench import IK_FORK, base_name
from .report import FileReport
from .rows import NO_ORIGIN, Block, Reader, Row, make_row
from .scan import Section
from .variants import label_blocks

_NO_GPU = re.compile(r"ggml_vulkan: No devices found|failed to initialize (?:CUDA|ROCm)|no usable GPU found")
_MODEL_FILE = re.compile(
    r"(?:load(?:ing)? model|with model|tensors from| -m| --model) +['\"]?([^'\"\n,]{1,400}?\.gguf)"
)
_SERVER = re.compile(r"llama-server|update_slots|\bsrv +\w+:")


@dataclass
class _Process:
    line: int
    lead: list[str]  # what it printed before its rows
    section: Section | None = None
    tail: list[str] = field(default_factory=list)
    ended: Build | None = None  # its `build:` line, which shows that it finished
    caption: Caption | None = None


def blocks_of(sections: Sequence[Section], report: FileReport) -> list[Block]:
    processes = _processes(sections)
    _drop_echoes(processes, report)
    whole = "\n".join(line for section in sections for line in (*section.before, *section.inside))
    stated = set(versions(whole))
    tables = sum(process.section is not None for process in processes)
    facts = logged_toolchain(whole) if tables <= 1 and len(stated) <= 1 else {}

    found: list[tuple[_Process, Block]] = []
    devices: list[LoggedDevice] = []
    exported: dict[str, str] = {}
    for process in processes:
        section = process.section
        lines = [*process.lead, *(section.inside if section else ()), *process.tail]
        log = "\n".join(lines)
        devices = _devices(log) or ([] if _NO_GPU.search(log) else devices)
        block = Block(process.line, list(section.rows) if section else [], devices=devices, log=log)
        block.omits_defaults = bool(section and section.reader and section.reader.omits_defaults)
        block.facts = facts or logged_toolchain(log)
        if (used := used_devices(log)) and len(devices) > 1:
            block.handles = "/".join(listed.handle for listed in used)
        block.variables = _variables(process.lead, exported) if "GGML_VK_" in whole else {}
        # One --version in a report says little about which of its several tables came from that build.
        own = versions(log) if not (block.omits_defaults and tables > 1) else []
        shared = stated if len(stated) == 1 and (tables <= 1 or not block.rows) else ()
        block.build = process.ended or next(iter(own[-1:] or shared), Build())
        if "ik_llama" in log:
            block.build = replace(block.build, label=IK_FORK)

        model = _logged_model(log)
        if model:
            block.rows = [_with_model(row, model) for row in block.rows]
        if block.rows and (earlier := find_failure("\n".join(process.lead))):
            before = Block(process.line, [_failed(earlier, None, None, "\n".join(process.lead))], devices=devices)
            before.build = next(iter(versions("\n".join(process.lead))), Build())
            found.append((_Process(process.line, []), before))
        _add_outcome(block, process, log)
        found.append((process, block))

    found = [(process, block) for process, block in found if block.rows]
    label_blocks([(process.caption, block) for process, block in found])
    return [block for _, block in found]


def _processes(sections: Sequence[Section]) -> list[_Process]:
    """Share out the text between tables: the end of one process, any that printed no rows, the start of the next."""
    processes: list[_Process] = []
    announced = _builds_come_first(sections)
    for section in sections:
        gap, previous = section.before, processes[-1] if processes else None
        ended = trailer(gap)
        if previous:
            starts = process_starts(gap)
            cut = ended[0] + 1 if ended and not announced else starts[0] if starts else len(gap)
            previous.tail, previous.ended = gap[:cut], previous.ended or (ended[1] if ended and not announced else None)
            introduction, gap = gap[cut:] if ended and not announced else gap, gap[cut:]
        else:
            introduction = gap
        edges = [0, *process_starts(gap)[1:], len(gap)]
        first_line = section.line - len(gap)
        parts = [_Process(max(first_line + start, 1), gap[start:end]) for start, end in pairwise(edges)]
        if section.reader:
            last = parts[-1]
            last.line, last.section, last.caption = section.line, section, caption(introduction)
            last.ended = ended[1] if ended and announced else None
        processes += parts
    return processes


def _builds_come_first(sections: Sequence[Section]) -> bool:
    """Whether the author put each `build:` line above its table."""
    return len(sections) > 1 and trailer(sections[0].before) is not None and trailer(sections[-1].before) is None


def _drop_echoes(processes: Sequence[_Process], report: FileReport) -> None:
    """With -oe, one process prints every result twice. The fuller row is kept."""
    sections = [process.section for process in processes if process.section]
    full = {_figures(row) for section in sections for row in section.rows if row.samples}
    for section in sections if full else ():
        kept = [row for row in section.rows if row.samples or _figures(row) not in full]
        if len(kept) < len(section.rows):
            report.note(section.line, "rows that the file also holds as JSON were read once")
            section.rows = kept


def _figures(row: Row) -> tuple[str | None, str]:
    return row.subject.test, f"{row.value or 0:.2f} {row.stddev or 0:.2f}"


def _devices(log: str) -> list[LoggedDevice]:
    named = re.search(r"Vulkan Device: (.{1,200})", log)
    return listed_devices(log) or ([LoggedDevice("Vulkan0", named_device(named[1].strip()))] if named else [])


def _variables(lines: Sequence[str], exported: dict[str, str]) -> dict[str, str]:
    """Those on the command line, and those that the shell was told to keep, which are noted in `exported`."""
    own: dict[str, str] = {}
    for line in lines:
        for name in re.findall(r"\bunset (GGML_VK_\w+)", line):
            exported.pop(name, None)
        if sets_variable(line):
            exported |= assigned_variables(line)
        elif is_command(line):
            own = assigned_variables(line)
    return exported | own


def _logged_model(log: str) -> Model | None:
    files = {base_name(path) for path in _MODEL_FILE.findall(log)} if ".gguf" in log else set()
    return Model(file=files.pop()) if len(files) == 1 else None


def _with_model(row: Row, model: Model) -> Row:
    return row if row.subject.model else replace(row, subject=replace(row.subject, model=model))


def _add_outcome(block: Block, process: _Process, log: str) -> None:
    """Add the failure that ended a process, and where it put its model."""
    rows, section = block.rows, process.section
    after = "\n".join([*section.inside, *process.tail]) if section and rows else log
    failure = None if process.ended and rows else find_failure(after)
    no_gpu = not block.devices and _NO_GPU.search(log)
    on_gpu = [row for row in rows if row.subject.settings.get("n_gpu_layers") != "0" and not row.origin.hardware.gpus]
    if no_gpu and (on_gpu or not (rows or failure)):
        fallback = make_failure("cpu_fallback", "no GPU was found, so it ran on the CPU", log)
        for row in on_gpu:
            row.extra, row.value, row.failure = row.extra | {"measured": row.value}, None, fallback
            row.stddev, row.samples = None, ()
        failure = None if rows else fallback
    last = rows[-1] if rows else None
    if failure:
        rows.append(_failed(failure, last, section and section.reader, log))
    if "buffer size" in log and rows and len({row.subject.model for row in rows}) == 1:
        about = last or rows[-1]
        rows += [make_row(m.subject, m.value, about.origin) for m in placement_measurements(log, about.subject)]


def _failed(failure: Failure, last: Row | None, reader: Reader | None, log: str) -> Row:
    """A log does not say which test failed. It is of the model that the log names, or else of the row before."""
    model = _logged_model(log)
    if last and (model is None or (last.subject.model or model).file == model.file):
        subject = replace(last.subject, test=None, size_bytes=None)
    else:
        bench = (reader and reader.name == "llama-bench") or "llama-bench" in log
        benchmark = "llama-bench" if bench else "server" if _SERVER.search(log) else "log"
        subject = Subject(benchmark=last.subject.benchmark if last else benchmark, test=None, model=model)
    return make_row(subject, None, replace(last.origin, label=None) if last else NO_ORIGIN, failure=failure)
