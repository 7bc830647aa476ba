"""Replay a simulated fleet night by night, through the real store, analysis and confirm job, and count false alerts.

    quiet_fleet.py [--series 1000] [--history 60] [--nights 30] [--seed 1] [--drops 12] [--no-reruns]

Every series is noise alone, of the six kinds in detection/generate.py, so every confirmed change is false. A second
fleet has real drops, to show that the quiet is not deafness. They are found both where all series drop at one build,
and where each has builds of its own, so that none lends evidence to another. Exits with 1 above one false alert.
"""

import argparse
import math
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random

from vkwatch.collectors.benchmarks.trial import Unsupported
from vkwatch.collectors.benchmarks.workload import Workload
from vkwatch.collectors.builds.source import Revision
from vkwatch.data.model.changes import Change
from vkwatch.data.model.hardware import Device
from vkwatch.data.model.runs import Build, Environment, Measurement, Model, Purpose, Run, Subject
from vkwatch.data.model.series import Series
from vkwatch.data.store.database import Store
from vkwatch.data.store.ingest import add_runs
from vkwatch.jobs.changes.confirm import confirm_surprises
from vkwatch.jobs.changes.current import current_changes

sys.path.insert(0, str(Path(__file__).with_name("detection")))
from generate import NOISES, noise

SERIES_A_MACHINE = 40
RERUNS_DRAWN = 400
DROPS = (0.05, 0.1, 0.3, 0.67)
ENVIRONMENT = Environment(facts={"driver version": "1.0"})


@dataclass
class Process:
    """One series' noise. Each night's run follows the last; a rerun is a fresh draw from the same noise."""

    machine: str
    subject: Subject
    kind: str
    nightly: list[float]
    fresh: list[float]
    drop: tuple[int, float] = (0, 0.0)  # from this night's build on, by this share
    first_build: int = 0

    def value(self, build: int, night: int, rerun: bool) -> float:
        error = self.nightly[night]
        if rerun:
            error = self.fresh.pop()
            if self.kind == "drift":  # the machine is where tonight has left it
                around = self.nightly[max(0, night - 10) : night + 11]
                error += sum(around) / len(around)
        return 100 * math.exp(error) * (1 - self.drop[1] * (build - self.first_build >= self.drop[0]))


def make_process(seed: int, number: int, length: int, sigma: float | None = None) -> Process:
    random = Random(f"{seed}/{number}")
    kind, sigma = NOISES[number % len(NOISES)], sigma or math.exp(random.uniform(math.log(0.003), math.log(0.05)))
    # One draw holds both, so that the reruns have this series' own second mode.
    drawn = noise(random, kind, length + RERUNS_DRAWN, sigma)
    nightly, fresh = drawn[:length], drawn[length:]
    if kind == "drift":
        nightly, fresh = noise(random, kind, length, sigma), noise(random, "gaussian", RERUNS_DRAWN, sigma)
    random.shuffle(fresh)
    subject = Subject(
        benchmark="llama-bench",
        test=("pp128", "pp512", "pp2048", "tg128")[number % 4],
        unit="t/s",
        device=Device(name="Simulated GPU"),
        model=Model(label=f"{kind} {number}"),
    )
    return Process(f"machine {number // SERIES_A_MACHINE}", subject, kind, nightly, fresh)


class Builds:
    def find(self, build: Build) -> Revision:
        return Revision(key=build.name, build=build)


@dataclass(frozen=True)
class Point:
    model: str
    revision: Revision
    source: Builds = field(default_factory=Builds, compare=False)
    workload: Workload = field(default_factory=Workload, compare=False)


