"""The `transfer` benchmark's child process: each test on one buffer of one memory type, timed and then verified."""

import sys
from contextlib import ExitStack
from functools import partial

import msgspec

from ...analysis.memory.flags import STAGING_ORDER
from ...data.model.hardware import MemoryFlag
from .device import Buffer, Device
from .loops import MEMCPY, Timer, once, stream_copy, timer
from .physical import vk
from .protocol import Cell, Request
from .sampling import PAGE, Copy, HostMemory, Pattern, Unmeasurable, measure
from .shader import Shader

_STAGING = (*STAGING_ORDER, MemoryFlag.HOST_VISIBLE)


class Tests:
    """Each test is a method that takes a fresh pattern, and gives the copy to time with the check of its result."""

    def __init__(
        self, host: HostMemory, device: Device, shader: Shader, memory_type: int, size: int, lifetime: ExitStack
    ) -> None:
        self._host, self._device, self._shader = host, device, shader
        self.buffer = Buffer(device, memory_type, size, lifetime)
        self._staging = Buffer(device, device.first_type(_STAGING, size), max(size, PAGE), lifetime)
        with device.queue.run() as commands:  # so that no test pays for the page faults
            vk.vkCmdFillBuffer(commands, self.buffer.handle, 0, size, 0)

    def host_write(self, pattern: Pattern, function: int = MEMCPY) -> Copy:
        buffer = self.buffer
        return Copy(
            lambda size: timer((function, buffer.address, pattern.address, size), *buffer.flush(size)),
            partial(self._gpu_sees, pattern),
        )

    def stream_write(self, pattern: Pattern) -> Copy:
        return self.host_write(pattern, stream_copy())

    def host_read(self, pattern: Pattern) -> Copy:
        buffer, sink = self.buffer, self._host.sink
        self._put(pattern)
        return Copy(
            lambda size: timer(*buffer.invalidate(size), (MEMCPY, sink, buffer.address, size)),
            partial(pattern.is_at, sink),
        )

    def upload(self, pattern: Pattern) -> Copy:
        self._stage(pattern)
        return Copy(partial(self._copy, self._staging, self.buffer), partial(self._gpu_sees, pattern))

    def download(self, pattern: Pattern) -> Copy:
        self._put(pattern)
        self._clear_staging()
        return Copy(partial(self._copy, self.buffer, self._staging), partial(self._is_staged, pattern))

    def gpu_read(self, pattern: Pattern) -> Copy:
        self._put(pattern)
        return Copy(
            partial(self._shader.read, self.buffer),
            lambda size: self._shader.checksum(size, self._staging) == pattern.checksum(size),
            self._device.limits.maxStorageBufferRange,
        )

    def gpu_write(self, pattern: Pattern) -> Copy:
        return Copy(
            lambda size: self._shader.write(self.buffer, size, pattern.start),
            partial(self._gpu_sees, pattern),
            self._device.limits.maxStorageBufferRange,
        )

    def _copy(self, source: Buffer, destination: Buffer, size: int) -> Timer:
        """Copy once on the GPU, and give a timer for doing it again: from the submit until the host sees the fence."""
        queue = self._device.queue
        with queue.run() as commands:
            vk.vkCmdCopyBuffer(commands, source.handle, destination.handle, 1, [vk.VkBufferCopy(size=size)])
        return timer(*queue.calls())

    def _stage(self, pattern: Pattern) -> None:
        staging = self._staging
        once((MEMCPY, staging.address, pattern.address, staging.size), *staging.flush(staging.size))

    def _put(self, pattern: Pattern) -> None:
        self._stage(pattern)
        self._copy(self._staging, self.buffer, self.buffer.size)

    def _clear_staging(self) -> None:
        with self._device.queue.run() as commands:
            vk.vkCmdFillBuffer(commands, self._staging.handle, 0, self._staging.size, 0)

    def _is_staged(self, pattern: Pattern, size: int) -> bool:
        vk.vkDeviceWaitIdle(self._device.handle)  # raises if the device was lost inside a native loop
        once(*self._staging.invalidate(self._staging.size))
        return pattern.is_at(self._staging.address, size)

    def _gpu_sees(self, pattern: Pattern, size: int) -> bool:
        self._clear_staging()
        self._copy(self.buffer, self._staging, size)
        return self._is_staged(pattern, size)


def main() -> None:
    def tests_of(host: HostMemory, cell: Cell, lifetime: ExitStack) -> Tests | HostMemory:
        return host if cell.memory_type is None else Tests(host, device, shader, cell.memory_type, cell.size, lifetime)

    request = msgspec.json.decode(sys.argv[1], type=Request)
    try:
        with Device(request.gpu) as device:
            shader = Shader(device)
            measure(request, tests_of)
    except vk.VkError as error:
        sys.exit(f"Vulkan gave {type(error).__name__}")
    except Unmeasurable:
        sys.exit("Vulkan gave VkErrorOutOfDeviceMemory before the first test")


if __name__ == "__main__":
    main()
