from msgspec.structs import replace

from histories import changes_after, runs_of
from vkwatch.data.model.hardware import Device
from vkwatch.data.model.runs import Policy

SWITCH = Policy("no-mmvq", {"GGML_VK_DISABLE_MMVQ": "1"})


def measured(name, tuned, driver="radv"):
    about = {"machine": name, "device": Device(name=name, driver=driver)}
    switched = [replace(run, policy=SWITCH) for run in runs_of([[tuned, tuned * 1.01, tuned]], **about)]
    return [*runs_of([[100, 101, 100]], **about), *switched]


def test_a_switch_that_wins_on_most_of_a_vendors_gpus_is_a_finding(store, vkwatch):
    changes_after(store, measured("AMD Radeon RX 6800", 130), measured("NVIDIA GeForce RTX 3060", 130, "NVIDIA"))
    assert "default may be wrong" not in vkwatch("changes").stdout

    changes_after(store, measured("AMD Radeon RX 7600", 150), measured("AMD Radeon RX 580", 100))
    [finding] = [line for line in vkwatch("changes").stdout.splitlines() if "default may be wrong" in line]
    assert finding.startswith("GGML_VK_DISABLE_MMVQ=1 wins on 2 of the 3 AMD GPUs")
    assert "(RX 6800 and RX 7600: +30.0% to +50.0%)" in finding
