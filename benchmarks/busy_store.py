"""How a server answers while its store is busy. All the data is simulated.

    python benchmarks/busy_store.py [import] [crowd] [--rows 1000000] [--readers 20] [--uploaders 50] [--kills 5]

import: one client asks for pages and API lists in turn, first on an idle server and then while `vkwatch import` runs
beside it. A page is timed over its WebSocket, until its script has ended, so the browser's drawing is left out.
Requests that end after the import has are shown apart: they analyse the new rows, which is work and not waiting.

crowd: readers and uploaders all work at once, beside imports, while the server and every second import are killed.
A broken connection is what a kill looks like, so it counts as an error only if the server was up all the while.
"""

import argparse
import random
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count, cycle
from pathlib import Path
from statistics import median
from threading import Event

import httpx
from dashboard_fleet import Fleet, fill
from importing import VKWATCH, write_rows
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from vkwatch.data.bundle import bundle_bytes
from vkwatch.data.model.runs import Build, Measurement, Run, Subject
from vkwatch.data.store.database import Store
from vkwatch.data.store.tokens import create_token

READS = ("/api/series", "/api/runs", "/api/changes", "/overview", "/timeline", "/machines")
LONGEST_SHARE, TYPICAL_RATIO = 0.1, 2
_CROWD_IMPORT_ROWS = 30_000
_HTTP = httpx.Client(timeout=600, limits=httpx.Limits(max_keepalive_connections=0))


@contextmanager
def serving(store: Store, port: int = 0) -> Iterator[int]:
    """Gives the port once the server answers, and kills it afterwards."""
    (store.path.parent / "vkwatch.toml").write_text("[serve]\nrequests_per_minute = 1000000")  # one address for all
    log = store.path.with_name("server.log")
    command = [VKWATCH, "serve", "--port", str(port), "--db", store.path]
    with log.open("w") as file, subprocess.Popen(command, stderr=file, cwd=store.path.parent) as server:
        try:
            while not (found := re.search(r"is at http://\S+:(\d+)", log.read_text())):
                if server.poll() is not None:
                    sys.exit(log.read_text())
                time.sleep(0.1)
            _HTTP.get(f"http://127.0.0.1:{found[1]}/api/health")
            yield int(found[1])
        finally:
            server.kill()


def read(port: int, path: str) -> None:
    if path.startswith("/api/"):
        _HTTP.get(f"http://127.0.0.1:{port}{path}").raise_for_status()
        return
    with connect(f"ws://127.0.0.1:{port}/_stcore/stream", open_timeout=600, ping_interval=None, max_size=None) as page:
        page.send(BackMsg(rerun_script={"page_name": path[1:].replace("overview", "")}).SerializeToString())
        while True:
            content = page.recv(timeout=600)
            message = ForwardMsg.FromString(content)
            if message.delta.new_element.HasField("exception") or b"Cannot use the store" in content:
                raise RuntimeError(f"{path} showed an error")
            if message.HasField("script_finished") and message.script_finished == ForwardMsg.FINISHED_SUCCESSFULLY:
                return


def timed_read(port: int, path: str) -> float:
    started = time.perf_counter()
    read(port, path)
    return time.perf_counter() - started


def during_an_import(store: Store, options: argparse.Namespace) -> bool:
    write_rows(rows := store.path.with_name("rows.jsonl"), options.rows, 50, 1)
    busy, last = defaultdict(list), {}
    with serving(store) as port:
        idle = {path: median([timed_read(port, path) for _ in range(8)][1:]) for path in READS}
        started = time.perf_counter()
        with ThreadPoolExecutor(1) as pool:
            command = [VKWATCH, "import", rows, "--db", store.path]
            ending = pool.submit(
                lambda: (subprocess.run(command, capture_output=True, check=True), time.perf_counter())
            )
            for path in cycle(READS):
                taken = timed_read(port, path)
                if ending.done():
                    last[path] = taken
                    break
                busy[path].append(taken)
                time.sleep(0.1)
        seconds = ending.result()[1] - started
        last |= {path: timed_read(port, path) for path in READS if path not in last}
    print(f"Importing {options.rows:,} rows took {seconds:.1f} s.")
    print(f"{'Seconds':14}{'idle':>8}{'typical':>9}{'ratio':>7}{'longest':>9}{'requests':>10}{'first after':>13}")
    for path, waits in busy.items():
        typical = median(waits)
        figures = f"{idle[path]:8.3f}{typical:9.3f}{typical / idle[path]:7.1f}{max(waits):9.3f}"
        print(f"{path:14}{figures}{len(waits):10}{last[path]:13.2f}")
    share = max(map(max, busy.values())) / seconds
    ratio = median(wait / idle[path] for path, waits in busy.items() for wait in waits)
    print(f"The longest wait was {share:.1%} of the import, and the typical one {ratio:.1f} times the idle time.")
    return share < LONGEST_SHARE and ratio <= TYPICAL_RATIO


