"""A model on disk, with what is known of it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from ...data.model.record import digest
from ...data.model.runs import Model, Shapes
from ..machine.cache import write_cached

_PART = re.compile(r"-\d{5}-of-(\d{5})\.gguf$")


@dataclass(frozen=True)
class ModelFile:
    path: Path
    facts: Model

    def with_label(self, label: str) -> Model:
        """Its facts under llama.cpp's name for it, which is kept for the runs that fail before they print one."""
        if self.facts.slice:  # llama.cpp tells a model's size by its layers, and calls every slice "?B"
            return self.facts
        facts = replace(self.facts, label=f"{label} (random weights)" if self.facts.random_weights else label)
        if facts != self.facts:
            write_cached(cache_name(self.path), facts)
        return facts


def parts_of(path: Path) -> list[Path]:
    """All files of a model that may be split."""
    if not (split := _PART.search(path.name)):
        return [path]
    stem = path.name[: split.start()]
    return [path.with_name(f"{stem}-{index:05}-of-{split[1]}.gguf") for index in range(1, int(split[1]) + 1)]


def cache_name(path: Path) -> str:
    """Where its facts are kept, until a part of it changes."""
    states = [(state.st_size, state.st_mtime_ns, state.st_ctime_ns) for state in map(Path.stat, parts_of(path))]
    return f"models/{digest([str(path), states])}"


def shapes_of(tensors: Mapping[str, Sequence[int]]) -> Shapes | None:
    """From each tensor's shape. A model with no matrix of its own for V, as with latent attention, has none."""
    values = next((shape for name, shape in tensors.items() if name.endswith(".attn_v.weight")), ())
    embeddings = tensors.get("token_embd.weight", ())
    if len(values) != 2 or len(embeddings) != 2:
        return None
    return Shapes(embedding=int(embeddings[0]), values=int(values[1]), vocabulary=int(embeddings[1]))


def has_experts(tensor_names: Iterable[str]) -> bool:
    return any(re.search(r"_exps\.|ffn_gate_inp", name) for name in tensor_names)
