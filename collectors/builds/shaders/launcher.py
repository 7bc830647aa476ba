"""The script that a build runs in place of glslc."""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path

from ...machine.process import run_process
from ...machine.system import RUNS_SCRIPTS, find_program, list_linked_libraries, shell_command
from .. import cache

_MOST_SHADERS = 20_000  # about ten whole builds' worth


def caching_glslc(glslc: str, folder: Path) -> str:
    """Write the script into this folder, and return what to run: the script, or glslc itself where none can serve."""
    program = find_program(glslc) if glslc else None
    if not (program and RUNS_SCRIPTS):
        return glslc
    shaders = cache.folder_for("shaders", _identity(program))
    _trim(shaders)
    script, python = folder / "glslc", [sys.executable, "-I", "-S", Path(__file__).with_name("cached_glslc.py")]
    script.write_text(f'#!/bin/sh\nexec {shell_command([*python, shaders, program])} "$@"\n', encoding="utf-8")
    script.chmod(0o755)
    return str(script)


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
