"""A comparison across devices: who gains, who loses, what has not been tried, and which speeds memory explains."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ...data.model.hardware import MemoryClass
from ...data.model.samples import Bandwidth, Sample
from ...data.model.series import Series
from ...data.text import format_bytes, format_value
from ..stats.interval import LONE_RUN_FACTOR
from .rows import Comparison, Row, level

Result = Literal["wins", "loses", "mixed", "same", "fails", "fixes", "may win", "may lose", "may be mixed", "unknown"]

HARDWARE_CLASSES: tuple[MemoryClass, ...] = ("uma", "full_bar", "small_bar", "no_bar")
TRANSFER_BENCHMARKS = ("transfer", "ggml-transfer")

_HINT = 1.1
_MATCH = 1.25  # generation skips the embeddings and does other work too, so the match is never exact
_UNCACHED_BYTES = 64 * 2**20  # less than this can sit in the GPU's cache
# For a model whose file was not read: architectures with no experts. Mixtral is labelled "llama 8x7B".
_DENSE_LABEL = re.compile(r"(llama|qwen[23]|gemma[23]?|phi[23]|mistral3|falcon|gpt2|olmo2?) (?!\d+x|\S*A\d|.*MoE)")


class Tally(NamedTuple):
    """How B does in some rows, with the row that shows it best and the one that shows it worst."""

    result: Result
    rows: list[Row]
    best: Row | None
    worst: Row | None


class DeviceVerdict(NamedTuple):
    machine: str
    device: str | None
    driver: str | None
    policy: str | None  # None where the policy is what is compared
    memory_class: MemoryClass | None
    inference: Tally | None
    transfer: Tally | None

    @property
    def result(self) -> Result:
        """Real models decide. Transfers count only where there are none."""
        return next(tally.result for tally in (self.inference, self.transfer) if tally)


@dataclass(frozen=True)
class Verdict:
    headline: str
    devices: list[DeviceVerdict]
    untested: list[MemoryClass]  # with no result on a model
    notes: list[str]  # plain sentences: the gaps in the evidence
    explanations: list[str]  # plain sentences: speeds that a measured bandwidth accounts for


def give_verdict(comparison: Comparison, bandwidths: Sequence[Bandwidth] = ()) -> Verdict:
    a, b = comparison.a, comparison.b
    groups: dict[tuple[object, ...], list[Row]] = defaultdict(list)
    for row in comparison.rows:
        series = row.series
        groups[series.machine, series.device_id, series.driver, series.policy if a.policy == b.policy else None].append(
            row
        )
    devices = [_device_verdict(rows, a.policy == b.policy) for rows in groups.values()]
    tested = {device.memory_class for device in devices if device.inference}
    untested: list[MemoryClass] = [name for name in HARDWARE_CLASSES if name not in tested]
    return Verdict(
        _headline(a.name, b.name, devices), devices, untested, list(_gaps(devices, untested)),
        list(dict.fromkeys(explain_speeds(comparison.samples, bandwidths))),
    )  # fmt: skip


def explain_speeds(samples: Sequence[Sample], bandwidths: Sequence[Bandwidth]) -> Iterator[str]:
    """A dense model reads all its weights for each token, so its speed implies a bandwidth. Say where one matches."""
    reads: dict[tuple[object, ...], dict[object, Bandwidth]] = defaultdict(dict)
    for read in sorted(bandwidths, key=lambda read: read.series.size_bytes or 0):
        if read.series.test == "gpu_read" and (read.series.size_bytes or 0) >= _UNCACHED_BYTES and read.value > 0:
            reads[read.series.machine, read.series.device_id][read.series.driver, read.series.policy, read.memory] = (
                read
            )
    for sample in samples:
        series = sample.series
        measured = reads.get((series.machine, series.device_id))
        if not measured or not (weights := _weights_read(series)) or not (speed := level(sample)):
            continue
        implied = weights * speed / 1e9
        matches = [
            read
            for read in measured.values()
            if series.driver in (None, read.series.driver) and 1 / _MATCH <= implied / read.value <= _MATCH
        ]
        if matches:
            read = min(matches, key=lambda read: (not _lands_in(series, read), abs(read.value - implied)))
            memory, rate = _memory_words(read), _rate(read.value)
            cause = (
                f"because the GPU reads {memory} at about {rate}"
                if _lands_in(series, read)
                else f"as if its weights were in {memory}, which the GPU reads at about {rate}"
            )
            yield (
                f"On {series.device}, {series.policy} at {sample.build.name} gives {format_value(speed, 't/s')} in "
                f"{series.test} on a {format_bytes(weights)} model {cause}: weights times tokens a second is "
                f"{_rate(implied)}."
            )


def _weights_read(series: Series) -> int | None:
    """The bytes that the GPU reads for each token, where that is all the weights and little else."""
    model = series.model_facts
    elsewhere = {"n_gpu_layers", "tensor_buft_overrides", "tensor_split", "no_kv_offload"} & set(series.settings)
    if not model or elsewhere or series.unit != "t/s" or not re.fullmatch(r"tg\d+", series.test or ""):
        return None
    dense = _DENSE_LABEL.match(model.label or "") if model.dense is None else model.dense
    return model.size_bytes if dense and (model.size_bytes or 0) >= _UNCACHED_BYTES else None


def _lands_in(series: Series, read: Bandwidth) -> bool:
    own = read.series.policy == series.policy and "memory" not in read.series.settings
    return own or series.policy in read.policies


def _rate(value: float) -> str:
    return format_value(float(f"{value:.3g}"), "GB/s")


def _memory_words(read: Bandwidth) -> str:
    if not read.memory:
        return "its memory"
    return f"{'device' if read.memory.startswith('DL') else 'host'} memory ({read.memory})"


def _device_verdict(rows: list[Row], one_policy: bool) -> DeviceVerdict:
    series = rows[0].series
    return DeviceVerdict(
        series.machine, series.device, series.driver, series.policy if one_policy else None,
        next((row.series.memory_class for row in rows if row.series.memory_class), None),
        _tally([row for row in rows if row.series.benchmark not in TRANSFER_BENCHMARKS]),
        _tally([row for row in rows if row.series.benchmark in TRANSFER_BENCHMARKS]),
    )  # fmt: skip


def _tally(rows: list[Row]) -> Tally | None:
    if not rows:
        return None
    answers = {row.answer for row in rows}
    result: Result = "same" if answers == {"same"} else _hint(rows)
    if any(row.b and row.b.failures for row in rows):
        result = "fails"
    elif "slower" in answers:
        result = "mixed" if "faster" in answers or any(_is_fixed(row) for row in rows) else "loses"
    elif any(_is_fixed(row) for row in rows):
        result = "fixes"
    elif "faster" in answers:
        result = "wins"
    shown = [row for row in rows if row.answer in ("faster", "slower")] or [row for row in rows if row.ratio]
    shown.sort(key=lambda row: row.ratio or 0)
    return Tally(result, rows, shown[-1] if shown else None, shown[0] if shown else None)


def _hint(rows: Sequence[Row]) -> Result:
    """Most reports have one run a side. That proves little, but says where to measure again."""
    lone = [(row.ratio, row.high) for row in rows if row.basis == "assumed" and row.ratio and row.high]
    ratios = [ratio for ratio, high in lone if high / ratio < 2 * LONE_RUN_FACTOR]  # not those whose samples scatter
    gains, losses = any(ratio > _HINT for ratio in ratios), any(ratio < 1 / _HINT for ratio in ratios)
    return "may be mixed" if gains and losses else "may win" if gains else "may lose" if losses else "unknown"


def _is_fixed(row: Row) -> bool:
    return bool(row.a and not row.a.values and row.b and row.b.values)


def _headline(a: str, b: str, devices: Sequence[DeviceVerdict]) -> str:
    phrases: dict[Result, str] = {
        "fails": "fails on", "loses": "loses on", "mixed": "both wins and loses on", "wins": "wins on",
        "fixes": f"runs where {a} fails on", "same": "is level on", "may lose": "may lose on",
        "may be mixed": "may both win and lose on", "may win": "may win on", "unknown": "is undecided on",
    }  # fmt: skip
    parts = []
    for result, phrase in phrases.items():
        names = list(dict.fromkeys(_name(device, devices) for device in devices if device.result == result))
        if names:
            parts.append(f"{phrase} {' and '.join(names) if len(names) <= 2 else f'{len(names)} devices'}")
    return f"Against {a}, {b} {'; '.join(parts)}." if parts else f"{a} and {b} have no test in common."


def _name(device: DeviceVerdict, devices: Sequence[DeviceVerdict]) -> str:
    """The device's name, with whatever tells it from a namesake that has another result."""
    rivals = [other for other in devices if other.device == device.device and other.result != device.result]
    fields = ("machine", "driver", "policy")
    telling = [own for f in fields if (own := getattr(device, f)) and any(getattr(r, f) != own for r in rivals)]
    return (device.device or device.machine) + (f" ({', '.join(telling)})" if telling else "")


def _gaps(devices: Sequence[DeviceVerdict], untested: Sequence[MemoryClass]) -> Iterator[str]:
    synthetic = [name for name in untested if any(device.memory_class == name for device in devices)]
    if nothing := [name for name in untested if name not in synthetic]:
        yield f"No evidence yet for these memory classes: {', '.join(nothing)}."
    if synthetic:
        yield f"Only transfers were measured on {', '.join(synthetic)}. A gain there may not carry over to a model."
    if unclassed := list(dict.fromkeys(d.device or d.machine for d in devices if d.memory_class is None)):
        yield f"The memory class of {', '.join(unclassed[:5])} was not recorded, so it counts for none."
    if devices and all(device.memory_class == "software" for device in devices):
        yield "Only software devices were measured, which says nothing about a GPU."
