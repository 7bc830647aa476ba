"""What every page is built from. The address bar holds a view's whole state, and widgets only mirror it."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import plotly.graph_objects as go
import streamlit as st
from markupsafe import Markup

from ...data.model.changes import Change
from ..addresses import live
from ..figures.style import CONFIG
from ..markup import empty_state, join, muted, tag
from ..names import natural
from ..snapshot import Snapshot
from ..spreadsheet import csv_text

Rows = Callable[[], Iterable[Sequence[object]]]
T = TypeVar("T")

_PASSING = ("page", "panel", "point")  # parameters that mean nothing under another filter


def show(*parts: object) -> None:
    if body := join(parts):
        st.html(tag("div", body, class_="vk"))


def changes_of(snapshot: Snapshot) -> list[Change]:
    with st.spinner("Analysing new runs"):  # it shows only if this takes a while
        return snapshot.changes()


def chart(figure: go.Figure, description: str, **settings: Any) -> None:
    st.plotly_chart(figure, config=CONFIG, alt=description, **settings)


def chart_grid(charts: Sequence[tuple[Markup, go.Figure]]) -> None:
    """Titled charts, two to a row."""
    for start in range(0, len(charts), 2):
        for index, column in enumerate(st.columns(2, gap="medium")[: len(charts) - start], start):
            with column:
                show(charts[index][0])
                chart(charts[index][1], charts[index][0].striptags(), key=f"grid-{index}")


class View:
    """One run of a page: its title, the choices that it was drawn with, and its link and CSV."""

    def __init__(self, name: str, title: object, *subtitle: object) -> None:
        self.name = name
        self._chosen: dict[str, Any] = {}
        with st.container(horizontal=True, wrap=False, vertical_alignment="center", key="title"):
            show(tag("h1", title), muted(*subtitle))
            self._tools = st.container(horizontal=True, width="content")

    def choose(
        self, label: str, name: str, options: Mapping[str, str], default: str | None = None, *,
        blank: str | None = None, buttons: bool = False, clears: Sequence[str] = _PASSING,
    ) -> str | None:  # fmt: skip
        """One of the options' ids. `blank` names the choice of none. Buttons take fixed labels, which are Markdown."""
        value = st.query_params.get(name)
        if value not in options:
            if value:
                st.toast(f"The link's {label.lower()} is not on offer here, so another is shown.")
            value = default if default or blank else next(iter(options), None)
        settings: dict[str, Any] = self._mirror(name, value, clears) | {"format_func": options.__getitem__}
        if buttons:
            st.segmented_control(label, list(options), required=True, **settings)
        else:
            st.selectbox(label, list(options), index=None if blank else 0, placeholder=blank, **settings)
        return value

    def choose_many(self, label: str, name: str, options: Mapping[str, str]) -> list[str]:
        """None chosen means all. An id that is not on offer stays chosen, and so matches nothing."""
        values = list(dict.fromkeys(st.query_params.get_all(name)))
        labels = {value: value for value in values} | dict(options)
        settings = self._mirror(name, values, _PASSING)
        st.multiselect(label, list(labels), format_func=labels.__getitem__, placeholder="All", wrap=False, **settings)
        return values

    def filter(self, snapshot: Snapshot, facets: Sequence[str], among: Collection[int] | None = None) -> set[int]:
        """A widget for each facet that has a choice, offering what the others leave. Gives the series that match."""
        index, everything = snapshot.facets, set(snapshot.series if among is None else among)
        matching = {
            facet: set().union(*(index[facet].get(value, ()) for value in values))
            for facet in facets
            if (values := st.query_params.get_all(facet))
        }
        for facet in facets:
            left = everything.intersection(*(keys for other, keys in matching.items() if other != facet))
            chosen = st.query_params.get_all(facet)
            if chosen or sum(not keys.isdisjoint(everything) for keys in index[facet].values()) > 1:
                offered = (id for id, keys in index[facet].items() if id in chosen or not keys.isdisjoint(left))
                options = {id: snapshot.device_names[id] if facet == "device" else id for id in offered}
                self.choose_many(facet.title(), facet, dict(sorted(options.items(), key=lambda o: natural(o[1]))))
        return everything.intersection(*matching.values())

    def paged(self, items: Sequence[T], size: int) -> tuple[Sequence[T], Callable[[], None]]:
        """The page that the address asks for, and a function that draws the way to the others."""
        pages = max(1, -(-len(items) // size))
        asked = st.query_params.get("page", "")
        page = min(max(int(asked), 1), pages) if re.fullmatch(r"[0-9]{1,9}", asked) else 1

        def pager() -> None:
            if pages > 1:
                with st.container(horizontal=True, vertical_alignment="center"):
                    st.pagination(pages, width=min(340, 160 + 36 * pages), **self._mirror("page", page, ["panel"]))
                    show(muted(f"{(page - 1) * size + 1} to {min(page * size, len(items))} of {len(items):,}"))

        return items[(page - 1) * size : page * size], pager

    def offer(self, header: Sequence[str], rows: Rows) -> None:
        """The link spells out the defaults too, since those move as runs arrive. The CSV is made on demand."""
        query = self.address(self.name).partition("?")[2]
        with self._tools:
            with st.popover("Link", icon=":material/link:"):
                st.code(f"{st.context.url}?{query}".rstrip("?"), language=None, wrap_lines=True)
            csv_button("CSV", self.name, header, rows)

    def remember(self, **chosen: object) -> None:
        """Put a choice that has no widget in the link."""
        self._chosen |= chosen

    def address(self, page: str, /, **changed: Any) -> str:
        """This view, with some parameters changed."""
        return live(page, **_parameters() | self._chosen | changed)

    def _mirror(self, name: str, value: object, clears: Sequence[str]) -> dict[str, Any]:
        key = f"{self.name}-{name}"
        st.session_state[key] = self._chosen[name] = value
        return {
            "key": key,
            "on_change": lambda: set_parameters(**dict.fromkeys(clears) | {name: st.session_state[key]}),
        }


def set_parameters(**changed: object) -> None:
    """In one step, so that Back undoes it in one. An empty value removes its parameter."""
    st.query_params.from_dict({name: value for name, value in (_parameters() | changed).items() if value})  # type: ignore


def _parameters() -> dict[str, Any]:
    return {name: st.query_params.get_all(name) for name in st.query_params}


def csv_button(label: str, name: str, header: Sequence[str], rows: Rows) -> None:
    file, icon = f"vkwatch-{name}.csv", ":material/download:"
    st.download_button(label, lambda: csv_text(header, rows()), file, "text/csv", on_click="ignore", icon=icon)


def show_empty_store() -> None:
    show(empty_state(
        "Nothing is measured yet",
        "Measure a build, or read output that you have saved. The Import page takes a pasted table.",
        "vkwatch run --bench llama-bench --bin DIR    # DIR holds llama-bench",
        "vkwatch run --bench transfer --quick         # needs no llama.cpp",
        "vkwatch import LOGS",
        "vkwatch demo                                 # a sample history, in a store of its own",
    ))  # fmt: skip
