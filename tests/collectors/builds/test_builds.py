import json
import os
import time
from contextlib import suppress
from pathlib import Path

import pytest

from processes import ends
from tiny_project import CMAKE, SOURCES, Project, speed
from vkwatch.collectors.benchmarks.environment import process_environment
from vkwatch.collectors.builds import open_source
from vkwatch.collectors.builds.source import Origin
from vkwatch.collectors.builds.tools import prepare_tools
from vkwatch.collectors.machine.process import run_process
from vkwatch.data.errors import VkwatchError
from vkwatch.data.model.runs import Policy


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("CCACHE_DIR", str(tmp_path / "ccache"))
    project = Project(tmp_path / "project")
    project.commit(SOURCES | speed(10))
    project.commit(speed(20))
    return project


def source_of(project, **origin):
    return open_source(Origin(repo=str(project.root), **origin))


def output(source, revision, command=None):
    revision = source.resolve(revision) if isinstance(revision, str) else revision
    binaries = source.prepare(revision, None if command else "bench")
    assert binaries.failure is None, binaries.failure.log
    env = process_environment(os.environ, binaries, Policy(), (), None)
    finished = run_process(command or [binaries.folder / "bench"], env=env, cwd=binaries.checkout)
    assert finished.ok, finished.log
    return int(finished.stdout)


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_commits_build_as_the_checkout_is_configured_and_keep_their_own_libraries(project, generator):
    # An RPATH, unlike a RUNPATH, comes before LD_LIBRARY_PATH.
    project.configure("-G", generator, "-DFACTOR=3", "-DCMAKE_EXE_LINKER_FLAGS=-Wl,--disable-new-dtags")
    project.write(speed(99))
    before, source = project.state(), source_of(project)
    assert not source.is_cached(source.resolve("b1"), "bench")
    assert [output(source, name) for name in ("b1", "b2", "b1")] == [30, 60, 30]
    assert source_of(project).is_cached(source.resolve("b1"), "bench")
    facts = source.prepare(source.resolve("b1"), "bench").facts
    assert "FACTOR=3" in facts["build options"]
    assert source.prepare(source.resolve("b2"), "bench").facts == facts
    assert facts["compiler"] == project.run("cc", "--version").splitlines()[0]
    assert project.state() == before

    inputs = source.inputs(source.resolve("b2"), "bench")
    for path in ("lib/speed.c", "include/extra.h", "lib/new.c", "CMakeLists.txt", "moved/away.c"):
        assert inputs.include_any([path]), path
    assert not inputs.include_any(["README.md", "other/other.c", ".gitignore"])

    project.configure("-DFACTOR=4")
    assert not source_of(project).is_cached(source.resolve("b1"), "bench")


def test_a_tree_that_a_killed_job_left_lends_no_library_to_another_commit(project):
    project.configure("-DCMAKE_EXE_LINKER_FLAGS=-Wl,--disable-new-dtags")
    source = source_of(project)
    assert [output(source, name) for name in ("b1", "b2")] == [10, 20]
    [idle] = Path(os.environ["VKWATCH_CACHE"]).glob("builds/*/idle")
    idle.rename(tree := idle.with_name("tree"))
    project.run("cmake", "--build", tree / "build", "--target", "bench")
    assert output(source, "b1") == 10


@pytest.mark.parametrize(
    ("cores", "gib", "settings", "inherited", "jobs"),
    [(8, 32, "", "", 8), (16, 6, "", "", 6), (2, 0, "", "", 1), (32, 128, "jobs = 10", "", 10), (8, 32, "", "3", 3)],
)
def test_a_builds_jobs_fit_the_machine(project, tmp_path, monkeypatch, cores, gib, settings, inherited, jobs):
    monkeypatch.setattr("vkwatch.collectors.builds.recipes.usable_cores", lambda: cores)
    monkeypatch.setattr("vkwatch.collectors.builds.recipes.usable_memory_bytes", lambda: gib * 2**30)
    monkeypatch.setenv("CMAKE_BUILD_PARALLEL_LEVEL", inherited)
    if not inherited:
        monkeypatch.delenv("CMAKE_BUILD_PARALLEL_LEVEL")
    Path("vkwatch.toml").write_text(f"[build]\n{settings}\n")
    source = source_of(project, build_command="echo $CMAKE_BUILD_PARALLEL_LEVEL > jobs")
    assert output(source, "b1", "cat jobs") == jobs


