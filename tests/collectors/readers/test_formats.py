import gzip
import json
import sqlite3

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from pastes import GPU, as_csv, as_jsonl, as_sql, banner, figures, flat, piped, read, reading, record, records, table
from vkwatch.collectors.readers import files
from vkwatch.collectors.readers.cells import BadRow, moment, number
from vkwatch.collectors.readers.text import decode_text
from vkwatch.data.model.runs import Build

BOTH = [("pp512", 1234.56, 0.5), ("tg128", 45.67, 0.5)]


def as_sqlite(rows, dump=False):
    with sqlite3.connect(":memory:") as connection:
        connection.executescript(as_sql(rows, "test") + "CREATE VIEW again AS SELECT * FROM test")
        return "\n".join(connection.iterdump()) if dump else connection.serialize()


WRITERS = {
    "json": lambda rows: json.dumps(rows, indent=2),
    "json on one line": json.dumps,
    "json in a wrapper": lambda rows: json.dumps({"host": "a", "results": rows}, indent=1),
    "json with sorted keys": lambda rows: json.dumps(rows, indent=1, sort_keys=True),
    "jsonl": as_jsonl,
    "csv": as_csv,
    "csv from a German spreadsheet": lambda rows: "sep=;\r\n" + as_csv(rows)
    .replace(",", ";").replace('"', "").replace(".5", ",5").replace(".67", ",67").replace("0.00", "0"),
    "sql": as_sql,
    "sqlite": as_sqlite,
    "sqlite dump": lambda rows: as_sqlite(rows, dump=True),
    "gzip": lambda rows: gzip.compress(as_jsonl(rows).encode()),
}  # fmt: skip


@pytest.mark.parametrize("form", WRITERS)
def test_every_full_format_reads_the_same(form):
    [run] = read(WRITERS[form](records()))
    assert figures([run]) == BOTH
    assert run.build == Build(commit="abc5000", number=5000)
    assert run.started_at.isoformat() == "2025-04-01T10:00:00+00:00"
    assert run.measurements[0].subject == read(as_jsonl(records()))[0].measurements[0].subject
    assert run.measurements[0].subject.device.name == GPU
    assert run.measurements[0].subject.model.file == "llama-2-7b.Q4_0.gguf"


def test_sql_is_parsed_and_never_run(tmp_path):
    rows = records(model_filename="it's, 'so'.gguf")
    [run] = read(f"ATTACH '{tmp_path}/made.db' AS made;\n{as_sql(rows)}DROP TABLE runs;\n")
    assert figures([run]) == BOTH
    assert not (tmp_path / "made.db").exists()


def test_the_oldest_schema_and_a_fork():
    old = {name: cell for name, cell in record(gpu_info="", vulkan=True, cuda=False).items() if name != "backends"}
    [run] = read(as_jsonl([old]))
    assert (run.measurements[0].subject.backend, run.measurements[0].subject.device) == ("Vulkan", None)
    [run] = read(as_jsonl([record(mla_attn=3, knob="x") | {"watts": 80}]))
    assert run.build.label == "ik_llama.cpp"
    assert run.measurements[0].subject.settings.items() >= {"mla_attn": "3", "knob": "x"}.items()
    assert run.measurements[0].extra["watts"] == 80


@pytest.mark.parametrize("number", [0, 1, 129, 999])
def test_a_number_that_is_no_release_is_dropped(number):
    assert read(as_jsonl(records(build_number=number)))[0].build == Build(commit="abc5000")


@pytest.mark.parametrize("form", ["json", "jsonl", "csv", "sql", "md"])
def test_output_cut_anywhere_gives_its_whole_rows_and_no_wrong_value(form):
    text = table() if form == "md" else WRITERS[form](records())
    second = text.rindex("llama 7B")
    for end in range(second, len(text)):
        whole = reading(text[:end])
        assert figures(whole) in (BOTH[:1], BOTH), text[:end]
        assert not whole.partial, text[:end]


def test_json_goes_on_after_a_crash_and_around_log_lines():
    text = json.dumps(records(), indent=2)
    crashed = text[: text.rindex('"n_batch"')] + "\nSegmentation fault (core dumped)\n"
    noisy = text.replace('    "n_threads"', 'ggml_vulkan: Compiling shaders...Done!\n    "n_threads"')
    runs = read(crashed + banner() + noisy)
    assert figures(runs) == [BOTH[0], (None, None, None), *BOTH]
    assert [run.failure and run.failure.signature for run in runs] == ["SIGSEGV", None]


