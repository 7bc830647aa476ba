"""What a night measures at each commit."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...analysis.memory.policies import POLICIES, distinct_policies
from ...analysis.memory.switches import transfer_only
from ...collectors.benchmarks import Benchmark, find_benchmark
from ...collectors.benchmarks.workload import Workload
from ...collectors.builds import open_source
from ...collectors.builds.source import BuildSource, Origin, Revision
from ...data.model.hardware import Gpu
from ...data.model.runs import Build, Policy
from ..measure.measurer import Measurer
from ..measure.points import Point
from ..measure.policies import custom_policies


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
            Point(workload=self.workload, source=source, revision=revision, policy=policy, gpu=gpu)
            for gpu in measurer.devices(self.workload, self.devices)
            for policy in self.policies or self._distinct_policies(gpu, revision.build)
        ]

    def _distinct_policies(self, gpu: Gpu | None, build: Build) -> list[Policy]:
        if gpu is None:
            return [POLICIES["default"]]
        policies = (POLICIES | custom_policies()).values()
        if self.benchmark.uses_build:
            return distinct_policies(gpu, (policy for policy in policies if not transfer_only(policy)), build)
        return distinct_policies(gpu, policies)
