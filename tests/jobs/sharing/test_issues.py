import re

import pytest
from msgspec.structs import replace

from alerting import alert, drop, fix, states
from fleet_profiles import profile_runs
from github_stand_in import BOT, GitHubStandIn
from histories import noisy, recorded, runs_of
from vkwatch.data.store.database import Store
from vkwatch.data.store.ingest import add_runs
from vkwatch.jobs.changes.current import current_changes, triage
from vkwatch.jobs.sharing.findings import Findings


def test_an_issue_is_opened_once_edited_in_place_and_closed_on_recovery(github, store):
    assert alert(github, drop(store)) == ["opened"]
    assert alert(github, store) == ["unchanged"]
    assert github.issues[0]["title"] == "tg128 1.7x slower on Test GPU (b107 to b108)"
    add_runs(store, runs_of([30], 112))
    assert alert(github, store) == ["updated"]
    fix(store)
    assert alert(github, store) == ["closed"]
    assert alert(github, store) == ["unchanged"]
    assert "It recovered at b200." in github.issues[0]["body"]
    assert states(github) == [("closed", "completed")]
    assert [method for method, *_ in github.writes] == ["POST", "PATCH", "PATCH"]


def test_suspicions_improvements_and_dips_that_are_over_raise_nothing(github, store):
    add_runs(store, runs_of(noisy([50] * 8 + [40]), machine="once"))
    add_runs(store, runs_of(noisy([50] * 8 + [80] * 4), 300, machine="faster"))
    add_runs(store, runs_of(noisy([50] * 8 + [30] * 4 + [50] * 4), 500, machine="dipped"))
    assert {change.state for change in current_changes(store)} == {"suspected", "confirmed", "recovered"}
    assert alert(github, store) == []
    assert alert(github, store, kinds=("improvement",)) == ["opened"]


def test_what_a_person_does_to_an_issue_stands(github, store):
    alert(github, drop(store))
    [issue] = github.issues
    issue["title"] = "Slow since the new allocator"
    add_runs(store, runs_of([30], 112))
    alert(github, store)
    assert issue["title"] == "Slow since the new allocator"
    issue["state"] = "closed"
    add_runs(store, runs_of([30], 113))
    assert alert(github, store) == ["unchanged"]
    issue["state"] = "open"
    fix(store)
    assert alert(github, store) == ["closed"]
    issue["state"] = "open"
    assert alert(github, store) == ["unchanged"]


def test_triage_closes_an_issue_and_taking_it_back_reopens_it(github, store):
    alert(github, drop(store))
    [change] = current_changes(store)
    triage(store, change.id, "accepted")
    assert alert(github, store) == ["closed"]
    assert states(github) == [("closed", "not_planned")]
    triage(store, change.id, None)
    assert alert(github, store) == ["reopened"]


def test_runners_with_stores_of_their_own_share_an_issue_and_leave_it_to_its_opener(github, store, tmp_path):
    other = drop(Store(tmp_path / "other.duckdb"), 87, step=3, machine="other")
    add_runs(store, runs_of(noisy([50] * 8 + [30] * 4), 102))
    assert current_changes(store)[0].id != current_changes(other)[0].id
    assert (alert(github, store), alert(github, other)) == (["opened"], ["unchanged"])
    fix(other, machine="other")
    assert alert(github, other) == ["unchanged"]
    assert states(github) == [("open", None)]


def test_what_two_machines_did_to_themselves_is_two_issues(github, tmp_path):
    for name, updated_at in (("one", 108), ("two", 109)):
        store = Store(tmp_path / name)
        add_runs(store, runs_of(noisy([50] * 8), 100, machine=name, environment=recorded()))
        add_runs(store, runs_of(noisy([30] * 4), updated_at, machine=name, environment=recorded(kernel=name)))
        assert [change.cause for change in current_changes(store)] == ["environment"]
        assert alert(github, store) == ["opened"]


def test_a_fix_that_reaches_one_machine_of_two_leaves_the_one_issue_open(github, store):
    alert(github, drop(store))
    assert alert(github, drop(store, 86, step=3, machine="other")) == ["updated"]
    fix(store)
    assert alert(github, store) == ["updated"]
    fix(store, machine="other")
    assert alert(github, store) == ["closed"]
    assert len(github.issues) == 1


def test_a_second_regression_is_a_second_issue(github, store):
    alert(github, drop(store))
    add_runs(store, runs_of(noisy([30] * 4 + [15] * 4), 112))
    assert sorted(alert(github, store)) == ["opened", "updated"]


