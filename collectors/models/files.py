"""Find, fetch or make a model, and know it by its content."""

import hashlib
import re
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ...data.config import cache_path
from ...data.errors import VkwatchError
from ...data.model.record import digest
from ...data.model.runs import Model

HUB = "hf:"
RANDOM = "random:"

_RANDOM_SIZES = ("tiny", "small")
_PART = re.compile(r"-\d{5}-of-(\d{5})\.gguf$")


@dataclass(frozen=True)
class ModelFile:
    path: Path
    facts: Model

    def called(self, label: str) -> Model:
        """Its facts under llama.cpp's name for it, which is kept for the runs that fail before they print one."""
        facts = replace(self.facts, label=f"{label} (random weights)" if self.facts.random_weights else label)
        if facts != self.facts:
            _write_facts(self.path, facts)
        return facts


def open_model(name: str, say: Callable[[str], None]) -> ModelFile:
    """A path, `hf:OWNER/REPO[:QUANT]`, `hf:OWNER/REPO/FILE.gguf`, `random:tiny` or `random:small`."""
    if name.startswith(RANDOM):
        path = _generate(name.removeprefix(RANDOM), say)
    else:
        path = _download(name.removeprefix(HUB).lstrip("/")) if name.startswith(HUB) else Path(name)
    if missing := [part for part in _parts(path) if not part.is_file()]:
        raise VkwatchError(f"There is no model file at {missing[0]}.")
    with suppress(FileNotFoundError, msgspec.DecodeError):
        return ModelFile(path, msgspec.json.decode(_facts_file(path).read_bytes(), type=Model))
    say(f"Reading {path.name}, once, to know it by its content.")
    facts = replace(_read_facts(path), random_weights=name.startswith(RANDOM))
    _write_facts(path, facts)
    return ModelFile(path, facts)


def _parts(path: Path) -> list[Path]:
    if not (split := _PART.search(path.name)):
        return [path]
    stem = path.name[: split.start()]
    return [path.with_name(f"{stem}-{index:05}-of-{split[1]}.gguf") for index in range(1, int(split[1]) + 1)]


def _facts_file(path: Path) -> Path:
    states = [(state.st_size, state.st_mtime_ns, state.st_ctime_ns) for state in map(Path.stat, _parts(path))]
    return cache_path() / "models" / f"{digest([str(path), states])}.json"


def _write_facts(path: Path, facts: Model) -> None:
    file = _facts_file(path)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(msgspec.json.encode(facts))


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
        partial = path.with_name(f"{uuid.uuid4().hex}.partial")
        try:
            write_random_model(partial, SHAPES[size])
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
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
    except Exception as unreachable:
        with suppress(FileNotFoundError):
            snapshot = Path(hub.snapshot_download(repository, local_files_only=True))
            return [path.relative_to(snapshot).as_posix() for path in snapshot.rglob("*.gguf")]
        raise unreachable from None


def _choose_file(files: list[str], quantization: str | None, repository: str) -> str:
    """With none named, the only model, or else Q4_K_M, as llama.cpp chooses."""
    models = [
        file
        for file in files
        if file.endswith(".gguf") and "mmproj" not in file and _parts(Path(file))[0] == Path(file)
    ]
    pattern = rf"(?i)[-._/]{re.escape(quantization or 'Q4_K_M')}(-00001-of-\d+)?\.gguf$"
    matching = models if len(models) == 1 and not quantization else [f for f in models if re.search(pattern, f"/{f}")]
    if len(matching) != 1:
        listed = ", ".join((matching or models)[:20]) or "no GGUF file"
        raise VkwatchError(f"Name one model as hf:{repository}/FILE.gguf. It holds {listed}.")
    return matching[0]
