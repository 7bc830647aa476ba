from pathlib import Path
from typing import Annotated

import typer

from ..data.store.backup import back_up
from ..data.store.database import Store
from .options.common import Db, say


def command(path: Annotated[Path, typer.Argument(help="The file to write.", dir_okay=False)], db: Db = None) -> None:
    """Copy the whole store, with triage and tokens. The server can keep running."""
    back_up(Store(db), path)
    say(f"Backed up to {path}.")
