import json

import pytest

from pastes import as_csv, as_jsonl, banner, builds, piped, read, reading, record, table
from vkwatch.data.store.queries import list_series
from vkwatch.jobs.import_ import Reading, Source, store_reading


@pytest.fixture
def series(store):
    """One field of each pp512 series that a text makes."""

    def found(text, field):
        store_reading(store, reading(text))
        return [getattr(each, field) for each in list_series(store).values() if each.test == "pp512"]

    return found


@pytest.mark.parametrize("caption", ["### {}", "<summary>{}</summary>", "Figures from my {}:"])
def test_a_gpu_in_a_caption_holds_until_the_next(series, caption):
    pair = "Master:\n" + table() + "PR:\n" + table(1300)
    text = "".join(f"{caption.format(gpu)}\n{pair}" for gpu in ("RTX 3090", "7900XTX"))
    assert series(text, "device") == ["RTX 3090", "7900XTX"]


def test_a_sentence_about_another_gpu_names_no_device(series):
    assert series("This used to be a good deal faster on my old RX 580.\n" + table(), "device") == [None]


def test_a_heading_parts_labelled_tables_and_leaves_them_comparable(series):
    text = "".join(f"## {system}\nMaster:\n{table()}PR:\n{table(1300)}" for system in ("Windows", "Linux"))
    assert series(text, "settings") == [{"table": "Windows"}, {"table": "Linux"}]


@pytest.mark.parametrize(
    "text",
    [
        as_jsonl(record(backends=f"Vulkan {driver}", gpu_info="Card 1") for driver in ("RADV", "AMDVLK")),
        as_jsonl({"driver": driver, "result": record(gpu_info="Card 1")} for driver in ("RADV", "AMDVLK")),
        piped(("gpu", "test", "RADV t/s", "AMDVLK t/s"), ("Card 1", "pp512", "10.0", "11.0")),
        piped(
            ("gpu", "backend", "test", "t/s"),
            *(("Card 1", f"Vulkan ({d})", "pp512", "9.5") for d in ("RADV", "AMDVLK")),
        ),
    ],
    ids=["backend", "wrapper", "columns", "backend cell"],
)
def test_a_driver_is_found_wherever_it_is_named(series, text):
    assert series(text, "driver") == ["RADV", "AMDVLK"]


def test_a_wrapper_s_choices_part_runs_and_its_readings_do_not(series):
    rows = [("hip", "", 61.5), ("hip", "", 67.0), ("hip", "1", 62.0), ("wmma", "", 63.0)]
    wrapped = [
        {"id": f"r{heat}", "raw": record(value=heat), "build": build, "env": {"blas": blas}, "max_temp_c": heat}
        for build, blas, heat in rows
    ]
    assert series(as_jsonl(wrapped), "settings") == [
        {"build": "hip", "env.blas": "none"},
        {"build": "hip", "env.blas": "1"},
        {"build": "wmma", "env.blas": "none"},
    ]
    assert read(as_jsonl(wrapped))[0].measurements[0].extra["max_temp_c"] == 61.5


@pytest.mark.parametrize(
    ("column", "cells", "values", "parts"),
    [
        ("profile", ("quiet", "turbo"), (100, 101), 2),
        ("fans", (50, 120), (100, 200), 2),
        ("fans", (50, 51), (100, 101), 1),
        ("power_limit", (50, 51), (100, 101), 2),
        ("mesa", ("25.0.7", "25.1.0"), (100, 101), 2),
        ("run", (1, 2), (100, 200), 1),
    ],
)
def test_an_added_column_parts_rows_if_it_is_a_choice(series, column, cells, values, parts):
    text = as_csv([record(value=value) | {column: cell} for cell, value in zip(cells, values, strict=True)])
    assert len(series(text, "settings")) == parts


def test_tables_with_no_captions_are_repeats_only_if_they_could_be():
    assert builds(table() + table(1200)) == ["unknown build"] * 2
    assert builds(table() + table(400)) == ["table 1", "table 2"]
    assert builds(table() + table(400), labels={"table 1": "b5000", "table 2": "b5001"}) == ["b5000", "b5001"]


