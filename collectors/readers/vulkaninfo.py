"""Devices and their memory from vulkaninfo's output: its text, its HTML, or the JSON of its older versions."""

import json
import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from msgspec.structs import replace

from ...data.errors import VkwatchError
from ...data.model.hardware import Fingerprint, Gpu, GpuKind, MemoryFlag, MemoryHeap, MemoryType
from ...data.model.runs import Subject
from ..backends.backend import LoggedDevice
from .report import FileReport
from .rows import Block, make_row
from .syntax.markup import clean_lines
from .text import decode_text

MAX_BYTES = 32 * 2**20
MAX_DEVICES = 256
WHAT_TO_SEND = (
    "Send the full text instead: run `vulkaninfo > vulkaninfo.txt`, with no options. "
    "The section that matters is VkPhysicalDeviceMemoryProperties."
)

_KINDS: dict[str, GpuKind] = {"INTEGRATED": "integrated", "DISCRETE": "discrete", "VIRTUAL": "virtual", "CPU": "cpu"}
_ENTRY_FIELDS = {"Heap": ("size",), "Type": ("heapIndex", "propertyFlags")}
_NUMBERS = "vendorID|deviceID|pciDomain|pciBus|pciDevice|pciFunction|maxMemoryAllocationSize"
# Pasting loses indentation and line breaks, and adds quote marks and timestamps, so this looks for no line's start.
_TOKEN = re.compile(
    rf"""\b(?:
        GPU(?P<gpu>\d{{1,3}})(?::|[ \t]*$)
      | (?P<full>VkPhysicalDeviceProperties):
      | memory(?P<counted>Heap|Type)(?:s:\s+count|Count)\s*=\s*(?P<count>\d{{1,3}})\b
      | memory(?P<entry>Heap|Type)s\[(?P<index>\d{{1,3}})\]
      | (?P<part>size|heapIndex)\s*=\s*(?P<amount>\d{{1,20}})(?=\s)
      | propertyFlags\s*=\s*0x(?P<flags>[0-9a-f]{{4,8}}\b|[0-9a-f]{{1,3}}(?=:))
      | (?P<key>{_NUMBERS}|deviceType)\s*=\s*(?P<word>\w{{1,60}})
      | (?P<label>deviceName|driverName|driverInfo)\s*=[ \t]*(?P<text>.{{0,256}}?)
        (?=\s*$|\s+(?:pipelineCacheUUID|driverI[Dn]|conformanceVersion|VkPhysical))
    )""",
    re.VERBOSE | re.MULTILINE,
)
_ESCAPES = re.compile(r"\\(?=[_\[\]()=-])|\x00")  # as copied from Markdown's source, or from a padded log


class Dump(NamedTuple):
    gpus: list[Gpu]
    skipped: list[str]  # a sentence for each device that is named without its memory


@dataclass
class _Listing:
    """What has been read of one device."""

    index: int | None = None
    full: bool = False  # not from --summary
    fields: dict[str, str] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)
    entries: dict[str, dict[int, dict[str, int]]] = field(default_factory=lambda: {"Heap": {}, "Type": {}})

    @property
    def has_memory(self) -> bool:
        return bool(self.counts or any(self.entries.values()))


def read_vulkaninfo(data: bytes) -> Dump:
    if len(data) > MAX_BYTES:
        raise VkwatchError(f"this is more than {MAX_BYTES // 2**20} MiB, which no output of vulkaninfo is.")
    text = _ESCAPES.sub("", "".join(f"{line}\n" for _, line in clean_lines(decode_text(data))))
    listings = [_from_json(text)] if '"memoryHeaps"' in text else _from_text(text)
    gpus, problems = [], {}
    for position, listing in enumerate(listings):
        name = listing.fields.get("deviceName", "")
        try:
            gpus.append(_gpu(listing, position))
        except ValueError as error:
            problems[name] = f"{name or 'a device'}: {error}"
    if not gpus:
        raise VkwatchError(f"{_why_no_memory(text, listings, list(problems.values()))} {WHAT_TO_SEND}")
    read = {gpu.name for gpu in gpus}
    return Dump(list(dict.fromkeys(gpus)), [problem for name, problem in problems.items() if name not in read])


