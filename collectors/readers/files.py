"""Tell what a file is by its content, and read it in pieces that fit in memory."""

import csv
import gzip
import io
import math
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache, partial
from itertools import pairwise, repeat
from typing import IO, Any

import msgspec
from msgspec.structs import astuple

from ...data.errors import VkwatchError
from .context.processes import blocks_of
from .formats import find_reader
from .formats.llama_bench import row_reader
from .report import FileReport
from .rows import Block, Row
from .scan.layouts import Table, table_from_header
from .scan.sections import Scanner
from .syntax.cells import BadRow
from .syntax.sql import SQLITE_START, sqlite_rows
from .text import decode_text

MAX_TEXT_BYTES = 64 * 2**20
MAX_FILE_BYTES = 16 * 2**30
MAX_LINE_BYTES = 2**20
TEXT_TOO_LARGE = f"text may have at most {MAX_TEXT_BYTES // 2**20} MiB. A JSONL, CSV or SQLite file can be larger."
_PIECE_BYTES = 2**18  # its rows stay in the CPU's cache

_CONTROL = re.compile("[\x01-\x06\x0e-\x1a]")
_SETTINGS = re.compile(rb'"model_n_params": ?\d+, ?(?P<all>(?P<members>"[^][]*?), ?)"n_prompt":')
_FLAT = str | int | float | bool | list[int | float] | None  # anything nested takes the slower way, which has a limit
_decode_lines = msgspec.json.Decoder(dict[str, _FLAT]).decode_lines


def read_blocks(file: IO[bytes], report: FileReport) -> Iterator[list[Block]]:
    """The blocks of a seekable file that is not a bundle, a piece at a time."""
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    if size > MAX_FILE_BYTES:
        raise VkwatchError(f"a file may have at most {MAX_FILE_BYTES // 2**30} GiB")
    start = file.read(4 * _PIECE_BYTES)
    file.seek(0)
    is_large, first_line = size > len(start), start.partition(b"\n")[0]
    if start.startswith(SQLITE_START):
        yield from _sqlite(file, report)
    elif start.startswith(b"\x1f\x8b"):
        try:
            unpacked = gzip.GzipFile(fileobj=file).read(MAX_TEXT_BYTES + 1)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise VkwatchError(f"not a whole gzip file: {error}") from error
        yield _text(unpacked, report)
    elif is_large and _is_json_lines(start):
        yield from _pieces(file, report, None)
    elif is_large and b"avg_ts" in first_line and (table := table_from_header(decode_text(first_line), "")):
        yield from _pieces(file, report, table)
    else:
        yield _text(file.read(MAX_TEXT_BYTES + 1), report)


