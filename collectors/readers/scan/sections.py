"""Go through a text once, and separate its rows of results from everything around them."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from msgspec.structs import replace

from ..fields import wrapped
from ..formats import FORMATS, find_reader
from ..formats.columns import TEST
from ..labels import is_label, tidy_label
from ..report import FileReport
from ..rows import Graph, Reader, Row, Section
from ..syntax.cells import BadRow, DerivedRow
from ..syntax.json_ import json_objects
from ..syntax.markup import clean_lines
from ..syntax.sql import declared_tables, inserted
from .captions import starts_another
from .graphs import GraphLines
from .layouts import Table, table_from_header, table_from_row

_RULE = re.compile(r"[\s|:+┼├┤]*+[-=─━][\s|:+=─━┼├┤-]*+")
_WHOLE_SPEED = re.compile(r"\.\d\d\D+\d+\.\d\d\s*$")
_CUT_OFF = "the last row is cut off, and was left out"
_NO_RESULT = "this JSON row lacks avg_ts, or the model and test that it is for"
_LOOK_AHEAD = 200
_LOGGER = Reader("perf logger", lambda cells, decimal: ())  # its graphs become rows once their test is known

_Object = tuple[int, Reader, list[Any], dict[str, Any]]  # its last line, its reader and cells, and its wrapper's fields


class Scanner:
    def __init__(self, text: str, report: FileReport, first_line: int, table: Table | None) -> None:
        """`table` is the one that the text starts in the middle of, if any."""
        self.report, self.table = report, table
        numbered = clean_lines(text)
        self.numbers, self.lines = [first_line - 1 + n for n, _ in numbered], [line for _, line in numbered]
        self.sections: list[Section] = []
        self.gap: list[str] = []  # the lines since the last result
        self.sql = declared_tables("\n".join(self.lines)) if "INSERT INTO" in text else {}
        self.printouts = [
            known.printout()
            for known in FORMATS
            if known.printout and any(word in text for word in known.printed_words)
        ]
        self.logger = GraphLines() if " us" in text else None
        self.index, self.last_in_table = 0, -1
        self.objects = self._json() if "{" in text or "[[" in text else {}

    def scan(self) -> list[Section]:
        while self.index < len(self.lines):
            if found := self.objects.pop(self.index, None):
                for _, reader, cells, around in found:
                    self._read(reader, f"{reader.name} (JSON)", cells, around)
                last = found[-1][0]
                self.index = last if last in self.objects else last + 1
                continue
            if (line := self.lines[self.index]).strip() and not self._results(line):
                self.gap.append(line)
            self.index += 1
        return [*self.sections, Section(self.numbers[-1], self.gap)]

    @property
    def line(self) -> int:
        return self.numbers[self.index]

    @property
    def adjoins(self) -> bool:
        """Whether the line above is part of a table."""
        return self.last_in_table == self.index - 1

    def _json(self) -> dict[int, list[_Object]]:
        """Objects of results by their first line."""
        text = "\n".join(self.lines)
        starts = list(accumulate(len(line) + 1 for line in self.lines))
        objects: dict[int, list[_Object]] = {}
        for start, end, fields, around in json_objects(text):
            first, last, source = bisect_right(starts, start), bisect_right(starts, end - 1), text[start:end]
            if fields is not None and (reader := find_reader(list(fields))):
                objects.setdefault(first, []).append((last, reader, list(fields.values()), around))
            elif re.match(r'\{\s*"(?:build_|n_kv_max)', text[start : start + 50]) or '"avg_ts"' in source[:5000]:
                # Its lines stay in the log, since a crash's last words may be among them.
                if fields is None and not re.search(r"\}\s*[,\]]?\s*$", source, re.MULTILINE):
                    self.report.note(self.numbers[first], "the JSON is cut off in a row, which was left out")
                    self.report.add_format("llama-bench (JSON)")
                else:
                    self.report.skip(self.numbers[first], "this JSON row is damaged" if fields is None else _NO_RESULT)
        return objects

    def _results(self, line: str) -> bool:
        """Read a line if it belongs to a table or is a result by itself."""
        if "INSERT INTO" in line:
            return self._insert(line)
        if self.logger and self.gap and self.logger.graph and starts_another(self.gap[-1:]):
            self.logger.graph = None
        if self.logger and self.logger.takes(line):
            if self.logger.found:
                self._add_graph(self.logger.found.pop())
            return True
        for printout in self.printouts:
            if (fields := printout(line)) is not None:
                return self._printed(line, fields)
        if _RULE.fullmatch(line):
            if "|" in line and not self.adjoins and self.gap and "|" in self.gap[-1]:
                self.table = None
                self.report.note(self.numbers[self.index - 1], "a table that holds no results was passed over")
            return self._pass_over()
        if table := table_from_header(line, "\n".join(self.gap[-5:])):
            self._begin(table)
            if self.sections and self.sections[-1].reader is _LOGGER and not self.gap:
                self.sections[-1].reader = table.reader  # standard output was held back until the first row
            else:
                self.sections.append(Section(self.line, self.gap, table.reader))
            self.gap = []
            return True
        return self._row(line)

    def _printed(self, line: str, fields: dict[str, Any]) -> bool:
        """A program's timing lines stay in its log as well, since a failure is known by that."""
        section = self.sections[-1] if self.sections else None
        if not (reader := find_reader(list(fields))):
            return True
        in_benchmark = section and section.reader and section.reader is not _LOGGER and not section.reader.in_log
        if in_benchmark and "llama_p" in line and not starts_another(self.gap, anew=True):
            return False  # a verbose benchmark's summary of its tests
        self._read(reader, reader.name, list(fields.values()))
        if reader.in_log and self.sections and not self.gap:
            self.sections[-1].inside.append(line)
        return True

    def _begin(self, table: Table) -> None:
        self.table, self.last_in_table = table, self.index
        table.find_decimal_mark(self.lines[self.index : self.index + _LOOK_AHEAD])
        self.report.add_format(table.name)
        if table.reader.remark:
            self.report.note(self.line, table.reader.remark)

    def _row(self, line: str) -> bool:
        table, problem = self.table, None
        if table and (table.mark in line or line.startswith('"')):
            line = self._with_quoted_breaks(line, table)
            cells, remark = table.cells(line)
            if not any(cells):
                return self._pass_over()
            try:
                if self._is_cut_off(line, table, len(cells)):
                    self.report.note(self.line, _CUT_OFF)
                    return False
                rows = table.read(cells)
            except DerivedRow as derived:
                self.report.note(self.line, str(derived))
                return self._pass_over()
            except BadRow as error:
                problem = str(error) if self._looks_like_row(line, table, len(cells)) else None
                if len(cells) == len(table.header) and problem:
                    return self._skip(problem)
            else:
                if remark and is_label(remark):
                    rows = [replace(row, origin=replace(row.origin, label=tidy_label(remark))) for row in rows]
                self._add(table.reader, rows)
                self.last_in_table = self.index
                return True
        headerless = table_from_row(line)
        same = table and headerless and (table.mark, len(table.header)) == (headerless.mark, len(headerless.header))
        damaged = problem and self.adjoins  # it differs from the header just above it
        if headerless and not same and not damaged:
            self._begin(headerless)
            self.report.note(self.line, "these rows have no header, so llama-bench's was assumed")
            return self._row(line)
        return self._skip(problem) if problem else False

    def _pass_over(self) -> bool:
        """A rule or an empty row does not end a table."""
        if self.adjoins:
            self.last_in_table = self.index
        return True

    def _skip(self, problem: str) -> bool:
        self.report.skip(self.line, problem)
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
        if self.index != len(self.lines) - 1 or not self.adjoins:
            return False
        if table.mark == "|" and table.edged:
            unclosed = not (line.rstrip().endswith("|") or _WHOLE_SPEED.search(line) or line.count("|") > cells)
            return unclosed or (cells < len(table.header) and not _WHOLE_SPEED.search(line.rstrip("| ")))
        closed = line.count('"') % 2 == 0 and not line.endswith('",')  # llama-bench quotes every cell
        return table.mark == "," and line[0] == '"' and (cells < len(table.header) or not closed)

    def _looks_like_row(self, line: str, table: Table, cells: int) -> bool:
        """Whether a line that cannot be read is a damaged row, and not a log line or a sentence."""
        has_test, fits = TEST.search(line) is not None, cells == len(table.header)
        if table.mark == " ":
            return (has_test and "±" in line) or (self.adjoins and fits and line.lstrip()[0].isdigit())
        following = self.lines[self.index + 1] if self.index + 1 < len(self.lines) else ""
        if "uma:" in line or 2 * cells <= len(table.header) or ("|" in following and _RULE.fullmatch(following)):
            return False
        adjoins = self.adjoins and (table.mark != "|" or line.lstrip().startswith("|"))
        if fits or table.mark in "|\t":
            return adjoins or (has_test and (table.mark in "|\t" or ", " not in line)) or line[0] == '"'
        return adjoins and 2 * line.count(", ") < cells - 1  # a sentence has a space after every comma

    def _insert(self, line: str) -> bool:
        try:
            header, cells = inserted(line, self.sql) or ([], [])
        except BadRow as error:
            if self.index == len(self.lines) - 1:
                self.report.note(self.line, _CUT_OFF)
                return False
            return self._skip(str(error))
        if reader := find_reader(header):
            self._read(reader, f"{reader.name} (SQL)", cells)
        return reader is not None

    def _read(self, reader: Reader, name: str, cells: Sequence[Any], around: dict[str, Any] | None = None) -> None:
        self.report.add_format(name)
        try:
            rows = reader.read(cells, ".")
            self._add(reader, [wrapped(row, around) for row in rows] if around else rows)
        except BadRow as error:
            self._skip(str(error))

    def _add_graph(self, graph: Graph) -> None:
        self.report.add_format(_LOGGER.name)
        section = self.sections[-1] if self.sections else None
        # Graphs come before the row of their test, so those below a table that has none are not simply its own.
        if (
            section is None
            or (section.rows and not section.graphs)
            or (section.graphs and starts_another(self.gap, anew=True))
        ):
            self.sections.append(section := Section(self.line, self.gap, _LOGGER))
        else:
            section.inside += self.gap
        self.gap = []
        graph.rows_before = len(section.rows)
        section.graphs.append(graph)

    def _add(self, reader: Reader, rows: Sequence[Row]) -> None:
        section = self.sections[-1] if self.sections else None
        if section is None or self._ends(section, reader, rows):
            self.sections.append(section := Section(self.line, self.gap, reader))
        else:
            section.inside += self.gap
        self.gap = []
        section.reader = reader if section.reader is _LOGGER else section.reader
        section.rows += rows

    def _ends(self, section: Section, reader: Reader, rows: Sequence[Row]) -> bool:
        """Whether these rows are another process's than the section's, though no header says so."""
        if section.reader and section.reader is not _LOGGER and section.reader.in_log != reader.in_log:
            return True
        if not (self.gap and (section.rows or section.graphs)):
            return False  # older builds list their devices between the header and the first row
        anew = reader.in_log or any(row.key == first.key for row in rows[:1] for first in section.rows[:1])
        return starts_another(self.gap, anew)
