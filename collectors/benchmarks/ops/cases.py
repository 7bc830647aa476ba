"""Cases for test-backend-ops' --test-file: one op at a shape, or the main ops of a model.

They come from the model's header, since llama.cpp's own exporter is neither in releases nor in ggml's repository.
"""

import struct
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from gguf import GGML_QUANT_SIZES
from gguf import GGMLQuantizationType as TensorType

from ....data.errors import VkwatchError
from ....data.model.cases import printed_sources, short_case
from ...models.slices.header import Header, Tensor
from .choice import Choice, parse_choice

F32, F16 = TensorType.F32, TensorType.F16

_GATED = ("REGLU", "GEGLU", "SWIGLU", "GEGLU_ERF", "GEGLU_QUICK")
_ACTIVATIONS = ("GELU", "GELU_ERF", "GELU_QUICK", "SILU", "RELU", "TANH", "SIGMOID")
_OF_TWO = ("ADD", "SUB", "MUL")
_NORMS = ("NORM", "RMS_NORM", "L2_NORM")
_SHAPED = (*_GATED, *_ACTIVATIONS, *_OF_TWO, *_NORMS, "SOFT_MAX", "MUL_MAT")
_CONTEXT = 4096  # tokens in the cache, for flash attention
_FULL_PRECISION = 10  # GGML_PREC_F32, which llama.cpp sets for flash attention


class Case(NamedTuple):
    name: str  # as -o takes it
    result: Tensor
    sources: tuple[Tensor, ...]
    parameters: tuple[int, ...] = ()

    def line(self, numbers: Mapping[str, Sequence[int]]) -> str:
        """`numbers` has each op's number in this build, and that of its kind if it is a GLU or an activation."""
        op, *kind = numbers[self.name]
        parameters = (*kind, *self.parameters)
        usual_strides = (0, 0, 0, 0)
        sources = chain.from_iterable((*_described(source), *usual_strides) for source in self.sources)
        fields = (op, *_described(self.result), len(parameters), *parameters, len(self.sources), *sources, "-")
        return " ".join(map(str, fields))


def cases_of_shape(choice: Choice) -> list[Case]:
    """A shape starts with the length of a row. That of MUL_MAT is m x n x k."""
    types = {kind.name: kind for kind in TensorType}
    if len(choice.words) > 1 or any(word.upper() not in types for word in choice.words):
        raise VkwatchError(f"Beside a shape, --op takes one type, such as f16 or q4_K, not {' '.join(choice.words)}.")
    kind = types[choice.words[0].upper()] if choice.words else F32
    return [_shaped(name, choice.shape, kind) for name in choice.names]


def shape_option(case: str) -> str | None:
    """The --op that writes a case again, from its name as the program prints it. None if no shape does."""
    if (option := short_case(case)) == case:
        return None
    try:
        [written] = cases_of_shape(parse_choice(option))
    except VkwatchError:
        return None
    return option if ",".join(map(_printed, written.sources)) == printed_sources(case).lower() else None


def cases_of_model(model: Header, batches: Sequence[int]) -> list[Case]:
    return list(dict.fromkeys(case for tokens in batches for case in _ops_of(model, tokens)))


def _shaped(name: str, shape: tuple[int, ...], kind: TensorType = F32) -> Case:
    tensor = Tensor(shape, kind)
    if name == "MUL_MAT":
        if len(shape) != 3 or shape[2] % GGML_QUANT_SIZES[kind][0]:
            raise VkwatchError(
                "MUL_MAT's shape is m x n x k, as in 4096x512x14336, with k in whole blocks of its type."
            )
        m, n, k = shape
        return Case(name, Tensor((m, n), F32), (Tensor((k, m), kind), Tensor((k, n), F32)))
    if name not in _SHAPED:
        raise VkwatchError(f"{name} cannot be given a shape. These can: {', '.join(_SHAPED)}.")
    if kind not in (F32, F16):
        raise VkwatchError(f"{name} works on f32 or f16.")
    parameters = (_bits(1e-5),) if name in _NORMS else (_bits(1),) if name == "SOFT_MAX" else ()
    return Case(name, tensor, (tensor, tensor) if name in _GATED + _OF_TWO else (tensor,), parameters)


def _ops_of(model: Header, tokens: int) -> Iterator[Case]:
    used = model.setting("expert_used_count", 1)
    activation = "GEGLU" if model.architecture.startswith("gemma") else "SWIGLU"
    for name, weights in model.tensors.items():
        if not (name.startswith(("blk.", "output.")) and name.endswith(".weight") and len(weights.shape) > 1):
            continue
        k, m, *_ = weights.shape
        if "_exps." in name:
            inputs = Tensor((k, used if "_down" in name else 1, tokens), F32)
            chosen = Tensor((used, tokens), TensorType.I32)
            yield Case("MUL_MAT_ID", Tensor((m, used, tokens), F32), (weights, inputs, chosen))
        elif len(weights.shape) == 2 and "conv" not in name:
            n = 1 if name.startswith("output.") else tokens  # only the last token's logits are computed
            yield _shaped("MUL_MAT", (m, n, k), weights.type)
        if ".ffn_gate." in name or ".ffn_gate_exps." in name:
            yield _shaped(activation, (m, used, tokens) if "_exps." in name else (m, tokens))
    width, heads = model.setting("embedding_length"), model.setting("attention.head_count")
    if width:
        yield from (_shaped(name, (width, tokens)) for name in ("RMS_NORM", "ADD"))
    kv_heads = model.setting("attention.head_count_kv", heads)
    if width and heads and isinstance(heads, int) and isinstance(kv_heads, int):  # or they differ by layer
        keys = model.setting("attention.key_length", width // heads)
        values = model.setting("attention.value_length", keys)
        caches = (Tensor((size, _CONTEXT, kv_heads), F16) for size in (keys, values))
        sources = (Tensor((keys, tokens, heads), F32), *caches, Tensor((_CONTEXT, tokens), F16))
        parameters = (_bits(keys**-0.5), 0, 0, _FULL_PRECISION)
        yield Case("FLASH_ATTN_EXT", Tensor((values, heads, tokens), F32), sources, parameters)


def _described(tensor: Tensor) -> tuple[int, ...]:
    return int(tensor.type), *tensor.shape, *[1] * (4 - len(tensor.shape))


def _printed(tensor: Tensor) -> str:
    return f"{tensor.type.name.lower()}[{','.join(map(str, _described(tensor)[1:]))}]"


def _bits(number: float) -> int:
    """An op's parameters are integers, and hold a float as its bits."""
    return struct.unpack("i", struct.pack("f", number))[0]
