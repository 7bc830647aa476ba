"""`vkwatch run` with a real llama-bench on lavapipe, and the job around any benchmark."""

import json
import re
import signal
import subprocess
from pathlib import Path

import pytest

from command import VKWATCH
from vkwatch.analysis.memory.policies import POLICIES
from vkwatch.collectors.benchmarks.environment import why_ignored
from vkwatch.collectors.builds.source import Binaries
from vkwatch.data.bundle import read_bundle
from vkwatch.data.model.runs import Build, Policy
from vkwatch.data.store.queries import list_series, load_runs
from vkwatch.jobs.changes.current import current_changes
from vkwatch.jobs.measure.measurer import Measurer

BRIEF = ("--test", "tg4", "--repetitions", 2, "--no-confirm")


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def stand_in(path, speed=100, number=1, before=""):
    """A llama-bench with no help and no log, on a GPU that the fingerprint does not list."""
    row = {
        "build_commit": "abc1234",
        "build_number": number,
        "gpu_info": "Other GPU",
        "backends": "Vulkan",
        "model_type": "llama 7B Q4_0",
        "n_gen": 4,
        "avg_ts": speed,
    }
    script(path / "llama-bench", f"{before}\ncase $1 in -m) echo '{json.dumps(row)}';; esac")


def test_llama_bench_under_two_policies(vkwatch, store, llama_bin):
    arguments = ("--bin", llama_bin, "--policy", "default,prefer-host", "--processes", 2, "--out", "runs.vkw")
    process = vkwatch("run", *arguments, *BRIEF, env={"GGML_VK_PREFER_HOST_MEMORY": "0"})
    assert "software device" in process.stdout and "random weights" in process.stdout and "ETA" in process.stderr

    runs = list(load_runs(store))
    assert [run.policy.name for run in runs] == ["default", "prefer-host"] * 2
    for run in runs:
        speed, *placement = run.measurements
        assert (run.build.number, speed.subject.test, len(speed.samples)) == (9222, "tg4", 2)
        assert speed.subject.device.memory_class == "software" and speed.value > 0
        assert {m.subject.test: m.value for m in placement}["layers offloaded"] == 3
        assert "driver version" in run.environment.facts
        assert not run.environment.fingerprint.variables.get("GGML_VK_PREFER_HOST_MEMORY")
    with Path("runs.vkw").open("rb") as bundle:
        assert [run.id for run in read_bundle(bundle)] == [run.id for run in runs]

    series = [one for one in list_series(store).values() if one.test == "tg4"]
    assert [one.settings for one in series] == [{}, {}]
    points = Measurer(store).recall(series)
    assert {point.policy.name for point in points} == {"default", "prefer-host"}
    assert {point.revision.build.number for point in points} == {9222}


def test_a_crash_lands_in_the_series_that_it_interrupts(vkwatch, store, llama_bin, tmp_path):
    script(tmp_path / "releases/b9222/llama-bench", f'exec {llama_bin}/llama-bench "$@"')
    script(tmp_path / "releases/b9223/llama-bench", "echo 'ggml.c:5: GGML_ASSERT(x) failed' >&2; kill -ABRT $$")
    arguments = ("--bin", "releases", "--processes", 1, *BRIEF, "--json", "--", "-ub", "16,32")
    rows = [row for row in vkwatch("run", *arguments, code=2).json if row["benchmark"] == "llama-bench"]
    assert [(row["build_number"], row["failure"]) for row in rows] == [(9222, None)] * 2 + [(9223, "assert")] * 2
    assert len(list_series(store)) == 2
    assert len({row["model"] for row in rows}) == 1


