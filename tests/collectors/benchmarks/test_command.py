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