def spans_of(file: IO[bytes], span_bytes: int, multiple: int) -> list[range]:
    """Cut a file of llama-bench's JSON rows into equal spans, each of which begins with a new run.

    Their number is a multiple of `multiple`. There are none for a small file, another kind, or where the build and the
    hardware seldom change.
    """
    size = file.seek(0, io.SEEK_END)
    count = math.ceil(size / span_bytes / multiple) * multiple
    file.seek(0)
    if not span_bytes < size <= MAX_FILE_BYTES or not _is_json_lines(file.read(_PIECE_BYTES)):
        return []
    edges = [0]
    for number in range(1, count):
        if (edge := _next_run(file, size * number // count)) is None or edge <= edges[-1]:
            return []
        edges.append(edge)
    return [range(start, end) for start, end in pairwise([*edges, size])]


def count_lines(file: IO[bytes]) -> int:
    return sum(map(_line_breaks, iter(partial(file.read, _PIECE_BYTES), b"")))


def _line_breaks(piece: bytes) -> int:
    return len(piece) - len(piece.replace(b"\n", b""))  # several times as fast as `count`


def _is_json_lines(start: bytes) -> bool:
    return b'"avg_ts"' in start and b'}\n{"' in start.replace(b"\r", b"")


def _next_run(file: IO[bytes], offset: int) -> int | None:
    """Where a row soon after the offset has another build or other hardware than the row above it."""
    file.seek(offset)
    broken, *lines = file.read(4 * _PIECE_BYTES).splitlines(keepends=True)
    offset += len(broken)
    with suppress(msgspec.DecodeError, UnicodeError, RecursionError, BadRow):
        for above, line in pairwise(lines):
            offset += len(above)
            if len({row.origin for row in _json_rows(above + line)}) > 1:
                return offset
    return None


def read_streams(output: str, errors: str, report: FileReport, known_pair: bool = True) -> list[Block]:
    """The blocks of a standard output and a standard error that were saved as two files."""
    *sections, end = Scanner(output, report, 1, None).scan()
    rest = Scanner(errors, report, 1, None).scan()
    rest[0].before[:0] = end.before
    return blocks_of([*sections, *rest], report, known_pair)


def _text(data: bytes, report: FileReport, first_line: int = 1, table: Table | None = None) -> list[Block]:
    if len(data) > MAX_TEXT_BYTES:
        raise VkwatchError(TEXT_TOO_LARGE)
    text = decode_text(data)
    if first_line == 1 and len(_CONTROL.findall(text, 0, 4096)) > 100:
        raise VkwatchError("not text, SQLite or a bundle. Save a spreadsheet as CSV, and unpack an archive.")
    blocks = blocks_of(Scanner(text, report, first_line, table).scan(), report)
    if "memoryHeaps" in text or "VULKANINFO" in text or "VkPhysicalDevice" in text or "deviceUUID" in text:
        from .vulkaninfo import add_fingerprint

        return add_fingerprint(data, blocks, report)
    return blocks


def _pieces(file: IO[bytes], report: FileReport, table: Table | None) -> Iterator[list[Block]]:
    """A large file of llama-bench's rows, one a line. A piece with anything else in it is read as any text is."""
    line, last = 1, Block(0)
    while piece := file.read(_PIECE_BYTES):
        rest = file.readline(MAX_LINE_BYTES)
        if len(rest) == MAX_LINE_BYTES:
            raise VkwatchError(f"a line may have at most {MAX_LINE_BYTES:,} bytes", line=line + piece.count(b"\n"))
        piece += rest
        try:
            if table:
                lines = csv.reader(decode_text(piece).splitlines(), delimiter=table.mark, strict=True)
                blocks = [Block(line, [row for cells in lines for row in table.read(cells)])]
            else:
                blocks = [Block(line, _json_rows(piece))]
            report.add_format(table.name if table else "llama-bench (JSON)")
        except (msgspec.DecodeError, csv.Error, UnicodeError, RecursionError, BadRow):
            blocks = _text(piece, report, line, table)
        if blocks and not blocks[0].devices:
            first = blocks[0]
            first.continued = True
            first.devices, first.variables, first.facts = last.devices, last.variables, last.facts
        yield blocks
        line += _line_breaks(piece)
        last = blocks[-1] if blocks else last


def _json_rows(piece: bytes) -> list[Row]:
    with suppress(ValueError):
        return _like_rows(piece)
    rows: list[Row] = []
    for fields in _decode_lines(piece):
        if not (reader := find_reader(tuple(fields))):
            raise BadRow("it is no result")
        rows += reader.read(tuple(fields.values()), ".")
    return rows


def _like_rows(piece: bytes) -> list[Row]:
    """Lines that all have the keys of the first decode three times as fast into a struct as into dicts.

    Half of a line is its settings. Where all lines have the same, they are decoded once.
    """
    first = piece[: piece.find(b"\n") + 1]
    [fields], shared = _decode_lines(first), {}
    if "avg_ts" not in fields or not find_reader(tuple(fields)):
        raise ValueError
    if settings := _SETTINGS.search(first):
        start, end = settings["all"][:40], settings["all"][40:]  # `replace` is slow to search for a long text
        rest = b"".join(map(bytes.removeprefix, piece.split(start), repeat(end)))
        if len(piece) - len(rest) == len(settings["all"]) * _line_breaks(piece):
            piece, [shared] = rest, _decode_lines(b"{%s}" % settings["members"])
    read = row_reader(tuple(fields), tuple(shared.items())).read
    lines = _struct_decoder(tuple(key for key in fields if key not in shared)).decode_lines(piece)
    return [row for cells in map(astuple, lines) for row in read(cells, ".")]


@lru_cache(maxsize=16)
def _struct_decoder(header: tuple[str, ...]) -> msgspec.json.Decoder[Any]:
    names = {f"field{place}": key for place, key in enumerate(header)}
    fields = [(name, tuple[float, ...] if key == "samples_ts" else _FLAT) for name, key in names.items()]
    return msgspec.json.Decoder(msgspec.defstruct("Line", fields, rename=names, forbid_unknown_fields=True, gc=False))


def _sqlite(file: IO[bytes], report: FileReport) -> Iterator[list[Block]]:
    for table, header, first_row, records in sqlite_rows(file):
        if reader := find_reader(header):
            report.add_format(f"{reader.name} (SQLite)")
            block = Block(1, continued=first_row > 1)
            for number, cells in enumerate(records, first_row):
                try:
                    block.rows += reader.read(cells, ".")
                except BadRow as error:
                    report.skip(None, f"table {table}, row {number}: {error}")
            yield [block]
