"""Find, fetch or make a model, and identify it by its content."""

import hashlib
import re
import tempfile
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from ...data.config import cache_path
from ...data.errors import VkwatchError
from ...data.model.runs import Model
from ..machine.cache import read_cached, write_cached
from .hub import HUB, download
from .model_file import ModelFile, cache_name, has_experts, parts_of, shapes_of

RANDOM = "random:"
SLICE = "slice:"

_RANDOM_SIZES = ("tiny", "small")


def is_users_model(name: str | None) -> bool:
    """As opposed to one with random weights that vkwatch writes, as it does where none is named."""
    return not (name or RANDOM).startswith((RANDOM, SLICE))


def anchored(name: str, folder: Path) -> str:
    """A model's name with any path in it made absolute, so that it means the same from another folder."""
    prefix = SLICE if name.startswith(SLICE) else ""
    rest = name.removeprefix(prefix)
    is_built_in = prefix and not re.search(r"[/\\]|\.gguf$", rest) and not (folder / rest).is_file()
    if is_built_in or rest.startswith((HUB, RANDOM)):
        return name
    return prefix + str(folder / Path(rest).expanduser())


def open_model(name: str, say: Callable[[str], None]) -> ModelFile:
    """A path, an `hf:` name, `slice:` before either or before a built-in model, `random:tiny` or `random:small`."""
    if name.startswith(SLICE):
        from .slices.files import open_slice  # with gguf and NumPy, slow to import

        return open_slice(name.removeprefix(SLICE), say)
    if name.startswith(RANDOM):
        path = _generate(name.removeprefix(RANDOM), say)
    else:
        path = download(name) if name.startswith(HUB) else Path(name)
    if missing := [part for part in parts_of(path) if not part.is_file()]:
        raise VkwatchError(f"There is no model file at {missing[0]}.")
    facts = read_cached(cache_name(path), Model)
    if facts is None:
        say(f"Computing the checksum of {path.name}. This happens once for each file.")
        facts = replace(_read_facts(path), random_weights=name.startswith(RANDOM))
        write_cached(cache_name(path), facts)
    return ModelFile(path, facts)


def _read_facts(path: Path) -> Model:
    import gguf  # with NumPy, slow to import

    content = hashlib.sha256()
    for part in parts_of(path):
        with part.open("rb") as file:
            hashlib.file_digest(file, lambda: content)
    facts = Model(file=path.name, digest=content.hexdigest()[:24])
    try:
        tensors = [tensor for part in parts_of(path) for tensor in gguf.GGUFReader(part).tensors]
    except (ValueError, IndexError, KeyError):  # perhaps a type that is newer than the library: llama.cpp will say
        return facts
    return replace(
        facts,
        size_bytes=sum(int(tensor.n_bytes) for tensor in tensors),
        parameters=sum(int(tensor.n_elements) for tensor in tensors),
        dense=not has_experts(tensor.name for tensor in tensors),
        shapes=shapes_of({tensor.name: tensor.shape.tolist() for tensor in tensors}),
    )


def _generate(size: str, say: Callable[[str], None]) -> Path:
    if size not in _RANDOM_SIZES:
        raise VkwatchError(f"The models with random weights are {' and '.join(RANDOM + s for s in _RANDOM_SIZES)}.")
    path = cache_path() / "models" / f"random-weights-{size}.gguf"
    if not path.exists():
        from .random_weights import SHAPES, write_random_model

        say(f"Making a {size} model with random weights. --model measures a real one.")
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:  # so that no half-written model is left
            write_random_model(Path(folder, path.name), SHAPES[size])
            Path(folder, path.name).replace(path)
    return path
