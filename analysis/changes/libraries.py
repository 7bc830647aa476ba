"""Whether a binary runs on the GPU runtime that it was compiled for."""

import re
from collections.abc import Mapping

# The names of three environment facts.
LIBRARIES = "GPU libraries"
CUDA_TOOLKIT = "CUDA toolkit"
ROCM_TOOLKIT = "ROCm toolkit"

_RUNTIMES = {CUDA_TOOLKIT: "libcudart", ROCM_TOOLKIT: "libamdhip64"}


def mismatch(facts: Mapping[str, str]) -> str | None:
    """Words for a toolkit and a runtime of different major versions, if an environment has them."""
    for toolkit, runtime in _RUNTIMES.items():
        if version := facts.get(toolkit):
            for library, major in re.findall(rf"({runtime}\.so\.(\d+))", facts.get(LIBRARIES, "")):
                if major != version.partition(".")[0]:
                    return f"compiled by {toolkit.split()[0]} {version} but loads {library}"
    return None
