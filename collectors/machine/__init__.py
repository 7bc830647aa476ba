"""The machine that measures.

`system` is the one module that knows the operating system. `fingerprint` describes and names the machine, `devices`
chooses among its GPUs, and `toolchain` says what built a program. `process` runs a program, `failures` says why it
failed, and `lock` keeps other jobs away meanwhile. `cache` keeps small records between jobs.
"""
