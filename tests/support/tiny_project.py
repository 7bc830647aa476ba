"""A CMake project in a real git repository: a program that prints what its shared library returns."""

import os
import subprocess

CMAKE = """\
cmake_minimum_required(VERSION 3.16)
project(tiny C)
set(FACTOR 1 CACHE STRING "")
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
add_library(speed SHARED lib/speed.c)
set_target_properties(speed PROPERTIES VERSION 1.2.3 SOVERSION 1)
target_include_directories(speed PRIVATE include)
target_compile_definitions(speed PRIVATE FACTOR=${FACTOR})
add_executable(bench app/main.c)
target_link_libraries(bench speed)
add_executable(other other/other.c)
"""
SOURCES = {
    "CMakeLists.txt": CMAKE,
    ".gitignore": "/build/\n",
    "README.md": "tiny\n",
    "include/extra.h": "#define EXTRA 0\n",
    "app/main.c": '#include <stdio.h>\nint speed(void);\nint main(void) { printf("%d\\n", speed()); }\n',
    "other/other.c": "int main(void) {}\n",
}
AUTHOR = {f"GIT_{role}_{name}": "test@invalid" for role in ("AUTHOR", "COMMITTER") for name in ("NAME", "EMAIL")}


def speed(value):
    return {"lib/speed.c": f'#include "extra.h"\nint speed(void) {{ return {value} * FACTOR + EXTRA; }}\n'}


class Project:
    def __init__(self, root, clone_of=None, *options):
        self.root = root
        root.mkdir()
        self.git(*(("clone", *options, clone_of.root.as_uri(), ".") if clone_of else ("init", "-b", "master")))

    def git(self, *arguments):
        return self.run("git", *arguments)

    def run(self, *command):
        done = subprocess.run(command, cwd=self.root, env=os.environ | AUTHOR, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def write(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text)

    def commit(self, files, message="change"):
        self.write(files)
        self.git("add", *files)
        self.git("commit", "-m", message)
        return self.git("rev-parse", "HEAD")

    def configure(self, *options):
        self.run("cmake", "-B", "build", *options)

    def state(self):
        """Every file, git's own included, with its content."""
        return {path: path.read_bytes() for path in self.root.rglob("*") if path.is_file()}
