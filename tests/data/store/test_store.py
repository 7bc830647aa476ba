import subprocess
import sys
import threading
import time
from datetime import UTC, datetime

import duckdb
import pytest
from msgspec.structs import replace

from factories import make_run, subject
from vkwatch.data.model.runs import Build, Environment, Failure, Measurement, Policy
from vkwatch.data.model.series import Aliases
from vkwatch.data.store.database import StoreError
from vkwatch.data.store.derive import set_aliases
from vkwatch.data.store.ingest import Added, add_runs
from vkwatch.data.store.queries import find_build, list_builds, list_series, load_runs
from vkwatch.data.store.selection import Selection


def query(store, sql):
    with store.session() as connection:
        return connection.execute(sql).fetchall()


def test_a_run_comes_back_whole(store):
    run = replace(
        make_run(Build(commit="a" * 40, number=7, committed_at=datetime(2025, 1, 2, tzinfo=UTC))),
        measurements=(
            Measurement(subject=subject("pp512"), value=0.1 + 0.2, stddev=0.5, samples=(1.5, 1e-9), extra={"x": [1]}),
            Measurement(subject=subject("tg128"), value=None),
        ),
        policy=Policy("mine", {"A": "1"}),
        environment=Environment(facts={"kernel": "6.1"}),
        failure=Failure(kind="assert", signature="x failed", log='it\'s ± "so"\n'),
        started_at=datetime(2025, 1, 3, 4, 5, 6, 789, tzinfo=UTC),
        purpose="control",
        simulated=True,
    )
    add_runs(store, [run])
    assert list(load_runs(store)) == [run]
    assert query(store, "SELECT test, failure FROM results ORDER BY test") == [("pp512", None), ("tg128", "assert")]


def test_the_same_run_twice_changes_nothing_but_a_rerun_is_new(store):
    run = make_run()
    assert add_runs(store, [run, run]) == Added(1, 1)
    revisions = query(store, "SELECT revision FROM series")
    assert add_runs(store, [run]) == Added(0, 0)
    assert query(store, "SELECT revision FROM series") == revisions
    assert add_runs(store, [make_run()]) == Added(1, 1)
    assert query(store, "SELECT revision FROM series") > revisions
    assert query(store, "SELECT build, value, runs FROM history") == [("b5000", 50.0, 2)]


def test_only_its_sender_can_add_to_a_run(store):
    add_runs(store, [make_run(values={"pp512": 1.0}, id="r")], uploader="a")
    grown = make_run(values={"pp512": 1.0, "tg128": 2.0}, id="r")
    assert add_runs(store, [grown], uploader="b") == Added(0, 0)
    assert add_runs(store, [grown], uploader="a") == Added(0, 1)
    assert list(load_runs(store)) == [grown]


def test_a_failed_transaction_leaves_nothing(store):
    with pytest.raises(KeyboardInterrupt), store.transaction():
        add_runs(store, [make_run()])
        raise KeyboardInterrupt
    assert (list(load_runs(store)), list_series(store), list_builds(store)) == ([], {}, [])


def test_a_build_is_found_by_any_of_its_names_and_a_variant_never_passes_for_it(store):
    full = "b044a0fe3" + "0" * 31
    builds = [Build(number=4678), Build(commit=full[:7], number=4678), Build(commit=full, number=4678)]
    add_runs(store, [make_run(build) for build in [*builds, Build(commit=full, number=4678, label="patch")]])
    assert [(b.position, b.build.name) for b in list_builds(store)] == [(0, "b4678"), (None, "patch on b4678")]
    for name in ("b4678", "4678", "b044a0f", full):
        assert find_build(store, name).build == builds[2]
        assert len(list(load_runs(store, Selection(build=name)))) == 3
    assert len(list(load_runs(store, Selection(build="patch")))) == 1


def test_aliases_join_series_and_can_be_taken_back(store):
    add_runs(store, [make_run(machine="old"), make_run(machine="new")])
    set_aliases(store, Aliases(machine={"old": "new"}))
    assert [series.machine for series in list_series(store).values()] == ["new"]
    set_aliases(store, Aliases())
    assert sorted(series.machine for series in list_series(store).values()) == ["new", "old"]


def test_a_newer_store_is_refused(store):
    query(store, "INSERT INTO migrations VALUES ('999_future.sql')")
    with pytest.raises(StoreError, match="newer vkwatch"):
        list_series(store)


def test_a_file_that_is_no_store_is_left_alone(store):
    store.path.write_text("my notes\n" * 1000)
    with pytest.raises(StoreError, match="Cannot use the store"):
        list_series(store)
    assert store.path.read_text() == "my notes\n" * 1000


def test_views_can_be_queried_by_hand(store):
    add_runs(store, [make_run()])
    with duckdb.connect(store.path, read_only=True) as connection:
        assert connection.sql("SELECT machine, runs FROM machines").fetchall() == [("box", 1)]
        assert connection.sql("FROM failures").fetchall() == []


WRITER = """
from vkwatch.data.store.database import Store
for _ in range(10):
    with Store().transaction() as connection:
        connection.execute("INSERT INTO turns VALUES (nextval('revisions'), 'writer')")
"""


def test_busy_readers_do_not_starve_a_writer(store):
    query(store, "CREATE TABLE turns (turn INTEGER, who VARCHAR)")
    done = threading.Event()

    def read():
        while not done.is_set():
            with store.session() as connection:
                connection.execute("INSERT INTO turns VALUES (nextval('revisions'), 'reader')")
                time.sleep(0.05)

    readers = [threading.Thread(target=read) for _ in range(4)]
    for reader in readers:
        reader.start()
    try:
        subprocess.run([sys.executable, "-c", WRITER], check=True, timeout=120)
    finally:
        done.set()
        for reader in readers:
            reader.join()
    turns = "".join(who[0] for (who,) in query(store, "SELECT who FROM turns ORDER BY turn")).strip("r")
    assert turns.count("w") == 10
    assert max(map(len, turns.split("w"))) <= 4, turns
