"""`-o sql` output, which is parsed and never executed, and the SQLite file that it makes."""

import re
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import IO, Any

from ....data.errors import VkwatchError
from .cells import BadRow

SQLITE_START = b"SQLite format 3\0"
_ROWS_AT_ONCE = 5000

_NAME = r"[\"`]?(\w+)[\"`]?"
_CREATE = re.compile(rf"CREATE TABLE (?:IF NOT EXISTS )?{_NAME}\s*\(((?:[^;()]|\(\d+\))*+)\)", re.IGNORECASE)
_INSERT = re.compile(rf"INSERT INTO {_NAME} ?(?:\(([^()]*)\))? ?VALUES ?\((.*)", re.IGNORECASE)
# llama-bench does not escape quotation marks, so a value ends only at one that the next value or the end follows.
_VALUE = re.compile(r"\s*(?:'(.*?)'|(NULL)|([-+.\w]+))(?:, ?(?=['\w.+-])|(\);?\s*$|\);))")


def declared_tables(text: str) -> dict[str, list[str]]:
    """The columns of each table, for the INSERTs of a dump, which do not name them."""
    return {name: re.findall(rf"(?:^|,)\s*{_NAME}", columns) for name, columns in _CREATE.findall(text)}


def inserted(line: str, tables: dict[str, list[str]]) -> tuple[list[str], list[Any]] | None:
    """The columns and values of an INSERT."""
    if not (insert := _INSERT.search(line)):
        return None
    header = re.findall(r"\w+", insert[2]) if insert[2] else tables.get(insert[1], [])
    cells, position = [], 0
    while value := _VALUE.match(insert[3], position):
        cells.append(value[3] if value[1] is None else value[1].replace("''", "'"))
        if value[4]:
            if len(cells) == len(header):
                return header, cells
            raise BadRow(f"the INSERT has {len(cells)} values for {len(header)} columns")
        position = value.end()
    raise BadRow("the INSERT is not whole")


def sqlite_rows(file: IO[bytes]) -> Iterator[tuple[str, list[str], int, list[Any]]]:
    """A few thousand rows at a time, with their table, its columns and the first row's number. Views are never run."""
    import sqlite3

    try:
        address = ":memory:" if isinstance(file, BytesIO) else f"{Path(file.name).resolve().as_uri()}?mode=ro"
        with closing(sqlite3.connect(address, uri=True)) as connection:
            if isinstance(file, BytesIO):
                connection.deserialize(file.getvalue())
            connection.execute("PRAGMA trusted_schema = OFF")
            connection.text_factory = lambda text: text.decode(errors="replace")
            listed = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0"
            for (table,) in connection.execute(listed).fetchall():
                stored = [name for (name,) in connection.execute("SELECT name FROM pragma_table_info(?)", [table])]
                source, *columns = ('"' + name.replace('"', '""') + '"' for name in (table, *stored))
                cursor = connection.execute(f"SELECT {', '.join(columns)} FROM {source}")
                for part, rows in enumerate(iter(partial(cursor.fetchmany, _ROWS_AT_ONCE), [])):
                    yield table, stored, part * _ROWS_AT_ONCE + 1, rows
    except sqlite3.Error as error:
        raise VkwatchError(f"not a readable SQLite file: {error}") from error
