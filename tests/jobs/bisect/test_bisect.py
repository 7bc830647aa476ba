"""`vkwatch bisect` on real git repositories. Each commit holds a shell script, `bench`, that plays the benchmark."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from processes import ends
from vkwatch.cli.main import main
from vkwatch.data.store.bisections import bisection_runs, list_bisections
from vkwatch.data.store.database import Store
from vkwatch.jobs.bisect import job as bisect_job

CRASH = "echo 'ggml-backend.cpp:1850: GGML_ASSERT(fits) failed' >&2; exit 134"
OTHER_CRASH = "echo 'Segmentation fault' >&2; exit 139"
# Sets $n to the number of runs so far, which stands in for both time and chance.
TICK = 'echo >> "$TICKS"; n=$(wc -l < "$TICKS"); '


ROW = {
    "backends": "Vulkan",
    "gpu_info": "Test GPU",
    "model_type": "llama",
    "model_size": 1000,
    "model_n_params": 1000,
    "n_prompt": 0,
    "n_gen": 32,
    "avg_ts": "%d",
    "stddev_ts": 0,
}
TOY = {
    "CMakeLists.txt": "cmake_minimum_required(VERSION 3.16)\nproject(toy C)\nadd_executable(llama-bench src/main.c)",
    ".gitignore": "build",
    "src/main.c": '#include <stdio.h>\n#include "speed.h"\n'
    f"int main(void) {{ printf({json.dumps(json.dumps([ROW]).replace(json.dumps('%d'), '%d'))}, SPEED); }}",
}


class Repo:
    def __init__(self, path):
        self.path = path
        path.mkdir()
        self.git("init", "-q", "-b", "master")

    def git(self, *arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
        return subprocess.check_output(["git", "-C", self.path, *identity, *arguments], text=True).strip()

    def commit(self, files, title="Change"):
        for name, text in files.items():
            (self.path / name).parent.mkdir(exist_ok=True)
            (self.path / name).write_text(f"{text}\n")
        self.git("add", ".")
        self.git("commit", "-q", "--allow-empty", "-m", title)
        return self.git("rev-parse", "HEAD")

    def history(self, scripts):
        return [self.commit({"bench": script, "n": i}, f"Change (#{100 + i})") for i, script in enumerate(scripts)]


@pytest.fixture
def repo(tmp_path, monkeypatch):
    monkeypatch.setenv("TICKS", str(tmp_path / "ticks"))
    return Repo(tmp_path / "repo")


@pytest.fixture
def bisect(vkwatch, repo):
    def run(good, bad, *more, command="sh bench", workarounds=False):
        ends = [*(["--good", good] if good else []), "--bad", bad, *([] if workarounds else ["--no-workarounds"])]
        return vkwatch("bisect", "--repo", repo.path, *ends, "--command", command, "--json", *more).json

    return run


def levels(*stretches):
    return [f"echo {value}" if isinstance(value, int) else value for value, n in stretches for _ in range(n)]


def test_names_the_commit_reports_it_and_leaves_the_checkout_alone(repo, bisect, vkwatch):
    slow = 'if [ -n "$GGML_VK_DISABLE_HOST_VISIBLE_VIDMEM" ]; then echo 99; else echo 30; fi'
    commits = repo.history(levels((100, 9), (slow, 7)))
    repo.git("remote", "add", "origin", "https://github.com/example/project.git")
    (repo.path / "bench").write_text("unsaved work")

    result = bisect(commits[0], commits[-1], workarounds=True)

    assert (result["first_bad"], result["candidates"], result["others"]) == (commits[9], [commits[9]], [])
    assert result["confidence"] > 0.99
    assert (result["before"], result["after"], result["workarounds"]) == (100, 30, ["device-local"])
    assert result["builds"] <= 7
    for part in (commits[9], "https://github.com/example/project/pull/109", "-70.0%", "kernel", "sh bench"):
        assert part in result["markdown"]
    assert sum(row["purpose"] == "bisect" for row in vkwatch("results", "--json").json) == result["runs"]
    assert (repo.git("rev-parse", "HEAD"), (repo.path / "bench").read_text()) == (commits[-1], "unsaved work")


def test_no_difference_blames_nobody(repo, bisect):
    commits = repo.history(levels((100, 6)))
    result = bisect(commits[0], commits[-1])
    assert (result["first_bad"], result["candidates"], result["builds"]) == (None, [], 2)
    assert "is 100 in 3 runs and 100 in 3, which rules out a loss of more than 0.2%" in result["headline"]
    assert result["notes"][-1].startswith("Try a wider range")


def test_out_of_time_before_any_suspect_it_gives_the_figures_at_the_ends(repo, monkeypatch, capsys):
    commits = repo.history(levels((100, 3), (50, 3)))

    def no_time_to_search(job, finding, likeliest):
        raise bisect_job._BudgetSpent

    monkeypatch.setattr(bisect_job._Job, "_on_guess", no_time_to_search)
    source = ["--repo", str(repo.path), "--good", commits[0]]
    monkeypatch.setattr(sys, "argv", ["vkwatch", "bisect", *source, "--command", "sh bench", "--name", "speed"])
    with pytest.raises(SystemExit):
        main()
    printed = capsys.readouterr()
    assert "At the ends, speed is 100 in 3 runs and 50 in 3." in printed.out
    assert "min left] Comparing the ends." in printed.err


def test_builds_each_commit_once_and_steps_around_those_that_fail(repo, bisect, tmp_path):
    commits = repo.history(levels((1, 5), ("broken", 1), ("exit 125", 1), (2, 5)))
    build = f"git rev-parse HEAD >> {tmp_path}/built; ! grep -q broken bench && cp bench program"
    result = bisect(commits[0], commits[-1], "--build-command", build, "--lower-is-better", command="sh program")
    assert (result["first_bad"], result["candidates"], result["improvement"]) == (None, commits[5:8], False)
    built = (tmp_path / "built").read_text().split()
    assert len(built) == len(set(built)) == result["builds"]


def test_ends_the_wrong_way_round_and_two_drops(repo, bisect):
    commits = repo.history(levels((2982, 4), (2393, 7), (1926, 5)))
    result = bisect(commits[-1], commits[0])
    assert (result["first_bad"], result["others"]) == (commits[4], [commits[11]])


def test_improvement(repo, bisect):
    commits = repo.history(levels((50, 3), (80, 3)))
    result = bisect(commits[0], commits[-1])
    assert (result["first_bad"], result["improvement"]) == (commits[3], True)
    assert result["markdown"].startswith("### First Improved Commit")


def test_steps_back_with_no_good_commit(repo, bisect):
    commits = repo.history(levels((100, 14), (60, 10)))
    assert bisect(None, "HEAD")["first_bad"] == commits[14]


def test_crash_by_signature_around_another_crash(repo, bisect):
    commits = repo.history(levels(("true", 3), (OTHER_CRASH, 4), ("true", 2), (CRASH, 3)))
    result = bisect(commits[0], commits[-1])
    assert (result["first_bad"], result["before"], result["after"]) == (commits[9], 0, 1)
    assert "GGML_ASSERT(fits)" in result["markdown"]


def test_flaky_crash(repo, bisect):
    flaky = TICK + f"if [ $((n * n % 11)) -lt 4 ]; then {CRASH}; fi; echo 100"
    commits = repo.history(levels((100, 3), (flaky, 3)))
    assert bisect(commits[0], commits[-1])["first_bad"] == commits[3]


def test_looks_inside_a_merge(repo, bisect):
    good = repo.commit({"bench": "echo 100"})
    repo.git("checkout", "-q", "-b", "topic")
    branch = repo.history(levels((100, 2), (40, 2)))
    repo.git("checkout", "-q", "master")
    repo.commit({"other": 1})
    repo.git("merge", "-q", "--no-ff", "-m", "Merge", "topic")
    assert bisect(good, repo.commit({"other": 2}))["first_bad"] == branch[2]


def test_blames_a_merge_whose_sides_are_each_fine(repo, bisect):
    good = repo.commit({"bench": "if [ -e a ] && [ -e b ]; then echo 40; else echo 100; fi"})
    repo.git("checkout", "-q", "-b", "topic")
    repo.commit({"a": 1})
    repo.git("checkout", "-q", "master")
    repo.commit({"b": 1})
    repo.git("merge", "-q", "--no-ff", "-m", "Merge", "topic")
    assert bisect(good, "HEAD")["first_bad"] == repo.git("rev-parse", "HEAD")


def test_a_machine_that_slows_is_no_culprit(repo, vkwatch):
    throttled = TICK + "echo $(({} * (n > 10 ? 6 : 10)))"
    commits = repo.history(levels((throttled.format(100), 13), (throttled.format(70), 3)))
    done = vkwatch("bisect", "--repo", repo.path, "--good", commits[0], "--command", "sh bench", "--json")
    assert (done.json["first_bad"], done.json["others"]) == (commits[13], [])
    assert "reference" in done.json["markdown"]
    assert "The machine's speed changed, so the search has begun again." in done.stderr


def test_progress_gives_the_likeliest_suspects_while_noise_rules_few_out(repo, vkwatch):
    noisy = TICK + "echo $(({} + n * n % 13))"
    commits = repo.history(levels((noisy.format(200), 21), (noisy.format(188), 11)))
    done = vkwatch("bisect", "--repo", repo.path, "--good", commits[0], "--command", "sh bench", "--no-workarounds")
    assert re.search(r"\d+ suspects left, .* Most likely it is one of the \d+ from .* to ", done.stderr)
    assert f"Most likely it is {commits[21][:9]} (b22)." in done.stderr


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_resumes(repo, bisect, store, tmp_path, ending):
    waiting = TICK + f"if [ $n = 14 ]; then touch {tmp_path}/waiting; sleep 3; fi; echo "
    commits = repo.history(levels((waiting + "100", 11), (waiting + "50", 5)))
    arguments = ["--repo", repo.path, "--good", commits[0], "--bad", commits[-1], "--command", "sh bench"]
    with subprocess.Popen(["vkwatch", "bisect", *arguments]) as process:
        while not (tmp_path / "waiting").exists() and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(ending)
    before = len(Path(os.environ["TICKS"]).read_text())
    assert not any(culprit.first_bad for stopped in list_bisections(store) for culprit in stopped.culprits)

    result = bisect(commits[0], commits[-1])

    assert result["first_bad"] == commits[11]
    assert len(Path(os.environ["TICKS"]).read_text()) - before < result["runs"]
    assert [bisection.state for bisection in list_bisections(store)] == ["finished"]


def test_a_change_is_bisected_by_its_id_and_resumes_though_its_runs_narrowed_it(repo, vkwatch, store, tmp_path):
    stop = f"[ -e {tmp_path}/stop ] && kill -INT $(cat {tmp_path}/stop) && sleep 3; echo 30"
    commits = repo.history([*levels((100, 13)), stop, *levels((30, 7))])
    revisions = [word for commit in commits[::4] for word in ("--rev", commit)]
    vkwatch("run", "--repo", repo.path, *revisions, "--command", "sh bench", code=None)
    [change] = vkwatch("changes", "--json").json
    with subprocess.Popen(["vkwatch", "bisect", change["id"]]) as process:
        (tmp_path / "stop").write_text(str(process.pid))
    (tmp_path / "stop").unlink()
    [narrowed] = vkwatch("changes", "--json").json
    assert (process.returncode, narrowed["id"]) == (130, change["id"]) and narrowed["to"] != change["to"]

    result = vkwatch("bisect", change["id"], "--no-workarounds", "--json").json

    assert result["first_bad"] == commits[13]
    [stored] = list_bisections(store)
    assert (stored.change, stored.culprits[0].first_bad.commit) == (change["id"], commits[13])


@pytest.mark.parametrize(("stored_step", "most_builds"), [(29, 7), (3, 12)])
def test_stored_results_steer_but_never_decide(repo, bisect, vkwatch, monkeypatch, stored_step, most_builds):
    commits = repo.history([f"if [ {i} -ge $STEP ]; then echo 50; else echo 100; fi" for i in range(41)])
    monkeypatch.setenv("STEP", str(stored_step))
    revisions = [word for place in (0, 2, 4, 28, 30, 40) for word in ("--rev", commits[place])]
    vkwatch("run", "--repo", repo.path, *revisions, "--command", "sh bench", "--quick", code=None)
    monkeypatch.setenv("STEP", "29")
    result = bisect(commits[0], commits[-1])
    assert result["first_bad"] == commits[29]
    assert result["builds"] <= most_builds


def configure(repo):
    Path("vkwatch.toml").write_text("[build]\nat_once = 1\n")  # so that builds count alike on any machine
    subprocess.run(["cmake", "-G", "Ninja", "-B", "build"], cwd=repo.path, check=True, capture_output=True)


def toy_history(repo, speeds):
    """A CMake project that makes a llama-bench. Two commits in three change nothing that it is built from."""
    commits = []
    for i, speed in enumerate(speeds):
        changed = {f"tools/{i}.py": ""} if i % 3 else {"src/speed.h": f"#define SPEED {speed} // {i}"}
        commits.append(repo.commit(TOY | {"tools/README": ""} | changed))
    configure(repo)
    return commits


def test_commits_that_leave_the_binary_alone_share_a_build(repo, vkwatch):
    commits = toy_history(repo, [100] * 6 + [40] * 6)
    subprocess.run(["cmake", "build", "-DCMAKE_BUILD_TYPE=Release"], cwd=repo.path, check=True, capture_output=True)
    result = vkwatch("bisect", "--repo", repo.path, "--good", commits[0], "--test", "tg32", "--json").json
    assert (result["first_bad"], result["last_good"], result["compiled"]) == (commits[6], commits[5], 4)
    assert re.search(r"\| build options +\| CMAKE_BUILD_TYPE=Release +\|", result["markdown"])


def test_builds_side_by_side_halve_the_waits_and_change_no_step_of_the_search(repo, vkwatch, tmp_path):
    commits = [repo.commit(TOY | {"src/speed.h": f"#define SPEED {100 if i < 11 else 40} // {i}"}) for i in range(17)]
    configure(repo)

    def search(at_once):
        Path("vkwatch.toml").write_text(f"[build]\nat_once = {at_once}\n")
        arguments = ["--repo", repo.path, "--good", commits[0], "--test", "tg32", "--no-workarounds", "--json"]
        places = {"VKWATCH_CACHE": str(tmp_path / f"cache{at_once}"), "VKWATCH_DB": str(tmp_path / f"{at_once}.duckdb")}
        shown = vkwatch("bisect", *arguments, env=places)
        assert shown.json["first_bad"] == commits[11]
        runs = bisection_runs(Store(Path(places["VKWATCH_DB"])), shown.json["id"])
        waits = len(re.findall(r"^Building ", shown.stderr, re.MULTILINE))
        return [run.build.commit for run in runs], waits, shown.json["compiled"]

    alone, together = search(1), search(3)
    assert together[0] == alone[0]
    assert (alone[1:], together[1:]) == ((6, 6), (3, 8))


@pytest.mark.parametrize("cache", ["cache", "my llama-bench cache"])
def test_the_steps_to_reproduce_run_with_the_readers_own_build(repo, vkwatch, tmp_path, cache):
    commits = toy_history(repo, [100] * 3 + [40] * 3)
    arguments = ["--repo", repo.path, "--good", commits[0], "--test", "tg32", "--markdown"]
    report = vkwatch("bisect", *arguments, env={"VKWATCH_CACHE": str(tmp_path / cache)}).stdout
    command = report.partition("```shell\n")[2].splitlines()[1]
    assert command.startswith("llama-bench -m ")
    subprocess.run(["cmake", "--build", repo.path / "build"], check=True, capture_output=True)
    output = subprocess.check_output(f"PATH={repo.path}/build {command}", shell=True)
    assert json.loads(output)[0]["avg_ts"] == 40


def test_ctrl_c_ends_the_build(repo, tmp_path):
    commits = repo.history(levels((1, 20)))
    Path("vkwatch.toml").write_text(f'[build]\ncommand = "echo $$ >> {tmp_path}/pids; sleep 600"\n')
    (pids := tmp_path / "pids").touch()
    arguments = ["vkwatch", "bisect", "--repo", repo.path, "--good", commits[0]]
    with subprocess.Popen(arguments) as process:
        while not pids.read_text() and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    assert [ends(int(pid)) for pid in pids.read_text().split()] == [True]


@pytest.mark.parametrize(("culprit", "most_builds"), [(41, 5), (7, 11)])
def test_a_commit_that_brings_in_the_policys_variable_is_tried_first(repo, bisect, culprit, most_builds):
    commits = repo.history(f"echo {100 if i < culprit else 40} # {'OWN_KNOB' * (i >= 41)}" for i in range(64))
    result = bisect(commits[0], commits[-1], "--policy", "own:OWN_KNOB=1")
    assert result["first_bad"] == commits[culprit]
    assert result["builds"] <= most_builds
    assert any("OWN_KNOB, which the policy sets" in note for note in result["notes"]) == (culprit == 41)


def test_a_commit_that_brings_in_the_failing_assertion_is_tried_first(repo, bisect):
    commits = repo.history(levels(("true", 41), (CRASH, 23)))
    result = bisect(commits[0], commits[-1])
    assert (result["first_bad"], result["builds"]) == (commits[41], 4)


@pytest.mark.parametrize("used_at", ["good end", "bad end", "neither end"])
def test_a_folder_that_only_some_commits_are_built_from_shares_no_build(repo, vkwatch, used_at):
    inlined, included = "#define SPEED {}", '#include "../vendor/speed.h"'
    first = included if used_at == "good end" else inlined.format(100)
    last = included if used_at == "bad end" else inlined.format(40)
    good = repo.commit(TOY | {"src/speed.h": first, "vendor/speed.h": inlined.format(100)})
    repo.commit({"src/speed.h": f"{included} // now"})
    culprit = repo.commit({"vendor/speed.h": inlined.format(40)})
    repo.commit({"src/speed.h": last})
    configure(repo)
    result = vkwatch("bisect", "--repo", repo.path, "--good", good, "--test", "tg32", "--json").json
    assert result["first_bad"] == culprit


def test_releases_narrow_a_repository_and_take_no_part_in_the_verdict(repo, vkwatch, tmp_path):
    commits = toy_history(repo, [100] * 15 + [40] * 15)
    for number, speed in ((1, 300), (13, 300), (18, 120), (30, 120)):
        (program := tmp_path / f"releases/b{number}/llama-bench").parent.mkdir(parents=True)
        program.write_text(f"#!/bin/sh\necho '{json.dumps([ROW | {'avg_ts': speed}])}'\n")
        program.chmod(0o755)
    arguments = ["--repo", repo.path, "--bin", "releases", "--good", commits[0], "--test", "tg32", "--json"]
    result = vkwatch("bisect", *arguments).json
    assert (result["first_bad"], result["before"], result["after"], result["compiled"]) == (commits[15], 100, 40, 2)


def test_releases_name_the_next_download(vkwatch, tmp_path):
    def release(number, speed):
        (folder := tmp_path / f"releases/llama-b{number}-bin").mkdir(parents=True)
        (folder / "llama-bench").write_text(f"#!/bin/sh\necho {speed}\n")
        (folder / "llama-bench").chmod(0o755)

    for number, speed in ((100, 90), (110, 90), (112, 60), (130, 60)):
        release(number, speed)
    arguments = ["bisect", "--bin", "releases", "--good", "b100", "--command", "llama-bench", "--no-workarounds"]
    result = vkwatch(*arguments, "--json").json
    assert (result["first_bad"], result["candidates"], result["next_release"]) == (None, ["b111", "b112"], "b111")

    release(111, 60)
    assert vkwatch(*arguments).stdout.startswith("First bad commit: b111")


@pytest.mark.parametrize(("works", "clean"), [("$1 -le 401", True), ("$1 -le 401 -a $(($1 % 2)) = 1", False)])
def test_setting(vkwatch, tmp_path, works, clean):
    (tmp_path / "serve").write_text(f"[ {works} ] || {{ {CRASH}; }}")
    arguments = ["--setting", "-ub", "--good", 1, "--bad", 512, "--command", "sh serve {value}", "--no-workarounds"]
    result = vkwatch("bisect", *arguments, "--json").json
    assert (result["clean"], result["first_bad"]) == (clean, 402 if clean else None)
    assert result["headline"].startswith("-ub 401 works" if clean else "There is no clean boundary")


def test_a_boundary_whose_check_is_interrupted_is_not_named(store, monkeypatch):
    def ctrl_c(finding):
        raise KeyboardInterrupt

    monkeypatch.setattr(bisect_job, "on_the_wrong_side", ctrl_c)
    arguments = ["--setting", "-ub", "--good", "1", "--bad", "16", "--command", "[ {value} -le 9 ]"]
    monkeypatch.setattr(sys, "argv", ["vkwatch", "bisect", *arguments])
    with pytest.raises(SystemExit, match="130"):
        main()
    [stopped] = list_bisections(store)
    assert (stopped.state, [culprit.first_bad for culprit in stopped.culprits]) == ("stopped", [None])


def test_placement_in_a_real_llama_bench(vkwatch, llama_bin):
    arguments = ["--setting", "-ngl", "--good", 1, "--bad", 2, "--track", "layers offloaded", "--test", "tg1"]
    result = vkwatch("bisect", "--bin", llama_bin, *arguments, "--repetitions", 1, "--no-workarounds", "--json").json
    assert (result["first_bad"], result["before"], result["after"]) == (2, 1, 2)


def test_a_command_that_never_works_is_an_error(repo, vkwatch):
    commits = repo.history(levels((1, 3)))
    process = vkwatch("bisect", "--repo", repo.path, "--good", commits[0], "--command", "./missing", code=2)
    assert "Both ends fail" in process.stderr
    assert "not found" in process.stderr
