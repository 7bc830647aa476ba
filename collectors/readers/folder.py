"""The inputs of an import, and what the files beside one say of it."""

import io
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path, PurePath
from typing import IO, NamedTuple

from msgspec.structs import replace

from ...data.errors import VkwatchError
from ...data.model.record import digest
from ...data.model.runs import Build
from ..backends import perf_logger
from .fields import off_mainline, states_its_source
from .files import MAX_TEXT_BYTES, TEXT_TOO_LARGE, read_blocks, read_streams
from .labels import named_driver, named_gpu, named_toolkit
from .report import FileReport
from .rows import Block, Hardware
from .text import decode_text

_STREAM = re.compile(
    r"(?i)(?<![a-z])(?:std)?(?:out|err)(?![a-z])|[._-](?:log|perf|profile|meta|info|jsonl?|csv|md)(?=\.)"
)
_FULL_ROWS = (".json", ".jsonl", ".csv", ".sql")
_DESCRIPTION = r"meta(?:data)?|info|env|manifest|provenance"
_OF_THE_FOLDER = re.compile(rf"(?i)(?:(?:build|run|git)[-_.]?)?(?:{_DESCRIPTION})|build|version|source|git")
_SIDE_FILE = re.compile(
    rf"(?i)(?<![a-z])(?:{_DESCRIPTION})(?![a-z])|\.(?:ya?ml|toml|ini)$|^(?:build|version|source|git)\.(?:txt|json)$"
)
_FIELD = re.compile(
    r"""(?:^|[{,])[ \t]*["']?([\w. -]{1,60}?)["']?[ \t]*[:=][ \t]*["']?([^"',{}\r\n]{0,300})""", re.MULTILINE
)
_STOCK = {"stock", "upstream", "mainline", "vanilla", "master", "unpatched"}
_FORK_WORD = re.compile(r"fork|patched|pr\d{3,}")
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
    folders: str = ""  # those between it and the folder that was given
    paste: str | None = None  # the machine of a pasted text
    span: range | None = None  # the bytes of a file on disk that are read, if not all

    def open(self) -> IO[bytes]:
        if isinstance(self.content, Path):
            return self.content.open("rb") if self.span is None else io.BytesIO(_span_of(self.content, self.span))
        if len(self.content.data) > MAX_TEXT_BYTES:
            raise VkwatchError(TEXT_TOO_LARGE)
        return io.BytesIO(self.content.data)

    def text(self, most_bytes: int = MAX_TEXT_BYTES) -> str:
        """Nothing for a file that cannot be read; that is reported when its own turn comes."""
        with suppress(VkwatchError, OSError), self.open() as file:
            return decode_text(file.read(most_bytes))
        return ""

    @property
    def gpu(self) -> str | None:
        return named_gpu(
            re.sub("[-_]", " ", PurePath(self.name).stem) + " file"
        )  # a bare number at the end may be a build's

    @property
    def stem(self) -> str:
        """Equal for the files of one process: bench.jsonl, bench.stderr and bench.err.txt."""
        return _STREAM.sub("", PurePath(self.name).stem + ".").strip("._-")


@lru_cache(maxsize=1)  # a worker goes through its span more than once
def _span_of(path: Path, span: range) -> bytes:
    with path.open("rb") as file:
        file.seek(span.start)
        return file.read(len(span))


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
            between = Path(folder).relative_to(given).as_posix()
            yield from (file._replace(folders=between) for file in _files(Path(folder), names))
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


