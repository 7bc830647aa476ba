"""vkwatch's own time, as a share of the time of the processes that it runs, in a job of about a minute.

    python benchmarks/overhead.py BIN [--test tg128] [--seconds 60]

BIN holds a real llama-bench. A wrapper times each of its processes, so vkwatch's own figures play no part.
Everything else counts as overhead: start-up, the fingerprint, storing each run and looking for changes.
"""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TARGET = 0.05
WRAPPER = """#!/bin/bash
start=$EPOCHREALTIME
{program} "$@"
status=$?
echo "$start $EPOCHREALTIME" >> {log}
exit $status
"""


def job(folder: Path, build: int, processes: int, tests: str) -> tuple[float, list[float]]:
    """The seconds that the whole command took, and those of each process."""
    log = folder / "times"
    log.write_text("")
    command = [Path(sys.executable).with_name("vkwatch"), "run", "--bin", folder, "--build", f"b{build}"]
    command += ["--policy", "default,prefer-host", "--test", tests, "--processes", str(processes)]
    env = os.environ | {"VKWATCH_DB": str(folder / "store.duckdb"), "VKWATCH_CACHE": str(folder / "cache")}
    started = time.perf_counter()
    subprocess.run(command, env=env | {"LC_ALL": "C.UTF-8"}, check=True, capture_output=True)
    seconds = time.perf_counter() - started
    return seconds, [float(end) - float(start) for start, end in map(str.split, log.read_text().splitlines())]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("bin", type=Path)
    parser.add_argument("--test", default="pp512,tg128")
    parser.add_argument("--seconds", type=float, default=60)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        paths = {"program": options.bin.resolve() / "llama-bench", "log": folder / "times"}
        (folder / "llama-bench").write_text(WRAPPER.format(**{k: shlex.quote(str(v)) for k, v in paths.items()}))
        (folder / "llama-bench").chmod(0o755)
        # The first job makes the model, gives the store an earlier build to compare with, and sets the pace.
        _, times = job(folder, 9221, 1, options.test)
        seconds, times = job(folder, 9222, max(1, round((options.seconds / times[-1] - 1) / 2)), options.test)
    own = seconds - sum(times)
    print(f"{len(times)} processes took {sum(times):.1f} s, and vkwatch {own:.2f} s more: {own / sum(times):.1%}")
    print(f"target: under {TARGET:.0%}, {'met' if own / sum(times) < TARGET else 'MISSED'}")
    sys.exit(own / sum(times) >= TARGET)


if __name__ == "__main__":
    main()
