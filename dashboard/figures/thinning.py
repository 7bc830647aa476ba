"""Fewer points for a long series, with every step still in view."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray


def thin(values: NDArray[np.float64], limit: int, keep: Iterable[int] = ()) -> NDArray[np.intp]:
    """The indices to draw: about `limit` at most, beside those in `keep`.

    Each stretch gives its lowest and highest points, so no level or dip is lost, and both sides of its largest jump,
    so a step is drawn at its own build.
    """
    count = len(values)
    if count <= limit:
        return np.arange(count)
    width = math.ceil(count / (limit // 4))
    padding = (0, -count % width)
    stretches = np.pad(values, padding, mode="edge").reshape(-1, width)
    jumps = np.pad(np.abs(np.diff(values, prepend=values[0])), padding).reshape(-1, width)
    starts = np.arange(0, count, width)
    after_jump = starts + jumps.argmax(axis=1)
    chosen = [starts + stretches.argmin(axis=1), starts + stretches.argmax(axis=1), after_jump - 1, after_jump]
    return np.unique(np.concatenate([*chosen, np.array([0, count - 1, *keep])]).clip(0, count - 1))
