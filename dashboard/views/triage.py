"""The form in which a person says what a change is."""

import streamlit as st

from ...data.errors import VkwatchError
from ...data.model.changes import Change
from ...data.store.database import Store
from ...jobs.changes.current import overruled, triage
from ..components.markup import heading, link, muted, notice, prose
from . import access
from .controls import show, tell

_BY_EVIDENCE = "by the evidence"
_MEANINGS = {
    _BY_EVIDENCE: "vkwatch decides, as results arrive",
    "accepted": "Real, and meant. It closes",
    "dismissed": "Not real. It closes",
    "confirmed": "Real, and to be fixed. It stays open",
    "suspected": "Not sure yet. It stays open",
    "recovered": "Fixed, though no result shows it yet. It closes",
}


def show_triage(store: Store, change: Change) -> None:
    show(heading("Triage", "it covers the series and sizes on this page"))
    if not access.may_write():
        return show(muted(link("Sign in", access.sign_in_link(), target="_self"), " to triage."))
    form, saved = f"triage-{change.id}-{len(change.history)}", change.triage
    with st.form(form, border=False):
        states, meanings = list(_MEANINGS), list(_MEANINGS.values())
        index = states.index(saved.state or _BY_EVIDENCE)
        st.radio("State", states, index, captions=meanings, key=f"{form}-state", label_visibility="collapsed")
        st.text_input("Note", saved.note or "", placeholder="Why", key=f"{form}-note")
        st.text_input("Link", saved.link or "", placeholder="The issue or the fix", key=f"{form}-link")
        # A callback keeps the change as it was drawn, whatever has arrived or been said since.
        st.form_submit_button("Save", type="primary", on_click=_save, args=(store, change, form))
    return None


def _save(store: Store, seen: Change, form: str) -> None:
    if not access.may_write():
        return tell(notice("Nothing was saved, since you are no longer signed in.", tone="worse"))
    state, note, address = (st.session_state[f"{form}-{field}"] for field in ("state", "note", "link"))
    try:
        change = triage(
            store, seen.id, None if state == _BY_EVIDENCE else state, note, address, by=access.visitor(), seen=seen
        )
    except VkwatchError as error:
        return tell(notice(prose(str(error)), tone="worse"))
    if other := overruled(change, seen):
        return tell(notice(f"Saved, but someone else was first: {other}", tone="warn"))
    return tell(notice("Saved.", tone="better"))
