"""What the machine itself may have changed between two sides that were not measured in turn."""

import math
from itertools import groupby

from ...data.model.samples import Sample
from ...data.model.value import build_value
from .interval import Interval
from .pairing import conflicts
from .thresholds import THRESHOLDS


def measured_apart(a: Sample, b: Sample) -> bool:
    """Whether the sides ran in blocks, and not in turn: taken by time, their runs seldom change side."""
    runs = [(run.order, index, side is b) for side in (a, b) for index, run in enumerate(side.processes)]
    turns = len(list(groupby(is_b for _, _, is_b in sorted(runs)))) - 1
    return turns <= max(1, THRESHOLDS.few_turns * min(len(a.processes), len(b.processes)))


def machine_change(a: Sample, b: Sample) -> float | None:
    """The ratio of the earlier side's controls to its value, if any ran since the later side and in its environment."""
    if not (a.controls or b.controls) or not measured_apart(a, b):
        return None
    earlier, later = sorted((a, b), key=lambda side: side.processes[0].order)
    since, facts = later.processes[0].order, later.processes[-1].facts
    controls = [run for run in earlier.controls if run.order >= since and not conflicts(run.facts, facts)]
    value = build_value(figure for run in controls for figure in run.figures)
    return earlier.series.measure.speedup(earlier.value, value)


def allow_for_drift(interval: Interval, a: Sample, b: Sample, inner: float) -> Interval:
    """Widen an interval by what controls measured, or else by what a busier machine could have done."""
    if not measured_apart(a, b):
        return interval
    if change := machine_change(a, b):
        return interval._replace(radius=interval.radius + abs(math.log(change)))
    if b.series.memory_class == "software":
        return interval._replace(radius=interval.radius + math.log(THRESHOLDS.busy_factor))
    deviation = max(interval.deviation, inner * THRESHOLDS.inner_share)
    return interval._replace(radius=max(interval.radius, THRESHOLDS.drift_deviations * deviation))
