"""On a large store, a page does not wait for findings. It shows the last ones, says so, and then catches up."""

from collections.abc import Callable

import streamlit as st

from ...data.errors import VkwatchError
from ...data.model.changes import Change
from ...data.store.database import Store
from ...data.store.draft import is_being_filled
from ...jobs.changes.current import stored_changes
from ..components.markup import notice, tag
from ..components.snapshot import Snapshot
from .controls import show, show_error

_PAUSE_SECONDS = 0.5  # the browser draws the page meanwhile


def make_room() -> None:
    """Before a page is drawn. The note's place is always there, so that what follows keeps its own, and its state."""
    st.session_state["outdated-note"] = st.container(key="outdated").empty()
    st.session_state["outdated-work"] = []


def put_off(work: Callable[[], object]) -> None:
    """Say that the findings which follow are outdated. Once the page is drawn, `work` is done and it is redrawn."""
    st.session_state["outdated-work"].append(work)
    with st.session_state["outdated-note"]:
        text = " The findings on this page do not include the newest runs yet."
        show(notice(tag("b", "Analysing."), text, tone="warn"))


def changes_of(snapshot: Snapshot) -> list[Change]:
    with snapshot.store.session():
        stored = stored_changes(snapshot.store)
        if stored and stored.is_current:
            return stored.changes
        if stored and (snapshot.is_large or is_being_filled(snapshot.store)):
            put_off(snapshot.changes)
            return stored.changes
    with st.spinner("Analysing new runs"):  # it shows only if this takes a while
        return snapshot.changes()


def catch_up(store: Store) -> None:
    """After a page is drawn. What is worked out during a large import would be outdated at once, so that waits."""
    waiting: list[Callable[[], object]] = st.session_state["outdated-work"]
    is_drawn = False

    @st.fragment(run_every=_PAUSE_SECONDS)
    def work_and_redraw() -> None:
        if is_drawn and not is_being_filled(store):
            try:
                for work in waiting:
                    work()
            except VkwatchError as error:
                return show_error(error)
            st.rerun()
        return None

    if waiting:
        work_and_redraw()
        is_drawn = True
