"""What each policy would do on a device, and what about the device will make llama.cpp slow."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ...data.model.devices import same_card
from ...data.model.hardware import Gpu
from ...data.model.runs import Build, Policy
from ...data.text import format_bytes
from . import policies as ggml
from .policies import CA, DEFAULT_BUFFER_SIZE, HV, POLICIES, Outcome, flag_names, landing, outcomes

_DEFAULT = POLICIES["default"]
_ROOM_FOR_WEIGHTS = 0.9  # the rest goes to the KV cache, compute buffers and the desktop


@dataclass(frozen=True, kw_only=True)
class Question:
    """What to assume. No build means the newest known, and earlier ones are mentioned where they differ."""

    policies: Mapping[str, Policy] = field(default_factory=lambda: POLICIES)
    buffer_size: int = DEFAULT_BUFFER_SIZE
    build: Build | None = None
    model_bytes: int | None = None
    variables: Mapping[str, str] = field(default_factory=dict)  # as a Fingerprint records them


class Finding(NamedTuple):
    code: str
    severity: Literal["warning", "note"]
    text: str
    fix: str

    @property
    def sentence(self) -> str:
        return f"{self.text} {self.fix}"


class Band(NamedTuple):
    """The buffer sizes, above `start` and up to `end`, that a policy treats alike."""

    start: int
    end: int
    outcomes: list[Outcome]


class Diagnosis(NamedTuple):
    gpu: Gpu
    outcomes: dict[str, list[Outcome]]  # by policy, for the buffer size asked about; the newest era is last
    bands: dict[str, list[Band]]  # by policy; a larger buffer fits nowhere
    findings: list[Finding]  # warnings first


def diagnose(gpus: Sequence[Gpu], question: Question | None = None) -> list[Diagnosis]:
    """One for each of a machine's devices."""
    asked = question or Question()
    checks = (
        _software, _unknown_kind, _small_bar, _two_drivers, _too_little_heap, _oversized_buffer, _uncached_reads,
        _shell_variables, _idle_switches, _split_uma,
    )  # fmt: skip
    return [
        Diagnosis(
            gpu,
            {name: outcomes(gpu, policy, asked.buffer_size, asked.build) for name, policy in asked.policies.items()},
            {name: _bands(gpu, policy, asked.build) for name, policy in asked.policies.items()},
            sorted((f for check in checks for f in check(gpu, gpus, asked)), key=lambda f: f.severity == "note"),
        )
        for gpu in gpus
    ]


def _bands(gpu: Gpu, policy: Policy, build: Build | None) -> list[Band]:
    limit = policy.variables.get(ggml.MAX_BUFFER_SIZE)
    bands: list[Band] = []
    for end in sorted({heap.size for heap in gpu.heaps} | ({int(limit)} if limit else set())):
        found = outcomes(gpu, policy, end, build)
        if bands and _places(bands[-1].outcomes) == _places(found):
            bands[-1] = bands[-1]._replace(end=end)
        elif any(outcome.landing for outcome in found):
            bands.append(Band(bands[-1].end if bands else 0, end, found))
    return bands


def _places(found: Sequence[Outcome]) -> list[tuple[int | None, str | None]]:
    return [(outcome.landing and outcome.landing.memory_type, outcome.builds) for outcome in found]


def _software(gpu: Gpu, gpus: Sequence[Gpu], _: Question) -> Iterator[Finding]:
    if gpu.kind == "cpu":
        alone = all(other.kind == "cpu" for other in gpus)
        yield Finding(
            "software_device", "warning",
            "This is a software device: it runs on the CPU, and its speeds say nothing about a GPU.",
            "No hardware device was found: install the GPU's Vulkan driver, and in a container pass the GPU through."
            if alone else f"llama.cpp passes over it unless GGML_VK_VISIBLE_DEVICES names {gpu.index}.",
        )  # fmt: skip


def _unknown_kind(gpu: Gpu, _: Sequence[Gpu], __: Question) -> Iterator[Finding]:
    if gpu.kind == "other":
        yield Finding(
            "unknown_kind", "note",
            "The device's type is not given, so it is taken for a discrete GPU. An integrated one follows other rules.",
            "The whole output of vulkaninfo settles it.",
        )  # fmt: skip


