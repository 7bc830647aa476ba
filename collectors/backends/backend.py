"""The record of a ggml backend, and of a device that it lists."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from ...data.model.hardware import Device


def backend_of_handle(handle: str) -> str:
    """CUDA, for ggml's CUDA1."""
    return handle.rstrip("0123456789")


@dataclass(frozen=True)
class LoggedDevice:
    handle: str  # ggml's name for it: Vulkan0, CUDA1
    device: Device
    capabilities: dict[str, str] = field(default_factory=dict)

    @property
    def backend(self) -> str:
        return backend_of_handle(self.handle)


@dataclass(frozen=True, kw_only=True)
class Backend:
    """A field is empty where the backend has no such thing."""

    name: str
    cmake_option: str = ""  # how the name of the option that turns it on ends
    build_tools: dict[str, str] = field(default_factory=dict)  # each one's entry in the CMake cache
    build_variables: tuple[str, ...] = ()
    read_devices: Callable[[str], Iterable[LoggedDevice]] = lambda log: ()  # from its device lines

    # The rest are regular expressions. Those for failures are searched twice as fast if none starts with a group.
    banner: str = ""  # lines that a process prints once as it starts; a group captures what tells them apart
    selecting_variables: str = ""  # these choose a device or a driver
    tuning_variables: str = ""  # these can change the speed of one
    no_device: str = ""
    device_lost: str = ""
    buffer_too_large: str = ""
    out_of_host_memory: str = ""
    out_of_device_memory: str = ""
    other_error: str = ""  # all that it matches becomes the failure's signature
    libraries: str = ""  # their names, without "lib" and the suffix
    toolkit_version: str = ""  # as its compiler or CMake prints it; a group captures the number
