import pytest

from vkwatch.collectors.benchmarks.workload import Workload
from vkwatch.data.model.hardware import Gpu, MemoryHeap, MemoryType
from vkwatch.jobs.measure.suite import default_suite

GIB = 2**30


def card(vram, bar=None, kind="discrete"):
    heaps = (MemoryHeap(vram, True), MemoryHeap(bar or vram, True))[: 2 if bar else 1]
    return Gpu(index=0, name="Card", kind=kind, heaps=heaps, types=(MemoryType(0, 1), MemoryType(len(heaps) - 1, 7)))


def suite(gpu, **fields):
    said = []
    return [(one.bench, one.model) for one in default_suite(Workload(**fields), [gpu], said.append)], said


def test_a_large_gpu_gets_every_slice_with_its_profile():
    models = ["slice:llama-8b", "slice:qwen3-30b-a3b", "slice:gpt-oss-20b", "slice:llama-7b"]
    expected = [(bench, model) for bench in ("llama-bench", "profile") for model in models]
    assert suite(card(16 * GIB), with_profiles=True) == (expected, [])


def test_an_rx_560_gets_the_dense_slices_and_a_model_that_fits_its_bar():
    chosen, said = suite(card(2 * GIB - 2**28, bar=2**28))
    assert [model for _, model in chosen] == ["slice:llama-8b", "slice:llama-7b", "random:small"]
    assert [text.split(":")[1] for text in said] == ["qwen3-30b-a3b", "gpt-oss-20b"]


@pytest.mark.parametrize(
    ("gpu", "fields", "expected"),
    [
        (card(GIB // 2), {}, ("llama-bench", "random:small")),
        (card(16 * GIB), {"quick": True}, ("llama-bench", "slice:llama-8b")),
        (card(16 * GIB), {"model": "mine.gguf"}, ("llama-bench", "mine.gguf")),
        (card(GIB, kind="cpu"), {"with_profiles": True}, ("llama-bench", None)),
        (card(GIB, kind="cpu"), {"bench": "profile"}, ("profile", "slice:tiny")),
    ],
)
def test_a_suite_of_one(gpu, fields, expected):
    assert suite(gpu, **fields)[0] == [expected]
