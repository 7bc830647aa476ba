"""What every page is built from. The address bar holds a view's whole state, and widgets only mirror it."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import plotly.graph_objects as go
import streamlit as st
from markupsafe import Markup

from ...data.errors import VkwatchError
from ...data.model.series import Series
from ...data.text import natural_order
from ..components.addresses import live
from ..components.markup import Tone, empty_state, join, muted, notice, prose, tag
from ..components.snapshot import FACETS, Snapshot, facets_of
from ..components.spreadsheet import csv_text
from ..figures.style import CONFIG

Options = Mapping[str, str] | Sequence[str]  # ids with their labels, or ids that are their own labels
Clears = Sequence[str]  # the parameters that a new choice removes
Rows = Callable[[], Iterable[Sequence[object]]]
T = TypeVar("T")

_TRANSIENT = ("page", "panel", "point")  # parameters that mean nothing under another filter


def show(*parts: object) -> None:
    if body := join(*parts):
        st.html(tag("div", body, class_="vk"))


def chart(figure: go.Figure, title: Markup, **settings: Any) -> None:
    show(title)
    st.plotly_chart(figure, config=CONFIG, alt=title.striptags(), **settings)


def tell(message: Markup) -> None:
    """Show this under the title of the page that is drawn next."""
    st.session_state["told-text"] = message


def reveal(key: str, content: object) -> None:
    """Scroll to the container with this key, whenever its content differs: a script runs only if its text does."""
    st.html(f"<script>vkwatchReveal('.st-key-{key}') // {hash(content)}</script>", unsafe_allow_javascript=True)


def chart_grid(charts: Sequence[tuple[Markup, go.Figure]]) -> None:
    """Titled charts, two to a row."""
    columns = [column for _ in range(0, len(charts), 2) for column in st.columns(2, gap="medium")]
    for index, (title, figure) in enumerate(charts):
        with columns[index]:
            chart(figure, title, key=f"grid-{index}")


class View:
    """One run of a page: its title, the choices that it was drawn with, and its link and CSV."""

    def __init__(self, name: str, title: object, *subtitle: object) -> None:
        self.name = name
        self._chosen: dict[str, Any] = {}  # what the link spells out
        with st.container(horizontal=True, wrap=False, vertical_alignment="center", key="title"):
            show(tag("h1", title), muted(*subtitle))
            self._tools = st.container(horizontal=True, width="content")
        with st.container(key="told"):  # always there, so that what follows keeps its place and its state
            if told := st.session_state.pop("told-text", None):
                show(told)
                reveal("told", told)

    def choose(
        self, label: str, name: str, options: Options, default: str | None = None, clears: Clears = _TRANSIENT
    ) -> str | None:
        """A drop-down list. Gives the chosen id, or None if there are no options."""
        value = _linked(label, name, options) or default or next(iter(options), None)
        self.select(label, name, options, value, clears)
        return value

    def select(self, label: str, name: str, options: Options, value: str | None, clears: Clears) -> None:
        """A drop-down list that shows `value`, for a page that has read the address itself."""
        st.selectbox(label, list(options), format_func=_labeller(options), **self._mirror(name, value, clears))

    def choose_optional(self, label: str, name: str, options: Sequence[str], blank: str) -> str | None:
        """A drop-down list that can be left empty. `blank` says what that means."""
        value = _linked(label, name, options)
        st.selectbox(label, options, index=None, placeholder=blank, **self._mirror(name, value, ()))
        return value

    def choose_build(
        self, label: str, name: str, snapshot: Snapshot, builds: Iterable[int], unset: int | str, clears: Clears = ()
    ) -> int | None:
        """A list of these builds, and of the one that the link names. `unset` is a build, or what no choice means."""
        linked = snapshot.find_build(st.query_params.get(name))
        if st.query_params.get(name) and linked is None:
            st.toast(f"The link's build for {label} is not in this store, so another is shown.")
        chosen = linked or (unset if isinstance(unset, int) else None)
        offered = {*builds, chosen}
        options = [id for key, id in reversed(snapshot.build_ids.items()) if key in offered]
        settings = self._mirror(name, chosen and snapshot.build_ids[chosen], clears)
        if isinstance(unset, str):
            settings |= {"index": None, "placeholder": unset}
        st.selectbox(label, options, **settings)
        return chosen

    def switch(self, label: str, name: str, options: Mapping[str, str], default: str, clears: Clears = ()) -> str:
        """A row of buttons. Their labels are Markdown, so they must never be a user's text."""
        value = _linked(label, name, options) or default
        settings = self._mirror(name, value, clears)
        st.segmented_control(label, list(options), required=True, format_func=options.__getitem__, **settings)
        return value

    def choose_many(self, label: str, name: str, options: Options) -> list[str]:
        """None chosen means all. An id that is not on offer stays chosen, and so matches nothing."""
        values = list(dict.fromkeys(st.query_params.get_all(name)))
        offered = list(dict.fromkeys([*values, *options]))
        settings = self._mirror(name, values, _TRANSIENT)
        st.multiselect(label, offered, format_func=_labeller(options), placeholder="All", wrap=False, **settings)
        return values

    def filter(self, snapshot: Snapshot, facets: Sequence[str], among: Mapping[int, Series] | None = None) -> set[int]:
        """A widget for each facet that has a choice, offering what the others leave. Gives the series that match."""
        index, everything = (facets_of(among), set(among)) if among else (snapshot.facets, set(snapshot.series))
        matching = {
            facet: set().union(*(index[facet].get(value, ()) for value in values))
            for facet in facets
            if (values := st.query_params.get_all(facet))
        }
        for facet in facets:
            left = everything.intersection(*(keys for other, keys in matching.items() if other != facet))
            chosen = st.query_params.get_all(facet)
            if chosen or len(index[facet]) > 1:
                offered = (id for id, keys in index[facet].items() if id in chosen or not keys.isdisjoint(left))
                label = _labeller(snapshot.device_names if facet == "device" else {})
                ordered = sorted(offered, key=lambda id: natural_order(label(id)))
                self.choose_many(facet.title(), facet, {id: label(id) for id in ordered})
        return everything.intersection(*matching.values())

    def paged(self, items: Sequence[T], size: int, name: str = "page") -> tuple[Sequence[T], Callable[[], None]]:
        """The page that the address asks for, and a function that draws the way to the others."""
        pages = max(1, math.ceil(len(items) / size))
        asked = st.query_params.get(name, "")
        page = min(max(int(asked), 1), pages) if re.fullmatch(r"[0-9]{1,9}", asked) else 1

        def pager() -> None:
            if pages > 1:
                with st.container(horizontal=True, vertical_alignment="center"):
                    st.pagination(pages, width=min(340, 160 + 36 * pages), **self._mirror(name, page, ["panel"]))
                    show(muted(f"{(page - 1) * size + 1} to {min(page * size, len(items))} of {len(items):,}"))

        return items[(page - 1) * size : page * size], pager

    def offer_link_and_csv(self, header: Sequence[str], rows: Rows) -> None:
        """The link spells out the defaults too, since those move as runs arrive. The CSV is made on demand."""
        query = self.address(self.name).partition("?")[2]
        with self._tools:
            with st.popover("Link", icon=":material/link:"):
                st.code(f"{st.context.url}?{query}".rstrip("?"), language=None, wrap_lines=True)
            csv_button("CSV", self.name, header, rows)

    def pin(self, name: str, value: object) -> None:
        """Put in the link what the page took for a choice that was left open."""
        self._chosen[name] = self._chosen.get(name) or value

    def link(self, **changed: object) -> str:
        """This page as the address bar has it, with some parameters changed. Open choices stay open."""
        return live(self.name, **_parameters() | changed)  # type: ignore

    def address(self, page: str, /, **changed: Any) -> str:
        """This view, with some parameters changed."""
        return live(page, **_parameters() | self._chosen | changed)

    def _mirror(self, name: str, value: object, clears: Clears) -> dict[str, Any]:
        """The settings that make a widget show this value, and write a new one to the address."""
        key = f"{self.name}-{name}"
        st.session_state[key] = self._chosen[name] = value
        cleared = dict.fromkeys(clears)
        return {"key": key, "on_change": lambda: set_parameters(**cleared | {name: st.session_state[key]})}


