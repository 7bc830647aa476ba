"""Speeds that a measured memory bandwidth accounts for."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ...data.model.samples import Bandwidth, Sample
from ...data.model.series import Series
from ...data.text import format_bytes, format_value
from .rows import Comparison
from .thresholds import THRESHOLDS

# For a model whose file was not read: architectures with no experts. Mixtral is labelled "llama 8x7B".
_DENSE_LABEL = re.compile(r"(llama|qwen[23]|gemma[23]?|phi[23]|mistral3|falcon|gpt2|olmo2?) (?!\d+x|\S*A\d|.*MoE)")


def explain_speeds(comparison: Comparison) -> Iterator[str]:
    """A dense model reads all its weights for each token, so its speed implies a bandwidth. Say where one matches."""
    largest: dict[object, dict[object, Bandwidth]] = defaultdict(dict)  # by device, then by driver, policy and memory
    for read in sorted(comparison.bandwidths, key=lambda read: read.series.size_bytes or 0):
        series = read.series
        if (series.size_bytes or 0) >= THRESHOLDS.uncached_bytes and read.value > 0:
            largest[series.machine, series.device_id][series.driver, series.policy, read.memory] = read
    pairs = [(row.a, row.b) for row in comparison.rows] + comparison.left_out
    for sample in (sample for pair in pairs for sample in pair if sample):
        measured = largest[sample.series.machine, sample.series.device_id].values()
        if measured and (sentence := _explain(sample, list(measured))):
            yield sentence


def _explain(sample: Sample, reads: Sequence[Bandwidth]) -> str | None:
    series, weights = sample.series, _weights_read(sample.series)
    if not weights or not sample.value:
        return None
    implied, slack = weights * sample.value / 1e9, THRESHOLDS.bandwidth_match
    matches = [r for r in reads if series.driver in (None, r.series.driver) and 1 / slack <= implied / r.value <= slack]
    if not matches:
        return None
    read = min(matches, key=lambda read: (not _lands_in(series, read), abs(read.value - implied)))
    memory = "its memory"
    if read.memory:
        memory = f"{'device' if read.memory.startswith('DL') else 'host'} memory ({read.memory})"
    cause = f"as if its weights were in {memory}, which the GPU reads"
    if _lands_in(series, read):
        cause = f"because the GPU reads {memory}"
    read_at, needed = (format_value(float(f"{rate:.3g}"), "GB/s") for rate in (read.value, implied))
    return (
        f"On {series.device_name}, {series.policy} at {sample.build.name} gives {format_value(sample.value, 't/s')} in "
        f"{series.test} on a {format_bytes(weights)} model {cause} at about {read_at}: "
        f"weights times tokens a second is {needed}."
    )


def _weights_read(series: Series) -> int | None:
    """The bytes that the GPU reads for each token, where that is all the weights and little else."""
    model = series.model_facts
    elsewhere = {"n_gpu_layers", "tensor_buft_overrides", "tensor_split", "no_kv_offload"} & set(series.settings)
    if not model or elsewhere or series.unit != "t/s" or not re.fullmatch(r"tg\d+", series.test or ""):
        return None
    dense = _DENSE_LABEL.match(model.label or "") if model.dense is None else model.dense
    return model.size_bytes if dense and (model.size_bytes or 0) >= THRESHOLDS.uncached_bytes else None


def _lands_in(series: Series, read: Bandwidth) -> bool:
    own = read.series.policy == series.policy and "memory" not in read.series.settings
    return own or series.policy in read.policies
