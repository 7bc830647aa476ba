"""All the runs of one bisection, including those from before it was interrupted."""

import time
from collections.abc import Callable
from statistics import median

from ...analysis.changes.environments import differences
from ...analysis.search.thresholds import THRESHOLDS
from ...data.model.runs import Run
from ...data.store.bisections import bisection_runs
from ..measure.measurer import Measurer
from .ranges import Range
from .symptoms import Symptom, is_skipped


class RunLog:
    """Each run is stored with the job name BISECTION/RANGE/KEY, so the store alone is enough to resume."""

    def __init__(self, measurer: Measurer, id: str, after_run: Callable[[], None]) -> None:
        self.measurer, self.id, self._after_run = measurer, id, after_run
        self.all = bisection_runs(measurer.store, id)
        self.build_seconds: list[float] = []  # of each build since the bisection last started
        self._resumed_ranges = {_range_and_key(run)[0] for run in self.all}

    def take(self, span: Range, index: int) -> Run:
        point = span.point(index)
        if point.needs_building:
            started = time.perf_counter()
            self.measurer.prepare(point)
            self.build_seconds.append(time.perf_counter() - started)
        run = self.measurer.measure(point, purpose="bisect", job=f"{self.id}/{span.id}/{span.key(index)}")
        self.all.append(run)
        self._after_run()
        return run

    def within(self, span: Range) -> list[tuple[int, Run]]:
        """The runs of a range with their indices, in the order taken."""
        found = []
        for run in self.all:
            range_id, key = _range_and_key(run)
            if range_id == span.id and (index := span.index(key)) is not None:
                found.append((index, run))
        return found

    def at(self, span: Range, index: int, at_least: int = 0) -> list[Run]:
        """The runs at one index. If there are too few, more are taken."""
        if span.id in self._resumed_ranges:
            self._resumed_ranges.remove(span.id)
            self._drop_outdated(span)
        runs = [run for own, run in self.within(span) if own == index]
        return runs + [self.take(span, index) for _ in range(at_least - len(runs))]

    def readings(self, span: Range, symptom: Symptom, index: int, at_least: int = 0) -> list[float]:
        return [reading for reading in map(symptom.read, self.at(span, index, at_least)) if reading is not None]

    def build_cost(self) -> float:
        """In runs. The first build is left out where there are others, since later ones are incremental."""
        run_seconds = [run.seconds for run in self.all[-20:] if run.seconds and not run.failure]
        if not run_seconds or not self.build_seconds:
            return THRESHOLDS.usual_build_cost
        return 1 + median(self.build_seconds[1:] or self.build_seconds) / max(median(run_seconds), 0.05)

    def _drop_outdated(self, span: Range) -> None:
        """On resuming, failed builds get another try. If the toolchain or the system has changed, all runs go."""
        self.all = [run for run in self.all if not is_skipped(run)]
        if earlier := self.within(span):
            index, then = earlier[-1]
            now = self.take(span, index)
            if changed := differences(then.environment, now.environment):
                self.measurer.say(f"Starting again, since the environment has changed: {changed[0].text}.")
                self.all = [now]


def _range_and_key(run: Run) -> tuple[str, str]:
    _, range_id, key = (run.job or "").split("/", 2)
    return range_id, key
