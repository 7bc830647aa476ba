"""From the name after `slice:` to a file in the cache."""

import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path

from gguf import LlamaFileType

from ....data.config import cache_path
from ....data.errors import VkwatchError
from ....data.model.record import digest
from ....data.model.runs import Model, Slice
from ....data.text import format_bytes
from ..hub import HUB, download_start, hub_parts
from ..model_file import ModelFile, has_experts, parts_of, shapes_of
from .catalog import MODELS
from .cut import cut, layers_run
from .header import Header, IncompleteHeader, read_header
from .weights import write_model

_FIRST_RANGE, _LARGEST_HEADER = 16 * 2**20, 256 * 2**20  # a tokenizer takes 6 to 13 MB


@cache
def slice_facts(name: str, layers: int | None = None) -> Model:
    """What a slice is, without writing it. `name` is a built-in model, a path or an hf: name."""
    title, whole = _whole_model(name)
    header = cut(whole, layers)
    content = [header.architecture, header.file_type, {k: s.value for k, s in header.settings.items()}, header.tensors]
    quantization = next((kind.name.removeprefix("MOSTLY_") for kind in LlamaFileType if kind == whole.file_type), "")
    described = title if quantization.lower() in title.lower() else f"{title} {quantization}"
    return Model(
        label=f"{described} slice (random weights)",
        file=f"slice-{title}.gguf",
        size_bytes=header.size_bytes,
        parameters=sum(tensor.elements for tensor in header.tensors.values()),
        digest=digest(content),
        dense=not has_experts(header.tensors),
        shapes=shapes_of({name: tensor.shape for name, tensor in header.tensors.items()}),
        random_weights=True,
        slice=Slice(model=title, layers=header.layers, whole_layers=layers_run(whole)),
    )


def open_slice(name: str, say: Callable[[str], None], layers: int | None = None) -> ModelFile:
    facts = slice_facts(name, layers)
    path = cache_path() / "models" / f"slice-{facts.digest}.gguf"
    if not path.exists():
        say(f"Writing the {facts.label}: {format_bytes(facts.size_bytes or 0)}, kept in {path.parent}.")
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:  # so that no half-written model is left
            write_model(Path(folder, path.name), cut(_whole_model(name)[1], layers))
            Path(folder, path.name).replace(path)
    return ModelFile(path, facts)


def open_one_layer(name: str) -> ModelFile | None:
    """None for a model with a sliding window, since llama.cpp aborts unless some layer attends to the whole context."""
    if _whole_model(name)[1].setting("attention.sliding_window"):
        return None
    return open_slice(name, lambda text: None, layers=1)


@cache
def _whole_model(name: str) -> tuple[str, Header]:
    """Its title and its header."""
    if name in MODELS:
        return name, MODELS[name]()
    if name.startswith(HUB):
        repository, parts = hub_parts(name)
        return _title(Path(parts[0])), _hub_header(repository, parts)
    if missing := [part for part in parts_of(Path(name)) if not part.is_file()]:
        raise VkwatchError(
            f"There is no file at {missing[0]} to cut a slice from. "
            f"After slice:, write a GGUF's path, an hf: name, or one of {', '.join(MODELS)}."
        )
    return _title(Path(name)), read_header(parts_of(Path(name)))


def _title(path: Path) -> str:
    return path.stem.split("-00001-of-")[0][:200]


def _hub_header(repository: str, parts: list[str]) -> Header:
    """Nothing states a header's length, so ask for ever more of each file until it is all there."""
    with tempfile.TemporaryDirectory() as folder:
        size, starts = _FIRST_RANGE, [Path(folder, Path(part).name) for part in parts]
        while size <= _LARGEST_HEADER:
            for part, start in zip(parts, starts, strict=True):
                # Only the first part has the tokenizer.
                start.write_bytes(download_start(repository, part, size if part == parts[0] else size // 32))
            try:
                return read_header(starts)
            except IncompleteHeader:
                size *= 4
    raise VkwatchError(f"{parts[0]} has no whole header in its first {format_bytes(_LARGEST_HEADER)}.")
