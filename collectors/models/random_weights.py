"""A llama-shaped GGUF with random weights: it writes nonsense at the speed of a real model of its size."""

import hashlib
from pathlib import Path
from typing import NamedTuple

import gguf
import numpy as np


class Shape(NamedTuple):
    layers: int
    width: int
    feed_forward: int
    heads: int
    kv_heads: int
    vocabulary: int


SHAPES = {
    "tiny": Shape(layers=2, width=128, feed_forward=256, heads=2, kv_heads=2, vocabulary=512),
    # 217 MiB: far larger than a GPU's caches, and yet a 256 MiB BAR takes it, as it does a real model's buffers.
    "small": Shape(layers=8, width=1536, feed_forward=4096, heads=12, kv_heads=4, vocabulary=4096),
}

_BLOCK = np.dtype([("scale", "<f2"), ("weights", "i1", 32)])  # Q8_0
_SCALE = 0.02 / 74  # random bytes spread by 74, and a trained model's weights by about 0.02


def write_random_model(path: Path, shape: Shape) -> None:
    """The same bytes on every machine, so that their results are of one model."""
    writer, head = gguf.GGUFWriter(path, "llama"), shape.width // shape.heads
    writer.add_name("vkwatch random weights")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_context_length(32768)
    writer.add_block_count(shape.layers)
    writer.add_embedding_length(shape.width)
    writer.add_feed_forward_length(shape.feed_forward)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.kv_heads)
    writer.add_rope_dimension_count(head)
    writer.add_layer_norm_rms_eps(1e-5)
    add_tokenizer(writer, shape.vocabulary)

    width, keys, hidden = shape.width, shape.kv_heads * head, shape.feed_forward
    layer = {
        "attn_q": (width, width),
        "attn_k": (keys, width),
        "attn_v": (keys, width),
        "attn_output": (width, width),
        "ffn_gate": (hidden, width),
        "ffn_up": (hidden, width),
        "ffn_down": (width, hidden),
    }
    matrices = dict.fromkeys(("token_embd", "output"), (shape.vocabulary, width))
    matrices |= {f"blk.{index}.{name}": size for index in range(shape.layers) for name, size in layer.items()}
    for name, (rows, columns) in matrices.items():
        blocks = np.empty((rows, columns // 32), _BLOCK)
        blocks["scale"] = _SCALE
        noise = hashlib.shake_128(name.encode()).digest(rows * columns)  # NumPy's generators may change
        blocks["weights"] = np.frombuffer(noise, np.int8).reshape(rows, -1, 32)
        writer.add_tensor(f"{name}.weight", blocks.view(np.uint8), raw_dtype=gguf.GGMLQuantizationType.Q8_0)
    for name in ("output", *(f"blk.{index}.{part}" for index in range(shape.layers) for part in ("attn", "ffn"))):
        writer.add_tensor(f"{name}_norm.weight", np.ones(width, np.float32))

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def add_tokenizer(writer: gguf.GGUFWriter, size: int) -> None:
    """llama.cpp takes the first three for unknown, start and end. With a token for each byte, any text can be read."""
    tokens = {"<unk>": gguf.TokenType.UNKNOWN} | dict.fromkeys(("<s>", "</s>"), gguf.TokenType.CONTROL)
    tokens |= dict.fromkeys(map("<0x{:02X}>".format, range(256)), gguf.TokenType.BYTE)
    tokens |= dict.fromkeys(map("\u2581{}".format, range(len(tokens), size)), gguf.TokenType.NORMAL)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(list(tokens))
    writer.add_token_types(list(tokens.values()))
