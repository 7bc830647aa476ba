"""What regressed, where and by how much."""

from collections.abc import Iterator, Sequence

import streamlit as st

from .. import evidence, names, overview
from ..addresses import live
from ..grid import WINDOW, GridRow, grid_rows, grid_table
from ..markup import heading, link, tag
from ..snapshot import Snapshot
from .controls import View, changes_of, csv_button, show, show_empty_store

_CHANGES = 6
_GRID_ROWS = 15
_GRID_HEADER = (
    "machine", "device", "driver", "policy", "model", "settings", "test", "size_bytes", "baseline", "baseline_value",
    "build", "value", "unit", "speed_ratio", "simulated",
)  # fmt: skip


def page(snapshot: Snapshot) -> None:
    if not snapshot.series:
        View("overview", "Overview")
        return show_empty_store()
    changes = changes_of(snapshot)
    pending = [change for change in changes if change.is_open]
    view = View("overview", "Overview", overview.summary(snapshot, changes, live))
    show(overview.top(snapshot, overview.most_pressing(changes, _CHANGES), changes, live))

    with st.container(horizontal=True, vertical_alignment="bottom"):
        show(
            heading("Speed against a baseline", "each series' newest build; a cell of several is their geometric mean")
        )
        with st.container(width=260):
            builds = {id: id for id in (snapshot.build_ids[key] for key in reversed(snapshot.positions))}
            baseline = view.choose("Baseline", "baseline", builds, blank=f"Up to {WINDOW} builds earlier")
        rows = grid_rows(snapshot, snapshot.find_build(baseline))
        csv_button("Grid CSV", "grid", _GRID_HEADER, lambda: _grid_csv(snapshot, rows))
    shown, pager = view.paged(rows, _GRID_ROWS)
    if rows:
        show(grid_table(snapshot, shown, live))
    else:
        others = link("Timeline", live("timeline")), " has the variants, and ", link("Memory", live("memory"))
        show(tag("p", "No model is measured on the mainline yet. ", *others, " the transfers."))
    pager()
    return view.offer(evidence.CSV_HEADER, lambda: evidence.csv_rows(pending))


def _grid_csv(snapshot: Snapshot, rows: Sequence[GridRow]) -> Iterator[Sequence[object]]:
    for move in (move for row in rows for move in row):
        s = move.series
        yield (
            s.machine, s.device, s.driver, s.policy, s.model, names.settings_text(s.settings), s.test,
            s.size_bytes, move.baseline and snapshot.builds[move.baseline].name, move.before,
            snapshot.builds[move.build].name, move.value, s.unit, move.speed, snapshot.is_simulated(s.machine),
        )  # fmt: skip
