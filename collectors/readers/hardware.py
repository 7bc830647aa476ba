"""Which GPU a row ran on, and which machine that makes it, where no fingerprint says."""

import re
from collections import Counter
from typing import NamedTuple

from msgspec.structs import replace

from ...data.errors import VkwatchError
from ...data.model.devices import device_slug
from ...data.model.hardware import Device
from ...data.model.series import UNKNOWN_MACHINE
from ..backends.log import LoggedDevice, named_device
from .options import Options
from .rows import Block, Hardware

_CPU_ONLY = {"CPU", "BLAS"}


class Site(NamedTuple):
    machine: str
    why: str  # that machine was chosen
    visible: tuple[LoggedDevice, ...]
    handles: str | None

    def gpus(self, backend: str | None = None) -> list[LoggedDevice]:
        return _used_gpus(list(self.visible), self.handles, backend)


def site_of(hardware: Hardware, block: Block, options: Options, paste: str | None, driver: str | None) -> Site:
    """`paste` is the machine of a pasted text. `driver` is one that the user has put in place of the log's."""
    present = visible = _visible_gpus(hardware, block)
    handles = hardware.handles or block.handles
    if wanted := options.device:
        named = [g for g in visible if wanted.lower() in g.device.name.lower() or wanted.lower() == g.handle.lower()]
        if named or not visible or len(visible) == 1:
            visible, handles = named[:1] or [LoggedDevice("0", named_device(wanted))], None
        else:
            raise VkwatchError(f"--device {wanted} is none of its GPUs: {', '.join(g.device.name for g in visible)}")
    if usual := driver or hardware.driver or options.driver:
        visible = [
            LoggedDevice(g.handle, replace(g.device, driver=driver or g.device.driver or usual), g.capabilities)
            for g in visible
        ]
    for machine, why in ((options.machine, "--machine"), (hardware.machine, "its column"), (paste, "pasted text")):
        if machine:
            return Site(machine, why, tuple(visible), handles)
    machine = _machine(present or visible, hardware.cpu)
    why = "it names no hardware" if machine == UNKNOWN_MACHINE else "the hardware that it names"
    return Site(machine, why, tuple(visible), handles)


def _visible_gpus(hardware: Hardware, block: Block) -> list[LoggedDevice]:
    """A row's own list comes first. The log above it adds the drivers."""
    if not hardware.gpus:
        return block.devices
    names = re.split(r", (?![^()]*\))(?!Inc)", hardware.gpus)
    logged = [listed for listed in block.devices if listed.device.name in names]
    if len(logged) >= len(names):
        return block.devices if hardware.handles else logged
    return [LoggedDevice(str(place), named_device(name)) for place, name in enumerate(names)]


def _used_gpus(visible: list[LoggedDevice], handles: str | None, backend: str | None) -> list[LoggedDevice]:
    """Those that may have run the test: all that were visible, unless something narrows it down."""
    backends = set(backend.split(",")) if backend else set()
    if handles in ("none", "CPU") or (backends and backends <= _CPU_ONLY):
        return []
    if handles:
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


def _machine(visible: list[LoggedDevice], cpu: str | None) -> str:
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
