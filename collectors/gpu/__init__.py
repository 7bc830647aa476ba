"""Code that calls a GPU driver. It runs in child processes only, so that a driver's crash is not vkwatch's.

There are four programs: `physical` lists the GPUs, `memory` times Vulkan's memory types (with `device` and `shader`),
`ggml` times a build's tensor copies (with `tensors`), and `op_numbers` lists a build's ops. `protocol` is what the
timing ones are asked and what they answer, and `sampling` and `loops` do the timing.
"""
