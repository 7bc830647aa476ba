"""A model that moves: its layers, weights or buffers are placed differently."""

import math
from collections.abc import Iterator, Mapping
from itertools import chain, pairwise

import numpy as np
from msgspec.structs import replace

from ....data.model.series import Series, grouped
from .findings import Finding
from .histories import Histories
from .thresholds import THRESHOLDS


def placement_findings(members: Mapping[int, tuple[Series, Histories]]) -> list[Finding]:
    """For the placement series of one model. What moves at one build is one event, good or bad as a whole."""
    weights = [history.values.max() for series, history in members.values() if _is_weights(series)]
    moves = {key: list(_placement_moves(key, *member, max(weights, default=0))) for key, member in members.items()}
    events = grouped(chain(*moves.values()), lambda move: (move.end.build, move.end.environment))

    found: list[Finding] = []
    for findings in moves.values():
        lost: list[Finding] = []
        for finding in findings:
            votes = [_verdict(members[m.series][0], m) for m in events[finding.end.build, finding.end.environment]]
            if lost and math.isclose(lost[-1].before or 0, finding.after or 0, rel_tol=THRESHOLDS.moved_layers):
                found.append(replace(lost.pop(), recovered=finding.end))
            elif max(votes) > -min(votes):
                found.append(replace(finding, kind="improvement", size=THRESHOLDS.placement_size))
            else:
                lost.append(finding)
        found += lost
    return found


def _placement_moves(key: int, series: Series, history: Histories, model_bytes: float) -> Iterator[Finding]:
    old, new = history.values[:-1], history.values[1:]
    gaps = np.abs(new - old)
    if series.measure.kind != "size":
        moved = gaps >= np.maximum(1, THRESHOLDS.moved_layers * old)
    elif _is_weights(series):
        moved = gaps > THRESHOLDS.moved_weights * model_bytes
    else:
        moved = (gaps >= THRESHOLDS.moved_bytes) & (gaps >= THRESHOLDS.moved_buffer * np.minimum(old, new))
    cuts = [0, *(np.flatnonzero(moved) + 1).tolist(), len(history)]
    for start, (at, end) in zip(cuts, pairwise(cuts[1:]), strict=False):
        before, after = history.values[at - 1 : at + 1].tolist()
        yield Finding(
            kind="regression",
            series=key,
            start=history.mark(at - 1),
            end=history.mark(at),
            first_seen=history.first_seen(at, end),
            before=before,
            after=after,
            size=-THRESHOLDS.placement_size,
            runs_after=len(history.between(at, end)),
            builds_after=end - at,
            repeated=end - at > 1 or bool(history.was_rerun[at]),
            control=history.control(start, at, end),
        )


def _verdict(series: Series, finding: Finding) -> int:
    """Positive for the better. The greater the figure, the more it says of the event."""
    grew = 1 if (finding.after or 0) > (finding.before or 0) else -1
    if series.measure.kind != "size":
        return 4 * grew
    if not _is_weights(series):
        return -grew
    if (series.test or "").endswith("CPU"):
        return -3 * grew
    return 2 * grew if 0 in (finding.before, finding.after) else -1  # a GPU was taken into use, or left


def _is_weights(series: Series) -> bool:
    return (series.test or "").startswith("model")
