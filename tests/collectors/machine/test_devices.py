import pytest
from msgspec.structs import replace

from gpus import APU, FULL_BAR, SOFTWARE
from vkwatch.collectors.machine.devices import expected_device, ggml_order, logged_gpus, named
from vkwatch.data.errors import VkwatchError
from vkwatch.data.model.devices import together, with_twins_apart

GPUS = (replace(APU, name="First"), replace(FULL_BAR, name="Second"))
LISTED = "".join(f"ggml_vulkan: {index} = {gpu.name} ({gpu.driver}) | uma: 0\n" for index, gpu in enumerate(GPUS))
BOTH = together([gpu.device for gpu in GPUS])


def test_the_gpu_that_holds_the_model_is_the_one_that_ran():
    found = logged_gpus(LISTED + "load_tensors: Vulkan1 model buffer size = 1.00 MiB", GPUS)
    assert (found.used, found.offered, found.backend) == (GPUS[1].device, BOTH, "Vulkan")
    assert logged_gpus(LISTED, GPUS).used == BOTH


def test_a_run_on_the_cpu_is_told_from_a_log_that_says_nothing():
    on_cpu, empty = logged_gpus("load_tensors: CPU model buffer size = 1.00 MiB", GPUS), logged_gpus("", GPUS)
    assert (on_cpu.used, on_cpu.is_silent, empty.used, empty.is_silent) == (None, False, None, True)


def test_the_log_wins_over_the_fingerprint():
    used = logged_gpus("ggml_vulkan: 0 = First (another driver) | uma: 0", GPUS).used
    assert (used.name, used.driver, used.id) == ("First", "another driver", None)


def listed(*gpus):
    return with_twins_apart([replace(gpu, index=index) for index, gpu in enumerate(gpus)])


def test_ggml_counts_each_card_once_under_its_best_driver_and_integrated_ones_too():
    gpus = listed(SOFTWARE, replace(FULL_BAR, driver="AMD open-source driver"), replace(APU, device_id=1), FULL_BAR)
    assert [gpu.index for gpu in ggml_order(gpus)] == [2, 3]
    assert expected_device(ggml_order(gpus)) == gpus[3].device
    assert (named(gpus, "Vulkan1"), named(gpus, "1"), named(gpus, "Vulkan0", "1")) == ([gpus[3]], [gpus[1]], [gpus[1]])
    with pytest.raises(VkwatchError, match="No Vulkan device matches Vulkan2"):
        named(gpus, "Vulkan2")


def test_a_build_that_counts_no_integrated_gpu_still_names_the_right_card():
    assert logged_gpus("ggml_vulkan: 0 = Second (radv) | uma: 0", GPUS).used == GPUS[1].device


@pytest.mark.parametrize("serials", ["ab", "aa"])
def test_twin_cards_with_no_slot_have_their_own_ids(serials):
    twins = listed(*(replace(FULL_BAR, serial=serial) for serial in serials))
    assert twins[0].id != twins[1].id
    assert len(ggml_order(twins)) == 2
    assert logged_gpus(f"ggml_vulkan: 1 = {FULL_BAR.name} (radv) | uma: 0", twins).used.id == twins[1].id


def test_a_lone_card_keeps_its_id_under_two_drivers():
    gpus = listed(replace(FULL_BAR, serial="a"), replace(FULL_BAR, serial="a", driver="AMD open-source driver"))
    assert {gpu.id for gpu in gpus} == {FULL_BAR.id}
