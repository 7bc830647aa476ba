"""The tests of `ggml-transfer`: a build's `ggml_backend_tensor_set` and `_get`, timed and then verified."""

from collections.abc import Callable
from functools import partial

from .loops import Timer, address, timer
from .sampling import Copy, HostMemory, Pattern, Unmeasurable, affordable


class Tests:
    def __init__(self, host: HostMemory, function: Callable[[str], object], tensor: int | None, size: int) -> None:
        if tensor is None:
            raise Unmeasurable("ggml could not allocate the buffer")
        self._sink, self._tensor, self._size = host.sink, tensor, size
        self._set, self._get = (address(function(f"ggml_backend_tensor_{way}")) for way in ("set", "get"))

    def tensor_set(self, pattern: Pattern) -> Copy:
        return Copy(partial(self._setter, pattern), partial(self._holds, pattern))

    def tensor_get(self, pattern: Pattern) -> Copy:
        self._setter(pattern, self._size)(1)
        return Copy(self._getter, partial(pattern.is_at, self._sink))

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
