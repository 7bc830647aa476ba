"""Cut lines into cells: between pipes, tabs, commas, semicolons or spaces."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from ..formats import FORMATS, find_reader
from ..formats.columns import KNOWN, TEST, column_name
from ..rows import Reader, Row
from ..syntax.cells import UNKNOWN_MARK, BadRow, decimal_mark

_LAYOUTS = {"|": "Markdown", "\t": "tabs", ",": "CSV", ";": "CSV", " ": "text"}

_HEADER_WORD = re.compile("|".join(known.header_pattern for known in FORMATS))
_WORD = re.compile(
    rf"(?i:{TEST.pattern})(?!\S)|[\d.,]+ (?:[KMG]i?B|[MB])(?!\S)|\d[\d.,]* ?[^\d\s.,]{{1,4}} ?\d+[.,]\d+$|\S+"
)
_DIFF_SIDES = {"-": "before", "+": "after"}
_AS_ABOVE = {"", '"', "〃", "^", "↑", "same", "ditto"}
_MAX_LINE = 100_000


@dataclass
class Table:
    mark: str
    header: list[str]
    reader: Reader
    edged: bool = False  # its lines end in a pipe
    has_left_edge: bool = True
    decimal: str | None = None
    last: Sequence[str] = ()
    described: set[tuple[str, ...]] = field(default_factory=set)  # each row so far, up to its test

    @property
    def name(self) -> str:
        return f"{self.reader.name} ({_LAYOUTS[self.mark]})"

    def cells(self, line: str) -> tuple[list[str], str]:
        """A line's cells, however many, and any remark after its last pipe."""
        cells, width, remark = _split(line, self.mark), len(self.header), ""
        if self.mark == "|":
            if (not cells[-1] and (self.edged or len(cells) > width)) or len(cells) >= width + 2:
                remark = cells.pop()
            if len(cells) > width or (cells and not cells[0] and self.header[0] and self.has_left_edge):
                remark = _DIFF_SIDES.get(cells.pop(0), remark)  # the edge holds nothing, or a log's prefix
            if "ot" in self.header:  # llama-bench does not escape the pipes of a pattern
                _join(cells, self.header.index("ot"), len(cells) - width, "|")
        elif self.mark == " ":
            _join(cells, 0, len(cells) - width, " ")
        elif self.header[-1].lower() == "flags" and any(cells[width:]):
            # Older koboldcpp does not quote its list of flags.
            _join(cells, width - 1, len(cells) - width, ", ")
        elif not any(cells[width:]):
            del cells[width:]
        return cells, remark

    def read(self, cells: list[str]) -> Sequence[Row]:
        if len(cells) != len(self.header):
            raise BadRow(f"the row has {len(cells)} cells, and its header {len(self.header)}")
        # People leave out the first cells where they are the same as in the row above. A row of totals has none.
        if cells[0] in _AS_ABOVE and self.last:
            blank = next((place for place, cell in enumerate(cells) if cell not in _AS_ABOVE), 0)
            if any(map(TEST.fullmatch, cells)) or (self.mark in "|\t" and not re.match(r"[\d,]+\.\d", cells[blank])):
                cells = [*self.last[:blank], *cells[blank:]]
        self.last = cells = self._with_merged_cells(cells) if self.mark in "|\t" else cells
        return self.reader.read(cells, self.decimal)

    def _with_merged_cells(self, cells: list[str]) -> list[str]:
        """Any blank before the test is as above too, unless the row would then say the same as an earlier one."""
        test = next((place for place, cell in enumerate(cells) if TEST.fullmatch(cell)), 0)
        above = self.last or cells
        filled = [above[place] if cell in _AS_ABOVE else cell for place, cell in enumerate(cells[:test])]
        if (*filled, cells[test]) not in self.described:
            cells = [*filled, *cells[test:]]
        self.described.add(tuple(cells[: test + 1]))
        return cells

    def find_decimal_mark(self, lines: Sequence[str]) -> None:
        """Look through the lines below the header for a number that shows whether 1,234 is above a thousand."""
        lines = [line for line in lines if self.mark in line]
        if self.mark == ";" or any("," in line for line in lines):
            rows = [cells for line in lines if len(cells := self.cells(line)[0]) == len(self.header)]
            figures = (re.match(r"\d[\d.,' ]*(?:[eE][-+]?\d+)?(?=\s|$)", cell) for cells in rows for cell in cells)
            self.decimal = decimal_mark([figure[0] for figure in figures if figure])
            self.decimal = self.decimal or (UNKNOWN_MARK if self.mark == ";" else None)


