"""One change with its evidence and triage, or the list of all."""

from typing import get_args

import streamlit as st

from ...data.errors import VkwatchError
from ...data.model.changes import Change, Kind, State
from ...data.store.bisections import list_bisections
from ...jobs.changes.current import find_change
from ..components import evidence, news, overview
from ..components.addresses import live
from ..components.snapshot import Snapshot
from .controls import View, chart, filter_test, show, show_empty, show_error
from .outdated import changes_of
from .triage import show_triage

_CHANGES_ON_A_PAGE = 10


def page(snapshot: Snapshot) -> None:
    changes = changes_of(snapshot)
    if id := st.query_params.get("id"):
        try:
            listed = next((change for change in changes if change.id == id), None)
            return _show_change(snapshot, listed or find_change(snapshot.store, id), changes)
        except VkwatchError as error:
            show_error(error, "warn")
    return _list_changes(snapshot, changes)


def _list_changes(snapshot: Snapshot, changes: list[Change]) -> None:
    view = View("changes", "Changes", overview.summary(snapshot, changes))
    with st.container(horizontal=True):
        states = view.choose_many("State", "state", get_args(State))
        kinds = view.choose_many("Kind", "kind", get_args(Kind))
        view.filter(snapshot, ["device"], among=snapshot.listed)
    on_device = filter_test(["device"])
    matching = [
        change
        for change in changes
        if (not states or change.state in states)
        and (not kinds or change.kind in kinds)
        and any(on_device(shift.series) for shift in change.shifts)
    ]
    shown, pager = view.paged(matching, _CHANGES_ON_A_PAGE)
    if changes and not shown:
        show_empty("No change matches these filters", "Clear one of them to see more.")
    else:
        show(overview.change_list(snapshot, shown, live))
    pager()
    view.offer_link_and_csv(evidence.CSV_HEADER, lambda: evidence.csv_rows(matching))


def _show_change(snapshot: Snapshot, change: Change, changes: list[Change]) -> None:
    view = View(f"change-{change.id}", change.headline)
    view.offer_link_and_csv(evidence.CSV_HEADER, lambda: evidence.csv_rows([change]))
    with st.container(horizontal=True):
        show(evidence.status(change))
        with st.container(width="content"):
            show(evidence.related_links(snapshot, change, live))
    bisection = evidence.bisection_of(change, list_bisections(snapshot.store))

    left, right = st.columns([3, 2], gap="large")
    with left:
        across = overview.wrong_default_notices(snapshot, changes, live, only=change)
        show(across, evidence.findings(snapshot, change), evidence.time_breakdown(snapshot, change, live))
        for title, figure in evidence.charts(snapshot, change, live):
            chart(figure, title)
    with right:
        if bisection:
            show(evidence.bisection_report(bisection, change.shifts[0].series))
        if step := evidence.next_step(snapshot, change):
            show(step.title)
            st.code(step.command, language=None, wrap_lines=True)
        show(evidence.commits(snapshot, change), evidence.environment(change))
        show_triage(snapshot.store, change)
        show(news.history(change))
    show(evidence.affected_series(snapshot, change, live), evidence.REPORT_HEADING)
    st.code(evidence.markdown(snapshot, change, bisection), language=None, height=260)
