"""All that differs between Linux, macOS and Windows. No other module asks which of them it runs on."""

import math
import os
import platform
import re
import shlex
import signal
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ...data.errors import VkwatchError
from ...data.text import format_variables

if sys.platform == "win32":
    from . import windows
else:
    import fcntl

_WINDOWS, _MACOS = sys.platform == "win32", sys.platform == "darwin"

LIBRARY_PATH_VARIABLE = "PATH" if _WINDOWS else "DYLD_LIBRARY_PATH" if _MACOS else "LD_LIBRARY_PATH"
RUNS_SCRIPTS = not _WINDOWS  # whether a file that begins with #! can stand in for a program
C_LIBRARY = "ucrtbase" if _WINDOWS else None  # as ctypes.CDLL takes it
# The same folder for every user. The temporary one is not, since it differs between users and between CI jobs.
SHARED_FOLDER = Path(os.environ.get("PROGRAMDATA", "C:/ProgramData") if _WINDOWS else "/tmp")
# For Popen. On Windows a process starts suspended, so that `process_tree` has it before it can start others.
CREATION_FLAGS = 0x4 | 0x200 if _WINDOWS else 0  # CREATE_SUSPENDED | CREATE_NEW_PROCESS_GROUP
VULKAN_ADVICE = {
    "win32": "install the GPU's driver",
    "darwin": "install the Vulkan SDK, or: brew install vulkan-loader molten-vk",
}.get(sys.platform, "on Debian and Ubuntu: apt install libvulkan1 mesa-vulkan-drivers")
_SYS = Path("/sys")
CGROUP = _SYS / "fs/cgroup"

# Windows has no signals. Its crashes get the name of the signal for the same fault, and so the same signature.
_WINDOWS_CRASHES = {
    0xC0000005: "SIGSEGV",
    0xC00000FD: "SIGSEGV",  # the stack overflowed
    0xC0000006: "SIGBUS",
    0xC000001D: "SIGILL",
    0xC0000094: "SIGFPE",
    0xC0000409: "SIGABRT",
    0xC0000374: "SIGABRT",  # the heap is corrupt
    0xE06D7363: "SIGABRT",  # nothing caught a C++ exception
    0xC0000135: "a DLL is missing",
    0xC0000139: "a DLL lacks a function",
}
_LIBRARY_FILE = re.compile(r"(?:lib)?(.+?)(?:\.\d+)*\.(?:so|dylib|dll)(?:\.\d+)*")


def library_name(file: Path) -> str | None:
    """The name of a shared library, such as "ggml" for libggml.so.0 or ggml.dll. None for any other file."""
    match = _LIBRARY_FILE.fullmatch(file.name)
    return match[1] if match else None


def program_names(name: str) -> tuple[str, ...]:
    return name, f"{name}.exe"


def find_program(name: str, folder: Path | None = None) -> Path | None:
    """The program in that folder or, with no folder, on the PATH. A name may have a folder of its own.

    On Windows, `shutil.which` would try the current folder first, and add no ".exe" to a name with a folder.
    """
    on_path = [Path(entry) for entry in os.get_exec_path() if entry]
    folders = [folder] if folder else [Path()] if Path(name).name != name else on_path
    endings = (".exe", ".bat", ".cmd") if _WINDOWS else ("",)
    names = [name] if name.lower().endswith(endings) else [name + ending for ending in endings]
    files = (place / file for place in folders for file in names)
    return next((file for file in files if os.access(file, os.X_OK) and file.is_file()), None)


def require_program(name: str, folder: Path | None = None) -> Path:
    if found := find_program(name, folder):
        return found
    if folder and (folder / name).is_file():
        raise VkwatchError(f"{folder / name} is not executable, as some unzip programs leave it. Use `chmod +x`.")
    place = f"in {folder}" if folder else "on the PATH"
    raise VkwatchError(f"{name} is not {place}. Name its folder with --bin, or a checkout with --repo.")


def link_file(link: Path, target: Path) -> None:
    """Windows lets few users make symbolic links."""
    if _WINDOWS:
        link.hardlink_to(target)
    else:
        link.symlink_to(target)


def list_linked_libraries(files: Iterable[Path], environment: Mapping[str, str]) -> str:
    """What `ldd` prints for these files, or on macOS `otool`. It is empty on a system that has neither."""
    command = ["otool", "-L"] if _MACOS else ["ldd"]
    # Without the developer tools, macOS has an otool that only offers to install them.
    if not find_program(command[0]) or (
        _MACOS and subprocess.run(["xcode-select", "-p"], capture_output=True).returncode
    ):
        return ""
    return subprocess.run([*command, *files], env=environment, capture_output=True, text=True, errors="replace").stdout


def loader_variables(environment: Mapping[str, str]) -> dict[str, str]:
    """What a program needs to find the Vulkan loader by its bare name. macOS looks in none of its usual folders."""
    if not _MACOS:
        return {}
    sdk = environment.get("VULKAN_SDK")
    folders = environment.get("DYLD_FALLBACK_LIBRARY_PATH"), sdk and f"{sdk}/lib", "/opt/homebrew/lib:/usr/local/lib"
    return {"DYLD_FALLBACK_LIBRARY_PATH": ":".join(filter(None, folders))}


def for_the_shell(command: str, environment: Mapping[str, str]) -> str:
    """macOS takes the loader's variables from the shell as it starts, so the command has to set them again."""
    lost = {name: value for name, value in environment.items() if _MACOS and name.startswith("DYLD_")}
    return "".join(f"export {name}={shlex.quote(value)}; " for name, value in lost.items()) + command


def shell_command(words: Iterable[str | Path]) -> str:
    """These words as one command that can be pasted into this machine's shell."""
    return " ".join(map(_quoted_for_cmd if _WINDOWS else shlex.quote, map(str, words)))


