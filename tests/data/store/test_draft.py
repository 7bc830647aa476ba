import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import duckdb
import pytest

from factories import make_run
from vkwatch.data.store.database import StoreError
from vkwatch.data.store.draft import drafting, is_being_filled
from vkwatch.data.store.ingest import add_runs
from vkwatch.data.store.queries import load_runs


def builds(store):
    return [run.build.number for run in load_runs(store)]


def test_everyone_reads_the_store_in_the_middle_of_a_long_write(vkwatch, store):
    add_runs(store, [make_run(1)])
    store.path.chmod(0o640)
    with drafting(store) as draft, draft.transaction():
        add_runs(draft, [make_run(2)])
        assert builds(store) == [1]
        assert len(vkwatch("results", "--json").json) == 1
        with duckdb.connect(store.path, read_only=True) as by_hand:
            assert by_hand.sql("SELECT build FROM history").fetchall() == [("b1",)]
    assert builds(store) == [1, 2]
    assert store.path.stat().st_mode & 0o777 == 0o640
    assert not store.draft_path.exists()


def test_other_writers_get_in_between_the_parts_and_nothing_is_undone(vkwatch, store):
    with drafting(store) as draft:
        add_runs(draft, [make_run(1)])
        vkwatch("token", "create", "process")
        assert is_being_filled(store)  # between two copies as well
        add_runs(draft, [make_run(2)])
        with store.session() as connection:  # its connection and temporary tables outlast the wait
            connection.execute("CREATE TEMP TABLE mine AS SELECT 7")
            add_runs(store, [make_run(3)])
            assert connection.execute("SELECT count(*), (FROM mine) FROM runs").fetchall() == [(3, 7)]
        with ThreadPoolExecutor(4) as pool:
            writes = [pool.submit(add_runs, (store, draft)[n % 2], [make_run(n)]) for n in range(4, 12)]
    assert [write.result().runs for write in writes] == [1] * 8
    assert sorted(builds(store)) == list(range(1, 12))
    assert [token["name"] for token in vkwatch("token", "list", "--json").json] == ["process"]


def test_an_interrupt_keeps_the_finished_parts(store):
    with pytest.raises(KeyboardInterrupt), drafting(store) as draft:
        add_runs(draft, [make_run(1)])
        with draft.transaction():
            add_runs(draft, [make_run(2)])
            raise KeyboardInterrupt
    assert builds(store) == [1]


KILLED = """
import os
from vkwatch.data.store.database import Store
from vkwatch.data.store.draft import drafting
with drafting(Store()) as draft:
    with draft.transaction() as connection:
        connection.execute("DELETE FROM measurements")
    os._exit(9)
"""


def test_a_killed_writers_draft_holds_nobody_up_and_is_removed(store):
    add_runs(store, [make_run(1)])
    subprocess.run([sys.executable, "-c", KILLED], timeout=120, check=False)
    assert store.draft_path.exists()
    assert not is_being_filled(store)
    add_runs(store, [make_run(2)])
    assert builds(store) == [1, 2]
    assert not store.draft_path.exists()


def test_a_write_by_hand_is_not_undone(store):
    with pytest.raises(StoreError, match="Another program wrote"), drafting(store) as draft:
        add_runs(draft, [make_run(1)])
        with duckdb.connect(store.path) as by_hand:
            by_hand.execute("CREATE TABLE mine AS SELECT 7")
    with store.session() as connection:
        assert connection.execute("FROM mine").fetchall() == [(7,)]


def test_without_room_for_a_copy_the_store_itself_is_written(store, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
    with drafting(store) as draft:
        add_runs(draft, [make_run(1)])
        assert builds(store) == [1]
    assert not store.draft_path.exists()
