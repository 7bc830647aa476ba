"""A model's logits for a fixed text, from llama-perplexity, which saves them for its KL divergence.

Releases have had it since January 2024. llama-results is two years younger, and cannot run one token at a time.
"""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....data.model.flags import SETTING_FLAGS
from ...machine.process import run_process
from ...machine.system import usable_cores
from ..llama_bench.flags import has_auto_flash_attention, known_flags
from ..trial import Trial, Unsupported, failure_of

PROGRAM = "llama-perplexity"

# llama-bench's settings that choose kernels or move tensors, by the way that this program takes them.
_VALUES = ("n_gpu_layers", "type_k", "type_v", "split_mode", "main_gpu", "n_cpu_moe")
_LISTS = {"devices": "/", "tensor_split": "/", "tensor_buft_overrides": ";"}  # llama-bench's separators
_SWITCHES = {"no_kv_offload": "-nkvo", "no_op_offload": "--no-op-offload", "no_host": "--no-host"}
SETTINGS = ("flash_attn", *_VALUES, *_LISTS, *_SWITCHES)

_WORDS = "the a of and to in that river stone light winter market engine garden letter north slowly carried under"
_HEADER = np.dtype([("magic", "S8"), ("context", "<u4"), ("vocabulary", "<u4"), ("chunks", "<u4")])
_MOST_COLUMNS = 8192  # of a large vocabulary, so that a reference stays small
_MOST_THREADS = 8
_BELOW_OFFLOAD = 16  # ggml sends batches of 32 tokens to a GPU even with -ngl 0


class Job(NamedTuple):
    """One pass over the first `tokens` of the text, `batch` at a time."""

    tokens: int
    batch: int
    settings: Mapping[str, str]
    on_cpu: bool = False


class Logits(NamedTuple):
    tokens: NDArray[np.int32]
    values: NDArray[np.float32]  # log probabilities, a row for each token of the second half but the last


def compute(trial: Trial, job: Job) -> Logits:
    """Raises `Unsupported` if the program gives none."""
    assert trial.model
    program = trial.program(PROGRAM)
    usage = trial.usage(program)
    if "--kl-divergence-base" not in usage:
        raise Unsupported(f"its {PROGRAM} cannot save logits")
    env = {name: value for name, value in trial.env.items() if not name.startswith("LLAMA_ARG_")}
    with TemporaryDirectory() as folder:
        text, saved = Path(folder, "text.txt"), Path(folder, "saved.logits")
        text.write_text(_text(job.tokens), encoding="ascii")
        command = [*program, "-m", trial.model.path, "-f", text, "--kl-divergence-base", saved, *flags(job, usage)]
        if failure := failure_of(run_process(command, env=env, timeout=trial.workload.timeout)):
            raise Unsupported(f"its {PROGRAM} failed ({failure.signature})")
        try:
            return read_logits(saved)
        except (OSError, ValueError):
            raise Unsupported(f"its {PROGRAM} saved no logits for this model") from None


def flags(job: Job, usage: str) -> list[str]:
    """`usage` is this build's --help. A setting that is left out has llama-bench's usual value."""
    known, settings, batch = known_flags(usage), {"n_gpu_layers": "999", **job.settings}, job.batch
    if job.on_cpu:
        settings["n_gpu_layers"] = "0"
        if "-dev" in known:
            settings["devices"] = "none"
        else:
            batch = min(batch, _BELOW_OFFLOAD)
    words = ["--chunks", "1", "-c", str(job.tokens), "-b", str(job.tokens), "-ub", str(batch)]
    words += ["-t", str(min(usable_cores(), _MOST_THREADS))]  # it would count all of a container's host
    words += _flash_attention(settings.pop("flash_attn", "0"), usage)
    for name, value in settings.items():
        if name in _SWITCHES:
            words.append(_SWITCHES[name])
        else:
            words += [SETTING_FLAGS[name].short, value.replace(_LISTS.get(name, ","), ",")]
    if lacking := [word for word in words if word.startswith("-") and word not in known]:
        raise Unsupported(f"its {PROGRAM} has no {lacking[0]}")
    # The first two only cost time. Repacking would copy a model that may be larger than the host's memory.
    optional = [["--no-warmup"], ["--fit", "off"], *([["--no-repack"]] if job.on_cpu else [])]
    return words + [word for option in optional if option[0] in known for word in option]


def read_logits(path: Path) -> Logits:
    """Each row holds two floats, a scale and an offset, and then 16 bits for each token of the vocabulary."""
    [(_, context, vocabulary, _)] = np.fromfile(path, _HEADER, count=1).tolist()
    tokens = np.fromfile(path, "<i4", count=context, offset=_HEADER.itemsize)
    row = np.dtype([("scale", "<f4"), ("offset", "<f4"), ("steps", "<u2", vocabulary + vocabulary % 2)])
    rows = np.memmap(path, row, "r", _HEADER.itemsize + tokens.nbytes, shape=context - 1 - context // 2)
    stride = (vocabulary // _MOST_COLUMNS) | 1  # odd, to meet every lane of a kernel's tile
    with np.errstate(invalid="ignore", over="ignore"):
        values = rows["steps"][:, :vocabulary:stride] * rows["scale"][:, None] + rows["offset"][:, None]
    return Logits(tokens, np.array(values, np.float32))


def _flash_attention(setting: str, usage: str) -> list[str]:
    """-fa took no value until August 2025."""
    if has_auto_flash_attention(usage):
        return ["-fa", {"0": "off", "1": "on"}.get(setting, "auto")]
    return [] if setting == "0" else ["-fa"]


def _text(tokens: int) -> str:
    """The program asks for twice the tokens that it uses. The words are shuffled, so no model is sure of the next."""
    words = _WORDS.split()
    return " ".join(words[byte % len(words)] for byte in hashlib.shake_128(b"text").digest(2 * tokens + 8))