@pytest.mark.parametrize(
    ("cores", "gib", "settings", "at_once"),
    [
        (16, 128, "", 3),
        (16, 16, "", 2),
        (8, 64, "", 1),
        (16, 128, "jobs = 4", 1),
        (2, 4, "at_once = 2", 2),
        (16, 128, 'command = "make"', 1),
        (16, 128, 'command = "make"\nat_once = 2', 2),
    ],
)
def test_builds_side_by_side_fit_the_machine(project, monkeypatch, cores, gib, settings, at_once):
    monkeypatch.setattr("vkwatch.collectors.builds.recipes.usable_cores", lambda: cores)
    monkeypatch.setattr("vkwatch.collectors.builds.recipes.usable_memory_bytes", lambda: gib * 2**30)
    Path("vkwatch.toml").write_text(f"[build]\n{settings}\n")
    if "command" not in settings:
        project.configure()
    assert source_of(project).recipe.at_once == at_once


def test_commits_built_ahead_are_ready_when_the_block_ends_and_keep_their_own_libraries(project):
    project.commit(speed("oops"))
    project.commit(speed(40))
    project.commit(speed(50))
    project.configure("-DCMAKE_EXE_LINKER_FLAGS=-Wl,--disable-new-dtags")
    Path("vkwatch.toml").write_text("[build]\nat_once = 4\n")
    source = source_of(project)
    one, two, broken, four, five = map(source.resolve, ("b1", "b2", "b3", "b4", "b5"))
    with source.preparing_ahead([two, broken, four, five], "bench") as ready:
        source.prepare(one, "bench")
    assert ready == [two, four]
    assert not source.is_cached(five, "bench")
    assert [output(source, revision) for revision in (one, two, four)] == [10, 20, 40]
    assert source.inputs(two, "bench") == source.inputs(one, "bench")
    assert source.prepare(two, "bench").facts == source.prepare(one, "bench").facts
    assert source.prepare(broken, "bench").failure.signature.startswith("speed.c: error:")


def test_an_interruption_ends_the_builds_ahead(project, tmp_path):
    Path("vkwatch.toml").write_text(f'[build]\nat_once = 2\ncommand = "echo $$ > {tmp_path}/pid; sleep 600"\n')
    (pid := tmp_path / "pid").touch()
    source = source_of(project)
    with suppress(KeyboardInterrupt), source.preparing_ahead([source.resolve("b1")], "bench"):
        for _ in range(600):
            time.sleep(0 if pid.read_text() else 0.1)
        raise KeyboardInterrupt
    assert ends(int(pid.read_text()))


def test_unusual_options_are_those_that_differ_for_the_commit_in_question(project):
    project.commit({"CMakeLists.txt": CMAKE + 'option(OLD "" OFF)\n'})
    project.commit({"CMakeLists.txt": CMAKE + 'option(OLD "" ON)\noption(NEW "" ON)\n'})
    project.configure("-DFACTOR=3", "-DBUILD_SHARED_LIBS=ON")
    source = source_of(project)
    assert [source.unusual_options(source.resolve(name)) for name in ("b2", "b3", "b4")] == [
        "BUILD_SHARED_LIBS=ON FACTOR=3",
        "BUILD_SHARED_LIBS=ON FACTOR=3 OLD=ON",
        "BUILD_SHARED_LIBS=ON FACTOR=3",
    ]


@pytest.mark.parametrize("need", ["find_package(Absent REQUIRED)", "add_subdirectory(absent)"])
def test_unusual_options_are_found_where_the_defaults_cannot_be_configured(project, need):
    project.commit({"CMakeLists.txt": CMAKE + f'option(KEPT "" ON)\noption(CURL "" ON)\nif(CURL)\n{need}\nendif()\n'})
    project.configure("-DCURL=OFF")
    source = source_of(project)
    assert source.unusual_options(source.resolve("HEAD")) == "CURL=OFF"


