"""Clues that are not a matter of noise: a test that starts to fail, and a model that moves."""

import math
from collections.abc import Iterator, Mapping
from itertools import pairwise

import numpy as np
from msgspec.structs import replace

from ....data.model.points import Points
from ....data.model.series import Series
from .levels import Levels, mark
from .signals import Clue, Control

FAILURE_SIZE = -math.log(10)  # for ranking: a failure counts as ten times slower, and a move as twice
PLACEMENT_SIZE = math.log(2)
_SMALLEST_BYTES = 64 * 2**20  # of a cache or a compute buffer that grows or shrinks by half


def failure_clues(key: int, levels: Levels) -> Iterator[Clue]:
    """One for each signature in each stretch of builds that fail."""
    failed = np.isnan(levels.points["value"])
    count = np.add.reduceat(failed.astype(int), levels.edges[:-1])
    rerun = np.logical_or.reduceat(levels.points["confirm"] & ~failed, levels.edges[:-1])
    # One crash is news until a rerun passes; two are a pattern whatever else passes.
    failing = (count >= 2) | ((count == 1) & ~rerun & ((levels.runs != 2) | failed[levels.edges[1:] - 1]))
    cuts = [0, *(np.flatnonzero(np.diff(failing)) + 1).tolist(), len(levels)]
    for good, at, end in zip([0, *cuts], cuts, cuts[1:], strict=False):
        if failing[at]:
            runs = levels.between(at, end)
            runs = runs[np.isnan(runs["value"])]
            for fault in dict.fromkeys(runs["fault"].tolist()):
                yield _failure(key, levels, good, at, end, runs[runs["fault"] == fault])


def _failure(key: int, levels: Levels, good: int, at: int, end: int, runs: Points) -> Clue:
    passes = levels.between(max(at - 1, 0), at)
    passes = passes[~np.isnan(passes["value"])]
    controls = levels.controls(good, at, end) if at else runs[:0]
    control = None
    if len(controls):
        moved = bool((np.isnan(controls["value"]) & (controls["fault"] == runs["fault"][0])).any())
        if moved or not np.isnan(controls["value"]).all():
            control = Control(None, int(controls["environment"][-1]), moved)
    return Clue(
        kind="failure", series=key, start=mark(passes[-1]) if len(passes) else None, end=mark(runs[0]),
        witness=mark(runs[runs["time"].argmin()]), after=None, size=FAILURE_SIZE,
        before=float(np.median(passes["value"])) if len(passes) else None,
        runs_before=len(passes), runs_after=len(runs), builds_after=len(set(runs["build"].tolist())),
        repeated=len(runs) > 1, recovered=levels.mark(end) if end < len(levels) else None, control=control,
    )  # fmt: skip


def with_passes(own: Points, borrowed: Points) -> Points:
    """A failure that names no test or device borrows the passes of the series that it could be."""
    return np.concatenate((own, borrowed[~np.isin(borrowed["build"], own["build"])]))


def placement_clues(members: Mapping[int, tuple[Series, Levels]]) -> list[Clue]:
    """For the placement series of one model. What moves at one build is one event, good or bad as a whole."""
    weights = [levels.values.max() for series, levels in members.values() if _is_weights(series)]
    moves = {key: list(_placement_moves(key, *member, max(weights, default=0))) for key, member in members.items()}
    verdicts: dict[tuple[int, int], list[int]] = {}
    for key, clues in moves.items():
        for clue in clues:
            verdicts.setdefault((clue.end.build, clue.end.environment), []).append(_verdict(members[key][0], clue))

    found: list[Clue] = []
    for clues in moves.values():
        lost: list[Clue] = []
        for clue in clues:
            better = max(verdicts[clue.end.build, clue.end.environment], key=lambda vote: (abs(vote), -vote)) > 0
            if lost and math.isclose(lost[-1].before or 0, clue.after or 0, rel_tol=0.05):
                found.append(replace(lost.pop(), recovered=clue.end))
            elif better:
                found.append(replace(clue, kind="improvement", size=PLACEMENT_SIZE))
            else:
                lost.append(clue)
        found += lost
    return found


def _placement_moves(key: int, series: Series, levels: Levels, model_bytes: float) -> Iterator[Clue]:
    old, new = levels.values[:-1], levels.values[1:]
    gaps = np.abs(new - old)
    if series.unit != "B":
        moved = gaps >= np.maximum(1, 0.05 * old)
    elif _is_weights(series):
        moved = gaps > 0.1 * model_bytes
    else:
        moved = (gaps >= _SMALLEST_BYTES) & (gaps >= 0.5 * np.minimum(old, new))
    cuts = [0, *(np.flatnonzero(moved) + 1).tolist(), len(levels)]
    for start, (at, end) in zip(cuts, pairwise(cuts[1:]), strict=False):
        before, after = levels.values[at - 1 : at + 1].tolist()
        yield Clue(
            kind="regression", series=key, start=levels.mark(at - 1), end=levels.mark(at),
            witness=levels.witness(at, end), before=before, after=after, size=-PLACEMENT_SIZE,
            runs_before=int(levels.runs[at - 1]), runs_after=len(levels.between(at, end)), builds_after=end - at,
            repeated=end - at > 1 or levels.was_rerun(at), control=levels.control(start, at, end, before, after),
        )  # fmt: skip


def _verdict(series: Series, clue: Clue) -> int:
    """Positive for the better. The greater the figure, the more it says of the event."""
    grew = 1 if (clue.after or 0) > (clue.before or 0) else -1
    if series.unit != "B":
        return 4 * grew
    if not _is_weights(series):
        return -grew
    if (series.test or "").endswith("CPU"):
        return -3 * grew
    return 2 * grew if 0 in (clue.before, clue.after) else -1  # a GPU was taken into use, or left


def _is_weights(series: Series) -> bool:
    return (series.test or "").startswith("model")
