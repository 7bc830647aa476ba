"""Fill a store with something to look at: the sample history, and this machine's memory."""

from collections.abc import Callable
from pathlib import Path

import msgspec
from platformdirs import user_data_path

from ..analysis.memory.policies import POLICIES
from ..collectors.benchmarks.workload import Workload
from ..collectors.builds import open_source
from ..collectors.builds.choose import choose_revisions
from ..collectors.builds.source import Origin
from ..collectors.machine.fingerprint import list_gpus
from ..data import bundle
from ..data.errors import VkwatchError
from ..data.model.bisections import Bisection
from ..data.store.bisections import save_bisection
from ..data.store.database import Store
from ..data.store.ingest import add_runs
from .changes.current import current_changes
from .measure.collect import collect, plan
from .measure.measurer import Measurer

SAMPLE = Path(bundle.__file__).with_name("sample")


def demo_store(path: Path | None = None) -> Store:
    """$VKWATCH_DB is passed over, so that the sample never mixes with the user's own results by accident."""
    return Store(path or user_data_path("vkwatch", appauthor=False) / "demo.duckdb")


def fill_demo(store: Store, say: Callable[[str], None]) -> None:
    runs = []
    for path in sorted(SAMPLE.glob(f"*{bundle.SUFFIX}")):
        with path.open("rb") as file:
            runs += bundle.read_bundle(file)
    add_runs(store, runs)
    for path in SAMPLE.glob("*.bisection.json"):
        save_bisection(store, msgspec.json.decode(path.read_bytes(), type=Bisection))
    say(f"The sample history, {len(runs):,} runs, is in {store.path}")
    try:
        _measure_this_machine(store, say)
    except VkwatchError as error:
        say(f"{error} This machine is not measured, so the dashboard shows the sample alone.")
    current_changes(store)  # so that the first page does not wait for them


def _measure_this_machine(store: Store, say: Callable[[str], None]) -> None:
    list_gpus()  # raises the reason, where there is no device
    measurer, source = Measurer(store, say=say), open_source(Origin())
    workload = Workload(bench="transfer", quick=True)
    points = plan(measurer, source, choose_revisions(source, []), [workload], [POLICIES["default"]])
    for gpu in (point.gpu for point in points if point.gpu):
        say(f"Measuring the memory of {gpu.name}{', a software device' * (gpu.kind == 'cpu')}...")
    collected = collect(measurer, points, processes=1)
    for reason in collected.unsupported:
        say(f"Not measured. {reason}")
    for failure in filter(None, (run.failure for run in collected.runs)):
        say(f"A run failed ({failure.kind}), and the Failures page has its log: {failure.signature}")
