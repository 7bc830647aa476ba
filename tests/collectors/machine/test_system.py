import os
import re
import subprocess
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from vkwatch.collectors.machine import system

ROOT = Path(__file__).parents[3]
ASKS_THE_SYSTEM = re.compile(
    r"sys\.platform|os\.(name|uname|killpg|times|sched_\w+)\b|psutil\.(WINDOWS|LINUX|MACOS|POSIX)"
    r"|^\s*(import|from) (platform|signal|fcntl|resource|winreg|msvcrt)\b"
    r"""|["'](/proc|/sys|/bin/sh|ldd|(DY)?LD_LIBRARY_PATH)\b|\.(so|dylib|dll|exe)["']""",
    re.MULTILINE,
)


def test_no_other_module_asks_which_system_it_is_on():
    layers = ("analysis", "cli", "collectors", "dashboard", "data", "jobs")
    sources = (path for layer in layers for path in (ROOT / layer).rglob("*.py"))
    asking = [path for path in sources if ASKS_THE_SYSTEM.search(path.read_text(encoding="utf-8"))]
    assert sorted(asking) == [ROOT / "collectors/machine/system.py", ROOT / "collectors/machine/windows.py"]


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("libggml.so", "ggml"),
        ("libggml-base.so.0.9.4", "ggml-base"),
        ("libggml.0.9.dylib", "ggml"),
        ("ggml-vulkan.dll", "ggml-vulkan"),
        ("libggml.a", None),
        ("ggml.software", None),
    ],
)
def test_a_library_has_one_name_on_every_system(file, name):
    assert system.library_name(Path(file)) == name


@pytest.mark.parametrize(
    ("cpu", "memory", "expected"), [("max 100000", "max", (64, 512)), ("250000 100000", str(8 * 2**30), (3, 8))]
)
def test_a_container_limits_the_cores_and_the_memory(monkeypatch, tmp_path, cpu, memory, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=512 * 2**30))
    monkeypatch.setattr(system, "CGROUP", tmp_path)
    (tmp_path / "cpu.max").write_text(f"{cpu}\n")
    (tmp_path / "memory.max").write_text(f"{memory}\n")
    assert (system.usable_cores(), system.usable_memory_bytes() / 2**30) == expected


def test_macos_gets_the_loader_s_folders_and_keeps_them_past_the_shell(monkeypatch):
    monkeypatch.setattr(system, "_MACOS", True)
    env = {"VULKAN_SDK": "/sdk", "DYLD_LIBRARY_PATH": "/my build"}
    command = system.for_the_shell(
        "printenv DYLD_LIBRARY_PATH DYLD_FALLBACK_LIBRARY_PATH", env | system.loader_variables(env)
    )
    printed = subprocess.check_output(command, shell=True, text=True)
    assert printed.splitlines() == ["/my build", "/sdk/lib:/opt/homebrew/lib:/usr/local/lib"]


def test_windows_builds_under_a_short_path_unless_the_user_chose_the_cache(monkeypatch, tmp_path):
    monkeypatch.setattr(system, "_WINDOWS", True)
    assert system.build_folder(tmp_path) == tmp_path
    monkeypatch.delenv("VKWATCH_CACHE")
    assert system.build_folder(tmp_path) == Path.home() / ".vkw"
