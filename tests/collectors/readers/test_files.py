import gzip
import json
import sqlite3

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pastes import BOTH, GPU, as_csv, as_jsonl, as_sql, banner, figures, read, reading, record, records, table
from vkwatch.collectors.readers import files
from vkwatch.data.model.runs import Build
from vkwatch.jobs.import_ import Reading


def as_sqlite(rows, dump=False):
    with sqlite3.connect(":memory:") as connection:
        connection.executescript(as_sql(rows, "test") + "CREATE VIEW again AS SELECT * FROM test")
        return "\n".join(connection.iterdump()) if dump else connection.serialize()


WRITERS = {
    "json": lambda rows: json.dumps(rows, indent=2),
    "json on one line": json.dumps,
    "json in a wrapper": lambda rows: json.dumps({"date": "2025-04-01", "results": rows}, indent=1),
    "json with sorted keys": lambda rows: json.dumps(rows, indent=1, sort_keys=True),
    "jsonl": as_jsonl,
    "csv": as_csv,
    "csv from a German spreadsheet": lambda rows: (
        "sep=;\r\n"
        + as_csv(rows).replace(",", ";").replace('"', "").replace(".5", ",5").replace(".67", ",67").replace("0.00", "0")
    ),
    "sql": as_sql,
    "sqlite": as_sqlite,
    "sqlite dump": lambda rows: as_sqlite(rows, dump=True),
    "gzip": lambda rows: gzip.compress(as_jsonl(rows).encode()),
}


@pytest.mark.parametrize("form", WRITERS)
def test_every_full_format_reads_the_same(form):
    [run] = read(WRITERS[form](records()))
    assert figures([run]) == BOTH
    assert run.build == Build(commit="abc5000", number=5000)
    assert run.started_at.isoformat() == "2025-04-01T10:00:00+00:00"
    assert run.measurements[0].subject == read(as_jsonl(records()))[0].measurements[0].subject
    assert run.measurements[0].subject.device.name == GPU
    assert run.measurements[0].subject.model.file == "llama-2-7b.Q4_0.gguf"


@pytest.mark.parametrize("form", ["json", "jsonl", "csv", "sql", "md"])
def test_output_cut_anywhere_gives_its_whole_rows_and_no_wrong_value(form):
    text = table() if form == "md" else WRITERS[form](records())
    second = text.rindex("llama 7B")
    for end in range(second, len(text)):
        whole = reading(text[:end])
        assert figures(whole) in (BOTH[:1], BOTH), text[:end]
        assert not whole.partial, text[:end]


@pytest.mark.parametrize("write", [as_jsonl, as_csv])
def test_a_file_read_in_pieces_gives_the_same_runs(write, monkeypatch):
    rows = [
        row for n in range(30) for row in records(build_number=5000 + n // 2, test_time=f"2025-04-01T10:{n:02}:00Z")
    ]
    lines = write(rows).splitlines(keepends=True)
    lines[41] = lines[41].replace("45.67", "fast").replace("1234.56", "fast")
    whole = reading("".join(lines))
    runs = list(whole)
    monkeypatch.setattr(files, "_PIECE_BYTES", 2500)
    pieces = reading("".join(lines))
    assert list(pieces) == runs
    assert (
        [remark.line for remark in pieces.files[0].skipped]
        == [remark.line for remark in whole.files[0].skipped]
        == [42]
    )
    assert len(figures(runs)) == 59


SAMPLES = [banner() + table(build=5000), as_csv(records()), as_sql(records()), json.dumps(records(), indent=1)]


@given(st.sampled_from(SAMPLES), st.data())
def test_damaged_input_never_crashes_a_reader(text, data):
    for _ in range(data.draw(st.integers(1, 6))):
        start = data.draw(st.integers(0, len(text)))
        insert = data.draw(st.text("|,;\"'{}[]\n\t<>±-.e09 ", max_size=4) | st.text(max_size=3))
        text = text[:start] + insert + text[start + data.draw(st.integers(0, 30)) :]
    whole = reading(text)
    assert list(whole) or whole.partial


def test_an_sqlite_file_on_disk_names_the_row_that_it_skips(tmp_path):
    (path := tmp_path / "results.sqlite").write_bytes(as_sqlite([*records(), record(value=0)]))
    whole = Reading([path])
    assert figures(whole) == BOTH
    assert whole.files[0].skipped[0].text == "table test, row 3: avg_ts is 0, so nothing was measured"
