import pytest

from factories import make_run
from vkwatch.data.store import sorting
from vkwatch.data.store.forget import forget_runs
from vkwatch.data.store.ingest import add_runs
from vkwatch.data.store.queries import load_runs
from vkwatch.data.store.selection import Selection
from vkwatch.jobs.changes.current import current_changes


@pytest.fixture(autouse=True)
def short_stretches(monkeypatch):
    monkeypatch.setattr(sorting, "STRETCH", 9)


def nights(count):
    return [
        make_run(1000 + n, {"pp512": 300.0 + n % 2, "tg128": 50.0 + n % 2 if n < 8 else 10.0}) for n in range(count)
    ]


def subjects_on_disk(store):
    with store.session() as connection:
        return [key for (key,) in connection.execute("SELECT subject_key FROM measurements ORDER BY rowid").fetchall()]


def test_analysis_sorts_whole_stretches_and_every_run_stays_as_it_was(store):
    add_runs(store, runs := nights(12))
    assert [change.kind for change in current_changes(store)] == ["regression"]
    assert subjects_on_disk(store) == [1, 2] * 2 + ([1] * 5 + [2] * 5) * 2
    assert list(load_runs(store)) == runs
    assert not sorting.needs_sorting(store)


def test_runs_that_take_the_keys_of_forgotten_ones_are_sorted_too(store):
    add_runs(store, nights(5))
    sorting.sort_measurements(store)
    forget_runs(store, Selection())
    add_runs(store, nights(5))
    sorting.sort_measurements(store)
    assert subjects_on_disk(store) == [1] * 5 + [2] * 5
