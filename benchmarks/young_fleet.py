"""Time the analysis of a young fleet, which has many short series, in CPU seconds.

    young_fleet.py [--series 5000] [--commits 40] [--keep STORE]

The histories are simulated. Each figure is the least of three tries. Exits with 1 if analysing everything afresh takes
over 0.5 s in a process that has started.
"""

import argparse
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from random import Random

import numpy as np
from changes_speed import NOISES, VKWATCH, fill, noise

from vkwatch.data.store.database import Store
from vkwatch.jobs.changes.current import current_changes

TRIES = 3
TARGET = 0.5


def histories(series: int, commits: int) -> np.ndarray:
    """Noise of every kind. Two commits each move one series in fifty, by 5% to 40%."""
    random = Random(1)
    logs = np.array([noise(random, random.choice(NOISES), commits, random.uniform(0.003, 0.03)) for _ in range(series)])
    for commit in (commits // 3, 2 * commits // 3):
        logs[random.sample(range(series), series // 50), commit:] -= random.uniform(0.05, 0.4)
    return (100 * np.exp(logs)).round(3)


def in_this_process(store: Store, afresh: bool) -> float:
    start = time.process_time()
    current_changes(store, afresh=afresh)
    return time.process_time() - start


def as_a_command(store: Store, afresh: bool) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    flags = ["--afresh"] if afresh else []
    subprocess.run([VKWATCH, "changes", "--json", "--db", store.path, *flags], check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--series", type=int, default=5000)
    parser.add_argument("--commits", type=int, default=40)
    parser.add_argument("--keep", type=Path, help="leave a copy of the store here, with nothing analysed")
    options = parser.parse_args()
    values = histories(options.series, options.commits + 2 * TRIES)
    seconds = {}
    with tempfile.TemporaryDirectory() as folder:
        store, commits = Store(Path(folder, "store.duckdb")), options.commits
        fill(store, values[:, :commits], 1)
        if options.keep:
            shutil.copy(store.path, options.keep)
        current_changes(store)  # loads the libraries, and compiles the detector if need be
        for label, measure in (("in a running process", in_this_process), ("with process start", as_a_command)):
            seconds[label] = min(measure(store, afresh=True) for _ in range(TRIES))
            after_a_run = []
            for _ in range(TRIES):
                fill(store, values[:4, commits : commits + 1], commits + 1)
                commits += 1
                after_a_run.append(measure(store, afresh=False))
            print(f"{label:22} afresh {seconds[label]:5.2f} s, after one more run {min(after_a_run):5.2f} s")
    sys.exit(seconds["in a running process"] > TARGET)
