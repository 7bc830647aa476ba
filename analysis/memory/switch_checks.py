"""Switches that do not do what they seem to on a device, and one that is worth trying."""

from collections import defaultdict
from collections.abc import Iterator

from ...data.model.hardware import Gpu
from ...data.model.runs import Policy
from ...data.text import format_bytes, listed
from . import switches
from .findings import Finding, Question
from .flags import DL, HC, HV
from .placement import landing, memory_types, size_ranges
from .policies import POLICIES, why_unsupported


def check_switches(gpu: Gpu, asked: Question) -> list[Finding]:
    return [*_shell_variables(asked), *_idle_switches(gpu, asked), *_split_uma(gpu, asked)]


def _shell_variables(asked: Question) -> Iterator[Finding]:
    for name, value in asked.variables.items():
        kind = switches.VARIABLES[name].kind if name in switches.VARIABLES else None
        if kind == "size" and not value.isdecimal():
            text = f"{name}={value} is set, and ggml reads only its leading digits, as bytes."
            yield Finding("size_with_suffix", "warning", text, "Write the whole number of bytes.")
        elif kind == "switch" and value.lower() in switches.OFF_WORDS:
            text = f"{name}={value} turns the switch on: ggml checks only whether it is set."
            yield Finding("switch_set_to_off", "warning", text, "Unset it to turn it off.")
        elif kind:
            text = f"{name}={value} is set, so llama.cpp started from this shell does not use the default policy."
            yield Finding("variable_set", "note", text, "Unset it to get the default.")


def _idle_switches(gpu: Gpu, asked: Question) -> Iterator[Finding]:
    idle: dict[str, list[str]] = defaultdict(list)
    for name, policy in asked.policies.items():
        if switches.transfer_only(policy):
            continue
        if reason := why_unsupported(policy, asked.build):
            yield Finding("ignored_by_build", "warning", reason, "Update llama.cpp to use it.")
            continue
        for switch in switches.PLACEMENT_SWITCHES:
            if switch in policy.variables and (why := _why_idle(gpu, switch, asked)):
                idle[why].append(f"{switch} (policy {name})")
    for why, names in idle.items():
        text = f"Setting {listed(names, word='or')} does nothing on this device: {why}."
        yield Finding("idle_switch", "warning", text, "Leave it unset.")


def _why_idle(gpu: Gpu, switch: str, asked: Question) -> str | None:
    """Why a switch changes nothing, or None if it can change something."""
    switch_off, switch_on = (
        [(sizes.end, memory_types(sizes.outcomes)) for sizes in size_ranges(gpu, policy, asked.build)]
        for policy in (POLICIES["default"], Policy(variables={switch: "1"}))
    )
    if switch_on != switch_off:
        return None
    if gpu.kind == "integrated" and switch != switches.PREFER_HOST_MEMORY:
        return "ggml ignores it on UMA"
    if switch == switches.ALLOW_SYSMEM_FALLBACK:
        can_spill = any(memory.has(HV | HC) and not memory.has(DL) for memory in gpu.types)
        return None if can_spill else "it has no other memory to fall back to"
    return "the default policy already picks the same memory"


def _split_uma(gpu: Gpu, asked: Question) -> Iterator[Finding]:
    usual, host = (landing(gpu, POLICIES[name], asked.buffer_size, asked.build) for name in ("default", "prefer-host"))
    if gpu.kind == "integrated" and usual and host and usual.heap != host.heap:
        heaps = [f"heap {found.heap} ({format_bytes(gpu.heaps[found.heap].size)})" for found in (usual, host)]
        evidence = "On a Vega 8, host memory nearly doubled pp1024 and cost 10% of token generation."
        text = f"The default policy uses {heaps[0]} and prefer-host {heaps[1]}. {evidence}"
        fix = "`vkwatch compare policy=default policy=prefer-host --measure` shows which suits this device."
        yield Finding("split_uma", "note", text, fix)
