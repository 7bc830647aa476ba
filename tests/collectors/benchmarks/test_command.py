import pytest


def measure(vkwatch, command, *options, code=0):
    vkwatch("run", "--bench", "command", "--command", command, "--quick", "--no-confirm", *options, code=code)
    return vkwatch("results", "--json").json[-1]


@pytest.mark.parametrize(
    ("command", "options", "value"),
    [
        ("echo 'step 3 of tg128: 1,234.5 t/s (b4678)'; echo 'took 9 s' >&2", [], 1234.5),
        ("echo 'VAE done in 13.25s'; echo 'total 99'", ["--metric", r"VAE done in (\S+)s"], 13.25),
    ],
)
def test_a_command_gives_the_figure_that_it_prints(vkwatch, command, options, value):
    assert measure(vkwatch, command, *options)["value"] == value


def test_a_command_can_be_timed(vkwatch):
    row = measure(vkwatch, "sleep 0.2", "--wall-time", "--name", "nap")
    assert (row["test"], row["unit"], row["value"] >= 0.2) == ("nap", "s", True)


@pytest.mark.parametrize(
    ("command", "failure"),
    [("echo done", "error"), ("echo 13,5", "error"), ("echo 1 nan", "error"), ("echo 5; kill -SEGV $$", "crash")],
)
def test_a_command_with_no_sure_figure_is_a_failure(vkwatch, command, failure):
    row = measure(vkwatch, command, code=2)
    assert (row["value"], row["failure"]) == (None, failure)


def test_the_figure_taken_is_shown_and_a_time_is_better_when_lower(vkwatch):
    process = vkwatch("run", "--command", "echo 'Time: 52.1 ± 0.3 ms'", "--quick", "--no-confirm")
    assert process.stderr.count('Took 52.1 ms from "Time: 52.1 ± 0.3 ms", where lower is better.') == 1


def test_a_table_that_import_knows_is_read_whole_and_a_failure_joins_its_series(vkwatch, tmp_path):
    table = tmp_path / "table.md"
    table.write_text(
        "| model | size | params | backend | ngl | test | t/s |\n| - | - | - | - | - | - | - |\n"
        "| llama 7B Q4_0 | 3.56 GiB | 6.74 B | Vulkan | 99 | pp512 | 900.50 ± 2.00 |\n"
        "| llama 7B Q4_0 | 3.56 GiB | 6.74 B | Vulkan | 99 | tg128 | 52.10 ± 0.30 |\n\nbuild: 3c585b3 (9222)\n",
        encoding="utf-8",
    )
    measure(vkwatch, "cat table.md")
    table.unlink()
    measure(vkwatch, "cat table.md", code=2)
    rows = {(row["test"], row["value"]) for row in vkwatch("results", "--json").json}
    assert rows == {("pp512", 900.5), ("tg128", 52.1), ("pp512", None), ("tg128", None)}