def table_from_header(line: str, above: str) -> Table | None:
    if len(line) > _MAX_LINE or not _HEADER_WORD.search(line.lower()):
        return None
    for mark, header in _likely_headers(line):
        is_sentence = mark in ",;" and f"{mark} " in line and KNOWN.isdisjoint(map(column_name, header))
        is_sentence = is_sentence and any(len(cell.split()) > 2 for cell in header)
        if not is_sentence and (reader := find_reader(header, above)):
            has_left_edge = line.partition("|")[0].strip("*` ") != header[0]
            return Table(mark, header, reader, line.rstrip().endswith("|"), has_left_edge)
    return None


def table_from_row(line: str) -> Table | None:
    """For a llama-bench row whose header was left out."""
    if "iB" not in line or len(line) > _MAX_LINE:
        return None
    mark = next((mark for mark in "|\t" if mark in line), " ")
    cells = _split(line, mark)
    size = next((place for place, cell in enumerate(cells) if cell.endswith("iB")), 0)
    test = max((place for place, cell in enumerate(cells) if TEST.fullmatch(cell)), default=0)
    cells = cells[size - 1 : test + 2] if size else []
    if len(cells) < 6 or not re.fullmatch(r"[\d.,]+ [MG]iB", cells[1]) or not TEST.fullmatch(cells[-2]):
        return None
    middle = [f"column {place + 1}" for place in range(4, len(cells) - 2)]
    if middle:
        middle[0] = "threads" if re.search("CPU|BLAS", cells[3]) else "ngl"
    header = ["model", "size", "params", "backend", *middle, "test", "t/s"]
    reader = find_reader(header)
    return reader and Table(mark, header, reader, mark == "|")


def _split(line: str, mark: str) -> list[str]:
    if mark == "|":
        return [cell.strip() for cell in line.replace("\\|", "|").split("|")]
    if mark == " ":
        return _WORD.findall(line.rstrip()) if len(line) < 2000 else []
    try:
        cells = next(csv.reader([line], delimiter=mark, skipinitialspace=True), [])
    except csv.Error:
        return []
    # A spreadsheet keeps a cell as text by writing ="0123".
    return [cell[2:-1] if cell.startswith('="') else cell.strip() for cell in cells]


@lru_cache(maxsize=64)
def _likely_headers(line: str) -> list[tuple[str, list[str]]]:
    """Each way to cut this line into a header, with the mark between its cells."""
    headers = []
    for mark in "|\t,;":
        if mark in line:
            cells = [cell.strip("*` ") for cell in _split(line, mark)]
            while cells and not cells[-1]:
                cells.pop()
            if mark == "|" and cells and (not cells[0] or (line.rstrip().endswith("|") and _is_prefix(cells))):
                del cells[0]  # the left edge holds nothing, or a log's prefix
            headers.append((mark, cells))
    return headers + [(" ", cells) for known in FORMATS for cells in known.spaced_headers(line)]


def _is_prefix(header: Sequence[str]) -> bool:
    """Whether what stands before the first pipe is a log's, and no column's name."""
    first, *rest = map(column_name, header)
    return first not in KNOWN and (rest[:1] == ["model"] or not header[0].replace(" ", "").isalpha())


def _join(cells: list[str], place: int, surplus: int, mark: str) -> None:
    if surplus > 0:
        cells[place : place + surplus + 1] = [mark.join(cells[place : place + surplus + 1])]
