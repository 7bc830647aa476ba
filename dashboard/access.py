"""What the visitor of a page may do."""

import streamlit as st

from .guard import COOKIE, SIGN_IN, Site

site: Site | None = None  # set by the server before any page runs


def may_write() -> bool:
    """Whether this visitor may triage and import. Ask again at the moment of writing."""
    return site is not None and site.may_write(st.context.cookies.get(COOKIE))


def sign_in() -> None:
    """Offer to sign in or out, on a server where that matters."""
    if site is not None and not site.personal:
        path, words = ("/sign-out", "Sign out") if may_write() else (SIGN_IN, "Sign in to triage and import")
        st.html(f'<a href="{path}" target="_self">{words}</a>')
