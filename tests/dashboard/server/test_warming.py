import time

from factories import make_run
from vkwatch.collectors.machine.lock import machine_lock
from vkwatch.dashboard.server import warming
from vkwatch.data.store.changes import read_changes
from vkwatch.data.store.ingest import add_runs


def test_uploads_are_analysed_ahead_but_not_while_a_job_measures(store, monkeypatch):
    monkeypatch.setattr(warming, "QUIET_SECONDS", 0.02)
    add_runs(store, [make_run(1000 + n, {"tg128": 50.0 + n / 10 if n < 8 else 10.0}) for n in range(12)])
    with warming.kept_warm(store):
        with machine_lock(print):
            time.sleep(0.3)
            assert read_changes(store) == []
        for _ in range(1200):
            if changes := read_changes(store):
                break
            time.sleep(0.05)
    assert [change.kind for change in changes] == ["regression"]
