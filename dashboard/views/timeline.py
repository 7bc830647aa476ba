"""Each device across commits and policies."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import streamlit as st

from ...data.store.charts import Point, Provenance
from ..components.addresses import live
from ..components.labels import remarks
from ..components.markup import empty_state
from ..components.panels import CSV_HEADER, WHOLE_SPAN, Span, csv_rows, panel_title, panels_of, timeline_of
from ..components.snapshot import FACETS, Snapshot
from .controls import View, chart, set_parameters, show, show_empty
from .outdated import changes_of
from .point import show_points

PANELS_ON_A_PAGE = 6


def page(snapshot: Snapshot) -> None:
    view = View("timeline", "Timeline", "Click a point for its runs, and a second to compare the two")
    with st.container(horizontal=True):
        chosen = view.filter(snapshot, list(FACETS))
    matching = panels_of(snapshot, chosen)
    panels, pager = view.paged(matching, PANELS_ON_A_PAGE)
    if len(matching) > len(panels):  # their order moves as runs arrive, so a link names those that it showed
        asked = snapshot.find_series(st.query_params.get_all("panel")[:PANELS_ON_A_PAGE]).values()
        panels = list(dict.fromkeys(panel for key in asked for panel in matching if key in panel)) or panels
        view.pin("panel", [snapshot.series[panel[0]].id for panel in panels])
    shown = [key for panel in panels for key in panel]
    with st.container(horizontal=True, vertical_alignment="bottom"):
        scale = view.switch("Scale", "scale", {"absolute": "Absolute", "relative": "Relative"}, "absolute")
        span = _choose_span(view, snapshot, shown)
        pager()
    view.offer_link_and_csv(CSV_HEADER, lambda: csv_rows(snapshot, shown, span))
    if not panels:
        return show_empty("No series matches these filters", "Clear one of them to see more.")

    provenances = snapshot.provenance(shown)
    changes, points = changes_of(snapshot), list(_picked_points(snapshot))
    picked = [(snapshot.known[series].id, build) for series, build in points]
    rows = [panels[start : start + 2] for start in range(0, len(panels), 2)]
    # What a click opens goes right under the chart that was clicked.
    opened = next((row for row in rows if points and any(points[-1].series in panel for panel in row)), None)
    if points and opened is None:
        show_points(snapshot, points)
    for row in rows:
        for column, panel in zip(st.columns(min(2, len(panels)), gap="medium"), row, strict=False):
            provenance = Provenance.merge([provenances[key] for key in panel])
            title = panel_title(snapshot, panel, provenance.simulated, live)
            timeline = timeline_of(snapshot, panel, changes, live, span)
            timeline = replace(timeline, picked=picked, relative=scale == "relative", clickable=True)
            figure = timeline.draw(300 if len(panels) > 2 else 380)
            key = f"chart-{snapshot.series[panel[0]].id}"
            with column:
                if timeline.builds:
                    chart(figure, title, key=key, on_select=partial(_pick, snapshot, key), selection_mode="points")
                else:
                    show(title, empty_state("No build between From and To", "Widen them to see this series."))
                show(remarks(provenance))
        if row is opened:
            show_points(snapshot, points)
    return None


def _choose_span(view: View, snapshot: Snapshot, series: Sequence[int]) -> Span:
    """The lists offer the builds that these series have. The link names both ends, so that later builds stay out.

    Ends that were chosen the wrong way round are swapped.
    """
    measured = {build for history in snapshot.histories(series).values() for build in history["build"].tolist()}
    builds = [build for build in snapshot.positions if build in measured]
    if not builds:
        return WHOLE_SPAN
    oldest, newest = snapshot.build_ids[builds[0]], snapshot.build_ids[builds[-1]]
    with st.container(horizontal=True, width=380):
        first = view.choose_build("From", "from", snapshot, builds, f"First ({oldest})")
        last = view.choose_build("To", "to", snapshot, builds, f"Newest ({newest})")
    view.pin("from", oldest)
    view.pin("to", newest)
    ends = [end if end in snapshot.positions else usual for end, usual in ((first, builds[0]), (last, builds[-1]))]
    return min(ends, key=snapshot.positions.__getitem__), max(ends, key=snapshot.positions.__getitem__)


def _picked_points(snapshot: Snapshot) -> Iterator[Point]:
    for id in st.query_params.get_all("point")[-2:]:
        series, _, build = id.partition("@")
        if (series_key := snapshot.find_series([series]).get(series)) and (build_key := snapshot.find_build(build)):
            yield Point(series_key, build_key)


def _pick(snapshot: Snapshot, key: str) -> None:
    """A click adds a point to the last one picked, or takes a picked one away."""
    clicked: Sequence[dict] = st.session_state[key].selection.points
    if clicked and (data := clicked[-1].get("customdata")):
        id, picked = f"{data[0]}@{snapshot.build_ids.get(data[1])}", st.query_params.get_all("point")
        set_parameters(point=[other for other in picked if other != id] if id in picked else [*picked[-1:], id])
