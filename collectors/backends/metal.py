"""The Metal backend."""

import re
from collections.abc import Iterator

from ...data.model.hardware import Device
from .backend import Backend, LoggedDevice

_DEVICE = re.compile(r"ggml_metal\w*: (?:GPU name: +(?:MTL(\d+) \()?|picking default device: )([^()\r\n]{1,200})")
_LISTED_BY_LLAMA = re.compile(r"MTL\d.{1,300} MiB free")


def _read_devices(log: str) -> Iterator[LoggedDevice]:
    if not _LISTED_BY_LLAMA.search(log):  # or one GPU would be listed both as MTL0 and as Metal
        for index, name in _DEVICE.findall(log):
            yield LoggedDevice(f"MTL{index}" if index else "Metal", Device(name=name.strip()))


METAL = Backend(
    name="Metal",
    read_devices=_read_devices,
    banner=r"(ggml_metal\w*: GPU name)",
    out_of_device_memory="Insufficient Memory",
)