def test_of_two_issues_opened_at_one_moment_the_older_stays(github, store):
    alert(github, drop(store))
    rival = github.issues.pop()
    github.before_write = lambda: github.issues or github.issues.append(rival)
    assert alert(github, store) == ["opened", "closed"]
    assert states(github) == [("open", None), ("closed", "not_planned")]
    assert alert(github, store) == ["unchanged"]


def test_a_flood_is_held_back(github, store):
    for number in range(3):
        drop(store, 100 * (number + 1), machine=f"box-{number}")
    assert alert(github, store, most=2) == ["opened", "opened", "held back"]
    assert sorted(alert(github, store, most=2)) == ["opened", "unchanged", "unchanged"]


def test_an_issue_is_found_on_a_later_page_and_a_copy_of_its_note_is_not_believed(github, store):
    alert(github, drop(store))
    body = github.issues.pop()["body"]
    github.add_issue(body=body)
    github.add_issue(body=body, labels=["vkwatch"], pull_request={})
    for _ in range(230):
        github.add_issue(labels=["vkwatch"], state="closed")
    assert alert(github, store) == ["opened"]
    assert alert(github, store) == ["unchanged"]
    assert sum("page=3" in path for _, path, _ in github.requests) == 3


def test_a_token_whose_labels_are_dropped_still_finds_its_issue(github, store):
    assert alert(github, drop(store), "visitor-token") == ["opened"]
    assert github.issues[0]["labels"] == []
    assert alert(github, store, "visitor-token") == ["unchanged"]


def test_an_empty_source_closes_nothing(github, store):
    alert(github, drop(store))
    assert alert(github, Findings([], [])) == []
    assert states(github) == [("open", None)]


def test_the_command(vkwatch, store):
    drop(store)
    with GitHubStandIn() as github:
        assert "GITHUB_TOKEN" in vkwatch("alert", env=github.env | {"GITHUB_TOKEN": ""}, code=2).stderr
        assert "Opened: tg128" in vkwatch("alert", "--dry-run", env=github.env).stdout
        assert not github.writes
        [action] = vkwatch("alert", "--json", env=github.env).json
        assert (action["action"], action["url"]) == ("opened", github.issues[0]["html_url"])
        vkwatch("alert", "--pull-request", 1, env=github.env, input="", code=2)
        vkwatch("alert", "--pull-request", 1, env=github.env, input="Level ±1%\r\n")
        assert [comment["body"].splitlines()[-1] for comment in github.comments] == ["Level ±1%"]


def test_an_issue_that_version_0_1_wrote_is_kept_and_closed(github, store):
    marker = (
        '<!-- vkwatch {"change":{"id":"r9f9604","kind":"regression",'
        '"machines":["c75d5fbf"],"numbers":[108,108]},"ended":false,"title":"62cfc2dd"} -->'
    )
    github.add_issue("tg128 1.7x slower on Test GPU (b107 to b108)", marker, ["vkwatch"], BOT)
    assert alert(github, drop(store)) == ["updated"]
    assert github.issues[0]["body"].startswith(marker)
    fix(store)
    assert alert(github, store) == ["closed"]


def test_an_alert_says_where_the_time_went_and_a_minor_op_raises_none(github, store):
    add_runs(store, profile_runs())
    regressions = [change for change in current_changes(store) if change.kind == "regression"]
    [speed], [op] = ([c for c in regressions if bool(c.shifts[0].series.op) is of_op] for of_op in (False, True))
    assert alert(github, Findings([speed, replace(op, cost=0.004)], [])) == ["opened"]
    assert re.search(r"GLU \+\d+.*outside ops", github.issues[0]["body"])
    # From another store, an op's change at the same builds is not taken for the speed's.
    assert alert(github, Findings([replace(op, cost=0.006)], [])) == ["opened"]


@pytest.mark.parametrize("test", ["tg32", "tg128"])  # the ops are timed at tg32
def test_a_commit_that_slows_a_test_and_its_op_raises_one_alert(github, store, test):
    add_runs(store, profile_runs(test))
    assert sum(change.gates for change in current_changes(store)) == 2
    assert alert(github, store) == ["opened"]
    assert github.issues[0]["title"].startswith(test)


@pytest.mark.parametrize("shared_store", [True, False])
def test_a_dismissed_issue_does_not_cover_another_machines_drop(github, store, tmp_path, shared_store):
    alert(github, drop(store))
    triage(store, current_changes(store)[0].id, "dismissed")
    alert(github, store)
    alert(github, drop(store if shared_store else Store(tmp_path / "other.duckdb"), machine="other"))
    assert states(github) == [("closed", "not_planned"), ("open", None)]
