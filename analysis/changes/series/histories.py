"""Runs in the order of history, with one value for each build. One set of arrays holds many series, end to end."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from functools import cached_property
from itertools import starmap
from typing import NamedTuple

import numpy as np

from ....data.model.measure import Measure
from ....data.model.points import Points
from ....data.model.series import Series
from ...stats.arrays import Flags, Floats, Indices, sorted_medians
from .findings import Control, Mark
from .thresholds import THRESHOLDS


class Context(NamedTuple):
    """What the keys in points stand for."""

    series: Mapping[int, Series]
    environment_ids: Indices  # by key: equal where no fact differs, and 0 where nothing is recorded
    unknown_build: int | None  # the key of the build that has no name

    def environments(self, points: Points) -> Indices:
        return self.environment_ids[points["environment"]]


class Histories:
    """Runs as `split_history` orders them, cut wherever the series, the build or the environment changes.

    The parts are called builds, although one build that was measured before and after an update is two of them.
    They are numbered through all the series.
    """

    def __init__(self, points: Points, controls: Points, context: Context) -> None:
        self.points, self._controls = points, controls
        position, environment = points["position"], context.environments(points)
        is_new = _differs(points["series"]) | _differs(position)
        # An import beside a live run of the same build is a repeat: it records no environment that could differ.
        is_new[1:] |= (environment[1:] != environment[:-1]) & (environment[1:] * environment[:-1] != 0)
        is_new[1:] |= (position[1:] < 0) & (np.diff(points["time"]) > THRESHOLDS.job_seconds)

        # By build. `edges` has the index of its first run, and one more entry for the end.
        self.edges = np.append(np.flatnonzero(is_new), len(points))
        self.runs = np.diff(self.edges)
        keys = points["series"][self.edges[:-1]]
        self.builds = points["build"][self.edges[:-1]]
        self.is_first = _differs(keys)
        self.series = self.is_first.cumsum() - 1
        self.values = self._medians()

        # By series.
        self.starts = np.flatnonzero(self.is_first)
        self.lengths = np.bincount(self.series)
        self.ends = self.starts + self.lengths
        self.keys: list[int] = keys[self.starts].tolist()
        # Placement has no better way. Its scaled values are all zero, so that it shows no steps in speed.
        signs = {better: Measure(None, better).sign for better in ("higher", "lower")} | {"neither": 0}
        self._signs = np.array([signs[context.series[key].better] for key in self.keys], float)
        self.is_logarithmic = np.minimum.reduceat(points["value"], self.edges[self.starts]) > 0
        self._units = np.where(self.is_logarithmic, 0, np.maximum(self.mean(np.abs(self.values)), 1e-100))

    def __len__(self) -> int:
        return len(self.runs)

    def _medians(self) -> Floats:
        """`build_value`, for all builds at once."""
        ordered, firsts = self.points["value"].copy(), self.edges[:-1]
        shared = np.flatnonzero(np.repeat(self.runs > 1, self.runs))
        ordered[shared] = ordered[shared[np.lexsort((ordered[shared], np.searchsorted(firsts, shared, "right")))]]
        return sorted_medians(ordered, firsts, self.runs)

    def mean(self, by_build: Floats) -> Floats:
        """For each series."""
        return np.add.reduceat(by_build, self.starts) / self.lengths

    def _scale(self, values: Floats, series: Indices) -> Floats:
        """So that 0.01 is 1% better: logarithms, or shares of the usual size for a figure that can be zero or less."""
        scaled, units = np.log(np.maximum(values, 1e-300)), self._units[series]
        return np.divide(values, units, out=scaled, where=units > 0) * self._signs[series]

    @cached_property
    def scaled(self) -> Floats:
        return self._scale(self.values, self.series)

    @cached_property
    def scaled_runs(self) -> Floats:
        return self._scale(self.points["value"], np.repeat(self.series, self.runs))

    @cached_property
    def was_rerun(self) -> Flags:
        """Whether each build was measured again, rather than just as often as the one before it and in one job."""
        firsts, lasts, time = self.edges[:-1], self.edges[1:] - 1, self.points["time"]
        job_changes = _differs(self.points["job"]).cumsum()
        has_more = ~self.is_first & (self.runs > np.roll(self.runs, 1))
        is_spread_out = time[lasts] - time[firsts] > THRESHOLDS.job_seconds
        return has_more | is_spread_out | (job_changes[lasts] > job_changes[firsts])

    def between(self, start: int, end: int) -> Points:
        return self.points[self.edges[start] : self.edges[end]]

    def mark(self, build: int) -> Mark:
        return mark(self.points[self.edges[build]])

    def marks(self, builds: Indices) -> list[Mark]:
        return list(starmap(Mark, self.points[self.edges[builds]][list(Mark.__struct_fields__)].tolist()))

    def first_seen(self, start: int, end: int) -> Mark:
        """The first run of these builds, by the clock."""
        runs = self.between(start, end)
        return mark(runs[runs["time"].argmin()])

    def controls(self, start: int, at: int, end: int) -> Points:
        """Runs of the builds [start, at) that were made again while the machine gave the builds [at, end)."""
        series, before = self.series[at], self.between(start, at)
        runs = of_series(self._controls, self.keys[series]) if len(self._controls) else self._controls
        if before["bisect"].any():  # a bisect measures the good side again too
            runs = np.concatenate((runs, before[before["bisect"]]))
        if not len(runs):
            return runs
        earliest, latest = self.points["position"][self.edges[[start, at - 1]]]
        since = self.first_seen(at, end).time
        until = self.first_seen(end, int(self.ends[series])).time if end < self.ends[series] else 0
        is_timely = (runs["time"] >= since) & ((runs["time"] < until) | (until <= since))
        return runs[(runs["position"] >= earliest) & (runs["position"] <= latest) & is_timely]

    def control(self, start: int, at: int, end: int) -> Control | None:
        runs = passing(self.controls(start, at, end))
        if not len(runs):
            return None
        now = float(np.median(runs["value"]))
        old = np.median(self.values[start:at][-THRESHOLDS.window :])
        new = np.median(self.values[at:end][: THRESHOLDS.window])
        middle = math.sqrt(old * new) if min(old, new) > 0 else (old + new) / 2
        return Control(now, int(runs["environment"][-1]), moved=bool((now - middle) * (new - old) > 0))


def mark(point: np.void | Points) -> Mark:
    return Mark(int(point["build"]), int(point["environment"]), int(point["run"]), float(point["time"]))


def in_order(points: Points) -> Points:
    """By series, then along the mainline, then by the clock."""
    return points.take(np.lexsort((points["time"], (points["series"].astype(np.int64) << 32) + points["position"])))


def of_series(points: Points, key: int) -> Points:
    """From points that are in order."""
    return points[bisect_left(points["series"], key) : bisect_right(points["series"], key)]


def passing(points: Points) -> Points:
    failed = np.isnan(points["value"])
    return points[~failed] if failed.any() else points


def split_history(points: Points, context: Context) -> tuple[Points, Points]:
    """Of points that are in order, those that make their series' history and those that serve as controls.

    A benchmark that needs no build, such as `transfer`, has a history too: its days on one machine.
    """
    is_placed = points["position"] >= 0
    if not is_placed.all():
        needs_no_build = (points["build"] == context.unknown_build) & (context.environments(points) != 0)
        points = points[is_placed | (needs_no_build & ~np.isin(points["series"], points["series"][is_placed]))]

    keys, environment, is_control = points["series"], context.environments(points), points["control"].copy()
    follows = ~_differs(keys)
    was_updated, went_back = _differs(environment), points["time"] < np.roll(points["time"], 1)
    for key in np.intersect1d(keys[follows & was_updated], keys[follows & went_back]).tolist():
        own = slice(bisect_left(keys, key), bisect_right(keys, key))
        is_control[own] |= _looks_back(points[own], environment[own])
    return (points[~is_control], points[is_control]) if is_control.any() else (points, points[:0])


def _looks_back(points: Points, environment: Indices) -> Flags:
    """The runs of one series that land amid builds measured earlier in another environment, and would read as dips."""
    found = np.zeros(len(points), bool)
    order = np.lexsort((points["position"], points["time"]))
    position, environment, in_history = points["position"][order], environment[order], ~points["control"][order]
    is_late = (position < np.maximum.accumulate(position)) & in_history
    for other in np.unique(environment).tolist():
        own = (environment == other) & in_history
        lowest = np.minimum.accumulate(np.where(own, position, np.iinfo("i4").max))
        highest = np.maximum.accumulate(np.where(own, position, -1))
        amid = is_late & ~own & (lowest <= position) & (position < highest)
        in_history &= ~amid
        found[order[amid]] = True
    return found


def _differs(column: np.ndarray) -> Flags:
    """From the entry before. The first does."""
    differs = np.ones(len(column), bool)
    differs[1:] = column[1:] != column[:-1]
    return differs
