from msgspec.structs import replace

from gpus import APU, FULL_BAR
from vkwatch.collectors.machine.devices import logged_gpus
from vkwatch.data.model.devices import together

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
