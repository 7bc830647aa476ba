import os
import subprocess
import sys
import threading
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type
from hypothesis import given
from hypothesis import strategies as st

from vkwatch.collectors.models.files import anchored, open_model
from vkwatch.collectors.models.slices.catalog import MODELS
from vkwatch.collectors.models.slices.cut import cut
from vkwatch.collectors.models.slices.files import open_one_layer, slice_facts
from vkwatch.collectors.models.slices.header import Tensor, read_header
from vkwatch.collectors.models.slices.weights import write_model
from vkwatch.data.errors import VkwatchError


def with_layers(layers, architecture="qwen3moe", **settings):
    """The tiny model's header with other layers, each a dict of its tensors, and a vocabulary that can shrink."""
    tiny = MODELS["tiny"]()
    tensors = {name: t for name, t in tiny.tensors.items() if not name.startswith("blk.")}
    tensors |= {name: Tensor((256, 4096), tensors[name].type) for name in ("token_embd.weight", "output.weight")}
    tensors |= {f"blk.{i}.{name}": tensor for i, layer in enumerate(layers) for name, tensor in layer.items()}
    typed = {
        key: gguf.GGUFValue(value, gguf.GGUFValueType.get_type(value) if isinstance(value, list) else 4)
        for key, value in (settings | {"block_count": len(layers)}).items()
    }
    return tiny._replace(architecture=architecture, tensors=tensors, settings=tiny.settings | typed)


LAYER = {name.removeprefix("blk.0."): t for name, t in MODELS["tiny"]().tensors.items() if name.startswith("blk.0.")}


@pytest.fixture
def whole(tmp_path):
    path = tmp_path / "reporter.gguf"
    write_model(path, with_layers([LAYER] * 16))
    return path


@pytest.mark.parametrize(
    ("name", "gibibytes", "billions"),
    [
        ("llama-8b", 4.58, 8.03),
        ("qwen3-30b-a3b", 17.28, 30.53),
        ("gpt-oss-20b", 11.27, 20.91),
        ("llama-7b", 3.56, 6.74),
    ],
)
def test_a_built_in_model_has_the_size_that_llama_bench_prints_for_the_real_one(name, gibibytes, billions):
    header = MODELS[name]()
    assert round(header.size_bytes / 2**30, 2) == gibibytes
    assert round(sum(tensor.elements for tensor in header.tensors.values()) / 1e9, 2) == billions


@pytest.mark.parametrize("name", ["llama-8b", "qwen3-30b-a3b", "gpt-oss-20b", "llama-7b"])
def test_a_slice_has_every_layers_tensors_before_its_last_layer_and_its_share_of_the_size(name):
    def in_layers(header, count):
        parts = ((name.split(".", 2), tensor) for name, tensor in header.tensors.items() if name.startswith("blk."))
        return {(part[2], tensor) for part, tensor in parts if int(part[1]) < count}

    model = MODELS[name]()
    sliced = cut(model)
    assert in_layers(sliced, sliced.layers - 1) == in_layers(model, model.layers)
    assert sliced.size_bytes / model.size_bytes == pytest.approx(sliced.layers / model.layers, rel=0.01)


def test_a_slice_keeps_the_order_of_unlike_layers_and_cuts_settings_that_are_by_layer():
    dense = {"ffn_up.weight": Tensor((256, 512), Type.Q4_K)}
    model = with_layers([dense] * 3 + [LAYER] * 20 + [{}], heads=list(range(24)), nextn_predict_layers=1)
    sliced = cut(model)
    assert [f"blk.{i}.ffn_up.weight" in sliced.tensors for i in range(sliced.layers)] == [True] * 3 + [False] * 2
    assert (sliced.setting("heads"), sliced.setting("nextn_predict_layers")) == ([0, 1, 2, 3, 4], 0)


