import sys
from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated

import typer

from ..data.errors import VkwatchError
from ..data.store.forget import count_runs, forget_runs
from ..data.store.imports import purge_imports
from ..data.store.selection import Selection
from ..data.text import counted
from .options import common
from .options.common import open_store, print_json, say
from .options.filters import with_filters


@with_filters(without=["test"])
def command(
    runs: Annotated[list[str] | None, typer.Argument(help="Run ids, as `results --json` gives them.")] = None,
    token: Annotated[str | None, typer.Option(help="Only what the token of this name, and nobody else, sent.")] = None,
    *,
    only: Selection,
    since: Annotated[datetime | None, typer.Option(help="Only runs received at this time (UTC) or later.")] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    json: common.Json = False,
    db: common.Db = None,
) -> None:
    """Remove whole runs: those that match every filter given."""
    selection = replace(only, runs=runs or None, uploader=token, since=since and since.replace(tzinfo=UTC))
    # An unset shell variable gives an empty filter, and that is a part of every name.
    if selection == Selection() or "" in (only.device, only.model, only.build):
        raise VkwatchError("Say which runs to forget: ids, or a filter such as --token, --machine or --build.")
    store = open_store(db, create=False)
    count, kept = count_runs(store, selection)
    if not count + kept:
        raise VkwatchError("No runs match. Nothing was removed.")
    if not yes:
        if not sys.stdin.isatty():
            raise VkwatchError(f"This would remove {counted(count, 'run')} for good. Add --yes to do it.")
        if not typer.confirm(f"Remove {counted(count, 'run')} for good?", err=True):
            raise VkwatchError("Nothing was removed.")
    with store.transaction():
        count = forget_runs(store, selection)
        purge_imports(store)
    say(f"Removed {counted(count, 'run')}.")
    if kept:
        say(f"Kept {counted(kept, 'run')} that someone else also sent.")
    if json:
        print_json({"removed": count, "kept": kept})
