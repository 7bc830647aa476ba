"""What the files of a built program tell about it."""

import mmap
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

SHARED_LIBRARY = re.compile(r"lib.*\.so(\.\d+)*|.*\.(dylib|dll)")

_COMPILER = re.compile(rb"clang version [\d.]+|GCC: \([ -~]{1,100}?\) [\d.]+")


def compiler_of(program: Path) -> dict[str, str]:
    """An environment fact from the signatures that compilers leave. The C library's start-up code adds its own."""
    names = sorted({name.decode() for name in _COMPILER.findall(program.read_bytes())})
    return {"compiler": ", ".join(names)} if names else {}


def is_script(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return file.read(2) == b"#!"
    return False


def mentions(files: Iterable[Path], text: str) -> bool:
    return any(_matches(files, re.escape(text)))


def variables_in(files: Iterable[Path], prefix: str) -> set[str]:
    """The names with this prefix that the files hold."""
    return set(_matches(files, f"{re.escape(prefix)}[A-Z0-9_]+"))


def _matches(files: Iterable[Path], pattern: str) -> Iterator[str]:
    filled = (path for path in files if path.is_file() and path.stat().st_size)
    return (found for path in filled for found in _matches_in(path, path.stat().st_mtime_ns, pattern))


@lru_cache(maxsize=256)
def _matches_in(path: Path, _version: int, pattern: str) -> frozenset[str]:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return frozenset(found.decode() for found in re.findall(pattern.encode(), content))
