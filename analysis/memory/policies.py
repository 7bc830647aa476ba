"""Allocation policies as data: their variables, the builds that honour them, and ggml's memory order in each era."""

from collections.abc import Iterable, Mapping
from datetime import date, timedelta
from typing import Literal, NamedTuple

from ...data.errors import VkwatchError
from ...data.model.hardware import Gpu, MemoryFlag
from ...data.model.record import Record
from ...data.model.runs import Build, Policy

Support = Literal["yes", "no", "unknown"]
Order = tuple[MemoryFlag, ...]

DL, HV, HC, CA = MemoryFlag.DEVICE_LOCAL, MemoryFlag.HOST_VISIBLE, MemoryFlag.HOST_COHERENT, MemoryFlag.HOST_CACHED
FLAG_NAMES = {
    DL: "DL", HV: "HV", HC: "HC", CA: "CA", MemoryFlag.LAZILY_ALLOCATED: "LAZY", MemoryFlag.PROTECTED: "PROTECTED",
    MemoryFlag.DEVICE_COHERENT: "DC", MemoryFlag.DEVICE_UNCACHED: "DU",
}  # fmt: skip
STAGING_ORDER: Order = (HV | HC | CA, HV | HC)
DEFAULT_BUFFER_SIZE = 64 * 2**20

_LEAST_NUMBER = 1000  # long before Vulkan, so a lower one counts the commits of a squashed copy and tells no age


class Milestone(Record, frozen=True):
    """A change to ggml. Between `lacking` and `having`, in builds or in days, nobody has checked."""

    what: str
    pull_request: int
    lacking: int  # the newest build known to be without it
    having: int  # the oldest build known to have it
    earliest: date
    latest: date | None = None  # where the day is not known

    def reached_by(self, build: Build | None) -> Support:
        """No build means the newest known."""
        if build is None:
            return "yes"
        if build.number is not None and _LEAST_NUMBER <= build.number <= self.lacking:
            return "no"
        if build.number is not None and build.number >= self.having:
            return "yes"
        if build.committed_at:
            day, zones = build.committed_at.date(), timedelta(days=1)
            if day < self.earliest - zones:
                return "no"
            if day > (self.latest or self.earliest) + zones:
                return "yes"
        return "unknown"

    @property
    def since(self) -> str:
        exact = self.having == self.lacking + 1
        return f"b{self.having}" if exact else f"a build between b{self.lacking} and b{self.having}"


BAR_FIRST = Milestone("host-visible VRAM preferred", 9251, 3830, 3831, date(2024, 9, 28))
PREFER_HOST = Milestone("the prefer-host switch", 11592, 4677, 4678, date(2025, 2, 10))
DEVICE_LOCAL = Milestone("the device-local switch", 15109, 6112, 6113, date(2025, 8, 7))
SYSMEM_FALLBACK = Milestone("the sysmem-fallback switch", 15649, 6328, 6329, date(2025, 8, 31))
UMA_MAPPED = Milestone("host-visible memory preferred on UMA", 22930, 9667, 9668, date(2026, 6, 16))
REBAR_DETECTION = Milestone("ReBAR detection", 31658, 12170, 12171, date(2026, 8, 22), date(2026, 11, 23))
# Oldest first. An era is the time between two of these.
MILESTONES = (BAR_FIRST, PREFER_HOST, DEVICE_LOCAL, SYSMEM_FALLBACK, UMA_MAPPED, REBAR_DETECTION)
_RECENT_ERAS = range(MILESTONES.index(SYSMEM_FALLBACK) + 1, len(MILESTONES) + 1)

