"""The headers of the built-in models, as their usual files have them."""

from collections.abc import Callable

from gguf import GGMLQuantizationType as TensorType
from gguf import GGUFValue, GGUFValueType, LlamaFileType

from .header import Header, Tensor

F32, Q4_0, Q8_0 = TensorType.F32, TensorType.Q4_0, TensorType.Q8_0
Q4_K, Q6_K, MXFP4 = TensorType.Q4_K, TensorType.Q6_K, TensorType.MXFP4

Layer = dict[str, Tensor]


def llama_8b() -> Header:
    """Llama-3.1-8B in Q4_K_M."""
    layers = [_attention(4096, 4096, 1024, Q4_K, wide) | _dense(4096, 14336, Q4_K, wide) for wide in _q4_k_m(32)]
    settings = _settings(width=4096, feed_forward=14336, heads=32, kv_heads=8, head_size=128, rope_base=500_000)
    ends = _ends(4096, 128_256, Q4_K, Q6_K) | {"rope_freqs.weight": Tensor((64,), F32)}
    return _header("llama", LlamaFileType.MOSTLY_Q4_K_M, settings, ends, layers)


def llama_7b() -> Header:
    """Llama-2-7B in Q4_0, which the community's scoreboards use."""
    layers = [_attention(4096, 4096, 4096, Q4_0, Q4_0) | _dense(4096, 11008, Q4_0, Q4_0)] * 32
    settings = _settings(width=4096, feed_forward=11008, heads=32, kv_heads=32, head_size=128, rope_base=10_000)
    return _header("llama", LlamaFileType.MOSTLY_Q4_0, settings, _ends(4096, 32_000, Q4_0, Q6_K), layers)


def qwen3_30b_a3b() -> Header:
    """Qwen3-30B-A3B in Q4_K_M."""
    return _qwen3_moe(48, width=2048, feed_forward=768, heads=32, kv_heads=4, experts=128, used=8, vocabulary=151_936)


def tiny() -> Header:
    """No real model: the same kinds of op as Qwen3-30B-A3B, small enough for a software device."""
    return _qwen3_moe(3, width=256, feed_forward=256, heads=2, kv_heads=1, experts=4, used=2, vocabulary=512)


def gpt_oss_20b() -> Header:
    """gpt-oss-20b, with its experts in MXFP4 and its other matrices in Q8_0."""
    width, experts = 2880, 32
    layer = _attention(width, 4096, 512, Q8_0, Q8_0) | _experts(width, width, experts, MXFP4, MXFP4)
    layer["post_attention_norm.weight"] = layer.pop("ffn_norm.weight")
    for name, tensor in list(layer.items()):
        if len(tensor.shape) > 1:
            layer[name.replace(".weight", ".bias")] = Tensor(tensor.shape[1:], F32)
    layer["attn_sinks.weight"] = Tensor((64,), F32)
    settings = _settings(width=width, feed_forward=width, heads=64, kv_heads=8, head_size=64, rope_base=150_000)
    settings |= _expert_settings(width, experts, used=4) | {"attention.sliding_window": 128}
    return _header("gpt-oss", LlamaFileType.MOSTLY_MXFP4_MOE, settings, _ends(width, 201_088, Q8_0, Q8_0), [layer] * 24)


MODELS: dict[str, Callable[[], Header]] = {
    "llama-8b": llama_8b,
    "qwen3-30b-a3b": qwen3_30b_a3b,
    "gpt-oss-20b": gpt_oss_20b,
    "llama-7b": llama_7b,
    "tiny": tiny,
}


def _qwen3_moe(
    count: int, *, width: int, feed_forward: int, heads: int, kv_heads: int, experts: int, used: int, vocabulary: int
) -> Header:
    head_size = 128
    norms = dict.fromkeys(("attn_q_norm.weight", "attn_k_norm.weight"), Tensor((head_size,), F32))
    layers = [
        _attention(width, heads * head_size, kv_heads * head_size, Q4_K, wide)
        | _experts(width, feed_forward, experts, Q4_K, wide)
        | norms
        for wide in _q4_k_m(count)
    ]
    settings = _settings(width, feed_forward * used, heads, kv_heads, head_size, rope_base=1_000_000)
    settings |= _expert_settings(feed_forward, experts, used)
    return _header("qwen3moe", LlamaFileType.MOSTLY_Q4_K_M, settings, _ends(width, vocabulary, Q4_K, Q6_K), layers)


def _q4_k_m(layers: int) -> list[TensorType]:
    """The type of attn_v and ffn_down by layer: Q6_K in the first and last eighth, and in every third between."""
    eighth = layers // 8
    return [Q4_K if eighth <= i < layers - eighth and (i - eighth) % 3 != 2 else Q6_K for i in range(layers)]


def _attention(width: int, queries: int, keys: int, usual: TensorType, values: TensorType) -> Layer:
    return {
        "attn_norm.weight": Tensor((width,), F32),
        "attn_q.weight": Tensor((width, queries), usual),
        "attn_k.weight": Tensor((width, keys), usual),
        "attn_v.weight": Tensor((width, keys), values),
        "attn_output.weight": Tensor((queries, width), usual),
        "ffn_norm.weight": Tensor((width,), F32),
    }


def _dense(width: int, feed_forward: int, usual: TensorType, down: TensorType) -> Layer:
    return {
        "ffn_gate.weight": Tensor((width, feed_forward), usual),
        "ffn_up.weight": Tensor((width, feed_forward), usual),
        "ffn_down.weight": Tensor((feed_forward, width), down),
    }


def _experts(width: int, feed_forward: int, experts: int, usual: TensorType, down: TensorType) -> Layer:
    return {"ffn_gate_inp.weight": Tensor((width, experts), F32)} | {
        name.replace(".weight", "_exps.weight"): Tensor((*tensor.shape, experts), tensor.type)
        for name, tensor in _dense(width, feed_forward, usual, down).items()
    }


def _ends(width: int, vocabulary: int, embeddings: TensorType, output: TensorType) -> dict[str, Tensor]:
    return {
        "token_embd.weight": Tensor((width, vocabulary), embeddings),
        "output_norm.weight": Tensor((width,), F32),
        "output.weight": Tensor((width, vocabulary), output),
    }


def _settings(
    width: int, feed_forward: int, heads: int, kv_heads: int, head_size: int, rope_base: float
) -> dict[str, float]:
    return {
        "context_length": 32768,
        "embedding_length": width,
        "feed_forward_length": feed_forward,
        "attention.head_count": heads,
        "attention.head_count_kv": kv_heads,
        "attention.key_length": head_size,
        "attention.value_length": head_size,
        "attention.layer_norm_rms_epsilon": 1e-5,
        "rope.freq_base": float(rope_base),
    }


def _expert_settings(feed_forward: int, experts: int, used: int) -> dict[str, float]:
    return {"expert_feed_forward_length": feed_forward, "expert_count": experts, "expert_used_count": used}


def _header(
    architecture: str, file_type: int, settings: dict[str, float], ends: dict[str, Tensor], layers: list[Layer]
) -> Header:
    typed = {
        key: GGUFValue(value, GGUFValueType.UINT32 if isinstance(value, int) else GGUFValueType.FLOAT32)
        for key, value in (settings | {"block_count": len(layers)}).items()
    }
    blocks = {f"blk.{index}.{name}": tensor for index, layer in enumerate(layers) for name, tensor in layer.items()}
    return Header(architecture, file_type, typed, ends | blocks)
