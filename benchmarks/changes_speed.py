"""Time `vkwatch changes` beside `otava analyze` on the same simulated histories, as whole processes.

    changes_speed.py [--series 1000] [--commits 2000] [--otava PROGRAM] [--keep STORE]

vkwatch starts from a store with nothing analysed, and Otava from a CSV file. Exits with 1 under 10 times Otava.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from random import Random

import msgspec
import numpy as np

from vkwatch.data.model.hardware import Device
from vkwatch.data.model.runs import Build, Environment, Model, Subject
from vkwatch.data.model.series import Topic
from vkwatch.data.store.batch import Batch
from vkwatch.data.store.database import Store
from vkwatch.data.store.ingest import add_batch

sys.path.insert(0, str(Path(__file__).with_name("detection")))
from generate import NOISES, noise

VKWATCH = Path(sys.executable).with_name("vkwatch")
SERIES_A_MACHINE = 100
TESTS = ("pp128", "pp512", "pp2048", "tg128")


def histories(series: int, commits: int) -> np.ndarray:
    """Noise of every kind. One commit in 200 moves a tenth of the series by 3% to 40%."""
    random = Random(1)
    logs = np.array([noise(random, random.choice(NOISES), commits, random.uniform(0.003, 0.03)) for _ in range(series)])
    for commit in random.sample(range(commits), commits // 200):
        logs[random.sample(range(series), series // 10), commit:] += random.choice((-1, 1)) * random.uniform(0.03, 0.4)
    return (100 * np.exp(logs)).round(3)


def fill(store: Store, values: np.ndarray, first: int) -> None:
    """Each run measures the four tests of one model."""
    topics = [
        Topic(
            f"machine {n // SERIES_A_MACHINE}",
            "default",
            Subject(
                benchmark="llama-bench",
                test=TESTS[n % 4],
                unit="t/s",
                device=Device(name="Simulated GPU"),
                model=Model(label=f"model {n // 4}"),
            ),
        )
        for n in range(len(values))
    ]
    commits, encode = values.shape[1], msgspec.json.Encoder().encode_lines
    builds = [Build(number=first + commit) for commit in range(commits)]
    for start in range(0, len(values), 5 * SERIES_A_MACHINE):
        numbers = range(start, min(start + 5 * SERIES_A_MACHINE, len(values)))
        runs, measurements = bytearray(), bytearray()
        for commit, column in enumerate(values[numbers].T.tolist()):
            ids = {n: f"{first + commit}/{n - n % 4}" for n in numbers}
            common = {"build": commit, "environment": 0, "policy": "default", "simulated": True}
            runs += encode([{"id": ids[n], "machine": topics[n].machine} | common for n in numbers[::4]])
            measurements += encode(
                [{"run": ids[n], "ordinal": n % 4, "topic": n, "value": column[n - start]} for n in numbers]
            )
        add_batch(store, Batch(builds, [Environment()], topics, runs, measurements))


def write_for_otava(folder: Path, values: np.ndarray) -> Path:
    names = [f"s{n}" for n in range(len(values))]
    # Otava reads only the last year, so the commits are an hour apart and end yesterday.
    times = np.datetime64("now", "s") - np.arange(values.shape[1] + 24, 24, -1) * 3600
    lines = (f"{time}+0000,{','.join(map(str, row))}" for time, row in zip(times, values.T, strict=True))
    (folder / "all.csv").write_text("\n".join([f"time,{','.join(names)}", *lines]) + "\n")
    test = {"type": "csv", "file": str(folder / "all.csv"), "time_column": "time", "metrics": names, "attributes": []}
    (folder / "otava.yaml").write_text(json.dumps({"tests": {"all": test}}))
    return folder / "otava.yaml"


def timed(label: str, *command: object) -> float:
    """Each of these commands finds changes, so one that prints next to nothing did not see the data."""
    start = time.perf_counter()
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        printed = output.seek(0, os.SEEK_END)
        errors.seek(0)
        said = errors.read().decode().strip()
    if status or printed < 200:
        sys.exit(f"{label} failed:\n{said}")
    cpu = usage.ru_utime + usage.ru_stime
    print(f"{label:34}{seconds:7.2f} s {cpu:7.2f} s of CPU  {said[:60] if 'Analysed' in said else ''}", flush=True)
    return seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--series", type=int, default=1000)
    parser.add_argument("--commits", type=int, default=2000)
    parser.add_argument("--otava", default=shutil.which("otava"), help="without it, only vkwatch is timed")
    parser.add_argument("--keep", type=Path, help="leave a copy of the store here, with nothing analysed")
    options = parser.parse_args()
    values = histories(options.series, options.commits + 1)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        store, small = Store(folder / "store.duckdb"), Store(folder / "small.duckdb")
        fill(store, values[:, :-1], 1)
        if options.keep:
            shutil.copy(store.path, options.keep)
        fill(small, values[:4, :100] * np.repeat([1, 2], 50), 1)
        timed("vkwatch, 4 series, to warm up", VKWATCH, "changes", "--json", "--db", small.path)
        changes = VKWATCH, "changes", "--json", "--db", store.path
        ours = timed("vkwatch, nothing analysed", *changes)
        timed("vkwatch, nothing new", *changes)
        fill(store, values[:SERIES_A_MACHINE, -1:], options.commits + 1)
        timed("vkwatch, after one machine's night", *changes)
        if options.otava:
            config = write_for_otava(folder, values[:, :-1])
            theirs = timed("otava", options.otava, "analyze", "all", "--config-file", config, "--output", "json")
            print(f"{theirs / ours:.1f} times Otava's speed (target: 10)")
            sys.exit(theirs < 10 * ours)
