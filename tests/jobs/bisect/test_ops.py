"""Bisecting with profiles and with the default suite, on a folder of releases that a script plays."""

import json
import shlex
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

from played_bench import AUTO_FA, played_bench, write_real_model, write_release
from tiny_project import Project
from vkwatch.cli.main import main
from vkwatch.data.bundle import read_bundle
from vkwatch.data.store.ingest import add_runs
from vkwatch.jobs.bisect.command import bisect_command
from vkwatch.jobs.changes.current import current_changes
from vkwatch.jobs.measure.measurer import Measurer

ARGUMENTS = ["bisect", "--bin", "releases", "--good", "b9001", "--test", "pp512", "--no-workarounds", "--json"]


def releases(*planted):
    for number, own in enumerate(planted, 9001):
        write_release(Path(f"releases/b{number}"), **own)


def test_an_op_that_explains_the_drop_is_bisected_and_the_report_says_where_the_time_went(vkwatch):
    releases(*[{}] * 3, *[{"glu": 350}] * 3)
    result = vkwatch(*ARGUMENTS, "--model", "slice:tiny").json
    assert (result["first_bad"], result["subject"]) == ("b9004", "GLU in pp512")
    assert (result["before"], result["after"], result["unit"]) == (100, 350, "us")
    assert "\nGGML_VK_PERF_LOGGER=1 llama-bench -m " in result["markdown"]
    _, *command = shlex.split(result["markdown"].partition("# Or, without that model's file\n")[2].splitlines()[0])
    ops = vkwatch(*command, "--bin", "releases", "--no-check-output", "--runs", 3, "--json").json["ops"]
    assert [(op["op"], op["a"], op["b"]) for op in ops if op["verdict"] == "slower"] == [("GLU", 100, 350)]
    assert result["time_went"][0].startswith("pp512 -20.0%: GLU +250.0% (+0.25 ms), other ops +0 µs, outside ops +0 µs")
    assert "projected for the whole tiny" in result["markdown"].partition("### Where the time went")[2]
    assert (result["ops"][0]["op"], result["ops"][0]["verdict"]) == ("GLU", "slower")


def test_an_op_whose_step_leaves_the_speed_alone_is_not_blamed(vkwatch):
    releases({}, {}, *[{"glu": 350, "outside": 50}] * 2, *[{"glu": 350}] * 2)
    result = vkwatch(*ARGUMENTS).json
    assert (result["first_bad"], result["subject"]) == ("b9005", "pp512")
    assert vkwatch(*ARGUMENTS, "--op", "glu").json["first_bad"] == "b9003"
    assert "Choose from GLU or MUL_MAT" in vkwatch(*ARGUMENTS, "--op", "ROPE", code=2).stderr


def test_a_fusion_that_slows_the_kernel_and_speeds_up_the_graph_is_not_blamed(vkwatch):
    apart, fused = {"more": {"ADD": 150}}, {"glu": 160, "more": {"ADD": 20}}
    releases(*[apart] * 3, *[fused] * 3, *[fused | {"glu": 460}] * 3)
    result = vkwatch(*ARGUMENTS).json
    assert (result["first_bad"], result["others"], result["subject"]) == ("b9007", [], "GLU in pp512")


def test_a_second_drop_outside_the_op_is_named_too(vkwatch):
    releases(*[{}] * 3, *[{"outside": 550}] * 3, *[{"outside": 550, "glu": 450}] * 3)
    result = vkwatch(*ARGUMENTS).json
    assert (result["first_bad"], result["others"], result["unit"]) == ("b9004", ["b9007"], "t/s")
    assert [(one["before"], one["after"]) for one in result["culprits"]] == [(512e3, 409.6e3), (409.6e3, 320e3)]


def test_a_merged_branch_is_searched_by_its_own_op_or_speed(vkwatch, tmp_path):
    project = Project(tmp_path / "project")
    good = project.commit({"bench": played_bench(more={"ADD": 300})})
    project.git("branch", "side")
    project.commit({"README": "later"})
    project.git("checkout", "side")
    fusion, loss = (played_bench(glu=glu, more={"ADD": 50}) for glu in (300, 700))
    side = [project.commit({"bench": f"{bench}# {n}"}) for n, bench in enumerate([fusion, fusion, loss, loss])]
    project.git("checkout", "master")
    project.git("merge", "--no-edit", "side")
    build = ["--repo", project.root, "--build-command", "install bench llama-bench", "--good", good]
    result = vkwatch("bisect", *build, *ARGUMENTS[5:]).json
    assert (result["first_bad"], result["others"]) == (side[2], [])


