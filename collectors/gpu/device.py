"""An open Vulkan device: a queue, and buffers in a memory type of the caller's choice."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from ...analysis.memory.flags import Order
from ...analysis.memory.placement import first_match
from ...data.model.hardware import Gpu, MemoryFlag
from .loops import Call, Poll
from .physical import create_buffer, create_device, create_instance, extensions_of, vk
from .sampling import Unmeasurable

_FOREVER = 2**64 - 1  # the parent's timeout ends a hang
_ALL = vk.VK_PIPELINE_STAGE_ALL_COMMANDS_BIT
_WHOLE = 2**64 - 1  # VK_WHOLE_SIZE


def call(function: str, *arguments: Any) -> Call:
    """A Vulkan call for a native loop. The caller keeps the structures alive."""
    words = (getattr(vk.lib, function), *arguments)
    return tuple(word if isinstance(word, int) else int(vk.ffi.cast("uintptr_t", word)) for word in words)


class Device(ExitStack):
    def __init__(self, gpu: Gpu) -> None:
        super().__init__()
        self.gpu = gpu
        instance = create_instance()
        self.callback(vk.vkDestroyInstance, instance, None)
        listed = list(vk.vkEnumeratePhysicalDevices(instance))
        if gpu.index >= len(listed) or vk.vkGetPhysicalDeviceProperties(listed[gpu.index]).deviceName != gpu.name:
            sys.exit(f"error: invalid device: Vulkan{gpu.index} is no longer {gpu.name}")
        self._physical = listed[gpu.index]
        self._properties = vk.vkGetPhysicalDeviceProperties(self._physical)  # it owns the memory of `limits`
        self.limits = self._properties.limits

        # Like ggml, prefer a family that is not busy drawing the desktop. It serves for copies too: on NVIDIA's
        # cards it moves 3% more than the transfer-only family does.
        families = vk.vkGetPhysicalDeviceQueueFamilyProperties(self._physical)
        computing = [i for i, family in enumerate(families) if family.queueFlags & vk.VK_QUEUE_COMPUTE_BIT]
        family = min(computing, key=lambda i: families[i].queueFlags & vk.VK_QUEUE_GRAPHICS_BIT)
        self.timestamp_bits: int = families[family].timestampValidBits
        self.handle = create_device(self._physical, family)
        self.callback(vk.vkDestroyDevice, self.handle, None)
        self.queue = Queue(self, family)

    def create(self, kind: str, info: Any) -> Any:
        """An object, such as a "Fence", that lasts as long as the device."""
        created = getattr(vk, f"vkCreate{kind}")(self.handle, info, None)
        self.callback(getattr(vk, f"vkDestroy{kind}"), self.handle, created, None)
        return created

    def first_type(self, order: Order, size: int) -> int:
        if not (found := first_match(self.gpu, order, size)):
            raise Unmeasurable("no heap for the staging buffer")
        return found.memory_type

    def room(self, heap: int) -> int:
        """What a heap can give this process now. Past that, a driver may quietly put a buffer in another heap."""
        if "VK_EXT_memory_budget" not in extensions_of(self._physical):
            return self.gpu.heaps[heap].size
        budget = vk.VkPhysicalDeviceMemoryBudgetPropertiesEXT()
        vk.vkGetPhysicalDeviceMemoryProperties2(self._physical, vk.VkPhysicalDeviceMemoryProperties2(pNext=budget))
        return budget.heapBudget[heap] - budget.heapUsage[heap]


class Queue:
    """A queue with one command buffer, which can be submitted again and again."""

    def __init__(self, device: Device, family: int) -> None:
        self._device = device.handle
        self._software = device.gpu.kind == "cpu"
        self._queue = vk.vkGetDeviceQueue(device.handle, family, 0)
        self._fence = device.create("Fence", vk.VkFenceCreateInfo())
        self._fences = vk.ffi.new("VkFence[]", [self._fence])
        self._pool = device.create("CommandPool", vk.VkCommandPoolCreateInfo(queueFamilyIndex=family))
        wanted = vk.VkCommandBufferAllocateInfo(commandPool=self._pool, commandBufferCount=1)
        self._commands = vk.vkAllocateCommandBuffers(device.handle, wanted)[0]
        self._submit = vk.VkSubmitInfo(pCommandBuffers=[self._commands])
        every_access = vk.VK_ACCESS_MEMORY_READ_BIT | vk.VK_ACCESS_MEMORY_WRITE_BIT
        self._barrier = vk.VkMemoryBarrier(srcAccessMask=vk.VK_ACCESS_MEMORY_WRITE_BIT, dstAccessMask=every_access)

    @contextmanager
    def run(self) -> Iterator[Any]:
        """Record commands, then run them and wait. They see all earlier writes, and the host sees theirs."""
        vk.vkResetCommandPool(self._device, self._pool, 0)
        vk.vkBeginCommandBuffer(self._commands, vk.VkCommandBufferBeginInfo())
        self.barrier(_ALL, _ALL)
        yield self._commands
        self.barrier(_ALL, vk.VK_PIPELINE_STAGE_HOST_BIT)
        vk.vkEndCommandBuffer(self._commands)
        self.run_again()

    def run_again(self) -> None:
        vk.vkQueueSubmit(self._queue, 1, self._submit, self._fence)
        vk.vkWaitForFences(self._device, 1, self._fences, vk.VK_TRUE, _FOREVER)
        vk.vkResetFences(self._device, 1, self._fences)

    def calls(self) -> list[Call]:
        """`run_again`, for a native loop. It spins, since waking up takes longer than a small copy does."""
        wait: Call = Poll(call("vkGetFenceStatus", self._device, self._fence))
        if self._software:  # which needs the core itself
            wait = call("vkWaitForFences", self._device, 1, self._fences, vk.VK_TRUE, _FOREVER)
        return [
            call("vkQueueSubmit", self._queue, 1, vk.ffi.addressof(self._submit), self._fence),
            wait,
            call("vkResetFences", self._device, 1, self._fences),
        ]

    def barrier(self, after: int, before: int) -> None:
        null, barrier = vk.ffi.NULL, vk.ffi.addressof(self._barrier)
        # Straight to the library, since the package's wrapper takes longer than a small dispatch.
        vk.lib.vkCmdPipelineBarrier(self._commands, after, before, 0, 1, barrier, 0, null, 0, null)


class Buffer:
    """A buffer with an allocation of its own, mapped at `address` if the host can see it."""

    def __init__(self, device: Device, memory_type: int, size: int, lifetime: ExitStack) -> None:
        self._device, self.size = device.handle, size
        self._type = device.gpu.types[memory_type]
        self.handle = create_buffer(device.handle, size)
        lifetime.callback(vk.vkDestroyBuffer, device.handle, self.handle, None)
        needed = vk.vkGetBufferMemoryRequirements(device.handle, self.handle).size
        if needed > device.room(self._type.heap):
            raise Unmeasurable("over the heap's budget")
        try:
            wanted = vk.VkMemoryAllocateInfo(allocationSize=needed, memoryTypeIndex=memory_type)
            self._memory = vk.vkAllocateMemory(device.handle, wanted, None)
            lifetime.callback(vk.vkFreeMemory, device.handle, self._memory, None)
            vk.vkBindBufferMemory(device.handle, self.handle, self._memory, 0)
            self.address = 0
            if self._type.has(MemoryFlag.HOST_VISIBLE):
                mapped = vk.ffi.from_buffer(vk.vkMapMemory(device.handle, self._memory, 0, needed, 0))
                self.address = int(vk.ffi.cast("uintptr_t", mapped))
        except (vk.VkErrorOutOfDeviceMemory, vk.VkErrorOutOfHostMemory, vk.VkErrorMemoryMapFailed) as error:
            raise Unmeasurable("the driver refused the allocation") from error
        self._ranges: list[Any] = []  # a native loop holds only their addresses

    def flush(self, size: int) -> list[Call]:
        """What must follow the host's writes: nothing, where the memory is coherent."""
        return self._maintenance("vkFlushMappedMemoryRanges", size)

    def invalidate(self, size: int) -> list[Call]:
        """What must precede the host's reads."""
        return self._maintenance("vkInvalidateMappedMemoryRanges", size)

    def _maintenance(self, function: str, size: int) -> list[Call]:
        if self._type.has(MemoryFlag.HOST_COHERENT):
            return []
        self._ranges.append(vk.VkMappedMemoryRange(memory=self._memory, size=size if size < self.size else _WHOLE))
        return [call(function, self._device, 1, vk.ffi.addressof(self._ranges[-1]))]
