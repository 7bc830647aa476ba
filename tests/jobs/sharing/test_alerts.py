import re
import time
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

import github_stand_in
from factories import GPU
from github_stand_in import BOT, REPOSITORY, GitHubStandIn
from histories import crash, noisy, recorded, runs_of
from vkwatch.data.errors import VkwatchError
from vkwatch.data.store.database import Store
from vkwatch.data.store.ingest import add_runs
from vkwatch.jobs.changes.current import current_changes, triage
from vkwatch.jobs.sharing import github as client
from vkwatch.jobs.sharing.alerts import AlertSettings
from vkwatch.jobs.sharing.comment import keep_comment
from vkwatch.jobs.sharing.findings import Findings, stored_findings
from vkwatch.jobs.sharing.github import GitHub, Issue
from vkwatch.jobs.sharing.issues import Issues
from vkwatch.jobs.sharing.messages import truncated


@pytest.fixture
def clock(monkeypatch):
    """Both sides share a clock that sleeping moves at once."""
    slept = []
    shared = SimpleNamespace(time=lambda: time.time() + sum(slept), sleep=slept.append, slept=slept)
    monkeypatch.setattr(client, "time", shared)
    monkeypatch.setattr("tenacity.nap.time", shared)
    monkeypatch.setattr(github_stand_in, "time", shared)
    return shared


@pytest.fixture
def github(clock):
    with GitHubStandIn() as stand_in:
        yield stand_in


def connect(github, token="workflow-token", repository=REPOSITORY):
    return GitHub(repository, token, github.url, print)


def alert(github, source, token="workflow-token", repository=REPOSITORY, **settings):
    findings = stored_findings(source) if isinstance(source, Store) else source
    issues = Issues(connect(github, token, repository), AlertSettings(**settings), findings)
    return [action.action for action in issues.keep_current()]


def drop(store, first=100, **fields):
    add_runs(store, runs_of(noisy([50] * 8 + [30] * 4), first, **fields))
    return store


def fix(store, first=200, **fields):
    add_runs(store, runs_of(noisy([50] * 4), first, **fields))


def states(github):
    return [(issue["state"], issue["state_reason"]) for issue in github.issues]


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


def test_the_token_follows_no_link_to_another_server(github, store):
    for _ in range(101):
        github.add_issue(labels=["vkwatch"])
    with GitHubStandIn() as other:
        github.pages_at = other.url
        with pytest.raises(VkwatchError, match="another host"):
            alert(github, store)
    assert other.requests == []


def test_a_token_whose_labels_are_dropped_still_finds_its_issue(github, store):
    assert alert(github, drop(store), "visitor-token") == ["opened"]
    assert github.issues[0]["labels"] == []
    assert alert(github, store, "visitor-token") == ["unchanged"]


def test_a_renamed_repository_is_followed(github, store):
    assert alert(github, drop(store), repository="team/old-name") == ["opened"]


@pytest.mark.parametrize("trouble", ["secondary", "secondary, no header", "502 before", "502 after"])
def test_a_write_that_goes_wrong_makes_exactly_one_issue_or_comment(github, store, trouble):
    github.troubles = [trouble]
    assert alert(github, drop(store)) == ["opened"]
    github.troubles = [trouble]
    keep_comment(connect(github), 1, "Level.")
    assert (len(github.issues), len(github.comments), github.too_soon) == (1, 1, 0)


@pytest.mark.parametrize("remaining", [0, 2])
def test_a_spent_rate_limit_is_waited_out(github, store, clock, remaining):
    github.remaining, github.reset = remaining, int(clock.time()) + 300
    assert alert(github, drop(store)) == ["opened"]
    assert github.too_soon == 0
    assert sum(clock.slept) > 290


def test_a_long_rate_limit_is_left_for_later(github, store, clock):
    github.remaining = 0
    with pytest.raises(VkwatchError, match=r"rate limit exceeded.*Try again in 60 minutes"):
        alert(github, store)
    assert (len(github.requests), sum(clock.slept)) == (1, 0)


def test_refusals_name_their_cause(github, store):
    drop(store)
    with pytest.raises(VkwatchError, match=r"401.*Bad credentials. Check \$GITHUB_TOKEN"):
        alert(github, store, "expired")
    with pytest.raises(VkwatchError, match=r"403.*needs write access"):
        alert(github, store, "read-only-token")
    with pytest.raises(VkwatchError, match=r"404.*repository's name"):
        alert(github, store, repository="team/absent")
    with pytest.raises(VkwatchError, match=r"422.*body is too long"):
        connect(github).create("/issues", Issue, lambda: None, title="Long", body="x" * 65537)
    github.has_issues = False
    with pytest.raises(VkwatchError, match=r"410.*Turn issues on"):
        alert(github, store)
    assert len(github.writes) == 3  # none was tried again


def test_imported_text_mentions_nobody_and_adds_no_markup(github, store):
    hostile = "@octocat #12 <img src=x> [a](http://example.invalid) --> `" + "x" * 400
    drop(store, machine=hostile, device=replace(GPU, name=hostile))
    add_runs(store, runs_of(noisy([50] * 4), 300))
    failed = [crash(build, signature=hostile) for build in (304, 305, 306)]
    log = "```\n@octocat\n" + "y" * 70_000
    add_runs(store, [replace(run, failure=replace(run.failure, log=log)) for run in failed])
    assert alert(github, store) == ["opened", "opened"]
    for issue in github.issues:
        note, _, text = issue["body"].partition("\n")
        assert note.count("-->") == 1
        prose = text.split("````")[0].replace("<sub>", "").replace("</sub>", "")
        assert "octocat" in prose
        assert not re.search(r"@\w|#\d|(?<!\\)[<\[]", prose)
        assert not re.search(r"@\w|#\d|`", issue["title"])


def test_a_pull_request_gets_one_comment(github):
    github.add_issue(pull_request={})
    github.add_comment(1, "<!-- vkwatch comparison -->\nA visitor's copy")
    for _ in range(150):
        github.add_comment(1, "Thanks", BOT)
    done = [keep_comment(connect(github), 1, text).action for text in ("Slower, @octocat", "Level", "Level")]
    assert done == ["commented", "updated", "unchanged"]
    assert len(github.comments) == 152
    assert github.comments[-1]["body"].endswith("\nLevel")
    keep_comment(connect(github), 1, "| @octocat |\n" * 20_000)
    assert "@octocat" not in github.comments[-1]["body"]
    assert github.comments[-1]["body"].endswith("(Cut short here, to fit.)")


@given(st.lists(st.text(max_size=60), max_size=20).map("\n".join), st.integers(40, 400))
def test_truncated_text_fits_and_keeps_whole_lines(text, most):
    cut = truncated(text, most)
    assert len(cut) <= most
    kept = cut.removesuffix("\n\n(Cut short here, to fit.)")
    assert not kept or f"{text}\n".startswith(f"{kept}\n")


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
