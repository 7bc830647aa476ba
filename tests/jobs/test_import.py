import gzip
import json
import subprocess

import pytest

from factories import make_run
from pastes import as_csv, as_jsonl, banner, piped, reading, record, records, table, trailer
from vkwatch.collectors.models.files import open_model
from vkwatch.collectors.readers.files import MAX_TEXT_BYTES
from vkwatch.data.bundle import bundle_bytes
from vkwatch.data.store.ingest import Added, add_runs
from vkwatch.data.store.queries import list_builds, list_series, load_runs
from vkwatch.jobs import import_
from vkwatch.jobs.import_ import Reading, Source, store_reading

CRASH = banner() + "terminate called after throwing an instance of 'vk::DeviceLostError'\n"


@pytest.fixture
def add(store):
    return lambda *texts, **options: store_reading(store, reading(*texts, **options))


def stored(store):
    return [(run.build.name, run.policy.name, [m.value for m in run.measurements]) for run in load_runs(store)]


def test_a_markdown_log_may_grow_row_by_row_and_gain_its_build_last(store, add):
    assert add(banner() + table(tg=None)) == Added(1, 1)
    assert add(banner() + table()) == Added(0, 1, replaced=1)
    assert add(banner() + table(build=5000)) == Added(0, 0, replaced=1)
    assert add(banner() + table(build=5000) + table(build=5000)) == Added(1, 2)
    assert add(banner() + table(tg=None), name="older copy") == Added(0, 0)
    assert stored(store) == [("b5000", "default", [1234.56, 45.67])] * 2
    assert [found.build.name for found in list_builds(store)] == ["b5000"]


@pytest.mark.parametrize("write", [as_jsonl, as_csv, lambda rows: json.dumps(rows, indent=1)])
def test_a_file_of_rows_adds_only_what_is_new(add, write):
    rows = records() + records(test_time="2025-04-02T10:00:00Z")
    assert [add(write(rows[:size])).measurements for size in (1, 3, 3, 4, 2)] == [1, 2, 0, 1, 0]


def test_a_log_that_grows_into_a_crash(store, add):
    add(banner() + table(tg=None))
    add(banner() + table(tg=None) + "Segmentation fault\n")
    assert stored(store) == [("unknown build", "default", [1234.56, None])]


def test_runs_that_only_begin_alike_are_all_kept(store, add):
    texts = [table(build=5000), table(tg=40, build=5000), table(build=5001), table(tg=41)]
    assert [add(text) for text in texts] == [Added(1, 2)] * 4
    assert add(table(build=5000), policy="prefer-host") == Added(1, 2, copies=1)
    assert add(table(build=5000), machine="twin") == Added(1, 2, copies=2)
    assert add(table(700) + table(700, build=5002)) == Added(2, 4)
    assert add(table(700) + table(700, build=5002), *texts) == Added(0, 0)


def test_the_same_crash_on_two_nights_is_two_runs_but_a_second_import_is_none(add):
    assert add(CRASH, CRASH) == Added(2, 2)
    assert add(CRASH, CRASH) == add(CRASH, name="renamed") == Added(0, 0)
    assert add(CRASH, build="b5000") == Added(0, 0, replaced=1)
    assert add(CRASH, build="b5001") == Added(1, 1)


def test_mapping_labels_replaces_the_first_reading(store, add):
    text = piped(("test", "master t/s", "patch t/s"), ("tg16", "15.0", "50.0"))
    add(text)
    assert add(text, labels={"patch": "policy=device-local"}, build="b4600") == Added(0, 0, replaced=2)
    assert add(text) == Added(0, 0)
    assert stored(store) == [("b4600", "default", [15]), ("b4600", "device-local", [50])]


def test_one_sender_cannot_replace_another_s_run(store):
    add_runs(store, reading(table()), uploader="a")
    assert add_runs(store, reading(table(build=5000)), uploader="b") == Added(1, 2)