def test_a_crash_before_any_device_line_is_on_the_device_that_ran_last(vkwatch, store, tmp_path):
    stand_in(tmp_path / "my releases/llama-b6100-bin-ubuntu-vulkan-x64/build/bin")
    stand_in(tmp_path / "my releases/llama-b6101", before="kill -SEGV $$")
    vkwatch("run", "--bin", "my releases", "--rev", "b6100", "b6101", *BRIEF, code=2)
    assert [series.device for series in list_series(store).values()] == ["Other GPU"]
    assert [(change.kind, change.state) for change in current_changes(store)] == [("failure", "confirmed")]


def test_a_program_named_directly_gives_its_commit_but_not_a_false_number(vkwatch, tmp_path):
    stand_in(tmp_path / "bin", before='test -z "$GGML_VK_PREFER_HOST_MEMORY" || touch leaked')
    arguments = ("--bin", "bin/llama-bench", "--processes", 1, "--out", "new/runs.vkw", *BRIEF, "--json")
    [row] = vkwatch("run", *arguments, env={"GGML_VK_PREFER_HOST_MEMORY": "1"}).json
    assert (row["commit"], row["build_number"], row["value"]) == ("abc1234", None, 100)
    assert not Path("leaked").exists()


def test_without_a_log_only_an_empty_gpu_info_means_the_cpu(vkwatch, store, tmp_path):
    for build, said in (("b6100", ""), ("b6101", ', "gpu_info": ""')):
        script(tmp_path / build / "llama-bench", f"""echo '{{"n_gen": 4, "avg_ts": 9{said}}}'""")
    assert "vkwatch doctor" in vkwatch("run", "--bin", ".", "--processes", 1, *BRIEF, code=2).stderr
    silent, on_cpu = load_runs(store)
    assert silent.measurements[0].subject.device.id and not silent.failure
    assert on_cpu.failure.kind == "cpu_fallback"


def test_mistakes_are_named(vkwatch, tmp_path):
    stand_in(tmp_path / "bin")
    assert "b.gguf follows no option" in vkwatch("run", "--bin", "bin", "--model", "a.gguf", "b.gguf", code=2).stderr
    (tmp_path / "bin/llama-bench").chmod(0o644)
    assert "chmod +x" in vkwatch("run", "--bin", "bin", code=2).stderr


@pytest.mark.parametrize("env", [{"GGML_VK_VISIBLE_DEVICES": "99"}, {"VK_DRIVER_FILES": "none.json"}])
def test_a_run_on_the_cpu_is_a_failure_and_no_data_point(vkwatch, llama_bin, env):
    rows = vkwatch("run", "--bin", llama_bin, *BRIEF, "--json", env=env, code=2).json
    assert [(row["test"], row["value"], row["failure"]) for row in rows] == [("tg4", None, "cpu_fallback")]


def test_a_builds_binaries_tell_whether_it_knows_a_variable(llama_bin):
    binaries = Binaries(build=Build(number=1), folder=llama_bin, libraries=(llama_bin.resolve().parent / "lib",))
    assert why_ignored(Policy("p", {"GGML_VK_PREFER_HOST_MEMORY": "1"}), binaries, "llama-bench") is None
    assert "GGML_VK_NO_SUCH" in why_ignored(Policy("p", {"GGML_VK_NO_SUCH": "1"}), binaries, "llama-bench")


def test_a_wrapper_script_is_judged_by_its_build_and_not_by_the_variables_that_it_names(tmp_path):
    script(tmp_path / "llama-bench", 'echo "$GGML_VK_PREFER_HOST_MEMORY"')
    old, new = (Binaries(build=Build(number=number), folder=tmp_path) for number in (4000, 9000))
    assert "b4000" in why_ignored(POLICIES["prefer-host"], old, "llama-bench")
    assert why_ignored(POLICIES["device-local"], new, "llama-bench") is None


