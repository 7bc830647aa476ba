"""Models on Hugging Face, named as hf:OWNER/REPO[:QUANT] or hf:OWNER/REPO/FILE.gguf.

huggingface_hub is slow to import, so each function does that for itself.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ...data.errors import VkwatchError
from .model_file import parts_of

HUB = "hf:"

_NOT_A_MODEL = re.compile("mmproj|imatrix|mtp-|eagle3-|dflash-|dspark-")  # projectors, calibration data and drafts


def download(name: str) -> Path:
    """The model's first part, with the others beside it."""
    import huggingface_hub as hub

    repository, parts = hub_parts(name)
    with _reaching(repository):
        first, *_ = [hub.hf_hub_download(repository, part) for part in parts]
    return Path(first)


def download_start(repository: str, file: str, size: int) -> bytes:
    """The first bytes of a file, and no more even if the server sends it all."""
    import huggingface_hub as hub
    from huggingface_hub.utils import build_hf_headers  # pyright: ignore[reportPrivateImportUsage]

    url, headers = hub.hf_hub_url(repository, file), build_hf_headers() | {"Range": f"bytes=0-{size - 1}"}
    with _reaching(repository), hub.get_session().stream("GET", url, headers=headers, timeout=60) as response:
        response.raise_for_status()
        return next(response.iter_bytes(size), b"")


def hub_parts(name: str) -> tuple[str, list[str]]:
    """The repository, and the files of the model in it."""
    if not (parsed := re.fullmatch(r"hf:/*([\w.-]+/[\w.-]+)(?:[:/](.+))?", name)):
        raise VkwatchError(f"Write a hub model as hf:OWNER/REPO[:QUANT] or hf:OWNER/REPO/FILE.gguf, not {name}.")
    repository, wanted = parsed[1], parsed[2]
    if not (wanted and wanted.endswith(".gguf")):
        with _reaching(repository):
            files = _list_files(repository)
        wanted = _choose_file(files, wanted, repository)
    return repository, [part.as_posix() for part in parts_of(Path(wanted))]


@contextmanager
def _reaching(repository: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub's client raises those of its HTTP library too
        raise VkwatchError(f"Cannot download hf:{repository}: {' '.join(str(error).split())[:300]}") from error


def _list_files(repository: str) -> list[str]:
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
    """As llama.cpp chooses: the first model of that quantization or, with none named, Q4_K_M, Q8_0 or the first."""
    first_parts = [file for file in files if file.endswith(".gguf") and parts_of(Path(file))[0] == Path(file)]
    models = [file for file in first_parts if not _NOT_A_MODEL.search(Path(file).name)]
    tags = [quantization] if quantization else ["Q4_K_M", "Q8_0"]
    # Unlike llama.cpp, this does not take F16 to mean BF16.
    matching = [file for tag in tags for file in models if re.search(rf"(?i)(?<![a-z]){re.escape(tag)}[.-]", file)]
    if not (matching or (models and not quantization)):
        listed = ", ".join(models[:20]) or "no GGUF file"
        raise VkwatchError(f"Name one model as hf:{repository}/FILE.gguf. It holds {listed}.")
    return (matching or models)[0]
