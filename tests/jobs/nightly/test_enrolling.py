"""Enrolling a machine that has no checkout: a dry run, a timer, and nights on the official releases."""

import os
from datetime import time
from pathlib import Path
from xml.etree import ElementTree

import pytest

from command import VKWATCH
from mirror import Mirror
from serving import Server
from vkwatch.data.store.queries import load_runs
from vkwatch.data.store.tokens import create_token
from vkwatch.jobs.nightly.timer import windows_task

NIGHT = ["nightly", "--rev", "latest", "--command", "llama-bench # 100% $HOME", "--processes", 1]


@pytest.fixture
def publish(monkeypatch):
    with Mirror() as mirror:
        monkeypatch.setenv("VKWATCH_RELEASES", mirror.url)

        def add(*numbers):
            for number in numbers:
                mirror.add(number, {"llama-bench": "#!/bin/sh\necho 100\n"})
            mirror.files["/"] = " ".join(mirror.files).encode()
            return mirror

        yield add


def test_nights_follow_the_releases_with_no_git_and_catch_up_past_gaps(publish, vkwatch, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(VKWATCH).parent))
    publish(9000)
    assert vkwatch(*NIGHT, "--json").json["build_number"] == 9000
    publish(9002, 9005)
    night = vkwatch(*NIGHT, "--json").json
    assert (night["build_number"], night["caught_up"], night["passed_over"]) == (9005, ["b9002"], 0)


def test_a_dry_run_tries_the_token_and_measures_nothing(publish, vkwatch, store):
    mirror = publish(9000)
    with Server() as server:
        command = ["nightly", "--releases", "--url", server.url, "--dry-run", "--json"]
        assert "401" in vkwatch(*command, env={"VKWATCH_TOKEN": "wrong"}, code=2).stderr
        planned = vkwatch(*command, env={"VKWATCH_TOKEN": create_token(store, "box")}).json
    assert (planned["build"], planned["destination"]) == ("b9000", server.url)
    assert [row["benchmark"] for row in planned["suite"]] == ["llama-bench", "profile", "ggml-transfer", "transfer"]
    assert (mirror.downloads(), list(load_runs(store))) == ([], [])


def test_a_timer_is_written_for_systemd_and_switched_on(publish, vkwatch, tmp_path):
    publish(9000)
    (systemctl := tmp_path / "bin/systemctl").parent.mkdir()
    systemctl.write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/calls\n')
    systemctl.chmod(0o755)
    env = {"PATH": f"{systemctl.parent}:{os.environ['PATH']}", "VKWATCH_TOKEN": "s3cret"}
    units = tmp_path / "config/systemd/user"

    shown = vkwatch(*NIGHT, "--schedule", "1:23", "--dry-run", env=env)
    assert "OnCalendar=*-*-* 01:23" in shown.stderr
    assert "s3cret" not in shown.stdout + shown.stderr
    assert not units.exists()

    vkwatch(*NIGHT, "--schedule", "1:23", env=env)
    assert (tmp_path / "calls").read_text().splitlines()[-1] == "--user enable --now vkwatch-nightly.timer"
    command = '"nightly" "--rev" "latest" "--command" "llama-bench # 100%% $$HOME" "--processes" "1"\n'
    assert (units / "vkwatch-nightly.service").read_text().endswith(command)
    assert 'VKWATCH_TOKEN="s3cret"' in (units / "vkwatch-nightly.env").read_text()
    assert (units / "vkwatch-nightly.env").stat().st_mode & 0o777 == 0o600


def test_a_task_for_windows_keeps_its_arguments_as_text():
    [file] = windows_task([r"C:\Program Files\vkwatch.exe", "nightly", "--machine", "R&D <1>"], time(1, 23), {}).files
    task = ElementTree.fromstring(file.text.encode(file.encoding))
    assert task.findtext(".//{*}Arguments") == 'nightly --machine "R&D <1>"'
    assert task.findtext(".//{*}StartBoundary").endswith("T01:23:00")
