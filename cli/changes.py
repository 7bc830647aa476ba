"""`vkwatch changes`: what got slower, faster or broke, where, and why."""

import atexit
import gc
from typing import Annotated

import typer

from ..analysis.changes.text import FIGURE_COLUMNS, SHIFT_COLUMNS, change_markdown, notes, shift_row, triage_line
from ..analysis.tune.fleet import wrong_defaults
from ..data.model.changes import Change, Kind, State
from ..data.store.queries import list_series
from ..data.store.selection import Selection
from ..data.text import listed
from ..jobs.changes.current import current_changes, find_change, left_out
from .options.common import Db, Json, open_store, print_json, print_table, print_text, say
from .options.filters import with_filters


@with_filters(without=["build"])
def command(
    id: Annotated[str | None, typer.Argument(help="Show this change in full.")] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Exit with 1 if a confirmed regression or a new failure is open.")
    ] = False,
    kind: Annotated[Kind | None, typer.Option(help="Only this kind.")] = None,
    state: Annotated[State | None, typer.Option(help="Only this state.")] = None,
    *,
    only: Selection,
    afresh: Annotated[bool, typer.Option("--afresh", help="Analyse every series again, touched or not.")] = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print reports to paste into an issue.")] = False,
    as_json: Json = False,
    db: Db = None,
) -> None:
    """List regressions, improvements, drift, new failures and better policies, the most pressing first."""
    gc.disable()  # analysis makes no cycles, and searching Numba's objects for some costs a tenth of the time
    atexit.register(gc.freeze)
    store = open_store(db, create=False)
    changes = current_changes(store, afresh=afresh, say=say)
    changes = [find_change(store, id)] if id else changes
    changes = [change for change in changes if kind in (None, change.kind) and state in (None, change.state)]
    if only != Selection():
        wanted = {series.id for series in list_series(store, only).values()}
        changes = [change for change in changes if any(shift.series.id in wanted for shift in change.shifts)]

    if as_json:
        print_json([change.as_json() for change in changes])
    elif not changes:
        empty = not list_series(store, only)
        print_text("No results yet. Try `vkwatch run` or `vkwatch import`." if empty else "No changes.")
    elif markdown:
        print_text("\n---\n\n".join(map(change_markdown, changes)).rstrip())
    elif id:
        _print_in_full(changes[0])
    else:
        print_table(("Id", "Kind", "State", "Cause", "Builds", "What"), map(_row, changes))
        say("`vkwatch changes ID` shows the evidence; `vkwatch triage ID STATE` answers it.")
    if not (id or markdown or kind or state) and only == Selection():
        defaults = wrong_defaults(changes, lambda policy: list_series(store, Selection(policy=policy)).values())
        for sentence in (*(finding.headline for finding in defaults), *left_out(store)):
            (say if as_json else print_text)(sentence)
    if check and (gating := [change.id for change in changes if change.gates]):
        say(f"Open: {', '.join(gating)}.")
        raise typer.Exit(1)


def _row(change: Change) -> tuple[str, ...]:
    what = f"{change.headline}; spares {listed(change.spares, most=4)}" if change.spares else change.headline
    return change.id, change.kind, change.state, "" if change.kind == "policy" else change.cause, change.span, what


def _print_in_full(change: Change) -> None:
    facts = ", ".join((change.id, change.kind, change.state, change.span))
    cause = "" if change.kind == "policy" else f", cause {change.cause}"
    print_text("\n".join((change.headline, facts + cause, "", *notes(change), "")))
    print_table(SHIFT_COLUMNS, map(shift_row, (*change.shifts, *change.costs)), right=FIGURE_COLUMNS)
    if change.history:
        print_text("\n".join(("\nTriage:", *(f"  {triage_line(entry)}" for entry in change.history))))
    if change.failure and change.failure.log:
        print_text(f"\n{change.failure.log}")
    if change.can_bisect:
        print_text(f"\nTo find the commit: vkwatch bisect {change.id}")
    if change.gates and change.can_work_around and not change.workarounds:
        print_text(f"To look for a workaround: vkwatch tune --change {change.id}")
