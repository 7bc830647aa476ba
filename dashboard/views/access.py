"""What the visitor of a page may do."""

from urllib.parse import urlencode, urlsplit

import streamlit as st

from ..components.markup import link
from ..server.site import COOKIE, SIGN_OUT, Site, sign_in_address


def may_write() -> bool:
    """Whether this visitor may triage and import. Ask again at the moment of writing."""
    return Site.running.may_write(st.context.cookies.get(COOKIE))


def visitor() -> str | None:
    """The name of the maintainer who is signed in, to record with a triage or an import."""
    return Site.running.visitor(st.context.cookies.get(COOKIE))


def sign_in_link() -> str:
    """The sign-in page, which leads back to this view."""
    query = urlencode({name: st.query_params.get_all(name) for name in st.query_params}, doseq=True)
    return sign_in_address(f"{urlsplit(st.context.url or '').path or '/'}?{query}".rstrip("?"))


def show_sign_in() -> None:
    """Offer to sign in or out, on a server where that matters."""
    if not Site.running.is_personal:
        name = visitor()
        words, address = (f"Sign out ({name})", SIGN_OUT) if name else ("Sign in to triage and import", sign_in_link())
        st.html(link(words, address, target="_self"))
