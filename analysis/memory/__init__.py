"""Which memory ggml's Vulkan backend puts a buffer in, and what about a device will make llama.cpp slow.

`policies` has the built-in policies, and `custom` reads the user's. A policy sets some of ggml's `switches`.
`placement` predicts where a buffer lands, from the memory `flags` that ggml asks for in each of its `eras`.
`copies` projects a gain in transfers onto a model.
`doctor` diagnoses a device, and `text` formats its `findings`. The numbers chosen by judgement are in `thresholds`.
"""
