"""Diagnose a machine's devices: where each policy puts buffers, and what will make llama.cpp slow."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...data.model.devices import same_card
from ...data.model.hardware import Gpu
from ...data.model.runs import Policy
from ...data.text import format_bytes, listed
from . import eras, switches
from .findings import Finding, Question
from .flags import CA, DL, HC, HV, flag_names
from .placement import SizeRange, landing, memory_types, outcomes, size_ranges
from .policies import POLICIES, why_unsupported
from .thresholds import THRESHOLDS


class Diagnosis(NamedTuple):
    gpu: Gpu
    size_ranges: dict[str, list[SizeRange]]  # by policy
    findings: list[Finding]  # warnings first


def diagnose(gpus: Sequence[Gpu], question: Question | None = None) -> list[Diagnosis]:
    """One for each of a machine's devices."""
    asked, diagnoses = question or Question(), []
    for gpu in gpus:
        ranges = {name: size_ranges(gpu, policy, asked.build) for name, policy in asked.policies.items()}
        findings = [*_check_device(gpu, gpus, asked), *_shell_variables(asked), *_idle_switches(gpu, asked)]
        diagnoses.append(Diagnosis(gpu, ranges, sorted(findings, key=lambda finding: finding.severity == "note")))
    return diagnoses


def _check_device(gpu: Gpu, gpus: Sequence[Gpu], asked: Question) -> Iterator[Finding]:
    """`gpus` are all the devices of its machine."""
    if gpu.kind == "cpu":
        yield _software_device(gpu, gpus)
    if gpu.kind == "other":
        text = "The device's type is not given, so it is taken for a discrete GPU. Integrated ones follow other rules."
        yield Finding("unknown_kind", "note", text, "The whole output of vulkaninfo settles it.")
    if gpu.memory_class == "small_bar":
        yield _small_bar(gpu, asked)
    if twins := [other for other in gpus if other is not gpu and same_card(gpu, other)]:
        yield _two_drivers([gpu, *twins])
    if asked.model_bytes and asked.model_bytes > gpu.room_bytes * THRESHOLDS.room_for_weights:
        yield _too_little_heap(gpu, [gpu] if twins else gpus, asked.model_bytes)
    yield from _oversized_buffer(gpu, asked)
    if gpu.kind == "integrated":
        yield from _uncached_reads(gpu, asked)
        yield from _split_uma(gpu, asked)


def _software_device(gpu: Gpu, gpus: Sequence[Gpu]) -> Finding:
    text = "This is a software device: it runs on the CPU, and its speeds say nothing about a GPU."
    fix = f"llama.cpp passes over it unless GGML_VK_VISIBLE_DEVICES names {gpu.index}."
    if all(other.kind == "cpu" for other in gpus):
        fix = "No hardware device was found: install the GPU's Vulkan driver, and in a container pass the GPU through."
    return Finding("software_device", "warning", text, fix)


def _small_bar(gpu: Gpu, asked: Question) -> Finding:
    bar = max(gpu.heaps[memory.heap].size for memory in gpu.types if memory.has(DL | HV))
    found = outcomes(gpu, POLICIES["default"], 1, asked.build)
    in_bar = [bool(outcome.landing and outcome.landing.granted & HV) for outcome in found]
    state = f"Resizable BAR is off: the CPU sees only a small BAR of {format_bytes(bar)}."
    if not any(in_bar):
        return Finding("small_bar", "note", f"{state} This build's default policy stays out of it.", "Nothing to do.")
    builds = f"builds without ReBAR detection (before {eras.REBAR_DETECTION.since})"
    if asked.build and all(in_bar):
        builds = asked.build.name
    switch = f"set {switches.DISABLE_HOST_VISIBLE_VIDMEM}=1 (policy device-local)"
    if eras.DEVICE_LOCAL.reached_by(asked.build) == "no":
        switch = f"update to {eras.DEVICE_LOCAL.since} or later and {switch}"
    text = (
        f"{state} On {builds}, the default policy puts every buffer that fits into it. "
        "That made token generation 3.4 times slower on an RX 560, though some cards lose nothing."
    )
    fix = f"To avoid it, {switch}, or enable Resizable BAR and Above 4G Decoding in the firmware."
    return Finding("small_bar", "warning", text, fix)


def _two_drivers(twins: Sequence[Gpu]) -> Finding:
    drivers = listed([f"{gpu.driver or 'an unnamed driver'} (device {gpu.index})" for gpu in twins])
    text = (
        f"Two drivers are installed for this one GPU: {drivers}. Their speeds can differ several times over, "
        "and installing or updating one can change which is used."
    )
    fix = "Choose one with GGML_VK_VISIBLE_DEVICES or VK_DRIVER_FILES, or remove the other."
    trial = "`vkwatch compare driver=NAME driver=NAME --measure` shows which is faster."
    return Finding("two_drivers", "warning", text, f"{fix} {trial}")


