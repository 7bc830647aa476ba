"""All that differs between Linux, macOS and Windows. No other module asks which of them it runs on."""

import math
import os
import platform
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from ...data.errors import VkwatchError

_WINDOWS, _MACOS = sys.platform == "win32", sys.platform == "darwin"

LIBRARY_PATH_VARIABLE = "PATH" if _WINDOWS else "DYLD_LIBRARY_PATH" if _MACOS else "LD_LIBRARY_PATH"
C_LIBRARY = "ucrtbase" if _WINDOWS else None  # as ctypes.CDLL takes it
# The same folder for every user. $TMPDIR is not, since it differs between users and between CI jobs.
SHARED_FOLDER = Path(tempfile.gettempdir() if _WINDOWS else "/tmp")
CGROUP = Path("/sys/fs/cgroup")

_LIBRARY_FILE = re.compile(r"(?:lib)?(.+?)(?:\.\d+)*\.(?:so|dylib|dll)(?:\.\d+)*")


def library_name(file: Path) -> str | None:
    """The name of a shared library, such as "ggml" for libggml.so.0 or ggml.dll. None for any other file."""
    match = _LIBRARY_FILE.fullmatch(file.name)
    return match[1] if match else None


def program_names(name: str) -> tuple[str, ...]:
    return name, f"{name}.exe"


def find_program(name: str, folder: Path | None = None) -> Path | None:
    """The program in that folder or, with no folder, on the PATH."""
    found = shutil.which(name, path=folder)
    return Path(found) if found else None


def require_program(name: str, folder: Path | None = None) -> Path:
    if found := find_program(name, folder):
        return found
    if folder and (folder / name).is_file():
        raise VkwatchError(f"{folder / name} is not executable, as some unzip programs leave it. Use `chmod +x`.")
    place = f"in {folder}" if folder else "on the PATH"
    raise VkwatchError(f"{name} is not {place}. Name its folder with --bin, or a checkout with --repo.")


def list_linked_libraries(files: Iterable[Path], environment: Mapping[str, str]) -> str:
    """What `ldd` prints for these files. It is empty on a system that has no `ldd`."""
    if not (ldd := find_program("ldd")):
        return ""
    return subprocess.run([ldd, *files], env=environment, capture_output=True, text=True, errors="replace").stdout


def shell_command(words: Iterable[str | Path]) -> str:
    """These words as one command that can be pasted into this machine's shell."""
    return shlex.join(map(str, words))


def signal_name(returncode: int) -> str | None:
    """The signal that ended a process. Python reports signal N as -N, and a shell as 128 + N."""
    number = -returncode if returncode < 0 else returncode - 128
    return signal.Signals(number).name if number in signal.valid_signals() and number < 32 else None


def interrupt_on_termination() -> None:
    """From now on, a service manager's request to stop acts as Ctrl-C does."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def kill_process_group(group: int) -> None:
    if not _WINDOWS:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group, signal.SIGKILL)


@contextmanager
def watchdog(group: int) -> Iterator[None]:
    """Ends a process group if vkwatch itself is killed, or the next job would find the lock free and the GPU busy."""
    if _WINDOWS:
        yield
        return
    script = f"read _; kill -s KILL -- -{group}"
    with subprocess.Popen(["/bin/sh", "-c", script], stdin=subprocess.PIPE, start_new_session=True) as shell:
        try:
            yield
        finally:
            shell.kill()


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(cores, _container_limit("cpu.max")))


def usable_memory_bytes() -> int:
    import psutil  # it takes 13 ms, and importing results needs this module but not psutil

    return int(min(psutil.virtual_memory().total, _container_limit("memory.max")))


def _container_limit(name: str) -> float:
    """In cores or bytes. Inside a container, the system still counts all of the host's."""
    with suppress(OSError, ValueError):  # there is none, or it reads "max"
        quota, _, period = (CGROUP / name).read_text().partition(" ")
        return int(quota) / int(period or 1)
    return math.inf


def cpu_name() -> str:
    with suppress(OSError):
        if named := re.search(r"^(?:model name|Model|Hardware)\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.M):
            return " ".join(named[1].split())
    if _MACOS:
        return subprocess.check_output(["sysctl", "-n", "machdep.cpu.brand_string"], text=True).strip()
    return platform.processor() or platform.machine()


def os_name() -> str:
    with suppress(OSError):
        return platform.freedesktop_os_release()["PRETTY_NAME"]
    return platform.platform(terse=True)


def kernel_version() -> str:
    return platform.release()


def pci_cards() -> tuple[str, ...]:
    """Linux's list of display controllers, which holds even when a driver is broken or a variable hides a card."""
    cards = []
    for slot in Path("/sys/bus/pci/devices").glob("*"):
        with suppress(OSError):
            kind, vendor, device = ((slot / name).read_text().strip()[2:] for name in ("class", "vendor", "device"))
            if kind.startswith("03") and not (slot / "physfn").exists():  # a driver can add virtual functions
                cards.append(f"{vendor}:{device}")
    return tuple(sorted(cards))
