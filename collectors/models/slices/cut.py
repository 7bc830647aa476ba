"""Reduce a model's header to a few layers that run the same kernels."""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from typing import NoReturn

from ....data.errors import VkwatchError
from .header import Header, Tensor

FEWEST_LAYERS = 4  # a prompt skips most of the last layer, and the other three hold each type of a mixed quantisation
MOST_LAYERS = 16
_SMALLEST_VOCABULARY = 512
_WINDOW_PERIODS = {"gemma3": 6}  # one layer in so many attends to the whole context; other models' periods divide 4
_LAYER_TENSOR = re.compile(r"blk\.(\d+)\.(.+)")

Layer = frozenset[tuple[str, Tensor]]


def cut(model: Header, count: int | None = None) -> Header:
    """The first layers, since llama.cpp gives a layer its role by its number, with the types of all the others.

    The vocabulary shrinks with the layers, so that the output keeps its share of the time.
    """
    layers = _layers(model)
    count = count or _layers_needed(model, layers)
    vocabulary = model.tensors["token_embd.weight"].shape[1]
    smaller = min(vocabulary, max(vocabulary * count // len(layers) // 32 * 32, _SMALLEST_VOCABULARY))

    tensors = {}
    for name, tensor in model.tensors.items():
        if name.startswith(("token_embd.", "output.")) and tensor.shape[-1] == vocabulary:
            tensors[name] = Tensor((*tensor.shape[:-1], smaller), tensor.type)
        elif not _LAYER_TENSOR.fullmatch(name):
            tensors[name] = tensor
    for index, layer in enumerate(_representatives(layers, count)):
        tensors |= {f"blk.{index}.{name}": tensor for name, tensor in sorted(layer)}

    changed = {"block_count": count, "vocab_size": smaller, "nextn_predict_layers": 0}
    settings = {}
    for key, setting in model.settings.items():
        by_layer = isinstance(setting.value, list) and len(setting.value) == model.layers
        settings[key] = replace(setting, value=setting.value[:count] if by_layer else changed.get(key, setting.value))
    return model._replace(settings=settings, tensors=tensors)


def layers_run(model: Header) -> int:
    """The layers that a graph passes through. Those that predict further tokens come last, and are not run."""
    return model.layers - model.setting("nextn_predict_layers", 0)


def _layers(model: Header) -> list[Layer]:
    found: dict[int, list[tuple[str, Tensor]]] = defaultdict(list)
    for name, tensor in model.tensors.items():
        if match := _LAYER_TENSOR.fullmatch(name):
            found[int(match[1])].append((match[2], tensor))
    embeddings = model.tensors.get("token_embd.weight")
    if not (found and embeddings and len(embeddings.shape) == 2 and 0 < layers_run(model) <= max(found) + 1):
        _refuse(model, "it is not one stack of layers over a table of tokens")
    if model.setting("attention.shared_kv_layers") or any(name.startswith("per_layer_") for name in model.tensors):
        _refuse(model, "its layers share embeddings or a cache, and do not run without each other")
    return [frozenset(found[index]) for index in range(layers_run(model))]


def _layers_needed(model: Header, layers: list[Layer]) -> int:
    """Enough that each kind of layer is there, and is not only the last."""
    kinds = [_kind(layer) for layer in layers]
    needed = max(kinds.index(kind) for kind in kinds) + 2
    if needed > MOST_LAYERS:
        _refuse(model, f"its first {MOST_LAYERS} layers are unlike the later ones")
    return min(len(layers), max(needed, FEWEST_LAYERS, _WINDOW_PERIODS.get(model.architecture, 0)))


def _representatives(layers: list[Layer], count: int) -> list[Layer]:
    """For each place, a layer of the kind that belongs there, so that tensor types keep their shares.

    This is Sainte-Laguë's method of sharing out seats.
    """
    if count == len(layers):
        return layers
    votes, chosen = Counter(layers), []
    for place in layers[:count]:
        alike = [layer for layer in votes if _kind(layer) == _kind(place)]
        chosen.append(max(alike, key=lambda layer: votes[layer] / (2 * chosen.count(layer) + 1)))
    return chosen


def _kind(layer: Layer) -> frozenset[tuple[str, tuple[int, ...]]]:
    """Equal for layers that differ only in their quantisation."""
    return frozenset((name, tensor.shape) for name, tensor in layer)


def _refuse(model: Header, reason: str) -> NoReturn:
    raise VkwatchError(
        f"A {model.architecture} model cannot be cut to a slice: {reason}. Measure the file itself, without `slice:`."
    )
