"""`--bench ops`. No package has test-backend-ops, so a script prints its lines, beside a real libggml."""

import json
import re
import shlex
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vkwatch.collectors.benchmarks.ops.cases import cases_of_model, shape_option
from vkwatch.collectors.benchmarks.ops.choice import Choice, escaped, parse_choice
from vkwatch.collectors.models.slices.catalog import MODELS
from vkwatch.data.errors import VkwatchError
from vkwatch.data.store.queries import load_runs

PROGRAM = r"""
import json, re, sys
from pathlib import Path

mode, options = sys.argv[1], dict(zip(sys.argv[2::2], sys.argv[3::2]))
if mode == "--help":
    sys.exit(print("Usage: [mode] [-o <op,..>] [-b <backend>] [-p <params regex>] [--test-file <path>]") or 1)
if "--test-file" in options:
    Path("cases.txt").write_text(Path(options["--test-file"]).read_text())
print("Backend 1/2: Vulkan0\n  Device description: Some GPU")
failed = False
for case, (time, cause) in json.loads(Path(__file__).with_name("cases.json").read_text()).items():
    name, parameters = case[:-1].split("(")
    if name in options.get("-o", name).split(",") and re.search(options.get("-p", ""), parameters):
        timing = f"   8192 runs - {time:8.2f} us/run - 24 kB/run - \033[1;34m   0.03 GB/s\033[0m"
        verdict = "\033[1;31mFAIL\033[0m" if cause else "\033[1;32mOK\033[0m"
        print(f"  {case}: {timing}" if mode == "perf" else f"{cause}  {case}: {verdict}")
        failed |= mode == "test" and bool(cause)
print("Backend 2/2: CPU\n  Skipping CPU backend")
sys.exit(failed)
"""
ONE, MANY, ADD = "MUL_MAT(type_a=q4_K,m=4096,n=1)", "MUL_MAT(type_a=q4_K,m=4096,n=128)", "ADD(type=f32,ne=[8,1])"
BRIEF = ("--processes", 1, "--no-confirm")


@pytest.fixture
def build(tmp_path, llama_bin):
    def make(name, cases):
        (folder := tmp_path / name / "bin").mkdir(parents=True)
        (folder.parent / "lib").symlink_to(llama_bin.parent / "lib")
        (folder.parent / "conda-meta").mkdir()
        (folder / "cases.json").write_text(json.dumps(cases))
        (folder / "test-backend-ops").write_text(f"#!{sys.executable}{PROGRAM}")
        (folder / "test-backend-ops").chmod(0o755)
        return folder

    return make


def test_cases_are_timed_and_a_filter_that_matches_nothing_is_an_error(vkwatch, store, build):
    folder = build("b100", {ONE: [50, ""], MANY: [900, ""], ADD: [3, ""]})
    assert "pass the checks" in vkwatch("run", "--bin", folder, "--op", "mul_mat Q4_K n=1", *BRIEF).stderr
    [run] = load_runs(store)
    assert [(m.subject.test, m.value, m.subject.backend) for m in run.measurements] == [(ONE, 50, "Vulkan")]
    assert "no case that matches MULMAT" in vkwatch("run", "--bin", folder, "--op", "MULMAT", *BRIEF, code=2).stderr


def test_a_faster_op_with_wrong_results_fails(vkwatch, build):
    guards = "[NONE] NaN at index 53 (Vulkan0=nan CPU=nan) "
    good = build("b100", {ONE: [50, guards], ADD: [3, ""]})
    bad = build("b101", {ONE: [25, guards + "[MUL_MAT] ERR = 0.5 > 0.0005 "], ADD: [3, ""]})
    printed = vkwatch("compare", good, bad, "--bench", "ops", "--runs", 1, "--exit-code", code=1).stdout
    assert re.findall(r"(b\d+)\S* failed.*: (.*)", printed) == [("b101", "wrong results from MUL_MAT")]


def test_a_shape_is_written_in_the_numbers_of_the_build(vkwatch, build, tmp_path):
    vkwatch("run", "--bin", build("b100", {"SWIGLU(ne=[14336,512])": [9, ""]}), "--op", "SWIGLU 14336 x 512", *BRIEF)
    source = "0 14336 512 1 1 0 0 0 0"
    assert (tmp_path / "cases.txt").read_text() == f"95 0 14336 512 1 1 1 2 2 {source} {source} -\n"


