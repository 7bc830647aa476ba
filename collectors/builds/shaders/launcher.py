"""The scripts that a build runs in place of glslc, and before the C++ compiler."""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path

from ...machine.process import run_process
from ...machine.system import RUNS_SCRIPTS, find_program, list_linked_libraries, shell_command
from .. import cache
from .as_strings import GENERATED

_MOST_SHADERS = 20_000  # about ten whole builds' worth


def caching_glslc(glslc: str, folder: Path) -> str:
    """Write the script into this folder, and return what to run: the script, or glslc itself where none can serve."""
    program = find_program(glslc) if glslc else None
    if not (program and RUNS_SCRIPTS):
        return glslc
    shaders = cache.folder_for("shaders", _identity(program))
    _trim(shaders)
    return _write_script(folder / "glslc", _run_python("cached_glslc.py", shaders, program))


def compiler_variables(folder: Path) -> dict[str, str]:
    """Write a script into this folder, and return the variables that put it before a CMake build's C++ compiler.

    ggml uses ccache or sccache unless a launcher is set. ccache takes one of its own, but splits its path at spaces.
    """
    has_ccache = find_program("ccache")
    if not RUNS_SCRIPTS or (" " in str(folder) if has_ccache else find_program("sccache")):
        return {}
    patterns = "|".join(f"*{ending}*" for ending in GENERATED)
    lines = f'case "$*" in {patterns}) {_run_python("as_strings.py")};; esac\nexec "$@"'
    return {"CCACHE_PREFIX" if has_ccache else "CMAKE_CXX_COMPILER_LAUNCHER": _write_script(folder / "compile", lines)}


def _run_python(name: str, *arguments: Path) -> str:
    return f'exec {shell_command([sys.executable, "-I", "-S", Path(__file__).with_name(name), *arguments])} "$@"'


def _write_script(path: Path, lines: str) -> str:
    path.write_text(f"#!/bin/sh\n{lines}\n", encoding="utf-8")
    path.chmod(0o755)
    return str(path)


def _identity(program: Path) -> object:
    """Most of the compiler lies in libraries, which can be updated while its version reads the same."""
    libraries = re.findall(r"=> (/.*) \(0x", list_linked_libraries([program], os.environ))
    files = [(stat.st_size, stat.st_mtime_ns) for stat in map(os.stat, (program, *libraries))]
    return str(program), files, run_process([program, "--version"], timeout=30).stdout


def _trim(shaders: Path) -> None:
    """Drop the least recently used, and count the rest towards the cache's size."""
    shaders.mkdir(parents=True, exist_ok=True)
    with suppress(FileNotFoundError):  # another job is trimming them too
        for path in sorted(shaders.iterdir(), key=os.path.getmtime)[:-_MOST_SHADERS]:
            path.unlink()
        cache.finish(shaders, {})
