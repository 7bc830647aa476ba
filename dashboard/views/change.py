"""One change with its evidence and triage, or the list of all."""

from typing import get_args

import streamlit as st

from ...data.errors import VkwatchError
from ...data.model.changes import Change, Kind, State
from ...data.store.bisections import list_bisections
from ...jobs.changes.current import find_change, triage
from .. import access, evidence, overview
from ..addresses import live
from ..markup import empty_state, heading, link, muted, notice, prose
from ..snapshot import Snapshot
from .controls import View, changes_of, chart, show, show_empty_store

_CHANGES_ON_A_PAGE = 10
_BY_EVIDENCE = "by the evidence"


def page(snapshot: Snapshot) -> None:
    if id := st.query_params.get("id"):
        try:
            return _show_change(snapshot, find_change(snapshot.store, id))
        except VkwatchError as error:
            show(notice(prose(str(error)), tone="warn"))
    return _list_changes(snapshot)


def _list_changes(snapshot: Snapshot) -> None:
    changes = changes_of(snapshot)
    view = View("changes", "Changes", overview.summary(snapshot, changes))
    if not snapshot.series:
        return show_empty_store()
    with st.container(horizontal=True):
        states = view.choose_many("State", "state", {state: state for state in get_args(State)})
        kinds = view.choose_many("Kind", "kind", {kind: kind for kind in get_args(Kind)})
        series = {snapshot.series[key].id for key in view.filter(snapshot, ["device"])}
    matching = [
        change for change in changes
        if change.state in (states or [change.state]) and change.kind in (kinds or [change.kind])
        and any(shift.series.id in series for shift in change.shifts)
    ]  # fmt: skip
    shown, pager = view.paged(matching, _CHANGES_ON_A_PAGE)
    if changes and not shown:
        show(empty_state("No change matches these filters", "Clear one of them to see more."))
    else:
        show(overview.change_cards(snapshot, shown, live) if shown else overview.nothing_open(snapshot))
    pager()
    return view.offer(evidence.CSV_HEADER, lambda: evidence.csv_rows(matching))


def _show_change(snapshot: Snapshot, change: Change) -> None:
    view = View(f"change-{change.id}", change.headline)
    view.offer(evidence.CSV_HEADER, lambda: evidence.csv_rows([change]))
    with st.container(horizontal=True):
        show(evidence.standing(change))
        with st.container(width="content"):
            show(evidence.elsewhere(snapshot, change, live))
    bisection = evidence.bisection_of(change, list_bisections(snapshot.store))

    left, right = st.columns([3, 2], gap="large")
    with left:
        show(evidence.reasons(snapshot, change))
        for title, figure in evidence.charts(snapshot, change, live):
            show(title)
            chart(figure, title.striptags())
    with right:
        if bisection:
            show(evidence.bisection_report(bisection, change.shifts[0].series))
        if step := evidence.next_step(change):
            show(heading(step[0]))
            st.code(step[1], language=None, wrap_lines=True)
        show(evidence.commits(snapshot, change), evidence.environment(change), heading("Triage"))
        _triage_form(snapshot, change)
    show(evidence.reach(snapshot, change, live), heading("Report", "Markdown, for an issue or a pull request"))
    st.code(evidence.markdown(snapshot, change, bisection), language=None, height=260)


def _triage_form(snapshot: Snapshot, change: Change) -> None:
    if not access.may_write():
        return show(muted(link("Sign in", access.SIGN_IN, target="_self"), " to triage."))
    states, said = [_BY_EVIDENCE, *get_args(State)], change.triage
    with st.form(f"triage-{change.id}-{said.at}", border=False):
        state = st.pills(
            "State", states, default=said.state or _BY_EVIDENCE, required=True, label_visibility="collapsed"
        )
        note = st.text_input("Note", said.note or "", placeholder="Why")
        address = st.text_input("Link", said.link or "", placeholder="The issue or the fix")
        if st.form_submit_button("Save", type="primary") and access.may_write():
            try:
                triage(snapshot.store, change.id, None if state == _BY_EVIDENCE else state, note, address)  # type: ignore
            except VkwatchError as error:
                return show(notice(prose(str(error)), tone="worse"))
            st.toast("Saved")
            st.rerun()
    return None
