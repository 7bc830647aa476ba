"""Pure functions, with no I/O, that turn series into findings.

stats/ has the noise model and the step detector. On them rest changes/ (what moved in a history), compare/ (two sides)
and search/ (the first bad commit). profile/ tells which op took the time, and memory/ where ggml puts a buffer.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .search.bisection import find_first_bad
    from .stats.steps import detect_changes

__all__ = ["detect_changes", "find_first_bad"]

_MODULES = {"detect_changes": ".stats.steps", "find_first_bad": ".search.bisection"}


def __getattr__(name: str) -> Any:
    """Import on first use, so that a command pays only for the analysis that it runs."""
    if name not in _MODULES:
        raise AttributeError(name)
    return getattr(import_module(_MODULES[name], __name__), name)
