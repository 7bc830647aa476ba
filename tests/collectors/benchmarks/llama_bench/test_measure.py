import os
from pathlib import Path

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
