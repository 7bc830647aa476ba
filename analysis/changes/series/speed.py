"""The clues in one series' figures: regressions and their recoveries, improvements and drift."""

import math
from collections.abc import Iterator
from itertools import takewhile
from statistics import median

import numpy as np
from msgspec.structs import replace

from ...stats.noise import USUAL
from .drift import Drift
from .levels import Levels
from .moves import SHORT, SMALLEST, WINDOW, Move, Track
from .signals import HUGE, WEAK, Clue


def speed_clues(key: int, track: Track) -> list[Clue]:
    clues = [*_with_recoveries(key, track), *(_drift_clue(key, track, drift) for drift in track.drifts)]
    for dip in track.dips():
        # One fast build is of no use to anyone, unless it was measured again and is truly lost.
        if dip.score >= WEAK and (dip.size < 0 or track.levels.was_rerun(dip.at)):
            clues.append(replace(_clue(key, track, dip), recovered=track.levels.mark(dip.end)))
    return clues


def _with_recoveries(key: int, track: Track) -> Iterator[Clue]:
    """A rise that brings a series back is the end of a regression, and no change of its own."""
    fallen: list[tuple[Move, Clue]] = []
    for move in sorted((*track.moves, *track.weak), key=lambda move: move.at):
        clue = _clue(key, track, move)
        if move.size < 0:
            fallen.append((move, clue))
            continue
        sigma = move.noise.beside(USUAL).sigma
        ended = [
            (drop, old)
            for drop, old in fallen
            if (move.score >= 1 or drop.score < 1)
            and _lead(track.levels, clue, old) > -min(max(2.5 * sigma * move.error, -0.1 * drop.size), -drop.size / 2)
        ]
        fallen = [pair for pair in fallen if pair not in ended]
        yield from (replace(old, recovered=clue.end) for _, old in ended)
        gain = min((_lead(track.levels, clue, old) for drop, old in ended if drop.score >= 1), default=move.size)
        if gain == move.size:
            if not ended or move.score >= 1:
                yield clue
        elif gain >= SMALLEST:
            before = next(old.before for _, old in ended if _lead(track.levels, clue, old) == gain)
            yield replace(clue, before=before, size=gain)
    yield from (clue for _, clue in fallen)


def _lead(levels: Levels, rise: Clue, drop: Clue) -> float:
    """How far the level after a rise is above the level before a drop."""
    return float(np.diff(levels.scaled(np.array([drop.before, rise.after], float)))[0])


def _clue(key: int, track: Track, move: Move) -> Clue:
    levels, at = track.levels, move.at
    first, last = max(move.start, at - WINDOW), min(move.end, at + WINDOW)
    previous = int(track.kept[np.searchsorted(track.kept, at) - 1])
    old, new = (_plain(track, *side) for side in ((first, at), (at, last)))
    before, after = _figures(old, new)
    again = move.end - at > 1 or levels.was_rerun(at)
    # A series' first run can be an outlier like any other, and outliers are mostly slow.
    odd_start = int(levels.edges[at]) == 1 and (-HUGE if track.count > SHORT else 0) < move.size < HUGE
    control = levels.control(move.start, at, move.end, before, after)
    held = control is not None and not control.moved
    unproven = (odd_start and track.count > 5 and move.size > -0.25 and not held) or (
        move.back is not None and not again
    )
    return Clue(
        kind="regression" if move.size < 0 else "improvement", series=key, start=levels.mark(previous),
        end=levels.mark(at), reach=_reach(track, move), witness=levels.witness(at, move.end),
        before=before, after=after, size=move.size, runs_before=int(levels.edges[at] - levels.edges[first]),
        runs_after=int(levels.edges[move.end] - levels.edges[at]), builds_after=move.end - at,
        error=move.error, noise=move.noise, bar=move.bar, ceiling=move.ceiling,
        lone=abs(move.size) < HUGE and unproven,
        repeated=again and move.solid[1] and ((move.solid[0] and not odd_start) or held), control=control,
    )  # fmt: skip


def _figures(old: list[float], new: list[float]) -> tuple[float, float]:
    """The values before and after. In a sparse history, builds further off hold other changes, and are left out."""
    wide = median(old), median(new)
    if max(len(old), len(new)) > SHORT:
        return wide
    before, after = (
        median(takewhile(lambda value, edge=side[0]: math.isclose(value, edge, rel_tol=0.02), side))
        for side in (old[::-1], new)
    )
    return (before, after) if abs(after - before) > abs(wide[1] - wide[0]) / 2 else wide


def _plain(track: Track, start: int, end: int) -> list[float]:
    """The values of these levels, without the spikes among them."""
    kept = track.kept[np.searchsorted(track.kept, start) : np.searchsorted(track.kept, end)]
    return track.levels.values[kept if len(kept) else slice(start, end)].tolist()


def _reach(track: Track, move: Move) -> tuple[int, int] | None:
    """The builds between which the step could lie, where that is more than its likeliest gap."""
    heights, at = track.levels.heights, move.at
    first, last = max(move.start, at - 10), min(move.end, at + 10)
    middle = median(heights[first:at].tolist()) + move.size / 2
    sigma = move.noise.beside(USUAL).sigma
    # The log-likelihood of each place for the step. One build counts for no more than an outlier is rare.
    most = 4 if track.precedents(-abs(move.size), at, at) else 8
    votes = np.clip((middle - heights[first : last - 1]) * move.size / sigma**2, -most, most).cumsum()
    places = first + 1 + np.flatnonzero(votes >= votes[at - first - 1] - 6)
    if len(places) == 1:
        return None
    return track.levels.mark(int(places[0]) - 1).build, track.levels.mark(int(places[-1])).build


def _drift_clue(key: int, track: Track, drift: Drift) -> Clue:
    levels, before, after = track.levels, track.kept[drift.before], track.kept[drift.after]
    first, last = int(before[0]), int(after[-1])
    nearly = median(levels.heights[before].tolist()) + 0.2 * drift.size
    undone = drift.size < 0 and median(track.heights[-5:].tolist()) > nearly
    return Clue(
        kind="drift", series=key, start=levels.mark(first), end=levels.mark(last), witness=levels.mark(last),
        before=median(levels.values[before].tolist()), after=median(levels.values[after].tolist()), size=drift.size,
        builds_after=last - first, repeated=drift.sure,
        recovered=levels.mark(last + int(np.argmax(levels.heights[last:] > nearly))) if undone else None,
    )  # fmt: skip