class Fleet:
    """Stands in for the measurer. Runs are stored together when the store is next asked for."""

    def __init__(self, store: Store, processes: Sequence[Process]) -> None:
        self._store, self._unsaved, self.night, self.reruns = store, [], 0, 0
        self.processes = {process.subject.model.label: process for process in processes}

    @property
    def store(self) -> Store:
        if self._unsaved:
            add_runs(self._store, self._unsaved)
            self._unsaved = []
        return self._store

    def say(self, text: str) -> None:
        pass

    def recall(self, series: Sequence[Series]) -> list[Point]:
        return [self._tonight(one.model) for one in series]

    def _tonight(self, model: str) -> Point:
        return Point(model, Builds().find(Build(number=self.processes[model].first_build + self.night)))

    def measure(self, point: Point, purpose: Purpose = "history") -> Run:
        if point.workload.bench == "profile":
            raise Unsupported("A simulated build has no op times.")
        process, build, rerun = self.processes[point.model], point.revision.build, purpose != "history"
        self.reruns += rerun
        run = Run(
            machine=process.machine,
            build=build,
            purpose=purpose,
            environment=ENVIRONMENT,
            simulated=True,
            started_at=datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=self.night, seconds=self.reruns * rerun),
            measurements=(Measurement(subject=process.subject, value=process.value(build.number, self.night, rerun)),),
        )
        self._unsaved.append(run)
        return run

    def replay(self, history: int, nights: int, reruns: bool) -> Iterator[list[Change]]:
        """The changes as they stand each morning."""
        for self.night in range(history + nights):
            runs = [self.measure(self._tonight(model)) for model in self.processes]
            if self.night >= history:
                if reruns:
                    confirm_surprises(self, runs)
                yield current_changes(self.store)


def count_false_alerts(store: Store, options: argparse.Namespace) -> int:
    length = options.history + options.nights
    fleet = Fleet(store, [make_process(options.seed, number, length) for number in range(options.series)])
    alerts, listed = {}, Counter()
    for changes in fleet.replay(options.history, options.nights, options.reruns):
        alerts |= {change.id: change for change in changes if change.state == "confirmed"}
        listed.update(change.state for change in changes)
    for change in alerts.values():
        print(f"  false: {change.headline}, {change.span}, {change.shifts[0].series.model}")
    print(f"{options.series} quiet series, {options.history} nights of history, then {options.nights} nights")
    print(f"  confirmed false alerts, of any kind: {len(alerts)} (target: 0.5, as the mean of ten seeds)")
    print(
        f"  listed on an average morning: {listed['suspected'] / options.nights:.1f} suspected, "
        f"{listed['recovered'] / options.nights:.1f} recovered"
    )
    print(f"  reruns and controls: {fleet.reruns / options.nights / options.series:.1%} on top of the nightly runs")
    return len(alerts)


def count_found(store: Store, options: argparse.Namespace, alone: bool, nights: int = 12) -> None:
    length, each = options.history + nights, options.drops
    processes = [make_process(options.seed, number, length, 0.01) for number in range(each * len(DROPS))]
    for number, process in enumerate(processes):
        process.machine, process.drop = f"machine {number}", (options.history, DROPS[number // each])
        process.first_build = number * length if alone else 0
    fleet, waits = Fleet(store, processes), {}
    for night, changes in enumerate(fleet.replay(options.history, nights, options.reruns)):
        # Series that fall together are one change, so ask each by itself whether it is in it.
        for shift in (shift for change in changes if change.gates for shift in change.shifts):
            waits.setdefault(shift.series.model, night)
    print(f"Real drops at 1% noise, {'each alone' if alone else 'all at one build'}; confirmed, of {each} a size:")
    for drop in DROPS:
        own = [waits.get(model, nights) for model, process in fleet.processes.items() if process.drop[1] == drop]
        print(f"  {drop:4.0%}: {own.count(0)} that night, {sum(wait < nights for wait in own)} within {nights} nights")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name, default in {"series": 1000, "history": 60, "nights": 30, "seed": 1, "drops": 12}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--no-reruns", dest="reruns", action="store_false", help="only later builds confirm")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        false_alerts = count_false_alerts(Store(Path(folder, "quiet.duckdb")), options)
        for alone in (False, True) if options.drops else ():
            count_found(Store(Path(folder, f"drops-{alone}.duckdb")), options, alone)
    sys.exit(false_alerts > 1)
