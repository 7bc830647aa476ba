"""How near each op comes to what its GPU can do, by the roofline model (Williams, Waterman and Patterson, 2009).

An op for a few tokens waits for memory, so its limit is the bandwidth that `transfer` measured. An op for a batch waits
for arithmetic. No peak is measured for that, so the graph's fastest op stands in, and the true gap may be wider.
"""

import math
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from ...data.model.profiles import OpTiming, Profile
from ...data.model.samples import Bandwidth
from ...data.model.series import USUAL_SETTINGS, Series
from ...data.model.value import build_value
from .names import parse_op
from .thresholds import THRESHOLDS

BANDWIDTH, ARITHMETIC = "GB/s", "GFLOPS"
_MOST_VECTORS = 8  # up to which ggml takes its matrix-vector kernels
_TENSOR = re.compile(r"\b([qkv])\((\d{1,9}),(\d{1,9}),(\d{1,9}),(\d{1,9})\)")


class Rate(NamedTuple):
    value: float
    unit: str
    limit: float | None  # in the same unit

    @property
    def reached(self) -> float | None:
        """The share of its limit. It can pass 1, where a cache holds what the op reads."""
        return self.value / self.limit if self.limit else None


def op_rates(profile: Profile, bandwidth: float | None) -> dict[str, Rate]:
    """By name, for the ops whose work is known. `bandwidth` is in GB/s."""
    fastest = max(timing.gflops or 0 for timing in profile.ops.values())
    rates = {}
    for name, timing in profile.ops.items():
        size, microseconds = bytes_read(name, timing.series.settings), build_value(timing.values)
        if size and microseconds:
            rates[name] = Rate(size / microseconds / 1000, BANDWIDTH, bandwidth)
        elif timing.gflops:
            rates[name] = Rate(timing.gflops, ARITHMETIC, None if _is_for_few_tokens(name) else fastest)
    return rates


def mean_rate(timed: Iterable[tuple[OpTiming, Rate]]) -> Rate:
    """Of ops with one unit and limit: all their work over all their time."""
    timed = list(timed)
    work = sum(timing.graph_microseconds * rate.value for timing, rate in timed)
    _, first = timed[0]
    return first._replace(value=work / sum(timing.graph_microseconds for timing, _ in timed))


def read_bandwidth(series: Series, reads: Iterable[Bandwidth]) -> Bandwidth | None:
    """The GPU's largest read of the memory that this series' policy lands in. Smaller ones measure a cache."""

    def fits(read: Bandwidth) -> bool:
        own = read.series
        same_gpu = (own.machine, own.device_id) == (series.machine, series.device_id)
        lands = series.policy in read.policies or (own.policy == series.policy and "memory" not in own.settings)
        return same_gpu and lands and (own.size_bytes or 0) >= THRESHOLDS.uncached_bytes

    def preference(read: Bandwidth) -> tuple[bool, int]:
        return read.series.driver == series.driver, read.series.size_bytes or 0

    return max(filter(fits, reads), key=preference, default=None)


def bytes_read(name: str, settings: Mapping[str, str]) -> float | None:
    """The weights, or the keys and values, that one call reads. None unless its name tells and they bound its speed."""
    if not _is_for_few_tokens(name):
        return None
    op = parse_op(name)
    if not op.is_matrix_product:
        shapes, types = _attention_shapes(name), USUAL_SETTINGS | dict(settings)
        sizes = [math.prod(shapes.get(cache, [0])) * _bytes_a_number(types[f"type_{cache}"]) for cache in "kv"]
        return sum(sizes) if all(sizes) else None
    # A batch may share one matrix, and before the logger named n_expert, n did not count the experts in use.
    if op.sizes.get("batch", 1) > 1 or ("_ID" in op.op and "n_expert" not in op.sizes):
        return None
    matrices = op.sizes.get("n", 0) if "_ID" in op.op else 1
    return matrices * op.sizes.get("m", 0) * op.sizes.get("k", 0) * _bytes_a_number(op.weights) or None


def _is_for_few_tokens(name: str) -> bool:
    op = parse_op(name)
    if op.is_matrix_product:
        return op.op.endswith("_VEC")
    query = _attention_shapes(name).get("q")
    return query is not None and query[1] <= _MOST_VECTORS


def _attention_shapes(name: str) -> dict[str, list[int]]:
    return {tensor: [int(size) for size in shape] for tensor, *shape in _TENSOR.findall(name)}


@lru_cache(maxsize=64)
def _bytes_a_number(type_name: str | None) -> float:
    """0 for a type that is not named, or not known."""
    from gguf import GGML_QUANT_SIZES  # it takes a tenth of a second to load

    sizes = {kind.name: size / length for kind, (length, size) in GGML_QUANT_SIZES.items()}
    return sizes.get((type_name or "").upper(), 0)
