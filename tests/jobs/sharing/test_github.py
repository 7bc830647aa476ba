import pytest

from alerting import alert, connect, drop
from github_stand_in import GitHubStandIn
from vkwatch.data.errors import VkwatchError
from vkwatch.jobs.sharing.alerts import keep_comment
from vkwatch.jobs.sharing.github import Issue


def test_the_token_follows_no_link_to_another_server(github, store):
    for _ in range(101):
        github.add_issue(labels=["vkwatch"])
    with GitHubStandIn() as other:
        github.pages_at = other.url
        with pytest.raises(VkwatchError, match="another host"):
            alert(github, store)
    assert other.requests == []


def test_a_renamed_repository_is_followed(github, store):
    assert alert(github, drop(store), repository="team/old-name") == ["opened"]


@pytest.mark.parametrize(
    "trouble", ["secondary", "429, no header", "403, no header", "502 before", "502 after", "no answer"]
)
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


def test_a_server_that_keeps_failing_ends_in_an_error_and_no_issue(github, store):
    github.troubles = ["502 before"] * 9
    with pytest.raises(VkwatchError, match="502"):
        alert(github, drop(store))
    assert (len(github.writes), github.issues) == (5, [])
