from factories import subject
from vkwatch.analysis.compare.sides import Side
from vkwatch.dashboard.components.ratios import find_sweeps
from vkwatch.data.model.runs import Build, Measurement, Run
from vkwatch.data.store.ingest import add_runs
from vkwatch.jobs.compare.stored import compare_stored


def test_sweeps_are_found_over_prompt_size_depth_and_batch(store):
    subjects = [subject(test) for test in ("pp64", "pp512", "tg32", "tg32 @ d4096")]
    subjects.append(subject("pp512", settings={"n_ubatch": "128"}))
    measurements = tuple(Measurement(subject=each, value=10.0) for each in subjects)
    add_runs(
        store, [Run(machine="box", build=Build(number=number), measurements=measurements) for number in (1000, 1001)]
    )
    sweeps = find_sweeps(compare_stored(store, Side("b1000"), Side("b1001")).rows)
    assert {sweep.over: (sweep.subject, sorted(sweep.rows)) for sweep in sweeps} == {
        "prompt size (tokens)": ("ppN", [64, 512]),
        "depth (tokens)": ("tg32", [0, 4096]),
        "micro-batch size (tokens)": ("pp512", [128, 512]),
    }
