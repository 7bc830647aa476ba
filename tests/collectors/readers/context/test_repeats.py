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
        ("limit", (50, 120), (100, 200), 2),
        ("limit", (50, 51), (100, 101), 1),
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