def test_an_op_that_has_another_name_about_its_step_gives_way_to_the_speed(vkwatch):
    releases({}, {}, {}, {"glu": 350}, {"glu": 350})
    for script in (Path(f"releases/b{number}/llama-bench") for number in (9002, 9003, 9004)):
        script.write_text(script.read_text().replace("GLU", "SWIGLU"))
    assert vkwatch(*ARGUMENTS).json["first_bad"] == "b9004"


def test_two_ends_that_always_fail_in_different_ways_are_an_error(vkwatch):
    releases(*({"glu": f'sys.exit("a.cpp:1: GGML_ASSERT({name}) failed")'} for name in ("old", "old", "new")))
    said = vkwatch(*ARGUMENTS, code=2).stderr
    assert "GGML_ASSERT(old)" in said and "GGML_ASSERT(new)" in said


@pytest.mark.parametrize(
    ("words", "message"), [(["-d"], "changes the test"), (["-ub", "--", "--ubatch-size", "512"], "is both the")]
)
def test_a_setting_whose_speeds_cannot_be_compared_says_so(vkwatch, words, message):
    releases({})
    ends = ["--bin", "releases/b9001", "--good", 64, "--bad", 512]
    assert message in vkwatch("bisect", *ends, "--test", "pp512", "--setting", *words, code=2).stderr


def test_a_build_with_no_logger_between_the_ends_is_bisected_by_its_speed(vkwatch):
    releases({}, *[{"logger": False}] * 2, {"logger": False, "glu": 350}, {"glu": 350})
    assert vkwatch(*ARGUMENTS).json["first_bad"] == "b9004"


@pytest.mark.parametrize(
    ("usage", "flags", "subject"),
    [
        ("", ["--", "-fa", "0,1"], "GLU in pp512 with -fa 1"),
        (AUTO_FA["usage"], [], "GLU in pp512 with -fa auto"),
        ("", [], "GLU in pp512"),  # llama-bench leaves it off, and llama-server does not
    ],
)
def test_a_loss_that_shows_only_with_flash_attention(vkwatch, usage, flags, subject):
    write_real_model("m.gguf")
    good = AUTO_FA | {"usage": usage}
    releases(*[good] * 2, *[good | {"glu": '(100 if fa == "0" else 350)'}] * 2)
    result = vkwatch(*ARGUMENTS[:-2], "--json", "--model", "m.gguf", *flags).json
    assert (result["first_bad"], result["subject"], result["workarounds"]) == ("b9003", subject, ["-fa 0"])
    assert result["time_went"][0].startswith("pp512 -20.0%: GLU +250.0%")


def test_an_ops_workarounds_are_judged_by_the_speed(vkwatch):
    cure, trap = "GGML_VK_DISABLE_FUSION", "GGML_VK_DISABLE_F16"
    outside = f'(2000 if "{trap}" in os.environ else 300)'
    glu = f'(100 if {{"{cure}", "{trap}"}} & set(os.environ) else 350)'
    releases(*[{"outside": outside}] * 2, {"glu": glu, "outside": outside})
    for folder in Path("releases").iterdir():
        (folder / "libggml-vulkan.so").write_text(f"{cure}\0{trap}")
    result = vkwatch(*ARGUMENTS[:-2], "--json").json
    assert (result["subject"], result["workarounds"]) == ("GLU in pp512", [f"{cure}=1"])
    assert "512,000 t/s" in result["markdown"].partition("### Workarounds")[2]


def test_a_smaller_batch_is_no_workaround_for_an_op_that_the_speed_hides(vkwatch):
    releases({}, {"glu": 350, "outside": 50})
    result = vkwatch(*ARGUMENTS[:-2], "--op", "GLU", "--json").json
    assert (result["first_bad"], result["workarounds"]) == ("b9002", [])
    assert "gone with" not in result["markdown"]


def test_a_build_with_no_logger_is_bisected_by_its_speed(vkwatch):
    releases({"logger": False}, {"logger": False}, {"glu": 350}, {"glu": 350})
    result = vkwatch(*ARGUMENTS).json
    assert (result["first_bad"], result["subject"], result["time_went"]) == ("b9003", "pp512", [])


