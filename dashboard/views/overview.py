"""What regressed, where and by how much."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta

import streamlit as st

from ...data.model.changes import Change
from ..components import evidence, names, news, overview
from ..components.addresses import live
from ..components.grid import WINDOW, GridRow, grid_rows, grid_table
from ..components.markup import heading, link, tag
from ..components.snapshot import Snapshot
from ..components.spreadsheet import SERIES_FIELDS, series_fields
from . import visits
from .controls import View, csv_button, show
from .outdated import changes_of

_CHANGES = 6
_GRID_ROWS = 15
_GRID_HEADER = (*SERIES_FIELDS, "baseline", "baseline_value", "build", "value", "unit", "speed_ratio", "simulated")


def page(snapshot: Snapshot) -> None:
    changes = changes_of(snapshot)
    pending = [change for change in changes if change.is_open]
    view = View("overview", "Overview", overview.summary(snapshot, changes, live))
    _show_news(snapshot, changes)
    show(overview.headlines(snapshot, changes, _CHANGES, live))

    with st.container(horizontal=True, vertical_alignment="bottom"):
        show(heading("Speed against a baseline", "each series' newest build; for several, their geometric mean"))
        with st.container(width=260):
            default = f"Up to {WINDOW} builds earlier"
            baseline = view.choose_build("Baseline", "baseline", snapshot, snapshot.positions, default, ["page"])
        rows = grid_rows(snapshot, baseline if baseline in snapshot.positions else None)
        csv_button("Grid CSV", "grid", _GRID_HEADER, lambda: _grid_csv(snapshot, rows))
    shown, pager = view.paged(rows, _GRID_ROWS)
    if rows:
        show(grid_table(snapshot, shown, live))
    else:
        others = link("Timeline", live("timeline")), " has the variants, and ", link("Memory", live("memory"))
        show(tag("p", "No model is measured on the mainline yet. ", *others, " the transfers."))
    pager()
    view.offer_link_and_csv(evidence.CSV_HEADER, lambda: evidence.csv_rows(pending))
    visits.follow_store(snapshot, changes)


def _show_news(snapshot: Snapshot, changes: Sequence[Change]) -> None:
    last = visits.last_visit()
    title = f"Since you last looked, {names.ago(last)}" if last else "In the last 24 hours"
    with st.container(horizontal=True, key="news"):
        show(news.digest_of(snapshot, changes, last or datetime.now(UTC) - timedelta(days=1), title, live))
        st.button("Mark as seen", type="tertiary", icon=":material/done:", on_click=visits.mark_as_seen)


def _grid_csv(snapshot: Snapshot, rows: Sequence[GridRow]) -> Iterator[Sequence[object]]:
    for move in (move for row in rows for move in row):
        series, baseline = move.series, move.baseline and snapshot.builds[move.baseline].name
        figures = baseline, move.before, snapshot.builds[move.build].name, move.value, series.unit, move.speed
        yield *series_fields(series), *figures, snapshot.is_simulated(series.machine)
