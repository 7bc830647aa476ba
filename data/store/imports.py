"""Imports as units that can be listed and taken back."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby
from typing import Any

import msgspec

from ..errors import VkwatchError
from ..model.record import to_json
from ..model.runs import Run
from ..privacy import scrubbed
from .batch import batch_of
from .database import NOW, Store, fetch_dicts
from .derive import touch
from .forget import forget_runs
from .ingest import add_batch
from .queries import load_runs
from .selection import Selection


@dataclass(frozen=True)
class Import:
    """Its runs are those that it added, and that are still stored."""

    id: str
    imported_at: datetime
    uploader: str | None
    options: dict[str, Any]
    runs: int
    files: int
    source: str | None  # the first of its files
    machines: list[str]


def record_import(store: Store, id: str, options: Mapping[str, Any], uploader: str | None) -> None:
    with store.transaction() as connection:
        connection.execute("DELETE FROM imports WHERE id = ?", [id])
        connection.execute(
            f"INSERT INTO imports VALUES (?, {NOW}, ?, ?)", [id, uploader, to_json(scrubbed(dict(options)))]
        )


def list_imports(store: Store) -> list[Import]:
    """Those that have runs, the newest first."""
    with store.session() as connection:
        found = connection.execute("""
            SELECT imports.*, runs, files, source, machines FROM imports JOIN (
                SELECT import_id, count(*) AS runs, count(DISTINCT source) AS files, arg_min(source, key) AS source,
                    list_sort(list(DISTINCT machine)) AS machines
                FROM runs GROUP BY import_id
            ) ON import_id = id ORDER BY imported_at DESC
        """)
        rows = fetch_dicts(found)
    for row in rows:
        row |= {"options": msgspec.json.decode(row["options"]), "imported_at": row["imported_at"].replace(tzinfo=UTC)}
    return [Import(**row) for row in rows]


def find_import(store: Store, id: str) -> Import:
    if found := next((each for each in list_imports(store) if each.id == id), None):
        return found
    raise VkwatchError(f"No import has the id {id}. `vkwatch import --list` shows them.")


def imported_runs(store: Store, id: str) -> list[Run]:
    return list(load_runs(store, _selection(store, id)))


def undo_import(store: Store, id: str) -> tuple[int, int]:
    """Remove an import's runs, and bring back those that it replaced. Both are counted."""
    with store.transaction() as connection:
        find_import(store, id)
        # Older copies of its runs count as evidence again.
        touch(
            connection,
            "SELECT subject_key FROM measurements JOIN runs ON key = run_key "
            "WHERE printout IN (SELECT printout FROM runs WHERE import_id = ?)",
            id,
        )
        replaced = connection.execute(
            "SELECT earlier_import, uploader, record FROM replaced_runs WHERE import_id = ? ORDER BY 1, 2, rowid", [id]
        ).fetchall()
        removed = forget_runs(store, _selection(store, id))
        connection.execute("DELETE FROM replaced_runs WHERE $1 IN (import_id, earlier_import)", [id])
        connection.execute("DELETE FROM imports WHERE id = ?", [id])
        restored = 0
        for (earlier, uploader), rows in groupby(replaced, lambda row: (row[0], row[1])):
            if earlier != id:
                runs = [msgspec.json.decode(record, type=Run) for _, _, record in rows]
                restored += add_batch(store, batch_of(runs), uploader, earlier).runs
        return removed, restored


def rewrite_import(store: Store, id: str, runs: Iterable[Run], options: Mapping[str, Any]) -> None:
    """Put corrected runs in the place of an import's. They keep their ids, so the file stays imported."""
    with store.transaction() as connection:
        uploader = find_import(store, id).uploader
        forget_runs(store, _selection(store, id))
        add_batch(store, batch_of(runs), uploader, id)
        connection.execute("UPDATE imports SET options = ? WHERE id = ?", [to_json(scrubbed(dict(options))), id])


def purge_imports(store: Store) -> None:
    """Drop what was kept for undoing the imports whose runs have all been forgotten."""
    with store.transaction() as connection:
        connection.execute("""
            DELETE FROM imports WHERE NOT EXISTS (FROM runs WHERE import_id = imports.id)
                AND NOT EXISTS (FROM replaced_runs JOIN runs USING (import_id) WHERE earlier_import = imports.id);
            DELETE FROM replaced_runs WHERE NOT EXISTS (FROM runs WHERE runs.import_id = replaced_runs.import_id)
        """)


def _selection(store: Store, id: str) -> Selection:
    with store.session() as connection:
        rows = connection.execute("SELECT id FROM runs WHERE import_id = ?", [id]).fetchall()
    return Selection(runs=[run for (run,) in rows])
