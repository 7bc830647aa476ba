import sys
from pathlib import Path

import pytest

from played_bench import AUTO_FA, write_perplexity, write_real_model, write_release

# Its speed is the product of the factors whose variables or flags are given. A factor of 0 crashes.
SCRIPT = """\
#!{python} -IS
import json, os, random, sys
words = " ".join([*sys.argv, *os.environ, ""])
if "--help" in words:
    sys.exit(print("-m -p --n-prompt -n -r -fa -ub -b"))
speed = {speed} * random.lognormvariate(0, float(os.environ.get("NOISE", 0)))
for text, factor in {factors}.items():
    speed *= factor if f" {{text}} " in words else 1
if not speed:
    sys.exit("a.cpp:1: GGML_ASSERT(fits) failed")
flag = lambda name: int(sys.argv[sys.argv.index(name) + 1])
row = dict(model_type="llama", backends="Vulkan", gpu_info="Test GPU", flash_attn=flag("-fa"), n_ubatch=flag("-ub"))
tests = [dict(n_prompt=flag("-p"), n_gen=0), dict(n_prompt=0, n_gen=flag("-n"))]
print(json.dumps([dict(row, **test, avg_ts=speed) for test in tests if any(test.values())]))
"""
FUSION, MMVQ, ASYNC = "GGML_VK_DISABLE_FUSION", "GGML_VK_DISABLE_MMVQ", "GGML_VK_DISABLE_ASYNC"


def build(name, factors, speed=100):
    (folder := Path(name)).mkdir(parents=True)
    (folder / "llama-bench").write_text(SCRIPT.format(python=sys.executable, factors=factors, speed=speed))
    (folder / "llama-bench").chmod(0o755)
    (folder / "libggml-vulkan.so").write_text("\0".join([FUSION, MMVQ, ASYNC, "GGML_VK_PERF_LOGGER"]))
    return folder


def test_it_undoes_the_shells_switch_finds_a_better_one_and_stores_only_what_led(vkwatch):
    folder = build("b9001", {FUSION: 0.5, MMVQ: 1.2, ASYNC: 0, "-ub 16": 0.8})
    text = vkwatch("tune", "--bin", folder, "--", "-ub", "16", env={FUSION: "0"}).stdout
    assert text.startswith("+200.0% (")
    assert f"  {MMVQ}=1 llama-server -m MODEL.gguf -ub 512\n" in text
    assert f"Unset {FUSION} first" in text and "fails: a.cpp: GGML_ASSERT(fits)" in text
    assert not any(row["failure"] for row in vkwatch("results", "--json").json)
    assert [change["variables"] for change in vkwatch("changes", "--json").json] == [{MMVQ: "1"}]


def test_the_defaults_can_be_best(vkwatch):
    found = vkwatch("tune", "--bin", build("b9001", {FUSION: 0.9}), "--json").json
    assert (found["winner"], found["untried"]) == (None, [])
    assert found["headline"].startswith("The defaults are best for pp64 and tg16")


def test_noisy_runs_do_not_show_that_the_defaults_are_best(vkwatch):
    text = vkwatch("tune", "--bin", build("b9001", {}), env={"NOISE": "1"}).stdout
    assert "are best" not in text and "which can hide a gain" in text


def test_a_winner_must_pass_the_check_and_the_other_tests(vkwatch):
    folder = build("b9001", {FUSION: 2, MMVQ: 1.5})
    found = vkwatch("tune", "--bin", folder, "--check", f'test -z "${FUSION}"', "--test", "tg16", "--json").json
    assert (found["winner"]["variables"], round(found["ratio"], 2)) == ({MMVQ: "1"}, 1.5)
    assert [row["test"] for row in found["rows"]] == ["pp64", "tg16"]


def test_a_start_that_crashes_is_told_what_works(vkwatch):
    found = vkwatch("tune", "--bin", build("b9001", {"-fa 1": 0}), "--json").json
    assert (found["winner"]["line"], found["ratio"]) == ("llama-server -m MODEL.gguf -fa off", None)
    assert found["headline"] == "It fails with the defaults (a.cpp: GGML_ASSERT(fits)), and works with -fa 0."


def test_a_budget_that_ends_says_what_was_not_tried(vkwatch):
    found = vkwatch("tune", "--bin", build("b9001", {}), "--budget", "0s", "--json").json
    assert "before anything was tried" in found["headline"]
    assert found["untried"] == ["-fa 0", *(f"{name}=1" for name in (ASYNC, FUSION, MMVQ))]


@pytest.mark.parametrize(("options", "env"), [([], {FUSION: "0"}), (["--policy", f"{FUSION}=yes"], {})])
def test_a_switch_is_on_whatever_it_is_set_to(vkwatch, options, env):
    process = vkwatch("tune", "--bin", build("b9001", {}), *options, "--dry-run", "--json", env=env)
    assert [one["name"] for one in process.json if FUSION in one["name"]] == [f"no {FUSION}"]
    assert (f"{FUSION}=0, which turns it on" in process.stderr) == bool(env)


