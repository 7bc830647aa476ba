"""Each device across commits and policies."""

from collections.abc import Iterator, Sequence
from functools import partial

import streamlit as st

from ..addresses import live, point_id
from ..labels import remarks
from ..markup import empty_state
from ..panels import CSV_HEADER, Span, csv_rows, panel_title, panels_of, provenance_of, timeline_of
from ..snapshot import FACETS, Snapshot
from .controls import View, changes_of, chart, set_parameters, show, show_empty_store
from .point import Point, show_points

PANELS_ON_A_PAGE = 6


def page(snapshot: Snapshot) -> None:
    view = View("timeline", "Timeline", "Click a point for its runs, and a second to compare the two")
    if not snapshot.series:
        return show_empty_store()
    with st.container(horizontal=True):
        chosen = view.filter(snapshot, list(FACETS))
    matching = panels_of(snapshot, chosen)
    panels, pager = view.paged(matching, PANELS_ON_A_PAGE)
    if len(matching) > len(panels):  # their order moves as runs arrive, so a link names those that it showed
        asked = [snapshot.series_keys.get(id) for id in st.query_params.get_all("panel")[:PANELS_ON_A_PAGE]]
        panels = list(dict.fromkeys(panel for key in asked for panel in matching if key in panel)) or panels
        view.remember(panel=[snapshot.series[panel[0]].id for panel in panels])
    with st.container(horizontal=True, vertical_alignment="bottom"):
        relative = view.choose(
            "Scale", "scale", {"absolute": "Absolute", "relative": "Relative"}, buttons=True, clears=()
        )
        span = _choose_span(view, snapshot)
        pager()
    shown = [key for panel in panels for key in panel]
    view.offer(CSV_HEADER, lambda: csv_rows(snapshot, snapshot.histories(shown), span))
    if not panels:
        return show(empty_state("No series matches these filters", "Clear one of them to see more."))

    snapshot.histories(shown)  # one scan of the store for the whole page
    changes, points = changes_of(snapshot), list(_picked_points(snapshot))
    picked = [(snapshot.series[series].id, build) for series, build in points]
    rows = [panels[start : start + 2] for start in range(0, len(panels), 2)]
    # What a click opens goes right under the chart that was clicked.
    opened = next((row for row in rows if points and any(points[-1].series in panel for panel in row)), None)
    if points and opened is None:
        show_points(snapshot, points)
    for row in rows:
        for column, panel in zip(st.columns(min(2, len(panels)), gap="medium"), row, strict=False):
            provenance = provenance_of(snapshot, panel)
            title = panel_title(snapshot, panel, provenance.simulated, live)
            timeline = timeline_of(
                snapshot, panel, changes, live, span=span, relative=relative == "relative", picked=picked
            )
            key = f"chart-{snapshot.series[panel[0]].id}"
            with column:
                show(title)
                chart(
                    timeline.draw(300 if len(panels) > 2 else 380), title.striptags(), key=key,
                    on_select=partial(_pick, snapshot, key), selection_mode="points",
                )  # fmt: skip
                show(remarks(provenance))
        if row is opened:
            show_points(snapshot, points)
    return None


def _choose_span(view: View, snapshot: Snapshot) -> Span:
    if len(snapshot.positions) < 3:
        return None, None
    builds = {id: id for id in (snapshot.build_ids[key] for key in reversed(snapshot.positions))}
    with st.container(horizontal=True, width=380):
        first = view.choose("From", "from", builds, blank="First build", clears=())
        last = view.choose("To", "to", builds, blank="Newest build", clears=())
    return snapshot.find_build(first), snapshot.find_build(last)


def _picked_points(snapshot: Snapshot) -> Iterator[Point]:
    for id in st.query_params.get_all("point")[-2:]:
        series, _, build = id.partition("@")
        if (series_key := snapshot.series_keys.get(series)) and (build_key := snapshot.find_build(build)):
            yield Point(series_key, build_key)


def _pick(snapshot: Snapshot, key: str) -> None:
    """A click adds a point to the last one picked, or takes a picked one away."""
    clicked: Sequence[dict] = st.session_state[key].selection.points
    if clicked and (data := clicked[-1].get("customdata")):
        id, picked = point_id(data[0], snapshot.build_ids.get(data[1])), st.query_params.get_all("point")
        set_parameters(point=[other for other in picked if other != id] if id in picked else [*picked[-1:], id])
