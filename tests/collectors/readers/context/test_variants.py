import pytest

from pastes import banner, builds, piped, read, table
from vkwatch.data.model.runs import Build


@pytest.mark.parametrize(
    ("first", "second", "own", "expected"),
    [
        ("Before:", "**After**", (None, None), ["before", "after"]),
        ("<summary>master</summary>", "### This PR", (5000, 5003), ["b5000", "This PR on b5003"]),
        ("before", "after", (5000, 5001), ["b5000", "b5001"]),
        ("before", "after", (5000, 5000), ["before on b5000", "after on b5000"]),
        ("b5000:", "Build 5001", (None, None), ["b5000", "b5001"]),
        ("Mesa 24.0", "Mesa 24.3", (5000, 5000), ["Mesa 24.0 on b5000", "Mesa 24.3 on b5000"]),
        ("Run 1:", "Run 2:", (5000, 5000), ["b5000", "b5000"]),
        ("Mon 10:00", "elapsed 35 s", (5000, 5000), ["b5000", "b5000"]),
        ("Here is what I get on my new card:", "", (5000, 5000), ["table 1 on b5000", "table 2 on b5000"]),
        ("PR:", "", (5003, 5003), ["PR on b5003", "PR on b5003"]),
    ],
)
def test_captions(first, second, own, expected):
    text = f"{first}\n```\n{banner()}{table(build=own[0])}```\n{second}\n```\n{banner()}{table(900, build=own[1])}```\n"
    assert builds(text) == expected


def test_captions_part_rows_that_have_no_header():
    row = table().splitlines(True)[2]
    assert builds(f"before\n{row}\nafter\n{row}") == ["before", "after"]
    assert builds(f"- {row}+ {row}") == ["before", "after"]
    assert builds(table().replace("Vulkan", "Vulkan (PR)", 1)) == ["PR", "unknown build"]


def test_headings_keep_like_comparisons_apart():
    runs = read(
        "".join(f"**{name}**\n" + piped(("Test", "Before", "After"), ("pp1", "1.5", "2.5")) for name in ("One", "Two"))
    )
    assert [(run.build.label, run.measurements[0].subject.settings["table"]) for run in runs] == [
        ("before", "One"),
        ("after", "One"),
        ("before", "Two"),
        ("after", "Two"),
    ]


def test_a_version_above_a_table_is_its_build_unless_it_is_a_drivers():
    text = f"version 7063\n{table(700)}\nversion 7108\n{table(500)}"
    assert [run.build for run in read(text)] == [Build(number=7063), Build(number=7108)]
    assert [run.build.number for run in read(text.replace("version", "driver version"))] == [None, None]
