"""Where ggml puts a buffer: the order of memory flags that it asks for, and the memory type that matches first."""

from itertools import groupby, pairwise
from typing import NamedTuple

from ...data.model.hardware import Gpu, MemoryFlag
from ...data.model.record import Record
from ...data.model.runs import Build, Policy
from . import eras, switches
from .flags import DL, HC, HV, Order, parse_order

DEFAULT_BUFFER_SIZE = 64 * 2**20


class Rule(NamedTuple):
    """An order, and when ggml uses it. A condition left at None always holds."""

    order: Order
    since: eras.Milestone | None = None
    switch: str | None = None
    uma: bool | None = None
    rebar: bool | None = None


# The first rule that holds wins. Sysmem fallback adds HV+HC to the end of the discrete ones.
RULES = (
    Rule((HV | HC, DL), eras.PREFER_HOST, switch=switches.PREFER_HOST_MEMORY),
    Rule((DL | HV | HC, DL, HV | HC), eras.UMA_MAPPED, uma=True),
    Rule((DL, HV | HC), uma=True),
    Rule((DL,), eras.DEVICE_LOCAL, switch=switches.DISABLE_HOST_VISIBLE_VIDMEM, uma=False),
    Rule((DL,), eras.REBAR_DETECTION, uma=False, rebar=False),
    Rule((DL | HV | HC, DL), eras.BAR_FIRST, uma=False),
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


class SizeRange(NamedTuple):
    """The buffer sizes, above `start` and up to `end`, that a policy treats alike."""

    start: int
    end: int
    outcomes: list[Outcome]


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

    With no build, every era since the last of ggml's policies arrived is considered.
    """
    limit = policy.variables.get(switches.MAX_BUFFER_SIZE, "")
    reads_limit = switches.VARIABLES[switches.MAX_BUFFER_SIZE].reached_by(build) != "no"
    if reads_limit and limit.isdecimal() and size > int(limit):
        return [Outcome(None, None)]
    possible = eras.possible_eras(build) if build else eras.RECENT_ERAS
    landings = {era: first_match(gpu, _order(gpu, policy, era), size) for era in possible}
    spans = [list(alike) for _, alike in groupby(possible, lambda era: _memory_type(landings[era]))]
    bounds = pairwise([None, *(eras.MILESTONES[span[0] - 1] for span in spans[1:]), None])
    return [Outcome(landings[span[-1]], _between(*ends)) for span, ends in zip(spans, bounds, strict=True)]


def size_ranges(gpu: Gpu, policy: Policy, build: Build | None) -> list[SizeRange]:
    """Where buffers of every size go, smallest first. A buffer above the last range fits nowhere."""
    limit = policy.variables.get(switches.MAX_BUFFER_SIZE)
    ranges: list[SizeRange] = []
    for end in sorted({heap.size for heap in gpu.heaps} | ({int(limit)} if limit else set())):
        found = outcomes(gpu, policy, end, build)
        if ranges and memory_types(ranges[-1].outcomes) == memory_types(found):
            ranges[-1] = ranges[-1]._replace(end=end)
        elif any(outcome.landing for outcome in found):
            ranges.append(SizeRange(ranges[-1].end if ranges else 0, end, found))
    return ranges


def memory_types(found: list[Outcome]) -> list[tuple[int | None, str | None]]:
    """Each outcome's memory type and builds. Which entry of the order matched makes no difference to speed."""
    return [(_memory_type(outcome.landing), outcome.builds) for outcome in found]


def effect(gpu: Gpu, policy: Policy, build: Build | None = None) -> object:
    """Equal for two policies exactly when they act alike on a device, as long as its memory does not run out."""
    vram = max((heap.size for heap in gpu.heaps if heap.device_local), default=0)
    sizes = sorted({1, *(heap.size + 1 for heap in gpu.heaps if heap.size < vram)})
    orders = [_order(gpu, policy, era) for era in eras.possible_eras(build)]
    places = tuple(_memory_type(first_match(gpu, order, size)) for order in orders for size in sizes)
    modelled = (*switches.PLACEMENT_SWITCHES, switches.MEMORY_ORDER)
    return places, frozenset((name, value) for name, value in policy.variables.items() if name not in modelled)


def _order(gpu: Gpu, policy: Policy, era: int) -> Order:
    if switches.transfer_only(policy):
        return parse_order(policy.variables[switches.MEMORY_ORDER])
    reached = eras.MILESTONES[:era]
    rule = next(
        rule
        for rule in RULES
        if rule.since in (None, *reached)
        and rule.switch in (None, *policy.variables)
        and rule.uma in (None, gpu.kind == "integrated")
        and rule.rebar in (None, _has_rebar(gpu))
    )
    may_spill = switches.ALLOW_SYSMEM_FALLBACK in policy.variables and eras.SYSMEM_FALLBACK in reached
    return (*rule.order, HV | HC) if may_spill and rule.uma is False else rule.order


def _has_rebar(gpu: Gpu) -> bool:
    """ggml's own test: a mappable type shares the heap of the first device-local one."""
    vram = next((memory.heap for memory in gpu.types if memory.has(DL)), None)
    return any(memory.heap == vram and memory.has(DL | HV | HC) for memory in gpu.types)


def _takes_buffers(gpu: Gpu, index: int) -> bool:
    if gpu.buffer_types is not None:
        return bool(gpu.buffer_types >> index & 1)
    return not gpu.types[index].flags & (MemoryFlag.LAZILY_ALLOCATED | MemoryFlag.PROTECTED)


def _memory_type(found: Landing | None) -> int | None:
    return None if found is None else found.memory_type


def _between(start: eras.Milestone | None, end: eras.Milestone | None) -> str | None:
    parts = [f"{word} {milestone.since}" for word, milestone in (("from", start), ("before", end)) if milestone]
    return ", ".join(parts) or None
