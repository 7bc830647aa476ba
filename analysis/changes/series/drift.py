"""Slow drift: a stretch with no step in it, whose ends are far apart all the same."""

import math
from collections.abc import Iterator
from functools import cache
from itertools import product
from statistics import median
from typing import NamedTuple

import numpy as np

from ...stats.noise import FLOOR, Floats, spread

SMALLEST = 0.04
SIGMAS = 5  # a machine's speed wanders by a few times its noise, and means nothing by it


class Drift(NamedTuple):
    before: slice  # the points that give its two levels
    after: slice
    size: float
    sure: bool


def is_gradual(old: list[float], new: list[float]) -> bool:
    """Whether a ramp fits the two sides of a supposed step better than the step does."""
    count = len(old) + len(new)
    if count < 6:
        return False
    low, high = sorted((median(old), median(new)))
    heights = np.minimum(np.maximum(old + new, 2 * low - high), 2 * high - low)  # so that no outlier decides
    heights -= heights.sum() / count
    shapes, handicaps = _shapes(len(old), len(new))
    errors = heights @ heights - (shapes @ heights) ** 2
    ramps, steps = errors[: len(handicaps)], errors[len(handicaps) :]
    return bool((ramps + handicaps * max(errors.min(), 0) / (count - 2) < steps.min()).any())


@cache
def _shapes(before: int, after: int) -> tuple[Floats, Floats]:
    """Ramps and then steps, each of unit length; and by how many variances each ramp must fit better.

    Noise easily makes a step look like a short ramp, and the best place for a step flatters it against a long one.
    """
    places = np.arange(-before, after) + 0.5
    shapes, handicaps = [], []
    for half, shift in product((3, 6, 12, 24, 100), (-0.8, -0.4, 0, 0.4, 0.8)):
        ramp = np.clip(places - shift * half, -half, half)
        if np.ptp(ramp) >= 5:
            shapes.append(ramp)
            handicaps.append(max(36 / half - 5, -len(places) / 12))
    shapes += [np.sign(places - shift) for shift in (-1, 0, 1) if -before < shift < after]
    centred = np.array(shapes) - np.mean(shapes, axis=1, keepdims=True)
    return centred / np.linalg.norm(centred, axis=1, keepdims=True), np.array(handicaps)


def find_drifts(heights: Floats, offset: int = 0) -> Iterator[Drift]:
    if len(heights) < 6:
        return
    width = min(max(len(heights) // 8, 1), 25)
    skipped = len(heights) % width  # blocks end with the newest build
    blocks = np.sort(heights[skipped:].reshape(-1, width))[:, (width - 1) // 2 : width // 2 + 1].mean(axis=1)
    if np.ptp(blocks) < SMALLEST:
        return
    lag = min(max(len(heights) // 10, 1), 8)
    bends = heights[2 * lag :] - 2 * heights[lag:-lag] + heights[: -2 * lag]  # zero along any straight line
    sigma = max(spread(bends, 0.5) / math.sqrt(6), FLOOR)
    # With few builds, the noise is itself uncertain.
    least = max(SMALLEST, sigma * SIGMAS * (1 + 12 / len(heights)))
    for first, last in _legs(blocks, least):
        size = float(blocks[last] - blocks[first])
        steepest = float(np.abs(np.diff(blocks[first : last + 1])).max())
        start, end = skipped + first * width, skipped + (last + 1) * width
        if (last - first) * width >= 5 and steepest < 0.5 * abs(size):
            sure = abs(size) > 1.4 * least and len(heights) >= 10
            yield Drift(
                slice(offset + start, offset + start + width), slice(offset + end - width, offset + end), size, sure
            )
        elif width > 1 and end - start < len(heights):  # too quick for blocks of this width
            yield from find_drifts(heights[start:end], offset + start)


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