def test_commits_that_add_or_remove_a_text(project, tmp_path):
    adding = project.commit({"app/knob.c": 'getenv("-KNOB (x)");\n'})
    project.commit({"README.md": "-KNOB (x)\n"})
    project.commit({"app/knob.c": 'getenv("-KNOB (x)"); // still\n'})
    removing = project.commit({"app/knob.c": "\n"})
    source = source_of(project)
    assert source.mentioning("-KNOB (x)", source.resolve("b1"), source.resolve("HEAD")) == {adding, removing}
    assert source.mentioning("-KNOB (x)", source.resolve(adding), source.resolve("HEAD~1")) == set()

    project.git("config", "uploadpack.allowFilter", "true")
    partial = Project(tmp_path / "partial", project, "--filter=blob:none")
    before, source = partial.state(), source_of(partial)
    assert source.mentioning("-KNOB (x)", source.resolve("b1"), source.resolve("HEAD")) == set()
    assert partial.state() == before, "nothing is downloaded"


def test_uncommitted_work_and_patches_are_variants(project, tmp_path):
    project.configure()
    project.write(speed(50) | {"lib/extra.h": "#define EXTRA 7\n"})
    (tmp_path / "faster.diff").write_text(project.git("diff") + "\n")
    before, source = project.state(), source_of(project)
    work, patched = (
        source.resolve("WORKTREE"),
        source.variants.patched(source.resolve("HEAD"), tmp_path / "faster.diff"),
    )
    assert [output(source, revision) for revision in (work, patched, "HEAD")] == [57, 50, 20]
    assert (work.build.label[:9], patched.build.label[:7], work.build.number) == ("worktree-", "faster-", 2)
    assert source_of(project).resolve("WORKTREE") == work
    assert project.state() == before
    (tmp_path / "saved.diff").write_text(project.git("diff"), encoding="utf-16", newline="\r\n")
    assert source.variants.patched(source.resolve("HEAD"), tmp_path / "saved.diff") == patched
    project.write(speed(51))
    assert source.resolve("WORKTREE").build.label != work.build.label
    with pytest.raises(VkwatchError, match="does not apply to b1"):
        source.variants.patched(source.resolve("b1"), tmp_path / "faster.diff")


def test_a_commit_that_does_not_compile_is_a_failure_and_the_next_still_builds(project):
    project.commit(speed("oops"))
    project.commit(speed(40))
    project.configure()
    source = source_of(project)
    assert output(source, "b2") == 20
    failure = source.prepare(source.resolve("b3"), "bench").failure
    assert failure.kind == "build"
    assert failure.signature.startswith("speed.c: error:")
    assert output(source, "b4") == 40


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_a_failed_build_does_not_wait_for_its_other_jobs_and_leaves_nothing_half_made(project, tmp_path, generator):
    slow = """
add_custom_command(OUTPUT made.c COMMAND sh ${CMAKE_SOURCE_DIR}/slow.sh DEPENDS slow.sh)
add_library(made made.c)
target_link_libraries(bench made)
"""
    script = f"""echo 'int made(void) {{' > made.c
[ -e {tmp_path}/began ] || {{ touch {tmp_path}/began; sleep 40; touch {tmp_path}/waited; }}
echo 'return 0; }}' >> made.c
"""
    project.commit(speed("oops") | {"CMakeLists.txt": CMAKE + slow, "slow.sh": script})
    project.commit(speed(40))
    project.configure("-G", generator)
    Path("vkwatch.toml").write_text("[build]\njobs = 4\n")
    source = source_of(project)
    assert source.prepare(source.resolve("b3"), "bench").failure.signature.startswith("speed.c: error:")
    assert [(tmp_path / name).exists() for name in ("began", "waited")] == [True, False]
    assert output(source, "b4") == 40


def test_builds_are_incremental_and_go_through_ccache(project, tmp_path, monkeypatch):
    project.configure()
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools/ccache").write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/compiled\nexec "$@"\n')
    (tmp_path / "tools/ccache").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/tools:{os.environ['PATH']}")
    source = source_of(project)
    assert [output(source, name) for name in ("b1", "b2")] == [10, 20]
    compiled = [line.rpartition("/")[2] for line in (tmp_path / "compiled").read_text().splitlines()]
    assert [compiled.count(name) for name in ("speed.c", "main.c", "other.c")] == [2, 1, 0]


