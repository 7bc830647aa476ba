"""What compiled a binary, and which GPU libraries it loads."""

import re
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from ...analysis.changes.libraries import CUDA_TOOLKIT, LIBRARIES, ROCM_TOOLKIT

_LIBRARY = re.compile(r"\b(lib(?:cudart|cublas|cublasLt|cuda|amdhip64|hipblas|rocblas|vulkan|MoltenVK|sycl)\.so[\d.]*) => (?!not found)")  # fmt: skip  # noqa: E501
_TOOLKITS = {
    "compiler": r"built with (.{1,200}?) for \w",
    CUDA_TOOLKIT: r"(?:Cuda compilation tools, release |The CUDA compiler identification is NVIDIA )(\d+\.\d+)",
    ROCM_TOOLKIT: r"HIP version: (\d+\.\d+)",
}


def logged_toolchain(log: str) -> dict[str, str]:
    """Environment facts from the output of `--version`, `nvcc --version`, `hipcc --version`, CMake or `ldd`."""
    facts = {name: match[1] for name, pattern in _TOOLKITS.items() if (match := re.search(pattern, log))}
    if "=>" in log and (libraries := sorted(set(_LIBRARY.findall(log)))):
        facts[LIBRARIES] = ", ".join(libraries)
    return facts


def loaded_libraries(program: Path, environment: Mapping[str, str]) -> dict[str, str]:
    """Environment facts on the GPU libraries that the loader gives this program and the ggml backends beside it."""
    if not (ldd := shutil.which("ldd")):
        return {}
    folders = (program.parent, program.parent.parent / "lib")
    backends = sorted(path for folder in folders for path in folder.glob("libggml-*.so") if "-cpu" not in path.name)
    listing = subprocess.run(
        [ldd, program, *backends], env=environment, capture_output=True, text=True, errors="replace"
    )
    facts = logged_toolchain(listing.stdout)
    return {LIBRARIES: facts[LIBRARIES]} if LIBRARIES in facts else {}
