import pytest

from pastes import CLEAN, figures, piped, read, reading
from vkwatch.data.model.runs import Build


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


def test_plain_csv():
    runs = read("Build,Test,Value,Unit,Who\nb7,vae,13.5,s,me\n8,vae,40,s,me\n9,vae,OOM,s,me\nabc1234,vae,1e2,s,me\n")
    assert [(run.build.name, run.measurements[0].value) for run in runs] == [
        ("b7", 13.5),
        ("b8", 40),
        ("b9", None),
        ("abc1234", 100),
    ]
    assert (runs[0].measurements[0].subject.better, runs[0].measurements[0].extra) == ("lower", {"Who": "me"})
    assert runs[2].failure.kind == "out_of_memory"


def test_an_exported_csv_keeps_its_settings_and_crashes_but_not_simulated_rows():
    rows = ('5000,tg1,9.5,,"{""flash_attn"":""1""}",false', "5001,,,assert,{},false", "5002,tg1,9.5,,{},true")
    whole = reading("\n".join(["build_number,test,value,failure,settings,simulated", *rows, ""]))
    passed, failed = whole
    assert (passed.measurements[0].subject.settings, failed.failure.kind) == ({"flash_attn": "1"}, "assert")
    assert [remark.line for remark in whole.files[0].skipped] == [4]


@pytest.mark.parametrize("cell", ["45.67 -> 50.10", "45.67 / 50.10", "45.67 → 50.10", "45.67-50.10", "4x67"])
def test_two_speeds_in_a_cell_are_not_a_mean_and_a_deviation(cell):
    whole = reading(CLEAN.replace("45.67 ± 0.50", cell))
    assert (len(figures(whole)), whole.partial) == (1, True)


def test_tests_can_run_across_a_table():
    text = piped(
        ("Chip", "Model", "pp512 t/s", "tg128 t/s", "Commit"), ("A", "llama 7B", "900.5 ± 1.5", "40.5", "abc1234")
    )
    assert figures(read(text)) == [("pp512", 900.5, 1.5), ("tg128", 40.5, None)]


@pytest.mark.parametrize(
    ("columns", "cells", "unit", "better"),
    [
        ("value", "vae (s),13", "s", "lower"),
        ("value", "load_ms,13", "ms", "lower"),
        ("value", "latency,13", None, "lower"),
        ("value,unit", "vae,13,s/it", "s/it", "lower"),
        ("value,unit", "vae,13,Milliseconds", "Milliseconds", "lower"),
        ("seconds", "vae,13", "s", "lower"),
        ("time_ms", "vae,13", "ms", "lower"),
        ("time (s)", "vae,13", "s", "lower"),
        ("value,unit", "vae,13,it/s", "it/s", "higher"),
        ("value", "tokens_per_sec,13", None, "higher"),
        ("value", "items,13", None, "higher"),
        ("value,seconds", "tg128,13,60", "t/s", "higher"),
    ],
)
def test_a_plain_table_knows_a_time(columns, cells, unit, better):
    [measurement] = read(f"build,test,{columns}\n7,{cells}\n")[0].measurements
    assert (measurement.value, measurement.subject.unit, measurement.subject.better) == (13, unit, better)


@pytest.mark.parametrize(
    ("rows", "found"),
    [
        (["image,pp512", "a,9.5", "Total,9.5"], [(None, "pp512", 9.5)]),
        ([",pp512", "master,9.5", "PR,10.5"], [("master", "pp512", 9.5), ("PR", "pp512", 10.5)]),
        (["Context,Vulkan,ROCm", "4k,5.5,6.5"], [("Vulkan", "speed @ d4096", 5.5), ("ROCm", "speed @ d4096", 6.5)]),
        (["Run,Prefill,Prefill time,Decode", "1,9.5T/s,2s,1.5 tokens/s"], [(None, "pp", 9.5), (None, "tg", 1.5)]),
        (["Metric,old,new", "Token generation (t/s),5.5,6.5"], [("old", "tg", 5.5), ("new", "tg", 6.5)]),
        (["test,old,new,Efficiency,Rel", "tg128,5.5,6.5,0.4,1.2"], [("old", "tg128", 5.5), ("new", "tg128", 6.5)]),
    ],
)
def test_tables_that_people_make(rows, found):
    runs = read(piped(*(row.split(",") for row in rows)))
    assert [(run.build.label, m.subject.test, m.value) for run in runs for m in run.measurements] == found


@pytest.mark.parametrize(("test", "second"), [("tg128", "1"), ("pp512", None)])
def test_a_blank_before_the_test_is_as_above_unless_that_repeats_a_row(test, second):
    runs = read(piped(("model", "fa", "test", "t/s"), ("a", "1", "pp512", "9.5"), ("a", "", test, "8.5")))
    assert [m.subject.settings.get("flash_attn") for run in runs for m in run.measurements] == ["1", second]


def test_a_header_with_spaces_after_its_commas_is_told_from_a_sentence():
    assert figures(read('image, tg128\n"two\nlines", 11.5\n')) == [("tg128", 11.5, None)]
    assert read(f"I ran the usual tests, pp512, tg128\n{CLEAN}") == read(CLEAN)