PREFER_HOST_MEMORY = "GGML_VK_PREFER_HOST_MEMORY"
DISABLE_HOST_VISIBLE_VIDMEM = "GGML_VK_DISABLE_HOST_VISIBLE_VIDMEM"
ALLOW_SYSMEM_FALLBACK = "GGML_VK_ALLOW_SYSMEM_FALLBACK"
BLOCK_SIZE = "GGML_VK_SUBALLOCATION_BLOCK_SIZE"
MAX_ALLOCATION_SIZE = "GGML_VK_FORCE_MAX_ALLOCATION_SIZE"
MAX_BUFFER_SIZE = "GGML_VK_FORCE_MAX_BUFFER_SIZE"
# An order that ggml does not have. As a variable it travels with the Policy, into bundles and child processes.
MEMORY_ORDER = "VKWATCH_MEMORY_ORDER"
OFF_WORDS = ("0", "", "false", "off", "no")  # what people set a switch to in the belief that it is then off


class Variable(NamedTuple):
    kind: Literal["switch", "size"]  # a switch is on whenever it is set, even to 0; a size is bare bytes
    introduced: Milestone


VARIABLES = {
    PREFER_HOST_MEMORY: Variable("switch", PREFER_HOST),
    DISABLE_HOST_VISIBLE_VIDMEM: Variable("switch", DEVICE_LOCAL),
    ALLOW_SYSMEM_FALLBACK: Variable("switch", SYSMEM_FALLBACK),
    MAX_ALLOCATION_SIZE: Variable("size", Milestone("a maximum allocation size", 5835, 2345, 2346, date(2024, 3, 5))),
    BLOCK_SIZE: Variable("size", Milestone("a suballocation block size", 11551, 4646, 4647, date(2025, 2, 6))),
    MAX_BUFFER_SIZE: Variable("size", Milestone("a maximum buffer size", 16354, 6486, 6735, date(2025, 10, 3))),
    "GGML_VK_DISABLE_ASYNC": Variable("switch", Milestone("async off", 17369, 7034, 7189, date(2025, 11, 21))),
    "GGML_VK_ENABLE_MEMORY_PRIORITY": Variable(
        "switch", Milestone("memory priority", 17624, 7189, 7423, date(2025, 12, 5))
    ),
    "GGML_VK_ASYNC_USE_TRANSFER_QUEUE": Variable(
        "switch", Milestone("the transfer queue", 19976, 7938, 8224, date(2026, 3, 1))
    ),
}

POLICIES = {
    policy.name: policy
    for policy in (
        Policy("default"),
        Policy("device-local", {DISABLE_HOST_VISIBLE_VIDMEM: "1"}),
        Policy("prefer-host", {PREFER_HOST_MEMORY: "1"}),
        Policy("sysmem-fallback", {ALLOW_SYSMEM_FALLBACK: "1"}),
    )
}
# Orders that were proposed for ggml, which only the `transfer` benchmark can try.
PROPOSALS = {"cached-first": Policy("cached-first", {MEMORY_ORDER: "HV+HC+CA > DL+HV+HC > DL > HV+HC"})}


class Rule(NamedTuple):
    """An order, and when ggml uses it. A condition left at None always holds."""

    order: Order
    since: Milestone | None = None
    switch: str | None = None
    uma: bool | None = None
    rebar: bool | None = None


# The first rule that holds wins. Sysmem fallback adds HV+HC to the end of the discrete ones.
RULES = (
    Rule((HV | HC, DL), PREFER_HOST, switch=PREFER_HOST_MEMORY),
    Rule((DL | HV | HC, DL, HV | HC), UMA_MAPPED, uma=True),
    Rule((DL, HV | HC), uma=True),
    Rule((DL,), DEVICE_LOCAL, switch=DISABLE_HOST_VISIBLE_VIDMEM, uma=False),
    Rule((DL,), REBAR_DETECTION, uma=False, rebar=False),
    Rule((DL | HV | HC, DL), BAR_FIRST, uma=False),
    Rule((DL,), uma=False),
)


class Landing(Record, frozen=True):
    """Where a buffer goes, if the heap has room at the time."""

    memory_type: int
    heap: int
    asked: int  # the flags of the order's entry that matched
    granted: int


class Outcome(Record, frozen=True):
    landing: Landing | None  # None where no type takes the buffer
    builds: str | None  # which builds it holds for, where the build's era leaves more than one outcome


