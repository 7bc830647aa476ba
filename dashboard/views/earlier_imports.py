"""The imports that the store holds, each with a way to correct it or take it back."""

from collections.abc import Callable, Mapping

import streamlit as st
from markupsafe import Markup

from ...data.errors import VkwatchError
from ...data.store.database import Store
from ...data.store.imports import Import, list_imports, undo_import
from ...data.text import counted, listed
from ...jobs.import_ import Options
from ...jobs.import_corrections import correct_import
from ..components import names
from ..components.markup import heading, link, muted, notice, table
from . import access
from .controls import View, set_parameters, show, show_error, tell

# The options of an import, and what each means when it is left empty.
FIELDS = {
    "machine": "A new one",
    "build": "b4678, hash or label",
    "policy": "default",
    "device": "As read",
    "driver": "As read",
    "model": "As read",
}
_ON_A_PAGE = 8


def show_imports(view: View, store: Store) -> None:
    imports = list_imports(store)
    if not imports:
        return
    shown, pager = view.paged(imports, _ON_A_PAGE)
    rows = (_row(view, each) for each in shown)
    show(heading("Earlier imports"), table(["When", "By", "From", "Runs", "Machines", "Options", ""], rows, ["Runs"]))
    pager()
    if chosen := next((each for each in imports if each.id == st.query_params.get("import")), None):
        _show_form(store, chosen)


def _row(view: View, found: Import) -> list[object]:
    source = f"{found.source} and {found.files - 1:,} more" if found.files > 1 else found.source
    options = {name: value for name, value in found.options.items() if name != "labels"} | found.options.get(
        "labels", {}
    )
    return [
        names.timestamp(found.imported_at),
        found.uploader,
        source,
        f"{found.runs:,}",
        listed(found.machines, most=3),
        muted(*(f"{name}: {value}" for name, value in options.items())),
        link("Correct or undo", view.link(**{"import": found.id}), class_="name"),
    ]


def _show_form(store: Store, chosen: Import) -> None:
    with st.form(f"correct-{chosen.id}"):
        show(
            heading(f"Import {chosen.id}", chosen.source, counted(chosen.runs, "run"), "an empty field stays as it is")
        )
        with st.container(horizontal=True):
            given = {name: st.text_input(f"New {name}").strip() or None for name in FIELDS}
            label = st.text_input("A variant's label").strip()
            meaning = st.text_input("What it is", placeholder="b4678 or policy=NAME").strip()
        with st.container(horizontal=True):
            if st.form_submit_button("Correct", type="primary"):
                _change(lambda: _correct(store, chosen, given, {label: meaning} if label or meaning else {}))
            if st.form_submit_button(f"Undo: remove {counted(chosen.runs, 'run')}"):
                _change(lambda: _undo(store, chosen))


def _change(write: Callable[[], Markup]) -> None:
    if not access.may_write():
        st.rerun()
    try:
        tell(write())
    except VkwatchError as error:
        return show_error(error)
    set_parameters(**{"import": None})
    return st.rerun()


def _correct(store: Store, chosen: Import, given: Mapping[str, str | None], labels: Mapping[str, str]) -> Markup:
    changed = correct_import(store, chosen.id, Options(**given, labels=labels))
    return notice(f"Corrected {counted(changed, 'run')}.", tone="better")


def _undo(store: Store, chosen: Import) -> Markup:
    removed, restored = undo_import(store, chosen.id)
    back = f" Brought back {counted(restored, 'run')} that it had replaced." if restored else None
    return notice(f"Removed {counted(removed, 'run')}.", back, tone="better")
