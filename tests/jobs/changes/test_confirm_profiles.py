"""Confirming and profiles. llama-bench is a script that prints the perf logger with times that the test sets."""

from collections import Counter

import pytest

from vkwatch.data.store.queries import load_runs
from vkwatch.jobs.changes.current import current_changes

PROGRAM = """#!/bin/sh
[ "$1" = --help ] && {{ echo "-p --n-prompt -n --n-gen -r -fa --flash-attn -d --n-depth --progress"; exit; }}
glu=$({glu})
if [ -n "$GGML_VK_PERF_LOGGER" ] && {has_logger}; then cat >&2 <<END
llama-bench: benchmark 1/1: starting
llama-bench: benchmark 1/1: prompt run 1/1
Vulkan Timings:
MUL_MAT q4_K m=14336 n=512 k=4096: 4 x 1000 us
GLU: 4 x $glu us
ROPE: 8 x $((glu / 2)) us
END
fi
echo '{{"n_prompt": 512, "n_gen": 0, "model_type": "m", "avg_ts": '$((512000000 / (4100 + 8 * glu)))'}}'
"""


@pytest.fixture
def night(vkwatch, tmp_path):
    def run(number, glu, *options, has_logger="true"):
        program = tmp_path / f"b{number}" / "llama-bench"
        program.parent.mkdir()
        program.write_text(PROGRAM.format(glu=glu, has_logger=has_logger))
        program.chmod(0o755)
        what = "--model", "slice:tiny", "--test", "pp512", "--processes", "1"
        return vkwatch("run", "--bin", program.parent, *what, *options)

    return run


def profiles(store):
    runs = (run for run in load_runs(store) if run.measurements[0].subject.benchmark == "profile")
    return Counter((run.purpose, run.build.number) for run in runs)


def test_confirming_a_drop_profiles_both_builds(night, store, vkwatch):
    night(5000, "echo 100")
    night(5001, "echo 1500")
    assert profiles(store) == {("confirm", 5000): 2, ("confirm", 5001): 2}
    [drop] = [change for change in current_changes(store) if not change.shifts[0].series.op]
    [shown] = [change for change in vkwatch("changes", "--json").json if change["id"] == drop.id]
    verdicts = {op["op"]: op["verdict"] for op in shown["ops"]}
    assert (drop.state, verdicts["GLU"], verdicts["ROPE"]) == ("confirmed", "slower", "slower")
    assert verdicts["MUL_MAT q4_K m=14336 n=512 k=4096"] != "slower"


def test_a_build_that_is_too_old_to_profile_leaves_the_drop_confirmed(night, store):
    night(5000, "echo 100", has_logger="false")
    assert "printed no op times" in night(5001, "echo 1500").stderr
    assert not profiles(store)
    assert [change.state for change in current_changes(store)] == ["confirmed"]


def test_one_profile_process_serves_all_the_ops_that_surprise(night, store):
    for number in (5000, 5001):
        night(number, "echo 100", "--bench", "profile")
    night(5002, "echo 160", "--bench", "profile")
    found = {change.shifts[0].series.op: change.state for change in current_changes(store)}
    assert found == {"GLU": "confirmed", "ROPE": "confirmed"}
    assert (profiles(store)["confirm", 5002], profiles(store)["control", 5001]) == (3, 3)  # as for one series


def test_reruns_refute_an_op_that_was_slow_once(night, store, tmp_path):
    for number in (5000, 5001):
        night(number, "echo 100", "--bench", "profile")
    calls = tmp_path / "calls"
    night(5002, f"echo >> {calls}; [ $(wc -l < {calls}) = 1 ] && echo 160 || echo 100", "--bench", "profile")
    assert current_changes(store) == []
    assert profiles(store)["confirm", 5002] == 2