def all_policies(custom: Mapping[str, Policy] | None = None) -> dict[str, Policy]:
    """ggml's policies, then the user's. `custom` is what `jobs.policies.custom_policies` reads from vkwatch.toml."""
    return POLICIES | dict(custom or {})


def find_policy(name: str, custom: Mapping[str, Policy] | None = None) -> Policy:
    known = POLICIES | PROPOSALS | dict(custom or {})
    if policy := known.get(name) or known.get(name.strip().lower().replace("_", "-")):
        return policy
    raise VkwatchError(
        f"No policy is called {name}. Choose from {', '.join(known)}, or add [policies.NAME] to vkwatch.toml."
    )


def transfer_only(policy: Policy) -> bool:
    """Whether the policy is an order that no build of ggml has."""
    return MEMORY_ORDER in policy.variables


def support(policy: Policy, build: Build | None) -> Support:
    """Whether a build reads all of the policy's ggml variables. One that does not ignores them silently."""
    if transfer_only(policy):
        return "no"
    answers = {VARIABLES[name].introduced.reached_by(build) for name in policy.variables if name in VARIABLES}
    return "no" if "no" in answers else "unknown" if "unknown" in answers else "yes"


def introduced(policy: Policy) -> Milestone | None:
    """The change that brought the newest of the policy's variables."""
    milestones = (VARIABLES[name].introduced for name in policy.variables if name in VARIABLES)
    return max(milestones, key=lambda milestone: milestone.lacking, default=None)


def why_unsupported(policy: Policy, build: Build | None) -> str | None:
    """A sentence for the user, where the build is known to ignore the policy."""
    if transfer_only(policy):
        return f"Policy {policy.name} is a memory order that ggml does not have; only `--bench transfer` can try it."
    milestone = introduced(policy)
    if build is None or milestone is None or support(policy, build) != "no":
        return None
    return f"{build.name} ignores policy {policy.name}, which llama.cpp honours from {milestone.since}."


def eras(build: Build | None) -> range:
    """The eras that a build may belong to, each as the number of MILESTONES reached."""
    answers = [milestone.reached_by(build) for milestone in MILESTONES]
    oldest = max((count for count, answer in enumerate(answers, 1) if answer == "yes"), default=0)
    newest = next((count for count, answer in enumerate(answers) if answer == "no"), len(answers))
    return range(min(oldest, newest), max(oldest, newest) + 1)


def has_rebar(gpu: Gpu) -> bool:
    """ggml's own test: a mappable type shares the heap of the first device-local one."""
    vram = next((memory.heap for memory in gpu.types if memory.has(DL)), None)
    return any(memory.heap == vram and memory.has(DL | HV | HC) for memory in gpu.types)


def first_match(gpu: Gpu, order: Order, size: int) -> Landing | None:
    """ggml's choice: the lowest type that has at least the flags, on a heap whose whole size holds the buffer."""
    for asked in order:
        for index, memory in enumerate(gpu.types):
            if memory.has(asked) and _takes_buffers(gpu, index) and gpu.heaps[memory.heap].size >= size:
                return Landing(index, memory.heap, int(asked), memory.flags)
    return None


def landing(gpu: Gpu, policy: Policy, size: int = DEFAULT_BUFFER_SIZE, build: Build | None = None) -> Landing | None:
    """Where a buffer of `size` bytes goes: the last of its `outcomes`."""
    return outcomes(gpu, policy, size, build)[-1].landing


def outcomes(gpu: Gpu, policy: Policy, size: int, build: Build | None = None) -> list[Outcome]:
    """Every place that a buffer may go, oldest era first. There is one, unless the build's era is unknown.

    With no build, it is any since the last of ggml's policies arrived.
    """
    limit = policy.variables.get(MAX_BUFFER_SIZE, "")
    if limit.isdecimal() and size > int(limit) and VARIABLES[MAX_BUFFER_SIZE].introduced.reached_by(build) != "no":
        return [Outcome(None, None)]
    starts: list[tuple[int, Landing | None]] = []
    for era in eras(build) if build else _RECENT_ERAS:
        found = first_match(gpu, _order(gpu, policy, era), size)
        if starts and _memory_type(found) == _memory_type(starts[-1][1]):
            starts[-1] = starts[-1][0], found
        else:
            starts.append((era, found))
    cuts = [None, *(MILESTONES[era - 1] for era, _ in starts[1:]), None]
    return [Outcome(found, _between(*cuts[index : index + 2])) for index, (_, found) in enumerate(starts)]