class _Fork(NamedTuple):
    label: str
    evidence: str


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

    def describes_others(self, file: Input) -> bool:
        return any(file.name == side.name and fields for side, fields in self._side_files)

    def complete(self, file: Input, blocks: Sequence[Block], report: FileReport) -> None:
        """Add to a file's blocks what its name and its neighbours say."""
        path = PurePath(file.name)
        driver = (
            named_driver(path.stem) or named_driver(path.parent.name) or named_toolkit(f"{file.folders}/{path.stem}")
        )
        for block in blocks:
            if driver and not block.hinted.driver:
                block.hinted = replace(block.hinted, driver=driver)
            if block.rows[0].subject.op and not block.rows[0].origin.hardware.cpu:
                block.hinted = replace(block.hinted, cpu=self._cpu_of(block))
        is_labelled = any(block.label or block.rows[0].origin.label for block in blocks)
        if not is_labelled and (fork := self._fork(file, blocks)):
            report.note(None, f"{fork.evidence}, so it is kept off the mainline")
            for block in blocks:
                block.label, block.of_fork = fork.label, True

    def _fork(self, file: Input, blocks: Sequence[Block]) -> _Fork | None:
        """A fork prints numbers like a release's. A side file knows best, and a name is grounds for doubt."""
        words = _words(file)
        fork_word = next(filter(_FORK_WORD.fullmatch, [*words, *re.findall(r"[a-z\d]+", file.folders.lower())]), None)
        if not (self._side_files or self._names_of_stock or fork_word):
            return None
        builds = {block.build_of(origin) for block in blocks for origin in {row.origin for row in block.rows}}
        if any(build.label for build in builds):
            return None
        only = next(iter(builds)) if len(builds) == 1 else Build()
        for side, fields in self._side_files:
            commits = [
                text for name, text in fields.items() if re.search("(?i)commit|sha|hash", name) and len(text) >= 7
            ]
            same_commit = only.commit and any(only.is_same(Build(commit=commit)) for commit in commits)
            of_folder = only.commit and not commits and _OF_THE_FOLDER.fullmatch(PurePath(side.name).stem)
            applies = side.stem == file.stem or same_commit or of_folder
            if applies and side.name != file.name and states_its_source(fields):
                label = off_mainline(fields)
                return _Fork(label, "a file beside it names a branch or a fork") if label else None
        if all(build.number is None for build in builds) or not _STOCK.isdisjoint(words):
            return None
        for place, word in enumerate(words):
            stands_against_stock = (*words[:place], None, *words[place + 1 :]) in self._names_of_stock
            if stands_against_stock and only.number and not re.fullmatch(r"b?\d+", word):
                fork_word = fork_word or word
        return _Fork(fork_word, "its name suggests a branch or a fork") if fork_word else None

    @cached_property
    def _names_of_stock(self) -> set[tuple[str | None, ...]]:
        """Each name that says "stock" or the like, with None in that word's place."""
        names = (_words(file) for file in self.files)
        return {tuple(None if word in _STOCK else word for word in words) for words in names if _STOCK & set(words)}

    @cached_property
    def _side_files(self) -> list[tuple[Input, dict[str, str]]]:
        found = (file for file in self.files if _SIDE_FILE.search(PurePath(file.name).name))
        texts = ((file, file.text(2**16)) for file in found)
        return [(file, dict(_FIELD.findall(text))) for file, text in texts if "avg_ts" not in text]

    def _cpu_of(self, block: Block) -> str | None:
        """A log does not name the CPU, which is in a machine's name, and a profile must join the speeds beside it."""
        gpus = {listed.device.name for listed in block.devices}
        cpus = {hardware.cpu for hardware in self._hardware if any(gpu in (hardware.gpus or "") for gpu in gpus)}
        return cpus.pop() if len(cpus) == 1 else None

    @cached_property
    def _hardware(self) -> set[Hardware]:
        found: set[Hardware] = set()
        for file in [file for file in self.files if file.name.lower().endswith(_FULL_ROWS)][:_FILES_ASKED]:
            with suppress(VkwatchError, OSError), file.open() as opened:
                blocks = next(read_blocks(opened, FileReport("")), [])
                found |= {row.origin.hardware for block in blocks for row in block.rows}
        return {hardware for hardware in found if hardware.cpu}


def _words(file: Input) -> list[str]:
    return re.findall(r"[a-z\d]+", PurePath(file.name).stem.lower())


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