def add_fingerprint(data: bytes, blocks: list[Block], report: FileReport) -> list[Block]:
    """Beside results, a dump describes their machine. By itself it is a run, whose figures are the heaps' sizes."""
    try:
        dump = read_vulkaninfo(data)
    except VkwatchError as error:
        if not blocks:
            raise
        if "deviceName" in decode_text(data):
            report.note(None, f"vulkaninfo's part was passed over: {error.problem}")
        return blocks
    report.add_format("vulkaninfo")
    for problem in dump.skipped:
        report.note(None, problem)
    fingerprint = Fingerprint(
        cpu="unknown", cores=0, memory_bytes=0, os="unknown", kernel="unknown", gpus=tuple(dump.gpus)
    )
    if not blocks:
        # A card that has two drivers is listed twice, and would pass for two.
        real = {(gpu.id or gpu.name): gpu for gpu in reversed(dump.gpus)}
        devices = [
            LoggedDevice(f"Vulkan{gpu.index}", replace(gpu.device, id=None))
            for gpu in reversed(real.values())
            if gpu.name
        ]
        for gpu in reversed(real.values()):
            heaps = [
                make_row(
                    Subject(benchmark="vulkaninfo", test=f"heap {n}", unit="B", better="neither"), float(heap.size)
                )
                for n, heap in enumerate(gpu.heaps)
            ]
            blocks.append(Block(1, heaps, devices=devices, handles=f"Vulkan{gpu.index}"))
    for block in blocks:
        block.fingerprint = fingerprint
    return blocks


def _from_text(text: str) -> list[_Listing]:
    listings = [_Listing()]
    entry: dict[str, int] = {}
    for token in _TOKEN.finditer(text):
        if _starts_device(token, listings):
            if len(listings) > MAX_DEVICES:
                raise VkwatchError(f"this lists more than {MAX_DEVICES} devices.")
            listings.append(_Listing(int(token["gpu"]) if token["gpu"] else None))
            entry = {}
        listing = listings[-1]
        if token["full"]:
            listing.full = True
        elif token["counted"]:
            listing.counts[token["counted"]] = int(token["count"])
        elif token["entry"]:
            entry = listing.entries[token["entry"]].setdefault(int(token["index"]), {})
        elif token["part"]:
            entry.setdefault(token["part"], int(token["amount"]))
        elif token["flags"]:
            entry.setdefault("propertyFlags", int(token["flags"], 16))
        elif name := token["key"] or token["label"]:
            listing.fields.setdefault(name, token["word"] or token["text"].strip())
    return [listing for listing in listings if listing.fields or listing.has_memory]


def _starts_device(token: re.Match[str], listings: list[_Listing]) -> bool:
    """Besides a heading, anything that the current device has had already, since people paste parts."""
    listing = listings[-1]
    if token["counted"] == "Heap" or (token["entry"], token["index"]) == ("Heap", "0"):
        # After a summary of several devices, nothing says which one a bare memory section is of.
        bare = not listing.full and not listing.has_memory and len(listings) > 1 and bool(listings[-2].fields)
        return bool(listing.entries["Heap"]) or (bare and not listings[-2].has_memory)
    if token["full"]:
        return bool(listing.fields) or listing.has_memory
    name = token["key"] or token["label"]
    # A layered driver repeats its ids before the memory section.
    repeated = name in ("vendorID", "deviceType", "deviceName") and name in listing.fields
    return bool(token["gpu"]) or (repeated and (listing.has_memory or not listing.full))


