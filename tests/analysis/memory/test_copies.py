import os
import re
import subprocess

import pytest

from vkwatch.analysis.compare.pairing import pair_runs
from vkwatch.analysis.memory.copies import copy_microseconds, graph_copies, project_copies, projection_text
from vkwatch.collectors.machine.fingerprint import list_gpus
from vkwatch.collectors.models.files import open_model
from vkwatch.data.model.hardware import Device
from vkwatch.data.model.runs import Build, Measurement, Model, Run, Shapes, Subject

# Prints each blocking copy to or from a device, between llama.cpp and ggml's base library.
TRACER = b"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#define TRACE(way) void ggml_backend_##way(void **tensor, void *data, size_t offset, size_t size) { \\
    const char *(*name)(void *) = dlsym(RTLD_NEXT, "ggml_backend_buffer_name"); \\
    fprintf(stderr, "copy " #way " %s %zu\\n", name(tensor[1]), size); \\
    ((typeof(ggml_backend_##way) *) dlsym(RTLD_NEXT, "ggml_backend_" #way))(tensor, data, offset, size); }
TRACE(tensor_set)
TRACE(tensor_get)
"""
MAPPED, STAGED = {2048: 2.048, 2**20: 10.0}, {2048: 0.0512, 2**20: 5.0}  # 1 and 40 µs for a small copy


def test_the_copies_are_those_that_llama_bench_makes(llama_bin, tmp_path):
    subprocess.run(["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", "tracer.so"], input=TRACER, check=True)
    model, lavapipe = open_model("random:tiny", print), next(gpu for gpu in list_gpus() if gpu.kind == "cpu")
    env = os.environ | {"LD_PRELOAD": str(tmp_path / "tracer.so"), "GGML_VK_VISIBLE_DEVICES": str(lavapipe.index)}
    command = [
        llama_bin / "llama-bench",
        "-m",
        model.path,
        "-p",
        "4",
        "-n",
        "1",
        "-fa",
        "0,1",
        "-r",
        "1",
        "--no-warmup",
    ]
    log = subprocess.run(command, env=env, capture_output=True, text=True, check=True).stderr
    traced = [
        (way, int(size)) for way, size in re.findall(r"copy (\w+) Vulkan0 (\d+)", log.partition("Vulkan_Host")[2])
    ]
    graphs = (graph_copies(n, 0, model.facts.shapes, fa, Build(number=9222)) for fa in (False, True) for n in (4, 1))
    assert traced == [(copy.test, copy.size) for graph in graphs for copy in graph]


def test_older_builds_also_wait_for_embeddings_and_logits():
    shapes = Shapes(embedding=10, values=2, vocabulary=100)
    extra = [[copy.size for copy in graph_copies(2, 0, shapes, True, Build(number=n))[5:]] for n in (5000, 7700, 9222)]
    assert extra == [[80, 400], [80], []]


@pytest.mark.parametrize(("size", "microseconds"), [(4, 40), (1000, 40), (2000, 50), (3000, 60), (6000, 120)])
def test_a_copy_s_time_follows_the_measured_sizes(size, microseconds):
    assert copy_microseconds(size, {1000: 0.025, 3000: 0.05}) == pytest.approx(microseconds)


def side(rates, speeds=None, **settings):
    card = {"device": Device(name="Card 1")}
    subjects = {size: Subject(benchmark="ggml-transfer", test="tensor_set", size_bytes=size, **card) for size in rates}
    figures = [Measurement(subject=subjects[size], value=rate) for size, rate in rates.items()]
    for test, speed in (speeds or {}).items():
        model = {"model": Model(label="llama 8B"), "settings": {"flash_attn": "1"} | settings}
        figures.append(Measurement(subject=Subject(benchmark="llama-bench", test=test, **card, **model), value=speed))
    return [Run(machine="box", measurements=tuple(figures))]


def test_slow_small_copies_cost_generation_more_than_a_prompt():
    [found] = project_copies(pair_runs(side(MAPPED, {"tg128": 1000, "pp512": 1000}), side(STAGED, {"tg128": 800})))
    generation, prompt = sorted(found, key=lambda one: one.ratio)
    assert (generation.test, generation.saved_us, generation.ratio) == pytest.approx(("tg128", -195, 1000 / 1195))
    assert (prompt.ratio, prompt.measured) == (pytest.approx(1, abs=0.001), None)
    assert projection_text(found, "device-local") == (
        "Projection from transfers: on Card 1, the 5 copies in a graph of tg128 take 195 us more with device-local, "
        "which is worth -16.3% for llama 8B (measured, with all other effects: -20.0%)."
    )


@pytest.mark.parametrize("speeds", [None, {"tg128": 5}])
def test_with_no_model_on_one_gpu_a_gain_is_shown_at_usual_speeds(speeds):
    [found] = project_copies(pair_runs(side(STAGED, speeds, n_cpu_moe="9"), side(MAPPED)))
    assert re.search(r"\+0\.4% for a model at 20 t/s and \+2\.0% for a model at 100 t/s", projection_text(found, "b"))


def test_large_copies_alone_project_nothing():
    assert project_copies(pair_runs(side({2**26: 10}, {"tg128": 50}), side({2**26: 20}))) == []
