"""Nights on loopback: two runners, a server, a planted drop, its issue, its bisect and its fix."""

import shutil

import httpx

from github_stand_in import GitHubStandIn
from nights import Project, Runner
from serving import Server
from vkwatch.data.store.queries import load_runs
from vkwatch.data.store.tokens import create_token


def test_two_runners_find_a_drop_and_raise_one_issue(vkwatch, store, tmp_path):
    project, summary = Project(tmp_path / "project"), tmp_path / "summary.md"
    with Server() as server, GitHubStandIn() as github:
        settings = f'url = "{server.url}"\n[alerts]\nissues = true'
        left, right = (
            Runner(vkwatch, project, name, settings, VKWATCH_TOKEN=create_token(store, name), **github.env)
            for name in ("left", "right")
        )
        assert left.night()["changes"] == right.night()["changes"] == []
        assert not github.issues

        # The right runner loses its disk, and meets the drop at a later commit than the left one does.
        shutil.rmtree(right.home / "state")
        project.commit(100, 100, 100, 100)
        culprit = project.commit(60)
        project.commit(60, 60, 60)
        first = left.night("--exit-code", code=1)
        [change] = first["changes"]
        assert (change["kind"], change["state"], change["cause"]) == ("regression", "confirmed", "code")
        assert [alert["action"] for alert in first["alerts"]] == ["opened"]

        project.commit(60, 60)
        second = right.night("--bisect", GITHUB_STEP_SUMMARY=str(summary))
        assert "Took 3 earlier runs of this machine as its baseline." in second["notes"]
        assert [bisection["first_bad"] for bisection in second["bisections"]] == [culprit]
        assert culprit in summary.read_text()
        assert "@everyone" not in summary.read_text()

        [served] = httpx.get(f"{server.url}/api/changes").json()
        [bisection] = httpx.get(f"{server.url}/api/bisections").json()
        assert served["id"] == change["id"] == bisection["change"]
        assert {series["machine"] for series in served["series"]} == {"left", "right"}
        assert "control" in {run.purpose for run in load_runs(store) if run.machine == "right"}
        assert len([run for run in load_runs(store) if run.purpose == "history"]) == 4 * 3
        [issue] = github.issues
        assert issue["state"] == "open"
        assert culprit in issue["body"]
        assert f"{server.url}/change?id={change['id']}" in issue["body"]

        project.commit(100)
        left.night()
        assert issue["state"] == "open"  # the right runner has not seen the fix
        right.night("--exit-code")
        assert [(issue["state"], issue["state_reason"]) for issue in github.issues] == [("closed", "completed")]
        assert not github.comments
