"""llama-bench's flags."""

from collections.abc import Mapping
from typing import NamedTuple


class Flag(NamedTuple):
    short: str
    long: str
    pinned: str | None = None  # passed always, since llama-bench's default differs between builds


# By the names that llama-bench's JSON gives the same things.
TEST_FLAGS = {
    "n_prompt": Flag("-p", "--n-prompt"),
    "n_gen": Flag("-n", "--n-gen"),
    "pg": Flag("-pg", "-pg"),
    "n_depth": Flag("-d", "--n-depth"),
}
SETTING_FLAGS = {
    "n_gpu_layers": Flag("-ngl", "--n-gpu-layers", "999"),
    "n_batch": Flag("-b", "--batch-size", "2048"),
    "n_ubatch": Flag("-ub", "--ubatch-size", "512"),
    "type_k": Flag("-ctk", "--cache-type-k", "f16"),
    "type_v": Flag("-ctv", "--cache-type-v", "f16"),
    "flash_attn": Flag("-fa", "--flash-attn", "0"),
    "split_mode": Flag("-sm", "--split-mode", "layer"),
    "load_mode": Flag("-lm", "--load-mode", "mmap"),
    "use_mmap": Flag("-mmp", "--mmap", "1"),
    "use_direct_io": Flag("-dio", "--direct-io", "0"),
    "poll": Flag("--poll", "--poll", "50"),
    "n_threads": Flag("-t", "--threads"),
    "main_gpu": Flag("-mg", "--main-gpu"),
    "no_kv_offload": Flag("-nkvo", "--no-kv-offload"),
    "tensor_split": Flag("-ts", "--tensor-split"),
    "embeddings": Flag("-embd", "--embeddings"),
    "cpu_mask": Flag("-C", "--cpu-mask"),
    "cpu_strict": Flag("--cpu-strict", "--cpu-strict"),
    "tensor_buft_overrides": Flag("-ot", "--override-tensor"),
    "no_op_offload": Flag("-nopo", "--no-op-offload"),
    "n_cpu_moe": Flag("-ncmoe", "--n-cpu-moe"),
    "devices": Flag("-dev", "--device"),
    "no_host": Flag("--no-host", "--no-host"),
    "fit_target": Flag("-fitt", "--fit-target"),
    "fit_min_ctx": Flag("-fitc", "--fit-ctx"),
    "lazy_mode": Flag("-lzm", "--lazy-mode"),
}
FLAGS = TEST_FLAGS | SETTING_FLAGS | {"repetitions": Flag("-r", "--repetitions")}
NAMES_BY_SPELLING = {spelling: name for name, flag in FLAGS.items() for spelling in (flag.short, flag.long)}


def setting_words(settings: Mapping[str, str]) -> list[str]:
    """The flags that ask llama-bench for these settings."""
    return [word for name in settings if name in SETTING_FLAGS for word in (SETTING_FLAGS[name].short, settings[name])]
