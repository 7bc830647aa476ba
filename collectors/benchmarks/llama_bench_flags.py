"""Moved to llama_bench/flags.py."""

from .llama_bench.flags import TEST_FLAGS, split_arguments  # noqa: F401
