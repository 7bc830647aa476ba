"""Tables of bandwidth by size, under the names that `transfer` and `ggml-transfer` give the same tests."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from ....data.model.runs import Subject
from ..labels import tidy_label
from ..rows import Origin, Reader, Row, make_row
from ..syntax.cells import BadRow, parse_count, parse_number, quoted

_GGML_TESTS = {"set bw": "tensor_set", "get bw": "tensor_get"}
_VULKAN_TESTS = {"write bw": "host_write", "read bw": "host_read", "s-write": "stream_write", "raw bw": "memcpy"}
_TESTS = _GGML_TESTS | _VULKAN_TESTS
_COLUMN = re.compile(rf"\b({'|'.join(_TESTS)})\b", re.IGNORECASE)
_MEMORY = {"cached": "HV+HC+CA", "coherent": "HV+HC"}
_SIZE = re.compile(r"(\d[\d.,' ]*?) ?(?:([KMG])i?)?B?", re.IGNORECASE)


def reader(header: Sequence[str], above: str = "") -> Reader | None:
    columns = [match[1].lower() for cell in header if (match := _COLUMN.search(cell))]
    if len(columns) < 2 or any(not _COLUMN.search(cell) for cell in header[1:]):
        return None
    # The same columns come again under each heading of the line above: ---- Vulkan (Cached) ----
    width = len(set(columns))
    headings = re.findall(r"\((\w[\w -]*)\)", above.rstrip().rpartition("\n")[2])
    if len(headings) * width != len(columns):
        headings = [f"group {place // width + 1}" for place in range(0, len(columns), width)]

    def read(cells: Sequence[Any], decimal: str | None) -> list[Row]:
        if not (size := _SIZE.fullmatch(cells[0])):
            raise BadRow(f"{quoted(cells[0])} is not a size")
        size_bytes = parse_count(parse_count(size[1], "size") * 1024 ** " KMG".index((size[2] or " ").upper()), "size")
        copy = partial(Subject, unit="GB/s", backend="Vulkan", size_bytes=size_bytes)
        rows = []
        for place, (column, cell) in enumerate(zip(columns, cells[1:], strict=True)):
            benchmark = "ggml-transfer" if column in _GGML_TESTS else "transfer"
            heading = headings[place // width] if len(columns) > width else ""
            memory = _MEMORY.get(heading.lower())
            subject = copy(benchmark=benchmark, test=_TESTS[column], settings={"memory": memory} if memory else {})
            origin = Origin(label=None if memory else tidy_label(heading))
            rows.append(make_row(subject, parse_number(cell, column, decimal), origin, extra=subject.settings))
        return rows

    return Reader("transfer table", read)


def spaced_headers(line: str) -> list[list[str]]:
    columns = _COLUMN.findall(line)
    return [["Size", *columns]] if len(columns) > 1 else []  # the size column may be named on the line above
