import pytest

from gpus import APU, SMALL_BAR, SOFTWARE
from vkwatch.analysis.memory.policies import POLICIES, distinct_policies
from vkwatch.data.model.runs import Build


@pytest.mark.parametrize(
    ("gpu", "build", "expected"),
    [
        (SMALL_BAR, 9222, ["default", "device-local", "prefer-host"]),
        (SMALL_BAR, 12171, ["default", "prefer-host"]),
        (SMALL_BAR, 4000, ["default"]),
        (APU, 9222, ["default", "prefer-host"]),
        (SOFTWARE, 9222, ["default"]),
    ],
)
def test_only_policies_that_differ_are_worth_measuring(gpu, build, expected):
    assert [p.name for p in distinct_policies(gpu, POLICIES.values(), Build(number=build))] == expected
