"""The `ggml-transfer` benchmark's child process. It uses the part of ggml's C API that is unchanged since 2024."""

import ctypes
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, chdir, contextmanager
from ctypes import c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import msgspec

from .protocol import NO_DEVICE, TOO_OLD, Cell, Request

_F32 = 0


class _Parameters(ctypes.Structure):
    _fields_ = (("mem_size", c_size_t), ("mem_buffer", c_void_p), ("no_alloc", c_bool))


class Ggml:
    def __init__(self, libraries: Sequence[str]) -> None:
        try:
            self._libraries = [ctypes.CDLL(library) for library in libraries]
        except OSError as error:
            sys.exit(f"error: {error}")
        for library in self._libraries:
            if load_backends := getattr(library, "ggml_backend_load_all_from_path", None):
                # Backends built as plug-ins lie beside the library or, once installed, beside the programs.
                for folder in (Path(libraries[-1]).parent, Path(libraries[-1]).parent.parent / "bin"):
                    if not self._device("Vulkan0"):
                        load_backends(bytes(folder))
                if not self._device("Vulkan0"):  # or in GGML_BACKEND_DIR, a folder that is compiled in
                    with chdir(Path(libraries[-1]).parent):  # this search takes in the current folder too
                        load_backends(None)

    def function(self, name: str, result: Any = None, *arguments: Any) -> Any:
        for library in self._libraries:
            if function := getattr(library, name, None):
                function.restype, function.argtypes = result, arguments
                return function
        sys.exit(TOO_OLD)

    @contextmanager
    def backend(self, name: str) -> Iterator[int]:
        device = self._device(name)
        backend = device and self.function("ggml_backend_dev_init", c_void_p, c_void_p, c_char_p)(device, None)
        if not backend:
            sys.exit(NO_DEVICE)
        yield backend
        self.function("ggml_backend_free", None, c_void_p)(backend)

    def tensor(self, backend: int, size: int, lifetime: ExitStack) -> int | None:
        """A tensor of that many bytes in a buffer of its own, or None if the backend cannot allocate it."""
        overhead = self.function("ggml_tensor_overhead", c_size_t)()
        context = self.function("ggml_init", c_void_p, _Parameters)(_Parameters(overhead, None, True))
        lifetime.callback(self.function("ggml_free", None, c_void_p), context)
        tensor = self.function("ggml_new_tensor_1d", c_void_p, c_void_p, c_int, c_int64)(context, _F32, size // 4)
        buffer = self.function("ggml_backend_alloc_ctx_tensors", c_void_p, c_void_p, c_void_p)(context, backend)
        lifetime.callback(self.function("ggml_backend_buffer_free", None, c_void_p), buffer)  # which takes NULL too
        return tensor if buffer else None

    def _device(self, name: str) -> int | None:
        return self.function("ggml_backend_dev_by_name", c_void_p, c_char_p)(name.encode())


def main() -> None:
    request = msgspec.json.decode(sys.argv[1], type=Request)
    ggml = Ggml(request.libraries)
    # Only after ggml: NumPy and LLVM load the system's C++ library, and a build may need the newer one that it ships.
    from .sampling import HostMemory, measure
    from .tensors import Tests

    def tests_of(host: HostMemory, cell: Cell, lifetime: ExitStack) -> Tests:
        return Tests(host, ggml.function, ggml.tensor(backend, cell.size, lifetime), cell.size)

    with ggml.backend(request.backend) as backend:
        measure(request, tests_of)


if __name__ == "__main__":
    main()
