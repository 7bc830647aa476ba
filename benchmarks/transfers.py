"""Does vkwatch measure the hardware, or Python? Each figure beside a reference that was timed in turn with it.

    python benchmarks/transfers.py [--device INDEX] [--quick]    # CPU copies against C; GPU copies against CUDA
    python benchmarks/transfers.py --ggml LIBRARY_FOLDER         # a build's tensor_set and tensor_get against C

It needs a C compiler and, for the GPU's part, an NVIDIA driver. It exits with 1 if a target is missed.
"""

import argparse
import ctypes
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from vkwatch.collectors.benchmarks.copies import QUICK_SIZES, SIZES
from vkwatch.collectors.benchmarks.ggml_transfer import ggml_libraries
from vkwatch.collectors.benchmarks.transfer import MAPPED, memory_labels
from vkwatch.collectors.gpu.ggml import Ggml
from vkwatch.collectors.machine.fingerprint import list_gpus
from vkwatch.data.model.hardware import MemoryFlag
from vkwatch.data.text import format_bytes

ROUNDS = 15
ROW_SECONDS = 1.0  # after this long, three rounds are enough
LIKE_C = (0.9, 1.1)
LARGE = (2**26, 2**28, 2**30)

Timer = Callable[[int], float]


class Row(NamedTuple):
    what: str
    size: int
    ours: float
    reference: float
    ratio: float
    target: tuple[float, float]

    @property
    def met(self) -> bool:
        return self.target[0] <= self.ratio <= self.target[1]


def compare(what: str, size: int, copy: Any, reference: Callable[[int], Timer], target: tuple[float, float]) -> Row:
    """vkwatch's own timer and sampling against the reference, taking turns, so that both meet the same machine."""
    from vkwatch.collectors.gpu.sampling import affordable, sample

    part = affordable(size, copy.timer)
    timers, rounds, started = (copy.timer(part), reference(part)), [], time.perf_counter()
    while len(rounds) < ROUNDS and (len(rounds) < 3 or time.perf_counter() - started < ROW_SECONDS):
        rounds.append([sample(timer, part, 1)[0] for timer in timers])
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    return Row(what, size, ours, theirs, statistics.median(a / b for a, b in rounds), target)


def compile_reference() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_name("transfers_reference.c"), f"{folder}/reference.so"
        subprocess.run(["cc", "-O3", "-march=native", "-shared", "-fPIC", source, "-o", library], check=True)
        return ctypes.CDLL(library)


def c_loop(function: Any, *addresses: int) -> Callable[[int], Timer]:
    function.restype, function.argtypes = ctypes.c_double, [ctypes.c_size_t] * (len(addresses) + 2)
    return lambda size: partial(function, *addresses, size)


class Cuda:
    """The same card through NVIDIA's driver API, which needs no toolkit."""

    def __init__(self, slot: str) -> None:
        self._driver = ctypes.CDLL("libcuda.so.1")
        device, context = ctypes.c_int(), ctypes.c_void_p()
        self._call("cuInit", 0)
        self._call("cuDeviceGetByPCIBusId", ctypes.byref(device), slot.encode())
        self._call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
        self._call("cuCtxSetCurrent", context)
        pinned, first, second = (ctypes.c_void_p() for _ in range(3))
        self._call("cuMemAllocHost_v2", ctypes.byref(pinned), ctypes.c_size_t(LARGE[-1]))
        for vram in (first, second):
            self._call("cuMemAlloc_v2", ctypes.byref(vram), ctypes.c_size_t(LARGE[-1]))
        self.upload = partial(self._copies, "cuMemcpyHtoD_v2", first, pinned)
        self.download = partial(self._copies, "cuMemcpyDtoH_v2", pinned, first)
        self._within = partial(self._copies, "cuMemcpyDtoD_v2", second, first)

    def gpu_read(self, size: int) -> Timer:
        """The card's copy bandwidth, which counts each byte twice: it is read, and written."""
        return lambda count: self._within(size)(count) / 2

    def _copies(self, function: str, destination: Any, source: Any, size: int) -> Timer:
        def seconds(count: int) -> float:
            started = time.perf_counter()
            for _ in range(count):
                self._call(function, destination, source, ctypes.c_size_t(size))
            self._call("cuCtxSynchronize")
            return time.perf_counter() - started

        return seconds

    def _call(self, function: str, *arguments: Any) -> None:
        if code := getattr(self._driver, function)(*arguments):
            raise OSError(f"{function} failed with {code}")


