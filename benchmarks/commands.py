"""Time the store's commands and the API on 10 thousand and on 10 million simulated measurements.

    python benchmarks/commands.py [--keep FOLDER] [--rounds 3]

Commands are whole processes, timed on a copy of each store. The floor is Python opening that store with DuckDB.
"""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

import httpx
from dashboard_fleet import FIRST_BUILD, gpu, kept, machine

from vkwatch.data.store.database import Store
from vkwatch.data.store.tokens import create_token

SIZES = ("10 thousand", "10 million")
VKWATCH = [sys.executable, "-m", "vkwatch.cli.main"]
OLD, NEW = f"b{FIRST_BUILD + 10}", f"b{FIRST_BUILD + 25}"
COMMANDS = [
    "--help",
    "doctor",
    "results",
    f"results --json --machine {machine(1)} --build {NEW}",
    f"import night.csv --machine {machine(1)} --device '{gpu(1).name}'",
    "changes --json",
    "changes",
    f"compare {OLD} {NEW} --machine {machine(1)}",
    f"compare {OLD} {NEW}",
    "report --out site",
    f"export night.vkw --machine {machine(1)} --build {NEW}",
    "export all.parquet",
    "backup copy.duckdb",
    "token list",
    f"forget --yes --machine {machine(1)} --build {NEW}",
]
REQUESTS = ["runs", "series", "changes"]


def timed(command: list[str], folder: Path) -> float:
    started = time.perf_counter()
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - started


def one_round(original: Path, folder: Path) -> dict[str, float]:
    os.environ["VKWATCH_DB"] = db = str(shutil.copy(original, folder / "store.duckdb"))
    (folder / "night.csv").write_text(f"build,test,value\n{NEW},tg64,50\n")
    times = {"floor": timed([sys.executable, "-c", f"import duckdb; duckdb.connect({db!r}).close()"], folder)}
    times |= {words: timed([*VKWATCH, *shlex.split(words)], folder) for words in COMMANDS}
    headers = {"Authorization": f"Bearer {create_token(Store(db), 'timing')}"}
    with subprocess.Popen([*VKWATCH, "serve", "--port", "0"], stderr=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http\S+", server.stderr.readline())[0]
            with httpx.Client(base_url=f"{url}/api", headers=headers, timeout=600) as client:
                client.get("/health")
                upload = client.post("/upload", content=(folder / "night.vkw").read_bytes())
                answers = {"POST /api/upload": upload} | {f"GET /api/{name}": client.get(name) for name in REQUESTS}
        finally:
            server.terminate()
    return times | {name: answer.raise_for_status().elapsed.total_seconds() for name, answer in answers.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--keep", type=Path, help="a folder to keep the two stores in, and use them again")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    seconds: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as scratch:
        for size in SIZES:
            store = kept(arguments.keep or Path(scratch), size)
            for _ in range(arguments.rounds):
                with tempfile.TemporaryDirectory() as folder:
                    for name, taken in one_round(store.path, Path(folder)).items():
                        seconds[name][size].append(taken)
    print("10 thousand  10 million  (seconds, simulated data)")
    for name, by_size in seconds.items():
        print(*(f"{median(by_size[size]):11.2f}" for size in SIZES), "", name)


if __name__ == "__main__":
    main()
