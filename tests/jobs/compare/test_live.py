import subprocess

import pytest

from nights import Project, git
from played_bench import AUTO_FA, write_real_model, write_release
from vkwatch.data.store.queries import load_runs


def test_measuring_two_policies_and_a_side_that_crashes(vkwatch, tmp_path):
    (tmp_path / "vkwatch.toml").write_text("[policies.slow]\nSPEED = 50\n[policies.broken]\nCRASH = 1\n")
    command = ("--command", 'test -z "$CRASH" && echo ${SPEED:-100}', "--json")
    [row] = vkwatch("compare", "default", "slow", *command).json["rows"]
    assert (row["verdict"], row["ratio"], row["b"]["runs"]) == ("slower", pytest.approx(0.5), 3)
    [row] = vkwatch("compare", "policy=default", "policy=broken", *command).json["rows"]
    assert (row["verdict"], row["b"]["failed_runs"], row["a"]["value"]) == ("failed", 2, 100)


def test_measuring_two_commits(vkwatch, tmp_path):
    def git(*words):
        subprocess.run(["git", "-c", "user.name=t", "-c", "user.email=t@example.org", *words], check=True)

    git("init", "-q", "-b", "master")
    for speed in ("100", "130"):
        (tmp_path / "speed").write_text(speed)
        git("add", "speed")
        git("commit", "-qm", speed)
    [row] = vkwatch("compare", "HEAD~1", "HEAD", "--no-build", "--command", "cat speed", "--json").json["rows"]
    assert (row["verdict"], row["a"]["values"], row["b"]["values"]) == ("faster", [100] * 3, [130] * 3)


def test_folders_of_unknown_builds_go_by_their_names(vkwatch, tmp_path):
    for name, speed in (("old", 100), ("new one", 50)):
        (tmp_path / name).mkdir()
        (tmp_path / name / "llama-bench").write_text(f"#!/bin/sh\necho {speed}\n")
        (tmp_path / name / "llama-bench").chmod(0o755)
    assert "new one against old: 1 slower" in vkwatch("compare", "old", "new one", "--command", "llama-bench").stdout


def test_measuring_real_llama_bench_against_itself(vkwatch, store, llama_bin):
    options = ("--test", "tg4", "--repetitions", "1", "--runs", "2", "--json")
    [row] = vkwatch("compare", llama_bin, llama_bin, *options).json["rows"]
    assert (row["test"], row["a"]["runs"], row["b"]["runs"]) == ("tg4", 2, 2) and row["ratio"] > 0
    assert len(list(load_runs(store))) == 4


def test_a_pull_request_meets_its_merge_base_and_not_the_tip(vkwatch, tmp_path):
    upstream = Project(tmp_path / "upstream")
    git(tmp_path, "clone", "--quiet", upstream.path, "clone")
    upstream.commit(200)
    git(upstream.path, "switch", "--quiet", "--detach")
    git(upstream.path, "update-ref", "refs/pull/7/head", upstream.commit(260))
    git(upstream.path, "switch", "--quiet", "master")
    upstream.commit(400)
    options = ("--repo", tmp_path / "clone", "--no-build", "--command", "cat speed", "--markdown")
    comment = vkwatch("compare", "master", "pr=7", *options).stdout
    assert comment.startswith("### pr-7") and "against b2: 1 faster" in comment and "+30.0%" in comment


def test_flags_on_a_slice_with_its_profile(vkwatch, llama_bin):
    options = ("--bin", llama_bin, "--model", "slice:tiny", "--test", "tg2", "--repetitions", "1", "--runs", "1")
    found = vkwatch("compare", "flags=-fa 0", "flags=-fa 1", *options, "--no-check-output", "--json").json
    [row] = found["rows"]
    assert [row[side]["settings"].get("flash_attn") for side in "ab"] == [None, "1"] and row["projected"] > 0
    assert {"GLU", "outside ops"} <= {op["op"] for op in found["ops"]} and not found["left_out"]


def test_rows_that_moved_get_profiles(vkwatch, tmp_path):
    write_release(tmp_path / "b1")
    write_release(tmp_path / "b2", glu=350)
    options = ("--model", "random:tiny", "--test", "pp512", "--runs", "4", "--json", "--exit-code")
    found = vkwatch("compare", tmp_path / "b1", tmp_path / "b2", *options, code=1).json
    assert [row["verdict"] for row in found["rows"]] == ["slower"]
    assert [(op["op"], op["a"], op["b"]) for op in found["ops"] if op["verdict"] == "slower"] == [("GLU", 100, 350)]


def test_a_build_with_no_perf_logger_is_still_compared(vkwatch, tmp_path):
    write_release(tmp_path / "b1", logger=False)
    write_release(tmp_path / "b2")
    found = vkwatch(
        "compare", tmp_path / "b1", tmp_path / "b2", "--model", "slice:tiny", "--test", "pp512", "--json"
    ).json
    assert ([row["verdict"] for row in found["rows"]], found["ops"]) == (["same"], [])
    assert "printed no op times" in found["notes"][1]


def test_ops_under_two_batch_sizes_are_compared_for_the_same_tokens(vkwatch, tmp_path):
    write_release(tmp_path / "b1")  # its ops take as long in all, however many graphs they are spread over
    options = ("--bin", tmp_path / "b1", "--model", "slice:tiny", "--test", "pp512", "--exit-code", "--json")
    found = vkwatch("compare", "flags=-ub 128", "flags=-ub 512", *options).json
    assert [(op["a"], op["b"]) for op in found["ops"]] == [(700, 700), (300, 300)]
    assert [row["projected"] for row in found["rows"]] == [pytest.approx(1)]


def test_no_flags_stands_for_automatic_flash_attention_where_that_is_the_default(vkwatch, tmp_path):
    write_release(tmp_path / "b1", outside='(1300 if fa == "0" else 300)', **AUTO_FA)
    write_real_model("m.gguf")
    options = ("--bin", tmp_path / "b1", "--model", "m.gguf", "--test", "pp512", "--json")
    assert [row["ratio"] for row in vkwatch("compare", "flags=", "flags=-fa 0", *options).json["rows"]] == [0.5]