def test_a_test_that_repeats_starts_a_new_run():
    assert [len(run.measurements) for run in read(as_jsonl(records() * 3))] == [2, 2, 2]
    assert len({run.id for run in read(as_jsonl(records() * 3))}) == 3


def test_one_process_that_prints_two_formats_is_read_once():
    header, rule, *rows = table().splitlines(True)
    mixed = header + rule + "".join(row + as_jsonl([full]) for row, full in zip(rows, records(), strict=True))
    assert [len(run.measurements) for run in read(mixed)] == [2]
    assert sorted(figures(read(table(build=5000) + as_jsonl(records())))) == BOTH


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


def test_compare_script_tables():
    text = piped(
        ("GPU", "Model", "FlashAttention", "Microbatch size", "Test", "t/s master", "t/s 277014f5a", "Speedup"),
        ("RX 100", "llama 8B Q4_K_M", "Yes", "16", "pp512@d4096", "100.50", "110.25", "1.10"),
    )
    master, commit = read(text)
    assert (master.build, commit.build) == (Build(label="master"), Build(commit="277014f5a"))
    assert figures([master, commit]) == [("pp512@d4096", 100.5, None), ("pp512@d4096", 110.25, None)]
    assert master.measurements[0].subject.settings == {"flash_attn": "1", "n_ubatch": "16"}
    assert master.measurements[0].subject.device.name == "RX 100"


def test_batched_bench_is_the_same_as_a_table_and_as_jsonl():
    settings = {"n_kv_max": 512, "n_batch": 2048, "flash_attn": -1, "n_threads": 4}
    fields = {"pp": 16, "tg": 8, "pl": 2, "n_kv": 48, "speed_pp": 300.5, "speed_tg": 20.25, "speed": 53.5}
    printed = f"main: {', '.join(f'{name} = {value}' for name, value in settings.items())}\n\n" + piped(
        ("PP", "TG", "B", "N_KV", "S_PP t/s", "S_TG t/s", "S t/s"), tuple(map(str, fields.values()))
    )
    [shown], [written] = read(printed), read(as_jsonl([settings | fields]))
    assert [m.subject for m in shown.measurements] == [m.subject for m in written.measurements]
    assert figures([shown]) == [
        ("pp16 (tg8, B=2)", 300.5, None), ("tg8 (pp16, B=2)", 20.25, None), ("pp16+tg8 (B=2)", 53.5, None)
    ]  # fmt: skip


def test_backend_ops_follow_the_device_that_ran_them():
    result = (
        "  MUL_MAT(type_a=q4_0,bs=[1,1]):    852 runs -  {} us/run - 117.44 MFLOP/run - \x1b[1;34m2.60 TFLOPS\x1b[0m\n"
    )
    text = banner("First 1", "Second 2") + (
        f"Backend 2/3: Vulkan1\n  Device description: Second 2\n\n{result.format(45.22)}"
        f"  ADD(type=bf16): not supported\n  Backend Vulkan1: OK\nBackend 3/3: CPU\n{result.format(900.5)}"
    )
    gpu, cpu = (run.measurements[0] for run in read(text))
    assert (gpu.subject.test, gpu.value, gpu.subject.unit) == ("MUL_MAT(type_a=q4_0,bs=[1,1])", 45.22, "us")
    assert (gpu.subject.better, gpu.subject.device.name, gpu.subject.device.driver) == ("lower", "Second 2", "radv")
    assert (cpu.value, cpu.subject.device) == (900.5, None)
    row = {"build_commit": "abc1234", "backend_name": "Vulkan0", "op_name": "ADD", "op_params": "ne=[1,2]"}
    rows = [row | {"test_mode": "perf", "supported": int(time > 0), "time_us": time} for time in (3.5, 0)]
    assert figures(read(as_sql(rows, "test_backend_ops"))) == [("ADD(ne=[1,2])", 3.5, None)]


def test_transfer_tables():
    [run] = read(banner() + "\nMatrix\n=====\nSize (B)   Set BW (GB/s)  Get BW (GB/s)\n------\n2048   0.50   0.25\n")
    assert [(m.subject.test, m.subject.size_bytes, m.value) for m in run.measurements] == [
        ("tensor_set", 2048, 0.5), ("tensor_get", 2048, 0.25)
    ]  # fmt: skip
    [run] = read(
        f"Vulkan Device: {GPU}\n\nSize   --- Vulkan (Cached) ---   --- Vulkan (Coherent) ---\n"
        "       Write BW   Read BW   Write BW   Read BW\n-------\n4 MB   30.00   31.00   20.00   0.20\n"
    )
    assert [(m.subject.test, m.subject.settings["memory"], m.value) for m in run.measurements] == [
        ("host_write", "HV+HC+CA", 30), ("host_read", "HV+HC+CA", 31), ("host_write", "HV+HC", 20),
        ("host_read", "HV+HC", 0.2),
    ]  # fmt: skip
    assert {(m.subject.size_bytes, m.subject.unit, m.subject.device.name) for m in run.measurements} == {
        (4 * 2**20, "GB/s", GPU)
    }


