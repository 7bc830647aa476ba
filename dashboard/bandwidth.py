"""A device's transfer figures, arranged as a curve for each memory type or for each policy."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import cycle
from typing import NamedTuple

from ..analysis.verdict import TRANSFER_BENCHMARKS
from ..data.samples import load_bandwidths
from ..data.series import Series
from . import names
from .figures.curves import Curve
from .figures.style import DASHES, NEUTRAL, Look
from .snapshot import Snapshot

TESTS = {
    "gpu_read": "The GPU reads, which bounds token generation", "gpu_write": "The GPU writes",
    "host_write": "The CPU writes mapped memory", "host_read": "The CPU reads mapped memory",
    "upload": "Staged copy to the device", "download": "Staged copy from the device",
    "tensor_set": "ggml_backend_tensor_set", "tensor_get": "ggml_backend_tensor_get",
    "stream_write": "The CPU writes with non-temporal stores", "memcpy": "Plain memcpy, the CPU's ceiling",
}  # fmt: skip
_GREYS = [Look(NEUTRAL, symbol) for symbol in ("circle-open", "square-open", "diamond-open", "triangle-up-open")]


class Transfer(NamedTuple):
    series: Series
    build: str | None
    value: float
    memory: str | None
    policies: tuple[str, ...]  # that land in this memory at this size


def transfer_series(snapshot: Snapshot) -> set[int]:
    return set().union(*(snapshot.facets["benchmark"].get(name, ()) for name in TRANSFER_BENCHMARKS))


@lru_cache(maxsize=8)
def transfers_of(snapshot: Snapshot, keys: frozenset[int]) -> list[Transfer]:
    """The newest figure of each series, and that of each variant."""
    series = {key: snapshot.series[key] for key in sorted(keys) if snapshot.series[key].size_bytes}
    found, histories = [], snapshot.histories(series)
    for key, newest in load_bandwidths(snapshot.store, series).items():
        levels = {level["build"]: float(level["value"]) for level in histories[key].levels if level["runs"]}
        memory = newest.memory or newest.series.settings.get("memory")
        own = () if "memory" in newest.series.settings else (newest.series.policy,)
        shown = [build for build in levels if build in snapshot.positions][-1:]
        for build in [*shown, *(build for build in levels if build not in snapshot.positions)]:
            name = snapshot.builds[build].name if any(map(bool, _identity(snapshot, build))) else None
            # With no build, a series' level would be a median over every night.
            value = levels[build] if name else newest.value
            found.append(Transfer(newest.series, name, value, memory, tuple(dict.fromkeys(own + newest.policies))))
    return sorted(found, key=lambda transfer: snapshot.series_keys[transfer.series.id])


def _identity(snapshot: Snapshot, key: int) -> tuple[object, ...]:
    build = snapshot.builds[key]
    return build.commit, build.number, build.label


def curves_of(snapshot: Snapshot, transfers: Sequence[Transfer], by_memory: bool) -> list[Curve]:
    """The curves of one test. A memory type takes the colour of the first policy that lands there."""
    varying = [tell for tell in _TELLERS if len({tell(transfer) for transfer in transfers}) > 1]
    values: dict[tuple[str, str], dict[int, float]] = defaultdict(dict)
    users: dict[tuple[str, str], set[str]] = defaultdict(set)
    for transfer in transfers:
        variant, size = ", ".join(filter(None, (tell(transfer) for tell in varying))), transfer.series.size_bytes or 0
        for line in [transfer.memory] if by_memory and transfer.memory else transfer.policies:
            # A policy's own run comes before what the default's run found in the memory where it lands.
            if size not in values[line, variant] or line == transfer.series.policy:
                values[line, variant][size] = transfer.value
            users[line, variant] |= set(transfer.policies) if line == transfer.memory else {line}

    order, greys, curves = list(snapshot.palette), cycle(_GREYS), []
    for (line, variant), points in values.items():
        policies = sorted(users[line, variant] & set(order), key=order.index)
        alike = next((c for c in curves if c.values == points and policies == [line]), None)
        if alike:  # two policies that land in one memory would hide each other
            curves[curves.index(alike)] = alike._replace(name=f"{alike.name} = {line}")
            continue
        look = snapshot.palette[policies[0]] if policies else next(greys)
        name = line if policies in ([], [line]) else f"{line}: {_some(policies)}"
        dash = DASHES[sum(curve.look.colour == look.colour for curve in curves) % len(DASHES)]
        curves.append(Curve(f"{name}, {variant}" if variant else name, look, dash, points))
    return curves


def _some(policies: Iterable[str]) -> str:
    first, *rest = policies
    return f"{first} +{len(rest)}" if len(rest) > 1 else ", ".join([first, *rest])


_TELLERS = (
    lambda transfer: transfer.build,
    lambda transfer: names.driver_name(transfer.series),
    lambda transfer: names.settings_text({k: v for k, v in transfer.series.settings.items() if k != "memory"}),
)
