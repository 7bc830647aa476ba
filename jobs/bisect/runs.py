"""All the runs of one bisection, including those from before it was interrupted."""

import math
import time
from collections.abc import Callable, Sequence
from statistics import median

from ...analysis.changes.environments import differences
from ...analysis.search.thresholds import THRESHOLDS
from ...collectors.builds.source import Revision
from ...data.model.runs import Run
from ...data.store.bisections import bisection_runs
from ..measure.measurer import Measurer
from ..measure.points import Point
from .ranges import Range
from .symptoms import Symptom, is_skipped


class RunLog:
    """Each run is stored with the job name BISECTION/RANGE/KEY, so the store alone is enough to resume.

    `before_run` is told what is about to be done, and for how many seconds. It may raise to prevent that.
    """

    def __init__(self, measurer: Measurer, id: str, before_run: Callable[[str, float], None]) -> None:
        self.measurer, self.id, self.before_run = measurer, id, before_run
        self.all = bisection_runs(measurer.store, id)
        self.build_seconds: list[float] = []  # of each build since the bisection last started, with its warm-up
        self.prepared_ahead: list[Revision] = []
        self._resumed_ranges = {_range_and_key(run)[0] for run in self.all}

    def take(self, span: Range, index: int, likely_next: Sequence[int] = ()) -> Run:
        """If this commit has to be built or downloaded, so are the likely next ones and the ends, as far as fits."""
        point, earlier = span.point(index), [own for own, _ in self.within(span)]
        name, needs_building, started = span.build(index).name, point.needs_building, time.perf_counter()
        if needs_building:
            self.before_run(f"{point.source.activity} {name}", self._usual_build_seconds() + self._usual_run_seconds())
        else:
            self.before_run(f"Run {earlier.count(index) + 1} of {name}", self._usual_run_seconds())
        if needs_building or (point.source.origin.releases and index not in earlier):
            ends = [end for end in (0, len(span) - 1) if end not in earlier]
            self._prepare(point, [span.point(other).revision for other in (*ends, *likely_next)])
        if needs_building:
            self.build_seconds.append(time.perf_counter() - started)
        run = self.measurer.measure(point, purpose="bisect", job=f"{self.id}/{span.id}/{span.key(index)}")
        self.all.append(run)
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
        """In runs."""
        if not (self._usual_run_seconds() and self.build_seconds):
            return THRESHOLDS.usual_build_cost
        return 1 + self._usual_build_seconds() / max(self._usual_run_seconds(), 0.05)

    def seconds_to_locate(self, suspects: int) -> float:
        """A rough estimate: each halving waits and runs as the builds so far did, and as many runs again confirm it."""
        builds, halvings = len({run.build for run in self.all}), math.log2(suspects)
        waiting = self._usual_build_seconds() * min(1, len(self.build_seconds) / builds)  # some were ready beforehand
        running = self._usual_run_seconds() * len(self.all) / builds
        return halvings * waiting + (halvings + 1) * running

    def _prepare(self, point: Point, likely_next: Sequence[Revision]) -> None:
        """Other builds and downloads would disturb a run that counts, but a build's first process is thrown away."""
        others = [revision for revision in likely_next if revision != point.revision]
        if point.source.origin.releases:
            self.measurer.prepare(point)  # first, with all the bandwidth
        elif point.checks_with_another_program:
            others = []  # they would have to be built all over again for it
        with point.source.preparing_ahead(others, point.benchmark.target) as ready:
            self.measurer.warm_up(point)
        self.prepared_ahead += ready

    def _usual_build_seconds(self) -> float:
        """The first build is left out where there are others, since later ones are incremental."""
        return median(self.build_seconds[1:] or self.build_seconds or [0])

    def _usual_run_seconds(self) -> float:
        return median([run.seconds for run in self.all[-20:] if run.seconds and not run.failure] or [0])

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