def test_plain_csv():
    runs = read("Build,Test,Value,Unit,Who\nb7,vae,13.5,s,me\n8,vae,40,s,me\n9,vae,OOM,s,me\nabc1234,vae,1e2,s,me\n")
    assert [(run.build.name, run.measurements[0].value) for run in runs] == [
        ("b7", 13.5), ("b8", 40), ("b9", None), ("abc1234", 100)
    ]  # fmt: skip
    assert (runs[0].measurements[0].subject.better, runs[0].measurements[0].extra) == ("lower", {"Who": "me"})
    assert runs[2].failure.kind == "out_of_memory"


def test_an_exported_csv_keeps_its_settings_and_crashes_but_not_simulated_rows():
    rows = ('5000,tg1,9.5,,"{""flash_attn"":""1""}",false', "5001,,,assert,{},false", "5002,tg1,9.5,,{},true")
    whole = reading("\n".join(["build_number,test,value,failure,settings,simulated", *rows, ""]))
    passed, failed = whole
    assert (passed.measurements[0].subject.settings, failed.failure.kind) == ({"flash_attn": "1"}, "assert")
    assert [remark.line for remark in whole.files[0].skipped] == [4]


@pytest.mark.parametrize(
    "rows", ['5000,pp512,"1,234"\n5001,pp512,"1,234.50"', "5.000;pp512;1.234\n5.001;pp512;1.234,50"]
)
def test_a_doubtful_number_is_settled_by_its_table_or_refused(rows):
    header = "build,test,value\n".replace(",", rows[rows.index("p") - 1])
    assert figures(read(header + rows)) == [("pp512", 1234, None), ("pp512", 1234.5, None)]
    alone = reading(header + rows.splitlines()[0])
    assert list(alone) == []
    assert "could be 1234 or 1.2340" in alone.files[0].skipped[0].text


def test_a_spreadsheet_s_totals_and_rounded_sizes_are_not_believed():
    total = ",".join(
        {"build_commit": "Total", "n_prompt": "512", "avg_ts": "1280.23"}.get(n, "") for n in flat(record())
    )
    whole = reading(as_csv(records(model_n_params="1.17E+11")) + total + "\n")
    [run] = whole
    assert (figures([run]), run.measurements[0].subject.model.parameters) == (BOTH, None)
    assert [remark.line for remark in whole.files[0].skipped] == [4]


def test_times_are_kept_only_where_they_are_certain():
    assert moment("25/03/2025 10:11").isoformat() == moment("3/25/2025 10:11 AM").isoformat()
    assert moment("03/04/2025 10:11") is None


@given(st.decimals(0, 10**7, places=2), st.sampled_from([",.", ".,", " ,", "'."]))
def test_numbers_survive_any_locale(amount, marks):
    assert number(f"{amount:,}".translate(str.maketrans(",.", marks)), "x") == float(amount)


@pytest.mark.parametrize("cell", ["nan", "inf", "1e999", "", "1_0", "fast", None, True, [1]])
def test_what_is_no_number_is_refused(cell):
    with pytest.raises(BadRow):
        number(cell, "x")


@given(
    st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff")),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
@example("Level ±1%\r\n", "utf-8")
def test_text_comes_back_as_it_was_written(text, encoding):
    assert decode_text(text.encode(encoding)) == text


SAMPLES = [banner() + table(build=5000), as_csv(records()), as_sql(records()), json.dumps(records(), indent=1)]


@given(st.sampled_from(SAMPLES), st.data())
def test_damaged_input_never_crashes_a_reader(text, data):
    for _ in range(data.draw(st.integers(1, 6))):
        start = data.draw(st.integers(0, len(text)))
        insert = data.draw(st.text("|,;\"'{}[]\n\t<>±-.e09 ", max_size=4) | st.text(max_size=3))
        text = text[:start] + insert + text[start + data.draw(st.integers(0, 30)) :]
    whole = reading(text)
    assert list(whole) or whole.partial
