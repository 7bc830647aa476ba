"""Go through a text once, and part its rows of results from everything around them."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

from msgspec.structs import replace

from .backend_ops import PRINTED_HEADER, Printout
from .captions import starts_another
from .cells import BadRow
from .columns import TEST
from .formats import find_reader
from .json_ import json_objects
from .labels import is_label, tidy_label
from .layouts import Table, table_from_header, table_from_row
from .markup import clean_lines
from .report import FileReport
from .rows import Reader, Row
from .sql import declared_tables, inserted

_RULE = re.compile(r"[\s|:+┼├┤]*+[-=─━][\s|:+=─━┼├┤-]*+")
_WHOLE_SPEED = re.compile(r"\.\d\d\D+\d+\.\d\d\s*$")
_CUT_OFF = "the last row is cut off, and was left out"
_LACKING = "this JSON row lacks avg_ts, or the model and test that it is for"
_LOOK_AHEAD = 200


@dataclass
class Section:
    """One table, or one stretch of rows. The last section of a text has none, and holds what follows them."""

    line: int
    before: list[str]
    reader: Reader | None = None
    rows: list[Row] = field(default_factory=list)
    inside: list[str] = field(default_factory=list)


def scan(text: str, report: FileReport, first_line: int = 1, table: Table | None = None) -> list[Section]:
    """`table` is the one that the text starts in the middle of."""
    return _Scan(text, report, first_line - 1, table).sections


class _Scan:
    def __init__(self, text: str, report: FileReport, offset: int, table: Table | None) -> None:
        self.report, self.table = report, table
        numbered = clean_lines(text)
        self.numbers, self.lines = [number + offset for number, _ in numbered], [line for _, line in numbered]
        self.sections: list[Section] = []
        self.gap: list[str] = []
        self.sql = declared_tables("\n".join(self.lines)) if "INSERT INTO" in text else None
        self.printout = Printout()
        self.last_in_table = -1
        self.index = 0

        objects = self._json() if "{" in text or "[[" in text else {}
        while self.index < len(self.lines):
            if found := objects.pop(self.index, None):
                for _, reader, cells in found:
                    self._take(reader, f"{reader.name} (JSON)", cells)
                last = found[-1][0]
                self.index = last if last in objects else last + 1
                continue
            if (line := self.lines[self.index]).strip() and not self._results(line):
                self.gap.append(line)
            self.index += 1
        self.sections.append(Section(self.numbers[-1], self.gap))

    def _json(self) -> dict[int, list[tuple[int, Reader, list[Any]]]]:
        """Objects of results by their first line, each with its last."""
        text = "\n".join(self.lines)
        starts = list(accumulate(len(line) + 1 for line in self.lines))
        objects: dict[int, list[tuple[int, Reader, list[Any]]]] = {}
        for start, end, fields in json_objects(text):
            first, last = bisect_right(starts, start), bisect_right(starts, end - 1)
            if fields is not None and (reader := find_reader(list(fields))):
                objects.setdefault(first, []).append((last, reader, list(fields.values())))
            elif (
                re.match(r'\{\s*"(?:build_|n_kv_max)', text[start : start + 50]) or '"avg_ts"' in text[start:end][:5000]
            ):
                # Its lines stay in the log, since a crash's last words may be among them.
                source = text[start:end]
                if fields is None and not re.search(r"\}\s*[,\]]?\s*$", source, re.MULTILINE):
                    self.report.note(self.numbers[first], "the JSON is cut off in a row, which was left out")
                    self.report.saw("llama-bench (JSON)")
                else:
                    self.report.skip(self.numbers[first], "this JSON row is damaged" if fields is None else _LACKING)
        return objects

    def _results(self, line: str) -> bool:
        """Read a line if it belongs to a table or is a result by itself."""
        if self.sql is not None and "INSERT INTO" in line:
            return self._insert(line)
        if (cells := self.printout.cells(line)) and (reader := find_reader(PRINTED_HEADER)):
            self._take(reader, reader.name, cells)
            return True
        if _RULE.fullmatch(line):
            if "|" in line and self.last_in_table != self.index - 1 and self.gap and "|" in self.gap[-1]:
                self.table = None
                self.report.note(self.numbers[self.index - 1], "a table that holds no results was passed over")
            self.last_in_table += self.last_in_table == self.index - 1
            return True
        if table := table_from_header(line, "\n".join(self.gap[-5:])):
            self._begin(table)
            self.sections.append(Section(self.numbers[self.index], self.gap, table.reader))
            self.gap = []
            return True
        return self._row(line)

    def _begin(self, table: Table) -> None:
        self.table, self.last_in_table = table, self.index
        table.settle_decimal(self.lines[self.index : self.index + _LOOK_AHEAD])
        self.report.saw(table.name)

    def _row(self, line: str) -> bool:
        table, problem = self.table, None
        if table and table.mark in line:
            line = self._with_quoted_breaks(line, table)
            cells, remark = table.cells(line)
            if not any(cells):
                self.last_in_table += self.last_in_table == self.index - 1
                return True
            try:
                if self._is_cut_off(line, table, len(cells)):
                    self.report.note(self.numbers[self.index], _CUT_OFF)
                    return False
                if len(cells) != len(table.header):
                    raise BadRow(f"the row has {len(cells)} cells, and its header {len(table.header)}")
                rows = table.reader.read(table.with_dittos(cells), table.decimal)
            except BadRow as error:
                problem = str(error) if self._looks_like_row(line, table, len(cells)) else None
                if len(cells) == len(table.header) and problem:
                    return self._refuse(problem)
            else:
                if remark and is_label(remark):
                    rows = [replace(row, origin=replace(row.origin, label=tidy_label(remark))) for row in rows]
                self._add(table.reader, rows)
                self.last_in_table = self.index
                return True
        headerless = table_from_row(line)
        same = table and headerless and (table.mark, len(table.header)) == (headerless.mark, len(headerless.header))
        damaged = problem and self.last_in_table == self.index - 1  # it differs from the header just above it
        if headerless and not same and not damaged:
            self._begin(headerless)
            self.report.note(self.numbers[self.index], "these rows have no header, so llama-bench's was assumed")
            return self._row(line)
        return self._refuse(problem) if problem else False

    def _refuse(self, problem: str) -> bool:
        self.report.skip(self.numbers[self.index], problem)
        self.last_in_table = self.index
        return False

    def _with_quoted_breaks(self, line: str, table: Table) -> str:
        """A CSV cell in quotation marks can run over several lines."""
        if table.mark in ",;\t" and line.count('"') % 2:
            for more in range(1, 20):
                whole = " ".join(self.lines[self.index : self.index + more + 1])
                if whole.count('"') % 2 == 0:
                    if len(table.cells(whole)[0]) == len(table.header):
                        self.index += more
                        return whole
                    break
        return line

    def _is_cut_off(self, line: str, table: Table, cells: int) -> bool:
        if self.index != len(self.lines) - 1 or self.last_in_table != self.index - 1:
            return False
        if table.mark == "|" and table.edged:
            unclosed = not (line.rstrip().endswith("|") or _WHOLE_SPEED.search(line) or line.count("|") > cells)
            return unclosed or (cells < len(table.header) and not _WHOLE_SPEED.search(line.rstrip("| ")))
        return table.mark == "," and line[0] == '"' and (cells < len(table.header) or not _is_closed(line))

    def _looks_like_row(self, line: str, table: Table, cells: int) -> bool:
        """Whether a line that cannot be read is a damaged row, and not a log line or a sentence."""
        adjoins = self.last_in_table == self.index - 1
        if table.mark == " ":
            return bool(TEST.search(line) and "±" in line) or (
                adjoins and cells == len(table.header) and line.lstrip()[0].isdigit()
            )
        following = self.lines[self.index + 1] if self.index + 1 < len(self.lines) else ""
        if "uma:" in line or 2 * cells <= len(table.header) or ("|" in following and _RULE.fullmatch(following)):
            return False
        if table.mark == "|" and not line.lstrip().startswith("|"):
            adjoins = False
        if cells == len(table.header) or table.mark in "|\t":
            return adjoins or bool(TEST.search(line) and (table.mark in "|\t" or ", " not in line)) or line[0] == '"'
        return adjoins and ", " not in line

    def _insert(self, line: str) -> bool:
        try:
            header, cells = inserted(line, self.sql or {}) or ([], [])
        except BadRow as error:
            if self.index == len(self.lines) - 1:
                self.report.note(self.numbers[self.index], _CUT_OFF)
                return False
            return self._refuse(str(error))
        if reader := find_reader(header):
            self._take(reader, f"{reader.name} (SQL)", cells)
        return reader is not None

    def _take(self, reader: Reader, form: str, cells: Sequence[Any]) -> None:
        self.report.saw(form)
        try:
            self._add(reader, reader.read(cells, "."))
        except BadRow as error:
            self._refuse(str(error))

    def _add(self, reader: Reader, rows: Sequence[Row]) -> None:
        section = self.sections[-1] if self.sections else None
        if section is None or (self.gap and starts_another(self.gap, bool(section.rows))):
            self.sections.append(section := Section(self.numbers[self.index], self.gap, reader))
        else:
            section.inside += self.gap
        self.gap = []
        section.rows += rows


def _is_closed(line: str) -> bool:
    """llama-bench quotes every cell, so a whole line of its CSV ends in a closing quotation mark."""
    return line.count('"') % 2 == 0 and not line.endswith('",')
