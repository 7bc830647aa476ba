"""The cache of compiled shaders, around a stand-in for glslc that joins a file with those that it includes."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tiny_project import CMAKE, SOURCES, Project, speed
from vkwatch.collectors.builds import open_source
from vkwatch.collectors.builds.shaders.launcher import caching_glslc
from vkwatch.collectors.builds.source import Origin

GLSLC = r"""#!/bin/sh
[ "$1" = --version ] && exec echo "shaderc v1"
echo >> "$0.calls"
show() { cat "$1"; sed -n 's/^ *# *include "\(.*\)"/\1/p' "$1" | while read name; do show "${1%/*}/$name"; done; }
source=$1 output=$3
shift 3
grep -q warning "$source" && echo "a warning" >&2
grep -q error "$source" && exit 1
{ show "$source"; echo "$@"; } > "$output"
"""
FILES = {"a.comp": '// a 3" note\n # include "in/b.glsl"\n', "in/b.glsl": '#include "c.glsl"\n', "in/c.glsl": "one\n"}


@pytest.fixture
def glslc(tmp_path):
    (path := tmp_path / "real glslc").write_text(GLSLC)
    path.chmod(0o755)
    return path


def calls(glslc):
    return Path(f"{glslc}.calls").read_text().count("\n")


def compile_in(folder, glslc, files, *options):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    command = [caching_glslc(str(glslc), folder), folder / "a.comp", "-o", folder / "a.spv", *options]
    return subprocess.run(command, capture_output=True, text=True)


def test_another_tree_with_the_same_shader_does_not_compile_it(glslc, tmp_path):
    compile_in(tmp_path / "one", glslc, FILES, "-O", "-DA=1")
    compile_in(tmp_path / "two", glslc, FILES | {"other.comp": "new"}, "-O", "-DA=1")
    assert calls(glslc) == 1
    assert (tmp_path / "two/a.spv").read_text() == "".join(FILES.values()) + "-O -DA=1\n"


def test_trees_that_want_a_shader_at_the_same_time_compile_it_once(glslc, tmp_path):
    glslc.write_text(GLSLC.replace("shift 3", "shift 3; sleep 1"))
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda tree: compile_in(tmp_path / tree, glslc, FILES), "abc"))
    assert calls(glslc) == 1
    assert {(tmp_path / tree / "a.spv").read_text() for tree in "abc"} == {"".join(FILES.values()) + "\n"}


def test_any_change_to_the_files_the_options_or_the_compiler_compiles_it_again(glslc, tmp_path):
    compile_in(tmp_path, glslc, FILES, "-DA=1")
    for name in FILES:
        compile_in(tmp_path, glslc, FILES | {name: FILES[name] + "changed\n"}, "-DA=1")
        assert "changed" in (tmp_path / "a.spv").read_text(), name
    compile_in(tmp_path, glslc, FILES, "-DA=2")
    assert (tmp_path / "a.spv").read_text().endswith("one\n-DA=2\n")
    glslc.write_text(GLSLC.replace('echo "$@"', "echo updated"))
    compile_in(tmp_path, glslc, FILES, "-DA=2")
    assert (tmp_path / "a.spv").read_text().endswith("updated\n")


def test_the_build_system_is_told_of_includes_that_only_another_variant_uses(glslc, tmp_path):
    files = {"a.comp": '#ifdef MMQ\n#include "mmq.glsl"\n#endif\n', "mmq.glsl": ""}
    for tree in (tmp_path / "compiled", tmp_path / "cached"):
        compile_in(tree, glslc, files, "-MD", "-MF", tree / "a.d")
        assert (tree / "a.d").read_text() == f"{tree}/a.spv: {tree}/a.comp {tree}/mmq.glsl\n"


@pytest.mark.parametrize(
    ("text", "options", "status", "message"),
    [("error", [], 1, ""), ("warning", [], 0, "a warning\n"), ("", ["-g"], 0, ""), ("", ["-Iin"], 0, "")],
)
def test_failures_warnings_and_unknown_options_are_never_cached(glslc, tmp_path, text, options, status, message):
    for _ in range(2):
        finished = compile_in(tmp_path, glslc, {"a.comp": text}, *options)
        assert (finished.returncode, finished.stderr) == (status, message)
    assert calls(glslc) == 2


def test_a_checkouts_builds_use_the_cache_and_still_report_the_real_compiler(glslc, tmp_path):
    always = "add_custom_target(spv ALL ${Vulkan_GLSLC_EXECUTABLE} ${CMAKE_SOURCE_DIR}/a.comp -o a.spv VERBATIM)\n"
    project = Project(tmp_path / "project")
    project.commit(SOURCES | speed(10) | FILES | {"CMakeLists.txt": CMAKE + always})
    project.commit(speed(20))
    project.configure(f"-DVulkan_GLSLC_EXECUTABLE:FILEPATH={glslc}")
    source = open_source(Origin(repo=str(project.root)))
    assert [source.prepare(source.resolve(name), None).facts["glslc"] for name in ("b1", "b2")] == ["shaderc v1"] * 2
    assert calls(glslc) == 1