def test_a_preset_sees_a_default_that_a_commit_changes(project):
    project.write({"CMakeUserPresets.json": json.dumps({"version": 3, "configurePresets": [{"name": "mine"}]})})
    project.commit({"CMakeLists.txt": CMAKE.replace("FACTOR 1", "FACTOR 2")})
    source = source_of(project, preset="mine")
    assert [output(source, name) for name in ("b2", "b3")] == [20, 40]
    before, after = (source.prepare(source.resolve(name), "bench").facts for name in ("b2", "b3"))
    assert before == after, "a commit's own default is no change of environment"
    assert before["build options"].startswith("preset=mine")


def test_a_shallow_sparse_clone_builds(project, tmp_path):
    project.commit(speed(30) | {"models/large": "weights"})
    clone = Project(tmp_path / "clone", project, "--depth=2")
    clone.git("sparse-checkout", "set", "--no-cone", "/*", "!/models/")
    clone.configure()
    source = source_of(clone)
    assert [output(source, name, "test ! -e models && build/bin/bench") for name in ("HEAD~1", "WORKTREE")] == [20, 30]
    assert source.resolve("WORKTREE").paths == ()


def test_a_command_returns_to_a_built_commit_without_building(project, tmp_path):
    log = tmp_path / "builds.log"
    source = source_of(project, build_command=f"cc -DFACTOR=1 -Iinclude app/main.c lib/speed.c -o out && echo >> {log}")
    assert [output(source, name, "./out") for name in ("b1", "b2", "b1", "b2", "b2")] == [10, 20, 10, 20, 20]
    assert log.read_text() == "\n\n"


def test_the_cache_stays_under_its_cap(project):
    Path("vkwatch.toml").write_text('[build]\ncache_size = "1KiB"\n')
    source = source_of(project, build_command="cc -DFACTOR=1 -Iinclude app/main.c lib/speed.c -o bench")
    assert [output(source, name) for name in ("b1", "b2")] == [10, 20]
    assert [source.is_cached(source.resolve(name), "bench") for name in ("b1", "b2")] == [False, True]


def test_a_plain_repository_is_only_checked_out_with_its_submodules(tmp_path):
    inner, outer = Project(tmp_path / "inner"), Project(tmp_path / "outer")
    inner.commit({"value.py": "VALUE = 1\n"})
    outer.git("-c", "protocol.file.allow=always", "submodule", "add", str(inner.root), "inner")
    outer.git("commit", "-m", "first")
    inner.root = outer.root / "inner"
    inner.commit({"value.py": "VALUE = 2\n"})
    outer.git("commit", "-am", "second")
    source, command = source_of(outer), "python -c 'from inner.value import VALUE; print(VALUE)'"
    assert [output(source, name, command) for name in ("b1", "b2", "b1")] == [1, 2, 1]
    with pytest.raises(VkwatchError, match="no CMake cache"):
        source.prepare(source.resolve("HEAD"), "bench")


def test_run_builds_and_measures_a_range(project, vkwatch):
    project.commit(speed("oops"))
    project.commit(speed(40))
    project.configure()
    arguments = ("--repo", project.root, "--last", 4, "--command", "build/bin/bench", "--processes", 1, "--no-confirm")
    results = vkwatch("run", *arguments, "--json", code=2).json
    found = [(row["build_number"], row["value"], row["failure"]) for row in results]
    assert found == [(1, 10, None), (2, 20, None), (3, None, "build"), (4, 40, None)]


def test_a_pull_request_is_fetched_with_its_merge_base_and_leaves_the_checkout_alone(project, tmp_path):
    clone = Project(tmp_path / "clone", project)
    base = project.commit(speed(30))  # which the clone has not seen
    project.git("checkout", "--detach")
    head = project.commit(speed(35))
    project.git("update-ref", "refs/pull/7/head", head)
    project.git("checkout", "master")
    project.commit(speed(40))
    clone.configure()
    before, source = clone.state(), source_of(clone)

    old, new = source.pull_request(7)

    assert (old.key, old.build.name, new.key, new.build.pull_request) == (base, "b3", head, 7)
    assert source.resolve("pr=7").build.label == "pr-7"
    assert [output(source, revision) for revision in (old, new)] == [30, 35]
    assert clone.state() == before
    with pytest.raises(VkwatchError, match="origin has no refs/pull/8/head"):
        source.resolve("pr=8")