def test_a_dry_run_lists_what_a_real_build_knows(vkwatch, llama_bin, store):
    listed = vkwatch("tune", "--bin", llama_bin, "--dry-run", "--json").json
    assert {"name": f"{FUSION}=1", "variables": {FUSION: "1"}, "flags": []} in listed
    assert {"name": "-fa 0", "variables": {}, "flags": ["-fa", "0"]} in listed
    assert not any("LOGGER" in each["name"] or "DOT2" in each["name"] for each in listed)
    assert not store.path.exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--policy", f"{FUSION}=0"], "whenever it is set"),
        (["--policy", "GGML_VK_SOMETHING_NEW=off"], "whenever it is set"),
        (["--", "-ub", "64,128"], "one value of n_ubatch"),
        (["--", "-ub", "many"], "takes a number"),
    ],
)
def test_a_start_that_would_mislead_is_refused(vkwatch, words, message):
    assert message in vkwatch("tune", "--bin", build("b9001", {}), *words, code=2).stderr


def test_a_change_and_its_bisection_get_a_workaround_and_a_hint(vkwatch):
    build("releases/b9001", {MMVQ: 2})
    build("releases/b9002", {MMVQ: 2, FUSION: 2}, speed=50)
    vkwatch("run", "--bin", "releases", "--rev", "b9001,b9002", "--test", "tg16")
    [change] = vkwatch("changes", "--json").json

    text = vkwatch("tune", "--change", change["id"]).stdout
    assert text.startswith(f"Workaround: {FUSION}=1 or {MMVQ}=1. It is gone with {FUSION}=1:")
    [change] = vkwatch("changes", "--kind", "regression", "--json").json
    assert (sorted(change["workarounds"]), change["gone_with"]) == ([f"{FUSION}=1", f"{MMVQ}=1"], [f"{FUSION}=1"])

    found = vkwatch("bisect", change["id"], "--json").json
    assert found["workarounds"] == [f"{FUSION}=1", f"{MMVQ}=1"]
    assert f"It is gone with {FUSION}=1" in found["markdown"]


def regression_between_releases(vkwatch, good, bad, *options):
    for name, planted in (("b9001", good), ("b9002", bad)):
        write_release(folder := Path("releases", name), **planted)
        (folder / "libggml-vulkan.so").write_text("\0".join([FUSION, MMVQ]))
    vkwatch("run", "--bin", "releases", "--rev", "b9001,b9002", "--test", "pp512", *options)
    return vkwatch("changes", "--kind", "regression", "--json").json


def working(vkwatch, change, *options):
    return [one["name"] for one in vkwatch("tune", "--change", change["id"], *options, "--json").json if one["works"]]


def test_a_switch_that_is_quick_because_it_is_wrong_is_no_workaround(vkwatch):
    bad = {"outside": f'(300 if {{"{FUSION}", "{MMVQ}"}} & set(os.environ) else 600)'}
    [change] = regression_between_releases(vkwatch, {}, bad)
    write_perplexity(Path("releases/b9002"), wrong=f'"{MMVQ}" in os.environ')
    assert working(vkwatch, change) == [f"{FUSION}=1"]
    assert vkwatch("changes", "--kind", "regression", "--json").json[0]["workarounds"] == [f"{FUSION}=1"]
    assert working(vkwatch, change, "--no-check-output") == [f"{FUSION}=1", f"{MMVQ}=1"]


def test_a_switch_that_cures_an_op_and_slows_the_graph_is_no_workaround(vkwatch):
    glu = f'(100 if {{"{FUSION}", "{MMVQ}"}} & set(os.environ) else 350)'
    bad = {"glu": glu, "more": f'({{"ADD": 2000}} if "{MMVQ}" in os.environ else {{}})'}
    [change] = regression_between_releases(vkwatch, {}, bad, "--bench", "profile")
    assert working(vkwatch, change) == [f"{FUSION}=1"]


def test_a_change_under_automatic_flash_attention_is_worked_around_there(vkwatch):
    write_real_model("m.gguf")
    bad = AUTO_FA | {"outside": f'(300 if fa == "0" or "{FUSION}" in os.environ else 600)'}
    [change] = regression_between_releases(vkwatch, AUTO_FA, bad, "--model", "m.gguf")
    assert working(vkwatch, change) == ["-fa 0", f"{FUSION}=1"]


def test_one_crash_does_not_condemn_the_defaults(vkwatch):
    folder = build("b9001", {"-fa 0": 0.7})
    script = folder / "llama-bench"
    script.write_text(script.read_text().replace("if not speed:", 'if not os.system("mkdir crashed 2>/dev/null"):'))
    found = vkwatch("tune", "--bin", folder, "--json").json
    assert found["headline"].startswith("The defaults are best")
    assert any("of the runs failed (a.cpp: GGML_ASSERT(fits))" in note for note in found["notes"])
