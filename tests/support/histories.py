"""Made-up histories for the tests of changes."""

import itertools
from datetime import UTC, datetime, timedelta
from random import Random

from factories import make_run, subject
from vkwatch.data.model.runs import Build, Environment, Failure, Measurement, Run
from vkwatch.data.store.ingest import add_runs
from vkwatch.jobs.changes.current import current_changes

_minutes = itertools.count()


def now():
    """Each run starts after the one made before it."""
    return datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=next(_minutes))


def recorded(**facts):
    usual = {"driver version": "Mesa 24.0", "kernel": "6.8"}
    return Environment(facts=usual | {name.replace("_", " "): value for name, value in facts.items()})


def noisy(levels, sigma=0.01, seed=0):
    random = Random(seed)
    return [level * random.lognormvariate(0, sigma) for level in levels]


def runs_of(values, first=100, step=1, test="tg128", **fields):
    """One run at each build. A list stands for several runs of one build."""
    return [
        make_run(first + index * step, {test: value}, started_at=now(), **fields)
        for index, level in enumerate(values)
        for value in (level if isinstance(level, list) else [level])
    ]


def run_of(build, measurements, **fields):
    """`measurements` pairs subjects with values."""
    measured = tuple(Measurement(subject=about, value=value) for about, value in measurements)
    return Run(**{"machine": "box", "started_at": now()} | fields, build=Build(number=build), measurements=measured)


def crash(build, signature="a.cpp: GGML_ASSERT(fits)", kind="assert", about=None, **fields):
    return run_of(build, [(about or subject(), None)], failure=Failure(kind=kind, signature=signature), **fields)


def changes_after(store, *batches):
    add_runs(store, [run for batch in batches for run in batch])
    return current_changes(store)


def outline(changes):
    return [(c.kind, c.state, c.start and c.start.number, c.end.number) for c in changes]