def with_variables(variables: Mapping[str, str], command: str) -> str:
    """The command, run with these variables set. On Windows it is for cmd."""
    if _WINDOWS:
        return " && ".join([*(f'set "{name}={value}"' for name, value in variables.items()), command])
    return f"{format_variables(variables)} {command}".lstrip()


def _quoted_for_cmd(word: str) -> str:
    """A program reads two quotes as one, and backslashes as themselves unless a quote follows."""
    if re.fullmatch(r"[\w@+=:,./\\-]+", word):
        return word
    return '"' + re.sub(r'(\\+)(?="|$)', r"\1\1", word).replace('"', '""') + '"'


def signal_name(returncode: int) -> str | None:
    """The signal that ended a process. Python reports signal N as -N, and a shell as 128 + N."""
    if crash := _WINDOWS_CRASHES.get(returncode % 2**32):
        return crash
    if _WINDOWS and returncode == 3:  # from abort(), in the older C library
        return "SIGABRT"
    number = -returncode if returncode < 0 else returncode - 128
    return signal.Signals(number).name if number in signal.valid_signals() and number < 32 else None


def interrupt_on_termination() -> None:
    """From now on, a service manager's request to stop acts as Ctrl-C does."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def try_to_lock(file: BinaryIO) -> bool:
    """Whether this process got the lock on a file. It lasts until the file is closed."""
    try:
        if sys.platform == "win32":
            windows.lock(file.fileno())
        else:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True


@contextmanager
def process_tree(pid: int) -> Iterator[None]:
    """Ends a process and its children with the block, and also if vkwatch itself is killed.

    Otherwise the next job would find the lock free and the GPU busy.
    """
    if sys.platform == "win32":
        with windows.job_of(pid):
            yield
    else:
        script = f"read _; kill -s KILL -- -{pid} 2>/dev/null"  # its input closes in either case
        with subprocess.Popen(["/bin/sh", "-c", script], stdin=subprocess.PIPE, start_new_session=True):
            yield


def build_folder(cache: Path) -> Path:
    """Where to build. The nested build of the shaders passes Windows' limit of 260 characters under a long prefix."""
    return Path.home() / ".vkw" if _WINDOWS and "VKWATCH_CACHE" not in os.environ else cache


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
    if sys.platform == "win32":
        for name in windows.registry(r"HARDWARE\DESCRIPTION\System\CentralProcessor\0", "ProcessorNameString"):
            return " ".join(name.split())
    return platform.processor() or platform.machine()


def system_and_architecture() -> tuple[str, str]:
    """Such as ("linux", "x64"), ("windows", "arm64") or ("macos", "arm64")."""
    machine = platform.machine().lower()
    architecture = {"x86_64": "x64", "amd64": "x64", "aarch64": "arm64"}.get(machine, machine)
    return "windows" if _WINDOWS else "macos" if _MACOS else "linux", architecture


def os_name() -> str:
    with suppress(OSError):
        return platform.freedesktop_os_release()["PRETTY_NAME"]
    return platform.platform(terse=True)


def kernel_version() -> str:
    return platform.version() if _WINDOWS else platform.release()  # there, the release is only "10"


def host_ids() -> dict[str, list[str]]:
    """What tells this box from an identical one, by kind. Only root can read the firmware's id on Linux."""
    if sys.platform == "win32":
        return {
            "firmware": windows.registry(r"SYSTEM\HardwareConfig", "LastConfig"),
            "system": windows.registry(r"SOFTWARE\Microsoft\Cryptography", "MachineGuid"),
        }
    if _MACOS:
        described = subprocess.check_output(["/usr/sbin/ioreg", "-rd1", "-c", "IOPlatformExpertDevice"], text=True)
        return {"firmware": re.findall(r'"IOPlatformUUID" = "(.+)"', described)}
    # Docks come and go, and Wi-Fi draws addresses at random, so only cards on the PCI bus count, with their own.
    cards = [card for card in _SYS.glob("bus/pci/devices/*/net/*") if _read(card / "addr_assign_type") == ["0"]]
    return {
        "firmware": _read(_SYS / "class/dmi/id/product_uuid"),
        "system": [] if _is_in_container() else _read(Path("/etc/machine-id")),  # a container's is its image's
        "network": [address for card in cards for address in _read(card / "address")],
    }


def ends_with_the_container(folder: Path) -> bool:
    """Whether this is a container, and the folder is on none of its volumes."""
    return _is_in_container() and folder.stat().st_dev == Path("/").stat().st_dev


def is_bare_metal() -> bool:
    """Whether this is known to be no virtual machine. Only Linux on x86 says."""
    words = _read(Path("/proc/cpuinfo"))
    return "flags" in words and "hypervisor" not in words


def _is_in_container() -> bool:
    return "KUBERNETES_SERVICE_HOST" in os.environ or any(map(os.path.exists, ("/.dockerenv", "/run/.containerenv")))


def _read(file: Path) -> list[str]:
    """Its words in lower case, or none if it cannot be read."""
    with suppress(OSError):
        return file.read_text().lower().split()
    return []


def pci_cards() -> tuple[str, ...]:
    """Linux's list of display controllers, which holds even when a driver is broken or a variable hides a card."""
    cards = []
    for slot in _SYS.glob("bus/pci/devices/*"):
        with suppress(OSError):
            kind, vendor, device = ((slot / name).read_text().strip()[2:] for name in ("class", "vendor", "device"))
            if kind.startswith("03") and not (slot / "physfn").exists():  # a driver can add virtual functions
                cards.append(f"{vendor}:{device}")
    return tuple(sorted(cards))
