"""Which GPUs a process is offered, and which of them it turns out to have used."""

from collections.abc import Sequence
from typing import NamedTuple

from ...data.errors import VkwatchError
from ...data.model.devices import together
from ...data.model.hardware import Device, Gpu
from ...data.model.record import digest
from ..backends.backend import LoggedDevice
from ..backends.log import listed_devices, used_devices
from .cache import read_cached, write_cached


class LoggedGpus(NamedTuple):
    """What the log of a llama.cpp process says of its GPUs. Several GPUs count as one device."""

    used: Device | None
    offered: Device | None  # placement is filed under this one, so that a model which leaves a GPU stays in its series
    backend: str | None
    facts: dict[str, str]
    is_silent: bool  # it names no device, not even the CPU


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
    if len(text) <= 2 and text.isdecimal():
        found = at_indices(gpus, text)
    else:
        found = [gpu for gpu in gpus if name.lower() in f"{gpu.name} {gpu.driver} {gpu.id}".lower()]
    if not found:
        listed = "; ".join(f"{gpu.index} = {gpu.name}" for gpu in gpus) or "none"
        raise VkwatchError(f"No Vulkan device matches {name}. This machine has {listed}.")
    return found


def logged_gpus(log: str, gpus: Sequence[Gpu]) -> LoggedGpus:
    """`gpus` are those that ggml was shown. Where the log does not say which held the model, all that it lists did."""
    listed, holding_model = listed_devices(log), used_devices(log)
    used = listed if holding_model is None else holding_model
    backend = used[0].backend if used else None
    return LoggedGpus(
        used=together([identify(logged, gpus) for logged in used]),
        offered=together([identify(logged, gpus) for logged in listed if backend in (None, logged.backend)]),
        backend=backend,
        facts=capability_facts(used),
        is_silent=not listed and holding_model is None,
    )


def identify(logged: LoggedDevice, gpus: Sequence[Gpu]) -> Device:
    """The fingerprint's record of a logged device. If they differ the log wins: a binary can bring its own loader."""
    for index, gpu in enumerate(gpus):
        if logged.handle == f"Vulkan{index}" and logged.device.name == gpu.name:
            return gpu.device if logged.device.driver in (None, gpu.driver) else logged.device
    return logged.device


def expected_device(gpus: Sequence[Gpu]) -> Device | None:
    """Where a process that dies before naming its device would have run: where the last one did."""
    return read_cached(_last_used(gpus), Device) or together([gpu.device for gpu in gpus])


def remember_device(gpus: Sequence[Gpu], used: Device) -> None:
    """Among several GPUs, what a process uses depends on its flags, so the last one is no guide."""
    if len(gpus) <= 1 and used != expected_device(gpus):
        write_cached(_last_used(gpus), used)


def _last_used(gpus: Sequence[Gpu]) -> str:
    return f"devices/{digest([gpu.device for gpu in gpus])}"


def capability_facts(used: Sequence[LoggedDevice]) -> dict[str, str]:
    return {f"ggml {name}": value for logged in used[:1] for name, value in logged.capabilities.items()}
