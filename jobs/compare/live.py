"""Compare two sides by measuring both on this machine."""

import uuid
from collections.abc import Sequence
from functools import partial
from itertools import chain, product
from typing import NamedTuple

from ...analysis.compare.notes import comparison_notes
from ...analysis.compare.rounds import Budget, settle
from ...analysis.compare.rows import Comparison, Row, left_out
from ...analysis.compare.sides import Side, find_driver, varied
from ...analysis.memory.placement import effect
from ...collectors.benchmarks.workload import Workload
from ...collectors.builds.source import BuildSource, Revision
from ...data.errors import VkwatchError
from ...data.model.devices import same_card, short_name
from ...data.model.hardware import Gpu
from ...data.model.runs import Policy
from ...data.text import counted
from ..measure.measurer import Measurer, Point
from .stored import gpu_read_bandwidths


class Contender(NamedTuple):
    """A side, made ready to measure. Both have as many policies, and they meet in order."""

    side: Side
    source: BuildSource
    revision: Revision
    policies: Sequence[Policy]


def compare_now(
    measurer: Measurer,
    a: Contender,
    b: Contender,
    workloads: Sequence[Workload],
    devices: Sequence[str],
    budget: Budget,
    margin: float,
) -> Comparison:
    """Every run is stored, and only these runs count."""
    job = f"compare-{uuid.uuid4().hex[:12]}"

    def report(rounds: int, rows: list[Row]) -> None:
        settled = sum(row.answer != "unknown" for row in rows)
        measurer.say(f"Round {rounds}: {settled} of {counted(len(rows), 'row')} settled.")

    with measurer:
        points = [
            [
                Point(workload=workload, source=own.source, revision=own.revision, policy=policy, gpu=gpu)
                for own, policy, gpu in zip((a, b), policies, gpus, strict=True)
            ]
            for workload in workloads
            for gpus in _device_pairs(measurer, workload, devices, a.side, b.side)
            for policies in zip(a.policies, b.policies, strict=True)
        ]
        for point in chain(*points):
            measurer.validate(point)
        measure = partial(measurer.measure, purpose="compare", job=job)
        contests = [(partial(measure, first), partial(measure, second)) for first, second in points]
        found = settle(contests, budget, varied(a.side, b.side), margin, after_round=report)
    ending = f"Measured now: {counted(found.rounds, 'round')} in random order, until {found.ending}."
    notes = [ending, *_idle_policies(points), *comparison_notes(a.side, b.side, found.pairs, found.rows, margin)]
    bandwidths = gpu_read_bandwidths(measurer.store, found.pairs)
    return Comparison(a.side, b.side, found.rows, left_out(found.pairs), notes, margin, bandwidths)


def _device_pairs(
    measurer: Measurer, workload: Workload, names: Sequence[str], a: Side, b: Side
) -> Sequence[tuple[Gpu | None, Gpu | None]]:
    if a.driver is None or b.driver is None:
        return [(gpu, gpu) for gpu in measurer.devices(workload, names)]
    every = measurer.fingerprint.gpus
    first, second = (find_driver(name, (gpu.driver for gpu in every)) for name in (a.driver, b.driver))
    wanted = measurer.devices(workload, names) if names else every
    drivers = [(x, y) for x, y in product(every, every) if (x.driver, y.driver) == (first, second)]
    pairs = [(x, y) for x, y in drivers if (x == y or same_card(x, y)) and (x in wanted or y in wanted)]
    if not pairs:
        raise VkwatchError(f"No GPU here has both drivers, {first} and {second}. `vkwatch doctor` lists the devices.")
    return pairs


def _idle_policies(points: Sequence[Sequence[Point]]) -> list[str]:
    alike = {
        f"{a.policy.name} and {b.policy.name} use the same memory on {short_name(a.gpu.name)}, so only noise differs."
        for a, b in points
        if a.gpu and a.gpu == b.gpu and a.revision == b.revision and a.policy != b.policy
        if effect(a.gpu, a.policy, a.revision.build) == effect(a.gpu, b.policy, a.revision.build)
    }
    return sorted(alike)
