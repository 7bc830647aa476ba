"""Divide a text among the processes that printed it, and give each its devices, build, caption and failure."""

import dataclasses
import re
from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import pairwise, zip_longest

from msgspec.structs import replace

from ....data.model.runs import Build, Model
from ...backends import perf_logger
from ...backends.backend import LoggedDevice
from ...backends.log import listed_devices, used_devices
from ...backends.vulkan import SWITCH_PREFIX, named_device
from ...machine.failures import cpu_fallback
from ...machine.toolchain import logged_toolchain
from ..fields import logged_source, off_mainline
from ..labels import assigned_variables, named_driver, named_gpu
from ..llama_bench import IK_FORK
from ..report import FileReport
from ..rows import SERVING, Block, Hardware, Row, Section
from ..scan.captions import (
    SETS_VARIABLE,
    build_line,
    counts_repeats,
    find_caption,
    find_heading,
    headings,
    is_command,
    process_starts,
    prose,
    stated_choices,
    versions,
)
from .commands import find_command, model_at_failure, settings_at_failure, stated_settings
from .outcome import NO_GPU, as_cpu_fallback, failed_row, logged_failure, logged_model, placement_rows
from .profiles import join_streams, profile_rows
from .repeats import keep_unlike_apart
from .variants import label_blocks


def blocks_of(sections: Sequence[Section], report: FileReport, two_streams: bool = False) -> list[Block]:
    """`two_streams` says that the text is known to be a standard output, and then its standard error."""
    whole = "\n".join(line for section in sections for line in (*section.before, *section.inside))
    processes = _processes(sections)
    _drop_rows_printed_twice(processes, report)
    join_streams(processes, two_streams)
    stated = set(versions(whole))
    tables = sum(process.reader is not None and not process.reader.in_log for process in processes)
    has_results = any((process.rows or process.graphs) and not _is_log(process) for process in processes)
    facts = logged_toolchain(whole) if tables <= 1 and len(stated) <= 1 else None

    blocks: list[Block] = []
    devices: list[LoggedDevice] = []
    exported: dict[str, str] = {}
    variables: dict[str, str] = {}
    gpu = heading = None  # each holds until the text names another
    source: dict[str, str] = {}
    forks: list[tuple[Block, str]] = []
    for process in processes:
        log, before = process.log, "\n".join(process.before)
        if not (process.reader or log):
            continue
        source |= logged_source(process.before)
        listed = _devices(log)
        on_cpu = not listed and NO_GPU.search(log) is not None
        devices = listed or ([] if on_cpu else devices)
        titles = headings(process.introduction)
        gpu = None if listed else next(filter(None, map(named_gpu, reversed(titles))), gpu)
        heading = find_heading(process.introduction) or heading
        if SWITCH_PREFIX in whole:
            variables = _variables(process.before, exported)
            _variables(process.after, exported)
            process.profiled |= variables.pop(perf_logger.VARIABLE, None) is not None and not on_cpu
        if process.graphs or process.profiled:
            process.rows = profile_rows(process, partial(report.note, process.line))
        if process.rows and not _is_log(process) and (earlier := logged_failure(before, beside_results=True)):
            build = next(iter(versions(before)), Build())
            blocks.append(Block(process.line, [failed_row(earlier, before)], devices=devices, build=build))

        rows = _with_outcome(process, on_cpu, has_results)
        block = Block(
            process.line, rows, devices=devices, caption=process.caption, heading=heading, variables=variables
        )
        block.may_vary = counts_repeats(process.introduction) or any(row.subject.benchmark in SERVING for row in rows)
        block.hinted = Hardware(gpus=_unless_listed(gpu, devices), driver=named_driver(" ".join(titles)))
        block.command, block.choices = find_command(process.before), process.choices
        block.omits_defaults = bool(process.reader and process.reader.omits_defaults)
        block.facts = facts if facts is not None else logged_toolchain(log)
        if len(devices) > 1 and (used := used_devices(log)):
            block.handles = "/".join(gpu.handle for gpu in used)
        # One --version in a report says little about which of its several tables came from that build.
        own = versions(log) if not (block.omits_defaults and tables > 1) else []
        shared = stated if len(stated) == 1 and (tables <= 1 or not process.rows) else ()
        block.build = process.ended or next(iter(own[-1:] or shared), Build())
        if "ik_llama" in log:
            block.build = replace(block.build, label=IK_FORK)
        if block.rows:
            blocks.append(block)
            if branch := off_mainline(source):
                forks.append((block, branch))
        source |= logged_source(process.after)
        # The requests that a server answered are not undone by its crash.
        if _is_log(process) and (on_cpu or logged_failure(log, beside_results=True)):
            rows = _with_outcome(Section(process.line, log.split("\n")), on_cpu, has_results)
            blocks.append(dataclasses.replace(block, rows=rows, caption=None))
    label_blocks(blocks)
    for block, branch in forks:
        if not (block.label or block.build.label or block.rows[0].origin.label):
            report.note(block.line, "its log names a branch or a fork, so it is kept off the mainline")
            block.label, block.of_fork = branch, True
    return keep_unlike_apart(blocks, report)


def _is_log(process: Section) -> bool:
    return process.reader is not None and process.reader.in_log


