"""A device's name and identity, whichever driver or program reported it."""

import re
from collections.abc import Sequence
from functools import lru_cache

from msgspec.structs import replace

from .hardware import Device, Gpu

SEPARATOR = ", "  # between the names of several GPUs, as in llama-bench's gpu_info
VENDORS = {"1002": "AMD", "106b": "Apple", "10de": "NVIDIA", "13b5": "Arm", "5143": "Qualcomm", "8086": "Intel"}
_LONGEST_NAME = 500


@lru_cache(maxsize=1024)
def short_name(name: str) -> str:
    """The name as people say it: "RX 560" for "AMD Radeon RX 560 Series (RADV POLARIS11)"."""
    noise = r"(?i)\((?:RADV|LLVM|TM|R)\b[^)]*\)|\b(?:AMD|NVIDIA|GeForce|Series|Graphics)\b|Radeon(?= RX)"
    bare = " ".join(re.sub(noise, " ", name).split()).replace(" ,", ",")
    # With no model number left, as in "AMD Radeon Graphics (RADV RENOIR)", only the whole name tells the card.
    return bare if re.search(r"\d|llvmpipe", bare) else name


@lru_cache(maxsize=1024)
def device_slug(name: str) -> str:
    """The identity of a GPU that is known only by name. It is equal under every driver, and series ids rest on it."""
    bare = re.sub(r"\([^()]*\)|\b(amd|nvidia|geforce|intel|graphics|series)\b", " ", name.lower())
    words = re.findall(r"\w+", bare)
    if not re.search(r"\d|llvmpipe", bare):  # the rest names no product, so the chip has to
        words += re.findall(r"\((?:radv )?(?!(?:r|tm)\))(\w+)", name.lower())
    return "-".join(words) or name


def vendor_name(id: str | None, name: str | None) -> str | None:
    """From the PCI id, or else from the name."""
    words = re.findall(r"\w+", (name or "").lower().replace("radeon", "amd"))
    return VENDORS.get((id or "")[:4]) or next((own for own in VENDORS.values() if own.lower() in words), None)


def split_names(names: str, separators: Sequence[str] = (SEPARATOR, " + ")) -> list[str]:
    """The GPUs in a list of names. A comma inside parentheses, or before "Inc", is part of a name."""
    return re.split(rf"(?:{'|'.join(map(re.escape, separators))})(?![^()]*\))(?!Inc)", names)


def together(devices: Sequence[Device]) -> Device | None:
    """Several GPUs that share a model, as one device. It has a driver and a memory class if they all agree."""
    if len(devices) <= 1:
        return devices[0] if devices else None
    ids = [device.id for device in devices if device.id]
    first = devices[0]
    return Device(
        name=SEPARATOR.join(device.name for device in devices)[:_LONGEST_NAME],
        id="+".join(ids) if len(ids) == len(devices) else None,
        driver=first.driver if all(device.driver == first.driver for device in devices) else None,
        memory_class=first.memory_class if all(d.memory_class == first.memory_class for d in devices) else None,
    )


def with_twins_apart(gpus: Sequence[Gpu]) -> tuple[Gpu, ...]:
    """Give identical cards ids of their own where the driver names no slot. Like ggml, this goes by their UUIDs."""

    def apart(gpu: Gpu) -> Gpu:
        twins = [other for other in gpus if (other.id, other.driver) == (gpu.id, gpu.driver)]
        if gpu.slot or len(twins) == 1:
            return gpu
        are_distinct = len({twin.serial for twin in twins}) == len(twins)
        return replace(gpu, slot=gpu.serial if are_distinct else f"#{twins.index(gpu)}")

    return tuple(map(apart, gpus))


def same_card(a: Gpu, b: Gpu) -> bool:
    """Whether two Vulkan devices are one GPU. With no slots to go by, two under one driver are two cards."""
    if a.id is None or a.kind == "cpu" or (a.vendor_id, a.device_id) != (b.vendor_id, b.device_id):
        return False
    if a.serial and a.serial == b.serial and a.driver != b.driver:
        return True
    return a.slot == b.slot if a.slot and b.slot else a.driver != b.driver
