"""Replay a simulated fleet's profiles night by night, through the real store, analysis and confirm job.

    op_fleet.py [--graphs 53] [--history 30] [--nights 30] [--seed 1] [--drops 100]

One fleet is noise alone, so every confirmed change is false. In a second, each graph has one op of 2% or more of its
time that slows by 10% at a build of its own. Exits with 1 above one false alert, or if under 95% of those are
confirmed that night.
"""

import argparse
import math
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random

from quiet_fleet import ENVIRONMENT, Fleet, Point

from vkwatch.data.model.hardware import Device
from vkwatch.data.model.profiles import PROFILE, UNIT
from vkwatch.data.model.runs import Measurement, Model, Purpose, Run, Subject
from vkwatch.data.model.series import Series
from vkwatch.data.store.database import Store

# pp512 of four layers of Llama-3.1-8B on an H100: calls, microseconds a call, and the deviation between processes.
OPS = {
    "ADD": (7, 11.0, 0.005),
    "CPY": (1, 4.6, 0.014),
    "FLASH_ATTN_EXT": (4, 50.5, 0.008),
    "GET_ROWS": (2, 4.2, 0.016),
    "GLU": (4, 34.8, 0.003),
    "MUL_MAT q4_K m=1024 n=512 k=4096": (6, 33.9, 0.005),
    "MUL_MAT q4_K m=14336 n=512 k=4096": (6, 307.2, 0.002),
    "MUL_MAT q4_K m=4096 n=512 k=14336": (2, 349.7, 0.004),
    "MUL_MAT q4_K m=4096 n=512 k=4096": (8, 100.2, 0.003),
    "MUL_MAT q6_K m=1024 n=512 k=4096": (2, 54.0, 0.004),
    "MUL_MAT q6_K m=4096 n=512 k=14336": (1, 454.6, 0.005),
    "MUL_MAT_ADD MUL_MAT_VEC q6_K m=4096 n=1 k=14336": (1, 36.2, 0.01),
    "MUL_MAT_VEC q4_K m=14336 n=1 k=4096": (2, 30.6, 0.003),
    "MUL_MAT_VEC q6_K m=16032 n=1 k=4096": (1, 33.4, 0.008),
    "RMS_NORM_MUL RMS_NORM(4096,1,1,1)": (2, 5.0, 0.012),
    "RMS_NORM_MUL RMS_NORM(4096,512,1,1)": (7, 10.1, 0.007),
    "ROPE": (4, 15.9, 0.004),
    "ROPE_VIEW_SET_ROWS ROPE": (4, 7.9, 0.009),
    "SET_ROWS": (4, 8.8, 0.019),
}
GRAPH_TIME = sum(calls * time for calls, time, _ in OPS.values())
LARGE_OPS = [op for op, (calls, time, _) in OPS.items() if calls * time >= 0.02 * GRAPH_TIME]
# Those processes ran minutes apart. Nights differ more, so each op gets at least this, and all share as much again.
NIGHTLY_DEVIATION = 0.01
GRAPHS_A_MACHINE = 8
SLOWDOWN = 1.1


def op_subject(op: str, model: str) -> Subject:
    about = {"device": Device(name="Simulated GPU"), "model": Model(label=model)}
    return Subject(benchmark=PROFILE, test="pp512", unit=UNIT, better="lower", op=op, calls=OPS[op][0], **about)


@dataclass
class Graph:
    machine: str
    first_build: int = 0
    slow_op: str | None = None  # from the first night after the history


class ProfiledFleet(Fleet):
    """Each process times all the ops of a graph."""

    def __init__(self, store: Store, graphs: dict[str, Graph], history: int, seed: int) -> None:
        super().__init__(store, [])
        self.processes, self._history, self._random = graphs, history, Random(seed)

    def recall(self, series: Sequence[Series]) -> list[Point]:
        return list(dict.fromkeys(super().recall(series)))

    def measure(self, point: Point, purpose: Purpose = "history") -> Run:
        graph, build, rerun = self.processes[point.model], point.revision.build, purpose != "history"
        self.reruns += rerun
        shared, measurements = self._random.gauss(0, NIGHTLY_DEVIATION), []
        for op, (_, time, deviation) in OPS.items():
            value = time * math.exp(self._random.gauss(shared, max(deviation, NIGHTLY_DEVIATION)))
            if op == graph.slow_op and build.number - graph.first_build >= self._history:
                value *= SLOWDOWN
            measurements.append(Measurement(subject=op_subject(op, point.model), value=value))
        started_at = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=self.night, seconds=self.reruns * rerun)
        about = {"machine": graph.machine, "build": build, "purpose": purpose, "started_at": started_at}
        self._unsaved.append(Run(measurements=tuple(measurements), environment=ENVIRONMENT, simulated=True, **about))
        return self._unsaved[-1]


def count_false_alerts(store: Store, options: argparse.Namespace) -> int:
    graphs = {f"model {number}": Graph(f"machine {number // GRAPHS_A_MACHINE}") for number in range(options.graphs)}
    fleet, confirmed, suspected = ProfiledFleet(store, graphs, options.history, options.seed), {}, 0
    for changes in fleet.replay(options.history, options.nights, reruns=True):
        confirmed |= {change.id: change for change in changes if change.state == "confirmed"}
        suspected += sum(change.state == "suspected" for change in changes)
    for change in confirmed.values():
        print(f"  false: {change.headline}, {change.span}")
    alerts = sum(change.gates for change in confirmed.values())
    print(f"{len(graphs) * len(OPS)} quiet ops, {options.history} nights of history, then {options.nights} nights")
    print(f"  false alerts: {alerts} (target: 0.5, as the mean of ten seeds); confirmed of any kind: {len(confirmed)}")
    print(f"  suspected on an average morning: {suspected / options.nights:.1f}")
    print(f"  reruns and controls: {fleet.reruns / options.nights / len(graphs):.1%} on top of the nightly runs")
    return alerts


def share_found(folder: Path, options: argparse.Namespace) -> float:
    """Each graph has a machine and builds of its own, so that none lends evidence to another."""
    found = 0
    for start in range(0, options.drops, GRAPHS_A_MACHINE):
        graphs = {
            f"model {number}": Graph(f"machine {number}", number * 1000, LARGE_OPS[number % len(LARGE_OPS)])
            for number in range(start, min(start + GRAPHS_A_MACHINE, options.drops))
        }
        fleet = ProfiledFleet(
            Store(folder / f"drops-{start}.duckdb"), graphs, options.history, options.seed * 1000 + start
        )
        [changes] = fleet.replay(options.history, 1, reruns=True)
        confirmed = (change for change in changes if (change.kind, change.state) == ("regression", "confirmed"))
        hit = {(shift.series.model, shift.series.op) for change in confirmed for shift in change.shifts}
        found += sum((model, graph.slow_op) in hit for model, graph in graphs.items())
    print(f"An op of 2% of its graph or more, 10% slower: {found} of {options.drops} confirmed that night")
    return found / options.drops


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name, default in {"graphs": 53, "history": 30, "nights": 30, "seed": 1, "drops": 100}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        false_alerts = count_false_alerts(Store(Path(folder, "quiet.duckdb")), options) if options.nights else 0
        share = share_found(Path(folder), options) if options.drops else 1
    sys.exit(false_alerts > 1 or share < 0.95)
