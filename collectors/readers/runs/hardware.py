"""Work out the machine and the GPUs that a row ran on. An imported result has no fingerprint to say so."""

import re
from collections import Counter
from typing import NamedTuple

from msgspec.structs import replace

from ....data.errors import VkwatchError
from ....data.model.devices import SEPARATOR, device_slug, split_names
from ....data.model.hardware import Device
from ....data.model.profiles import graph_settings
from ....data.model.runs import Subject
from ....data.model.series import UNKNOWN_MACHINE
from ...backends.backend import LoggedDevice
from ...backends.vulkan import named_device
from ..labels import backend_and_driver
from ..options import Options
from ..rows import Block, Hardware

_CPU_ONLY = {"CPU", "BLAS"}
_DEVICE_COLUMNS = ("gpu", "gpu_name", "card", "graphics_card", "chip", "hardware", "platform")


class Host(NamedTuple):
    machine: str
    reason: str  # why that machine was chosen
    visible: list[LoggedDevice]
    handles: str | None

    def gpus(self, backend: str | None = None) -> list[LoggedDevice]:
        """Those that may have run the test: all that were visible, unless something narrows it down."""
        backends = set(backend.split(",")) if backend else set()
        if self.handles in ("none", "CPU") or (backends and backends <= _CPU_ONLY):
            return []
        if self.handles:
            asked = self.handles.lower().split("/")
            if not any(gpu.backend for gpu in self.visible):  # a bare list of names, in the order of their numbers
                if len(self.visible) == 1 or len(backends - _CPU_ONLY - {"RPC"}) > 1:
                    return self.visible
                asked = [re.sub(r"\D", "", handle) for handle in asked]
            return [gpu for gpu in self.visible if gpu.handle.lower() in asked]
        own = [gpu for gpu in self.visible if gpu.backend in backends]
        if own or not backends:
            return own or self.visible
        # Another backend's device line names the card, but not the driver that ran.
        return [_with_driver(gpu, None) if gpu.backend else gpu for gpu in self.visible]


def find_host(hardware: Hardware, block: Block, options: Options, paste: str | None, driver: str | None) -> Host:
    """`paste` is the machine of a pasted text. `driver` is one that the user has put in place of the log's."""
    present = visible = _visible_gpus(hardware, block)
    handles = hardware.handles or block.handles
    if wanted := options.device:
        named = [g for g in visible if wanted.lower() in g.device.name.lower() or wanted.lower() == g.handle.lower()]
        if not named and len(visible) > 1:
            raise VkwatchError(f"--device {wanted} is none of its GPUs: {', '.join(g.device.name for g in visible)}")
        visible, handles = named[:1] or [LoggedDevice("0", named_device(wanted))], None
    if usual := driver or hardware.driver or options.driver:
        visible = [_with_driver(gpu, driver or gpu.device.driver or usual) for gpu in visible]
    for machine, reason in ((options.machine, "--machine"), (hardware.machine, "its column"), (paste, "pasted text")):
        if machine:
            return Host(machine, reason, visible, handles)
    machine = _machine_name(present or visible, hardware.cpu)
    reason = "it names no hardware" if machine == UNKNOWN_MACHINE else "the hardware that it names"
    return Host(machine, reason, visible, handles)


def with_hints(hardware: Hardware, block: Block) -> Hardware:
    return replace(hardware, gpus=hardware.gpus or block.hinted.gpus, cpu=hardware.cpu or block.hinted.cpu)


def on_device(subject: Subject, device: Device | None, labelled: str | None, hinted: str | None) -> Subject:
    """The subject with its device, and with what its backend and its unknown columns say of that.

    A driver that a label names overrules the log's. One that is only `hinted` fills in where there is none.
    """
    backend, driver = backend_and_driver(subject.backend)
    settings = graph_settings(subject.settings) if subject.op else dict(subject.settings)
    if device is None and (column := next((name for name in _DEVICE_COLUMNS if name in settings), None)):
        device = named_device(settings.pop(column))
    if device and not device.driver and "driver" in settings:
        driver = driver or settings.pop("driver")
    if device:
        hinted_backend = hinted.split()[0] if hinted and " " in hinted else "Vulkan"  # as in "ROCm 7.1"
        usual = device.driver or (hinted if hinted_backend in (backend or "Vulkan") else None)
        device = replace(device, driver=labelled or driver or usual)
    elif driver:
        settings["driver"] = driver
    return replace(subject, device=device, backend=backend, settings=settings)


def _with_driver(gpu: LoggedDevice, driver: str | None) -> LoggedDevice:
    return LoggedDevice(gpu.handle, replace(gpu.device, driver=driver), gpu.capabilities)


def _visible_gpus(hardware: Hardware, block: Block) -> list[LoggedDevice]:
    """A row's own list comes first. The log above it adds the drivers."""
    if not hardware.gpus:
        return block.devices
    names = split_names(hardware.gpus, [SEPARATOR])  # in a table, "i5-13400 + Arc B580" is one device
    logged = [listed for listed in block.devices if listed.device.name in names]
    if len(logged) >= len(names):
        return block.devices if hardware.handles else logged
    return [LoggedDevice(str(place), named_device(name)) for place, name in enumerate(names)]


def _machine_name(visible: list[LoggedDevice], cpu: str | None) -> str:
    """A name that is the same under any driver or backend, and is never that of a fingerprinted machine."""
    cards: Counter[str] = Counter()
    real = [listed for listed in visible if listed.device.memory_class != "software"]
    for backend in {listed.backend for listed in real}:
        cards |= Counter(device_slug(listed.device.name) for listed in real if listed.backend == backend)
    parts = [slug if many == 1 else f"{many}x-{slug}" for slug, many in sorted(cards.items())]
    if cpu:
        cpu = cpu.split(", ")[-1]  # llama-bench puts the BLAS library first
        parts.append(device_slug(re.sub(r"(?i) (?:w/|with|@) .*|\b(?:cpu|processor|\d+-core)\b", "", cpu)))
    return f"imported-{'+'.join(parts)}"[:500] if parts else UNKNOWN_MACHINE
