"""Measuring on this machine.

A point (`points`) is a workload, a build, a policy and a GPU. `measurer` runs one once, and `collect` runs many as a
job that can be resumed. `checks` holds a build to the right output, `machine` chooses the GPUs, and `policies` reads
the user's own policies.
"""
