"""Read files, folders and pastes into runs, and say what was read and what was not."""

import copy
import re
import secrets
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from functools import cached_property
from itertools import chain, combinations
from pathlib import Path
from typing import IO, NamedTuple

from msgspec.structs import replace

from ..analysis.memory.policies import all_policies
from ..collectors.machine.system import usable_cores
from ..collectors.machine.workers import WorkerLost, map_in_workers
from ..collectors.readers.context.outcome import is_only_quoted
from ..collectors.readers.context.profiles import SPEEDS_LEFT_OUT
from ..collectors.readers.files import count_lines, read_blocks, read_streams, spans_of
from ..collectors.readers.folder import Folder, Input, Source, inputs_in, read_stream, two_streams
from ..collectors.readers.options import Options, parse_build
from ..collectors.readers.report import FileReport, Remark
from ..collectors.readers.rows import Block
from ..collectors.readers.runs.assemble import Assembler, Seen
from ..collectors.readers.runs.assignment import Assigner
from ..data.bundle import is_bundle, read_bundle
from ..data.errors import VkwatchError
from ..data.model.record import digest
from ..data.model.runs import Build, Run
from ..data.store.batch import Batch, BatchBuilder
from ..data.store.database import Store
from ..data.store.draft import drafting
from ..data.store.imports import record_import
from ..data.store.ingest import Added, add_batch, one_of_many
from ..data.store.twins import tell_twins_apart
from .measure.policies import custom_policies

__all__ = ["FileReport", "Options", "Reading", "Remark", "Source", "read_stream", "read_through", "store_reading"]

_MEASUREMENTS_AT_ONCE = 200_000
_SPAN_BYTES = 64 * 2**20  # of a large file, for one worker at a time
_SPANS_AT_ONCE = 4  # after a smaller transaction, DuckDB would compress the end of each table again
_MOST_WORKERS = 4  # more would only wait for the store
_LONG_WRITE_BYTES = 2_000_000  # about 15,000 rows; more go to a draft of the store, so that its readers never wait
_ONLY_MENTIONS = "it only mentions an error, and is not read as a failed run"
_ONLY_A_HEADER = "it has a header, but no results and no sign of a failure"
# Files that often lie beside results in a folder. It is not an error that they hold none.
_NOT_RESULTS = re.compile(
    r"(?i)(?:^|[/\\])(?:readme|licen[cs]e|copying|notice|changelog|makefile|thumbs\.db|desktop\.ini)[^/\\]*$"
    r"|\.(?:py|sh|ps1|bat|toml|ya?ml|png|jpe?g|svg|gif|pdf|gguf|stderr|err|duckdb(?:\.\w+)?)$"
)
_NOT_LOGS = re.compile(r"(?i)(?:^|[/\\])(?:readme|changelog|todo)[^/\\]*$|\.(?:py|sh|ps1|bat)$")
_DOCUMENTS = re.compile(r"(?i)(?:notes?|issues|summary|findings|faq|troubleshooting)[^/\\]*$|\.(?:md|rst|html)$")


