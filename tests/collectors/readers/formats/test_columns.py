import pytest

from pastes import piped, read


def found(*rows):
    runs = read(piped(*(row.split(";") for row in rows)))
    return [(run.build.label, m.subject.test, m.value) for run in runs for m in run.measurements]


@pytest.mark.parametrize("other", ["peak t/s", "ttfr (ms)", "Improvement", "Difference (t/s)", "Uplift t/s"])
def test_another_metric_is_no_build(other):
    assert found(f"test;t/s;{other}", "pp512;10.5;3.5") == [(None, "pp512", 10.5)]
    assert found(f"test;old t/s;new t/s;{other}", "tg8;1.5;2.5;3.5") == [("old", "tg8", 1.5), ("new", "tg8", 2.5)]


def test_a_row_of_differences_is_no_build():
    rows = "version;pp512", "old;1.5", "new;2.5", "**Difference**;1.0", "Improvement;+67%"
    assert found(*rows) == [("old", "pp512", 1.5), ("new", "pp512", 2.5)]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (["Depth;pp512;tg8", "4096;9.5;2.5"], [(None, "pp512 @ d4096", 9.5), (None, "tg8 @ d4096", 2.5)]),
        (["Context;Prompt t/s;Generation t/s", "8k;9.5;2.5"], [(None, "pp @ d8192", 9.5), (None, "tg @ d8192", 2.5)]),
        (["Prompt t/s;Depth", "9.5;512"], [(None, "pp @ d512", 9.5)]),
        (["ctx;master;PR", "512;9.5;2.5"], [("master", "speed @ d512", 9.5), ("PR", "speed @ d512", 2.5)]),
        (["Context;tok/s;VRAM", "0;9.5;3 GB"], [(None, "speed", 9.5)]),
        (
            ["Benchmark;b1234-tuned;b1230-master", "tg8;9.5;2.5"],
            [("b1234-tuned", "tg8", 9.5), ("b1230-master", "tg8", 2.5)],
        ),
        (["test;pp t/s;tg t/s", "chat;9.5;2.5"], [(None, "pp (chat)", 9.5), (None, "tg (chat)", 2.5)]),
    ],
)
def test_tables_that_people_make(rows, expected):
    assert found(*rows) == expected


def test_blank_cells_mean_as_above_with_or_without_edges():
    rows = ["OS | Platform | Benchmark | t/s", "-- | -- | -- | --", "Linux | Card 1 | pp8 | 9.5", "  |   | tg8 | 2.5"]
    for lines in (rows, [f"| {row} |" for row in rows], [f"{row} |" for row in rows]):
        [run] = read("\n".join([*lines, ""]))
        assert [(m.subject.device.name, m.subject.settings) for m in run.measurements] == [
            ("Card 1", {"os": "Linux"})
        ] * 2