def distinct_policies(gpu: Gpu, policies: Iterable[Policy], build: Build | None = None) -> list[Policy]:
    """The policies worth measuring on a device: those that the build reads, less any that acts like an earlier one."""
    kept: dict[object, Policy] = {}
    for policy in policies:
        if transfer_only(policy) or support(policy, build) != "no":
            kept.setdefault(effect(gpu, policy, build), policy)
    return list(kept.values())


def effect(gpu: Gpu, policy: Policy, build: Build | None = None) -> object:
    """Equal for two policies exactly when they act alike on a device, as long as its memory does not run out."""
    vram = max((heap.size for heap in gpu.heaps if heap.device_local), default=0)
    sizes = sorted({1, *(heap.size + 1 for heap in gpu.heaps if heap.size < vram)})
    places = tuple(_place(gpu, _order(gpu, policy, era), size) for era in eras(build) for size in sizes)
    modelled = (PREFER_HOST_MEMORY, DISABLE_HOST_VISIBLE_VIDMEM, ALLOW_SYSMEM_FALLBACK, MEMORY_ORDER)
    return places, frozenset(item for item in policy.variables.items() if item[0] not in modelled)


def flag_names(flags: int) -> str:
    return "+".join(name for flag, name in FLAG_NAMES.items() if flags & flag) or "none"


def order_text(order: Order) -> str:
    return " > ".join(map(flag_names, order))


def parse_order(text: str) -> Order:
    """`HV+HC+CA > DL`, or the same with Vulkan's names for the flags."""
    known = {name: flag for flag, short in FLAG_NAMES.items() for name in (short, flag.name)}
    order = []
    for entry in text.replace(",", ">").split(">"):
        flags = MemoryFlag(0)
        for word in entry.replace("|", "+").split("+"):
            name = word.strip().upper().replace("-", "_").replace(" ", "_")
            name = name.removeprefix("VK_").removeprefix("MEMORY_PROPERTY_").removesuffix("_BIT")
            if (flag := known.get(name) or known.get(f"HOST_{name}")) is None:
                raise VkwatchError(f"{word.strip()!r} is not a memory flag. Write an order such as HV+HC+CA > DL.")
            flags |= flag
        order.append(flags)
    return tuple(order)


def _order(gpu: Gpu, policy: Policy, era: int) -> Order:
    if transfer_only(policy):
        return parse_order(policy.variables[MEMORY_ORDER])
    reached = MILESTONES[:era]
    rule = next(
        rule
        for rule in RULES
        if rule.since in (None, *reached)
        and rule.switch in (None, *policy.variables)
        and rule.uma in (None, gpu.kind == "integrated")
        and rule.rebar in (None, has_rebar(gpu))
    )
    spills = rule.uma is False and ALLOW_SYSMEM_FALLBACK in policy.variables and SYSMEM_FALLBACK in reached
    return (*rule.order, HV | HC) if spills else rule.order


def _takes_buffers(gpu: Gpu, index: int) -> bool:
    if gpu.buffer_types is not None:
        return bool(gpu.buffer_types >> index & 1)
    return not gpu.types[index].flags & (MemoryFlag.LAZILY_ALLOCATED | MemoryFlag.PROTECTED)


def _memory_type(found: Landing | None) -> int | None:
    return None if found is None else found.memory_type


def _place(gpu: Gpu, order: Order, size: int) -> int | None:
    return _memory_type(first_match(gpu, order, size))


def _between(start: Milestone | None, end: Milestone | None) -> str | None:
    parts = [f"{word} {milestone.since}" for word, milestone in (("from", start), ("before", end)) if milestone]
    return ", ".join(parts) or None
