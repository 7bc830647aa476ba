import csv
import json
from pathlib import Path

import duckdb
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from factories import make_run, subject
from vkwatch.data.bundle import BundleError, append_to_bundle, bundle_bytes, read_bundle
from vkwatch.data.model.runs import Build, Failure, Measurement
from vkwatch.data.store.database import Store
from vkwatch.data.store.ingest import add_runs
from vkwatch.data.store.queries import list_builds, load_runs

FIELDS = "machine device driver policy benchmark model test size_bytes commit build_number value stddev unit failure"


@pytest.fixture
def runs(store):
    runs = [
        make_run(Build(commit="abcdef123", number=5000), {"pp512 @ d64": 900.5, "tg128": 50.25}, machine="=cmd()"),
        make_run(5001, policy="prefer-host", simulated=True),
        make_run(5002, {"tg128": None}, failure=Failure(kind="device_lost", signature="device lost", log="±")),
    ]
    add_runs(store, runs)
    return runs


def test_results(vkwatch, runs):
    rows = vkwatch("results", "--json").json
    assert list(rows[0])[:14] == FIELDS.split()
    assert [(row["build_number"], row["value"], row["failure"]) for row in rows] == [
        (5000, 900.5, None),
        (5000, 50.25, None),
        (5001, 50.0, None),
        (5002, None, "device_lost"),
    ]
    assert vkwatch("results", "--json", "--limit", "3").json == rows[1:]
    assert vkwatch("results", "--json", "--model", "'; DROP TABLE runs; --").json == []
    assert "50 t/s [simulated]" in vkwatch("results", "--build", "b5001").stdout


def test_an_exported_bundle_loses_nothing(vkwatch, runs):
    vkwatch("export", "all.vkw")
    vkwatch("import", "all.vkw", "--db", "other.duckdb")
    assert list(load_runs(Store("other.duckdb"))) == runs


def test_tables(vkwatch, runs):
    for name in ("it's.csv", "all.parquet", "all.jsonl"):
        vkwatch("export", name)
    with Path("it's.csv").open(newline="") as file:
        assert [(row["machine"], row["value"]) for row in csv.DictReader(file)][1:3] == [
            ("'=cmd()", "50.25"),
            ("box", "50.0"),
        ]
    assert duckdb.sql("SELECT machine, value FROM 'all.parquet'").fetchall()[0] == ("=cmd()", 900.5)
    lines = [json.loads(line) for line in Path("all.jsonl").read_text().splitlines()]
    assert [(row["build_commit"], row["gpu_info"], row["n_prompt"], row["n_gen"], row["n_depth"]) for row in lines] == [
        ("abcdef123", "Test GPU", 512, 0, 64),
        ("abcdef123", "Test GPU", 0, 128, 0),
        ("b5001", "Test GPU [prefer-host]", 0, 128, 0),
    ]


def test_controls_are_not_exported_as_llama_bench_rows(vkwatch, store):
    add_runs(store, [make_run(5000, {"tg128": 50.0}), replace(make_run(5000, {"tg128": 9.0}), purpose="control")])
    vkwatch("export", "all.jsonl")
    assert json.loads(Path("all.jsonl").read_text())["avg_ts"] == 50.0


def test_an_empty_export_leaves_the_old_file(vkwatch, runs):
    Path("old.csv").write_text("kept")
    vkwatch("export", "old.csv", "--machine", "nobody", code=2)
    assert Path("old.csv").read_text() == "kept"


def test_forget_takes_whole_runs_and_their_builds(vkwatch, store, runs):
    vkwatch("forget", "--yes", code=2)
    vkwatch("forget", "--yes", "--model", "", code=2)
    vkwatch("forget", runs[0].id, "--yes")
    assert list(load_runs(store)) == runs[1:]
    assert [(stored.position, stored.build.number) for stored in list_builds(store)] == [(0, 5001), (1, 5002)]


def test_a_bundle_grows_run_by_run_and_never_overwrites_another_file(runs):
    for run in runs:
        append_to_bundle(Path("night.vkw"), [run])
    with Path("night.vkw").open("rb") as file:
        assert list(read_bundle(file)) == runs
    Path("notes").write_text("mine")
    with pytest.raises(BundleError, match="not a bundle"):
        append_to_bundle(Path("notes"), runs)
    assert Path("notes").read_text() == "mine"


@given(st.floats(allow_nan=False, allow_infinity=False), st.text(min_size=1, max_size=20))
def test_any_figure_and_name_survive_a_bundle(tmp_path, value, name):
    run = replace(make_run(values={"tg128": value}), machine=name)
    (tmp_path / "one.vkw").write_bytes(bundle_bytes([run]))
    with (tmp_path / "one.vkw").open("rb") as file:
        assert list(read_bundle(file)) == [run]


def test_builds_stay_apart_where_the_script_cuts_their_names_to_the_shortest(vkwatch, store):
    labels = [("pr", 9221), ("pr", 9222), ("it's a long label 1", None), ("it's a long label 2", None)]
    builds = [9221, 9222, Build(commit="abcdef1", number=9223), *(Build(label=a, number=b) for a, b in labels)]
    add_runs(store, [make_run(build) for build in (*builds, 9223)])
    vkwatch("export", "all.jsonl")
    *names, again = [json.loads(line)["build_commit"] for line in Path("all.jsonl").read_text().splitlines()]
    assert len({name[: min(map(len, names))] for name in names}) == len(builds)
    assert again == names[2]
    assert "'" not in "".join(names)


def test_a_profile_is_not_exported_as_llama_bench_rows(vkwatch, store):
    op = Measurement(subject=subject(benchmark="profile", unit="us", better="lower", op="GLU", calls=1), value=9.0)
    add_runs(store, [make_run(), replace(make_run(), measurements=(op,))])
    vkwatch("export", "all.jsonl")
    assert json.loads(Path("all.jsonl").read_text())["avg_ts"] == 50.0
