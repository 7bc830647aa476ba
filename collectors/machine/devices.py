"""Which GPUs a process is offered, and which of them it turns out to have used."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from ...data.config import cache_path
from ...data.errors import VkwatchError
from ...data.model.devices import together
from ...data.model.hardware import Device, Gpu
from ...data.model.record import digest
from ..backends.backend import LoggedDevice

ALL = "all"


def usable(gpus: Sequence[Gpu]) -> list[Gpu]:
    """The real GPUs, or where there is none, a software one."""
    return [gpu for gpu in gpus if gpu.kind != "cpu"] or list(gpus[:1])


def at_indices(gpus: Sequence[Gpu], indices: str) -> list[Gpu]:
    """Those that a value of GGML_VK_VISIBLE_DEVICES selects. One bad index leaves ggml with none."""
    by_index = {str(gpu.index): gpu for gpu in gpus}
    wanted = indices.replace(",", " ").split()
    return [by_index[index] for index in wanted] if all(index in by_index for index in wanted) else []


def named(gpus: Sequence[Gpu], name: str) -> list[Gpu]:
    """By index, or by part of the name of the device or its driver."""
    text = name.lower().removeprefix("vulkan")
    found = at_indices(gpus, text) if len(text) <= 2 and text.isdecimal() else []
    if not found and not (len(text) <= 2 and text.isdecimal()):
        found = [gpu for gpu in gpus if name.lower() in f"{gpu.name} {gpu.driver} {gpu.id}".lower()]
    if not found:
        listed = "; ".join(f"{gpu.index} = {gpu.name}" for gpu in gpus) or "none"
        raise VkwatchError(f"No Vulkan device answers to {name}. This machine has {listed}.")
    return found


def recognise(logged: LoggedDevice, offered: Sequence[Gpu]) -> Device:
    """The fingerprint's record of a device in a log. The log is believed: a binary can bring its own loader."""
    index, said = logged.handle.removeprefix("Vulkan"), logged.device
    if index.isdecimal() and int(index) < len(offered):
        gpu = offered[int(index)]
        if gpu.name == said.name and said.driver in (None, gpu.driver):
            return gpu.device
    return said


def recognise_together(logged: Iterable[LoggedDevice], offered: Sequence[Gpu]) -> Device | None:
    return together([recognise(one, offered) for one in logged])


def expected_device(offered: Sequence[Gpu]) -> Device | None:
    """Where a process that dies before naming its device would have run: where the last one did."""
    with suppress(FileNotFoundError, msgspec.DecodeError):
        return msgspec.json.decode(_last_used(offered).read_bytes(), type=Device)
    return together([gpu.device for gpu in offered])


def remember_device(offered: Sequence[Gpu], used: Device) -> None:
    """Among several, what a process uses depends on its flags, so the last one is no guide."""
    if len(offered) <= 1 and used != expected_device(offered):
        (file := _last_used(offered)).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(msgspec.json.encode(used))


def _last_used(offered: Sequence[Gpu]) -> Path:
    return cache_path() / "devices" / f"{digest([gpu.device for gpu in offered])}.json"


def capability_facts(used: Sequence[LoggedDevice]) -> dict[str, str]:
    return {f"ggml {name}": value for logged in used[:1] for name, value in logged.capabilities.items()}
