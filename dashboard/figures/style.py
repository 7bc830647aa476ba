"""What all figures share. Every colour reads on light and on dark, so a figure need not know the theme."""

import html
import math
from collections.abc import Iterable
from itertools import cycle
from typing import Any, NamedTuple

import plotly.graph_objects as go

Part = dict[str, Any]  # a trace, shape, annotation or axis, in Plotly's schema

WORSE, BETTER, NEUTRAL = "#d9541e", "#2b8ccf", "#848e9a"
TONE_COLOURS = {"worse": WORSE, "better": BETTER}
GRID = "rgba(132,142,154,0.18)"
DASHES = ("solid", "dash", "dot", "dashdot", "longdash")
CONFIG = {"displayModeBar": False, "showSendToCloud": False, "responsive": True}


class LineStyle(NamedTuple):
    colour: str
    symbol: str


# After Okabe and Ito's palette for colour-blind readers. The symbol says the same as the colour.
_BUILT_IN = {
    "default": LineStyle("#2b83c9", "circle"),
    "device-local": LineStyle("#e69f00", "square"),
    "prefer-host": LineStyle("#009e73", "diamond"),
    "sysmem-fallback": LineStyle("#cc79a7", "triangle-up"),
}
OTHER_STYLES = (
    LineStyle("#c2456b", "star"),
    LineStyle("#a8743a", "triangle-down"),
    LineStyle("#56c4e0", "cross"),
    LineStyle("#848e9a", "pentagon"),
    LineStyle("#a3a82e", "hourglass"),
    LineStyle("#8f6fe0", "bowtie"),
)
Palette = dict[str, LineStyle]


def policy_palette(policies: Iterable[str]) -> Palette:
    """Pass a store's policies oldest first, and each keeps its style on every page and as others arrive."""
    own = [policy for policy in dict.fromkeys(policies) if policy not in _BUILT_IN]
    return _BUILT_IN | dict(zip(own, cycle(OTHER_STYLES), strict=False))


def escaped(text: str) -> str:
    """Plotly reads tags in titles, legends, ticks and hover labels."""
    return html.escape(text, quote=False)


def cut(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"


def spaced(items: list[int], most: int = 8) -> list[int]:
    """Evenly spaced items to label an axis with, counting back from the last."""
    step = max(1, math.ceil(len(items) / most))
    return items[::-step]


def faded(colour: str, opacity: float) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity})"


def axis(title: str, **settings: Any) -> Part:
    return {
        "title": {"text": escaped(title), "font": {"size": 12}, "standoff": 10},
        "tickfont": {"size": 11},
        "gridcolor": GRID,
        "zeroline": False,
        "automargin": True,
        "fixedrange": True,  # a view is its link, and a link cannot hold a zoom
    } | settings


def figure(traces: list[Part], height: int, **layout: Any) -> go.Figure:
    usual = {
        "height": height,
        "template": {},
        "margin": {"l": 62, "r": 12, "t": 26, "b": 8},
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "hovermode": "closest",
        "hoverlabel": {"align": "left", "font": {"size": 12}},
        "showlegend": True,
        "legend": {"orientation": "h", "x": 0, "y": 0, "yref": "container", "yanchor": "bottom", "font": {"size": 12}},
    }
    # Validation takes longer than all else on a page. The tests run it instead.
    return go.Figure({"data": traces, "layout": usual | layout}, _validate=False)
