"""The CUDA backend, and ROCm, which is the same code compiled with HIP and so prints much the same."""

import re
from collections.abc import Iterator
from functools import partial

from ...data.model.hardware import Device
from .backend import Backend, LoggedDevice

_DEVICE = re.compile(r"\bDevice (\d{1,3}): ([^,\n]{1,200}), (compute capability [\d.]+|gfx\w+)")


def _read_devices(backend: str, log: str) -> Iterator[LoggedDevice]:
    for index, name, architecture in _DEVICE.findall(log):
        is_rocm = architecture.startswith("gfx") or "ROCm devices" in log
        if is_rocm == (backend == "ROCm"):
            yield LoggedDevice(backend + index, Device(name=name), {"architecture": architecture})


CUDA = Backend(
    name="CUDA",
    read_devices=partial(_read_devices, "CUDA"),
    banner=r"ggml_(?:cuda_)?init\w*: (found \d)|\b(Device \d+): .*compute capability",
    selecting_variables="CUDA_VISIBLE_DEVICES",
    tuning_variables=r"GGML_CUDA_\w+",
    no_device="failed to initialize CUDA",
    device_lost="fallen off the bus",
    out_of_device_memory="cudaMalloc failed: out of memory|CUDA error: out of memory",
    other_error=r"CUDA error: .*\S|cuBLAS error.*\S",
    libraries="cudart|cublas|cublasLt|cuda",
    toolkit_version=r"(?:Cuda compilation tools, release |The CUDA compiler identification is NVIDIA )(\d+\.\d+)",
)
ROCM = Backend(
    name="ROCm",
    read_devices=partial(_read_devices, "ROCm"),
    banner=r"\b(Device \d+): .*gfx",
    selecting_variables="(HIP|ROCR)_VISIBLE_DEVICES",
    tuning_variables="HSA_OVERRIDE_GFX_VERSION",
    no_device="failed to initialize ROCm",
    device_lost=r"GPU Hang\b|Memory access fault by GPU|HW Exception by GPU|HSA_STATUS_ERROR_(?:MEMORY|EXCEPT|ILLEGAL)",
    out_of_device_memory="hipMalloc failed: out of memory|ROCm error: out of memory|HSA_STATUS_ERROR_OUT_OF_RESOURCES",
    other_error=r"ROCm error: .*\S|HIP error: .*\S|rocBLAS error: .*\S|hipBLASLt error: .*\S",
    libraries="amdhip64|hipblas|rocblas",
    toolkit_version=r"HIP version: (\d+\.\d+)",
)
