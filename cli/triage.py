"""`vkwatch triage`: say what a change is."""

import getpass
from typing import Annotated, Literal

import typer

from ..jobs.changes.current import overruled, triage
from .options.common import Db, Json, open_store, print_json, print_text, say


def command(
    id: Annotated[str, typer.Argument(help="A change's id, or the start of one.")],
    state: Annotated[
        Literal["suspected", "confirmed", "accepted", "dismissed", "recovered", "auto"],
        typer.Argument(help="accepted: real, and meant. dismissed: not real. auto: as the evidence says."),
    ],
    note: Annotated[str | None, typer.Option(help='Why. "" removes the note.')] = None,
    link: Annotated[str | None, typer.Option(help='The address of an issue or a fix. "" removes it.')] = None,
    by: Annotated[str | None, typer.Option(help="Who says so. Default: your user name.")] = None,
    as_json: Json = False,
    db: Db = None,
) -> None:
    """Set the state of a change. Accepted and dismissed changes no longer fail `changes --check`."""
    change = triage(open_store(db, create=False), id, None if state == "auto" else state, note, link, by=by or _user())
    if earlier := overruled(change):
        say(earlier)
    if change.reopened:
        say(f"{change.id} has grown since it was last listed, so it stays open. See `vkwatch changes {change.id}`.")
    elif state not in ("auto", change.state) and change.state == "recovered":
        say(f"Later builds show that {change.id} has ended, so it stays recovered.")
    if as_json:
        print_json(change.as_json())
    else:
        print_text(f"{change.id} is {change.state}: {change.headline}")


def _user() -> str | None:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return None
