"""What ggml's log says of the devices that it found, the ones that it used, and where the model went."""

import re
from collections import defaultdict

from msgspec.structs import replace

from ...data.model.runs import Measurement, Subject
from . import BACKENDS
from .backend import LoggedDevice
from .vulkan import named_device

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_SUMMARY = re.compile(r"\b([A-Za-z]{2,10}\d{1,3}) {0,8}: ([^\n]{1,200}?) \(\d+ MiB, \d+ MiB free\)")
_USED = re.compile(r"using device ([A-Za-z]{2,10}\d{0,3}) \((.{1,200}?)\)(?: \(([^()]*)\))? - \d+ MiB free")
_BUFFER = re.compile(r": +(\w{1,40}) +(model |KV |RS |compute |)buffer size = +(\d+\.?\d*) MiB")
_OFFLOADED = re.compile(r"offloaded (\d+)/\d+ layers to GPU")


def without_colour(text: str) -> str:
    return _COLOUR.sub("", text)


def listed_devices(log: str) -> list[LoggedDevice]:
    """Every GPU that the log lists, whether or not it ran. Give it the log of one process."""
    found: dict[str, LoggedDevice] = {}
    if "MiB free" in log:
        for handle, name, *_ in (*_SUMMARY.findall(log), *_USED.findall(log)):
            found[handle] = LoggedDevice(handle, named_device(name))
    for backend in BACKENDS:  # a backend's own lines say more of the same devices
        found |= {listed.handle: listed for listed in backend.read_devices(log)}
    return sorted(found.values(), key=lambda listed: listed.handle)


def used_devices(log: str) -> list[LoggedDevice] | None:
    """The GPUs that hold part of the model: none if it ran on the CPU, None if the log is too terse to tell."""
    buffers = [name.partition("_")[0] for name, _, _ in _BUFFER.findall(log) if not name.endswith("_Host")]
    handles = set(buffers) or {handle for handle, *_ in _USED.findall(log)}
    if not handles:
        return None
    return [listed for listed in listed_devices(log) if listed.handle in handles]


def placement(log: str) -> dict[str, float]:
    """From a verbose log: "layers offloaded", and bytes by use and place, such as "model on Vulkan0".

    A process can make several contexts; each figure is that of the largest.
    """
    if "buffer size" not in log:
        return {}
    largest: dict[str, float] = {}
    block: dict[str, float] = defaultdict(float)
    previous = None
    for name, written_use, mebibytes in _BUFFER.findall(log):
        use = {"": "model", "RS": "KV"}.get(written_use.strip(), written_use.strip())
        if use != previous:
            block, previous = defaultdict(float), use
        test = f"{use} on {'CPU' if re.search('^CPU|_Host$|^AMX|^BLAS', name) else name.partition('_')[0]}"
        size = round(float(mebibytes) * 2**20)
        # A model or a cache can take several buffers in one place, but a second compute buffer replaces the first.
        block[test] = max(block[test], size) if use == "compute" else block[test] + size
        largest[test] = max(largest.get(test, 0), block[test])
    if not largest:
        return {}
    # A GPU that the model has left must show as zero, or its series would just end.
    for place in ("CPU", *(listed.handle for listed in listed_devices(log))):
        largest.setdefault(f"model on {place}", 0)
    if layers := _OFFLOADED.findall(log):
        largest["layers offloaded"] = max(map(int, layers))
    return largest


def placement_measurements(log: str, subject: Subject) -> list[Measurement]:
    """Placement as measurements on the subject's device, model and settings.

    Cache and compute buffers grow with the test, so `subject.test` should name the largest one that ran.
    """
    measurements = []
    for test, value in placement(log).items():
        sized = test.startswith(("KV", "compute")) and subject.test
        about = replace(
            subject,
            benchmark="placement",
            test=test,
            unit="layers" if test == "layers offloaded" else "B",
            better="neither",
            settings=subject.settings | ({"for": sized} if sized else {}),
        )
        measurements.append(Measurement(subject=about, value=float(value)))
    return measurements
