"""Write a header as a GGUF with random weights. They are the same on every machine, so results are of one model."""

import hashlib
from functools import cache
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as TensorType
from numpy.typing import NDArray

from ....data.errors import VkwatchError
from ..random_weights import add_tokenizer
from .header import Header, Tensor

Bytes = NDArray[np.uint8]

_SPREAD = 0.02  # of a trained model's weights. Much more would overflow, and experts would then be chosen unevenly
_PATTERN_WEIGHTS = 4099 * 256  # the prime keeps the rows of a matrix from repeating
_DISTINCT_BLOCKS = 64
_FLOATS = (TensorType.F32, TensorType.F16, TensorType.BF16)
_INTEGERS = (TensorType.I8, TensorType.I16, TensorType.I32, TensorType.I64)


def write_model(path: Path, header: Header) -> None:
    writer = gguf.GGUFWriter(path, header.architecture)
    writer.add_name("vkwatch random weights")
    if header.file_type is not None:
        writer.add_file_type(header.file_type)
    for key, setting in header.settings.items():
        writer.add_key_value(f"{header.architecture}.{key}", setting.value, setting.type, setting.sub_type)
    add_tokenizer(writer, header.tensors["token_embd.weight"].shape[1])
    for name, tensor in header.tensors.items():
        writer.add_tensor_info(name, tensor.shape[::-1], np.dtype("f4"), tensor.size_bytes, tensor.type)
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for name, tensor in header.tensors.items():
            writer.write_tensor_data(_weights(name, tensor))
    finally:
        writer.close()


def _weights(name: str, tensor: Tensor) -> Bytes:
    if tensor.type in _INTEGERS:  # tables of indices, where zero is always valid
        return np.zeros(tensor.size_bytes, np.uint8)
    if name.endswith(".weight") and len(tensor.shape) == 1:  # norms and other factors
        return gguf.quantize(np.ones(tensor.shape, np.float32), tensor.type).view(np.uint8)
    pattern = _pattern(tensor.type)
    start = int(_noise(name, 2).view("<u2")[0])  # or the layers would all be equal, and choose the same experts
    return np.resize(np.roll(pattern, start, axis=0), tensor.size_bytes)


@cache
def _pattern(tensor_type: TensorType) -> Bytes:
    """Blocks of this type, one in each row, which a tensor repeats for as long as it is."""
    if tensor_type in _FLOATS:
        values = _noise("floats", _PATTERN_WEIGHTS).view(np.int8) * np.float32(_SPREAD / 74)  # bytes spread by 74
        return gguf.quantize(values, tensor_type).view(np.uint8).reshape(_PATTERN_WEIGHTS, -1)
    block_length, _ = gguf.GGML_QUANT_SIZES[tensor_type]
    return _plausible_blocks(tensor_type)[_noise("order", _PATTERN_WEIGHTS // block_length) % _DISTINCT_BLOCKS]


def _plausible_blocks(tensor_type: TensorType) -> Bytes:
    """The library decodes more types than it encodes. So draw random blocks, and keep those that decode sensibly."""
    _, block_bytes = gguf.GGML_QUANT_SIZES[tensor_type]
    kept: list[Bytes] = []
    for draw in range(1000):
        blocks = _noise(f"{tensor_type.name} {draw}", 4096 * block_bytes).reshape(-1, block_bytes)
        try:
            with np.errstate(all="ignore"):
                values = gguf.dequantize(blocks, tensor_type).astype(np.float64)
                spread, mean = values.std(axis=1), values.mean(axis=1)
        except NotImplementedError:
            break
        kept += list(blocks[(spread > _SPREAD / 2) & (spread < _SPREAD * 1.5) & (np.abs(mean) < spread / 4)])
        if len(kept) >= _DISTINCT_BLOCKS:
            return np.array(kept[:_DISTINCT_BLOCKS])
    raise VkwatchError(f"Cannot make random weights of the type {tensor_type.name}. Slice another quantisation.")


def _noise(seed: str, size: int) -> Bytes:
    """NumPy's generators may change between its versions, and a hash cannot."""
    return np.frombuffer(hashlib.shake_128(seed.encode()).digest(size), np.uint8)
