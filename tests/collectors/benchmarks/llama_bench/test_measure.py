import dataclasses
import os
import sys
from pathlib import Path

from msgspec.structs import replace

from vkwatch.collectors.benchmarks.llama_bench.measure import measure
from vkwatch.collectors.benchmarks.trial import Trial
from vkwatch.collectors.benchmarks.workload import Workload
from vkwatch.collectors.builds.source import Binaries
from vkwatch.collectors.models.files import open_model
from vkwatch.data.model.runs import Build, Policy


def test_a_lone_llama_program_measures_a_path_with_commas_with_the_flags_of_another_era(llama_bin, tmp_path):
    (llama := tmp_path / "llama").write_text(
        f'#!/bin/sh\n[ "$1" = bench ] && shift && exec {llama_bin}/llama-bench "$@"'
    )
    llama.chmod(0o755)
    Path("x,y").mkdir()
    model = open_model("random:tiny", print).path.rename(tmp_path / "x,y/a,b.gguf")
    trial = Trial(
        workload=Workload(tests=("tg2",), repetitions=1, arguments=("-dev", "none", "-fa", "on", "-lm", "none")),
        binaries=Binaries(build=Build(), folder=tmp_path),
        policy=Policy(),
        gpu=None,
        gpus=(),
        env=dict(os.environ),
        model=open_model(str(model), print),
    )
    outcome = measure(trial)
    subject = outcome.measurements[0].subject
    assert (outcome.failure, subject.model.file, subject.backend) == (None, "a,b.gguf", "CPU")
    assert (subject.settings["flash_attn"], subject.settings["use_mmap"]) == ("1", "0")


AUTOMATIC_BENCH = """\
import json, sys
if "--help" in sys.argv:
    sys.exit(print("-p --n-prompt -n -r\\n-fa, --flash-attn <on|off|auto>"))
for way in sys.argv[sys.argv.index("-fa") + 1].split(","):
    print("flash_attn    =", way, file=sys.stderr)
    print("llama_context: Vulkan0 compute buffer size =", 2 if way == "auto" else 1, "MiB", file=sys.stderr)
    print(json.dumps(dict(n_gpu_layers=0, flash_attn=-1 if way == "auto" else int(way), n_gen=2, avg_ts=5.0)))
"""


def test_a_real_model_runs_with_and_without_flash_attention_where_that_is_automatic(tmp_path):
    (program := tmp_path / "llama-bench").write_text(f"#!{sys.executable} -IS\n{AUTOMATIC_BENCH}")
    program.chmod(0o755)
    random = open_model("random:tiny", print)
    real = dataclasses.replace(random, facts=replace(random.facts, random_weights=False))

    def measured(model, *arguments):
        workload, binaries = Workload(tests=("tg2",), arguments=arguments), Binaries(build=Build(), folder=tmp_path)
        trial = Trial(workload=workload, binaries=binaries, policy=Policy(), gpu=None, gpus=(), env={}, model=model)
        return {(m.subject.test, m.subject.settings["flash_attn"], m.value) for m in measure(trial).measurements}

    without = measured(random)
    assert {("tg2", "0", 5), ("compute on Vulkan0", "0", 2**20)} <= without
    assert measured(real) == without | {("tg2", "auto", 5)}
    assert measured(real, "-fa", "0") == without


def test_a_backend_that_the_build_lacks_is_no_failure_of_that_backend(vkwatch, llama_bin):
    process = vkwatch("run", "--bin", llama_bin, "--test", "tg1", "--", "-dev", "CUDA0", code=2)
    assert "b9222 has no device CUDA0" in process.stderr and vkwatch("results", "--json").json == []
