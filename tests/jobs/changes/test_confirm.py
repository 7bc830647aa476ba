"""`vkwatch run` follows up a surprise. The program measured is a script whose speed the test sets."""

from collections import Counter

import pytest

from vkwatch.data.store.queries import load_runs
from vkwatch.jobs.changes.current import current_changes


@pytest.fixture
def night(vkwatch, tmp_path):
    """Measure one more release, from a folder of its own. Every release is slowed by the machine's `load`."""

    def run(number, speed, code=0, processes=1):
        program = tmp_path / f"b{number}" / "llama-bench"
        program.parent.mkdir(exist_ok=True)
        program.write_text(f"#!/bin/sh\nspeed=$({speed}) || exit 3\necho $((speed / $(cat {tmp_path}/load)))\n")
        program.chmod(0o755)
        return vkwatch("run", "--bin", program.parent, "--command", "llama-bench", "--processes", processes, code=code)

    (tmp_path / "load").write_text("1")
    run(5000, "echo 300")
    return run


def purposes(store):
    return Counter((run.purpose, run.build.number) for run in load_runs(store))


def test_a_drop_is_rerun_and_the_control_blames_the_code(night, store):
    assert "3.0x" in (process := night(5001, "echo 100")).stdout + process.stderr
    [change] = current_changes(store)
    assert (change.state, change.cause, change.shifts[0].control_value) == ("confirmed", "code", 300)
    assert purposes(store) == {("history", 5000): 1, ("history", 5001): 1, ("confirm", 5001): 3, ("control", 5000): 3}

    night(5002, "echo 100")
    assert purposes(store).total() == 9  # it is no surprise any more


def test_a_slow_control_blames_the_machine(night, store, tmp_path):
    (tmp_path / "load").write_text("3")
    night(5001, "echo 300")
    [change] = current_changes(store)
    assert (change.state, change.cause, change.shifts[0].before) == ("confirmed", "environment", 300)


def test_an_outlier_costs_two_reruns_and_no_control(night, store, tmp_path):
    calls = tmp_path / "calls"  # the first is the warm-up
    night(5001, f"echo >> {calls}; [ $(wc -l < {calls}) = 2 ] && echo 100 || echo 300")
    assert current_changes(store) == []
    assert purposes(store) == {("history", 5000): 1, ("history", 5001): 1, ("confirm", 5001): 2}


def test_reruns_outnumber_the_runs_that_prompted_them(night, store, tmp_path):
    night(5000, "echo 300", processes=3)
    calls = tmp_path / "calls"
    night(5001, f"echo >> {calls}; [ $(wc -l < {calls}) -le 4 ] && echo 100 || echo 300", processes=3)
    assert current_changes(store) == []
    assert (purposes(store)["history", 5001], purposes(store)["confirm", 5001]) == (3, 4)


def test_a_new_failure_is_confirmed_too(night, store):
    night(5001, "false", code=2)
    [change] = current_changes(store)
    assert (change.kind, change.state, change.cause, change.shifts[0].control) == (
        "failure",
        "confirmed",
        "code",
        "held",
    )


def test_without_the_old_build_the_drop_is_confirmed_all_the_same(night, store, tmp_path):
    (tmp_path / "b5000/llama-bench").unlink()
    assert "no longer at hand" in night(5001, "echo 100").stderr
    [change] = current_changes(store)
    assert (change.state, change.shifts[0].control) == ("confirmed", None)