def test_types_keep_their_shares():
    layers = [{"w.weight": Tensor((256, 256), kind)} for kind in [Type.Q6_K] * 8 + [Type.Q4_K] * 24]
    kinds = Counter(t.type for name, t in cut(with_layers(layers)).tensors.items() if name.startswith("blk."))
    assert kinds == {Type.Q4_K: 3, Type.Q6_K: 1}


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (with_layers([], "clip"), "not one stack of layers"),
        (with_layers([LAYER] * 8, "gemma3n", **{"attention.shared_kv_layers": 2}), "share embeddings or a cache"),
        (with_layers([{"w.weight": Tensor((256, i + 1), Type.F32)} for i in range(20)], "openelm"), "unlike the later"),
    ],
)
def test_an_architecture_that_cannot_be_cut_says_why(model, reason):
    with pytest.raises(VkwatchError, match=f"{model.architecture} model cannot be cut to a slice: .*{reason}"):
        cut(model)


@pytest.mark.parametrize("kind", ["F16", "BF16", "Q4_0", "Q5_1", "Q8_0", "Q2_K", "Q4_K", "IQ4_XS", "IQ2_XXS", "MXFP4"])
def test_weights_of_any_type_are_as_large_as_a_trained_models(tmp_path, kind):
    write_model(tmp_path / "m.gguf", with_layers([{"w.weight": Tensor((256, 64), Type[kind])}]))
    tensor = gguf.GGUFReader(tmp_path / "m.gguf").tensors[-1]
    values = gguf.dequantize(tensor.data, tensor.tensor_type)
    assert 0.01 < values.std() < 0.03
    assert abs(values.mean()) < 0.003
    assert len(np.unique(values, axis=0)) > 16


def test_a_header_alone_gives_the_same_slice_as_the_whole_file(whole, tmp_path):
    start = tmp_path / "start" / whole.name
    start.parent.mkdir()
    start.write_bytes(whole.read_bytes()[: gguf.GGUFReader(whole).data_offset])
    made = open_model(f"slice:{start}", print)
    assert made.facts == slice_facts(str(whole))
    assert (made.facts.slice.layers, made.facts.slice.whole_layers, made.facts.dense) == (4, 16, False)
    assert made.facts.label == "reporter Q4_K_M slice (random weights)"
    assert read_header([made.path]).size_bytes == made.facts.size_bytes


@given(share=st.floats(0, 0.99), damage=st.binary(max_size=8))
def test_a_damaged_header_is_read_or_refused_clearly(tmp_path_factory, share, damage):
    path = tmp_path_factory.mktemp("damaged") / "m.gguf"
    data = open_model("slice:tiny", print).path.read_bytes()[:20_000]
    at = int(data.index(b"blk.2.") * share)
    path.write_bytes(data[:at] + damage + data[at + len(damage) :] if damage else data[:at])
    with suppress(VkwatchError):
        sliced = cut(read_header([path]))
        assert damage
        assert 0 < sliced.layers <= 3


def test_a_hub_model_is_sliced_from_the_start_of_its_file(whole, tmp_path):
    ranges = []

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            if not self.path.endswith(".gguf"):
                return self.send_error(404)
            ranges.append(self.headers["Range"])
            body = whole.read_bytes()[: int(self.headers["Range"].rpartition("-")[2]) + 1]
            self.send_response(206)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            return self.wfile.write(body)

    script = """if True:
        from vkwatch.collectors.models.slices import files
        files._FIRST_RANGE = 2**15
        print(files.slice_facts("hf:owner/model/reporter.gguf").digest)
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        env = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        env |= {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path), "no_proxy": "*"}
        printed = subprocess.check_output([sys.executable, "-c", script], env=env, text=True)
        hub.shutdown()
    assert printed.strip() == slice_facts(str(whole)).digest
    assert ranges == ["bytes=0-32767", "bytes=0-131071"]


def test_names_after_slice():
    here = Path("/models")
    assert [anchored(name, here) for name in ("slice:llama-8b", "slice:hf:a/b", "slice:m.gguf", "m.gguf")] == [
        "slice:llama-8b",
        "slice:hf:a/b",
        f"slice:{here / 'm.gguf'}",
        str(here / "m.gguf"),
    ]
    with pytest.raises(VkwatchError, match="one of llama-8b, qwen3-30b-a3b"):
        open_model("slice:llama-9b", print)


def test_a_model_with_a_sliding_window_has_no_cut_of_one_layer_since_llama_cpp_aborts_on_it():
    assert open_one_layer("gpt-oss-20b") is None
    assert open_one_layer("tiny").facts.slice.layers == 1