def test_unlikely_repeats_in_two_files_are_pointed_out():
    whole = reading(banner() + table(build=5000), banner() + table(400, build=5000))
    assert len(list(whole)) == 2
    assert "--driver" in whole.files[1].notes[0].text


def test_the_names_of_files_tell_gpus_and_drivers_apart():
    def subjects(*names, text):
        return [run.measurements[0].subject for run in Reading([Source(text.encode(), name) for name in names])]

    assert [s.device.name for s in subjects("rtx-3090.md", "rx_560.md", text=table())] == ["rtx 3090", "rx 560"]
    assert [s.device for s in subjects("rtx-3090.md", text=table())] == [None]
    rows = json.dumps([record(gpu_info="Card 1")])
    assert [s.device.driver for s in subjects("radv/a.json", "a-amdvlk.json", text=rows)] == ["RADV", "AMDVLK"]


def test_captions_may_stand_under_their_tables():
    runs = read(table() + "*Radeon VII*\n" + table() + "*Tesla T4*\n")
    assert [run.measurements[0].subject.device.name for run in runs] == ["Radeon VII", "Tesla T4"]


@pytest.mark.parametrize(
    ("first", "second", "labels"),
    [
        ("$ llama-bench -m a.gguf", "$ RADV_PERFTEST=x llama-bench -m a.gguf", [None, "RADV_PERFTEST=x"]),
        ("/home/ann/a/llama-bench -r 1", "/home/ann/b/llama-bench -r 1", ["~/a/llama-bench", "~/b/llama-bench"]),
        ("ann@box:~/a$ llama-bench -r 2 > 1.md", "ann@box:~/b$ llama-bench -r 5 | tee 2.md", [None, None]),
        ("Driver: 560.35", "Driver: 575.51", ["Driver: 560.35", "Driver: 575.51"]),
        ("power limit 250W", "power limit 350W", ["power limit 250W", "power limit 350W"]),
        ("Temperature: 61", "Temperature: 67", [None, None]),
    ],
)
def test_tables_of_one_build_are_parted_by_how_they_were_set_up(first, second, labels):
    text = f"{first}\n{banner()}{table(build=5000)}{second}\n{banner()}{table(1300, build=5000)}"
    assert [run.build.label for run in read(text)] == labels


def test_tables_are_parted_by_what_the_device_could_do_and_by_the_model_on_the_command_line():
    logs = [banner().replace("64\n", f"64 | matrix cores: {cores}\n") + table() for cores in ("none", "KHR_coopmat")]
    assert builds("".join(logs)) == ["matrix cores: none", "matrix cores: KHR_coopmat"]
    runs = read("".join(f"$ llama-bench -m models/{name}.gguf\n{table()}" for name in ("base", "coder")))
    assert [run.measurements[0].subject.model.file for run in runs] == ["base.gguf", "coder.gguf"]


@pytest.mark.parametrize(
    ("wrapped", "name", "values"),
    [
        ({"quiet": [record()], "turbo": {"rows": [record()]}}, "group", ["quiet", "turbo"]),
        ([{"env": words, "rows": [record()]} for words in (["A=1", "B=2"], [])], "env", ["A=1 B=2", "none"]),
        ([{"env": env, "rows": [record()]} for env in ({"A": "1"}, {})], "env.A", ["1", "none"]),
        ({"first": [record()], "second": [record(0, 128)]}, "group", [None, None]),
    ],
)
def test_a_key_a_list_or_a_missing_field_parts_wrapped_rows(wrapped, name, values):
    assert [m.subject.settings.get(name) for run in read(json.dumps(wrapped)) for m in run.measurements] == values


@pytest.mark.parametrize(("backend", "driver"), [("ROCm", "ROCm 6.4.4"), ("Vulkan", None)])
def test_a_toolkit_in_a_file_s_name_is_the_driver_of_its_backend(backend, driver):
    [run] = read(as_jsonl([record(gpu_info="Card 1", backends=backend)]), name="llama__rocm6_4_4.jsonl")
    assert run.measurements[0].subject.device.driver == driver
