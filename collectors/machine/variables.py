"""Moved to benchmarks/environment.py."""

from ..benchmarks.environment import process_environment  # noqa: F401
