"""Records of hardware, as a fingerprint or a vulkaninfo dump shows it."""

from enum import IntFlag
from typing import Literal

from msgspec import field

from .record import Record

MemoryClass = Literal["uma", "full_bar", "small_bar", "no_bar", "software"]
GpuKind = Literal["discrete", "integrated", "virtual", "cpu", "other"]


class MemoryFlag(IntFlag):
    """VkMemoryPropertyFlags."""

    DEVICE_LOCAL = 0x01
    HOST_VISIBLE = 0x02
    HOST_COHERENT = 0x04
    HOST_CACHED = 0x08
    LAZILY_ALLOCATED = 0x10
    PROTECTED = 0x20
    DEVICE_COHERENT = 0x40
    DEVICE_UNCACHED = 0x80


class MemoryHeap(Record, frozen=True):
    size: int
    device_local: bool


class MemoryType(Record, frozen=True):
    heap: int
    flags: int

    def has(self, flags: int) -> bool:
        return self.flags & flags == flags


class Device(Record, frozen=True, kw_only=True):
    """The GPU that a measurement ran on, as far as its source tells."""

    name: str
    id: str | None = None
    driver: str | None = None  # Vulkan's driverName, which ggml prints too
    memory_class: MemoryClass | None = None


class Gpu(Record, frozen=True, kw_only=True):
    """One Vulkan physical device. A card with two drivers installed is two of these, with one id."""

    index: int  # in Vulkan's order, which is what GGML_VK_VISIBLE_DEVICES counts
    name: str
    kind: GpuKind
    vendor_id: int | None = None
    device_id: int | None = None
    slot: str | None = None  # on the PCI bus; for twin cards whose driver does not tell, made from the serial
    serial: str | None = None  # a short digest of its UUID
    driver: str | None = None
    driver_version: str | None = None
    api_version: str | None = None
    heaps: tuple[MemoryHeap, ...] = ()
    types: tuple[MemoryType, ...] = ()
    max_allocation: int | None = None
    buffer_types: int | None = None  # memoryTypeBits of a storage buffer, where it was asked

    @property
    def id(self) -> str | None:
        if self.vendor_id is None or self.device_id is None:
            return None
        return f"{self.vendor_id:04x}:{self.device_id:04x}" + (f"@{self.slot}" if self.slot else "")

    @property
    def memory_class(self) -> MemoryClass:
        if self.kind == "cpu":
            return "software"
        if self.kind == "integrated":
            return "uma"
        mappable = MemoryFlag.DEVICE_LOCAL | MemoryFlag.HOST_VISIBLE
        bar = max((self.heaps[t.heap].size for t in self.types if t.has(mappable)), default=None)
        if bar is None:
            return "no_bar"
        vram = max((heap.size for heap in self.heaps if heap.device_local), default=0)
        return "full_bar" if bar >= vram else "small_bar"

    @property
    def room_bytes(self) -> int:
        """For a model. On UMA a full heap spills into the next; a small BAR is a window on VRAM, and adds nothing."""
        if self.kind == "integrated":
            return sum(heap.size for heap in self.heaps)
        return max((heap.size for heap in self.heaps if heap.device_local), default=0)

    @property
    def device(self) -> Device:
        return Device(name=self.name, id=self.id, driver=self.driver, memory_class=self.memory_class)


class Fingerprint(Record, frozen=True, kw_only=True):
    """A machine as it is today: its hardware, and the system software on it."""

    cpu: str
    cores: int
    memory_bytes: int
    os: str
    kernel: str
    gpus: tuple[Gpu, ...] = ()
    cards: tuple[str, ...] = ()  # vendor:device of each display controller on the bus, with or without a driver
    variables: dict[str, str] = field(default_factory=dict)
    installation: str | None = None  # the machine's name with its tag, where it goes by its hardware's name alone
