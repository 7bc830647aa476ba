import gzip
import json
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from unittest.mock import Mock

import duckdb
import pytest
from msgspec.structs import replace

from command import VKWATCH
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


def test_ctrl_c_during_a_query_is_an_interruption_and_not_a_fault(store):
    earlier = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), store.transaction() as connection:
            add_runs(store, [make_run()])
            signal.setitimer(signal.ITIMER_REAL, 0.02)
            connection.execute("SELECT sum(hash(number)) FROM range(300_000_000) AS numbers(number)").fetchall()
    finally:
        signal.signal(signal.SIGALRM, earlier)
    assert list(load_runs(store)) == []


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


@pytest.mark.parametrize(
    ("message", "waits"),
    [
        ("Could not set lock on file: Conflicting lock is held in duckdb (PID 7)", True),
        ("The process cannot access the file because it is being used by another process.", True),
        ("Der Prozess kann nicht auf die Datei zugreifen.\nFile is already open in duckdb.exe (PID 7)", True),
        ("Corrupt database file: computed checksum 1 does not match stored checksum 2 in block at location 3", False),
    ],
)
def test_a_file_in_use_is_waited_for_in_any_systems_words(store, message, waits):
    connection = Mock(**{"execute.side_effect": [duckdb.IOException(message), None]})
    with suppress(duckdb.IOException):
        store._attach(connection)
    assert (connection.execute.call_count == 2) is waits


def test_a_program_that_has_the_file_open_is_waited_for(store):
    add_runs(store, [make_run()])
    script = f"import duckdb, time; held = duckdb.connect({str(store.path)!r}); print(flush=True); time.sleep(0.5)"
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as by_hand:
        by_hand.stdout.readline()
        assert len(list_series(store)) == 1


def test_the_manual_names_the_duckdb_that_opens_a_store(store):
    [(needed,)] = query(store, "SELECT tags['storage_version'] FROM duckdb_databases() WHERE database_name = 'store'")
    manual = (Path(__file__).parents[3] / "docs/hosting.md").read_text(encoding="utf-8")
    assert f"DuckDB {needed.removeprefix('v').removesuffix('.0+')} or later" in manual


@pytest.mark.parametrize(
    "command", ["changes --check", "results", "compare b1 b2", "export out.csv", "token list", "forget x --yes"]
)
def test_a_command_that_adds_nothing_makes_no_store(vkwatch, tmp_path, command):
    Path("vkwatch.toml").write_text("[aliases.machine]\nold = 'new'")
    assert "no store at" in vkwatch(*command.split(), "--db", "new/typo.duckdb", code=2).stderr
    vkwatch(*command.split(), code=None)
    assert [path.name for path in tmp_path.iterdir()] == ["vkwatch.toml"]


def test_a_released_store_can_be_read_but_not_written_where_it_is_read_only(tmp_path):
    (folder := tmp_path / "disk").mkdir()
    content = gzip.decompress((Path(__file__).parents[1] / "released/0.1.0/store.duckdb.gz").read_bytes())
    (path := folder / "store.duckdb").write_bytes(content)
    path.chmod(0o444)
    folder.chmod(0o555)
    obeying_modes = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []

    def run(*arguments):
        return subprocess.run([*obeying_modes, VKWATCH, *arguments, "--db", path], capture_output=True, text=True)

    Path("vkwatch.toml").write_text("[aliases.machine]\nold = 'new'")
    assert json.loads(run("changes", "--json").stdout)
    refused = run("token", "create", "ann")
    assert (refused.returncode, refused.stdout, "it is read-only" in refused.stderr) == (2, "", True)
    assert (list(folder.iterdir()), path.read_bytes()) == ([path], content)
    folder.chmod(0o755)
