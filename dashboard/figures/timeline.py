"""One device and test across builds: a line for each policy and driver."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import plotly.graph_objects as go

from ...data.model.runs import Build
from ...data.store.charts import History
from ...data.text import counted, format_value
from .style import DASHES, NEUTRAL, WORSE, LineStyle, Part, axis, cut, escaped, faded, figure, spaced
from .thinning import thin

MAX_POINTS = 200  # of one line; a panel is some 600 pixels wide
_LABELLED_MARKS = 8
_AXIS_UNITS = {"B": "MiB", "us": "µs"}


class Line(NamedTuple):
    id: str
    name: str
    style: LineStyle
    driver: int  # its driver's number among those of the panel
    history: History


class Mark(NamedTuple):
    """Something that happened just before a build."""

    build: int
    label: str
    text: str
    colour: str = NEUTRAL
    address: str | None = None


@dataclass(frozen=True)
class Timeline:
    lines: Sequence[Line]
    builds: Mapping[int, Build]  # all that the lines have, by key: the mainline oldest first, then the rest
    mainline: int  # how many of them are on it
    unit: str
    changes: Sequence[Mark] = ()
    events: Sequence[Mark] = ()
    picked: Sequence[tuple[str, int]] = ()  # line and build
    relative: bool = False
    clickable: bool = False

    def draw(self, height: int = 270) -> go.Figure:
        """Each point's `customdata` is its line's id and its build's key."""
        if not self.builds:
            return figure([], height)
        x_of, apart = self._places()
        scaled = [(line, self._scale(line)) for line in self.lines]
        bottom, top = _range([line.history[edge] * scale for line, scale in scaled for edge in ("low", "high")])
        if self.mainline < 2:  # values side by side, with no course over time, compare from zero
            bottom, top = min(bottom, 0), top + 0.06 * abs(top)
        bands, lines = [], []
        # Points that no line joins stand side by side, so that their whiskers do.
        alone = (x_of > self.mainline - 0.5) | (self.mainline == 1)
        for index, (line, scale) in enumerate(scaled):
            aside = alone * apart * 0.3 * ((index + 0.5) / len(self.lines) - 0.5)
            band, *points = self._traces(line, scale, x_of + aside, bottom + 0.04 * (top - bottom))
            bands.append(band)
            lines += points
        traces = bands + lines  # bands lie under every line
        end = float(x_of.max())
        margin = max(0.5, 0.02 * end)
        shapes, annotations = self._marks(x_of)
        if self.mainline < len(self.builds):
            margin = max(margin, apart / 2)
            start = float(x_of[list(self.builds)[self.mainline]]) - apart / 2
            shapes.append(_shape("rect", start, end + margin, fillcolor=faded(NEUTRAL, 0.1), line={"width": 0}))
            inside = {"xanchor": "right", "yanchor": "top", "textangle": -90, "font": {"color": NEUTRAL, "size": 10}}
            annotations.append(_annotation(end + margin, "not on the mainline", NEUTRAL) | inside)
        x_axis = axis("build", range=[-margin, end + margin], showgrid=False) | self._ticks(x_of)
        unit = "% of first build" if self.relative else _AXIS_UNITS.get(self.unit, self.unit)
        y_axis = axis(unit, range=[bottom, top], exponentformat="none", separatethousands=True, nticks=6)
        y_axis["visible"] = any(line.history["runs"].any() for line in self.lines)
        mouse = {"clickmode": "event+select" if self.clickable else "none", "dragmode": False, "hoverdistance": 40}
        return figure(traces, height, xaxis=x_axis, yaxis=y_axis, shapes=shapes, annotations=annotations, **mouse)

    def _places(self) -> tuple[np.ndarray, float]:
        """x by build key, and the distance between builds off the mainline, which get up to a third of the width."""
        keys, others = list(self.builds), len(self.builds) - self.mainline
        apart = max(1.0, self.mainline / max(8, 2 * others))
        x_of = np.zeros(max(keys) + 1)
        first_other = self.mainline - 1 + apart if self.mainline else 0
        x_of[keys] = [*range(self.mainline), *(first_other + apart * index for index in range(others))]
        return x_of, apart

    def _ticks(self, x_of: np.ndarray) -> Part:
        keys = list(self.builds)
        ticked = spaced(keys[: self.mainline]) + spaced(keys[self.mainline :])
        names = [escaped(cut(self.builds[key].name, 22)) for key in ticked]
        return {"tickvals": x_of[ticked].tolist(), "ticktext": names}

    def _scale(self, line: Line) -> float:
        if not self.relative:
            return 2**-20 if self.unit == "B" else 1
        values = line.history["value"]
        return 100 / next(iter(values[values > 0]), 100)

    def _traces(self, line: Line, scale: float, x_of: np.ndarray, floor: float) -> list[Part]:
        history, colour = line.history, line.style.colour
        passed, failed = history[history["runs"] > 0], history[history["failed"] > 0]
        on_mainline = x_of[passed["build"]] < self.mainline - 0.5
        main, others = passed[on_mainline], passed[~on_mainline]
        picked = [build for id, build in self.picked if id == line.id]
        marked = np.flatnonzero(np.isin(main["build"], [*picked, *(mark.build for mark in self.changes)]))
        crowded = len(main) > 60
        main = main[thin(main["value"], MAX_POINTS, keep=np.append(marked, marked - 1).tolist())]
        failed = failed[thin(np.diff(x_of[failed["build"]], prepend=0), MAX_POINTS)]
        symbol = line.style.symbol + ("-open" if line.driver % 2 else "")
        shared = {"type": "scatter", "showlegend": False, "legendgroup": line.id}

        def points(chosen: History, **settings: object) -> Part:
            return {
                **shared,
                "mode": "markers",
                "name": escaped(line.name),
                "x": x_of[chosen["build"]].tolist(),
                "y": (chosen["value"] * scale).tolist(),
                "customdata": [[line.id, build] for build in chosen["build"].tolist()],
                "text": [self._hover(*row) for row in chosen.tolist()],
                "hovertemplate": "%{text}<extra>%{fullData.name}</extra>",
                "marker": {"color": colour, "symbol": symbol, "size": 7},
                "unselected": {"marker": {"opacity": 1}},
                **settings,
            }

        def whiskers(chosen: History) -> Part:
            above, below = chosen["high"] - chosen["value"], chosen["value"] - chosen["low"]
            lengths = {"array": (above * scale).tolist(), "arrayminus": (below * scale).tolist()}
            return lengths | {"color": faded(colour, 0.6), "thickness": 1.5, "width": 4}

        x = x_of[main["build"]].tolist()
        outline = {"x": x + x[::-1], "y": (np.concatenate([main["high"], main["low"][::-1]]) * scale).tolist()}
        shading = {"mode": "lines", "line": {"width": 0}, "fill": "toself", "fillcolor": faded(colour, 0.18)}
        traces: list[Part] = [shared | outline | shading | {"hoverinfo": "skip"}]
        if len(main):
            stroke = {"color": colour, "width": 1.1 if crowded else 2, "dash": DASHES[line.driver % len(DASHES)]}
            traces.append(points(main, mode="lines+markers", line=stroke))
            traces[-1]["marker"] |= {"maxdisplayed": 10, "size": 6} if crowded else {}
            traces[-1] |= {"error_y": whiskers(main)} if len(main) == 1 else {}
        if len(others):
            traces.append(points(others, error_y=whiskers(others)))
            traces[-1]["marker"]["size"] = 9
        if len(failed):
            cross = {"symbol": "x", "size": 9, "color": WORSE}
            traces.append(points(failed, y=[floor] * len(failed), marker=cross))
        if len(traces) > 1:
            traces[1]["showlegend"] = True
        if len(ringed := history[np.isin(history["build"], picked)]):
            ring = {"symbol": "circle-open", "size": 18, "color": colour, "line": {"width": 2}}
            traces.append(points(ringed, y=np.nan_to_num(ringed["value"] * scale, nan=floor).tolist(), marker=ring))
        return traces

    def _hover(self, key: int, value: float, low: float, high: float, runs: int, failed: int, _: int) -> str:
        build = self.builds[key]
        title = [f"<b>{escaped(build.name)}</b>"]
        # No link: Plotly moves the label away as the pointer nears one. A click gives it.
        title += [build.commit_beside_name] if build.commit_beside_name else []
        title += [f"PR {build.pull_request}"] if build.pull_request else []
        lines = [" · ".join(title)]
        if runs:
            spread = f", {format_value(low)} to {format_value(high)}" if low < high and self.unit != "B" else ""
            lines.append(f"{escaped(format_value(value, self.unit))} ({counted(runs, 'run')}{spread})")
        lines += [f"{failed} failed"] if failed else []
        lines += ["<i>Click for its runs and a link to the commit</i>"] if self.clickable else []
        return "<br>".join(lines)

    def _marks(self, x_of: np.ndarray) -> tuple[list[Part], list[Part]]:
        shapes, annotations = [], []
        for marks, dash, anchor in ((self.events, "dot", "top"), (self.changes, "solid", "bottom")):
            marks = [mark for mark in marks if mark.build in self.builds][:50]
            for rank, mark in enumerate(marks):
                x = max(float(x_of[mark.build]) - 0.5, 0)
                label = escaped(mark.label if rank < _LABELLED_MARKS else mark.label[0])
                if mark.address:
                    label = f'<a href="{mark.address}" target="_self" style="color:{mark.colour}">{label}</a>'
                shapes.append(_shape("line", x, x, line={"color": faded(mark.colour, 0.7), "width": 1, "dash": dash}))
                hover = "<br>".join(map(escaped, mark.text.splitlines()))
                annotations.append(_annotation(x, label, mark.colour) | {"hovertext": hover, "yanchor": anchor})
        return shapes, annotations


def _range(edges: list[np.ndarray]) -> tuple[float, float]:
    """At least a fifth of the value, so that noise looks like noise."""
    values = np.concatenate(edges)
    values = values[np.isfinite(values)]
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)
    room = max(0.12 * (high - low), (0.2 * abs(high) - (high - low)) / 2) or 1.0
    return max(low - room, min(low, 0) - 0.02 * (high - low)), high + room


def _shape(kind: str, start: float, end: float, **style: object) -> Part:
    return {"type": kind, "x0": start, "x1": end, "yref": "paper", "y0": 0, "y1": 1, "layer": "below"} | style


def _annotation(x: float, text: str, colour: str) -> Part:
    font = {"color": colour, "size": 12}
    return {"x": x, "y": 1, "yref": "paper", "yanchor": "bottom", "text": text, "font": font, "showarrow": False}
