import os

import pytest
from msgspec.structs import replace

from faulty_driver import build_faulty_driver
from gpus import APU, FULL_BAR, GIB, SMALL_BAR, SOFTWARE
from vkwatch.collectors.machine.fingerprint import environment_facts, hardware_name, list_gpus, take_fingerprint
from vkwatch.data.errors import VkwatchError
from vkwatch.data.model.hardware import Fingerprint, MemoryHeap
from vkwatch.data.model.runs import Policy

BOX = Fingerprint(
    cpu="AMD Ryzen 7 7840U w/ Radeon 780M Graphics",
    cores=8,
    memory_bytes=31 * GIB,
    os="Debian 12",
    kernel="6.1",
    gpus=(FULL_BAR,),
)


def test_lavapipe_is_described_and_only_steering_variables_are_kept():
    shell = {"RADV_PERFTEST": "nogttspill", "GGML_VK_DISABLE_F16": "1", "VK_TOKEN": "private", "EDITOR": "vi"}
    shell["VK_ADD_DRIVER_FILES"] = "/home/someone/driver.json"
    fingerprint = take_fingerprint(os.environ | shell)
    gpu = next(gpu for gpu in fingerprint.gpus if gpu.driver == "llvmpipe")
    assert (gpu.memory_class, gpu.vendor_id, gpu.buffer_types) == ("software", 0x10005, 1)
    assert gpu.driver_version.startswith("Mesa ")
    assert [memory.flags for memory in gpu.types] == [15]
    assert gpu.heaps[0].size >= GIB
    assert {name: value for name, value in fingerprint.variables.items() if name in shell} == {
        "RADV_PERFTEST": "nogttspill",
        "GGML_VK_DISABLE_F16": "1",
        "VK_ADD_DRIVER_FILES": "~/driver.json",
    }


def no_loader(folder):
    (folder / "libvulkan.so.1").write_text("not a library")
    return {"LD_LIBRARY_PATH": str(folder)}


def no_driver(folder):
    return dict.fromkeys(("VK_DRIVER_FILES", "VK_ICD_FILENAMES"), str(folder / "absent.json"))


def crashing_driver(folder):
    return build_faulty_driver(folder) | {"FAULT": "crash at once"}


@pytest.mark.parametrize(
    ("breakage", "cause"),
    [(no_loader, "loader is not installed"), (no_driver, "no Vulkan driver"), (crashing_driver, "a driver crashed")],
)
def test_broken_vulkan_leaves_a_fingerprint_and_a_reason(tmp_path, breakage, cause):
    environment = os.environ | breakage(tmp_path)
    fingerprint = take_fingerprint(environment)
    assert fingerprint.gpus == ()
    assert fingerprint.cores > 0
    with pytest.raises(VkwatchError, match=cause):
        list_gpus(environment)


@pytest.mark.parametrize(
    "change",
    [
        {"kernel": "6.12", "os": "Debian 13", "memory_bytes": 30 * GIB},
        {"gpus": (replace(FULL_BAR, name="AMD Newer Card", driver_version="Mesa 25", slot="0000:03:00.0"),)},
        {"gpus": (SOFTWARE, FULL_BAR)},
        {"gpus": (FULL_BAR, replace(FULL_BAR, driver="AMD open-source driver"))},
        {"gpus": (), "cards": (FULL_BAR.id,)},
    ],
)
def test_a_name_outlasts_software(change):
    assert hardware_name(replace(BOX, **change)) == hardware_name(BOX) == "ryzen-7-7840u-amd-ff9a6f"


@pytest.mark.parametrize(
    "change", [{"cores": 6}, {"memory_bytes": 62 * GIB}, {"gpus": (APU,)}, {"gpus": (FULL_BAR, FULL_BAR)}]
)
def test_other_hardware_has_another_name(change):
    assert hardware_name(replace(BOX, **change)) != hardware_name(BOX)


def test_facts_leave_out_the_policy_and_the_choice_of_device():
    variables = {"RADV_PERFTEST": "sam", "RADV_DEBUG": "", "GGML_VK_VISIBLE_DEVICES": "1"}
    assert environment_facts(replace(BOX, variables=variables), SMALL_BAR, Policy("own", {"RADV_PERFTEST": "x"})) == {
        "os": "Debian 12",
        "kernel": "6.1",
        "driver": "radv",
        "driver version": "Mesa 24.1",
        "memory class": "small_bar",
        "heaps": "4 GiB device, 8 GiB host, 0.25 GiB device",
        "RADV_DEBUG": "",
    }


def test_a_heap_that_moves_by_a_few_pages_between_boots_is_no_event():
    before, after = (
        replace(FULL_BAR, heaps=(FULL_BAR.heaps[0], MemoryHeap(size, False))) for size in (101346296832, 101346299904)
    )
    assert environment_facts(BOX, before, Policy()) == environment_facts(BOX, after, Policy())
