"""Slow drift: a stretch with no step in it, whose ends are far apart all the same."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .noise import FLOOR, Floats, spread

SMALLEST = 0.04
SIGMAS = 5  # a machine's speed wanders by a few times its noise, and means nothing by it


class Drift(NamedTuple):
    start: int
    end: int  # the last point of it
    before: slice
    after: slice
    size: float
    sure: bool


def find_drifts(heights: Floats) -> Iterator[Drift]:
    if len(heights) < 6:
        return
    width = min(max(len(heights) // 8, 1), 25)
    skipped = len(heights) % width  # blocks end with the newest build
    blocks = np.sort(heights[skipped:].reshape(-1, width))[:, (width - 1) // 2 : width // 2 + 1].mean(axis=1)
    if np.ptp(blocks) < SMALLEST:
        return
    lag = min(max(len(heights) // 10, 1), 8)
    gaps = heights[lag:] - heights[:-lag]
    sigma = max(spread(gaps - np.median(gaps)) / math.sqrt(2), FLOOR)
    # With few builds, the noise is itself uncertain.
    least = max(SMALLEST, sigma * SIGMAS * (1 + 12 / len(heights)))
    for first, last in _legs(blocks, least):
        size = float(blocks[last] - blocks[first])
        steepest = float(np.abs(np.diff(blocks[first : last + 1])).max())
        if (last - first) * width >= 5 and steepest < 0.6 * abs(size):
            before, after = (slice(skipped + at * width, skipped + (at + 1) * width) for at in (first, last))
            sure = abs(size) > 1.4 * least and len(heights) >= 10
            yield Drift(before.start, after.stop - 1, before, after, size, sure)


def _legs(blocks: Floats, least: float) -> Iterator[tuple[int, int]]:
    """The first and last block of each rise or fall of at least this size."""
    if len(blocks) < 2 or np.ptp(blocks) < least:
        return
    first, last = sorted((int(blocks.argmin()), int(blocks.argmax())))
    progress = (blocks[first : last + 1] - blocks[first]) / (blocks[last] - blocks[first])
    # The flat ends are no part of it.
    arrived = int(np.argmax(progress >= 0.95))
    left = int(np.flatnonzero(progress[:arrived] <= 0.05)[-1])
    yield from _legs(blocks[: first + 1], least)
    yield first + left, first + arrived
    yield from ((last + a, last + b) for a, b in _legs(blocks[last:], least))
