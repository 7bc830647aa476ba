"""The workflows' rules, and their shell steps run for real."""

import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from github_stand_in import REPOSITORY, GitHubStandIn
from nights import Project, Runner, git

HOME = Path(__file__).parents[1] / ".github"
FILES = {path.relative_to(HOME).as_posix(): yaml.safe_load(path.read_text()) for path in HOME.rglob("*.yml")}
WORKFLOWS = {name: file for name, file in FILES.items() if "jobs" in file}


def jobs_of(file):
    return list(file["jobs"].values()) if "jobs" in file else [file["runs"]]


def steps_of(file):
    return [step for job in jobs_of(file) for step in job.get("steps", ())]


def run_step(file, name, cwd, code=0, **env):
    """As a runner does: with each of the step's own variables set, if only to nothing."""
    [step] = [step for step in steps_of(FILES[file]) if step.get("name") == name]
    env = os.environ | dict.fromkeys(step.get("env", ()), "") | {key: str(value) for key, value in env.items()}
    shell = ["bash", "-e", *(["-o", "pipefail"] if "shell" in step else []), "-c", step["run"]]
    done = subprocess.run(shell, cwd=cwd / step.get("working-directory", ""), env=env, capture_output=True, text=True)
    assert done.returncode == code, done.stdout + done.stderr
    return done


@pytest.mark.parametrize("name", FILES)
def test_no_expression_is_spliced_into_a_shell_line(name):
    assert [step["run"] for step in steps_of(FILES[name]) if "${{" in step.get("run", "")] == []


@pytest.mark.parametrize("name", WORKFLOWS)
def test_gpu_runners_are_private_started_by_no_outsider_and_may_only_read(name):
    workflow = WORKFLOWS[name]
    assert workflow["permissions"] in ({}, {"contents": "read"})
    for job in jobs_of(workflow):
        runners = job["strategy"]["matrix"]["os"] if job.get("runs-on") == "${{ matrix.os }}" else [job.get("runs-on")]
        if not all(re.fullmatch(r"(ubuntu|windows|macos)-[\d.]+", str(runner)) for runner in runners):
            assert set(workflow[True]) <= {"schedule", "workflow_dispatch", "workflow_call"}  # YAML reads `on` so
            assert job["if"] == "github.event.repository.private && vars.VKWATCH_RUNNERS"
            assert "uses" in job or job["permissions"] == {"contents": "read"}
            assert "secrets" not in str(job)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


def test_with_no_server_bundles_reach_the_branch_the_site_and_the_issues(vkwatch, project, tmp_path):
    runner, fleet = Runner(vkwatch, project, "box"), tmp_path / "fleet"
    git(tmp_path, "init", "--quiet", "--bare", "--initial-branch=vkwatch-history", fleet)
    git(fleet, "branch", "vkwatch-history", git(fleet, "commit-tree", "-m", "Start", git(fleet, "write-tree")))

    def workspace(name):
        git(tmp_path, "clone", "--quiet", fleet, f"{name}/history")
        return tmp_path / name

    # Both jobs that commit start from the same commit, as those of two runners can.
    merging = [workspace("merge-0"), workspace("merge-1")]
    for number, speed in enumerate((100, 50)):
        project.commit(speed)
        measuring = workspace(f"measure-{number}")
        inputs = {"INPUT_HISTORY": "history", "INPUT_MACHINE": "box; touch x", "VKWATCH_REPO": runner.checkout}
        run_step("actions/nightly/action.yml", "Do the night", measuring, **runner.env | inputs)
        run_step("workflows/night.yml", "Gather the new bundles", measuring, RUNNER_TEMP=merging[number])
        run_step("workflows/night.yml", "Commit the new bundles", merging[number])
    assert len(git(fleet, "ls-tree", "-r", "vkwatch-history").splitlines()) == 2

    morning = workspace("morning")
    run_step("workflows/morning.yml", "Write the site", morning)
    assert "box; touch x" in (morning / "site/index.html").read_text()
    with GitHubStandIn() as github:
        run_step("workflows/morning.yml", "Keep the issues current", morning, **github.env)
    assert ["slower" in issue["title"] for issue in github.issues] == [True]


def test_only_the_reviewed_commit_of_a_pull_request_is_compared(vkwatch, project, tmp_path):
    runner, summary = Runner(vkwatch, project, "box"), tmp_path / "summary.md"
    git(project.path, "switch", "--quiet", "--create", "proposal")
    reviewed, pushed_later = project.commit(50), project.commit(25)
    git(project.path, "update-ref", "refs/pull/1/head", pushed_later)
    git(project.path, "switch", "--quiet", "master")
    git(project.path, "branch", "-D", "proposal")

    # The project has no llama-bench, so its own command is measured in that one's place.
    (shim := tmp_path / "bin").mkdir()
    (shim / "vkwatch").write_text('#!/bin/sh\nPATH="${PATH#*:}" exec vkwatch "$@" --command "sh bench.sh"\n')
    (shim / "vkwatch").chmod(0o755)
    env = runner.env | {
        "PATH": f"{shim}:{os.environ['PATH']}",
        "VKWATCH_REPO": runner.checkout,
        "RUNNER_TEMP": tmp_path,
        "GITHUB_STEP_SUMMARY": summary,
        "MACHINE": "box",
    }
    refused = run_step("workflows/compare.yml", "Compare", tmp_path, code=2, NUMBER=1, COMMIT=reviewed, **env)
    assert f"Its head is {pushed_later}" in refused.stdout
    run_step("workflows/compare.yml", "Compare", tmp_path, NUMBER=1, COMMIT=pushed_later, **env)
    (tmp_path / "comparison").rename(tmp_path / "comparisons")
    with GitHubStandIn() as github:
        github.add_issue(pull_request={})
        run_step(
            "workflows/compare.yml", "Keep the comment current", tmp_path, NUMBER=1, UPSTREAM=REPOSITORY, **github.env
        )
    assert "slower" in summary.read_text()
    assert summary.read_text().strip() in github.comments[0]["body"]

    culprit, bad = project.commit(100, 100, 40), project.commit(40, 41)
    run_step("workflows/bisect.yml", "Bisect", tmp_path, GOOD="b1", BAD=bad, **env)
    assert culprit[:9] in summary.read_text()