def test_an_unknown_built_in_policy_is_not_charted_and_a_users_own_runs(vkwatch, store, tmp_path):
    stand_in(tmp_path / "b4000")
    policies = ("--policy", "prefer-host", "--policy", "mine:GGML_VK_PREFER_HOST_MEMORY=1")
    process = vkwatch("run", "--bin", "b4000", *policies, "--processes", 1, *BRIEF)
    assert "prefer-host is unsupported" in process.stderr
    [run] = load_runs(store)
    assert run.policy.name == "mine" and "b4000" in run.note


def test_the_first_process_is_discarded_and_the_shell_cannot_change_a_policy(vkwatch):
    command = 'echo >> count; echo "$(wc -l < count)${GGML_VK_PREFER_HOST_MEMORY:+00}"'
    arguments = ("--command", command, "--policy", "default,prefer-host", "--no-confirm", "--json")
    rows = vkwatch("run", *arguments, env={"GGML_VK_PREFER_HOST_MEMORY": "1"}).json
    assert sorted(row["value"] for row in rows) == [2, 4, 6, 300, 500, 700]


def test_the_warm_up_takes_one_sample(vkwatch, tmp_path):
    stand_in(tmp_path / "bin", before='echo "$@" >> calls')
    vkwatch("run", "--bin", "bin", "--repetitions", 7, "--processes", 2, "--no-confirm")
    assert re.findall(r" -r (\d+)", Path("calls").read_text()) == ["1", "7", "7"]


def test_ctrl_c_keeps_finished_runs_and_the_same_command_resumes(vkwatch, store):
    command = "echo >> count; [ $(wc -l < count) != 4 ] || { kill -INT $PPID; sleep 60; }; echo 5"
    arguments = ("run", "--command", command, "--no-confirm")
    assert vkwatch(*arguments, code=None).returncode == 128 + signal.SIGINT
    assert len(list(load_runs(store))) == 2
    assert "Resuming" in vkwatch(*arguments).stderr
    assert len(list(load_runs(store))) == 3
    vkwatch(*arguments)
    assert len(list(load_runs(store))) == 6


def test_two_jobs_never_start_a_program_at_once(tmp_path):
    stand_in(tmp_path / "bin", before="mkdir busy && sleep 0.2 && rmdir busy || touch clashed")
    jobs = [subprocess.Popen([VKWATCH, "run", "--bin", "bin", "--quick", "--no-confirm", "--db", db]) for db in "ab"]
    assert [job.wait() for job in jobs] == [0, 0]
    assert not Path("clashed").exists()


def test_an_old_build_is_recalled_only_while_its_binaries_are_unchanged(vkwatch, store, tmp_path):
    script(tmp_path / "bin/llama-bench", "echo 5")
    vkwatch("run", "--bin", "bin", "--build", "b5000", "--command", "llama-bench", "--processes", 1, "--no-confirm")
    series, measurer = list(list_series(store).values()), Measurer(store)
    [point] = measurer.recall(series, Build(number=5000))
    assert measurer.measure(point, warm_up=False).measurements[0].value == 5
    assert measurer.recall(series, Build(number=4999)) == []
    script(tmp_path / "bin/llama-bench", "echo 500")
    assert measurer.recall(series, Build(number=5000)) == []


def test_a_failed_check_leaves_no_figure(vkwatch, store):
    vkwatch("run", "--command", "echo 7", "--check", "exit 1", "--no-confirm", code=2)
    [run] = load_runs(store)
    assert (run.failure.kind, run.measurements[0].value) == ("wrong_output", None)
    assert run.measurements[0].extra["measured"] == 7


def test_the_summary_gives_the_value_that_the_store_gives(vkwatch, store):
    command = "echo >> count; echo 1 20.0 20.2 20.4 20.1 34.0 | cut -d ' ' -f $(wc -l < count)"
    shown = vkwatch("run", "--command", command, "--name", "speed", "--processes", 5, "--no-confirm").stdout
    with store.session() as connection:
        assert connection.execute("SELECT value FROM build_values").fetchall() == [(20.2,)]
    assert re.search(r"speed +20.2 +20 to 34 +5", shown)
