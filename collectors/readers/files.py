"""Tell what a file is by its content, and read it in pieces that fit in memory."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

import msgspec
from msgspec.structs import astuple

from ...data.errors import VkwatchError
from .cells import BadRow
from .context import blocks_of
from .formats import find_reader
from .layouts import Table, table_from_header
from .report import FileReport
from .rows import Block, Reader, Row
from .scan import scan
from .sql import SQLITE_START, sqlite_rows
from .text import decode_text

MAX_TEXT_BYTES = 64 * 2**20
MAX_FILE_BYTES = 16 * 2**30
MAX_LINE_BYTES = 2**20
_PIECE_BYTES = 2**18  # its rows stay in the CPU's cache

_CONTROL = re.compile("[\x01-\x06\x0e-\x1a]")
_FLAT = str | int | float | bool | list[int | float] | None  # anything nested takes the slower way, which has a limit
_decode_lines = msgspec.json.Decoder(dict[str, _FLAT]).decode_lines


def read_blocks(file: IO[bytes], path: Path | None, report: FileReport) -> Iterator[list[Block]]:
    """The blocks of a seekable file that is not a bundle."""
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    if size > MAX_FILE_BYTES:
        raise VkwatchError(f"a file may have at most {MAX_FILE_BYTES // 2**30} GiB")
    start = file.read(4 * _PIECE_BYTES)
    file.seek(0)
    if start.startswith(SQLITE_START):
        yield from _sqlite(path or file.read(), report)
    elif start.startswith(b"\x1f\x8b"):
        yield _text(_unpacked(file), report)
    elif size > len(start) and b'"avg_ts"' in start and b'}\n{"' in start.replace(b"\r", b""):
        yield from _pieces(file, report, None)
    elif (
        size > len(start)
        and b"avg_ts" in (first := start.partition(b"\n")[0])
        and (table := table_from_header(decode_text(first), ""))
    ):
        yield from _pieces(file, report, table)
    elif size > MAX_TEXT_BYTES:
        raise too_large()
    else:
        yield _text(start if size <= len(start) else file.read(), report)


def too_large() -> VkwatchError:
    return VkwatchError(
        f"text may have at most {MAX_TEXT_BYTES // 2**20} MiB. A JSONL, CSV or SQLite file can be larger."
    )


def _text(data: bytes, report: FileReport, first_line: int = 1, table: Table | None = None) -> list[Block]:
    text = decode_text(data)
    if first_line == 1 and len(_CONTROL.findall(text, 0, 4096)) > 100:
        raise VkwatchError("not text, SQLite or a bundle. Save a spreadsheet as CSV, and unpack an archive.")
    sections = scan(text, report, first_line, table)
    return blocks_of(sections, report)


def _unpacked(file: IO[bytes]) -> bytes:
    try:
        with gzip.GzipFile(fileobj=file) as packed:
            data = packed.read(MAX_TEXT_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise VkwatchError(f"not a whole gzip file: {error}") from error
    if len(data) > MAX_TEXT_BYTES:
        raise too_large()
    return data


def _pieces(file: IO[bytes], report: FileReport, table: Table | None) -> Iterator[list[Block]]:
    """A large file of llama-bench's rows, one a line. A piece with anything else in it is read as any text is."""
    line, last = 1, Block(0)
    while piece := file.read(_PIECE_BYTES):
        rest = file.readline(MAX_LINE_BYTES)
        if len(rest) == MAX_LINE_BYTES:
            line += piece.count(b"\n")
            raise VkwatchError(f"line {line}: a line may have at most {MAX_LINE_BYTES:,} bytes")
        piece += rest
        rows = _csv_rows(piece, table) if table else _json_rows(piece)
        if rows is None:
            blocks = _text(piece, report, line, table)
        else:
            blocks = [Block(line, rows)]
            report.saw(table.name if table else "llama-bench (JSON)")
        if blocks and not blocks[0].devices:
            first = blocks[0]
            first.continued, first.devices, first.variables, first.facts = (
                True,
                last.devices,
                last.variables,
                last.facts,
            )
        yield blocks
        line += len(piece) - len(piece.replace(b"\n", b""))  # several times as fast as `count`
        last = blocks[-1] if blocks else last


def _json_rows(piece: bytes) -> list[Row] | None:
    try:
        tables = _alike(piece) or [(list(fields), [list(fields.values())]) for fields in _decode_lines(piece)]
        rows: list[Row] = []
        for header, records in tables:
            if (reader := find_reader(header)) is None:
                return None
            for cells in records:
                rows += reader.read(cells, ".")
    except (msgspec.DecodeError, UnicodeError, RecursionError, BadRow):
        return None
    return rows


def _alike(piece: bytes) -> list[tuple[list[str], list[Any]]] | None:
    """Lines that all have the keys of the first decode three times as fast into a struct as into dicts."""
    header = [key for fields in _decode_lines(piece[: piece.find(b"\n") + 1]) for key in fields]
    try:
        return [(header, list(map(astuple, _struct_decoder(tuple(header)).decode_lines(piece))))]
    except ValueError:
        return None


@lru_cache(maxsize=16)
def _struct_decoder(header: tuple[str, ...]) -> msgspec.json.Decoder[Any]:
    names = {f"field{place}": key for place, key in enumerate(header)}
    fields = [(name, _FLAT) for name in names]
    return msgspec.json.Decoder(msgspec.defstruct("Line", fields, rename=names, forbid_unknown_fields=True, gc=False))


def _csv_rows(piece: bytes, table: Table) -> list[Row] | None:
    try:
        lines = list(csv.reader(decode_text(piece).splitlines(), delimiter=table.mark, strict=True))
        if any(len(cells) != len(table.header) for cells in lines):
            return None
        return [row for cells in lines for row in table.reader.read(cells, table.decimal)]
    except (csv.Error, BadRow):
        return None


def _sqlite(database: Path | bytes, report: FileReport) -> Iterator[list[Block]]:
    counted: dict[str, int] = {}
    for name, header, records in sqlite_rows(database):
        if reader := find_reader(header):
            report.saw(f"{reader.name} (SQLite)")
            before = counted.get(name, 0)
            counted[name] = before + len(records)
            yield [Block(1, list(_rows(reader, records, name, before, report)), continued=before > 0)]


def _rows(reader: Reader, records: Sequence[Any], table: str, before: int, report: FileReport) -> Iterator[Row]:
    for number, cells in enumerate(records, before + 1):
        try:
            yield from reader.read(cells, ".")
        except BadRow as error:
            report.skip(None, f"table {table}, row {number}: {error}")