class Reading:
    """Iterate for the runs, which are read as they are asked for. `files` is complete once that is done."""

    def __init__(self, inputs: Sequence[Path | Source], options: Options | None = None) -> None:
        self.id = secrets.token_hex(4)  # of the import, once it is stored
        self.options = options or Options()
        self.files: list[FileReport] = []
        self.mapped: set[str] = set()  # the keys of `options.labels` that have matched
        self.inputs = [found for given in inputs for found in inputs_in(given)]
        self._folders: dict[Path | None, Folder] = {
            None: Folder([found for found in self.inputs if isinstance(found.content, Source)])
        }
        self._named_gpus = {found.gpu for found in self.inputs} - {None}  # names count only where they tell files apart
        self._two_streams = two_streams(self.inputs, known_pair=False) if len(self.inputs) == 2 else None

    def __iter__(self) -> Iterator[Run]:
        assigner = Assigner(self.options, all_policies(custom_policies()), self.build_option_corrects)
        seen = Seen()
        self.files, self.mapped = [], assigner.mapped
        for source in self.inputs:
            self.files.append(report := FileReport(source.name))
            refuse = report.note if source.in_folder and _NOT_RESULTS.search(report.name) else report.skip
            try:
                with source.open() as file:
                    if is_bundle(start := file.read(4096)):
                        runs = self._bundled(file, report)
                    else:
                        runs = Assembler(assigner, report, source, start, seen).runs(self._blocks(source, file, report))
                    yield from map(report.add_run, runs)
                if report.runs or report.skipped or report.part_of:
                    continue
                if any(note.text == SPEEDS_LEFT_OUT for note in report.notes):
                    raise VkwatchError(
                        "it ran under the perf logger, but holds none of its lines. Add its standard error."
                    )
                if start.strip() and not report.formats:
                    raise VkwatchError("it holds no results that vkwatch can read, and no sign of a failure")
                say = report.note if source.in_folder else report.skip
                say(None, _ONLY_A_HEADER if report.formats else "it is empty")
            except VkwatchError as error:
                refuse(error.line, error.problem)
            except OSError as error:
                refuse(None, error.strerror or str(error))

    @property
    def partial(self) -> bool:
        return any(report.skipped for report in self.files)

    def in_spans(self, workers: int) -> list["Reading"]:
        """A reading of each span, if the input is one large file that can be cut."""
        source, spans, readings = self.inputs[0], [], []
        if len(self.inputs) == 1 and isinstance(source.content, Path):
            with suppress(OSError), source.open() as file:
                spans = spans_of(file, _SPAN_BYTES, workers)
        for span in spans:
            readings.append(reading := copy.copy(self))
            reading.inputs = [source._replace(span=span)]
            reading.build_option_corrects = self.build_option_corrects
        return readings

    def _blocks(self, source: Input, file: IO[bytes], report: FileReport) -> Iterator[list[Block]]:
        place = source.content.parent if isinstance(source.content, Path) else None
        if place and place not in self._folders:
            self._folders[place] = Folder.at(place)
        folder = self._folders[place]
        pieces = read_blocks(file, report)
        if streams := folder.profiled_streams(source) or self._two_streams:
            output, errors = streams
            if source.name == errors.name and any(other.name == output.name for other in self.inputs):
                report.part_of = output.name
                return
            report.note(None, "it is read together with its process's other stream")
            pieces = [read_streams(output.text(), errors.text(), report)]
        for blocks in pieces:
            blocks = [block for block in blocks if block.rows]
            if len(self.inputs) > 1 and not any(block.rows[0].value is not None for block in blocks):
                is_side_file = folder.describes_others(source) and not report.formats
                only_quotes = blocks and all(_only_quotes(block, source.name) for block in blocks)
                if is_side_file or only_quotes or _NOT_LOGS.search(source.name):
                    report.part_of = "the files beside it" if blocks or is_side_file else None
                    if report.part_of:
                        report.note(None, _ONLY_MENTIONS if blocks else "it describes results, and holds none")
                    return
            if not source.paste:
                folder.complete(source, blocks, report)
            if len(self._named_gpus) > 1:
                for block in (block for block in blocks if not (block.devices or block.hinted.gpus)):
                    block.hinted = replace(block.hinted, gpus=source.gpu)
            yield blocks

    def _bundled(self, file: IO[bytes], report: FileReport) -> Iterator[Run]:
        file.seek(0)
        report.add_format("bundle")
        machine = self.options.machine
        if self.options != Options(machine=machine):
            report.note(None, "a bundle names its own builds, policies and devices, so only --machine applies")
        for run in read_bundle(file):
            if machine and machine != run.machine:
                run = replace(run, machine=machine, id=digest([run.id, machine]))
            report.machines[run.machine] = "--machine" if machine else "the bundle"
            yield run

    @cached_property
    def build_option_corrects(self) -> bool:
        """--build corrects an input that is all of one build. Otherwise it only fills in where none is named."""
        if self.options.build is None or parse_build(self.options.build).label:
            return False
        builds: set[Build] = set()
        for source in self.inputs:
            with suppress(VkwatchError, OSError), source.open() as file:
                if is_bundle(file.read(4096)):
                    continue
                for block in chain.from_iterable(read_blocks(file, FileReport(""))):
                    origins = {row.origin for row in block.rows}
                    builds |= {replace(block.build_of(origin), label=None) for origin in origins}
                    # Rows that name no build do not count against a bare hash, which has no place in history either.
                    numbered = any(build.number is not None for build in builds)
                    named = [build for build in builds if numbered or build.commit]
                    if not all(one.is_same(other) for one, other in combinations(named, 2)):
                        return False
        return True


