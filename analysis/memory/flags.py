"""Vulkan's memory flags by their short names, and orders of them such as `HV+HC+CA > DL`."""

from ...data.errors import VkwatchError
from ...data.model.hardware import MemoryFlag

Order = tuple[MemoryFlag, ...]  # the sets of flags that an allocator asks for, in turn

DL, HV, HC, CA = MemoryFlag.DEVICE_LOCAL, MemoryFlag.HOST_VISIBLE, MemoryFlag.HOST_COHERENT, MemoryFlag.HOST_CACHED
FLAG_NAMES = {
    DL: "DL",
    HV: "HV",
    HC: "HC",
    CA: "CA",
    MemoryFlag.LAZILY_ALLOCATED: "LAZY",
    MemoryFlag.PROTECTED: "PROTECTED",
    MemoryFlag.DEVICE_COHERENT: "DC",
    MemoryFlag.DEVICE_UNCACHED: "DU",
}
STAGING_ORDER: Order = (HV | HC | CA, HV | HC)


def flag_names(flags: int) -> str:
    return "+".join(name for flag, name in FLAG_NAMES.items() if flags & flag) or "none"


def parse_order(text: str) -> Order:
    """`HV+HC+CA > DL`, or the same with Vulkan's names for the flags."""
    known = {name: flag for flag, short in FLAG_NAMES.items() for name in (short, flag.name)}
    order = []
    for entry in text.replace(",", ">").split(">"):
        flags = MemoryFlag(0)
        for word in entry.replace("|", "+").split("+"):
            name = word.strip().upper().replace("-", "_").replace(" ", "_")
            name = name.removeprefix("VK_").removeprefix("MEMORY_PROPERTY_").removesuffix("_BIT")
            if (flag := known.get(name) or known.get(f"HOST_{name}")) is None:
                raise VkwatchError(f"{word.strip()!r} is not a memory flag. Write an order such as HV+HC+CA > DL.")
            flags |= flag
        order.append(flags)
    return tuple(order)
