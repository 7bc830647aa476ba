"""The machine that measures.

`system` is the one module that knows the operating system, with `windows` below it. `fingerprint` describes the
machine, `identity` tells it from identical ones, `devices` chooses among its GPUs, and `toolchain` says what built a
program. `process` runs one, `failures` says why it failed, and `lock` keeps other jobs away meanwhile. `cache` keeps
small records between jobs. `workers` spreads vkwatch's own work over the cores.
"""
