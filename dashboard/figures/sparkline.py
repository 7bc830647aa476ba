"""A series at a glance, as an SVG image: a list of these loads far sooner than a list of charts."""

from urllib.parse import quote

import numpy as np
from numpy.typing import NDArray

from .style import NEUTRAL
from .thinning import thin

WIDTH, HEIGHT, _EDGE = 170, 44, 5


def sparkline(values: NDArray[np.float64], step: int, colour: str) -> str:
    """The address of the image. From index `step` on, the line has the colour. NaN is a failure, drawn as a cross."""
    failed = np.isnan(values)
    top = np.max(values[~failed], initial=0) or 1
    heights = np.where(failed, 0, values)
    floor = min(np.min(heights, initial=top), 0.8 * top)  # a small step must look small
    y = HEIGHT - _EDGE - (heights - floor) / ((top - floor) or 1) * (HEIGHT - 2 * _EDGE)
    x = np.linspace(_EDGE, WIDTH - _EDGE, len(values)) if len(values) > 1 else np.array([WIDTH / 2])
    shown = thin(heights, 120, keep=(step - 1, step))
    drawn = shown[~failed[shown]]
    before = drawn[drawn < step]
    parts = [
        f'<polyline points="{" ".join(f"{x[i]:.1f},{y[i]:.1f}" for i in stretch)}" stroke="{stroke}"/>'
        for stretch, stroke in ((before, NEUTRAL), ([*before[-1:], *drawn[drawn >= step]], colour))
    ]
    parts += [
        f'<path d="M{x[i] - 3:.1f} {y[i] - 3:.1f}l6 6m0-6l-6 6" stroke="{colour}"/>' for i in shown[failed[shown]]
    ]
    parts += [f'<circle cx="{x[i]:.1f}" cy="{y[i]:.1f}" r="3" fill="{colour}"/>' for i in drawn[drawn == step]]
    return _image(parts)


def bars(usual: float, other: float, colours: tuple[str, str]) -> str:
    """Two bars, for a finding that needs no history."""
    scale = (WIDTH - 2 * _EDGE) / (max(usual, other) or 1)
    parts = [
        f'<rect x="{_EDGE}" y="{y}" width="{value * scale:.1f}" height="12" rx="2" fill="{colour}"/>'
        for y, value, colour in zip((8, 24), (usual, other), colours, strict=True)
    ]
    return _image(parts)


def _image(parts: list[str]) -> str:
    frame = f'xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}"'
    svg = f'<svg {frame} fill="none" stroke-width="1.8" stroke-linejoin="round">{"".join(parts)}</svg>'
    return f"data:image/svg+xml,{quote(svg, safe=' ,=/:')}"