def test_an_import_stored_in_parts_loses_nothing(store, add, monkeypatch):
    monkeypatch.setattr(import_, "_MEASUREMENTS_AT_ONCE", 3)
    text = as_jsonl(row for number in range(5000, 5005) for row in records(build_number=number))
    assert add(text) == Added(5, 10)
    assert list(load_runs(store)) == list(reading(text))


@pytest.mark.parametrize(
    ("place", "inserted", "by_workers"),
    [(80, '{"build_commit": "abc', True), (40, banner(), False), (78, as_jsonl(records()), False)],
    ids=["cut off", "a log among the rows", "a run twice"],
)
def test_workers_read_a_large_file_as_one_process_does(store, tmp_path, monkeypatch, place, inserted, by_workers):
    rows = as_jsonl(row for number in range(5000, 5040) for row in records(build_number=number)).splitlines(True)
    (path := tmp_path / "rows.jsonl").write_text("".join([*rows[:place], inserted, *rows[place:]]))
    alone, shared = Reading([path]), Reading([path])
    runs = list(alone)
    monkeypatch.setattr(import_, "_SPAN_BYTES", path.stat().st_size // 5)
    monkeypatch.setattr(import_, "usable_cores", lambda: 2)
    monkeypatch.setattr(import_, "tell_twins_apart", None if by_workers else import_.tell_twins_apart)
    assert store_reading(store, shared) == Added(len(runs), sum(len(run.measurements) for run in runs))
    assert list(load_runs(store)) == runs
    assert shared.files == alone.files


def test_private_text_in_any_field_is_scrubbed(store, add):
    add(as_jsonl([record(), record(0, 128, cache="/home/ann/cache") | {"cwd": "/home/ann/work", "api_token": "1234"}]))
    [run] = load_runs(store)
    assert "ann" not in repr(run)
    assert run.measurements[1].extra.items() >= {"cwd": "~/work", "api_token": "<secret>"}.items()


def test_a_bundle_comes_in_whole_and_a_damaged_one_in_part():
    runs = [make_run(number) for number in range(5000, 5200)]
    data = bundle_bytes(runs)
    assert list(Reading([Source(data)])) == runs
    assert {run.machine for run in reading(data, machine="other")} == {"other"}
    damaged = reading(data[:-20])
    assert 0 < len(list(damaged)) < len(runs) and damaged.partial


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (b"[" * 100_000, "nest at most"),
        (
            json.dumps(record() | {"x": 1}).replace('"x": 1', '"x": ' + "[0, " * 70 + "0" + "]" * 70).encode(),
            "nest at most",
        ),
        (bytes(range(256)) * 40 + bytes(5000), "not text"),
        (b"SQLite format 3\0" + b"x" * 5000, "not a readable SQLite file"),
        (b"\x1f\x8b" + b"x" * 50, "not a whole gzip file"),
        (as_jsonl(records()).encode() + b"x" * 3 * 2**20, "a line may have at most"),
    ],
    ids=range(6),
)
def test_what_cannot_be_read_is_refused_by_name(data, problem):
    refused = reading(data)
    assert list(refused) == []
    assert problem in refused.files[0].skipped[0].text


