"""Summaries of made-up series, with no store in between."""

import numpy as np

from vkwatch.analysis.changes.series.histories import Context
from vkwatch.analysis.changes.series.summarise import summarise
from vkwatch.data.model.points import POINT
from vkwatch.data.model.series import Series
from vkwatch.data.model.snapshot import Batch

_UNKNOWN = dict.fromkeys(("device", "device_id", "driver", "model"))
SERIES = Series(id="a", machine="m", policy="default", benchmark="b", test="t", unit="t/s", **_UNKNOWN)


def summaries_of_points(points, count):
    batch = Batch([[key] for key in range(count)], points, {})
    found = summarise(batch, Context(dict.fromkeys(range(count), SERIES), np.arange(3), None))
    return [found[key] for key in range(count)]


def summaries_of(*histories):
    """Each history has one run at each build. A list stands for a run and its reruns."""
    rows = [
        (key, build, value, rerun > 0)
        for key, history in enumerate(histories)
        for build, runs in enumerate(history)
        for rerun, value in enumerate(runs if isinstance(runs, list) else [runs])
    ]
    points = np.zeros(len(rows), POINT)
    points[["series", "build", "value", "job"]] = rows
    points["position"], points["run"] = points["build"], range(len(rows))
    return summaries_of_points(points, len(histories))
