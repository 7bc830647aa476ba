"""What the files of a built program tell about it."""

import mmap
import re
from collections.abc import Iterable
from contextlib import suppress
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
    for path in files:
        if path.is_file() and path.stat().st_size:
            with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                if content.find(text.encode()) >= 0:
                    return True
    return False
