"""Options and output that commands share."""

import inspect
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from ...data.config import config_path, section
from ...data.errors import VkwatchError
from ...data.files import scratch_folder
from ...data.model.series import Aliases
from ...data.store.database import Store
from ...data.store.derive import set_aliases
from ...data.text import printable

Db = Annotated[Path | None, typer.Option(help="The store. Default: $VKWATCH_DB, else the user's data folder.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on standard output.")]

Command = Callable[..., None]


def with_parameters(command: Command, parameters: Iterable[inspect.Parameter]) -> Command:
    """Have Typer take these for the command's own."""
    keywords = [p.replace(kind=p.KEYWORD_ONLY) for p in parameters]
    command.__dict__["__signature__"] = inspect.Signature(keywords)
    command.__annotations__ = {p.name: p.annotation for p in keywords}
    return command


def open_store(db: Path | None, create: bool = True) -> Store:
    """The store, with the aliases of vkwatch.toml applied where there is one.

    Without `create`, no file is made: a store that --db names must exist, and a default one that does not is empty.
    """
    store = Store(db)
    if not create and not store.path.exists():
        if db:
            raise VkwatchError(f"There is no store at {store.path}. Check --db.")
        store = Store(scratch_folder() / "empty.duckdb")
    if config_path():
        set_aliases(store, section("aliases", Aliases))
    return store


def print_json(value: object) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(value), indent=2) + b"\n")


def print_text(text: str = "") -> None:
    """Print a result. Imported names cannot steer the terminal."""
    print(printable(text))


def say(text: str) -> None:
    """Tell the user something that is not the command's result."""
    print(printable(text), file=sys.stderr)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], right: Sequence[str] = ()) -> None:
    """Aligned plain text, never wrapped or cut, so that it can be pasted and searched. Empty columns are left out."""
    cells = [["" if cell is None else " ".join(str(cell).split()) for cell in row] for row in rows]
    shown = [column for column in range(len(header)) if any(row[column] for row in cells)]
    widths = {column: max(len(row[column]) for row in (header, *cells)) for column in shown}
    for row in (header, *cells):
        padded = ((str.rjust if header[c] in right else str.ljust)(row[c], widths[c]) for c in shown)
        print_text("  ".join(padded).rstrip())