def _from_json(text: str) -> _Listing:
    try:
        document: Any = json.JSONDecoder().raw_decode(text, max(text.find("{"), 0))[0]
        memory = document["VkPhysicalDeviceMemoryProperties"]
        fields = {name: str(value) for name, value in document.get("VkPhysicalDeviceProperties", {}).items()}
        fields["deviceType"] = dict(zip("1234", _KINDS, strict=True)).get(fields.get("deviceType", ""), "")
        listing = _Listing(fields=fields)
        for kind, names in _ENTRY_FIELDS.items():
            for index, entry in enumerate(memory[f"memory{kind}s"]):
                listing.entries[kind][index] = {name: int(str(entry[name]), 0) for name in names}
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise VkwatchError(f"this JSON is cut off, or not vulkaninfo's ({error}). {WHAT_TO_SEND}") from error
    return listing


def _gpu(listing: _Listing, position: int) -> Gpu:
    if not listing.has_memory:
        raise ValueError("it has no memory section")
    sizes = [size for (size,) in _entries(listing, "Heap")]
    types = [MemoryType(heap, flags) for heap, flags in _entries(listing, "Type")]
    if not all(0 <= memory.heap < len(sizes) for memory in types):
        raise ValueError("a memory type names a heap that is not listed")
    local = {memory.heap for memory in types if memory.has(MemoryFlag.DEVICE_LOCAL)}
    fields = listing.fields
    pci = [_number(fields.get(f"pci{part}")) for part in ("Domain", "Bus", "Device", "Function")]
    return Gpu(
        index=position if listing.index is None else listing.index,
        name=fields.get("deviceName", ""),
        kind=_KINDS.get(fields.get("deviceType", "").removesuffix("_GPU").rpartition("_")[2], "other"),
        vendor_id=_number(fields.get("vendorID")),
        device_id=_number(fields.get("deviceID")),
        slot=None if None in pci else "{:04x}:{:02x}:{:02x}.{:x}".format(*pci),
        driver=fields.get("driverName") or None,
        driver_version=fields.get("driverInfo") or None,
        heaps=tuple(MemoryHeap(size, index in local) for index, size in enumerate(sizes)),
        types=tuple(types),
        max_allocation=_number(fields.get("maxMemoryAllocationSize")),
    )


def _entries(listing: _Listing, kind: str) -> list[list[int]]:
    """All heaps or all types. With one missing, the memory class and where each buffer goes could be wrong."""
    entries, names = listing.entries[kind], _ENTRY_FIELDS[kind]
    count = max(listing.counts.get(kind, 1), max(entries, default=0) + 1)
    if count > 32:
        raise ValueError(f"it lists {count} memory {kind.lower()}s, and Vulkan allows 32")
    for index in range(count):
        if not set(names) <= entries.get(index, {}).keys():
            raise ValueError(f"its memory section is cut off or has lines missing, at memory{kind}s[{index}]")
    return [[entries[index][name] for name in names] for index in range(count)]


def _number(text: str | None) -> int | None:
    return int(text, 0) if text and re.fullmatch(r"0x[0-9a-fA-F]{1,16}|0|[1-9][0-9]{0,19}", text) else None


def _why_no_memory(text: str, listings: list[_Listing], problems: list[str]) -> str:
    if any(listing.has_memory for listing in listings):
        return f"no device can be read ({'; '.join(problems[:3])})."
    if re.search(r'"(capabilities|profiles|VkPhysicalDevice\w+)"', text):
        return "this is the JSON of `vulkaninfo --json`, which has no memory heaps."
    if listings and not any(listing.full for listing in listings):
        return "this looks like `vulkaninfo --summary`, which has no memory heaps."
    if listings:
        return "this output of vulkaninfo stops before its memory heaps."
    if failure := re.search(r"ERROR_(INCOMPATIBLE_DRIVER|INITIALIZATION_FAILED)", text):
        return f"vulkaninfo found no working driver ({failure[0]}), so there are no memory heaps. Install one first."
    return "this has no memory heaps, and does not look like the output of vulkaninfo."
