import random

import pytest

from pastes import as_jsonl, banner, piped, read, record, table, trailer
from vkwatch.data.model.profiles import graph_key
from vkwatch.data.store.queries import list_series
from vkwatch.jobs.import_ import Options, Reading, Source, store_reading

HEADER, RULE, _ = table(tg=None).splitlines(keepends=True)


def graph(time, shape="n=512", calls=4, total=True, times=1):
    lines = [
        f"ADD: {calls * times} x {time} us",
        f"MUL_MAT q4_K m=64 {shape} k=64: {times} x 7 us = 7 us (12.5 GFLOPS/s)",
    ]
    return "\n".join(["-" * 16, "Vulkan Timings:", *lines, *(["Total time: 1.4893e+06 us."] if total else []), ""])


def row(test):
    return table(tg=None).splitlines(keepends=True)[2].replace("pp512", test)


def adds(runs):
    found = (m for run in runs for m in run.measurements)
    return [(m.subject.test, m.subject.calls, m.samples) for m in found if m.subject.op == "ADD" or not m.subject.op]


def token(time, **more):
    return graph(time, "n=1", **more)


PROMPT = graph(900) + graph(10) + graph(12)
GENERATION = token(900) + token(1) + token(3) + token(5) + token(7)
BOTH = [("pp512", 4, (10, 12)), ("tg2", 4, (2, 6))]


@pytest.mark.parametrize(
    "log",
    [
        banner() + HEADER + RULE + PROMPT + row("pp512") + GENERATION + row("tg2") + trailer(5000),
        banner() + PROMPT + HEADER + RULE + row("pp512") + GENERATION + row("tg2"),
        banner() + PROMPT + GENERATION + HEADER + RULE + row("pp512") + row("tg2"),
        HEADER + RULE + row("pp512") + row("tg2") + trailer(5000) + banner() + PROMPT + GENERATION,
        PROMPT + as_jsonl([record(samples_ts=[1, 2])]) + GENERATION + as_jsonl([record(0, 2, samples_ts=[1, 2])]),
    ],
    ids=["in turn", "late header", "errors first", "errors last", "JSON"],
)
def test_each_test_gets_its_timed_graphs_and_no_speed_is_kept(log):
    assert adds(read(log)) == BOTH


@pytest.mark.parametrize("seed", range(30))
def test_warm_up_and_prefill_are_left_out_however_the_test_ran(seed):
    choose = random.Random(seed).choice
    prompt, generated = choose([(512, 0), (1024, 0), (0, 3), (512, 2)])
    depth, repetitions = choose([0, 512, 2048]), choose([1, 2, 5])
    refills, warms_up, splits = (choose([False, True]) for _ in range(3))

    def graphs(time, prompt, generated, start):
        shapes = [f"n=512 kv={start + done}" for done in range(0, prompt, 512)] + ["n=1"] * generated
        return "".join(graph(time, shape) + ("Vulkan Timings:\nROPE: 1 x 2 us\n" if splits else "") for shape in shapes)

    log = graphs(900, prompt, min(generated, 1), 0) if warms_up else ""
    for repetition in range(repetitions):
        log += graphs(500, depth, 0, 0) if refills or not repetition else ""
        log += graphs(10, prompt, generated, depth)
    log += as_jsonl([record(prompt, generated, n_depth=depth, samples_ts=[1.0] * repetitions)])
    assert [found[1:] for found in adds(read(log))] == [(4, (10,) * repetitions)]


@pytest.mark.parametrize("in_turn", [True, False])
def test_a_second_test_at_one_depth_has_no_prefill(in_turn):
    prompt = graph(900) + graph(500) + graph(10, "n=512 kv=512") + graph(12, "n=512 kv=512")
    first, second = row("pp512 @ d512"), row("tg2 @ d512")
    log = prompt + first + GENERATION + second if in_turn else prompt + GENERATION + first + second
    assert adds(read(HEADER + RULE + log)) == [("pp512 @ d512", 4, (10, 12)), ("tg2 @ d512", 4, (2, 6))]


