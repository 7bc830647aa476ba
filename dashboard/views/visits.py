"""When this browser last looked at the overview, and how an open one follows the store."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import streamlit as st

from ...collectors.machine.lock import machine_lock
from ...data.errors import VkwatchError
from ...data.model.changes import Change
from ..components.snapshot import Snapshot, take_snapshot

_COOKIE = "vkwatch_visits"  # the times of the last two, in seconds; 0 for none
_ONE_VISIT = timedelta(minutes=30)  # a reload within it is no new visit, and loses no news
_POLL_SECONDS = 5


def last_visit() -> datetime | None:
    """It holds still while the tab is open, so that what arrives overnight is still news in the morning."""
    if "visits" not in st.session_state:
        now, cookie = datetime.now(UTC), st.context.cookies.get(_COOKIE, "")
        before = latest = None
        if times := re.fullmatch(r"(\d{1,10})\.(\d{1,10})", cookie):
            before, latest = (datetime.fromtimestamp(int(time), UTC) if int(time) else None for time in times.groups())
        is_same_visit = latest and now - latest < _ONE_VISIT
        st.session_state["visits"] = before if is_same_visit else latest, now
    last, this = st.session_state["visits"]
    # A script runs only when its text differs.
    cookie = f"{_COOKIE}={last.timestamp() if last else 0:.0f}.{this.timestamp():.0f}; max-age=31536000; samesite=lax"
    st.html(f"<script>document.cookie = '{cookie}'</script>", unsafe_allow_javascript=True)
    return last


def mark_as_seen() -> None:
    st.session_state["visits"] = datetime.now(UTC), datetime.now(UTC)


def follow_store(snapshot: Snapshot, changes: Sequence[Change]) -> None:
    """Draw the page again when its runs or changes are outdated, but not while a job measures on this machine."""
    checked: list[str | None] = []  # the file's stamps

    @st.fragment(run_every=_POLL_SECONDS)
    def poll() -> None:
        if not checked:  # the page itself is being drawn
            checked.append(None)
        elif (stamp := snapshot.store.stamp()) != checked[0]:
            with suppress(VkwatchError), machine_lock(_give_way):
                if take_snapshot(snapshot.store) is not snapshot or snapshot.changes() != changes:
                    st.rerun()
                checked[0] = stamp

    poll()


def _give_way(waiting: str) -> None:
    raise VkwatchError(waiting)