def test_the_command_says_what_it_read_and_skipped(vkwatch, tmp_path):
    (folder := tmp_path / "logs" / "night").mkdir(parents=True)
    (folder / "good.log").write_text(banner() + table(build=5000), encoding="utf-16")
    (folder / "crash.log").write_text(CRASH)
    (folder / "LICENSE").write_text("Do as you like.")
    assert "Machine: imported-test-card-100 (the hardware that it names)" in vkwatch("import", "logs").stdout

    (folder / "bad.md").write_text(table(900, build=5001).replace("45.67", "fast"), encoding="utf-8")
    (folder / "notes.txt").write_text("Nothing here.")
    with (folder / "huge.log").open("wb") as huge:
        huge.truncate(MAX_TEXT_BYTES + 1)
    done = vkwatch("import", "logs", "missing.json", code=2)
    assert "Added 1 measurement in 1 new run." in done.stdout
    assert done.stderr.splitlines() == [
        "logs/night/bad.md:4: skipped: t/s is not a number: 'fast ± 0.50'",
        "logs/night/huge.log: skipped: text may have at most 64 MiB. A JSONL, CSV or SQLite file can be larger.",
        "logs/night/notes.txt: skipped: it holds no results that vkwatch can read, and no sign of a failure",
        "missing.json: skipped: No such file or directory",
    ]
    assert [(row["build_number"], row["value"], row["failure"]) for row in vkwatch("results", "--json").json] == [
        (None, None, "device_lost"),
        (5000, 1234.56, None),
        (5000, 45.67, None),
        (5001, 900, None),
    ]


def test_a_paste_is_mapped_from_the_command_line(vkwatch, store):
    text = piped(("test", "master t/s", "patch t/s"), ("tg16", "15.0", "50.0")) + trailer(4600)
    assert "'master', 'patch'" in vkwatch("import", "-", "--map", "pach=b1", input=text, code=2).stderr
    assert vkwatch("import", "--dry-run", "--json", input=text).json["added"] is None
    assert stored(store) == []
    report = vkwatch("import", "-", "--map", "patch=policy=device-local", "--json", input=text).json
    assert list(report["files"][0]["machines"].values()) == ["pasted text"]
    assert stored(store) == [("b4600", "default", [15]), ("b4600", "device-local", [50])]


def test_real_output_in_every_format_joins_a_live_run(vkwatch, store, llama_bin, tmp_path, monkeypatch):
    model = open_model("random:tiny", print).path
    flags = ["--machine", "box", "--build", "b9222"]
    vkwatch("run", "--bin", llama_bin, "--model", model, "--test", "tg2", "--processes", 1, "--no-confirm", *flags)
    monkeypatch.setenv("GGML_VK_VISIBLE_DEVICES", "0")
    forms = ("md", "csv", "json", "jsonl", "sql")
    for form in forms:
        with (tmp_path / form).open("wb") as file:
            command = [llama_bin / "llama-bench", "-m", model, "-p", "0", "-n", "2", "-r", "1", "-o", form]
            subprocess.run(command, stdout=file, stderr=file if form == "md" else subprocess.DEVNULL, check=True)
    vkwatch("import", *forms, *flags)
    rows = vkwatch("results", "--bench", "llama-bench", "--json").json
    assert [(row["test"], row["build_number"], row["series"]) for row in rows] == [("tg2", 9222, rows[0]["series"])] * 6
    assert len([series for series in list_series(store).values() if series.benchmark == "llama-bench"]) == 1


def test_a_problem_is_reported_at_its_line():
    bundle = bundle_bytes([make_run()]) + gzip.compress(b"{}\n")
    whole = reading(bundle, "\n" + "[" * 100)
    assert len(list(whole)) == 1
    assert [remark.line for report in whole.files for remark in report.skipped] == [3, 2]
    assert whole.files[1].skipped[0].text == "JSON may nest at most 64 deep"


def test_a_list_a_filter_and_a_change_name_the_backend(add, vkwatch):
    for backend, drop in (("Vulkan", 1), ("ROCm", 3)):
        rows = [
            record(backends=backend, gpu_info="Card 1", build_commit=f"abc{n}", build_number=n, value=speed + n % 3)
            for n in range(5000, 5012)
            for speed in [900 if n < 5006 else 900 / drop]
        ]
        add(as_jsonl(rows))
    assert [line.split()[3] for line in vkwatch("results", "--build", "b5000").stdout.splitlines()[1:]] == [
        "Vulkan",
        "ROCm",
    ]
    [change] = vkwatch("changes", "--backend", "rocm", "--json").json
    assert "on Card 1 under ROCm" in change["headline"]
    assert change["series"][0]["backend"] == "ROCm"
