import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import typer

from ..data.store.results import count_results, list_results, write_results
from ..data.store.selection import Selection
from ..data.text import format_bytes, format_settings, format_value
from .options import common
from .options.common import open_store, print_table, say
from .options.filters import with_filters

TABLE_ROWS = 200
_HEADER = (
    "machine",
    "device",
    "backend",
    "driver",
    "policy",
    "benchmark",
    "model",
    "settings",
    "test",
    "op",
    "size",
    "build",
    "result",
)


@with_filters()
def command(
    only: Selection,
    limit: Annotated[
        int | None, typer.Option(min=1, help=f"Only the last N rows. Default: {TABLE_ROWS} in a table, all in JSON.")
    ] = None,
    json: common.Json = False,
    db: common.Db = None,
) -> None:
    """List measurements, one row for each test of each run, in the order stored."""
    store = open_store(db, create=False)
    if json:
        # Through a file, so that a slow reader of the pipe does not hold the store.
        with TemporaryDirectory() as folder:
            path = Path(folder, "results.json")
            write_results(store, only, path, "json", limit)
            with path.open("rb") as file:
                shutil.copyfileobj(file, sys.stdout.buffer)
        return
    with store.session():
        total, rows = count_results(store, only), list_results(store, only, limit or TABLE_ROWS)
    if not rows:
        empty = "No results yet. Measure with `vkwatch run`, or read saved output with `vkwatch import`."
        say(empty if only == Selection() else "No results match.")
        return
    print_table(_HEADER, map(_cells, rows), right=("size", "result"))
    if total > len(rows):
        say(f"The last {len(rows):,} of {total:,} rows. Filter them, or raise --limit.")


def _cells(row: dict[str, Any]) -> list[object]:
    result = f"failed: {row['failure']}" if row["value"] is None else format_value(row["value"], row["unit"])
    if row["stddev"] is not None and row["value"] is not None:
        result = f"{format_value(row['value'])} ± {format_value(row['stddev'], row['unit'])}"
    model = row["model"] or ""
    memory = (row["extra"] or {}).get("memory")
    settings = ({"memory": memory} if memory else {}) | row["settings"]
    row = row | {
        "device": f"{row['device']} [software]" if row["memory_class"] == "software" else row["device"],
        "model": f"{model} (random weights)".lstrip() if row["random_weights"] and "random" not in model else model,
        "settings": format_settings(settings),
        "size": row["size_bytes"] and format_bytes(row["size_bytes"]),
        "result": f"{result} [simulated]" if row["simulated"] else result,
    }
    return [row[column] for column in _HEADER]
