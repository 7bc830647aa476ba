from datetime import UTC, datetime

import pytest
from msgspec import structs

from gpus import APU, CACHED_UMA, FULL_BAR, GIB, MIB, NO_BAR, SMALL_BAR, SOFTWARE
from vkwatch.analysis.memory import policies
from vkwatch.analysis.memory.policies import POLICIES, distinct_policies, find_policy, landing, outcomes, support
from vkwatch.data.errors import VkwatchError
from vkwatch.data.model.runs import Build
from vkwatch.jobs.measure.policies import custom_policies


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
        (0, "before b3831"), (2, "from b3831, before b12171"), (0, "from b12171"),
    ]  # fmt: skip


@pytest.mark.parametrize(("day", "expected"), [(8, "no"), (10, "unknown"), (12, "yes")])
def test_a_date_places_a_build_with_no_number(day, expected):
    build = Build(commit="abcdef1", committed_at=datetime(2025, 2, day, tzinfo=UTC))
    assert support(POLICIES["prefer-host"], build) == expected


def test_milestones_are_in_order():
    numbers = [(m.lacking, m.having, m.earliest) for m in policies.MILESTONES]
    assert numbers == sorted(numbers) == sorted(numbers, key=lambda row: row[2])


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


@pytest.fixture
def mine(tmp_path):
    def read(body, name="mine"):
        (tmp_path / "vkwatch.toml").write_text(f"[policies.{name}]\n{body}\n")
        return custom_policies()[name]

    return read


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ('suballocation_block_size = "512MiB"', {policies.BLOCK_SIZE: "536870912"}),
        ('GGML_VK_SUBALLOCATION_BLOCK_SIZE = "1G"', {policies.BLOCK_SIZE: "1073741824"}),
        ("max-allocation-size = 4294967295", {policies.MAX_ALLOCATION_SIZE: "4294967295"}),
        ('env = { RADV_PERFTEST = "nogttspill", radv_x = 1 }', {"RADV_PERFTEST": "nogttspill", "radv_x": "1"}),
        ('variables = ["RADV_DEBUG=a,b=c"]', {"RADV_DEBUG": "a,b=c"}),
        ('base = "device-local"\nprefer_host_memory = false', {policies.DISABLE_HOST_VISIBLE_VIDMEM: "1"}),
        ('GGML_VK_DISABLE_F16 = true\ndescription = "x"', {"GGML_VK_DISABLE_F16": "1"}),
        ('order = [["host_visible", "cached"], "device-local"]', {policies.MEMORY_ORDER: "HV+CA > DL"}),
    ],
)
def test_a_users_policy(mine, body, expected):
    assert mine(body).variables == expected


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('suballocation_block_size = "lots"', "'lots' is not a size"),
        ("max_buffer_size = -1", "not a size"),
        ("GGML_VK_PREFER_HOST_MEMORY = 0", "whenever it is set"),
        ("suballocation_size = 1", "Did you mean suballocation_block_size"),
        ("A = [1]", "must be text"),
        ('A = "1"\nenv = { A = "2" }', "set twice"),
        ('order = "HV > FAST"', "'FAST' is not a memory flag"),
        ('base = "other"', "base is one of"),
    ],
)
def test_a_wrong_policy_is_named_with_its_fault(mine, body, message):
    with pytest.raises(VkwatchError, match=rf"vkwatch.toml, \[policies.mine\]: .*{message}"):
        mine(body)


def test_a_built_in_policy_cannot_be_redefined(mine):
    with pytest.raises(VkwatchError, match="built in"):
        mine('A = "1"', "default")


def test_a_users_policy_is_placed_and_dated(mine):
    policy = mine('base = "prefer-host"\nmax_buffer_size = "1GiB"')
    assert landing(FULL_BAR, policy, GIB).memory_type == 2
    assert landing(FULL_BAR, policy, GIB + 1) is None
    assert [support(policy, Build(number=n)) for n in (6000, 6600, 7000)] == ["no", "unknown", "yes"]


def test_the_commit_count_of_a_squashed_copy_is_no_sign_of_age():
    copy = Build(number=3, committed_at=datetime(2026, 1, 1, tzinfo=UTC))
    assert [support(POLICIES["prefer-host"], build) for build in (copy, Build(number=3))] == ["yes", "unknown"]
