"""A device's transfer figures, arranged as a curve for each memory type or for each policy."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import compress, cycle
from pathlib import PureWindowsPath  # it takes either slash
from typing import NamedTuple

from ...analysis.compare.verdict import TRANSFER_BENCHMARKS
from ...analysis.memory.placement import DEFAULT_BUFFER_SIZE
from ...data.model.runs import Build
from ...data.model.series import Series, grouped
from ...data.store.charts import Provenance, load_last_runs
from ...data.store.samples import load_bandwidths
from ...data.text import format_settings
from ..figures.curves import Curve
from ..figures.style import DASHES, NEUTRAL, OTHER_STYLES, LineStyle
from . import names
from .grid import WINDOW
from .snapshot import Snapshot, cached_in_snapshot

_IMPORTED_RUNS = 6
TESTS = {
    "gpu_read": "The GPU reads, which bounds token generation",
    "gpu_write": "The GPU writes",
    "host_write": "The CPU writes mapped memory",
    "host_read": "The CPU reads mapped memory",
    "upload": "Staged copy to the device",
    "download": "Staged copy from the device",
    "tensor_set": "ggml_backend_tensor_set",
    "tensor_get": "ggml_backend_tensor_get",
    "stream_write": "The CPU writes with non-temporal stores",
    "memcpy": "Plain memcpy, the CPU's ceiling",
}


class Transfer(NamedTuple):
    series: Series
    build: str | None  # or, for an imported run that names none, its source
    value: float
    memory: str | None
    policies: tuple[str, ...]  # that land in this memory at this size


def transfer_series(snapshot: Snapshot) -> set[int]:
    return set().union(*(snapshot.facets["benchmark"].get(name, ()) for name in TRANSFER_BENCHMARKS))


@cached_in_snapshot
def transfers_of(snapshot: Snapshot, keys: frozenset[int]) -> tuple[list[Transfer], Provenance]:
    """The newest figure of each of a device's transfer series, and that of each variant."""
    series = {key: snapshot.series[key] for key in sorted(keys) if snapshot.series[key].size_bytes}
    if not series:
        return [], Provenance.merge([])
    recent = snapshot.machines[series[min(series)].machine].builds[-WINDOW:]
    builds = (snapshot.builds.keys() - snapshot.positions.keys()).union(recent)
    cells = {key: each for key, each in series.items() if each.benchmark == "transfer"}
    with snapshot.store.session():
        histories, newest = snapshot.histories_at(series, builds), load_bandwidths(snapshot.store, cells)
        older = [key for key, history in histories.items() if not len(history)]  # not measured at any recent build
        histories |= snapshot.histories(older)
        provenance = snapshot.provenance(series, builds) | snapshot.provenance(older)
    runs = _runs_of_no_build(snapshot, series)
    found = []
    for key, each in series.items():
        values = {int(row["build"]): float(row["value"]) for row in histories[key] if row["runs"]}
        cell = newest.get(key)
        memory = (cell and cell.memory) or each.settings.get("memory")
        policies = (*([] if "memory" in each.settings else [each.policy]), *(cell.policies if cell else ()))
        placed = [build for build in values if build in snapshot.positions]
        variants = [build for build in values if build not in placed and snapshot.builds[build] != Build()]
        figures = [(snapshot.build_ids[build], values[build]) for build in placed[-1:] + variants] + runs.get(key, [])
        found += [Transfer(each, name, value, memory, policies) for name, value in figures]
    return found, Provenance.merge(provenance.values())


def _runs_of_no_build(snapshot: Snapshot, series: Collection[int]) -> dict[int, list[tuple[str | None, float]]]:
    """Names and values. Such runs may be of any code, as before and after a patch, so no figure stands for several.

    A machine that measures itself does so every night, and its newest run is enough. Imported tables each keep a name.
    """
    build = snapshot.build_keys.get(Build())
    last = load_last_runs(snapshot.store, series, build, _IMPORTED_RUNS) if build else {}
    imported = dict(
        sorted(
            {
                run.key: PureWindowsPath(run.source or "import").name
                for runs in last.values()
                for run in runs
                if not run.is_dated
            }.items()
        )
    )
    names_of: dict[int, str] = {}
    for source, keys in grouped(imported, imported.__getitem__).items():
        names_of |= {key: f"{source}, run {number}" if len(keys) > 1 else source for number, key in enumerate(keys, 1)}
    found = {}
    for key, runs in last.items():
        measured = [run for run in runs if run.is_dated][:1]
        found[key] = [
            (names_of.get(run.key), run.value) for run in reversed(runs) if run in measured or not run.is_dated
        ]
    return found


def curves_of(snapshot: Snapshot, device: Sequence[Transfer], test: str, by_memory: bool) -> list[Curve]:
    """The curves of one test, out of all of a device's transfers."""
    transfers = [transfer for transfer in device if transfer.series.test == test]
    varies = [len(set(column)) > 1 for column in zip(*map(_qualifiers, transfers), strict=True)]
    is_placed = any(transfer.policies for transfer in transfers)
    values: dict[tuple[str, str], dict[int, float]] = defaultdict(dict)
    for transfer in transfers:
        variant = ", ".join(filter(None, compress(_qualifiers(transfer), varies)))
        size = transfer.series.size_bytes or 0
        lines = [transfer.memory] if transfer.memory and (by_memory or not is_placed) else transfer.policies
        for line in lines:
            # A policy's own run comes before what the default's run found in the memory where it lands.
            if size not in values[line, variant] or line == transfer.series.policy:
                values[line, variant][size] = transfer.value

    known = {policy: (policy, style) for policy, style in snapshot.palette.items()}
    known |= _memory_styles(snapshot, device)
    curves: list[Curve] = []
    for line, variant in sorted((key for key in values if key[0] in known), key=lambda key: list(known).index(key[0])):
        (name, style), points = known[line], values[line, variant]
        name += f", {variant}" if variant else ""
        # Lines often coincide. Equal ones become one, and dashes let the rest show through each other.
        if alike := next((curve for curve in curves if curve.values == points), None):
            curves[curves.index(alike)] = alike._replace(name=f"{alike.name} = {name}")
        else:
            curves.append(Curve(name, style, DASHES[len(curves) % len(DASHES)], points))
    return curves


def _memory_styles(snapshot: Snapshot, device: Sequence[Transfer]) -> dict[str, tuple[str, LineStyle]]:
    """A memory type's name and style are those of the first policy that puts a usual buffer there."""
    usual: dict[str, Transfer] = {}
    for transfer in sorted(device, key=lambda transfer: abs((transfer.series.size_bytes or 0) - DEFAULT_BUFFER_SIZE)):
        if transfer.memory:
            usual.setdefault(transfer.memory, transfer)
    styles = {}
    for policy, style in snapshot.palette.items():
        for memory in (memory for memory, transfer in usual.items() if policy in transfer.policies):
            styles.setdefault(memory, (f"{memory} ({policy})", style))
    unused = [style for style in OTHER_STYLES if style not in snapshot.palette.values()]
    spare = cycle(unused or [LineStyle(NEUTRAL, "circle-open")])
    return styles | {memory: (memory, next(spare)) for memory in sorted(usual.keys() - styles)}


def _qualifiers(transfer: Transfer) -> tuple[str | None, str, str]:
    """What a curve's name gives beside its memory or policy, where the curves of a chart differ in it."""
    settings = {name: value for name, value in transfer.series.settings.items() if name != "memory"}
    return transfer.build, names.backend_and_driver(transfer.series), format_settings(settings)
