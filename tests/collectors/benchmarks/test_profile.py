"""`run --bench profile`, with a real llama-bench on lavapipe."""

import pytest

from played_bench import write_release


def test_a_profile_has_the_ops_of_the_measured_graph_and_no_speed(vkwatch, llama_bin):
    options = "--test", "tg2@d4", "--repetitions", "2", "--processes", "1"
    shown = vkwatch("run", "--bench", "profile", "--bin", llama_bin, *options).stdout
    rows = vkwatch("results", "--json").json
    assert {(row["benchmark"], row["test"], row["unit"]) for row in rows} == {("profile", "tg2 @ d4", "us")}
    assert all(row["value"] > 0 and len(row["samples"]) == 2 for row in rows)
    calls = {row["op"]: row["calls"] for row in rows}
    assert [count for op, count in calls.items() if "FLASH_ATTN_EXT" in op] == [3]  # one in each layer of one token
    assert any("MUL_MAT_ID_VEC q4_K" in op for op in calls)
    assert any("q6_K" in op for op in calls)
    assert not any(" n=4 k=256" in op and "n_expert" not in op for op in calls)  # that is the prefill
    assert all("per_layer_us" in row["extra"] for row in rows)
    assert "tiny Q4_K_M slice (random weights)" in shown
    assert "largest kernels" in shown


def test_a_layer_takes_what_the_slice_takes_beyond_a_cut_of_one_layer(vkwatch, tmp_path):
    """Real times are too noisy to assert on. Here the slice's three layers take 1,000 µs, and the cut takes 500."""
    write_release(tmp_path / "b1")
    vkwatch("run", "--bench", "profile", "--bin", "b1", "--model", "slice:tiny", "--test", "tg1", "--processes", "1")
    assert {row["extra"]["per_layer_us"] for row in vkwatch("results", "--json").json} == {250}


@pytest.fixture
def old_build(tmp_path):
    """A llama-bench with neither -fa nor -d, which does as $DOES says."""
    program = tmp_path / "old" / "llama-bench"
    program.parent.mkdir()
    program.write_text('#!/bin/sh\n[ "$1" = --help ] && { echo "-p --n-prompt -n -r"; exit; }\neval "$DOES"\n')
    program.chmod(0o755)
    return "--bin", program.parent, "--build", "b2400", "--model", "slice:tiny", "--processes", "1"


def test_a_slice_that_a_build_cannot_load_is_left_out_and_no_failure(vkwatch, old_build):
    does = "echo \"error loading model architecture: unknown model architecture: 'qwen3moe'\" >&2; exit 1"
    assert "b2400 is too old to load tiny" in vkwatch("run", *old_build, env={"DOES": does}, code=2).stderr
    assert vkwatch("results", "--json").json == []


def test_a_slice_does_without_the_flags_that_a_build_lacks(vkwatch, old_build):
    row = '[{"n_prompt": 512, "n_gen": 0, "avg_ts": 5, "model_type": "m"}]'
    does = f"case \"$*\" in *' -fa '*|*' -d '*) exit 1;; esac; echo '{row}'"
    assert "This build has no --flash-attn" in vkwatch("run", *old_build, env={"DOES": does}).stdout
