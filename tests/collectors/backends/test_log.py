import pytest
from hypothesis import given
from hypothesis import strategies as st

from factories import subject
from vkwatch.collectors.backends.log import listed_devices, placement, placement_measurements, used_devices
from vkwatch.collectors.machine.failures import LINE_LENGTH, LOG_LINES, find_failure
from vkwatch.data.model.hardware import Device

TWO_GPUS = """\
ggml_vulkan: 0 = Intel(R) Graphics (ADL GT2) (Intel open-source Mesa driver) | uma: 1 | fp16: 1 | matrix cores: none
ggml_vulkan: 1 = Some Card (RADV NAVI99) (radv) | uma: 0 | fp16: dot2 | rebar: 1
"""
LOADED = """\
load_tensors: offloaded 9/9 layers to GPU
load_tensors:   CPU_Mapped model buffer size =     1.00 MiB
load_tensors:      Vulkan1 model buffer size =   100.00 MiB
llama_kv_cache:    Vulkan1 KV buffer size =     2.00 MiB
llama_kv_cache:    Vulkan1 KV buffer size =     1.00 MiB
sched_reserve:     Vulkan1 compute buffer size =     8.00 MiB
sched_reserve: Vulkan_Host compute buffer size =     0.50 MiB
~llama_context:    Vulkan1 compute buffer size is  99.0000 MiB, matches expectation
llama_kv_cache:    Vulkan1 KV buffer size =     1.00 MiB
sched_reserve:     Vulkan1 compute buffer size =     4.00 MiB
"""


@given(st.text() | st.lists(st.sampled_from([TWO_GPUS, LOADED, "Aborted", "a.c:1: ", "\n", "(", "|"])).map("".join))
def test_any_text_can_be_read(log):
    failure = find_failure(log, 1)
    assert failure.signature
    assert len(failure.log) <= (LOG_LINES + 2) * (LINE_LENGTH + 1)
    assert {used.handle for used in used_devices(log) or []} <= {listed.handle for listed in listed_devices(log)}
    assert all(value >= 0 for value in placement(log).values())


@pytest.mark.parametrize(
    ("line", "handle", "name", "driver"),
    [
        ("Vulkan0: Some Card (RADV NAVI10) | uma: 0 | fp16: 1", "Vulkan0", "Some Card (RADV NAVI10)", "radv"),
        ("Vulkan0: Intel(R) Arc(tm) A1 (DG2) | uma: 0", "Vulkan0", "Intel(R) Arc(tm) A1 (DG2)", None),
        ("> ggml_vulkan: 2 = Some Card (NVIDIA) | uma: 0<br>", "Vulkan2", "Some Card", "NVIDIA"),
        ("  Device 1: Some Card, gfx1100 (0x1100), VMM: no", "ROCm1", "Some Card", None),
        ("0.0 I   - CUDA0   : Some Card (100 MiB, 90 MiB free)", "CUDA0", "Some Card", None),
    ],
)
def test_device_lines_of_every_era(line, handle, name, driver):
    [listed] = listed_devices(line)
    assert (listed.handle, listed.device.name, listed.device.driver) == (handle, name, driver)


def test_a_misprinted_device_line_states_no_driver_and_no_capabilities():
    [listed] = listed_devices("ggml_vulkan: 0 = Some Card ((null)) | uma: 1 | fp16: 1836477548 | warp size: 0")
    assert (listed.device, listed.capabilities) == (Device(name="Some Card"), {})


def test_the_device_used_is_not_assumed():
    assert [listed.device.memory_class for listed in listed_devices(TWO_GPUS)] == ["uma", "full_bar"]
    assert used_devices(TWO_GPUS) is None
    assert [used.handle for used in used_devices(TWO_GPUS + LOADED)] == ["Vulkan1"]
    assert used_devices(TWO_GPUS + "load_tensors: CPU_Mapped model buffer size = 1.00 MiB") == []


@pytest.mark.parametrize(("name", "buffer"), [("Apple M2", "Metal_Mapped"), ("MTL0 (Apple M2)", "MTL0_Mapped")])
def test_metal_is_not_taken_for_the_cpu(name, buffer):
    log = f"ggml_metal_device_init: GPU name:   {name}\nload_tensors: {buffer} model buffer size = 1.00 MiB"
    assert [used.device.name for used in used_devices(log)] == ["Apple M2"]


def test_placement_shows_an_unused_gpu_as_zero():
    mebibytes = {"model on CPU": 1, "model on Vulkan0": 0, "model on Vulkan1": 100, "KV on Vulkan1": 3}
    mebibytes |= {"compute on Vulkan1": 8, "compute on CPU": 0.5}
    expected = {test: size * 2**20 for test, size in mebibytes.items()} | {"layers offloaded": 9}
    assert {m.subject.test: m.value for m in placement_measurements(TWO_GPUS + LOADED, subject())} == expected
