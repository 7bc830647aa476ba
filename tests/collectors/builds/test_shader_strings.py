"""Arrays of SPIR-V, written as ggml's generator writes them, through a real CMake build."""

import random
import subprocess

import pytest

from tiny_project import Project
from vkwatch.collectors.builds import open_source, recipes
from vkwatch.collectors.builds.shaders import launcher
from vkwatch.collectors.builds.source import Origin
from vkwatch.collectors.machine.system import find_program

CMAKE = """\
cmake_minimum_required(VERSION 3.17)
project(shaders CXX)
add_executable(bench main.cpp in/add.comp.cpp)
target_compile_options(bench PRIVATE -Wall -Wextra -Wpedantic -Werror)
"""
MAIN = "void show();\nint main() { show(); }\n"


def generated(arrays):
    """The program prints the name by which the compiler knew this file, and then every byte."""
    lines = ['#include "beside.hpp"']
    for index, content in enumerate(arrays):
        kind, digits = ("const unsigned char", "x") if index % 2 else ("unsigned char", "02x")
        numbers = "".join(f"0x{byte:{digits}}," + "\n" * (place % 12 == 11) for place, byte in enumerate(content))
        lines.append(f"{kind} s{index}_data[{len(content)}] = {{\n{numbers}\n}};\n")
    writes = "".join(f"fwrite(s{index}_data, sizeof s{index}_data, 1, stdout);" for index in range(len(arrays)))
    return {"in/add.comp.cpp": "\n".join([*lines, f"void show() {{ puts(__FILE__); {writes} }}\n"])}


def random_arrays(chance):
    awkward = [0, 0, 0x10, 0x0A, 0x22, 0x5C, 0xF0, 0xFF]
    return [
        bytes(chance.choice([*awkward, chance.randrange(256)]) for _ in range(size)) + bytes([last])
        for size in (0, 1, 11, 12, 23, 500)
        for last in (0, 0, 0x10, 1)
    ]


@pytest.mark.parametrize(("generator", "has_ccache"), [("Ninja", True), ("Unix Makefiles", False)])
def test_the_program_holds_the_same_bytes_and_follows_their_changes(tmp_path, monkeypatch, generator, has_ccache):
    monkeypatch.setenv("CCACHE_DIR", str(tmp_path / "ccache"))
    for module in () if has_ccache else (launcher, recipes):
        monkeypatch.setattr(module, "find_program", lambda name: None if "ccache" in name else find_program(name))
    project, chance = Project(tmp_path / "project"), random.Random(0)
    files, versions = {"CMakeLists.txt": CMAKE, "main.cpp": MAIN, "in/beside.hpp": "#include <stdio.h>\n"}, {}
    for arrays in (random_arrays(chance), random_arrays(chance)):
        versions[project.commit(files | generated(arrays))] = arrays
    project.configure("-G", generator)
    source = open_source(Origin(repo=str(project.root)))
    for commit, arrays in versions.items():
        binaries = source.prepare(source.resolve(commit), "bench")
        assert not binaries.failure, binaries.failure.log
        assert subprocess.check_output(binaries.folder / "bench") == b"<stdin>\n" + b"".join(arrays)