def test_the_report_on_a_shape_gives_a_comparison_that_runs_as_pasted(vkwatch, build):
    case = "SWIGLU(type=f32,ne=[14336,512,1,1],op_params=[0:2],sources=f32[14336,512,1,1],f32[14336,512,1,1])"
    for name, time in (("b9001", 38), ("b9002", 38), ("b9003", 52)):
        build(f"releases/{name}", {case: [time, ""]})
    options = ["--bin", "releases", "--good", "b9001", "--op", "SWIGLU 14336x512", "--no-workarounds", "--markdown"]
    report = vkwatch("bisect", *options).stdout
    _, *command = shlex.split(re.search(r"# Compare b9002 with b9003\n(.*)", report)[1])
    [row] = vkwatch(*command, "--bin", "releases", "--runs", 1, "--json").json["rows"]
    assert (row["a"]["value"], row["b"]["value"]) == (38, 52)
    assert "--test-file" not in report and "\nSWIGLU 14336x512, from " in report


@pytest.mark.parametrize(
    ("name", "sources", "option"),
    [
        ("SWIGLU", "f32[14336,512,1,1],f32[14336,512,1,1]", "SWIGLU 14336x512"),
        ("RMS_NORM", "f16[4096,1,1,1]", "RMS_NORM f16 4096x1"),
        ("ADD", "f32[768,1,512,1],f32[768,1,512,1]", "ADD 768x1x512"),
        ("MUL_MAT", "q4_K[14336,4096,1,1],f32[14336,1,1,1]", "MUL_MAT q4_K 4096x1x14336"),
        ("MUL_MAT", "f16[128,512,8,1],f32[128,512,32,1]", None),  # batched
        ("ADD", "f32[4096,512,1,1],f32[4096,1,1,1]", None),  # broadcast
        ("SILU", "f32[64,8,1,1]nb[4,512,4096,4096]", None),  # not contiguous
        ("ROPE", "f32[128,32,512,1],i32[512,1,1,1]", None),
        ("ADD", "", None),
    ],
)
def test_a_written_case_leads_back_to_its_shape(name, sources, option):
    assert shape_option(f"{name}(type=f32,ne=[1,1,1,1],op_params=[],sources={sources})") == option


def test_a_model_gives_its_shapes():
    shapes = {(case.name, case.result.shape) for case in cases_of_model(MODELS["llama-8b"](), [512])}
    assert {("SWIGLU", (14336, 512)), ("MUL_MAT", (128256, 1)), ("FLASH_ATTN_EXT", (128, 32, 512))} <= shapes


def test_a_whole_case_is_checked_in_any_size():
    assert parse_choice(ONE).takes(ONE) and not parse_choice(ONE).takes(MANY)
    assert parse_choice(ONE).in_any_size == Choice(("MUL_MAT",), ("type_a=q4_K",))


@pytest.mark.parametrize("text", ["", "14336x512", "ADD(ne=[1", "ADD 1x2 3x4"])
def test_an_unclear_filter_is_refused(text):
    with pytest.raises(VkwatchError, match="cannot be read"):
        parse_choice(text)


@given(st.text())
def test_any_text_matches_itself_once_escaped(text):
    assert re.fullmatch(escaped(text), text)


def crashing(folder, backend="Vulkan0"):
    """The build, made to stop after its cases as if there were more."""
    program = folder / "test-backend-ops"
    crash = 'sys.exit("a.cpp:1: GGML_ASSERT(fits) failed")\nprint("Backend 2/2'
    program.write_text(program.read_text().replace('print("Backend 2/2', crash).replace("Vulkan0", backend))
    return folder


def test_a_crash_belongs_to_the_backend_that_was_running(vkwatch, store, build):
    vkwatch("run", "--bin", crashing(build("b100", {ADD: [3, ""]}), "CUDA0"), "--op", "ADD", *BRIEF, code=2)
    [run] = load_runs(store)
    assert [(m.value, m.subject.backend, m.subject.device.name) for m in run.measurements] == [
        (3, "CUDA", "Some GPU"),
        (None, "CUDA", "Some GPU"),
    ]


def test_a_build_that_no_longer_crashes_runs_where_the_other_fails(vkwatch, build):
    broken, mended = crashing(build("b100", {ADD: [3, ""]})), build("b101", {ADD: [3, ""], ONE: [50, ""]})
    assert " runs where " in vkwatch("compare", broken, mended, "--bench", "ops", "--runs", 2).stdout


def test_wrong_results_are_not_laid_to_whichever_case_comes_first(vkwatch, build):
    for name, cause in (("b9001", ""), ("b9002", "[MUL_MAT] ERR = 0.5 > 0.0005 ")):
        vkwatch("run", "--bin", build(name, {ADD: [3, ""], ONE: [50, cause]}), "--bench", "ops", *BRIEF, code=None)
    [change] = vkwatch("changes", "--json").json
    assert change["headline"].startswith("test-backend-ops gives wrong output")
