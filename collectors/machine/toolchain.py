"""What compiled a binary, and which GPU libraries it loads."""

import re
from collections.abc import Mapping
from pathlib import Path

from ...analysis.changes.libraries import LIBRARIES
from ..backends import BACKENDS, any_backend
from .system import library_name, list_linked_libraries

_GPU_LIBRARIES = any_backend(lambda backend: backend.libraries)
# A line that `ldd` prints, or `otool`.
_LINKED = re.compile(rf"\b(lib(?:{_GPU_LIBRARIES})(?:\.so[\d.]*|[\d.]*\.dylib)) (?:=> (?!not found)|\(compatibility)")
_TOOLKITS = {"compiler": r"built with (.{1,200}?) for \w"} | {
    f"{backend.name} toolkit": backend.toolkit_version for backend in BACKENDS if backend.toolkit_version
}


def logged_toolchain(log: str) -> dict[str, str]:
    """Environment facts from the output of `--version`, `nvcc --version`, `hipcc --version`, CMake or `ldd`."""
    facts = {name: match[1] for name, pattern in _TOOLKITS.items() if (match := re.search(pattern, log))}
    if ("=>" in log or "(compatibility" in log) and (libraries := sorted(set(_LINKED.findall(log)))):
        facts[LIBRARIES] = ", ".join(libraries)
    return facts


def loaded_libraries(program: Path, environment: Mapping[str, str]) -> dict[str, str]:
    """Environment facts on the GPU libraries that the loader gives this program and the ggml backends beside it."""
    files = (path for folder in (program.parent, program.parent.parent / "lib") for path in folder.glob("*ggml-*"))
    unversioned = (path for path in files if library_name(path) and len(path.suffixes) == 1)
    backends = sorted(path for path in unversioned if "-cpu" not in path.name)
    return logged_toolchain(list_linked_libraries([program, *backends], environment))