def _only_quotes(block: Block, name: str) -> bool:
    failure = block.rows[0].failure
    if failure is None or block.devices:
        return False
    is_bare = block.rows[0].subject.benchmark == "log"  # no program's own output is around it
    return is_only_quoted(failure) or (is_bare and _DOCUMENTS.search(name) is not None)


def read_through(reading: Reading) -> None:
    """Read without storing, so that a mistyped label is caught first."""
    for _ in reading:
        pass
    if unused := [key for key in reading.options.labels if key not in reading.mapped]:
        found = ", ".join(dict.fromkeys(repr(label) for report in reading.files for label in report.labels)) or "none"
        raise VkwatchError(f"--map: no one label matches {unused[0]!r}. The labels are: {found}.")


def store_reading(store: Store, reading: Reading, uploader: str | None = None) -> Added:
    """A large import is stored in parts. If it is interrupted, running it again adds the rest.

    `reading.id` then names it, for data/store/imports.py and `import_corrections`.
    """
    added, storing, target = Added(0, 0), None, store

    def store_part(part: list[Batch], is_first: bool) -> Added:
        with store.transaction() if target is store else one_of_many(target, max(1, usable_cores() - _MOST_WORKERS)):
            if is_first:
                record_import(target, reading.id, reading.options.given(), uploader)
            return sum((add_batch(target, batch, uploader, reading.id) for batch in part), Added(0, 0))

    with ExitStack() as stack, ThreadPoolExecutor(1) as writer:  # DuckDB takes one part while Python reads the next
        for part in stack.enter_context(closing(_parts(store, reading))):
            if storing is None and len(part[0].measurements) > _LONG_WRITE_BYTES:
                target = stack.enter_context(drafting(store))
            added += storing.result() if storing else Added(0, 0)
            storing = writer.submit(store_part, part, storing is None)
        if storing:
            return added + storing.result()
    with store.transaction():  # makes the store, so that a script can go on to read it
        return added


class _Span(NamedTuple):
    """What a worker made of its part of a file."""

    batches: list[Batch]
    report: FileReport
    lines: int
    beginnings: set[str]  # of its runs' ids; runs that begin alike are numbered in the order of the whole file


def _parts(store: Store, reading: Reading) -> Generator[list[Batch], None, None]:
    """The batches of each transaction. Workers read a large file's spans for as long as none has a bearing on the next.

    Otherwise this process reads it all. What the workers gave is then in the store already, under the same ids.
    """
    workers = min(usable_cores(), _MOST_WORKERS)
    if workers > 1 and reading.inputs and (readings := reading.in_spans(workers)):
        report, part, lines, beginnings = FileReport(reading.inputs[0].name), [], 0, set[str]()
        with suppress(WorkerLost), closing(map_in_workers(_read_span, readings, workers)) as spans:
            for still_to_come, span in zip(reversed(range(len(readings))), spans, strict=False):
                # A line that is no row may name the device or the policy of the rows after it.
                only_rows = span.report.measurements == span.lines
                if (still_to_come and not only_rows) or not beginnings.isdisjoint(span.beginnings):
                    break
                report.extend(span.report, lines)
                part += span.batches
                lines += span.lines
                beginnings |= span.beginnings
                # The last part is kept small, since nothing is left to read while it is stored.
                if part and (still_to_come % _SPANS_AT_ONCE == 2 or not still_to_come):
                    yield part
                    part = []
            else:
                reading.files = [report]
                return
    yield from ([batch] for batch in _batches(tell_twins_apart(store, reading)))


def _read_span(reading: Reading) -> _Span:
    beginnings = set[str]()

    def runs() -> Iterator[Run]:
        for run in reading:
            beginnings.add(run.id.rpartition(".")[0])
            yield run

    batches = list(_batches(runs()))
    with reading.inputs[0].open() as file:
        lines = count_lines(file)
    return _Span(batches, reading.files[0], lines, beginnings)


def _batches(runs: Iterable[Run]) -> Iterator[Batch]:
    builder = BatchBuilder()
    for run in runs:
        builder.add(run)
        if builder.size >= _MEASUREMENTS_AT_ONCE:
            yield builder.batch
            builder = BatchBuilder()
    if builder.size:
        yield builder.batch
