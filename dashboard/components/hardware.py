"""A stored fingerprint, and what doctor says of it."""

from shlex import quote

from markupsafe import Markup

from ...analysis.memory.doctor import Diagnosis, diagnose
from ...analysis.memory.findings import Question
from ...analysis.memory.placement import DEFAULT_BUFFER_SIZE
from ...analysis.memory.text import LEGEND, PLACEMENT_HEADER, placement_rows
from ...data.model.hardware import Fingerprint, Gpu
from ...data.text import counted, format_bytes
from . import names
from .markup import empty_state, muted, policy_chip, table
from .snapshot import Snapshot


def newest_fingerprint(snapshot: Snapshot, machine: str) -> Fingerprint | None:
    periods = snapshot.machines[machine].periods if machine in snapshot.machines else []
    return next(filter(None, (snapshot.environments[period.environment].fingerprint for period in periods[::-1])), None)


def diagnoses(snapshot: Snapshot, machine: str) -> list[Diagnosis]:
    fingerprint = newest_fingerprint(snapshot, machine)
    gpus = [gpu for gpu in fingerprint.gpus if gpu.types] if fingerprint else []
    return diagnose(gpus, Question(variables=fingerprint.variables)) if fingerprint else []


def fingerprint_facts(fingerprint: Fingerprint) -> dict[str, str]:
    cpu = f"{fingerprint.cpu}, {counted(fingerprint.cores, 'core')}"
    memory = format_bytes(fingerprint.memory_bytes)
    system = {"CPU": cpu, "memory": memory, "os": fingerprint.os, "kernel": fingerprint.kernel}
    if not fingerprint.cores:  # vulkaninfo tells only of the GPUs
        system = {}
    gpus = {f"GPU {gpu.index}": f"{gpu.name}: {gpu_summary(gpu)}" for gpu in fingerprint.gpus}
    return system | gpus | fingerprint.variables


def gpu_summary(gpu: Gpu) -> str:
    driver = " ".join(filter(None, (gpu.driver, gpu.driver_version)))
    return ", ".join(filter(None, (names.MEMORY_CLASSES[gpu.memory_class], driver)))


def unknown_memory(machine: str) -> Markup:
    return empty_state(
        "This GPU's heaps and memory types are not recorded",
        "They decide where each policy lands, and imported results seldom list them. On that machine, run either:",
        f"vkwatch run --bench transfer --machine {quote(machine)}",
        f"vulkaninfo > vulkaninfo.txt && vkwatch import vulkaninfo.txt --machine {quote(machine)}",
    )


def placement_table(snapshot: Snapshot, diagnosis: Diagnosis) -> Markup:
    """Where each policy puts a buffer."""
    placed = placement_rows(diagnosis, DEFAULT_BUFFER_SIZE)
    rows = [(policy_chip(str(policy), snapshot.palette), *rest) for policy, *rest in placed]
    return table(PLACEMENT_HEADER, rows) + muted(LEGEND.format(size=format_bytes(DEFAULT_BUFFER_SIZE)))