def _small_bar(gpu: Gpu, _: Sequence[Gpu], asked: Question) -> Iterator[Finding]:
    if gpu.memory_class != "small_bar":
        return
    bar = max(gpu.heaps[memory.heap].size for memory in gpu.types if memory.has(ggml.DL | HV))
    found = outcomes(gpu, _DEFAULT, 1, asked.build)
    in_bar = [bool(outcome.landing and outcome.landing.granted & HV) for outcome in found]
    state = f"Resizable BAR is off: the CPU sees only a small BAR of {format_bytes(bar)}."
    firmware = "enable Resizable BAR and Above 4G Decoding in the firmware"
    if not any(in_bar):
        yield Finding("small_bar", "note", f"{state} This build's default policy stays out of it.", "Nothing to do.")
        return
    builds = asked.build.name if asked.build and all(in_bar) else "builds without ReBAR detection"
    if not all(in_bar):
        builds += f" (before {ggml.REBAR_DETECTION.since})"
    switch = f"set {ggml.DISABLE_HOST_VISIBLE_VIDMEM}=1 (policy device-local)"
    if ggml.support(POLICIES["device-local"], asked.build) == "no":
        switch = f"update to {ggml.DEVICE_LOCAL.since} or later and {switch}"
    yield Finding(
        "small_bar", "warning",
        f"{state} On {builds}, the default policy puts every buffer that fits into it. "
        "That made token generation 3.4 times slower on an RX 560, though some cards lose nothing.",
        f"To avoid it, {switch}, or {firmware}.",
    )  # fmt: skip


def _two_drivers(gpu: Gpu, gpus: Sequence[Gpu], _: Question) -> Iterator[Finding]:
    twins = [other for other in gpus if other is not gpu and same_card(gpu, other)]
    if twins:
        drivers = " and ".join(f"{g.driver or 'an unnamed driver'} (device {g.index})" for g in (gpu, *twins))
        yield Finding(
            "two_drivers", "warning",
            f"Two drivers are installed for this one GPU: {drivers}. Their speeds can differ several times over, "
            "and installing or updating one can change which is used.",
            "Choose one with GGML_VK_VISIBLE_DEVICES or VK_DRIVER_FILES, or remove the other. "
            "`vkwatch compare driver=NAME driver=NAME --measure` shows which is faster.",
        )  # fmt: skip


def _too_little_heap(gpu: Gpu, gpus: Sequence[Gpu], asked: Question) -> Iterator[Finding]:
    room, size = _room(gpu), asked.model_bytes
    if size is None or size <= room * _ROOM_FOR_WEIGHTS:
        return
    problem = "more than" if size > room else "which leaves too little for the KV cache and compute buffers in"
    together = sum(_room(other) for other in gpus if other.kind == "discrete")
    if gpu.kind == "integrated":
        more = "let the GPU have more memory (the firmware's frame buffer size, or the kernel's GTT limit)"
    elif size <= together * _ROOM_FOR_WEIGHTS and not any(_two_drivers(gpu, gpus, asked)):
        more = "split it over this machine's GPUs, as llama.cpp does by default"
    elif size > sum(heap.size for heap in gpu.heaps):
        more = "use a larger GPU"
    else:
        more = f"set {ggml.ALLOW_SYSMEM_FALLBACK}=1 to spill into host memory, which is far slower"
    yield Finding(
        "too_little_heap", "warning",
        f"Too little heap for the model: it takes {format_bytes(size)}, {problem} this device's {format_bytes(room)}.",
        f"Use a smaller quantisation, offload fewer layers (-ngl), or {more}.",
    )  # fmt: skip


def _room(gpu: Gpu) -> int:
    """On UMA a full heap spills into the next. A small BAR is a window on VRAM, and adds nothing."""
    if gpu.kind == "integrated":
        return sum(heap.size for heap in gpu.heaps)
    return max((heap.size for heap in gpu.heaps if heap.device_local), default=0)


def _oversized_buffer(gpu: Gpu, _: Sequence[Gpu], asked: Question) -> Iterator[Finding]:
    size = format_bytes(asked.buffer_size)
    fix = f"Use a smaller context or batch, or have tensors split over smaller buffers with {ggml.BLOCK_SIZE}."
    if homeless := [n for n, p in asked.policies.items() if not landing(gpu, p, asked.buffer_size, asked.build)]:
        text = f"No heap takes a buffer of {size} under {_listed(homeless)}: the allocation fails."
        yield Finding("buffer_fits_nowhere", "warning", text, fix)
    elif gpu.max_allocation and asked.buffer_size > gpu.max_allocation:
        text = f"A buffer of {size} is above the driver's limit for one allocation, {format_bytes(gpu.max_allocation)}."
        yield Finding("above_allocation_limit", "warning", text, fix)


