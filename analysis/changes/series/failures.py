"""A test that starts to fail."""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from ....data.model.points import Points
from .findings import Control, Finding
from .histories import Histories, mark, passing
from .thresholds import THRESHOLDS


def failure_findings(history: Histories) -> Iterator[Finding]:
    """One for each signature in each stretch of builds that fail, in the history of one series."""
    failed = np.isnan(history.points["value"])
    count = np.add.reduceat(failed.astype(int), history.edges[:-1])
    rerun = np.logical_or.reduceat(history.points["confirm"] & ~failed, history.edges[:-1])
    # One crash is news until a rerun passes; two are a pattern whatever else passes.
    failing = (count >= 2) | ((count == 1) & ~rerun & ((history.runs != 2) | failed[history.edges[1:] - 1]))
    # Such a crash is no change by itself, but a few of them are a flaky failure.
    for at in np.flatnonzero((count == 1) & ~failing).tolist():
        runs = history.between(at, at + 1)
        crash = _failure(history, at, at, at + 1, runs[np.isnan(runs["value"])])
        yield replace(crash, start=crash.start or crash.end, recovered=crash.end, lone=True)
    cuts = [0, *(np.flatnonzero(np.diff(failing)) + 1).tolist(), len(history)]
    for good, at, end in zip([0, *cuts], cuts, cuts[1:], strict=False):
        if failing[at]:
            runs = history.between(at, end)
            runs = runs[np.isnan(runs["value"])]
            for fault in dict.fromkeys(runs["fault"].tolist()):
                yield _failure(history, good, at, end, runs[runs["fault"] == fault])


def _failure(history: Histories, good: int, at: int, end: int, runs: Points) -> Finding:
    passes = passing(history.between(max(at - 1, 0), at))
    controls = history.controls(good, at, end) if good < at else runs[:0]
    control = None
    if len(controls):
        moved = bool((np.isnan(controls["value"]) & (controls["fault"] == runs["fault"][0])).any())
        if moved or not np.isnan(controls["value"]).all():
            control = Control(None, int(controls["environment"][-1]), moved)
    since = history.between(at, len(history))
    since = since[np.argmax(since["run"] == runs["run"][0]) :]
    is_own = np.isin(since["build"], runs["build"])
    return Finding(
        kind="failure",
        series=history.keys[0],
        start=mark(passes[-1]) if len(passes) else None,
        end=mark(runs[0]),
        first_seen=mark(runs[runs["time"].argmin()]),
        after=None,
        size=-THRESHOLDS.failure_size,
        before=float(np.median(passes["value"])) if len(passes) else None,
        runs_after=len(runs),
        builds_after=len(set(runs["build"].tolist())),
        repeated=len(runs) > 1,
        recovered=history.mark(end) if end < len(history) else None,
        control=control,
        intermittent=not np.isnan(since["value"][is_own]).all(),
        runs_since=len(since),
    )