@pytest.mark.parametrize(
    ("good", "bad", "chosen"),
    [({}, {"only_slices": True}, "slice:tiny"), ({"loads_slices": False}, {}, "random:tiny")],
)
def test_the_default_suite_is_surveyed_at_the_ends(monkeypatch, capsys, good, bad, chosen):
    models = ("random:tiny", "slice:tiny")  # in place of a real GPU's, which take gigabytes
    monkeypatch.setattr(Measurer, "suite", lambda _, workload, gpu: [replace(workload, model=one) for one in models])
    monkeypatch.setattr(sys, "argv", ["vkwatch", *ARGUMENTS])
    releases(good, good, *[{"glu": 350} | bad] * 2)
    with pytest.raises(SystemExit) as ended:
        main()
    result = json.loads(capsys.readouterr().out)
    assert (ended.value.code, result["first_bad"]) == (0, "b9003")
    assert f"The search ran on {chosen}, whose ends differ most clearly." in result["notes"]
    assert ("slice:tiny was left out. b9001 is too old to load tiny." in result["notes"]) == bool(good)


@pytest.mark.parametrize(
    ("change", "culprit", "most_builds"),
    [
        ({"vulkan/vulkan-shaders/glu_main.glsl": "new\n"}, 21, 4),
        ({"vulkan/ggml-vulkan.cpp": "static void ggml_vk_glu() {\n    slow();\n}\n"}, 21, 4),
        ({"vulkan/vulkan-shaders/glu_main.glsl": "new\n"}, 5, 10),
    ],
)
def test_commits_that_touch_the_op_come_first_but_never_decide(vkwatch, tmp_path, change, culprit, most_builds):
    project = Project(tmp_path / "project")
    commits = [project.commit({"bench": played_bench(), "vulkan/ggml-vulkan.cpp": "static void ggml_vk_glu() {\n}\n"})]
    for n in range(1, 32):
        files = {"bench": played_bench(glu=350 if n >= culprit else 100), "vulkan/vulkan-shaders/rope.comp": str(n)}
        commits.append(project.commit(files | (change if n == 21 else {})))
    build = ["--repo", project.root, "--build-command", "install bench llama-bench", "--good", commits[0]]
    result = vkwatch("bisect", *build, *ARGUMENTS[5:], "--op", "GLU").json
    assert result["first_bad"] == commits[culprit]
    assert result["builds"] <= most_builds


def test_a_check_runs_the_program_of_the_build_under_test(vkwatch, tmp_path):
    project, build = Project(tmp_path / "project"), "install bench llama-bench && install check test-backend-ops"
    files = [{"bench": played_bench(), "check": f"#!/bin/sh\nexit {int(n >= 2)} # {n}\n"} for n in range(4)]
    commits = list(map(project.commit, files))
    source = ["--repo", project.root, "--build-command", build, "--good", commits[0]]
    result = vkwatch("bisect", *source, *ARGUMENTS[5:], "--check", "test-backend-ops -o GLU").json
    assert (result["first_bad"], result["subject"]) == (commits[2], "failure (the check command failed)")


def test_a_case_of_test_backend_ops_is_bisected_by_the_command_that_a_change_offers(vkwatch, store):
    case = "ADD(type=f32,ne=[8,1])"
    for number, time in enumerate([3, 3, 3, 5, 5], 9001):
        (program := Path(f"releases/b{number}/test-backend-ops")).parent.mkdir(parents=True)
        lines = f"Backend 1/1: Vulkan0\n  Device description: GPU\n  {case}: 8 runs - {time} us/run - 1 kB/run - 1 GB/s"
        program.write_text(f"#!/bin/sh\necho '{lines}'\n")
        program.chmod(0o755)
    vkwatch("run", "--bin", "releases", "--rev", "b9001,b9002,b9005", "--op", "ADD", "--no-check-output")
    [change] = current_changes(store)

    _, *command = shlex.split(bisect_command(store, change))

    assert command == ["bisect", "--good", "b9002", "--bad", "b9005", "--bench", "ops", "--op", case]
    result = vkwatch(*command, "--bin", "releases", "--no-workarounds", "--json").json
    assert (result["first_bad"], result["before"], result["after"]) == ("b9004", 3, 5)


def test_the_change_that_a_shape_shows_in_ggml_offers_a_command_for_its_commits(store):
    with Path(__file__).with_name("lavapipe-swiglu.vkw").open("rb") as file:  # the runs of a real bisect
        add_runs(store, list(read_bundle(file)))
    changes = {change.kind: change for change in current_changes(store)}
    step = changes["regression"]

    command = shlex.split(bisect_command(store, step))

    ends = ["--good", step.start.commit, "--bad", step.end.commit]
    assert command == ["vkwatch", "bisect", *ends, "--bench", "ops", "--op", "SWIGLU 14336x512"]
    assert step.headline.startswith("SWIGLU 14336x512 ")
    assert changes["failure"].headline == "ggml does not build on llvmpipe"
