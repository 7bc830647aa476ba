"""What a night measures at each commit."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from ...analysis.memory.policies import POLICIES, distinct_policies
from ...analysis.memory.switches import transfer_only
from ...collectors.benchmarks import Benchmark, find_benchmark
from ...collectors.benchmarks.llama_bench.flags import names_tests
from ...collectors.benchmarks.workload import Workload
from ...collectors.builds import open_source
from ...collectors.builds.source import BuildSource, Origin, Revision
from ...collectors.models.files import SLICE
from ...data.model.hardware import Gpu
from ...data.model.profiles import PROFILE
from ...data.model.runs import Build, Policy
from ..measure.measurer import Measurer
from ..measure.points import Point
from ..measure.policies import custom_policies
from ..measure.suite import SMALL_MODEL

USUAL_TESTS = ("pp128", "pp512", "pp2048", "tg128")


@dataclass(frozen=True, eq=False)
class SuiteEntry:
    workload: Workload
    policies: Sequence[Policy] | None = None  # None for each that makes a difference on the device
    devices: Sequence[str] = ()
    processes: int | None = None

    @property
    def benchmark(self) -> Benchmark:
        return find_benchmark(self.workload.bench)

    def points(self, measurer: Measurer, source: BuildSource, revision: Revision) -> list[Point]:
        if not self.benchmark.uses_build:  # it runs none of the commit's code, so no commit may be blamed for it
            source = open_source(Origin())
            [revision] = source.select([])
        return [
            Point(workload=workload, source=source, revision=revision, policy=policy, gpu=gpu)
            for gpu in measurer.devices(self.workload, self.devices)
            for workload in self._workloads(measurer, gpu)
            for policy in self.policies or self._distinct_policies(gpu, revision.build)
        ]

    def _workloads(self, measurer: Measurer, gpu: Gpu | None) -> list[Workload]:
        workloads = measurer.suite(self.workload, gpu)
        if self.workload.bench != "llama-bench":
            return workloads
        # The small random model takes seconds, and carries on the series of a runner that has always measured it.
        if not self.workload.model and all(one.model not in (None, SMALL_MODEL) for one in workloads):
            workloads.append(replace(self.workload, with_profiles=False))
        return [one if _has_own_tests(one) else replace(one, tests=USUAL_TESTS) for one in workloads]

    def _distinct_policies(self, gpu: Gpu | None, build: Build) -> list[Policy]:
        if gpu is None or self.workload.bench == PROFILE:  # another policy is profiled when its speed changes
            return [POLICIES["default"]]
        policies = (POLICIES | custom_policies()).values()
        if self.benchmark.uses_build:
            return distinct_policies(gpu, (policy for policy in policies if not transfer_only(policy)), build)
        return distinct_policies(gpu, policies)


def _has_own_tests(workload: Workload) -> bool:
    return workload.quick or names_tests(workload) or workload.bench == PROFILE or str(workload.model).startswith(SLICE)
