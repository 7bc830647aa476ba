"""The machine as it is today, the name that its hardware gives it, and the facts that can change under the code."""

import math
import os
import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress

import msgspec
import psutil

from ...data.errors import VkwatchError
from ...data.model.devices import VENDORS, with_twins_apart
from ...data.model.hardware import Fingerprint, Gpu
from ...data.model.record import digest
from ...data.model.runs import Policy
from ...data.privacy import scrub
from ..backends import any_backend
from . import system
from .process import gpu_program, run_process

_PROBE_SECONDS = 30
_CPU_NOISE = re.compile(r"\((r|tm)\)|\b(amd|intel|cpu|processor|\d+-cores?|\d+th gen)\b|(@|\bw/|\bwith\b).*")

# These choose a device or a driver, which a series already names, so they are no facts of its environment.
_SELECTING = re.compile(any_backend(lambda backend: backend.selecting_variables))
_TUNING = re.compile(
    any_backend(lambda backend: backend.tuning_variables)
    + r"|GGML_(OP|SCHED)_\w+|GGML_BACKEND_PATH|OMP_(NUM_THREADS|PROC_BIND|WAIT_POLICY)"
)


def take_fingerprint(environment: Mapping[str, str] = os.environ) -> Fingerprint:
    """The machine as a process with these variables sees it. Where it has no GPUs, `list_gpus` raises the reason."""
    gpus: tuple[Gpu, ...] = ()
    with suppress(VkwatchError):
        gpus = list_gpus(environment)
    steering = sorted(name for name in environment if _SELECTING.fullmatch(name) or _TUNING.fullmatch(name))
    return Fingerprint(
        cpu=system.cpu_name(),
        cores=psutil.cpu_count(logical=False) or os.cpu_count() or 1,
        memory_bytes=psutil.virtual_memory().total,
        os=system.os_name(),
        kernel=system.kernel_version(),
        gpus=gpus,
        cards=system.pci_cards(),
        variables={name: scrub(environment[name]) for name in steering},
    )


def list_gpus(environment: Mapping[str, str] = os.environ) -> tuple[Gpu, ...]:
    """Every Vulkan device, and at least one. A child process asks, since a broken driver can crash or hang it."""
    probe = run_process(gpu_program("physical"), env=environment, timeout=_PROBE_SECONDS)
    if probe.timed_out:
        raise VkwatchError(f"No Vulkan device: a driver gave no answer in {_PROBE_SECONDS} s.")
    # Drivers and layers print too, and some crash only as they unload.
    if answer := re.search(r'^\[\{".*\}\]$', probe.stdout, re.MULTILINE):
        return with_twins_apart(msgspec.json.decode(answer[0], type=list[Gpu]))
    if probe.returncode == 1:
        raise VkwatchError(f"No Vulkan device: {probe.last_error_line}.")
    if probe.returncode:
        raise VkwatchError(
            f"No Vulkan device: a driver crashed while it was listed (exit status {probe.returncode}). "
            "Set VK_DRIVER_FILES to the manifest of one that works."
        )
    raise VkwatchError("No Vulkan device: the installed drivers offer none.")


def hardware_name(fingerprint: Fingerprint) -> str:
    """Such as "ryzen-7-7840u-amd-3fa2c1". Nothing goes into it that a reboot, a kernel or a driver changes."""
    cards = sorted(fingerprint.cards) or _vulkan_cards(fingerprint)
    # The kernel and an integrated GPU keep a varying share of the memory for themselves.
    memory = math.ceil(math.log2(fingerprint.memory_bytes))
    cpu = _CPU_NOISE.sub(" ", fingerprint.cpu.lower())
    vendors = sorted({VENDORS[card[:4]].lower() for card in cards if card[:4] in VENDORS})
    hardware = digest([fingerprint.cpu, fingerprint.cores, memory, cards])
    return "-".join([*re.findall(r"[a-z0-9]+", cpu)[:4], *vendors, hardware[:6]])


def environment_facts(fingerprint: Fingerprint, gpu: Gpu | None, policy: Policy) -> dict[str, str]:
    """What, of the system, can change the speed of this device. Variables that the policy sets are the policy's."""
    facts: dict[str, str | None] = {"os": fingerprint.os, "kernel": fingerprint.kernel}
    if gpu:
        # Drivers size heaps from the memory that was free at boot, so the last digits mean nothing.
        heaps = (f"{float(f'{h.size / 2**30:.2g}'):g} GiB {'device' if h.device_local else 'host'}" for h in gpu.heaps)
        facts |= {
            "driver": gpu.driver,
            "driver version": gpu.driver_version,
            "memory class": gpu.memory_class,
            "heaps": ", ".join(heaps),
        }
    for name, value in fingerprint.variables.items():
        if name not in policy.variables and not _SELECTING.fullmatch(name):
            facts[name] = value
    return {name: value for name, value in facts.items() if value is not None}


def _vulkan_cards(fingerprint: Fingerprint) -> list[str]:
    """Vendor and device id of each card, once however many drivers offer it."""
    by_driver = Counter((gpu.id[:9], gpu.driver) for gpu in fingerprint.gpus if gpu.id and gpu.kind != "cpu")
    cards: Counter[str] = Counter()
    for (card, _), count in by_driver.items():
        cards[card] = max(cards[card], count)
    return sorted(cards.elements())
