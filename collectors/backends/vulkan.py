"""The Vulkan backend, with the loader and the drivers below it."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from ...data.model.hardware import Device, Gpu, MemoryClass
from .backend import Backend, LoggedDevice

SWITCH_PREFIX = "GGML_VK_"
VISIBLE_DEVICES = "GGML_VK_VISIBLE_DEVICES"
# NVIDIA's driver keeps a cache for each program, so llama-perplexity would compile all of llama-bench's shaders again.
ONE_SHADER_CACHE = {"__GL_SHADER_DISK_CACHE_APP_NAME": "vkwatch"}

_DEVICE = re.compile(r"(?:ggml_vulkan: (\d{1,3}) =|\bVulkan(\d{1,3}):) ([^|\n]{1,300}?) *\\?\| *(uma: [^<\r\n]{1,500})")
_NAME_AND_DRIVER = re.compile(r"(.+) \(((?:[^()]|\([^()]*\))+)\)")
_CHIP = re.compile(r"RADV |LLVM |(?!NVK$)[A-Z]{2,4}\d?( GT\d|$)")
# Before pull request 10366 (November 2024), some builds print this, and then each later field in the wrong place.
_MISPRINTED_DRIVER = " ((null))"
_SOFTWARE_DRIVERS = ("llvmpipe", "swiftshader")
_DRIVER_ORDER = (
    *("radv", "amd open-source", "amd proprietary"),
    *("intel open-source", "intel"),
    *("nvidia", "nvk"),
    *("qualcomm", "turnip"),
    "dozen",
)


def named_device(name: str) -> Device:
    """A device that is known by name alone. Some Mesa drivers put their own name into it."""
    software = next((driver for driver in _SOFTWARE_DRIVERS if name.lower().startswith(driver)), None)
    driver = "radv" if "(RADV " in name else software
    return Device(name=name, driver=driver, memory_class="software" if software else None)


def driver_rank(gpu: Gpu) -> int:
    """Of two drivers for one card, ggml takes the one with the lower rank."""
    name = (gpu.driver or "").lower()
    return next((rank for rank, part in enumerate(_DRIVER_ORDER) if part in name), len(_DRIVER_ORDER))


def _read_devices(log: str) -> Iterator[LoggedDevice]:
    for index, old_index, description, fields in _DEVICE.findall(log):
        if description.endswith(_MISPRINTED_DRIVER):
            description, fields = description.removesuffix(_MISPRINTED_DRIVER), ""
        pairs = (part.partition(":") for part in fields.split("|"))
        capabilities = {key.strip(): value.strip(' \\`"') for key, _, value in pairs if value}
        device = _described_device(description)
        device = replace(device, memory_class=device.memory_class or _memory_class(capabilities))
        yield LoggedDevice(f"Vulkan{index or old_index}", device, capabilities)


def _described_device(description: str) -> Device:
    parts = _NAME_AND_DRIVER.fullmatch(description)
    # Before mid-2024 no driver followed the name, which can end in its chip's name in parentheses.
    if parts is None or _CHIP.match(parts[2]):
        return named_device(description)
    return replace(named_device(parts[1]), driver=parts[2])


def _memory_class(capabilities: dict[str, str]) -> MemoryClass | None:
    if capabilities.get("uma") == "1":
        return "uma"
    return "full_bar" if capabilities.get("rebar") == "1" else None


VULKAN = Backend(
    name="Vulkan",
    cmake_option="_VULKAN",
    build_tools={"glslc": "Vulkan_GLSLC_EXECUTABLE"},
    build_variables=("VULKAN_SDK",),
    read_devices=_read_devices,
    banner=r"ggml_vulkan: (Found \d|No devices|\d+ =)|\b(Vulkan\d+): .*uma:|(Vulkan Device):",
    selecting_variables=(
        rf"{VISIBLE_DEVICES}|VK_(ICD_FILENAMES|(ADD_)?DRIVER_FILES|LOADER_DRIVERS_(SELECT|DISABLE))"
        r"|MESA_VK_DEVICE_SELECT|AMD_VULKAN_ICD|DRI_PRIME|__NV_PRIME_RENDER_OFFLOAD|__VK_LAYER_NV_optimus"
    ),
    tuning_variables=(
        r"(GGML_VK|RADV|radv|ACO|ANV|NVK|MVK_CONFIG)_\w+|(AMD|INTEL|NIR|TU)_DEBUG"
        r"|LP_(NUM_THREADS|PERF|NATIVE_VECTOR_WIDTH)|MESA_SHADER_CACHE_DISABLE|__GL_SHADER_DISK_CACHE"
        r"|VK_(INSTANCE_LAYERS|LOADER_LAYERS_(ENABLE|DISABLE))"
    ),
    no_device="ggml_vulkan: No devices found",
    device_lost="DeviceLostError|ErrorDeviceLost|VK_ERROR_DEVICE_LOST|device lost on|context is lost",
    buffer_too_large="exceeds device (?:buffer size|memory allocation) limit",
    out_of_host_memory="ErrorOutOfHostMemory|OUT_OF_HOST_MEMORY",
    out_of_device_memory=r"ErrorOutOfDeviceMemory|OUT_OF_DEVICE_MEMORY|Device memory allocation of size \d+ failed",
    libraries="vulkan|MoltenVK",
)
