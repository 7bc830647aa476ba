"""Code that calls a GPU driver. It runs in child processes only, so that a driver's crash is not vkwatch's.

There are three programs: `physical` lists the GPUs, `memory` times Vulkan's memory types (with `device` and `shader`),
and `ggml` times a build's tensor copies (with `tensors`). `protocol` is what they are asked and what they answer,
and `sampling` and `loops` do the timing.
"""
