"""The tests of `ggml-transfer`: a build's `ggml_backend_tensor_set` and `_get`, timed and then verified."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import groupby

from .loops import Timer, address, timer
from .protocol import Cell, Reading
from .sampling import Copy, HostMemory, Pattern, affordable, read, within_memory

FindFunction = Callable[[str], object]  # one of ggml's, by name
Allocate = Callable[[int], AbstractContextManager[int | None]]  # a tensor of that many bytes, if there is room


class Tests:
    def __init__(self, host: HostMemory, function: FindFunction, tensor: int, size: int) -> None:
        self._sink, self._tensor, self._size = host.sink, tensor, size
        self._set, self._get = (address(function(f"ggml_backend_tensor_{way}")) for way in ("set", "get"))

    def tensor_set(self, pattern: Pattern) -> Copy:
        return Copy(lambda size: self._setter(pattern, size), lambda size: self._holds(pattern, size))

    def tensor_get(self, pattern: Pattern) -> Copy:
        self._setter(pattern, self._size)(1)
        return Copy(self._getter, lambda size: pattern.is_at(self._sink, size))

    def _setter(self, pattern: Pattern, size: int) -> Timer:
        return timer((self._set, self._tensor, pattern.address, 0, size))

    def _getter(self, size: int, start: int = 0) -> Timer:
        return timer((self._get, self._tensor, self._sink, start, size))

    def _holds(self, pattern: Pattern, size: int) -> bool:
        """Where reading is too slow to cover it all, both ends will do."""
        window = affordable(size, self._getter)
        for start in {0, size - window}:
            self._getter(window, start)(1)
            if not pattern.is_at(self._sink, window, start):
                return False
        return True


def measure(function: FindFunction, allocate: Allocate, cells: Sequence[Cell], samples: int) -> Iterator[Reading]:
    cells = within_memory(cells)
    host = HostMemory(max((cell.size for cell in cells), default=0))
    for size, group in groupby(cells, lambda cell: cell.size):
        with allocate(size) as tensor:
            for cell in group:
                if tensor:
                    yield read(cell, getattr(Tests(host, function, tensor, size), cell.test)(host.pattern()), samples)
                else:
                    yield Reading(cell=cell, skipped="ggml could not allocate the buffer")
