"""The models to measure. `files` opens one by its name, as a `model_file`.

It comes from the disk, from the `hub`, or is written here: `slices` of real models, or two with `random_weights`.
"""
