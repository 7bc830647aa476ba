"""Compare two sides by measuring both on this machine."""

import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, product
from typing import NamedTuple

from msgspec import structs

from ...analysis.compare.graphs import explain
from ...analysis.compare.notes import comparison_notes
from ...analysis.compare.rounds import INTERRUPTED, Budget, Contest, Settlement, settle
from ...analysis.compare.rows import MOVED, Comparison, Row, left_out
from ...analysis.compare.sides import Side, find_driver, varied
from ...analysis.memory.placement import effect
from ...collectors.backends.vulkan import VULKAN
from ...collectors.benchmarks.llama_bench.flags import with_tests
from ...collectors.benchmarks.trial import Unsupported
from ...collectors.benchmarks.workload import Workload
from ...collectors.builds.source import BuildSource, Revision
from ...collectors.models.files import SLICE
from ...data.errors import VkwatchError
from ...data.model.devices import same_card, short_name
from ...data.model.hardware import Gpu
from ...data.model.profiles import PROFILE
from ...data.model.runs import Policy, Run
from ...data.text import counted
from ..measure.measurer import Measurer, Point
from .stored import gpu_read_bandwidths

_FOLLOW_UP_RUNS = 4  # a side, of the profiles that explain a row


class Contender(NamedTuple):
    """A side, made ready to measure. Both have as many policies, and they meet in order."""

    side: Side
    source: BuildSource
    revision: Revision
    policies: Sequence[Policy]
    arguments: tuple[str, ...] = ()  # for the program, after those that both sides have

    def point(self, workload: Workload, policy: Policy, gpu: Gpu | None) -> Point:
        workload = structs.replace(workload, arguments=(*workload.arguments, *self.arguments))
        return Point(workload=workload, source=self.source, revision=self.revision, policy=policy, gpu=gpu)


def compare_now(
    measurer: Measurer,
    a: Contender,
    b: Contender,
    workloads: Sequence[Workload],
    devices: Sequence[str],
    budget: Budget,
    margin: float,
    after_round: Callable[[Settlement], None],
) -> Comparison:
    """Every run is stored, and only these runs count."""
    job, axes = f"compare-{uuid.uuid4().hex[:12]}", varied(a.side, b.side)
    unsupported: list[str] = []
    chooses_attention = any("flash_attn" in (own.side.settings or ()) for own in (a, b))

    def measure(point: Point) -> Run | None:
        try:
            run = measurer.measure(point, purpose="compare", job=job)
        except Unsupported as reason:
            unsupported.append(str(reason))
            return None
        return _as_it_runs_unasked(run) if chooses_attention else run

    def contest(pair: Sequence[Point]) -> Contest:
        def brief(tests: Sequence[str]) -> Contest | None:
            briefer = [_brief_profile(point, tests) for point in pair]
            return None if briefer == list(pair) else contest(briefer)

        of_a, of_b = (partial(measure, point) for point in pair)
        return Contest(of_a, of_b, goes_first=pair[0].workload.bench == PROFILE, brief=brief)

    def run_rounds(points: Sequence[Sequence[Point]], budget: Budget) -> Settlement:
        return settle([contest(pair) for pair in points], budget, axes, margin, after_round=after_round)

    with measurer:
        points = _plan(measurer, a, b, workloads, devices)
        for point in chain(*points):
            measurer.validate(point)
        measurer.say(
            f"Measuring {a.side.name} and {b.side.name} in turn, until the answer is clear. Ctrl-C stops early."
        )
        for point in chain(*points):  # the profiles go first, and have no warm-up of their own
            with suppress(Unsupported):
                measurer.warm_up(point)
        found = run_rounds(points, budget)
        if unsupported and not (found.rows or found.graphs):
            raise Unsupported(unsupported[0])
        rows, breakdowns = found.rows, found.breakdowns
        follow_ups = _profiles_of_moved_rows(points, found) if a.side.backend == b.side.backend else []
        if follow_ups and found.ending != INTERRUPTED:
            measurer.say("Profiling the rows that moved, to see where the time went.")
            brief = Budget(min(budget.runs, _FOLLOW_UP_RUNS), budget.seconds - found.seconds)
            with suppress(KeyboardInterrupt):
                # A row has been flagged already, so these ops add nothing to the chance of a false alarm.
                rows, more = explain(rows, run_rounds(follow_ups, brief).graphs, brief.alpha)
                breakdowns = [*breakdowns, *more]
    notes = [
        f"Measured now: {counted(found.rounds, 'round')} in random order, {found.seconds:.0f} s, until {found.ending}.",
        *(f"Not measured: {reason}" for reason in dict.fromkeys(unsupported)),
        *_idle_policies(points),
        *comparison_notes(a.side, b.side, found.pairs, rows, margin, found.graphs),
    ]
    bandwidths = gpu_read_bandwidths(measurer.store, found.pairs)
    return Comparison(a.side, b.side, rows, left_out(found.pairs), notes, margin, bandwidths, breakdowns)


