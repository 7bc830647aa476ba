"""Turn Blocks into Runs.

`assemble` does that with the machine and device from `hardware`, the build and policy from `assignment`, and the
settings that a table leaves out from `defaults`.
"""
