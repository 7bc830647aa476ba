import signal
import socket
import subprocess
import time
from os import environ

import pytest

from command import VKWATCH
from factories import make_run
from nights import Project, Runner, git
from serving import Server
from vkwatch.data.bundle import read_bundle
from vkwatch.data.model.runs import Build
from vkwatch.data.store.bisections import list_bisections
from vkwatch.data.store.database import Store
from vkwatch.data.store.ingest import add_runs
from vkwatch.data.store.queries import load_runs
from vkwatch.data.store.tokens import create_token
from vkwatch.jobs.changes.current import current_changes, triage


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


def own_runs(runner):
    return list(load_runs(Store(runner.env["VKWATCH_DB"])))


def ids(runs):
    return sorted(run.id for run in runs)


def test_skipped_commits_are_measured_while_the_budget_lasts(vkwatch, project):
    runner = Runner(vkwatch, project, "box", "processes = 1")
    runner.night()
    head = project.commit(101, 100, 101, 100)
    tight = runner.night()
    assert (tight["commit"], tight["caught_up"], tight["passed_over"]) == (head, [], 3)
    assert git(runner.checkout, "rev-parse", "HEAD") == head
    roomy = runner.night("--budget", 600)
    assert roomy["notes"][0].startswith("No new commit.")
    assert (roomy["caught_up"], roomy["passed_over"]) == ([project.commits[i] for i in (2, 3, 1)], 0)


def test_a_head_that_does_not_build_is_a_failure_with_a_culprit(vkwatch, project):
    runner = Runner(vkwatch, project, "box", "processes = 1")
    runner.night()
    project.commit(101, 100)
    culprit = project.commit("broken")
    project.commit("broken 2")
    night = runner.night("--budget", 600, "--bisect", code=2)
    assert (night["failures"], night["problems"]) == (["build"], [])
    [change] = night["changes"]
    assert (change["kind"], change["state"], change["to"]["commit"]) == ("failure", "confirmed", culprit)


def test_a_slower_machine_is_not_blamed_on_a_commit(vkwatch, project):
    runner = Runner(vkwatch, project, "box", "bisect = true")
    runner.night()
    project.commit(100, 100, 100)
    night = runner.night(SLOW="2")
    assert [change["cause"] for change in night["changes"]] == ["environment"]
    assert night["bisections"] == []


def test_the_servers_triage_stops_a_bisect_until_one_is_asked_for_by_id(vkwatch, project, store):
    with Server() as server:
        settings = f'url = "{server.url}"\nprocesses = 2'
        runner = Runner(vkwatch, project, "box", settings, VKWATCH_TOKEN=create_token(store, "box"))
        runner.night()
        culprit = project.commit(101, 50)
        project.commit(51)
        [change] = runner.night()["changes"]
        triage(store, change["id"], "accepted")
        assert runner.night("--bisect", "--exit-code")["changes"] == list_bisections(store) == []
        runner.night("--change", change["id"])
    [bisection] = list_bisections(store)
    assert (bisection.change, bisection.culprits[0].first_bad.commit) == (change["id"], culprit)


def test_a_failed_fetch_or_entry_leaves_the_rest_of_the_night(vkwatch, project):
    runner = Runner(vkwatch, project, "box", 'processes = 1\n[[nightly.suite]]\nmodel = "absent.gguf"')
    project.path.rename("elsewhere")
    night = runner.night(code=2)
    assert [problem.split(":")[0] for problem in night["problems"]] == ["Could not fetch from origin", "llama-bench"]
    assert (night["runs"], night["commit"]) == (1, project.commits[0])


def test_a_folder_that_cannot_be_built_is_not_touched(vkwatch, project, tmp_path):
    git(tmp_path, "clone", "--quiet", project.path, "clone")
    project.commit(90)
    assert "no CMake cache" in vkwatch("nightly", "--repo", "clone", code=2).stderr
    assert git("clone", "rev-parse", "origin/master") == project.commits[0]


def test_nothing_is_lost_to_a_kill_or_a_server_that_is_away_and_nothing_else_is_sent(vkwatch, project, store, tmp_path):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        url = f'url = "http://127.0.0.1:{port}"'
        runner = Runner(vkwatch, project, "box", url, VKWATCH_TOKEN=create_token(store, "box"))
        add_runs(Store(runner.env["VKWATCH_DB"]), [make_run(Build(), machine="box")])
        private = ids(own_runs(runner))

        for number, ending in enumerate((signal.SIGKILL, signal.SIGTERM)):
            project.commit(100)
            counter = tmp_path / f"counter-{number}"
            command = [VKWATCH, "nightly", "--retries=0"]
            with subprocess.Popen(command, env=environ | runner.env | {"COUNTER": str(counter)}) as night:
                while not counter.with_suffix(".held").exists():
                    assert night.poll() is None
                    time.sleep(0.05)
                night.send_signal(ending)
            assert night.returncode == (-ending if ending == signal.SIGKILL else 130)
            for spool in runner.home.glob("state/*.nights/*/spool.vkw"):
                spool.write_bytes(spool.read_bytes() + b"\x1f\x8b\x08")  # as if the power had failed in mid-write

        project.commit(100)
        away = runner.night("--retries", 0, code=2)
        assert away["runs"] == 3
        assert "cannot be reached" in away["problems"][-1]

    with Server(port=port):
        back = runner.night()
    assert f"Uploaded 8 new runs to http://127.0.0.1:{port}." in back["notes"]
    assert sorted(ids(load_runs(store)) + private) == ids(own_runs(runner))


def test_with_no_server_a_bundle_is_offered_until_the_history_has_it(vkwatch, project, store, tmp_path):
    runner, history, out = Runner(vkwatch, project, "box"), tmp_path / "history", tmp_path / "night.vkw"
    history.mkdir()
    runner.night("--history", history, "--out", out)
    [unpublished] = history.glob("box/*.vkw")
    unpublished.unlink()
    runner.night("--history", history)
    assert unpublished.exists()
    with out.open("rb") as file:
        assert ids(read_bundle(file)) == ids(own_runs(runner)[:3])

    fresh = {"VKWATCH_DB": str(tmp_path / "fresh.duckdb"), "VKWATCH_CACHE": str(tmp_path / "fresh")}
    project.commit(50)
    [change] = runner.night("--history", history, **fresh)["changes"]
    assert (change["state"], change["cause"]) == ("confirmed", "code")
    vkwatch("import", history)
    assert [merged.id for merged in current_changes(store)] == [change["id"]]


def test_the_usual_suite_needs_no_settings(vkwatch, store, llama_bin):
    night = vkwatch("nightly", "--bin", llama_bin, "--quick", "--processes", 1, "--test", "tg4", "--size", "64KiB")
    assert "No regression is open." in night.stdout
    assert "a software device" in night.stdout
    assert " 64 KiB" in night.stdout
    builds = {m.subject.benchmark: run.build.number for run in load_runs(store) for m in run.measurements}
    assert builds == {"llama-bench": 9222, "profile": 9222, "placement": 9222, "ggml-transfer": 9222, "transfer": None}