def _too_little_heap(gpu: Gpu, cards: Sequence[Gpu], size: int) -> Finding:
    if gpu.kind == "integrated":
        more = "let the GPU have more memory (the firmware's frame buffer size, or the kernel's GTT limit)"
    elif size <= sum(card.room_bytes for card in cards if card.kind == "discrete") * THRESHOLDS.room_for_weights:
        more = "split it over this machine's GPUs, as llama.cpp does by default"
    elif size > sum(heap.size for heap in gpu.heaps):
        more = "use a larger GPU"
    else:
        more = f"set {switches.ALLOW_SYSMEM_FALLBACK}=1 to spill into host memory, which is far slower"
    problem = (
        "more than" if size > gpu.room_bytes else "which leaves too little for the KV cache and compute buffers in"
    )
    room = format_bytes(gpu.room_bytes)
    text = f"Too little heap for the model: it takes {format_bytes(size)}, {problem} this device's {room}."
    fix = f"Use a smaller quantisation, offload fewer layers (-ngl), or {more}."
    return Finding("too_little_heap", "warning", text, fix)


def _oversized_buffer(gpu: Gpu, asked: Question) -> Iterator[Finding]:
    size = format_bytes(asked.buffer_size)
    fix = f"Use a smaller context or batch, or have tensors split over smaller buffers with {switches.BLOCK_SIZE}."
    if failing := [n for n, p in asked.policies.items() if not landing(gpu, p, asked.buffer_size, asked.build)]:
        text = f"No heap takes a buffer of {size} under {listed(failing)}: the allocation fails."
        yield Finding("buffer_fits_nowhere", "warning", text, fix)
    elif gpu.max_allocation and asked.buffer_size > gpu.max_allocation:
        text = f"A buffer of {size} is above the driver's limit for one allocation, {format_bytes(gpu.max_allocation)}."
        yield Finding("above_allocation_limit", "warning", text, fix)


def _uncached_reads(gpu: Gpu, asked: Question) -> Iterator[Finding]:
    places = []
    for policy in (POLICIES["default"], POLICIES["prefer-host"]):
        if switches.support(policy, asked.build) != "no":
            for outcome in outcomes(gpu, policy, asked.buffer_size, asked.build):
                if (found := outcome.landing) and found.granted & (HV | CA) == HV:
                    when = f", {outcome.builds}" if outcome.builds else ""
                    places.append(f"{policy.name} (type {found.memory_type}, {flag_names(found.granted)}{when})")
    if not places:
        return
    text = (
        f"Buffers land in uncached memory under {listed(places)}. The CPU reads it very slowly: 0.2 GB/s "
        "against 23 or more from cached memory on a Radeon 880M. Builds of late 2026 read it through a staging "
        "buffer; earlier ones read it directly."
    )
    fix = "Use a recent build. Keep tensors that are read back small, or on the CPU."
    if cached := [index for index, memory in enumerate(gpu.types) if memory.has(HV | CA)]:
        trial = "vkwatch compare policy=default policy=cached-first --bench transfer --measure"
        fix += f" Type {cached[0]} is cached, though no switch of ggml's selects it: `{trial}` shows the difference."
    yield Finding("uncached_reads", "warning", text, fix)


def _shell_variables(asked: Question) -> Iterator[Finding]:
    for name, value in asked.variables.items():
        if switches.is_size(name) and not value.isdecimal():
            text = f"{name}={value} is set, and ggml reads only its leading digits, as bytes."
            yield Finding("size_with_suffix", "warning", text, "Write the whole number of bytes.")
        elif switches.is_mistaken_for_off(name, value):
            text = f"{name}={value} turns the switch on: ggml checks only whether it is set."
            yield Finding("switch_set_to_off", "warning", text, "Unset it to turn it off.")
        elif name in switches.VARIABLES:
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
    if usual and host and usual.heap != host.heap:
        heaps = [f"heap {found.heap} ({format_bytes(gpu.heaps[found.heap].size)})" for found in (usual, host)]
        evidence = "On a Vega 8, host memory nearly doubled pp1024 and cost 10% of token generation."
        text = f"The default policy uses {heaps[0]} and prefer-host {heaps[1]}. {evidence}"
        fix = "`vkwatch compare policy=default policy=prefer-host --measure` shows which suits this device."
        yield Finding("split_uma", "note", text, fix)
