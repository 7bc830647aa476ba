"""Stores with a planted drop, and their alerts on the stand-in for GitHub."""

from github_stand_in import REPOSITORY
from histories import noisy, runs_of
from vkwatch.data.store.database import Store
from vkwatch.data.store.ingest import add_runs
from vkwatch.jobs.sharing.alerts import AlertSettings
from vkwatch.jobs.sharing.findings import stored_findings
from vkwatch.jobs.sharing.github import GitHub
from vkwatch.jobs.sharing.issues import Issues


def connect(github, token="workflow-token", repository=REPOSITORY):
    return GitHub(repository, token, github.url, print)


def alert(github, source, token="workflow-token", repository=REPOSITORY, **settings):
    findings = stored_findings(source) if isinstance(source, Store) else source
    issues = Issues(connect(github, token, repository), AlertSettings(**settings), findings)
    return [action.action for action in issues.keep_current()]


def drop(store, first=100, **fields):
    add_runs(store, runs_of(noisy([50] * 8 + [29.5] * 4), first, **fields))
    return store


def fix(store, first=200, **fields):
    add_runs(store, runs_of(noisy([50] * 4), first, **fields))


def states(github):
    return [(issue["state"], issue["state_reason"]) for issue in github.issues]
