"""Measurements as flat rows: for `results`, for spreadsheets and for the API."""

from pathlib import Path
from typing import Any, Literal

import msgspec

from ..text import FORMULA_START
from .database import Connection, Store, fetch_dicts
from .selection import Selection

_COPY_OPTIONS = {"json": "FORMAT json, ARRAY true", "csv": "FORMAT csv", "parquet": "FORMAT parquet, COMPRESSION zstd"}
_AS_IN_JSON = "* REPLACE (strftime(started_at, '%Y-%m-%dT%H:%M:%SZ') AS started_at)"
_KEYS = "series_key, build_key, run_key, ordinal"


def count_results(store: Store, selection: Selection) -> int:
    condition, parameters = selection.on_points()
    with store.session() as connection:
        return connection.execute(f"SELECT count(*) FROM points WHERE {condition}", parameters).fetchall()[0][0]


def list_results(store: Store, selection: Selection, limit: int | None) -> list[dict[str, Any]]:
    """The rows of the view `results` in the order stored, or the last `limit` of them."""
    with store.session() as connection:
        rows = fetch_dicts(connection.execute(*_query(connection, selection, limit, _AS_IN_JSON)))
    return [row | {name: msgspec.json.decode(row[name] or "null") for name in ("settings", "extra")} for row in rows]


def write_results(
    store: Store, selection: Selection, path: Path, form: Literal["json", "csv", "parquet"], limit: int | None = None
) -> int:
    """Write the rows to a file and count them. DuckDB does the writing, so none passes through Python."""
    with store.session() as connection:
        columns = _AS_IN_JSON if form == "json" else "*"
        if form == "csv":
            described = connection.execute("DESCRIBE results").fetchall()
            shown = (
                f"CASE WHEN regexp_matches({name}, '{FORMULA_START}') THEN '''' || {name} ELSE {name} END AS {name}"
                for name in (f'"{name}"' for name, kind, *_ in described if kind == "VARCHAR")
            )
            columns = f"* REPLACE ({', '.join(shown)})"
        connection.execute("SET memory_limit = '1GB'")  # past that, the sort spills to disk
        sql, parameters = _query(connection, selection, limit, columns, ordered=form != "parquet")
        target = str(path).replace("'", "''")
        return connection.execute(f"COPY ({sql}) TO '{target}' ({_COPY_OPTIONS[form]})", parameters).fetchall()[0][0]


def series_history(store: Store, series_id: str) -> list[dict[str, Any]]:
    """One series along the mainline: the median and range of its runs at each build."""
    with store.session() as connection:
        return fetch_dicts(
            connection.execute(
                "SELECT build, commit, build_number, value, low, high, runs "
                "FROM history WHERE series = ? ORDER BY position",
                [series_id],
            )
        )


def _query(
    connection: Connection, selection: Selection, limit: int | None, columns: str, ordered: bool = True
) -> tuple[str, list[object]]:
    condition, parameters = selection.on_points()
    if limit is not None:
        # The oldest of the last rows is found on the narrow table, so that only those rows are joined.
        last = f"SELECT run_key, ordinal FROM points WHERE {condition} ORDER BY ALL DESC LIMIT ?"
        first = connection.execute(f"FROM ({last}) ORDER BY ALL LIMIT 1", [*parameters, limit]).fetchone() or (0, 0)
        condition += " AND run_key >= ? AND (run_key > ? OR ordinal >= ?)"
        parameters += [first[0], *first]
    rows = f"SELECT * EXCLUDE ({_KEYS}) FROM keyed_results AS points WHERE {condition}"
    return f"SELECT {columns} FROM ({rows}{' ORDER BY run_key, ordinal' * ordered})", parameters
