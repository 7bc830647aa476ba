"""HTML that the pages and the static report share. Whatever is not Markup already is escaped."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from markupsafe import Markup, escape

from ..figures.style import Palette

Tone = Literal["worse", "better", "warn", "plain"]


def tag(name: str, *children: object, **attributes: object) -> Markup:
    """An element. None is left out, as a child or an attribute; `class_` is `class`."""
    written = "".join(f' {key.rstrip("_")}="{escape(value)}"' for key, value in attributes.items() if value is not None)
    return Markup(f"<{name}{written}>{join(*children)}" + ("" if name == "img" else f"</{name}>"))


def join(*parts: object, separator: str = "") -> Markup:
    """The parts in a row, without those that are None or empty."""
    return Markup(separator.join(escape(part) for part in parts if part is not None and part != ""))


def link(text: object, address: str | None, **attributes: object) -> Markup:
    """A link to one of our own pages, or the text alone where there is no such page."""
    return tag("a" if address else "span", text, href=address, **attributes)


def outside_link(text: object, address: str | None) -> Markup:
    """A link to an address from uploaded data. Only a web address becomes one."""
    if address and re.fullmatch(r"https?://\S+", address):
        return tag("a", text, href=address, target="_blank", rel="noopener noreferrer")
    return tag("span", text)


def linkified(text: str) -> Markup:
    parts = re.split(r"(https?://[^\s<>\"]*[^\s<>\".,;:)])", text)
    return join(*(outside_link(part, part) if index % 2 else part for index, part in enumerate(parts)))


def prose(text: str) -> Markup:
    """One of vkwatch's own messages, with the commands that it puts in backticks shown as code."""
    return join(*(tag("code", part) if index % 2 else part for index, part in enumerate(re.split("`([^`]+)`", text))))


def muted(*parts: object) -> Markup:
    return tag("span", join(*parts, separator=" · "), class_="muted")


def badge(text: str, tone: Tone = "plain") -> Markup:
    return tag("span", text, class_=f"badge {tone}")


def policy_chip(policy: str, palette: Palette) -> Markup:
    dot = tag("i", style=f"background: {palette[policy].colour}") if policy in palette else None
    return tag("span", dot, policy, class_="policy")


def heading(text: str, *aside: object) -> Markup:
    return tag("h2", text, muted(*aside))


def chart_title(title: str, badges: Markup, *subtitle: object) -> Markup:
    return tag("div", tag("div", tag("b", title), badges), muted(*subtitle), class_="panel")


def notice(*parts: object, tone: Tone = "plain") -> Markup:
    return tag("div", *parts, class_=f"notice {tone}")


def empty_state(title: str, advice: str, *commands: str) -> Markup:
    code = tag("pre", "\n".join(commands)) if commands else None
    return tag("div", tag("strong", title), tag("p", advice), code, class_="empty")


def table(
    header: Sequence[object], rows: Iterable[Sequence[object]], numeric: Sequence[str] = (), *, wide: bool = False
) -> Markup:
    """Columns with nothing in them are left out. On a phone, each row of a `wide` table wraps and names its figures."""
    rows = list(rows)
    shown = [i for i in range(len(header)) if any(row[i] not in (None, "") for row in rows)]

    def cell(kind: str, name: object, content: object) -> Markup:
        if name not in numeric:
            return tag(kind, content)
        return tag(kind, content, class_="number", **{"data-name": name if wide else None})

    def line(kind: str, row: Sequence[object]) -> Markup:
        return tag("tr", *(cell(kind, header[i], row[i]) for i in shown))

    body = tag("tbody", *(line("td", row) for row in rows))
    return tag("div", tag("table", tag("thead", line("th", header)), body), class_="scroll wide" if wide else "scroll")


def facts(named: Mapping[str, object]) -> Markup:
    return tag("dl", *(tag("dt", name) + tag("dd", value) for name, value in named.items() if value not in (None, "")))


def log_tail(text: str) -> Markup:
    """Scrolled to its end, where the fault is."""
    return tag("pre", tag("span", text), class_="log")


def details(summary: object, *parts: object, open: bool = False) -> Markup:
    return tag("details", tag("summary", summary), *parts, open="" if open else None)


def bullets(items: Iterable[object]) -> Markup:
    return tag("ul", *(tag("li", item) for item in items))


def side_by_side(*parts: object, style: str = "split") -> Markup:
    return tag("div", *(tag("div", part) for part in parts), class_=style)


def cards(items: Iterable[Markup]) -> Markup:
    return tag("div", *items, class_="cards")


def card(title: object, address: str | None, *lines: object, tone: str, image: Markup | None = None) -> Markup:
    """A box that is one link, wherever it is clicked."""
    return tag("div", tag("div", link(title, address, class_="whole"), *lines), image, class_=f"card {tone}")


def interval_bar(ratio: float, low: float, high: float, extent: float, tone: Tone) -> Markup:
    """A ratio and its interval on a logarithmic scale, from 1 / extent to extent."""
    at, start, end = (50 + 46 * max(-1, min(1, math.log(max(value, 1e-9), extent))) for value in (ratio, low, high))
    whisker = tag("i", style=f"left: {min(start, end):.1f}%; width: {abs(end - start):.1f}%")
    return tag("div", whisker, tag("b", style=f"left: {at:.1f}%"), class_=f"interval {tone}")


def span_bar(start: float, length: float, tone: Tone) -> Markup:
    """A bar that floats in its cell. Both figures are shares of the cell's width."""
    return tag("div", tag("i", style=f"left: {start:.1%}; width: {length:.1%}"), class_=f"span {tone}")


def extent_of(ratios: Iterable[float | None]) -> float:
    """How far the bars of one table reach."""
    return max([1.1, *(max(ratio, 1 / ratio) ** 1.25 for ratio in ratios if ratio and ratio > 0)])
