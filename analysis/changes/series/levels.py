"""A series' runs as one level for each build, on a scale where 0.01 is 1% and higher is better."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ....data.model.measure import Better
from ....data.model.points import Points
from ...stats.noise import Floats, Noise, from_deviations
from .signals import Control, Mark

SITTING_SECONDS = 3600


@dataclass(frozen=True)
class Setting:
    """What a series' keys stand for."""

    epochs: NDArray[np.int64]  # by environment key: equal where no fact differs; 0 where nothing is recorded
    unknown_build: int | None  # the key of the build that has no name


class Levels:
    """Runs in the order of history, cut where the build or the environment changes. `asides` are off that line."""

    def __init__(self, points: Points, asides: Points, setting: Setting, better: Better) -> None:
        self.asides, self.setting = asides, setting
        self.better: Better = better
        position, time = points["position"], points["time"]
        self.points = points = points.take(np.lexsort((time, position)))
        position, epoch = points["position"], setting.epochs[points["environment"]]
        # An import beside a live run of the same build is a repeat: it records no environment that could differ.
        apart = (position[1:] != position[:-1]) | ((epoch[1:] != epoch[:-1]) & (epoch[1:] * epoch[:-1] != 0))
        if len(points) and position[0] < 0:
            apart |= np.diff(points["time"]) > SITTING_SECONDS
        self.edges = np.flatnonzero(np.concatenate(([True], apart, [True]))) if len(points) else np.zeros(1, int)
        self.runs = np.diff(self.edges)
        self.unit = 0.0 if points["value"].min(initial=1) > 0 else float(np.abs(points["value"]).mean()) or 1.0

    def __len__(self) -> int:
        return len(self.runs)

    def scaled(self, values: Floats) -> Floats:
        """Logarithms, or shares of the usual size for a metric that can be zero or less."""
        scaled = values / self.unit if self.unit else np.log(np.maximum(values, 1e-300))
        return -scaled if self.better == "lower" else scaled

    @cached_property
    def run_heights(self) -> Floats:
        return self.scaled(self.points["value"])

    @cached_property
    def values(self) -> Floats:
        """Each level's median. Reruns that were made to confirm it outweigh the runs that prompted them."""
        values = np.ascontiguousarray(self.points["value"])
        if len(values) == len(self):
            return values
        level = np.repeat(np.arange(len(self)), self.runs)
        ordered, starts = values[np.lexsort((values, level))], self.edges[:-1]
        medians = (ordered[starts + (self.runs - 1) // 2] + ordered[starts + self.runs // 2]) / 2
        for index in np.flatnonzero(np.bincount(level[self.points["confirm"]]) >= 2).tolist():
            runs = self.between(index, index + 1)
            medians[index] = np.median(runs["value"][runs["confirm"]])
        return medians

    @cached_property
    def heights(self) -> Floats:
        return self.scaled(self.values)

    @cached_property
    def repeat_noise(self) -> Noise:
        runs, repeated = np.repeat(self.runs, self.runs), np.repeat(self.runs > 1, self.runs)
        means = np.repeat(np.add.reduceat(self.run_heights, self.edges[:-1]), self.runs) / runs
        deviations = (self.run_heights - means)[repeated] / np.sqrt(1 - 1 / runs[repeated])
        return from_deviations(deviations, len(self.points) - len(self))

    def between(self, start: int, end: int) -> Points:
        return self.points[self.edges[start] : self.edges[end]]

    def mark(self, index: int) -> Mark:
        return mark(self.points[self.edges[index]])

    def witness(self, start: int, end: int) -> Mark:
        runs = self.between(start, end)
        return mark(runs[runs["time"].argmin()])

    def was_rerun(self, index: int) -> bool:
        """Whether this level was measured again, rather than just as often as any other in one sitting."""
        runs = self.between(index, index + 1)
        usual = self.runs[max(0, index - 5) : index].min() if index else len(runs)
        return bool(len(runs) > usual or np.ptp(runs["time"]) > SITTING_SECONDS or np.ptp(runs["sitting"]))

    def controls(self, start: int, at: int, end: int) -> Points:
        """Runs of the builds in levels [start, at), made while the machine gave the levels [at, end)."""
        if not len(self.asides):
            return self.asides
        position, time = self.asides["position"], self.asides["time"]
        earliest, latest = self.points["position"][self.edges[[start, at - 1]]]
        since = self.witness(at, end).time
        until = self.witness(end, len(self)).time if end < len(self) else 0
        timely = (time >= since) & ((time < until) | (until <= since))
        return self.asides[(position >= earliest) & (position <= latest) & timely]

    def control(self, start: int, at: int, end: int, before: float, after: float) -> Control | None:
        runs = self.controls(start, at, end)
        runs = runs[~np.isnan(runs["value"])]
        if not len(runs):
            return None
        value = float(np.median(runs["value"]))
        now, old, new = self.scaled(np.array([value, before, after])).tolist()
        return Control(value, int(runs["environment"][-1]), moved=abs(now - new) < abs(now - old))


def mark(point: np.void | Points) -> Mark:
    return Mark(int(point["build"]), int(point["environment"]), int(point["run"]), float(point["time"]))


def history(points: Points, setting: Setting) -> tuple[Points, Points]:
    """The runs that make a series' line, and those set aside as controls.

    A benchmark that needs no build, such as `transfer`, has a history too: its days on one machine.
    """
    placed = points["position"] >= 0
    if not placed.all():
        buildless = (points["build"] == setting.unknown_build) & (setting.epochs[points["environment"]] != 0)
        points = points[placed if placed.any() else buildless]
    aside = points["control"] | _looks_back(points, setting)
    return (points[~aside], points[aside]) if aside.any() else (points, points[:0])


def side_histories(line: Points, asides: Points, setting: Setting) -> Iterator[Points]:
    """For each environment in which old builds were measured again, all of its runs."""
    again = asides[~asides["control"]]
    for epoch in np.unique(setting.epochs[again["environment"]]).tolist():
        yield np.concatenate([part[setting.epochs[part["environment"]] == epoch] for part in (again, line)])


def passing(points: Points) -> Points:
    failed = np.isnan(points["value"])
    return points[~failed] if failed.any() else points


def _looks_back(points: Points, setting: Setting) -> NDArray[np.bool_]:
    """Runs that land amid builds measured earlier in another environment. On the line they would read as dips."""
    epoch, found = setting.epochs[points["environment"]], np.zeros(len(points), bool)
    if not len(points) or epoch.min() == epoch.max():
        return found
    order = np.lexsort((points["position"], points["time"]))
    position, epoch = points["position"][order], epoch[order]
    late = (position < np.maximum.accumulate(position)) & ~points["control"][order]
    on_line = ~points["control"][order]
    for other in np.unique(epoch).tolist() if late.any() else ():
        own = (epoch == other) & on_line
        lowest = np.minimum.accumulate(np.where(own, position, np.iinfo("i4").max))
        highest = np.maximum.accumulate(np.where(own, position, -1))
        amid = late & ~own & (lowest <= position) & (position < highest)
        on_line &= ~amid
        found[order[amid]] = True
    return found


def epoch_table(epochs: Mapping[int, int]) -> NDArray[np.int64]:
    table = np.zeros(max(epochs, default=0) + 1, np.int64)
    table[list(epochs)] = list(epochs.values())
    return table
