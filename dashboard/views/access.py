"""What the visitor of a page may do."""

import streamlit as st

from ..server.site import COOKIE, SIGN_IN, SIGN_OUT, Site


def may_write() -> bool:
    """Whether this visitor may triage and import. Ask again at the moment of writing."""
    return Site.running.may_write(st.context.cookies.get(COOKIE))


def visitor() -> str | None:
    """The name of the maintainer who is signed in, to record with a triage or an import."""
    return Site.running.visitor(st.context.cookies.get(COOKIE))


def show_sign_in() -> None:
    """Offer to sign in or out, on a server where that matters."""
    if not Site.running.is_personal:
        path, words = (SIGN_OUT, "Sign out") if may_write() else (SIGN_IN, "Sign in to triage and import")
        st.html(f'<a href="{path}" target="_self">{words}</a>')
