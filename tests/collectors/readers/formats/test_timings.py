import pytest

from pastes import banner, builds, figures, read, table


def timings(prefix="", unit="tokens", speed=25.0):
    return (
        f"{prefix}prompt eval time =  400.00 ms /  40 tokens ( 10.00 ms per token,  100.00 tokens per second)\n"
        f"{prefix}       eval time = 4000.00 ms / 100 {unit} ( 40.00 ms per token,  {speed:.2f} tokens per second)\n"
        f"{prefix}      total time = 4400.00 ms / 140 tokens\n"
    )


CLI = timings("llama_perf_context_print: ", "runs  ")
BLOCK = """Benchmark Completed - v{} Results:
======
Flags: NoAVX2=False Threads=7 Tensor_Split=None BlasBatchSize=512 FlashAttention=True
Backend: koboldcpp_vulkan.dll
Layers: 43
Model: Test-12B
MaxCtx: 2048
GenAmount: 100
-----
ProcessingTime: 3.113s
ProcessingSpeed: {}T/s
GenerationTime: 5.000s
GenerationSpeed: 20.00T/s
TotalTime: 8.113s
Output:  1 1 1 1
"""


@pytest.mark.parametrize(("text", "program"), [(timings("[8080] "), "llama-server"), (CLI, "llama-cli")])
def test_timing_lines_are_tests_of_their_own_program(text, program):
    [run] = read(text)
    assert figures([run]) == [("pp40", 100, None), ("tg100", 25, None)]
    assert {m.subject.benchmark for m in run.measurements} == {program}


def test_the_brief_summary_names_no_tokens():
    assert figures(read("[ Prompt: 99,5 t/s | Generation: 25,5 t/s ]")) == [("pp", 99.5, None), ("tg", 25.5, None)]


def test_captions_and_the_command_line_apply():
    assert builds("Before:\n" + timings() + "After:\n" + timings(speed=12)) == ["before", "after"]
    [run] = read(f"./llama-server -m a.gguf -ub 256\nversion: 5000 (abc5000)\n{banner()}{timings()}")
    subject = run.measurements[0].subject
    assert (run.build.number, subject.model.file, subject.settings) == (5000, "a.gguf", {"n_ubatch": "256"})


def test_a_server_s_crash_is_a_run_of_its_own():
    served, crashed = read(banner() + timings() + "srv  update_slots: go\nSegmentation fault\n")
    assert (served.failure, len(served.measurements), crashed.failure.kind) == (None, 2, "crash")


def test_a_verbose_llama_bench_has_no_second_set_of_speeds():
    *start, last = table().splitlines(keepends=True)
    assert [test for test, *_ in figures(read("".join([*start, CLI, last, CLI])))] == ["pp512", "tg128"]


def test_koboldcpp_s_versions_are_variants():
    runs = read(BLOCK.format("1.97", 625.75) + BLOCK.format("1.98", 85.27))
    assert [run.build.name for run in runs] == ["koboldcpp 1.97", "koboldcpp 1.98"]
    assert figures(runs[:1]) == [("pp1948", 625.75, None), ("tg100 @ d1948", 20, None)]
    subject = runs[0].measurements[0].subject
    assert (subject.backend, subject.model.label, subject.settings["flash_attn"]) == ("Vulkan", "Test-12B", "1")


def test_koboldcpp_s_csv_and_a_part_of_its_block():
    rows = "Model,MaxCtx,GenAmount,ProcessingSpeed,GenerationSpeed\nTest,612,100,50.5,5.5\n"
    assert figures(read(rows)) == [("pp512", 50.5, None), ("tg100 @ d512", 5.5, None)]
    parts = "".join(
        f"* {name} results\nProcessingSpeed: 9.5T/s\nGenerationSpeed: 2.5T/s\n" for name in ("1.97", "1.98")
    )
    assert builds(parts) == ["1.97 results", "1.98 results"]
    bare = "".join(f"ProcessingSpeed: {speed}T/s\nGenerationSpeed: 2.5T/s\n\n" for speed in (600.5, 85.5, 80.5))
    assert builds(bare) == ["table 1", "table 2", "table 3"]


def timing(prompt_tokens=62, milliseconds="150.17"):
    return (
        f"prompt eval time = 17.75 ms / {prompt_tokens} tokens ( 2.61 ms per token, 34.95 tokens per second)\n"
        f"       eval time = {milliseconds} ms / 19 tokens ( 7.13 ms per token, 12.80 tokens per second)\n"
    )


@pytest.mark.parametrize(
    ("text", "tests"),
    [
        (timing().replace("\n", " "), ["pp62", "tg19"]),
        (timing(milliseconds="0.00"), ["pp62"]),
        ('{"content": "", "timings": {"prompt_n": 62, "prompt_per_second": 34.95}}', ["pp62"]),
        ("CtxLimit:81/4096, Amt:19/99, Process:1.77s (34.95T/s), Generate:1.48s (12.80T/s), Total:3s", ["pp", "tg19"]),
    ],
)
def test_a_request_s_speeds_however_they_are_printed(text, tests):
    assert figures(read(text)) == [(test, 34.95 if test.startswith("pp") else 12.8, None) for test in tests]


def test_captions_part_requests_of_any_length():
    assert [run.build.label for run in read(f"Vulkan\n{timing()}ROCm\n{timing(70)}")] == ["Vulkan", "ROCm"]


def test_koboldcpp_s_flags_may_hold_bare_commas():
    [run] = read("Model,ProcessingSpeed,GenerationSpeed,Flags\nm,101.50,6.27,Args=['normal', '0'] Threads=8\n")
    assert run.measurements[0].subject.settings == {"Args": "['normal', '0']", "n_threads": "8"}


def test_koboldcpp_s_columns_may_be_respelled():
    text = "max ctx,gen amount,processing speed,generation speed\n600,100,101.50,6.27\n"
    assert figures(read(text)) == [("pp500", 101.5, None), ("tg100 @ d500", 6.27, None)]
