"""Time every page and filter in Chromium, on fleets of 10 thousand to 100 million simulated measurements.

    python benchmarks/dashboard_speed.py [--keep FOLDER] [--rounds 5] [--sizes "10 thousand" "10 million" ...]

Each round starts with one device's upload, which empties the server's caches, and then opens views that it has not
drawn since. A view is ready when its script has ended and its charts are drawn. One that then says that its findings
are outdated has a second row, for the time until they are current. The stores take turns, so noise hits all of them.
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

from dashboard_fleet import FIRST_BUILD, FLEETS, add_night, gpu, kept, machine
from playwright.sync_api import Page, sync_playwright

from vkwatch.dashboard.components.addresses import live
from vkwatch.data.store.database import Store
from vkwatch.jobs.changes.current import current_changes

SMALL, LARGE, LARGEST = FLEETS
RATIO = 2  # of the large store to the small one
SECONDS, BYTES = 1, 2 * 10**9  # on the largest
CURRENT = "  until its findings are current"

Timings = dict[str, dict[str, list[tuple[float, float]]]]  # by view and size

# Follow an address as a link does, and give the seconds until the page is ready.
OPEN = """async (address) => {
  const app = document.querySelector("[data-testid=stApp]"), frame = () => new Promise(requestAnimationFrame);
  const ended = new Promise((done) => new MutationObserver((_, observer) => {
    if (app.dataset.testScriptState === "notRunning") done(observer.disconnect());
  }).observe(app, { attributeFilter: ["data-test-script-state"] }));
  const started = performance.now();
  history.pushState({}, "", address);
  dispatchEvent(new PopStateEvent("popstate"));
  const unfinished = () => document.querySelector(
    "[data-testid=stSkeleton], [data-stale=true], .stPlotlyChart:not(:has(.scatterlayer .trace))");
  const stuck = new Promise((_, fail) => setTimeout(() => fail(Error(`${address} never got ready`)), 60_000));
  await Promise.race([ended, stuck]);
  do await Promise.race([frame(), stuck]); while (unfinished());
  if (document.querySelector("[data-testid=stException]")) throw Error(`${address} failed`);
  return (performance.now() - started) / 1000;
}"""


def views(store: Store, commits: int) -> dict[str, str]:
    change = next(
        change for change in current_changes(store) if change.kind == "regression" and not change.shifts[0].series.op
    )
    device, early = f"{machine(1)}/{gpu(1).id}", f"b{FIRST_BUILD + commits // 4}"
    point = f"{change.shifts[0].series.id}@{change.end.name}"
    slow_op = next(change for change in current_changes(store) if change.shifts[0].series.op)
    return {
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


def time_view(page: Page, address: str) -> tuple[float, float]:
    """The seconds until it is ready, and until its findings are current."""
    started = time.perf_counter()
    ready = page.evaluate(OPEN, address)
    if not page.locator(".st-key-outdated .notice").count():
        return ready, ready
    page.wait_for_selector("[data-test-script-state=notRunning]:not(:has(.st-key-outdated .notice))", timeout=120_000)
    return ready, time.perf_counter() - started


def measure(folder: Path, sizes: list[str], rounds: int) -> tuple[Timings, dict[str, int]]:
    seconds: Timings = defaultdict(lambda: defaultdict(list))
    with ExitStack() as stack:
        browser = stack.enter_context(sync_playwright()).chromium.launch(executable_path=shutil.which("chromium"))
        stores, pages, addresses, servers = {}, {}, {}, {}
        for size in sizes:
            store = stores[size] = kept(folder, size)
            addresses[size] = views(store, FLEETS[size].commits)
            url, servers[size] = stack.enter_context(serving(store))
            pages[size] = browser.new_page(viewport={"width": 1366, "height": 768})
            pages[size].goto(f"{url}/import")
            pages[size].wait_for_selector("[data-test-script-state=notRunning] textarea", timeout=120_000)
        for turn in range(rounds + 1):  # the first loads the server's modules and the browser's scripts
            for size in sizes:
                add_night(stores[size], FLEETS[size], device=0)
            for view in addresses[sizes[0]]:
                for size, page in pages.items():
                    taken = time_view(page, addresses[size][view])
                    if turn:
                        seconds[view][size].append(taken)
        return seconds, {size: peak_bytes(process) for size, process in servers.items()}


def misses(seconds: dict[str, float]) -> Iterator[str]:
    if SMALL in seconds and seconds.get(LARGE, 0) > RATIO * seconds[SMALL]:
        yield f"over {RATIO}x"
    if seconds.get(LARGEST, 0) > SECONDS:
        yield f"over {SECONDS} s"


def print_row(name: str, seconds: dict[str, float]) -> None:
    ratio = f"{seconds[LARGE] / seconds[SMALL]:7.1f}" if SMALL in seconds and LARGE in seconds else ""
    print(f"{name:34}{''.join(f'{taken:13.2f}' for taken in seconds.values())}{ratio}  {', '.join(misses(seconds))}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--keep", type=Path, help="a folder to keep the stores in, and use them again")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--sizes", nargs="+", choices=FLEETS, default=list(FLEETS))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        seconds, memory = measure(arguments.keep or Path(scratch), arguments.sizes, arguments.rounds)
    print(f"{'Median seconds':34}" + "".join(f"{size:>13}" for size in memory))
    missed = max(memory.values()) > BYTES
    for view, taken in seconds.items():
        ready = {size: median(first for first, _ in rounds) for size, rounds in taken.items()}
        current = {size: median(last for _, last in rounds) for size, rounds in taken.items()}
        print_row(view, ready)
        if current != ready:
            print_row(CURRENT, current)
        missed |= any(misses(ready)) or any(misses(current))
    print(f"{'Server peak memory, MB':34}" + "".join(f"{peak / 1e6:13.0f}" for peak in memory.values()))
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
