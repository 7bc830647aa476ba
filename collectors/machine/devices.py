"""Which GPUs a process is offered, and which of them it turns out to have used."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ...data.errors import VkwatchError
from ...data.model.devices import same_card, together
from ...data.model.hardware import Device, Gpu
from ...data.model.record import digest
from ..backends.backend import LoggedDevice
from ..backends.log import listed_devices, used_devices
from ..backends.vulkan import driver_rank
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


def ggml_order(gpus: Sequence[Gpu]) -> list[Gpu]:
    """Vulkan0, Vulkan1... as ggml counts them: each card once, under the driver that it prefers.

    Where it would take none, vkwatch names the first usable device to it.
    """
    cards: list[Gpu] = []
    for gpu in gpus:
        rival = next((card for card in cards if same_card(card, gpu)), None)
        if gpu.kind in ("discrete", "integrated") and (rival is None or driver_rank(gpu) < driver_rank(rival)):
            cards = [*(card for card in cards if card is not rival), gpu]
    return cards or usable(gpus)[:1]


def holding_a_model(gpus: Sequence[Gpu]) -> list[Gpu]:
    """Of the GPUs that ggml sees, llama.cpp uses an integrated one only where there is no discrete one."""
    return [gpu for gpu in gpus if gpu.kind == "discrete"] or list(gpus)


def at_indices(gpus: Sequence[Gpu], indices: str) -> list[Gpu]:
    """Those that a value of GGML_VK_VISIBLE_DEVICES selects. One bad index leaves ggml with none."""
    by_index = {str(gpu.index): gpu for gpu in gpus}
    wanted = indices.replace(",", " ").split()
    return [by_index[index] for index in wanted] if all(index in by_index for index in wanted) else []


def named(gpus: Sequence[Gpu], name: str, shown: str | None = None) -> list[Gpu]:
    """By Vulkan's index, by ggml's name such as Vulkan1, or by part of the name of the device or its driver.

    `shown` is the shell's GGML_VK_VISIBLE_DEVICES, which changes what ggml calls them.
    """
    if handle := re.fullmatch(r"vulkan(\d{1,2})", name.lower()):
        counted = ggml_order(gpus) if shown is None else at_indices(gpus, shown)
        found = [gpu for number, gpu in enumerate(counted) if number == int(handle[1])]
    elif len(name) <= 2 and name.isdecimal():
        found = at_indices(gpus, name)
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
    alike = [gpu for gpu in gpus if logged.backend == "Vulkan" and logged.device.name == gpu.name]
    alike = [gpu for gpu in alike if logged.device.driver in (None, gpu.driver)]
    # Only twins need the number, and builds before September 2025 count no integrated GPU beside a discrete one.
    found = [gpu for gpu in alike if len(alike) == 1 or logged.handle == f"Vulkan{gpus.index(gpu)}"]
    return found[0].device if found else logged.device


def expected_device(gpus: Sequence[Gpu]) -> Device | None:
    """Where a process that dies before naming its device would have run: where the last one did."""
    return read_cached(_last_used(gpus), Device) or together([gpu.device for gpu in holding_a_model(gpus)])


def remember_device(gpus: Sequence[Gpu], used: Device) -> None:
    """Among several GPUs, what a process uses depends on its flags, so the last one is no guide."""
    if len(gpus) <= 1 and used != expected_device(gpus):
        write_cached(_last_used(gpus), used)


def _last_used(gpus: Sequence[Gpu]) -> str:
    return f"devices/{digest([gpu.device for gpu in gpus])}"


def capability_facts(used: Sequence[LoggedDevice]) -> dict[str, str]:
    return {f"ggml {name}": value for logged in used[:1] for name, value in logged.capabilities.items()}