def test_progress_lines_say_which_graphs_were_timed():
    steps = [("starting", ""), ("warmup prompt run", graph(900)), ("depth run 1/1", graph(500) * 3)]
    log = "".join(
        f"llama-bench: benchmark 1/1: {step}\n{text}" for step, text in [*steps, ("prompt run 1/1", graph(10))]
    )
    assert adds(read(HEADER + RULE + log + row("pp512 @ d512"))) == [("pp512 @ d512", 4, (10,))]
    assert adds(read(log)) == [(None, 4, (10,))]


def test_calls_are_for_one_graph_when_blocks_add_up_several():
    assert adds(read(HEADER + RULE + token(5, times=11) + row("tg2"))) == [("tg2", 4, (5,))]


def test_unlike_graphs_of_any_program_are_never_averaged():
    [run] = read(graph(90, total=False) + graph(10, total=False) + token(3, total=False))
    assert [(m.subject.settings, m.value) for m in run.measurements if m.subject.op == "ADD"] == [
        ({"graph": "1"}, 10),
        ({"graph": "2"}, 3),
    ]


def test_a_paste_may_have_captions_a_margin_no_heading_and_a_cut_end():
    ops = "ADD: 4 x {} us\nGLU: 2 x 5 us\n"
    runs = read("Before:\n" + ops.format(1) + "After:\n" + ops.format(2))
    assert [(run.build.label, adds([run])) for run in runs] == [
        ("before", [(None, 4, (1,))]),
        ("after", [(None, 4, (2,))]),
    ]
    journal = "".join(f"Jan 04 10:00:00 box server[12]: {line}\n" for line in PROMPT.splitlines()[:-2])
    assert adds(read(journal)) == [(None, 4, (10,))]


def test_a_table_is_not_taken_for_profiled_because_a_profile_follows_it():
    runs = read(banner() + table(build=5000) + "And here is the log:\n" + banner() + PROMPT)
    assert [m.subject.benchmark for run in runs for m in run.measurements] == ["llama-bench"] * 2 + ["profile"] * 2


def test_speeds_under_the_logger_are_refused_even_without_its_lines():
    text = "GGML_VK_PERF_LOGGER=1 ./llama-bench -m a.gguf\n" + piped(("test", "t/s"), ("tg2", "5.0"))
    refused = Reading([Source(text.encode())])
    assert list(refused) == [] and "standard error" in refused.files[0].skipped[0].text


@pytest.mark.parametrize(
    ("output", "errors", "given"),
    [("a.md", "a.stderr", ["."]), ("a.out.txt", "a.err.txt", ["a.out.txt"]), ("x.md", "y.log", ["y.log", "x.md"])],
)
def test_two_files_are_one_process(tmp_path, output, errors, given):
    (folder := tmp_path / "logs").mkdir()
    (folder / output).write_text(HEADER + RULE + row("pp512") + row("tg2") + trailer(5000), encoding="utf-8")
    (folder / errors).write_text(banner() + PROMPT + GENERATION)
    whole = Reading([folder / name for name in given])
    [run] = whole
    assert (adds([run]), run.build.number, run.measurements[0].subject.device.driver) == (BOTH, 5000, "radv")
    assert not whole.partial


def test_a_profile_joins_the_speeds_beside_it(tmp_path, store):
    (folder := tmp_path / "logs").mkdir()
    log = banner() + HEADER + RULE + PROMPT + row("pp512") + trailer(8000)
    (folder / "a.log").write_text(log, encoding="utf-8")
    (folder / "b.jsonl").write_text(as_jsonl([record(build_commit="abc8000", build_number=8000, use_mmap=False)]))
    store_reading(store, Reading([folder], Options()))
    series = list_series(store).values()
    assert len(series) == 3 and len({graph_key(each) for each in series}) == 1
