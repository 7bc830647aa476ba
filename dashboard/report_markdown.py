"""The overview and the open changes as one Markdown page."""

from collections.abc import Iterator, Sequence

from ..data.store.bisections import list_bisections
from ..data.store.database import Store
from ..data.text import markdown_table, markdown_text
from ..jobs.changes.current import current_changes
from . import evidence, names, overview
from .grid import WINDOW, cell_texts, grid_columns, grid_rows
from .labels import warnings
from .snapshot import Snapshot, take_snapshot

_IN_FULL = 20


def markdown_report(store: Store) -> str:
    changes, snapshot, bisections = current_changes(store), take_snapshot(store), list_bisections(store)
    listed = [
        (change.id, change.kind, change.state, change.cause, change.span, change.headline,
         ", ".join(warnings((shift.series for shift in change.shifts), change.simulated)))
        for change in changes
    ]  # fmt: skip
    faults = [
        (fault.kind, fault.signature, " to ".join(overview.fault_span(snapshot, fault)),
         ", ".join(overview.fault_devices(snapshot, fault)) + " (simulated)" * fault.provenance.simulated)
        for fault in overview.new_faults(snapshot)
    ]  # fmt: skip
    stale = [(name, names.timestamp(machine.last_run)) for name, machine in overview.stale_machines(snapshot).items()]
    pending = [change for change in changes if change.is_open][:_IN_FULL]
    details = [evidence.markdown(snapshot, change, evidence.bisection_of(change, bisections)) for change in pending]
    return "\n\n".join([
        "# vkwatch report", markdown_text(overview.summary(snapshot, changes).striptags()),
        *_section("Changes", ("Id", "Kind", "State", "Cause", "Builds", "What", "Labels"), listed),
        *_grid(snapshot),
        *_section("New failures", ("Kind", "Signature", "Builds", "Devices"), faults),
        *_section("Stale machines", ("Machine", "Last run"), stale),
        *(["## Open changes in full", *details] if details else []),
    ])  # fmt: skip


def _section(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> list[str]:
    return [f"## {title}", markdown_table(header, rows)] if rows else []


def _grid(snapshot: Snapshot) -> Iterator[str]:
    rows = grid_rows(snapshot, None)
    tests, lines = grid_columns(rows), []
    for row in rows:
        series = row[0].series
        labels = warnings((move.series for move in row), snapshot.is_simulated(series.machine))
        device = [snapshot.device_names[names.device_key(series)], names.driver_name(series), *labels]
        cells = (cell_texts([move for move in row if move.series.test == test]) for test in tests)
        lines.append(
            [", ".join(filter(None, device)), series.policy, *(", ".join(filter(None, cell)) for cell in cells)]
        )
    yield from _section(f"Speed against up to {WINDOW} builds earlier", ["Device", "Policy", *tests], lines)
