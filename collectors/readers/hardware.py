"""Which GPU a row ran on, and which machine that makes it, where no fingerprint says."""

import re
from collections import Counter

from msgspec.structs import replace

from ...data.hardware import Device
from ...data.series import device_slug
from ..ggml_log import LoggedDevice, named_device
from .rows import Block, Origin

UNKNOWN_MACHINE = "imported-unknown"
_CPU_ONLY = {"CPU", "BLAS"}


def visible_gpus(origin: Origin, block: Block) -> list[LoggedDevice]:
    """A row's own list comes first. The log above it adds the drivers."""
    if not origin.gpus:
        return block.devices
    names = re.split(r", (?![^()]*\))(?!Inc)", origin.gpus)
    logged = [listed for listed in block.devices if listed.device.name in names]
    if len(logged) >= len(names) or any(listed.handle == origin.handles for listed in logged):
        return block.devices if origin.handles else logged
    return [LoggedDevice(str(place), named_device(name)) for place, name in enumerate(names)]


def used_gpus(visible: list[LoggedDevice], handles: str | None, backend: str | None) -> list[LoggedDevice]:
    """Those that may have run the test: all that were visible, unless something narrows it down."""
    backends = set(backend.split(",")) if backend else set()
    if handles in ("none", "CPU") or (backends and backends <= _CPU_ONLY):
        return []
    if handles and handles != "auto":
        asked = handles.lower().split("/")
        if not any(listed.backend for listed in visible):  # a bare list of names, in the order of their numbers
            if len(visible) == 1 or len(backends - _CPU_ONLY - {"RPC"}) > 1:
                return visible
            asked = [re.sub(r"\D", "", handle) for handle in asked]
        return [listed for listed in visible if listed.handle.lower() in asked]
    own = [listed for listed in visible if listed.backend in backends]
    if own or not backends:
        return own or visible
    # Another backend's banner names the card, but not the driver that ran.
    return [LoggedDevice(g.handle, replace(g.device, driver=None)) if g.backend else g for g in visible]


def device_of(used: list[LoggedDevice]) -> Device | None:
    """Several GPUs are one device that has all their names, since any or all of them may have run."""
    if len(used) < 2:
        return used[0].device if used else None
    drivers = {listed.device.driver for listed in used}
    name = ", ".join(listed.device.name for listed in used)
    return Device(name=name[:500], driver=drivers.pop() if len(drivers) == 1 else None)


def machine_of(visible: list[LoggedDevice], cpu: str | None) -> str:
    """The same under any driver or backend, and never the name of a fingerprinted machine."""
    cards: Counter[str] = Counter()
    real = [listed for listed in visible if listed.device.memory_class != "software"]
    for backend in {listed.backend for listed in real}:
        cards |= Counter(device_slug(listed.device.name) for listed in real if listed.backend == backend)
    parts = [slug if many == 1 else f"{many}x-{slug}" for slug, many in sorted(cards.items())]
    if cpu:  # llama-bench puts the BLAS library first
        parts.append(
            device_slug(re.sub(r"(?i) (?:w/|with|@) .*|\b(?:cpu|processor|\d+-core)\b", "", cpu.split(", ")[-1]))
        )
    return f"imported-{'+'.join(parts)}"[:500] if parts else UNKNOWN_MACHINE