def test_options_reach_a_commit_under_the_names_that_it_has(project):
    def cmake(prefix, programs):
        options = f'option({prefix}_VULKAN "" OFF)\noption(LLAMA_BUILD_{programs} "" ON)\n'
        factor = f"if({prefix}_VULKAN AND LLAMA_BUILD_{programs})\nset(FACTOR 2)\nendif()\nadd_library"
        return {"CMakeLists.txt": CMAKE.replace("add_library", options + factor)}

    old, new = project.commit(cmake("LLAMA", "EXAMPLES")), project.commit(cmake("GGML", "TOOLS"))
    project.configure("-DGGML_VULKAN=ON", "-DLLAMA_BUILD_EXAMPLES=OFF")
    assert [output(source_of(project), commit) for commit in (old, new)] == [40, 40]


def test_a_build_does_not_load_the_installed_backends(project):
    """ggml compiles this folder in, and searches it first."""
    project.commit({"CMakeLists.txt": CMAKE + 'if(GGML_BACKEND_DIR)\nmessage(FATAL_ERROR "installed")\nendif()\n'})
    project.git("checkout", "HEAD^")
    project.configure("-DGGML_BACKEND_DIR=/usr/lib/ggml")
    assert output(source_of(project), "master") == 20


def test_trees_share_what_ccache_has_compiled(project, tmp_path):
    for one in (project, Project(tmp_path / "clone", project)):
        one.configure()
        output(source_of(one), "b2")
    counters = dict(line.split("\t") for line in project.run("ccache", "--print-stats").splitlines())
    assert int(counters["direct_cache_hit"]) + int(counters["preprocessed_cache_hit"]) >= 2  # speed.c and main.c


def test_a_folder_with_only_the_llama_program_is_a_release(tmp_path):
    for folder, number in (("old", 9300), ("new", 9400)):
        (program := tmp_path / f"releases/{folder}/llama").parent.mkdir(parents=True)
        program.write_text(f'#!/bin/sh\n[ "$1" = version ] && echo "version: {number} (abcdef{number})"\n')
        program.chmod(0o755)
    source = open_source(Origin(bin=str(tmp_path / "releases")))
    assert [revision.build.name for revision in source.select([])] == ["b9300", "b9400"]
    with pytest.raises(VkwatchError, match="b9400 has no test-backend-ops"):
        prepare_tools(source, source.resolve("latest"), "test-backend-ops -o GLU")


def test_the_tools_that_a_command_names_are_the_revisions_own(project):
    tool = "add_executable(test-backend-ops app/main.c)\ntarget_link_libraries(test-backend-ops speed)\n"
    old, _ = project.commit({"CMakeLists.txt": CMAKE + tool}), project.commit(speed(30))
    project.configure()
    source = source_of(project)
    [binaries] = prepare_tools(source, source.resolve(old), "test-backend-ops -o GLU && /opt/llama-cli llama-cli.log")
    env = process_environment(os.environ, binaries, Policy(), (), None)
    assert run_process("test-backend-ops", env=env).stdout == "20\n"


def test_builds_go_where_the_system_keeps_paths_short(project, tmp_path, monkeypatch):
    monkeypatch.setattr("vkwatch.collectors.builds.cache.build_folder", lambda cache: tmp_path / "short")
    source = source_of(project, build_command="true")
    assert source.prepare(source.resolve("b1"), None).checkout.is_relative_to(tmp_path / "short")


def test_a_long_build_shows_its_progress(project, monkeypatch, caplog):
    monkeypatch.setattr("vkwatch.collectors.machine.process.PROGRESS_SECONDS", 0)
    source = source_of(project, build_command="echo '[12/300] Compiling shaders'; sleep 1.5")
    source.prepare(source.resolve("b1"), None)
    assert "[12/300] Compiling shaders" in caplog.text
