"""Find, fetch or make a model, and identify it by its content."""

import hashlib
import re
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from ...data.config import cache_path
from ...data.errors import VkwatchError
from ...data.model.record import digest
from ...data.model.runs import Model
from ..machine.cache import read_cached, write_cached

HUB = "hf:"
RANDOM = "random:"

_RANDOM_SIZES = ("tiny", "small")
_PART = re.compile(r"-\d{5}-of-(\d{5})\.gguf$")


@dataclass(frozen=True)
class ModelFile:
    path: Path
    facts: Model

    def with_label(self, label: str) -> Model:
        """Its facts under llama.cpp's name for it, which is kept for the runs that fail before they print one."""
        facts = replace(self.facts, label=f"{label} (random weights)" if self.facts.random_weights else label)
        if facts != self.facts:
            write_cached(_cache_name(self.path), facts)
        return facts


def open_model(name: str, say: Callable[[str], None]) -> ModelFile:
    """A path, `hf:OWNER/REPO[:QUANT]`, `hf:OWNER/REPO/FILE.gguf`, `random:tiny` or `random:small`."""
    if name.startswith(RANDOM):
        path = _generate(name.removeprefix(RANDOM), say)
    else:
        path = _download(name.removeprefix(HUB).lstrip("/")) if name.startswith(HUB) else Path(name)
    if missing := [part for part in _parts(path) if not part.is_file()]:
        raise VkwatchError(f"There is no model file at {missing[0]}.")
    facts = read_cached(_cache_name(path), Model)
    if facts is None:
        say(f"Computing the checksum of {path.name}. This happens once for each file.")
        facts = replace(_read_facts(path), random_weights=name.startswith(RANDOM))
        write_cached(_cache_name(path), facts)
    return ModelFile(path, facts)


def _parts(path: Path) -> list[Path]:
    if not (split := _PART.search(path.name)):
        return [path]
    stem = path.name[: split.start()]
    return [path.with_name(f"{stem}-{index:05}-of-{split[1]}.gguf") for index in range(1, int(split[1]) + 1)]


def _cache_name(path: Path) -> str:
    states = [(state.st_size, state.st_mtime_ns, state.st_ctime_ns) for state in map(Path.stat, _parts(path))]
    return f"models/{digest([str(path), states])}"


def _read_facts(path: Path) -> Model:
    import gguf  # with NumPy, slow to import

    content = hashlib.sha256()
    for part in _parts(path):
        with part.open("rb") as file:
            hashlib.file_digest(file, lambda: content)
    facts = Model(file=path.name, digest=content.hexdigest()[:24])
    try:
        tensors = [tensor for part in _parts(path) for tensor in gguf.GGUFReader(part).tensors]
    except (ValueError, IndexError, KeyError):  # perhaps a type that is newer than the library: llama.cpp will say
        return facts
    return replace(
        facts,
        size_bytes=sum(int(tensor.n_bytes) for tensor in tensors),
        parameters=sum(int(tensor.n_elements) for tensor in tensors),
        dense=not any(re.search(r"_exps\.|ffn_gate_inp", tensor.name) for tensor in tensors),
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


def _download(name: str) -> Path:
    import huggingface_hub as hub

    if not (parsed := re.fullmatch(r"([\w.-]+/[\w.-]+)(?:[:/](.+))?", name)):
        raise VkwatchError(f"Write a hub model as hf:OWNER/REPO[:QUANT] or hf:OWNER/REPO/FILE.gguf, not hf:{name}.")
    repository, wanted = parsed[1], parsed[2]
    try:
        if not (wanted and wanted.endswith(".gguf")):
            wanted = _choose_file(_hub_files(repository), wanted, repository)
        parts = [hub.hf_hub_download(repository, part.as_posix()) for part in _parts(Path(wanted))]
    except VkwatchError:
        raise
    except Exception as error:  # the hub's client raises those of its HTTP library too
        raise VkwatchError(f"Cannot download hf:{name}: {' '.join(str(error).split())[:300]}") from error
    return Path(parts[0])


def _hub_files(repository: str) -> list[str]:
    """What the hub lists or, where it cannot be reached, what was downloaded before."""
    import huggingface_hub as hub

    try:
        return hub.list_repo_files(repository)
    except Exception:
        with suppress(FileNotFoundError):
            snapshot = Path(hub.snapshot_download(repository, local_files_only=True))
            return [path.relative_to(snapshot).as_posix() for path in snapshot.rglob("*.gguf")]
        raise


def _choose_file(files: list[str], quantization: str | None, repository: str) -> str:
    """With none named, the only model, or else Q4_K_M, as llama.cpp chooses."""
    first_parts = [file for file in files if file.endswith(".gguf") and _parts(Path(file))[0] == Path(file)]
    models = [file for file in first_parts if "mmproj" not in file]
    pattern = rf"(?i)[-._/]{re.escape(quantization or 'Q4_K_M')}(-00001-of-\d+)?\.gguf$"
    matching = models if len(models) == 1 and not quantization else [f for f in models if re.search(pattern, f"/{f}")]
    if len(matching) != 1:
        listed = ", ".join((matching or models)[:20]) or "no GGUF file"
        raise VkwatchError(f"Name one model as hf:{repository}/FILE.gguf. It holds {listed}.")
    return matching[0]
