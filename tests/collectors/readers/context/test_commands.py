import pytest

from pastes import banner, read, table


@pytest.mark.parametrize(
    ("command", "rows", "blamed"),
    [
        ("llama-bench -ub 401,512", table(n_ubatch=401), "512"),
        ("llama-bench -ub 401,512", table(tg=None, n_ubatch=401), "401"),
        ("llama-bench -n 0 \\\n  -ub 401 -ub 512", table(tg=None, n_ubatch=401), "512"),
        ("llama-bench -ub 401-512+1", table(n_ubatch=401), "unknown"),
        ("llama-bench -ub 401 -d 0,4096", table(n_ubatch=401), "401"),
        ("llama-bench -ub 401,512", "", "401"),
        ("llama-server -m a.gguf --ubatch-size 2048", "", "2048"),
        ("", table(n_ubatch=401), "unknown"),
        ("", table(tg=None, n_ubatch=401), "401"),
    ],
)
def test_a_crash_is_put_down_to_the_setting_that_was_running(command, rows, blamed):
    [run] = read(f"$ {command}\n{banner()}{rows}Segmentation fault\n")
    assert run.measurements[-1].subject.settings["n_ubatch"] == blamed