@dataclass
class Crowd:
    store: Store
    port: int
    token: str
    life: int | None = None  # which start of the server is answering, if one is
    done: Event = field(default_factory=Event)
    errors: list[str] = field(default_factory=list)
    acknowledged: list[str] = field(default_factory=list)
    reads: list[str] = field(default_factory=list)
    imports: list[str] = field(default_factory=list)  # the machines of those that ended well

    def attempt(self, request: Callable[..., object], *arguments: object) -> bool:
        life = self.life
        try:
            request(*arguments)
            return True
        except (httpx.HTTPStatusError, RuntimeError) as error:
            self.errors.append(repr(error))
        except (httpx.TransportError, WebSocketException, OSError) as error:
            if life is not None and life == self.life:
                self.errors.append(repr(error))
        self.done.wait(0.5)
        return False

    def reader(self, number: int) -> None:
        choices = random.Random(number)
        while not self.done.wait(choices.random()):
            path = choices.choice(READS)
            if self.attempt(read, self.port, path):
                self.reads.append(path)

    def uploader(self, number: int) -> None:
        subject = Subject(benchmark="llama-bench", test="tg128", unit="t/s")
        for night in count(1):
            measurements = (Measurement(subject=subject, value=random.gauss(50, 0.5)),)
            run = Run(machine=f"box-{number}", build=Build(number=night), measurements=measurements, simulated=True)
            while not self.attempt(self.send, run):
                if self.done.is_set():
                    return
            self.acknowledged.append(run.id)
            if self.done.wait(random.random()):
                return

    def send(self, run: Run) -> None:
        address, headers = f"http://127.0.0.1:{self.port}/api/upload", {"Authorization": f"Bearer {self.token}"}
        _HTTP.post(address, content=bundle_bytes([run]), headers=headers).raise_for_status()

    def importer(self) -> None:
        write_rows(rows := self.store.path.with_name("crowd.jsonl"), _CROWD_IMPORT_ROWS, 2, 50)
        for number in count():
            command = [VKWATCH, "import", rows, "--machine", f"import-{number}", "--db", self.store.path]
            with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
                if number % 2:  # killed in the middle of its write
                    while process.poll() is None and not self.store.draft_path.exists():
                        time.sleep(0.01)
                    time.sleep(random.random() / 4)
                    process.kill()
                elif (said := process.communicate()[1]) and process.returncode:
                    self.errors.append(said)
                else:
                    self.imports.append(f"import-{number}")
            if self.done.is_set():
                return


def in_a_crowd(store: Store, options: argparse.Namespace) -> bool:
    with socket.create_server(("127.0.0.1", 0)) as free:
        crowd = Crowd(store, free.getsockname()[1], create_token(store, "crowd"))
    with ThreadPoolExecutor(options.readers + options.uploaders + 1) as pool:
        clients = [pool.submit(crowd.reader, number) for number in range(options.readers)]
        clients += [pool.submit(crowd.uploader, number) for number in range(options.uploaders)]
        clients.append(pool.submit(crowd.importer))
        try:
            for life in range(options.kills):
                with serving(store, crowd.port):
                    crowd.life = life
                    time.sleep(options.seconds * random.uniform(0.5, 1.5))
                    crowd.life = None
        finally:
            crowd.done.set()
    for client in clients:
        client.result()
    with store.session() as connection:
        stored = [id for (id,) in connection.execute("SELECT id FROM runs").fetchall()]
        sizes = dict(connection.execute("SELECT machine, count(*) FROM results GROUP BY ALL").fetchall())
    lost, twice = len(set(crowd.acknowledged) - set(stored)), len(stored) - len(set(stored))
    short = sum(sizes.get(machine) != _CROWD_IMPORT_ROWS for machine in crowd.imports)
    print(
        f"{options.readers} readers, {options.uploaders} uploaders and {options.kills} kills of the server: "
        f"{len(crowd.reads)} reads, {len(crowd.acknowledged)} acknowledged runs, {len(crowd.imports)} whole imports.\n"
        f"Errors: {len(crowd.errors)}. Runs lost: {lost}. Runs stored twice: {twice}. Imports cut short: {short}."
    )
    for error in sorted(set(crowd.errors)):
        print(error)
    return bool(crowd.reads and crowd.acknowledged) and not (crowd.errors or lost or twice or short)


def main() -> int:
    parts = {"import": during_an_import, "crowd": in_a_crowd}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(parts), help="import, crowd or both")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--readers", type=int, default=20)
    parser.add_argument("--uploaders", type=int, default=50)
    parser.add_argument("--kills", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=20, help="between kills, on average")
    options = parser.parse_args()
    met = []
    for part in options.parts:
        with tempfile.TemporaryDirectory() as folder:
            fill(store := Store(Path(folder, "store.duckdb")), Fleet(devices=2, commits=50))
            met.append(parts[part](store, options))
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
