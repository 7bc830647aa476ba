"""What vkwatch knows of each ggml backend. A new one is a file with its `Backend` record, and a line in the table.

`backend` defines the record; `vulkan`, `cuda` (with ROCm) and `metal` fill it in; `log` reads a log with them.
"""

from collections.abc import Callable

from .backend import Backend
from .cuda import CUDA, ROCM
from .metal import METAL
from .vulkan import VULKAN

BACKENDS = (VULKAN, CUDA, ROCM, METAL, Backend(name="SYCL", libraries="sycl"))


def any_backend(pattern_of: Callable[[Backend], str]) -> str:
    """A regular expression for one field of the record, which matches that of any backend."""
    return "|".join(filter(None, map(pattern_of, BACKENDS)))
