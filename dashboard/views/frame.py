"""What surrounds every page: navigation, style and sign-in."""

from functools import partial
from importlib import import_module
from pathlib import Path

import streamlit as st

from ...data.errors import VkwatchError
from ...data.store.derive import former_model_names
from ..components.names import UNNAMED
from ..components.snapshot import Snapshot, take_snapshot
from ..server.site import Site
from . import access, outdated, visits
from .controls import View, show_empty, show_error

_HERE = Path(__file__).parent
_SHARED = _HERE.parent / "components"
# Each page's title, module and icon.
PAGES = {
    "Overview": ("overview", "dashboard"),
    "Timeline": ("timeline", "show_chart"),
    "Change": ("change", "troubleshoot"),
    "Compare": ("compare", "compare_arrows"),
    "Ops": ("ops", "stacked_bar_chart"),
    "Memory": ("memory", "memory"),
    "Machines": ("machines", "dns"),
    "Failures": ("failures", "report"),
    "Import": ("import_", "upload"),
}
_FIRST_STEPS = (
    "vkwatch run --bench llama-bench --bin DIR    # DIR holds llama-bench",
    "vkwatch run --bench transfer --quick         # needs no llama.cpp",
    "vkwatch import LOGS",
    "vkwatch demo                                 # a sample history, in a store of its own",
)


def _run_page(title: str, module: str) -> None:
    outdated.make_room()
    try:
        snapshot = take_snapshot(Site.running.store)
        if snapshot.machines or title == "Import":
            _follow_renamed_models(snapshot)
            import_module(f".{module}", __package__).page(snapshot)
            outdated.catch_up(snapshot.store)
        else:
            View(module, title)
            advice = "Measure a build, or read output that you have saved. The Import page takes a pasted table."
            show_empty("Nothing is measured yet", advice, *_FIRST_STEPS)
            visits.follow_store(snapshot, [])
    except VkwatchError as error:
        show_error(error)


def _follow_renamed_models(snapshot: Snapshot) -> None:
    """llama.cpp changes a model's label now and then, and a saved link may have the old one."""
    asked = st.query_params.get_all("model")
    if asked and (unknown := set(asked) - {series.model for series in snapshot.listed.values()} - {UNNAMED}):
        former = former_model_names(snapshot.store)
        if renamed := unknown & former.keys():
            st.query_params["model"] = [
                new for old in asked for new in (sorted(former[old]) if old in renamed else [old])
            ]


def run_app() -> None:
    logo = (_SHARED / "logo.svg").read_text(encoding="utf-8")
    # First of all: otherwise the browser's tab takes the page's Material icon, which it would fetch from Google.
    st.set_page_config(page_icon=logo, layout="wide")
    pages = [
        st.Page(partial(_run_page, title, module), title=title, icon=f":material/{icon}:", url_path=title.lower())
        for title, (module, icon) in PAGES.items()
    ]
    page = st.navigation(pages, position="top")
    st.set_page_config(page_title=f"{page.title} · vkwatch")
    st.logo(logo)
    st.html(_SHARED / "style.css")
    st.html(f"<script>{(_HERE / 'page.js').read_text(encoding='utf-8')}</script>", unsafe_allow_javascript=True)
    page.run()
    access.show_sign_in()
