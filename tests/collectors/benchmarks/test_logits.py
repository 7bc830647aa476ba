"""The output check, with a real llama-perplexity on lavapipe and a fault planted in a real shader."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from played_bench import write_perplexity, write_release
from vkwatch.collectors.benchmarks.logits.check import difference
from vkwatch.collectors.benchmarks.logits.perplexity import Job, Logits, flags
from vkwatch.data.store.queries import load_runs

BRIEF = ("--test", "tg2", "--repetitions", 1)
plant = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks/planted_shader.py"))["plant"]


def wrapped(llama_bin, folder, **programs):
    """A build whose programs are the real ones, with more flags."""
    folder.mkdir()
    for name, words in programs.items():
        path = folder / f"llama-{name}"
        path.write_text(f'#!/bin/sh\nexec {llama_bin / path.name} "$@" {words}\n')
        path.chmod(0o755)
    return folder


def test_a_shader_that_skips_its_work_does_not_win(vkwatch, store, llama_bin, tmp_path):
    planted = plant(llama_bin, tmp_path / "planted", "mul_mat_vec_q8_0.*")
    process = vkwatch("compare", llama_bin, planted, *BRIEF, "--runs", 1, "--exit-code", code=1)
    assert "wrong logits in generation" in process.stdout and "wins" not in process.stdout
    kinds = {run.build.number == 9222: run.failure and run.failure.kind for run in load_runs(store)}
    assert kinds == {True: None, False: "wrong_output"}


def test_a_healthy_build_is_right_with_flash_attention_and_without(vkwatch, store, llama_bin):
    process = vkwatch("compare", "flags=-fa 0", "flags=-fa 1", "--bin", llama_bin, *BRIEF, "--runs", 1)
    assert "The logits match" in process.stdout
    assert [run.failure for run in load_runs(store)] == [None, None]


def test_a_build_that_is_wrong_on_the_cpu_too_fails_only_against_a_baseline(vkwatch, llama_bin, tmp_path):
    other_norm = "--override-kv llama.attention.layer_norm_rms_epsilon=float:1"
    changed = wrapped(llama_bin, tmp_path / "changed", bench="", perplexity=other_norm)
    on_cpu = (*BRIEF, "--", "-dev", "none")
    alone = vkwatch("run", "--bin", changed, "--processes", 1, "--no-confirm", "--check-output", *on_cpu)
    assert "The logits match" in alone.stderr
    compared = vkwatch("compare", llama_bin, changed, "--runs", 2, "--exit-code", *on_cpu, code=1)
    assert "wrong logits in prompts and generation" in compared.stdout and "Even on the CPU" in compared.stdout


def test_a_build_with_no_means_is_measured_and_says_so(vkwatch, llama_bin, tmp_path):
    bare = wrapped(llama_bin, tmp_path / "bare", bench="")
    process = vkwatch("run", "--bin", bare, "--processes", 1, "--no-confirm", "--check-output", *BRIEF)
    assert "was not checked: it has no llama-perplexity" in process.stdout


@pytest.mark.parametrize(
    ("tokens", "noise", "is_wrong"),
    [(100, 0.08, False), (40, 0.5, False), (100, 0.3, True), (15, 1.4, True), (1, np.nan, True)],
    ids=["rounding", "other experts", "all a little wrong", "garbage in one tile", "not a number"],
)
def test_what_counts_as_wrong(tokens, noise, is_wrong):
    random = np.random.default_rng(1)
    reference = random.normal(size=(100, 500)) + 10 * random.normal(size=500)  # most is common to all tokens
    found = reference.copy()
    found[:tokens] += noise * random.normal(size=(tokens, 500))
    assert difference(Logits(None, found), Logits(None, reference)).is_wrong == is_wrong


def test_an_old_build_is_kept_off_the_gpu_by_small_batches():
    usage = "--chunks -c -b -ub -t -ngl -ctk\n-fa, --flash-attn  enable Flash Attention"
    words = " ".join(flags(Job(512, 512, {"flash_attn": "1", "type_k": "q8_0"}, on_cpu=True), usage))
    assert "-ub 16" in words and words.endswith("-fa -ngl 0 -ctk q8_0")


def test_a_plain_run_does_not_pass_for_the_end_of_wrong_output(vkwatch):
    for number in (9001, 9002, 9003):
        write_release(folder := Path(f"releases/b{number}"))
        write_perplexity(folder, wrong=number > 9001)
    options = ["--bin", "releases", "--test", "pp512"]
    vkwatch("run", *options, "--rev", "b9001,b9002", "--check-output", code=2)
    assert "these runs are checked too" in vkwatch("run", *options, "--rev", "b9003", code=2).stderr
    assert [change["state"] for change in vkwatch("changes", "--json").json] == ["confirmed"]
