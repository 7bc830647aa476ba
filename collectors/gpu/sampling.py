"""How one cell is timed within its budget, and the bytes that it copies."""

import itertools
import math
from collections.abc import Callable
from contextlib import ExitStack
from ctypes import c_size_t, c_void_p
from functools import partial
from typing import NamedTuple

import numpy as np
import psutil

from ...data.model.record import to_json
from .loops import LIBC, MEMCPY, Timer, timer
from .protocol import PREFIX, Cell, Reading, Request

SAMPLE_SECONDS = 0.004  # long against the clock and a call from Python, short against a time slice
COPY_SECONDS = 0.25  # a copy that would take longer is cut short
CELL_SECONDS = 0.3  # after this long, three samples are enough
PAGE = 4096

_STEP = np.uint32(0x9E3779B1)  # as in bandwidth.comp
_PATTERNS = 61
_MOST_REPEATS = 2**22


class Unmeasurable(Exception):
    """The device has no room for a cell, or no clock for it, which is no fault."""


class Copy(NamedTuple):
    """One way to move bytes. Both functions take the number of bytes."""

    timer: Callable[[int], Timer]
    arrived: Callable[[int], bool]
    limit: int = 2**63  # the most that one copy can move


def read(cell: Cell, copy: Copy, samples: int) -> Reading:
    size = affordable(min(cell.size, copy.limit // PAGE * PAGE), copy.timer)
    rates = sample(copy.timer(size), size, samples)
    return Reading(cell=cell, rates=rates, copied=size, intact=copy.arrived(size))


def affordable(size: int, copier: Callable[[int], Timer]) -> int:
    """How much of a buffer one copy may cover. Reading 1 GiB of host-visible VRAM would take half a minute."""
    part = min(size, 2**18)
    while part < size:
        copy = copier(part)
        # Twice, since the first copy of a size can pay for page faults or a larger staging buffer.
        if all(copy(1) * 4 > COPY_SECONDS for _ in range(2)):
            break
        part = min(size, part * 4)
    return part


def sample(copy: Timer, size: int, samples: int) -> tuple[float, ...]:
    """GB/s in each of several batches of copies. Finding the length of a batch is the warm-up."""
    count, times = 1, list[float]()
    copy(count)
    while len(times) < samples and (len(times) < 3 or sum(times) < CELL_SECONDS):
        times.append(seconds := copy(count))
        # Any short batch starts it again: a stall can make too few copies look like enough.
        if seconds < SAMPLE_SECONDS / 2 and count < _MOST_REPEATS:
            count, times = math.ceil(count * min(16, SAMPLE_SECONDS / max(seconds, 1e-9))), []
    return tuple(size * count / seconds / 1e9 for seconds in times)


def measure(request: Request, tests_of: "Callable[[HostMemory, Cell, ExitStack], object]") -> None:
    """Print a reading of each cell. `tests_of` allocates its buffer, and gives an object with a method a test."""
    # A source, a destination, a staging buffer and, on an integrated GPU, the buffer itself; and one to spare.
    largest = psutil.virtual_memory().available // 5
    host = HostMemory(max((cell.size for cell in request.cells if cell.size <= largest), default=0))
    for _, sharing_a_buffer in itertools.groupby(request.cells, lambda cell: (cell.memory_type, cell.size)):
        with ExitStack() as lifetime:
            tests = None
            for cell in sharing_a_buffer:
                try:
                    if cell.size > largest:
                        raise Unmeasurable("too little free system memory")
                    if tests is None:
                        lifetime.close()  # what a failed attempt left
                        tests = tests_of(host, cell, lifetime)
                    reading = read(cell, getattr(tests, cell.test)(host.pattern()), request.samples)
                except Unmeasurable as reason:
                    reading = Reading(cell=cell, skipped=str(reason))
                print(f"\n{PREFIX}{to_json(reading)}", flush=True)


class HostMemory:
    """Ordinary memory: patterns to copy from, and a place to copy to."""

    def __init__(self, size: int) -> None:
        self._source = _aligned_words(size + _PATTERNS * PAGE)
        for start in range(0, len(self._source), 2**16):
            block = self._source[start : start + 2**16]
            np.multiply(np.arange(start, start + len(block), dtype=np.uint32), _STEP, out=block)
            block ^= block >> 15  # or every long stretch would have the same sum
        self._sink = _aligned_words(size)
        self._sink.fill(0)  # so that no test pays for its page faults
        self._shifts = itertools.cycle(range(0, _PATTERNS * PAGE // 4, PAGE // 4))
        self.sink: int = self._sink.ctypes.data

    def pattern(self) -> "Pattern":
        """Bytes that differ in every word from those of the tests before, so that stale data cannot pass."""
        return Pattern(self._source, next(self._shifts))

    def memcpy(self, pattern: "Pattern") -> Copy:
        return Copy(lambda size: timer((MEMCPY, self.sink, pattern.address, size)), partial(pattern.is_at, self.sink))


class Pattern:
    def __init__(self, source: np.ndarray, start: int) -> None:
        self.start, self._words = start, source[start:]
        self.address: int = self._words.ctypes.data

    def is_at(self, address: int, size: int, offset: int = 0) -> bool:
        """Whether the memory at an address holds `size` bytes of the pattern, from `offset` on."""
        return not LIBC.memcmp(c_void_p(address), c_void_p(self.address + offset), c_size_t(size))

    def checksum(self, size: int) -> int:
        return int(self._words[: size // 4].sum(dtype=np.uint32))


def _aligned_words(size: int) -> np.ndarray:
    """Mapped memory starts on a page, so what it is compared with does too."""
    block = np.empty(size + PAGE, np.uint8)
    start = -block.ctypes.data % PAGE
    return block[start : start + size].view(np.uint32)
