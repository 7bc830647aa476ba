"""Made-up runs and samples to compare."""

from msgspec.structs import replace

from factories import make_run, subject
from vkwatch.analysis.compare.pairing import pair_runs
from vkwatch.analysis.compare.rows import judge
from vkwatch.analysis.compare.sides import parse_side
from vkwatch.data.model.runs import Build, Failure, Measurement, Policy, Run
from vkwatch.data.model.samples import Process, Sample
from vkwatch.data.store.selection import Selection
from vkwatch.jobs.compare.stored import compare_stored

WOBBLE = (1.0, 1.004, 0.997, 1.002, 0.998)
CRASH = Failure(kind="device_lost", signature="device lost")
[(_SAMPLE, _)] = pair_runs([make_run()], [])


def runs(build, values, count=5, **fields):
    return [make_run(build, {test: value * w for test, value in values.items()}, **fields) for w in WOBBLE[:count]]


def run_of(*measurements, policy="default", **fields):
    return Run(machine="box", policy=Policy(policy), measurements=measurements, **fields)


def profile_run(ops, chance, test="pp512", build=1, policy="default", **fields):
    """One process's profile, with 0.5% of noise. `ops` maps a name to its microseconds."""
    about = {"benchmark": "profile", "unit": "us", "better": "lower", "calls": 1} | fields
    timings = (
        Measurement(subject=subject(test, op=op, **about), value=time * chance.lognormvariate(0, 0.005))
        for op, time in ops.items()
    )
    return run_of(*timings, build=Build(number=build), policy=policy)


def compare(store, a, b, **selection):
    return compare_stored(store, parse_side(a), parse_side(b), Selection(**selection))


def answers(comparison):
    return {row.series.test: row.answer for row in comparison.rows}


def noisy(chance, level=100.0, tests=4, spread=0.04):
    return lambda: make_run(values={f"t{n}": level * chance.lognormvariate(0, spread) for n in range(tests)}, seconds=1)


def sample(values, start=0, inner=0, memory_class="uma"):
    """Runs that began at `start`, `start + 1`..., so two samples from 0 count as measured in turn."""
    processes = [Process([v], v * inner, None, frozenset(), False, start + i) for i, v in enumerate(values)]
    return Sample(replace(_SAMPLE.series, memory_class=memory_class), Build(), processes)


def judged(a, b, **fields):
    """The row for two lists of values, measured in turn."""
    [row] = judge([(sample(a, **fields), sample(b, **fields))])
    return row
