"""What a gain in transfers is worth to a model: the copies that its graphs wait for, weighed by `ggml-transfer`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from functools import cache, lru_cache
from typing import Any, NamedTuple

from ...data.model.runs import Build, Shapes
from ...data.model.samples import Sample
from ...data.model.series import Series
from ...data.model.test_names import Tokens, parse_test
from ...data.text import format_change, format_value
from .eras import Milestone

Pair = tuple[Sample | None, Sample | None]
Rates = Mapping[str, Mapping[int, float]]  # GB/s, by test and size

SET, GET = "tensor_set", "tensor_get"
# From these on, a copy is queued with the graph, to or from pinned memory, and takes neither of those two ways.
QUEUED_LOGITS = Milestone(17158, 6999, 7423, date(2025, 11, 15))
QUEUED_EMBEDDINGS = Milestone(19976, 7880, 8224, date(2026, 3, 1))

_USUAL_SHAPES = Shapes(embedding=4096, values=1024, vocabulary=128256)  # Llama 3.1 8B's
_USUAL_SPEEDS = (20.0, 100.0)  # t/s, to show a saving where no model was measured
_CACHE_PADDING = 256  # cells
_SMALL_COPY = 4096  # bytes; up to here, a copy's time is nearly all latency
_SPLITTING_SETTINGS = {"n_gpu_layers", "n_cpu_moe", "tensor_buft_overrides", "tensor_split", "no_kv_offload"}


class Copy(NamedTuple):
    what: str
    test: str  # of ggml-transfer
    size: int


class Projection(NamedTuple):
    """B against A in one test, if only the copies differed."""

    series: Series  # of the model; or of a transfer, where no model was measured
    test: str
    copies: float  # in one graph
    saved_us: float  # in one graph; negative where B's copies take longer
    speeds: list[tuple[float, float]]  # A's t/s, and B's speed over it
    measured: float | None = None  # B's speed over A's

    @property
    def ratio(self) -> float:
        return self.speeds[0][1]


@lru_cache(maxsize=256)  # the devices of a fleet share tests, shapes and builds
def graph_copies(tokens: int, cached: int, shapes: Shapes, flash_attention: bool, build: Build | None) -> list[Copy]:
    """The blocking copies of one graph of a model that is wholly on one GPU, as traced in llama-bench."""
    cells = -(-(cached + tokens) // _CACHE_PADDING) * _CACHE_PADDING
    copies = [
        Copy("positions", SET, 4 * tokens),
        Copy("places in the K cache", SET, 8 * tokens),
        # Without flash attention the V cache is transposed, and each number has a place of its own.
        Copy("places in the V cache", SET, 8 * tokens * (1 if flash_attention else shapes.values)),
        Copy("attention mask", SET, 4 * tokens * cells),
        Copy("rows to output", SET, 4),
    ]
    if QUEUED_EMBEDDINGS.reached_by(build) == "no":
        copies.append(Copy("embeddings", SET, 4 * tokens * shapes.embedding))
    if QUEUED_LOGITS.reached_by(build) == "no":
        copies.append(Copy("logits", GET, 4 * shapes.vocabulary))
    return copies


def copy_microseconds(size: int, rates: Mapping[int, float]) -> float:
    """Linear between the measured sizes. Below them latency sets the time, and above them bandwidth."""
    below = max((known for known in rates if known <= size), default=min(rates))
    above = min((known for known in rates if known >= size), default=None)
    if above is None:
        return size / rates[below] / 1e3
    low, high = (known / rates[known] / 1e3 for known in (below, above))
    return low if above == below else low + (high - low) * (size - below) / (above - below)


def project_copies(pairs: Iterable[Pair]) -> list[list[Projection]]:
    """For each device whose small transfers both sides measured, a projection for each test that A has a speed in."""
    devices: dict[object, list[tuple[Sample, Sample | None]]] = defaultdict(list)
    for a, b in pairs:
        if a and a.value:
            devices[a.series.machine, a.series.device_id, a.series.driver, a.series.policy].append((a, b))
    return [found for device in devices.values() if (found := list(_project_device(device)))]


def _project_device(pairs: Sequence[tuple[Sample, Sample | None]]) -> Iterator[Projection]:
    transfers = [(a, b) for a, b in pairs if b and b.value and a.series.benchmark == "ggml-transfer"]
    if not any(a.series.test == SET and (a.series.size_bytes or 0) <= _SMALL_COPY for a, _ in transfers):
        return
    rates_a, rates_b = (_rates(side) for side in zip(*transfers, strict=True))
    first_a, first_b = transfers[0]

    @cache  # a device's models share most tests and shapes
    def copies(tokens: Tokens, shapes: Shapes, settings: frozenset[tuple[str, str]]) -> tuple[float, float, float]:
        count, time_a = _mean_graph(tokens, shapes, dict(settings), first_a.build, rates_a)
        _, time_b = _mean_graph(tokens, shapes, dict(settings), first_b.build, rates_b)
        return count, time_a, time_b

    def project(series: Series, tokens: Tokens, speeds: Sequence[float], measured: float | None) -> Projection:
        shapes = (series.model_facts and series.model_facts.shapes) or _USUAL_SHAPES
        count, time_a, time_b = copies(tokens, shapes, frozenset(series.settings.items()))
        graphs = [(speed, tokens.graph_microseconds(speed, series.settings)) for speed in speeds]
        ratios = [(speed, graph / (max(graph - time_a, 0) + time_b)) for speed, graph in graphs]
        return Projection(series, tokens.name, count, time_a - time_b, ratios, measured)

    models = [
        project(a.series, tokens, [a.value], b.value / a.value if b and b.value else None)
        for a, b in pairs
        if a.value and _is_on_one_gpu(a.series) and (tokens := parse_test(a.series.test))
    ]
    yield from models or [project(first_a.series, Tokens(0, 128), _USUAL_SPEEDS, None)]


def _is_on_one_gpu(series: Series) -> bool:
    return series.benchmark == "llama-bench" and _SPLITTING_SETTINGS.isdisjoint(series.settings)


def _rates(samples: Iterable[Sample]) -> Rates:
    rates: dict[str, dict[int, float]] = defaultdict(dict)
    for sample in samples:
        if sample.value and sample.series.test and sample.series.size_bytes:
            rates[sample.series.test][sample.series.size_bytes] = sample.value
    return rates


def _mean_graph(
    tokens: Tokens, shapes: Shapes, settings: Mapping[str, str], build: Build, rates: Rates
) -> tuple[float, float]:
    """How many copies a graph of this test makes, and their time. Each phase is taken at its middle."""
    flash_attention = settings.get("flash_attn", "0") != "0"
    batches = Tokens(tokens.prompt, 0).graphs(settings)
    phases = [(tokens.generated, 1, tokens.depth + tokens.prompt + tokens.generated // 2)]
    if batches:
        size = tokens.prompt // batches
        phases.append((batches, size, tokens.depth + (tokens.prompt - size) // 2))
    count = microseconds = 0.0
    for graphs, size, cached in phases:
        copies = [copy for copy in graph_copies(size, cached, shapes, flash_attention, build) if copy.test in rates]
        count += graphs * len(copies)
        microseconds += graphs * sum(copy_microseconds(copy.size, rates[copy.test]) for copy in copies)
    return count / (batches + tokens.generated), microseconds / (batches + tokens.generated)


def projection_text(projections: Sequence[Projection], name_b: str) -> str:
    """One sentence for a device, about the test in which the copies matter most."""
    one = max(projections, key=lambda projection: max(projection.ratio, 1 / projection.ratio))
    series, time = one.series, format_value(float(f"{abs(one.saved_us):.3g}"), "us")
    if series.benchmark == "llama-bench":
        measured = f" (measured, with all other effects: {format_change(one.measured)})" if one.measured else ""
        worth = f"{format_change(one.ratio)} for {series.model or 'the model'}{measured}"
    else:
        worth = " and ".join(f"{format_change(ratio)} for a model at {speed:g} t/s" for speed, ratio in one.speeds)
    return (
        f"Projection from transfers: on {series.device_name}, the {one.copies:.0f} copies in a graph of {one.test} "
        f"take {time} {'less' if one.saved_us >= 0 else 'more'} with {name_b}, which is worth {worth}."
    )


def projection_json(one: Projection) -> dict[str, Any]:
    where = {"machine": one.series.machine, "device": one.series.device, "model": one.series.model, "test": one.test}
    speeds = [{"speed": speed, "projected_ratio": ratio} for speed, ratio in one.speeds]
    return where | {"copies": one.copies, "saved_us": one.saved_us, "speeds": speeds, "measured_ratio": one.measured}
