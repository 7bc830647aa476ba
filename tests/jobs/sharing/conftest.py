import time
from types import SimpleNamespace

import pytest

import github_stand_in
from github_stand_in import GitHubStandIn
from vkwatch.jobs.sharing import github as client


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
