from pathlib import Path
from typing import Annotated

import typer

from ..data.errors import VkwatchError
from ..data.store.selection import Selection
from ..jobs.sharing.export import FORMATS, export
from .options import common
from .options.common import open_store, say
from .options.filters import with_filters


@with_filters()
def command(
    path: Annotated[Path | None, typer.Argument(help="The file: .vkw, .csv, .parquet or .jsonl.")] = None,
    out: Annotated[Path | None, typer.Option("--out", "-o", help="The same as PATH.")] = None,
    form: Annotated[str | None, typer.Option("--format", help=f"{', '.join(FORMATS)}. Default: by the name.")] = None,
    *,
    only: Selection,
    db: common.Db = None,
) -> None:
    """Write results as a bundle, CSV, Parquet, or JSONL for compare-llama-bench.py."""
    if not (target := path or out):
        raise VkwatchError("Name the file to write, such as: vkwatch export results.vkw")
    say(f"Wrote {export(open_store(db, create=False), only, target, form)} to {target}.")
