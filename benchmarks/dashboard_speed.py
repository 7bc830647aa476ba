"""Time every page and filter in Chromium, on 10 thousand and on 10 million simulated measurements.

    python benchmarks/dashboard_speed.py [--keep FOLDER] [--rounds 5] [--profiled 0]

Each round starts with an upload, which empties the server's caches, and then opens views that it has not drawn since.
A view is ready when its script has ended and its charts are drawn. The two stores take turns, so noise hits both.
`--profiled N` adds profiles to the last N commits of both stores: 100,000 op series, and N times as many measurements.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

from dashboard_fleet import FIRST_BUILD, add_commits, fill, gpu, machine
from playwright.sync_api import sync_playwright

from vkwatch.dashboard.components.addresses import live
from vkwatch.data.store.database import Store
from vkwatch.jobs.changes.current import current_changes

SIZES = {"10 thousand": (2, 50), "10 million": (50, 2000)}  # devices and commits
RATIO, SECONDS, BYTES = 2, 1, 10**9

# Follow an address as a link does, and give the seconds until the page is ready.
OPEN = """async (address) => {
  const app = document.querySelector("[data-testid=stApp]"), frame = () => new Promise(requestAnimationFrame);
  const ended = new Promise((done) => new MutationObserver((_, observer) => {
    if (app.dataset.testScriptState === "notRunning") done(observer.disconnect());
  }).observe(app, { attributeFilter: ["data-test-script-state"] }));
  const started = performance.now();
  history.pushState({}, "", address);
  dispatchEvent(new PopStateEvent("popstate"));
  await ended;
  do await frame(); while (document.querySelector(
    "[data-testid=stSkeleton], [data-stale=true], .stPlotlyChart:not(:has(.scatterlayer .trace))"));
  if (document.querySelector("[data-testid=stException]")) throw Error(`${address} failed`);
  return (performance.now() - started) / 1000;
}"""


def views(store: Store, commits: int, profiled: int) -> dict[str, str]:
    change = next(
        change for change in current_changes(store) if change.kind == "regression" and not change.shifts[0].series.op
    )
    device, early = f"{machine(1)}/{gpu(1).id}", f"b{FIRST_BUILD + commits // 4}"
    point = f"{change.shifts[0].series.id}@{change.end.name}"
    usual = {
        "Overview, at once after an upload": live("overview"),
        "Timeline": live("timeline"),
        "Timeline, a device": live("timeline", device=device),
        "Timeline, a test": live("timeline", test="pp2048"),
        "Timeline, relative, from a build": live("timeline", test="pp2048", scale="relative", **{"from": early}),
        "Timeline, a point": live("timeline", test="pp2048", scale="relative", point=point, **{"from": early}),
        "Overview": live("overview"),
        "Overview, a baseline": live("overview", baseline=early),
        "Changes": live("change"),
        "Change": live("change", id=change.id),
        "Compare builds": live("compare"),
        "Compare policies": live("compare", by="policy"),
        "Compare policies, a device": live("compare", by="policy", device=device),
        "Memory": live("memory"),
        "Memory, a device": live("memory", device=device),
        "Machines": live("machines"),
        "Machines, side by side": live("machines", beside=machine(1)),
        "Failures": live("failures"),
        "Import": live("import"),
    }
    if not profiled:
        return usual
    slow_op = next(change for change in current_changes(store) if change.shifts[0].series.op)
    return usual | {
        "Ops": live("ops"),
        "Ops, a test and an op": live("ops", test="pp512", op="GLU"),
        "Change of an op": live("change", id=slow_op.id),
        "Compare profiled builds": live("compare", a=slow_op.start.name, b=slow_op.end.name),
    }


@contextmanager
def serving(store: Store) -> Iterator[tuple[str, int]]:
    command = [Path(sys.executable).with_name("vkwatch"), "serve", "--port", "0", "--db", store.path]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield next(found[0] for line in server.stderr if (found := re.search(r"http://\S+", line))), server.pid
        finally:
            server.terminate()


def peak_bytes(process: int) -> int:
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[1])


def measure(folder: Path, rounds: int, profiled: int) -> tuple[dict[str, dict[str, list[float]]], dict[str, int]]:
    seconds: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with ExitStack() as stack:
        browser = stack.enter_context(sync_playwright()).chromium.launch(executable_path=shutil.which("chromium"))
        stores, pages, addresses, servers = {}, {}, {}, {}
        for size, (devices, commits) in SIZES.items():
            store = stores[size] = Store(folder / f"{devices}x{commits}x{profiled}.duckdb")
            if not store.path.exists():
                print(f"Simulating {size} measurements", file=sys.stderr)
                fill(store, devices, commits, profiled)
            addresses[size] = views(store, commits, profiled)
            url, servers[size] = stack.enter_context(serving(store))
            pages[size] = browser.new_page(viewport={"width": 1366, "height": 768})
            pages[size].goto(f"{url}/import")
            pages[size].wait_for_selector("[data-test-script-state=notRunning] textarea", timeout=120_000)
        for turn in range(rounds + 1):  # the first loads the server's modules and the browser's scripts
            for size, (_, commits) in SIZES.items():
                add_commits(stores[size], 1, range(commits - 1, commits), commits, turn=time.time_ns())
            for view in addresses["10 thousand"]:
                for size, page in pages.items():
                    taken = page.evaluate(OPEN, addresses[size][view])
                    if turn:
                        seconds[view][size].append(taken)
        return seconds, {size: peak_bytes(process) for size, process in servers.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--keep", type=Path, help="a folder to keep the two stores in, and use them again")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--profiled", type=int, default=0, help="how many of the last commits have profiles")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        seconds, memory = measure(arguments.keep or Path(scratch), arguments.rounds, arguments.profiled)
    print(f"{'Median seconds':34}{'10 thousand':>12}{'10 million':>12}{'ratio':>7}")
    missed = memory["10 million"] > BYTES
    for view, taken in seconds.items():
        small, large = (median(taken[size]) for size in SIZES)
        missed |= large > RATIO * small
        remarks = [f"over {RATIO}x"] * (large > RATIO * small) + [f"over {SECONDS} s"] * (large > SECONDS)
        print(f"{view:34}{small:12.2f}{large:12.2f}{large / small:7.1f}  {', '.join(remarks)}".rstrip())
    print(f"{'Server peak memory, MB':34}" + "".join(f"{memory[size] / 1e6:12.0f}" for size in SIZES))
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
