import pytest

from gpus import FULL_BAR, GIB
from vkwatch.analysis.memory import switches
from vkwatch.analysis.memory.placement import landing
from vkwatch.analysis.memory.switches import support
from vkwatch.data.errors import VkwatchError
from vkwatch.data.model.runs import Build
from vkwatch.jobs.measure.policies import custom_policies


@pytest.fixture
def mine(tmp_path):
    def read(body, name="mine"):
        (tmp_path / "vkwatch.toml").write_text(f"[policies.{name}]\n{body}\n")
        return custom_policies()[name]

    return read


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ('suballocation_block_size = "512MiB"', {switches.BLOCK_SIZE: "536870912"}),
        ('GGML_VK_SUBALLOCATION_BLOCK_SIZE = "1G"', {switches.BLOCK_SIZE: "1073741824"}),
        ("max-allocation-size = 4294967295", {switches.MAX_ALLOCATION_SIZE: "4294967295"}),
        ('env = { RADV_PERFTEST = "nogttspill", radv_x = 1 }', {"RADV_PERFTEST": "nogttspill", "radv_x": "1"}),
        ('variables = ["RADV_DEBUG=a,b=c"]', {"RADV_DEBUG": "a,b=c"}),
        ('base = "device-local"\nprefer_host_memory = false', {switches.DISABLE_HOST_VISIBLE_VIDMEM: "1"}),
        ('GGML_VK_DISABLE_F16 = true\ndescription = "x"', {"GGML_VK_DISABLE_F16": "1"}),
        ('order = [["host_visible", "cached"], "device-local"]', {switches.MEMORY_ORDER: "HV+CA > DL"}),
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
