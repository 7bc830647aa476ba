"""Tables of bandwidth by size, under the names that `transfer` and `ggml-transfer` give the same tests."""

import re
from collections.abc import Sequence
from typing import Any

from ...data.model.runs import Subject
from .cells import BadRow, count, number, shown
from .labels import tidy_label
from .rows import Origin, Reader, Row, make_row

_COLUMN = re.compile(r"\b(Set BW|Get BW|Write BW|Read BW|S-Write|Raw BW)\b", re.IGNORECASE)
_TESTS = {
    "set bw": ("ggml-transfer", "tensor_set"), "get bw": ("ggml-transfer", "tensor_get"),
    "write bw": ("transfer", "host_write"), "read bw": ("transfer", "host_read"),
    "s-write": ("transfer", "stream_write"), "raw bw": ("transfer", "memcpy"),
}  # fmt: skip
_MEMORY = {"cached": "HV+HC+CA", "coherent": "HV+HC"}
_SIZE = re.compile(r"(\d[\d.,' ]*?) ?(?:([KMG])i?)?B?", re.IGNORECASE)


def transfer_reader(header: Sequence[str], above: str = "") -> Reader | None:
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
            raise BadRow(f"{shown(cells[0])} is not a size")
        size_bytes = count(size[1], "size") * 1024 ** " KMG".index((size[2] or " ").upper())
        rows = []
        for place, (column, cell) in enumerate(zip(columns, cells[1:], strict=True)):
            benchmark, test = _TESTS[column]
            heading = headings[place // width] if len(columns) > width else ""
            memory = _MEMORY.get(heading.lower())
            subject = Subject(
                benchmark=benchmark, test=test, unit="GB/s", backend="Vulkan", size_bytes=count(size_bytes, "size"),
                settings={"memory": memory} if memory else {},
            )  # fmt: skip
            origin = Origin(label=None if memory else tidy_label(heading))
            rows.append(make_row(subject, number(cell, column, decimal), origin, extra=subject.settings))
        return rows

    return Reader("transfer table", read)


def transfer_header(line: str) -> list[str] | None:
    """The header of a table that is laid out with spaces. Its size column may be named on the line above."""
    columns = _COLUMN.findall(line)
    return ["Size", *columns] if len(columns) > 1 else None
