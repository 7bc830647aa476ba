"""A figure against a size: a sweep over prompt size, batch or depth, or bandwidth by transfer size."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import plotly.graph_objects as go

from ...data.text import format_bytes, format_value
from .style import LineStyle, Part, axis, escaped, figure, spaced


class Curve(NamedTuple):
    name: str
    style: LineStyle
    dash: str
    values: Mapping[int, float]  # by size


def sweep_figure(curves: Sequence[Curve], over: str, unit: str) -> go.Figure:
    sizes = [size for curve in curves for size in curve.values] or [0]
    logarithmic = min(sizes) > 0 and max(sizes) >= 8 * min(sizes)
    x_axis = axis(over, type="log" if logarithmic else "linear", **_ticks(curves, str))
    y_axis = axis(unit, rangemode="tozero", exponentformat="none", separatethousands=True)
    return _figure(curves, str, unit, x_axis, y_axis)


def bandwidth_figure(curves: Sequence[Curve], unit: str) -> go.Figure:
    """Log-log, and at least a decade tall, so that it is labelled and noise looks small."""
    logs = [math.log10(value) for curve in curves for value in curve.values.values() if value > 0] or [0]
    room = max(0.15, (1 - (max(logs) - min(logs))) / 2)
    low, high = min(logs) - room, max(logs) + room
    steps = (1,) if high - low > 3 else (1, 3) if high - low > 1.7 else (1, 2, 5)
    ticks = [step * 10.0**power for power in range(math.floor(low), math.ceil(high) + 1) for step in steps]
    x_axis = axis("transfer size", type="log", **_ticks(curves, format_bytes))
    y_axis = axis(unit, type="log", range=[low, high], tickvals=ticks, ticktext=[format_value(tick) for tick in ticks])
    return _figure(curves, format_bytes, unit, x_axis, y_axis)


def _ticks(curves: Sequence[Curve], name: Callable[[int], str]) -> Part:
    ticked = spaced(sorted({size for curve in curves for size in curve.values}))
    return {"tickvals": ticked, "ticktext": [name(size) for size in ticked], "showgrid": False}


def _figure(curves: Sequence[Curve], name: Callable[[int], str], unit: str, x_axis: Part, y_axis: Part) -> go.Figure:
    traces = []
    for curve in curves:
        points = sorted(curve.values.items())
        trace = {
            "type": "scatter",
            "mode": "lines+markers",
            "name": escaped(curve.name),
            "x": [size for size, _ in points],
            "y": [value for _, value in points],
            "text": [f"{name(size)}: {escaped(format_value(value, unit))}" for size, value in points],
            "hovertemplate": "%{text}<extra>%{fullData.name}</extra>",
            "line": {"color": curve.style.colour, "dash": curve.dash, "width": 2},
            "marker": {"symbol": curve.style.symbol, "size": 7},
        }
        traces.append(trace)
    return figure(traces, 320, hovermode="x", xaxis=x_axis, yaxis=y_axis, margin={"l": 62, "r": 12, "t": 8, "b": 8})
