"""What a night would do, found without building, downloading, measuring or sending anything."""

from collections import defaultdict

from ...collectors.builds import open_source
from ...collectors.builds.source import Origin
from ...collectors.models.files import RANDOM, SLICE
from ...collectors.models.hub import HUB
from ...data.model.record import Record
from ..measure.collect import QUICK_PROCESSES
from ..measure.measurer import Measurer
from .night import Plan


class Planned(Record, frozen=True):
    device: str | None
    benchmark: str
    model: str | None
    policies: list[str]
    runs: int


class Preview(Record, frozen=True):
    machine: str
    build: str  # of a checkout, as it was last fetched
    suite: list[Planned]


def preview(measurer: Measurer, plan: Plan) -> Preview:
    """Raises what would stop the night: a checkout that is not configured, or an unknown release, device or model."""
    source = open_source(plan.origin if any(entry.benchmark.uses_build for entry in plan.suite) else Origin())
    head, suite = source.resolve(plan.rev or "HEAD"), []
    for entry in plan.suite:
        if entry.benchmark.uses_build:
            source.is_cached(head, entry.benchmark.target)
        policies = defaultdict(list)
        for point in entry.points(measurer, source, head):
            if entry.workload.model and not entry.workload.model.startswith((HUB, RANDOM, SLICE)):
                measurer.validate(point)
            policies[point.gpu and point.gpu.name, point.workload.model].append(point.policy.name)
        usual = entry.benchmark.processes
        processes = entry.processes or (min(usual, QUICK_PROCESSES) if entry.workload.quick else usual)
        for (device, model), names in policies.items():
            suite.append(Planned(device, entry.workload.bench, model, names, processes * len(names)))
    return Preview(measurer.machine, head.build.name, suite)