def filter_test(facets: Iterable[str]) -> Callable[[Series], bool]:
    """What tells whether a series passes the address's filters on these facets."""
    wanted = [(FACETS[facet], values) for facet in facets if (values := st.query_params.get_all(facet))]
    return lambda series: all(value_of(series) in values for value_of, values in wanted)


def _linked(label: str, name: str, options: Options) -> str | None:
    """The option that the address names, if it is on offer."""
    value = st.query_params.get(name)
    if value and value not in options:
        st.toast(f"The link's {label.lower()} is not on offer here, so another is shown.")
    return value if value in options else None


def _labeller(options: Options) -> Callable[[str], str]:
    """An id that has no label is its own."""
    labels = options if isinstance(options, Mapping) else {}
    return lambda id: labels.get(id, id)


def set_parameters(**changed: object) -> None:
    """In one step, so that Back undoes it in one. An empty value removes its parameter."""
    st.query_params.from_dict({name: value for name, value in (_parameters() | changed).items() if value})  # type: ignore


def _parameters() -> dict[str, Any]:
    return {name: st.query_params.get_all(name) for name in st.query_params}


def csv_button(label: str, name: str, header: Sequence[str], rows: Rows) -> None:
    file, icon = f"vkwatch-{name}.csv", ":material/download:"
    st.download_button(label, lambda: csv_text(header, rows()), file, "text/csv", on_click="ignore", icon=icon)


def show_empty(title: str, advice: str, *commands: str) -> None:
    show(empty_state(title, advice, *commands))


def show_error(error: VkwatchError, tone: Tone = "worse") -> None:
    show(notice(prose(str(error)), tone=tone))
