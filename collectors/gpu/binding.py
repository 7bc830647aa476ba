"""The `vulkan` package, which is generated code without types, and loads the Vulkan loader as it is imported."""

import sys
from importlib import import_module
from typing import Any

try:
    vk: Any = import_module("vulkan")
except OSError:
    sys.exit("the Vulkan loader is not installed (on Debian and Ubuntu: apt install libvulkan1 mesa-vulkan-drivers)")
