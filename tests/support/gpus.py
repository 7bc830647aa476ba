"""Made-up GPUs, one of each memory class, and vulkaninfo's text for them."""

from msgspec import structs

from vkwatch.data.model.hardware import Gpu, MemoryFlag, MemoryHeap, MemoryType

MIB, GIB = 2**20, 2**30


def gpu(name, kind, heaps, types, **fields):
    """`heaps` are sizes, and `types` are (heap, flags)."""
    local = {heap for heap, flags in types if flags & 1}
    usual = {"index": 0, "vendor_id": 0x1002, "device_id": len(name), "driver": "radv", "driver_version": "Mesa 24.1"}
    return Gpu(
        name=name,
        kind=kind,
        heaps=tuple(MemoryHeap(size, index in local) for index, size in enumerate(heaps)),
        types=tuple(MemoryType(*memory) for memory in types),
        **usual | fields,
    )


SMALL_BAR = gpu("Old Card", "discrete", [4 * GIB, 8 * GIB, 256 * MIB], [(0, 1), (1, 6), (2, 7), (1, 14)])
FULL_BAR = gpu("Newer Card", "discrete", [8 * GIB, 16 * GIB], [(1, 0), (0, 1), (1, 6), (1, 14), (0, 7)])
NO_BAR = gpu("Plain Card (R)", "discrete", [2 * GIB, 4 * GIB], [(0, 1), (1, 6)])
APU = gpu("APU", "integrated", [3 * GIB, 5 * GIB], [(1, 1), (0, 6), (1, 7), (0, 14)])
CACHED_UMA = gpu("Laptop chip", "integrated", [16 * GIB], [(0, 1), (0, 15), (0, 17)])
SOFTWARE = gpu("llvmpipe (LLVM 15, 256 bits)", "cpu", [2 * GIB], [(0, 15)], driver="llvmpipe")


def numbered(*gpus):
    return [structs.replace(gpu, index=index) for index, gpu in enumerate(gpus)]


def vulkaninfo(*gpus):
    lines = ["Device Properties and Extensions:", "=" * 33]
    for index, gpu in enumerate(gpus):
        kind = gpu.kind.upper() + ("" if gpu.kind == "cpu" else "_GPU")
        lines += [
            f"GPU{index}:",
            "VkPhysicalDeviceProperties:",
            "-" * 27,
            f"\tvendorID   = {gpu.vendor_id:#06x}",
            f"\tdeviceID   = {gpu.device_id:#06x}",
            f"\tdeviceType = PHYSICAL_DEVICE_TYPE_{kind}",
            f"\tdeviceName = {gpu.name}",
            "\tpipelineCacheUUID = 0",
            "",
            "VkPhysicalDeviceDriverProperties:",
            f"\tdriverName = {gpu.driver}",
            f"\tdriverInfo = {gpu.driver_version}",
            "\tconformanceVersion:",
            "",
            "VkPhysicalDeviceMemoryProperties:",
            f"memoryHeaps: count = {len(gpu.heaps)}",
        ]
        for number, heap in enumerate(gpu.heaps):
            lines += [f"\tmemoryHeaps[{number}]:", f"\t\tsize   = {heap.size} ({heap.size:#x})", "\t\tbudget = 1 (0x1)"]
        lines.append(f"memoryTypes: count = {len(gpu.types)}")
        for number, memory in enumerate(gpu.types):
            lines += [
                f"\tmemoryTypes[{number}]:",
                f"\t\theapIndex     = {memory.heap}",
                f"\t\tpropertyFlags = {memory.flags:#06x}:",
                *(f"\t\t\tMEMORY_PROPERTY_{flag.name}_BIT" for flag in MemoryFlag(memory.flags)),
            ]
    return "\n".join(lines) + "\n"
