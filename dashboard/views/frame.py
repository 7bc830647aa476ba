"""What surrounds every page: navigation, style and sign-in."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path

import streamlit as st

from ...data.errors import VkwatchError
from ..components.snapshot import take_snapshot
from ..server.site import Site
from . import access
from .controls import show_error

_HERE = Path(__file__).parent
_SHARED = _HERE.parent / "components"
# Each page's title, module and icon.
PAGES = {
    "Overview": ("overview", "dashboard"),
    "Timeline": ("timeline", "show_chart"),
    "Change": ("change", "troubleshoot"),
    "Compare": ("compare", "compare_arrows"),
    "Memory": ("memory", "memory"),
    "Machines": ("machines", "dns"),
    "Failures": ("failures", "report"),
    "Import": ("import_", "upload"),
}


def _runner(module: str) -> Callable[[], None]:
    def run() -> None:
        try:
            import_module(f".{module}", __package__).page(take_snapshot(Site.running.store))
        except VkwatchError as error:
            show_error(error)

    return run


def run_app() -> None:
    logo = (_SHARED / "logo.svg").read_text(encoding="utf-8")
    # First of all: otherwise the browser's tab takes the page's Material icon, which it would fetch from Google.
    st.set_page_config(page_icon=logo, layout="wide")
    pages = [
        st.Page(_runner(module), title=title, icon=f":material/{icon}:", url_path=title.lower(), default=not index)
        for index, (title, (module, icon)) in enumerate(PAGES.items())
    ]
    page = st.navigation(pages, position="top")
    st.set_page_config(page_title=f"{page.title} · vkwatch")
    st.logo(logo)
    st.html(_SHARED / "style.css")
    st.html(f"<script>{(_HERE / 'page.js').read_text(encoding='utf-8')}</script>", unsafe_allow_javascript=True)
    page.run()
    access.show_sign_in()