def _uncached_reads(gpu: Gpu, _: Sequence[Gpu], asked: Question) -> Iterator[Finding]:
    if gpu.kind != "integrated":
        return
    places = []
    for policy in (_DEFAULT, POLICIES["prefer-host"]):
        if ggml.support(policy, asked.build) != "no":
            for outcome in outcomes(gpu, policy, asked.buffer_size, asked.build):
                if (found := outcome.landing) and found.granted & (HV | CA) == HV:
                    when = f", {outcome.builds}" if outcome.builds else ""
                    places.append(f"{policy.name} (type {found.memory_type}, {flag_names(found.granted)}{when})")
    if places:
        cached = next((index for index, memory in enumerate(gpu.types) if memory.has(HV | CA)), None)
        fix = "Keep tensors that are read back small, or on the CPU."
        if cached is not None:
            fix += (
                f" Type {cached} is cached, though no switch of ggml's selects it: "
                "`vkwatch compare policy=default policy=cached-first --bench transfer --measure` shows the difference."
            )
        yield Finding(
            "uncached_reads", "warning",
            f"Buffers land in uncached memory under {_listed(places)}. The CPU reads it very slowly: 0.2 GB/s "
            "against 23 or more from cached memory on a Radeon 880M. Builds of late 2026 read it through a staging "
            "buffer; earlier ones read it directly.",
            f"Use a recent build. {fix}",
        )  # fmt: skip


def _shell_variables(_: Gpu, __: Sequence[Gpu], asked: Question) -> Iterator[Finding]:
    for name, value in asked.variables.items():
        kind = ggml.VARIABLES[name].kind if name in ggml.VARIABLES else None
        if kind == "size" and not value.isdecimal():
            text = f"{name}={value} is set, and ggml reads only its leading digits, as bytes."
            yield Finding("size_with_suffix", "warning", text, "Write the whole number of bytes.")
        elif kind == "switch" and value.lower() in ggml.OFF_WORDS:
            text = f"{name}={value} turns the switch on: ggml checks only whether it is set."
            yield Finding("switch_set_to_off", "warning", text, "Unset it to turn it off.")
        elif kind:
            text = f"{name}={value} is set, so llama.cpp started from this shell does not use the default policy."
            yield Finding("variable_set", "note", text, "Unset it to get the default.")


def _idle_switches(gpu: Gpu, _: Sequence[Gpu], asked: Question) -> Iterator[Finding]:
    usual = _bands(gpu, _DEFAULT, asked.build)
    switches = {ggml.PREFER_HOST_MEMORY, ggml.DISABLE_HOST_VISIBLE_VIDMEM, ggml.ALLOW_SYSMEM_FALLBACK}
    idle: dict[str, list[str]] = defaultdict(list)
    for name, policy in asked.policies.items():
        if ggml.transfer_only(policy):
            continue
        if reason := ggml.why_unsupported(policy, asked.build):
            yield Finding("ignored_by_build", "warning", reason, "Update llama.cpp to use it.")
            continue
        for switch in sorted(switches & set(policy.variables)):
            alone = _bands(gpu, Policy(name, {switch: "1"}), asked.build)
            same = [(b.end, _places(b.outcomes)) for b in alone] == [(b.end, _places(b.outcomes)) for b in usual]
            if why := same and _why_idle(gpu, switch):
                idle[why].append(f"{switch} (policy {name})")
    for why, names in idle.items():
        text = f"Setting {_listed(names, 'or')} does nothing on this device: {why}."
        yield Finding("idle_switch", "warning", text, "Leave it unset.")


def _why_idle(gpu: Gpu, switch: str) -> str | None:
    """For a switch that moves no buffer while there is room."""
    if gpu.kind == "integrated" and switch != ggml.PREFER_HOST_MEMORY:
        return "ggml ignores it on UMA"
    if switch == ggml.ALLOW_SYSMEM_FALLBACK:
        spill = any(memory.has(HV | ggml.HC) and not memory.has(ggml.DL) for memory in gpu.types)
        return None if spill else "it has no other memory to fall back to"
    return "the default policy already picks the same memory"


def _split_uma(gpu: Gpu, _: Sequence[Gpu], asked: Question) -> Iterator[Finding]:
    usual, host = (landing(gpu, POLICIES[n], asked.buffer_size, asked.build) for n in ("default", "prefer-host"))
    if gpu.kind == "integrated" and usual and host and usual.heap != host.heap:
        yield Finding(
            "split_uma", "note",
            f"The default policy uses heap {usual.heap} ({format_bytes(gpu.heaps[usual.heap].size)}) and prefer-host "
            f"heap {host.heap} ({format_bytes(gpu.heaps[host.heap].size)}). On a Vega 8, host memory nearly doubled "
            "pp1024 and cost 10% of token generation.",
            "`vkwatch compare policy=default policy=prefer-host --measure` shows which suits this device.",
        )  # fmt: skip


def _listed(names: Sequence[str], word: str = "and") -> str:
    return f" {word} ".join(filter(None, (", ".join(names[:-1]), names[-1])))