def _as_it_runs_unasked(run: Run) -> Run:
    """Where a build's default is `-fa auto`, it also runs without. Against a chosen -fa, only the default counts."""
    automatic = tuple(m for m in run.measurements if m.subject.settings.get("flash_attn") == "auto")
    return structs.replace(run, measurements=automatic) if automatic else run


def _plan(
    measurer: Measurer, a: Contender, b: Contender, workloads: Sequence[Workload], devices: Sequence[str]
) -> list[list[Point]]:
    """The points that meet, A's and B's."""
    return [
        [own.point(workload, policy, gpu) for own, policy, gpu in zip((a, b), policies, gpus, strict=True)]
        for asked in workloads
        for gpus in _device_pairs(measurer, asked, devices, a.side, b.side)
        for workload in _suite(measurer, asked, gpus[0])
        if workload.bench != PROFILE or a.side.backend == b.side.backend  # only Vulkan has the perf logger
        for policies in zip(a.policies, b.policies, strict=True)
    ]


def _suite(measurer: Measurer, asked: Workload, gpu: Gpu | None) -> list[Workload]:
    """A slice that is named is profiled too, since its projection needs that."""
    is_slice = asked.bench == "llama-bench" and _has_slice(asked)
    return measurer.suite(asked, gpu) + ([structs.replace(asked, bench=PROFILE)] if is_slice else [])


def _brief_profile(point: Point, tests: Sequence[str]) -> Point:
    """With only these tests, if there are any, and without the timings that only a slice's projection needs."""
    workload = with_tests(point.workload, tests) if tests else point.workload
    ops_only = workload.bench == PROFILE and _has_slice(workload)
    return replace(point, workload=structs.replace(workload, ops_only=ops_only))


def _has_slice(workload: Workload) -> bool:
    return (workload.model or "").startswith(SLICE)


def _profiles_of_moved_rows(points: Sequence[Sequence[Point]], found: Settlement) -> list[list[Point]]:
    moved = {row.b for row in found.rows if row.answer in MOVED and not row.breakdown and _is_vulkan(row)}
    profiled = {point.workload.model for point in chain(*points) if point.workload.bench == PROFILE}
    follow_ups = []
    for pair, samples in zip(points, found.contests, strict=True):
        tests = [b.series.test for _, b in samples if b and b in moved and b.series.test]
        if tests and pair[0].workload.bench == "llama-bench" and pair[0].workload.model not in profiled:
            profiles = (structs.replace(with_tests(point.workload, tests), bench=PROFILE) for point in pair)
            follow_ups.append([replace(point, workload=own) for point, own in zip(pair, profiles, strict=True)])
    return follow_ups


def _is_vulkan(row: Row) -> bool:
    return all(side and side.series.backend == VULKAN.name for side in (row.a, row.b))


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
