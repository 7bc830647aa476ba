"""Time `vkwatch changes` on a simulated fleet without profiles and with them, in CPU seconds with process start.

    op_speed.py [--series 1000] [--commits 60]

Profiles give each speed 24 ops, so 25 times the rows. Each figure is the least of three tries.
"""

import argparse
import tempfile
from pathlib import Path

import msgspec
import numpy as np
from changes_speed import SERIES_A_MACHINE, TESTS, fill, histories
from young_fleet import TRIES, as_a_command

from vkwatch.data.model.hardware import Device
from vkwatch.data.model.profiles import PROFILE, UNIT
from vkwatch.data.model.runs import Build, Environment, Model, Subject
from vkwatch.data.model.series import Topic
from vkwatch.data.store.batch import Batch
from vkwatch.data.store.database import Store
from vkwatch.data.store.ingest import add_batch

OPS_A_GRAPH = 24


def fill_ops(store: Store, graphs: int, builds: range) -> None:
    """A profile of each of the first series that `fill` makes, at these builds, with 1% of noise."""
    random, encode = np.random.default_rng(builds.start), msgspec.json.Encoder().encode_lines
    for start in range(0, graphs, SERIES_A_MACHINE):
        machine, numbers = f"machine {start // SERIES_A_MACHINE}", range(start, min(start + SERIES_A_MACHINE, graphs))
        usual = {"benchmark": PROFILE, "unit": UNIT, "better": "lower", "device": Device(name="Simulated GPU")}
        subjects = (
            Subject(test=TESTS[n % 4], model=Model(label=f"model {n // 4}"), op=f"OP_{op}", calls=4, **usual)
            for n in numbers
            for op in range(OPS_A_GRAPH)
        )
        topics = [Topic(machine, "default", subject) for subject in subjects]
        runs, measurements = bytearray(), bytearray()
        for index, build in enumerate(builds):
            run = {"id": f"ops {machine}/{build}", "machine": machine, "policy": "default", "simulated": True}
            runs += encode([run | {"build": index, "environment": 0}])
            values = (50 * random.lognormal(0, 0.01, len(topics))).tolist()
            measurements += encode(
                [{"run": run["id"], "ordinal": n, "topic": n, "value": v} for n, v in enumerate(values)]
            )
        add_batch(store, Batch([Build(number=build) for build in builds], [Environment()], topics, runs, measurements))


def report(store: Store, series: int, commits: int, with_ops: bool) -> None:
    values = histories(series, commits + TRIES)
    fill(store, values[:, :commits], 1)
    if with_ops:
        fill_ops(store, series, range(1, commits + 1))
    afresh = min(as_a_command(store, afresh=True) for _ in range(TRIES))
    current = min(as_a_command(store, afresh=False) for _ in range(TRIES))
    nights = []
    for commit in range(commits, commits + TRIES):
        fill(store, values[:SERIES_A_MACHINE, commit : commit + 1], commit + 1)
        if with_ops:
            fill_ops(store, min(series, SERIES_A_MACHINE), range(commit + 1, commit + 2))
        nights.append(as_a_command(store, afresh=False))
    label = "with profiles" if with_ops else "speeds only"
    print(f"{label:14} nothing new {current:5.2f} s, one machine's night {min(nights):5.2f} s, afresh {afresh:5.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--series", type=int, default=1000)
    parser.add_argument("--commits", type=int, default=60)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for with_ops in (False, True):
            report(Store(Path(folder, f"{with_ops}.duckdb")), options.series, options.commits, with_ops)
