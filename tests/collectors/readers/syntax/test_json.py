import json

from pastes import BOTH, banner, figures, read, records


def test_json_goes_on_after_a_crash_and_around_log_lines():
    text = json.dumps(records(), indent=2)
    crashed = text[: text.rindex('"n_batch"')] + "\nSegmentation fault (core dumped)\n"
    noisy = text.replace('    "n_threads"', 'ggml_vulkan: Compiling shaders...Done!\n    "n_threads"')
    runs = read(crashed + banner() + noisy)
    assert figures(runs) == [BOTH[0], (None, None, None), *BOTH]
    assert [run.failure and run.failure.signature for run in runs] == ["SIGSEGV", None]
