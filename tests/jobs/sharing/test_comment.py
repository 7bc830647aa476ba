from alerting import connect
from github_stand_in import BOT
from vkwatch.jobs.sharing.alerts import keep_comment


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


def test_the_comment_that_version_0_1_wrote_is_edited(github):
    github.add_issue(pull_request={})
    github.add_comment(1, "<!-- vkwatch comparison -->\n\nSlower", BOT)
    assert keep_comment(connect(github), 1, "Level").action == "updated"
