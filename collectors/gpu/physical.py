"""What Vulkan says of each physical device. As a program, it prints them as one line of JSON."""

import sys
from importlib import import_module
from typing import Any

from ...data.model.hardware import Gpu, GpuKind, MemoryHeap, MemoryType
from ...data.model.record import digest, to_json
from ..machine.system import VULKAN_ADVICE

try:
    vk: Any = import_module("vulkan")  # generated code without types, which loads the loader as it is imported
except OSError:
    sys.exit(f"the Vulkan loader is not installed ({VULKAN_ADVICE})")

_KINDS: dict[int, GpuKind] = {
    vk.VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU: "discrete",
    vk.VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU: "integrated",
    vk.VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU: "virtual",
    vk.VK_PHYSICAL_DEVICE_TYPE_CPU: "cpu",
}


def create_instance() -> Any:
    """An instance that lists the devices that ggml's lists, in the same order."""
    portability = "VK_KHR_portability_enumeration"  # without it, the loader hides MoltenVK
    portable = portability in {e.extensionName for e in vk.vkEnumerateInstanceExtensionProperties(None)}
    info = vk.VkInstanceCreateInfo(
        flags=vk.VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR if portable else 0,
        pApplicationInfo=vk.VkApplicationInfo(pApplicationName="vkwatch", apiVersion=vk.VK_MAKE_VERSION(1, 2, 0)),
        ppEnabledExtensionNames=[portability] if portable else [],
    )
    return vk.vkCreateInstance(info, None)


def extensions_of(physical: Any) -> set[str]:
    return {extension.extensionName for extension in vk.vkEnumerateDeviceExtensionProperties(physical, None)}


def describe(index: int, physical: Any) -> Gpu:
    basics, extensions = vk.vkGetPhysicalDeviceProperties(physical), extensions_of(physical)
    driver = bus = limits = ids = None
    if basics.apiVersion >= vk.VK_MAKE_VERSION(1, 1, 0):
        limits = _properties(physical, vk.VkPhysicalDeviceMaintenance3Properties())
        ids = _properties(physical, vk.VkPhysicalDeviceIDProperties())
        if basics.apiVersion >= vk.VK_MAKE_VERSION(1, 2, 0) or "VK_KHR_driver_properties" in extensions:
            driver = _properties(physical, vk.VkPhysicalDeviceDriverProperties())
        if "VK_EXT_pci_bus_info" in extensions:
            bus = _properties(physical, vk.VkPhysicalDevicePCIBusInfoPropertiesEXT())
    memory = vk.vkGetPhysicalDeviceMemoryProperties(physical)
    return Gpu(
        index=index,
        name=basics.deviceName,
        kind=_KINDS.get(basics.deviceType, "other"),
        vendor_id=basics.vendorID,
        device_id=basics.deviceID,
        slot=bus and f"{bus.pciDomain:04x}:{bus.pciBus:02x}:{bus.pciDevice:02x}.{bus.pciFunction:x}",
        serial=ids and digest(list(ids.deviceUUID))[:8],
        driver=driver and driver.driverName,
        driver_version=(driver and driver.driverInfo) or _version(basics.driverVersion),
        api_version=_version(basics.apiVersion),
        heaps=tuple(
            MemoryHeap(heap.size, bool(heap.flags & vk.VK_MEMORY_HEAP_DEVICE_LOCAL_BIT))
            for heap in memory.memoryHeaps[0 : memory.memoryHeapCount]
        ),
        types=tuple(MemoryType(t.heapIndex, t.propertyFlags) for t in memory.memoryTypes[0 : memory.memoryTypeCount]),
        max_allocation=limits and limits.maxMemoryAllocationSize,
        buffer_types=_buffer_types(physical),
    )


def create_device(physical: Any, family: int) -> Any:
    """A logical device with one queue."""
    queues = [vk.VkDeviceQueueCreateInfo(queueFamilyIndex=family, queueCount=1, pQueuePriorities=[1.0])]
    required = list(extensions_of(physical) & {"VK_KHR_portability_subset"})
    return vk.vkCreateDevice(
        physical, vk.VkDeviceCreateInfo(pQueueCreateInfos=queues, ppEnabledExtensionNames=required), None
    )


def create_buffer(device: Any, size: int) -> Any:
    """A buffer with ggml's usage, and no memory yet."""
    usage = vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | vk.VK_BUFFER_USAGE_TRANSFER_SRC_BIT
    usage |= vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT
    return vk.vkCreateBuffer(device, vk.VkBufferCreateInfo(size=size, usage=usage), None)


def _buffer_types(physical: Any) -> int | None:
    try:
        device = create_device(physical, 0)
    except vk.VkError:  # a full or busy card is still part of the machine
        return None
    buffer = create_buffer(device, 1024)
    allowed = vk.vkGetBufferMemoryRequirements(device, buffer).memoryTypeBits
    vk.vkDestroyBuffer(device, buffer, None)
    vk.vkDestroyDevice(device, None)
    return allowed


def _properties(physical: Any, wanted: Any) -> Any:
    vk.vkGetPhysicalDeviceProperties2(physical, vk.VkPhysicalDeviceProperties2(pNext=wanted))
    return vk.StrWrap(wanted)


def _version(packed: int) -> str:
    return f"{packed >> 22}.{packed >> 12 & 0x3FF}.{packed & 0xFFF}"


def main() -> None:
    try:
        instance = create_instance()
        devices = vk.vkEnumeratePhysicalDevices(instance)
    except (vk.VkErrorIncompatibleDriver, vk.VkErrorInitializationFailed):
        sys.exit(f"no Vulkan driver offers a device ({VULKAN_ADVICE})")
    print("\n" + to_json([describe(index, physical) for index, physical in enumerate(devices)]), flush=True)
    vk.vkDestroyInstance(instance, None)


if __name__ == "__main__":
    main()