def _unless_listed(gpu: str | None, devices: Sequence[LoggedDevice]) -> str | None:
    """A caption's GPU, unless it may be one of those that an earlier log has listed."""
    number = re.search(r"\d+", gpu or "")
    return gpu if not devices or (number and not any(number[0] in listed.device.name for listed in devices)) else None


def _processes(sections: Sequence[Section]) -> list[Section]:
    """A section for each process. The lines between two tables can end one, hold whole ones, and start the next."""
    processes: list[Section] = []
    # Some authors put each `build:` line above its table.
    builds_first = build_line(sections[0].before) and not build_line(sections[-1].before)
    for section, below in zip_longest(sections, _gpus_below(sections)):
        gap, previous = section.before, processes[-1] if processes else None
        ended = build_line(gap)
        starts, introduction = process_starts(gap), gap
        # A `build:` line ends the table above it, unless it plainly goes with the one below.
        ahead = builds_first or (ended and starts and starts[0] < ended[0] and section.reader and previous)
        if previous:
            cut = starts[0] if starts else len(gap)
            if ended and not ahead:
                cut, previous.ended = ended[0] + 1, ended[1]
                introduction = gap[cut:]
            previous.after, gap = gap[:cut], gap[cut:]
        edges = [0, *process_starts(gap)[1:], len(gap)]
        first_line = section.line - len(gap)
        processes += [Section(max(first_line + start, 1), gap[start:end]) for start, end in pairwise(edges)]
        if section.reader:
            if section.reader.in_log and (log_starts := process_starts(introduction)):
                introduction = introduction[: log_starts[-1]]  # what a model wrote is no caption
            section.before, section.introduction = processes[-1].before, below or prose(introduction)
            section.caption, section.choices = find_caption(section.introduction), stated_choices(introduction)
            section.ended = ended[1] if ended and ahead else None
            processes[-1] = section
    # A text can be one process's standard output, and then its standard error.
    first, last = processes[0], processes[-1]
    both_streams = (
        len(processes) == 2 and first.reader and not last.reader and not process_starts(first.log.split("\n"))
    )
    if both_streams and not (first.ended and logged_failure(last.log, beside_results=True)):
        first.after += processes.pop().before
    return processes


def _gpus_below(sections: Sequence[Section]) -> list[list[str]]:
    """The caption of each table, if all are under their tables: the first has none above, and each a GPU below."""
    if len(sections) < 3 or any(map(named_gpu, prose(sections[0].before))):
        return []
    captions = [prose(section.before) for section in sections[1:]]
    return captions if all(len(lines) == 1 and any(map(named_gpu, headings(lines))) for lines in captions) else []


def _drop_rows_printed_twice(sections: Sequence[Section], report: FileReport) -> None:
    """With -oe, one process prints every result twice. The fuller row is kept."""
    full = {_figures(row) for section in sections for row in section.rows if row.samples}
    for section in sections if full else ():
        kept = [row for row in section.rows if row.samples or _figures(row) not in full]
        if len(kept) < len(section.rows):
            report.note(section.line, "rows that the file also holds as JSON were read once")
            section.rows = kept


def _figures(row: Row) -> tuple[str | None, str]:
    return row.subject.test, f"{row.value or 0:.2f} {row.stddev or 0:.2f}"


@lru_cache(maxsize=16)  # nightly logs differ only in their rows
def _devices(log: str) -> list[LoggedDevice]:
    named = re.search(r"Vulkan Device: (.{1,200})", log)
    return listed_devices(log) or ([LoggedDevice("Vulkan0", named_device(named[1].strip()))] if named else [])


def _variables(lines: Sequence[str], exported: dict[str, str]) -> dict[str, str]:
    """Those on the command line, and those that the shell was told to keep, which are noted in `exported`."""
    own: dict[str, str] = {}
    for line in lines:
        for name in re.findall(rf"\bunset ({SWITCH_PREFIX}\w+)", line):
            exported.pop(name, None)
        if SETS_VARIABLE.match(line):
            exported |= assigned_variables(line, with_logger=True)
        elif is_command(line):
            own = assigned_variables(line, with_logger=True)
    return exported | own


def _with_outcome(process: Section, on_cpu: bool, has_results: bool) -> list[Row]:
    log, rows = process.log, process.rows
    if model := logged_model(log):
        rows = [row if row.subject.model else row.with_subject(model=model) for row in rows]
    if _is_log(process):
        stated = {name: values[-1] for name, values in stated_settings(find_command(process.before)).items()}
        return [row.with_subject(settings=stated | row.subject.settings) for row in rows]
    if rows:
        failure = None if process.ended else logged_failure("\n".join([*process.inside, *process.after]), has_results)
    else:
        failure = logged_failure(log, has_results) or (cpu_fallback(log) if on_cpu else None)
    if on_cpu and rows:
        fallback = cpu_fallback(log)
        rows = [as_cpu_fallback(row, fallback) for row in rows]
    if failure:
        under_header = bool(process.reader and process.reader.name == "llama-bench")
        failed = failed_row(failure, log, rows[-1] if rows else None, under_header)
        command = find_command(process.before)
        if file := model_at_failure(command, rows):
            failed = failed.with_subject(model=Model(file=file))
        rows = [*rows, failed.with_subject(settings=failed.subject.settings | settings_at_failure(command, rows))]
    return [*rows, *placement_rows(log, rows)]