def vulkan_rows(index: int, sizes: Sequence[int], c: ctypes.CDLL) -> Iterator[Row]:
    from vkwatch.collectors.gpu.device import Device
    from vkwatch.collectors.gpu.memory import Tests
    from vkwatch.collectors.gpu.sampling import HostMemory, Unmeasurable
    from vkwatch.collectors.gpu.shader import Shader

    host = HostMemory(LARGE[-1])
    with Device(list_gpus()[index]) as device:
        gpu, shader = device.gpu, Shader(device)
        print(f"{gpu.name}, {gpu.driver} {gpu.driver_version}")
        if gpu.vendor_id == 0x10DE and gpu.slot:
            cuda, vram = Cuda(gpu.slot), device.first_type((MemoryFlag.DEVICE_LOCAL,), LARGE[-1])
            for size in LARGE:
                with ExitStack() as lifetime:
                    tests = Tests(host, device, shader, vram, size, lifetime)
                    for test, least in (("upload", 0.95), ("download", 0.95), ("gpu_read", 0.8)):
                        copy, target = getattr(tests, test)(host.pattern()), (least, float("inf"))
                        yield compare(f"{test}, VRAM / CUDA", size, copy, getattr(cuda, test), target)
        else:
            print("Not an NVIDIA card: staged copies and shader reads have no reference here.")

        # The C loop neither flushes nor invalidates.
        coherent = {i: name for i, name in memory_labels(gpu).items() if gpu.types[i].has(MemoryFlag.HOST_COHERENT)}
        for size in sizes:
            pattern = host.pattern()
            reference = c_loop(c.time_memcpy, host.sink, pattern.address)
            yield compare("memcpy / C", size, host.memcpy(pattern), reference, LIKE_C)
            for memory_type, name in coherent.items():
                with ExitStack() as lifetime:
                    try:
                        tests = Tests(host, device, shader, memory_type, size, lifetime)
                    except Unmeasurable:
                        continue
                    mapped = tests.buffer.address
                    loops = {
                        "host_write": ("time_memcpy", mapped, pattern.address),
                        "stream_write": ("time_stream", mapped, pattern.address),
                        "host_read": ("time_memcpy", host.sink, mapped),
                    }
                    for test in MAPPED:
                        function, *addresses = loops[test]
                        if hasattr(c, function):
                            reference = c_loop(getattr(c, function), *addresses)
                            yield compare(f"{test}, {name} / C", size, getattr(tests, test)(pattern), reference, LIKE_C)


def ggml_rows(folder: Path, index: int, sizes: Sequence[int], c: ctypes.CDLL) -> Iterator[Row]:
    ggml = Ggml(ggml_libraries([folder]))  # before NumPy, as in vkwatch
    from vkwatch.collectors.gpu.loops import address
    from vkwatch.collectors.gpu.sampling import HostMemory
    from vkwatch.collectors.gpu.tensors import Tests

    host = HostMemory(max(sizes))
    with ggml.backend(f"Vulkan{index}") as backend:
        for size in sizes:
            with ExitStack() as lifetime:
                if not (tensor := ggml.tensor(backend, size, lifetime)):
                    continue
                tests, pattern = Tests(host, ggml.function, tensor, size), host.pattern()
                for test, data in (("tensor_set", pattern.address), ("tensor_get", host.sink)):
                    reference = c_loop(c.time_ggml, address(ggml.function(f"ggml_backend_{test}")), tensor, data)
                    yield compare(f"{test} / C", size, getattr(tests, test)(pattern), reference, LIKE_C)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", type=int, default=0, help="Vulkan's index, or with --ggml the N of VulkanN")
    parser.add_argument("--ggml", type=Path, help="the folder that holds a build's libggml")
    parser.add_argument("--quick", action="store_true", help="four sizes")
    options = parser.parse_args()
    measure = partial(ggml_rows, options.ggml) if options.ggml else vulkan_rows
    missed = total = 0
    for row in measure(options.device, QUICK_SIZES if options.quick else SIZES, compile_reference()):
        figures = f"{row.ours:9.4g} / {row.reference:<9.4g} GB/s = {row.ratio:.3f}"
        print(f"{row.what:32}{format_bytes(row.size):>8}{figures}{'' if row.met else '  MISSED'}", flush=True)
        missed, total = missed + (not row.met), total + 1
    print(f"{total - missed} of {total} within their targets")
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
