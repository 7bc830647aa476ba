"""All the runs of one bisection, those from before it was interrupted included."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from statistics import median

from ...analysis.changes.environments import differences
from ...analysis.search.choice import USUAL_BUILD_COST
from ...collectors.benchmarks import find_benchmark
from ...collectors.builds.source import Revision
from ...data.model.record import digest
from ...data.model.runs import Run
from ...data.store.bisections import bisection_runs
from ..measure.measurer import Measurer, Point
from .lines import Line

_FAR_APART = 8  # places. Nearer builds gain more from each other's objects than from trees of their own


@dataclass(frozen=True)
class Track:
    """A line, and what is measured along it. Runs can be compared only on one track."""

    line: Line
    base: Point

    @property
    def id(self) -> str:
        return digest([self.base.source.origin, self.base.workload, self.base.policy])[:8]

    @property
    def target(self) -> str | None:
        return find_benchmark(self.base.workload.bench).target

    def point(self, place: int) -> Point:
        return self.line.point(self.base, place)


class Ledger:
    """A run's job reads BISECTION/TRACK/PLACE, so the store alone is enough to resume."""

    def __init__(self, measurer: Measurer, id: str, after_run: Callable[[Track, int, Run], None]) -> None:
        self.measurer, self.id, self._after_run = measurer, id, after_run
        self.runs = bisection_runs(measurer.store, id)
        self._compiled: set[Revision] = set()
        self._unchecked = {_parts(run)[0] for run in self.runs}
        self._build_seconds: list[float] = []
        self._has_lanes = False

    @property
    def builds(self) -> int:
        return len({run.build for run in self.runs})

    @property
    def compiled(self) -> int:
        return len(self._compiled)

    def take(self, track: Track, place: int) -> Run:
        point = track.point(place)
        if not self.is_built(track, place):
            with self._building([point]):
                self.measurer.prepare(point)
        run = self.measurer.measure(point, purpose="bisect", job=f"{self.id}/{track.id}/{track.line.name(place)}")
        self.runs.append(run)
        self._after_run(track, place, run)
        return run

    def is_built(self, track: Track, place: int) -> bool:
        return self.measurer.is_cached(track.point(place))

    def build_together(self, track: Track, places: Iterable[int]) -> list[int]:
        """Build the first few of these side by side, where that is quicker than one by one. Returns which."""
        most = track.base.source.at_once(track.target)
        batch = list(islice((place for place in places if not self.is_built(track, place)), most)) if most > 1 else []
        if len(batch) < 2 or not (self._has_lanes or max(batch) - min(batch) >= _FAR_APART):
            return []
        with self._building(points := [track.point(place) for place in batch]):
            self.measurer.prepare_together(points)
        self._has_lanes = True
        return batch

    def along(self, track: Track) -> list[tuple[int, Run]]:
        """Runs with their places, in the order taken."""
        id = track.id
        placed = ((track.line.place(name), run) for run in self.runs for own, name in [_parts(run)] if own == id)
        return [(place, run) for place, run in placed if place is not None]

    def at(self, track: Track, place: int, at_least: int = 0) -> list[Run]:
        self._check(track)
        runs = [run for own, run in self.along(track) if own == place]
        return runs + [self.take(track, place) for _ in range(at_least - len(runs))]

    def build_cost(self) -> float:
        """In runs. The first build is left out where there are others, since later ones are incremental."""
        runs = [run.seconds for run in self.runs[-20:] if run.seconds and not run.failure]
        if not runs or not self._build_seconds:
            return USUAL_BUILD_COST
        return 1 + median(self._build_seconds[1:] or self._build_seconds) / max(median(runs), 0.05)

    @contextmanager
    def _building(self, points: Sequence[Point]) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self._build_seconds.append((time.perf_counter() - started) / len(points))
        self._compiled |= {point.revision for point in points}

    def _check(self, track: Track) -> None:
        """Before resuming, set aside builds that failed, and all runs if the toolchain or the system has changed."""
        if track.id not in self._unchecked:
            return
        self._unchecked.remove(track.id)
        self.runs = [run for run in self.runs if not (run.failure and run.failure.kind == "build")]
        if earlier := self.along(track):
            place, then = earlier[-1]
            now = self.take(track, place)
            if changed := differences(then.environment, now.environment):
                self.measurer.say(f"Starting again, since the environment has changed: {changed[0].text}.")
                self.runs = [now]


def _parts(run: Run) -> tuple[str, str]:
    _, track, name = (run.job or "").split("/", 2)
    return track, name
