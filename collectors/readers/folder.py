"""The inputs of an import, and what the files beside one say of it."""

import io
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePath
from typing import IO, NamedTuple

from msgspec.structs import replace

from ...data.errors import VkwatchError
from ...data.model.record import digest
from ..backends import perf_logger
from .files import MAX_TEXT_BYTES, TEXT_TOO_LARGE, read_blocks, read_streams
from .report import FileReport
from .rows import Block, Row
from .text import decode_text

_STREAM = re.compile(r"(?i)(?<![a-z])(?:std)?(?:out|err)(?![a-z])|[._-](?:log|perf|profile)(?=\.)")
_FULL_ROWS = (".json", ".jsonl", ".csv", ".sql")
_FILES_ASKED = 20  # for the machine that a folder's speeds were measured on


@dataclass(frozen=True)
class Source:
    """Bytes that are not on disk. A dropped file has a name; pasted text has none, and is a new machine."""

    data: bytes
    name: str | None = None


class Input(NamedTuple):
    name: str
    content: Path | Source
    in_folder: bool = False
    paste: str | None = None  # the machine of a pasted text

    def open(self) -> IO[bytes]:
        if isinstance(self.content, Path):
            return self.content.open("rb")
        if len(self.content.data) > MAX_TEXT_BYTES:
            raise VkwatchError(TEXT_TOO_LARGE)
        return io.BytesIO(self.content.data)

    def text(self, most_bytes: int = MAX_TEXT_BYTES) -> str:
        """Nothing for a file that cannot be read; that is reported when its own turn comes."""
        with suppress(VkwatchError, OSError), self.open() as file:
            return decode_text(file.read(most_bytes))
        return ""

    @property
    def stem(self) -> str:
        """Equal for the files of one process: bench.jsonl, bench.stderr and bench.err.txt."""
        return _STREAM.sub("", PurePath(self.name).stem + ".").strip("._-")


def read_stream(stream: IO[bytes]) -> Source:
    """Standard input or a pipe, which can be read only once."""
    return Source(stream.read(MAX_TEXT_BYTES + 1))


def inputs_in(given: Path | Source) -> Iterator[Input]:
    if isinstance(given, Source):
        paste = None if given.name else f"paste-{digest(decode_text(given.data).split())[:8]}"
        yield Input(given.name or "pasted text", given, paste=paste)
    elif given.is_dir():
        unreadable: list[OSError] = []
        for folder, folders, names in os.walk(given, onerror=unreadable.append):
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            yield from _files(Path(folder), names)
        yield from (_file(Path(error.filename)) for error in unreadable)
    elif given.is_fifo() or given.is_char_device():
        with given.open("rb") as pipe:
            yield from inputs_in(read_stream(pipe))
    else:
        yield _file(given)


def _files(folder: Path, names: Iterable[str]) -> list[Input]:
    paths = (folder / name for name in sorted(names) if not name.startswith("."))
    return [_file(path, in_folder=True) for path in paths if path.is_file()]


def _file(path: Path, in_folder: bool = False) -> Input:
    return Input(os.fsencode(path).decode(errors="replace"), path, in_folder)  # a file's name need not be text


class Folder:
    """Files that lie together, on disk or in one drop on the page. Those that are not imported count too."""

    def __init__(self, files: Sequence[Input]) -> None:
        self.files = files
        self.by_stem: dict[str, list[Input]] = defaultdict(list)
        for file in files:
            self.by_stem[file.stem].append(file)
        self.streams: dict[str, tuple[Input, Input] | None] = {}

    @classmethod
    def at(cls, path: Path) -> "Folder":
        with suppress(OSError):
            return cls(_files(path, (file.name for file in path.iterdir())))
        return cls([])

    def profiled_streams(self, file: Input) -> tuple[Input, Input] | None:
        """The standard output and standard error of a process under the perf logger, if this file is one of them."""
        if (stem := file.stem) not in self.streams:
            self.streams[stem] = two_streams(self.by_stem[stem], known_pair=True)
        streams = self.streams[stem]
        return streams if streams and file.name in (streams[0].name, streams[1].name) else None

    def complete_profiles(self, blocks: Sequence[Block]) -> None:
        """A log names neither the CPU nor the default of mmap. The speeds beside it do, and it has to join them."""
        for block in blocks:
            if not block.rows or not block.rows[0].subject.op or block.rows[0].origin.hardware.cpu:
                continue
            gpus = {listed.device.name for listed in block.devices}
            speeds = [row for row in self._speeds if any(gpu in (row.origin.hardware.gpus or "") for gpu in gpus)]
            if len(cpus := {row.origin.hardware.cpu for row in speeds}) == 1:
                block.hinted = replace(block.hinted, cpu=cpus.pop())
            own = (row for row in speeds if row.origin.build.is_same(block.build))
            if len(mmap := {row.subject.settings.get("use_mmap") for row in own}) == 1 and (usual := mmap.pop()):
                block.rows = [
                    row.with_subject(settings={"use_mmap": usual} | row.subject.settings) for row in block.rows
                ]

    @cached_property
    def _speeds(self) -> list[Row]:
        rows: dict[object, Row] = {}
        for file in [file for file in self.files if file.name.lower().endswith(_FULL_ROWS)][:_FILES_ASKED]:
            with suppress(VkwatchError, OSError), file.open() as opened:
                blocks = next(read_blocks(opened, FileReport("")), [])
                rows |= {(row.origin, row.subject.settings.get("use_mmap")): row for b in blocks for row in b.rows}
        return [row for row in rows.values() if row.origin.hardware.cpu]


def two_streams(files: Sequence[Input], known_pair: bool) -> tuple[Input, Input] | None:
    """Of a few files, the one with llama-bench's rows alone and the one with their graphs alone.

    Files that are no `known_pair` must show it: there are just as many graphs as those rows would print.
    """
    if not 2 <= len(files) <= 8:
        return None
    starts = [(file, file.text(2**20)) for file in files]
    has_rows = [(file, text) for file, text in starts if "avg_ts" in text or re.search(r"t/s *\|", text)]
    outputs = [file for file, text in has_rows if perf_logger.HEADING not in text]
    errors = [file for file, text in starts if perf_logger.HEADING in text and (file, text) not in has_rows]
    if len(outputs) != 1 or len(errors) != 1:
        return None
    if not known_pair:
        with suppress(VkwatchError):
            blocks = read_streams(outputs[0].text(), errors[0].text(), FileReport(""), known_pair=False)
            if any(row.subject.op and row.subject.test for block in blocks for row in block.rows):
                return outputs[0], errors[0]
        return None
    return outputs[0], errors[0]
