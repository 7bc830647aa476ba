"""The overview and the open changes as one Markdown page."""

from collections.abc import Sequence

from ...data.model.changes import Change
from ...data.store.activity import Fault
from ...data.store.bisections import list_bisections
from ...data.store.database import Store
from ...data.text import markdown_table, markdown_text
from ...jobs.changes.current import current_changes
from ..components import evidence, names, overview
from ..components.grid import WINDOW, cell_texts, grid_columns, grid_rows, moves_in
from ..components.labels import warnings
from ..components.snapshot import Snapshot, take_snapshot

_IN_FULL = 20


def markdown_report(store: Store) -> str:
    changes, snapshot, bisections = current_changes(store), take_snapshot(store), list_bisections(store)
    faults = [_fault_row(snapshot, fault) for fault in overview.new_faults(snapshot)]
    stale = [(name, names.timestamp(machine.last_run)) for name, machine in overview.stale_machines(snapshot).items()]
    pending = [change for change in changes if change.is_open][:_IN_FULL]
    details = [evidence.markdown(snapshot, change, evidence.bisection_of(change, bisections)) for change in pending]
    parts = [
        "# vkwatch report",
        markdown_text(overview.summary(snapshot, changes).striptags()),
        *(markdown_text(found.headline) for found in overview.find_wrong_defaults(snapshot, changes)),
        _section("Changes", ("Id", "Kind", "State", "Cause", "Builds", "What", "Labels"), [*map(_change_row, changes)]),
        _grid(snapshot),
        _section("New failures", ("Kind", "Signature", "Builds", "Devices"), faults),
        _section("Stale machines", ("Machine", "Last run"), stale),
        "## Open changes in full" if details else None,
    ]
    return "\n\n".join(filter(None, parts + details))


def _change_row(change: Change) -> Sequence[object]:
    labels = ", ".join(warnings((shift.series for shift in change.shifts), change.simulated))
    return change.id, change.kind, change.state, change.cause, change.span, change.headline, labels


def _fault_row(snapshot: Snapshot, fault: Fault) -> Sequence[object]:
    devices = ", ".join(overview.fault_devices(snapshot, fault))
    label = " (simulated)" if fault.provenance.simulated else ""
    return fault.kind, fault.signature, " to ".join(overview.fault_span(snapshot, fault)), devices + label


def _section(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> str | None:
    return f"## {title}\n\n{markdown_table(header, rows)}" if rows else None


def _grid(snapshot: Snapshot) -> str | None:
    rows = grid_rows(snapshot, None)
    tests, lines = grid_columns(rows), []
    for row in rows:
        series = row[0].series
        labels = warnings((move.series for move in row), snapshot.is_simulated(series.machine))
        device = [snapshot.device_names[names.device_key(series)], names.backend_and_driver(series), *labels]
        cells = [device, [series.policy], *(cell_texts(moves_in(row, test)) for test in tests)]
        lines.append([", ".join(filter(None, parts)) for parts in cells])
    return _section(f"Speed against up to {WINDOW} builds earlier", ["Device", "Policy", *tests], lines)
