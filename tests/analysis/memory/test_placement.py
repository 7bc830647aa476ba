import pytest
from msgspec import structs

from gpus import APU, CACHED_UMA, FULL_BAR, GIB, MIB, NO_BAR, SMALL_BAR, SOFTWARE
from vkwatch.analysis.memory.placement import landing, outcomes
from vkwatch.analysis.memory.policies import POLICIES, find_policy
from vkwatch.data.model.runs import Build


def memory_type(gpu, policy="default", size=64 * MIB, build=None):
    found = landing(gpu, find_policy(policy), size, build and Build(number=build))
    return found and found.memory_type


@pytest.mark.parametrize(
    ("gpu", "policy", "size", "build", "expected"),
    [
        (SMALL_BAR, "default", MIB, 3830, 0),
        (SMALL_BAR, "default", MIB, 3831, 2),
        (SMALL_BAR, "default", 256 * MIB, 12170, 2),
        (SMALL_BAR, "default", 256 * MIB + 1, 12170, 0),
        (SMALL_BAR, "default", MIB, 12171, 0),
        (SMALL_BAR, "default", MIB, None, 0),
        (SMALL_BAR, "default", 5 * GIB, None, None),
        (SMALL_BAR, "device-local", MIB, 6112, 2),
        (SMALL_BAR, "device-local", MIB, 6113, 0),
        (SMALL_BAR, "prefer-host", MIB, 4677, 2),
        (SMALL_BAR, "prefer-host", MIB, 4678, 1),
        (SMALL_BAR, "sysmem-fallback", 5 * GIB, 6328, None),
        (SMALL_BAR, "sysmem-fallback", 5 * GIB, 6329, 1),
        (FULL_BAR, "default", MIB, None, 4),
        (FULL_BAR, "device-local", MIB, None, 1),
        (NO_BAR, "default", MIB, 9222, 0),
        (APU, "default", MIB, 9667, 0),
        (APU, "default", MIB, 9668, 2),
        (APU, "device-local", MIB, None, 2),
        (APU, "prefer-host", MIB, None, 1),
        (APU, "prefer-host", 4 * GIB, None, 2),
        (APU, "cached-first", MIB, None, 3),
        (CACHED_UMA, "default", MIB, None, 1),
        (SOFTWARE, "prefer-host", MIB, None, 0),
    ],
)
def test_where_a_buffer_lands(gpu, policy, size, build, expected):
    assert memory_type(gpu, policy, size, build) == expected


def test_a_type_that_takes_no_buffers_is_passed_over():
    assert memory_type(structs.replace(FULL_BAR, buffer_types=0b01111)) == 1


def test_an_unknown_era_gives_every_outcome():
    found = outcomes(SMALL_BAR, POLICIES["default"], MIB, Build(commit="abcdef1"))
    assert [(o.landing.memory_type, o.builds) for o in found] == [
        (0, "before b3831"),
        (2, "from b3831, before b12171"),
        (0, "from b12171"),
    ]
