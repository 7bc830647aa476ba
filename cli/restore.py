from pathlib import Path
from typing import Annotated

import typer

from ..data.store.backup import restore
from ..data.store.database import Store
from .options.common import Db, say


def command(
    path: Annotated[Path, typer.Argument(help="A file that `backup` wrote.", exists=True, dir_okay=False)],
    db: Db = None,
) -> None:
    """Replace the store with a backup. The server can keep running, and the old store is kept beside it."""
    kept = restore(Store(db), path, say)
    say(f"Restored {path}." + (f" The store that it replaced is now {kept}." if kept else ""))
