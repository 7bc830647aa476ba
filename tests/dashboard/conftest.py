import pytest

from fleet import fleet_runs
from vkwatch.dashboard.components.snapshot import take_snapshot
from vkwatch.data.store.database import Store
from vkwatch.data.store.ingest import add_runs


@pytest.fixture(scope="session")
def fleet(tmp_path_factory):
    """A snapshot of the made-up fleet, for tests that only read."""
    store = Store(tmp_path_factory.mktemp("fleet") / "store.duckdb")
    add_runs(store, fleet_runs())
    return take_snapshot(store)


@pytest.fixture
def snapshot_of(store):
    """Store some runs, and take a snapshot."""

    def take(runs):
        add_runs(store, runs)
        return take_snapshot(store)

    return take
