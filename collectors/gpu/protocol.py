"""What a transfer benchmark asks of its child process, and what the child answers, a line for each cell."""

from ...data.model.hardware import Gpu
from ...data.model.record import Record

PREFIX = "vkwatch reading: "  # drivers and layers print to the same stream
NO_DEVICE = 64  # the exit status where ggml does not offer the device
TOO_OLD = 65  # the exit status where ggml lacks a function


class Cell(Record, frozen=True, array_like=True):
    test: str
    size: int
    memory_type: int | None = None


class Request(Record, frozen=True, kw_only=True):
    gpu: Gpu
    cells: tuple[Cell, ...]  # those that share a buffer follow one another
    samples: int
    libraries: tuple[str, ...] = ()  # ggml's, in the order to load them
    backend: str = ""  # ggml's name for the device


class Reading(Record, frozen=True, kw_only=True):
    cell: Cell
    rates: tuple[float, ...] = ()  # GB/s
    copied: int = 0  # bytes in each copy: fewer than the cell's size where that would take too long
    intact: bool = True
    skipped: str | None = None  # why it was not measured
