"""`transfer`: bandwidth into and out of each memory type, straight on Vulkan."""

from collections.abc import Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from ...analysis.memory.flags import flag_names
from ...analysis.memory.placement import landing
from ...analysis.memory.policies import POLICIES
from ...data.model.hardware import Gpu, MemoryFlag
from ...data.model.runs import Subject
from ...data.model.series import Series
from ..gpu.protocol import Cell
from .copies import SIZES, Planned, gpu_of, narrow_transfers, outcome_of, run_child, sizes_of, tests_of
from .trial import Outcome, Trial, Unsupported
from .workload import Workload

MAPPED = ("host_write", "stream_write", "host_read")
LATENCIES = {"upload_latency": "upload", "download_latency": "download"}
TESTS = ("memcpy", *MAPPED, "upload", "download", *LATENCIES, "gpu_read", "gpu_write")

# A buffer in these needs a device feature that ggml does not turn on, or cannot be read at all.
_UNUSABLE = MemoryFlag.LAZILY_ALLOCATED | MemoryFlag.PROTECTED | MemoryFlag.DEVICE_COHERENT
_OWN = "policy"  # in a workload's `memory` setting: the type that the policy lands in


def measure(trial: Trial) -> Outcome:
    plan = _plan(trial)
    return outcome_of(plan, *run_child(trial, "memory", plan))


def subjects(trial: Trial) -> list[Subject]:
    return [planned.subject for planned in _plan(trial)]


def narrow(workload: Workload, series: Sequence[Series]) -> Workload:
    memories = sorted({one.settings.get("memory", _OWN) for one in series})
    return replace(narrow_transfers(workload, series), settings={"memory": ";".join(memories)})


def memory_labels(gpu: Gpu) -> dict[int, str]:
    """The types to measure, by index, with names that outlast a driver's renumbering.

    Drivers repeat a heap and its flags for kinds of image or address range. It is the same memory, measured once.
    """
    firsts = {}
    for index, memory in enumerate(gpu.types):
        if not memory.flags & _UNUSABLE and (gpu.buffer_types is None or gpu.buffer_types >> index & 1):
            firsts.setdefault(memory, index)
    flags = [memory.flags for memory in firsts]
    return {
        index: (flag_names(memory.flags) if memory.flags else "no flags")
        + (f", heap {memory.heap}" if flags.count(memory.flags) > 1 else "")
        for memory, index in firsts.items()
    }


def _plan(trial: Trial) -> list[Planned]:
    tests = tests_of(trial.workload, TESTS)
    plan = [planned for size in sizes_of(trial.workload) for planned in _at_size(trial, tests, size)]
    if not plan:
        name, what = gpu_of(trial).name, ", ".join(tests)
        raise Unsupported(f"Under policy {trial.policy.name}, {name} has no memory for {what} at these sizes.")
    return plan


def _at_size(trial: Trial, tests: Sequence[str], size: int) -> Iterator[Planned]:
    gpu, wanted = gpu_of(trial), trial.workload.settings.get("memory")
    about = partial(Subject, benchmark="transfer", device=gpu.device, backend="Vulkan", size_bytes=size)
    if "memcpy" in tests:
        yield Planned(about(test="memcpy", unit="GB/s"), Cell("memcpy", size), {})
    own = landing(gpu, trial.policy, size, trial.binaries.build)
    landings = {name: landing(gpu, policy, size, trial.binaries.build) for name, policy in POLICIES.items()}
    for index, label in memory_labels(gpu).items():
        memory = gpu.types[index]
        # The policy's own type has no setting, so that its series pair up with another policy's.
        is_own = own is not None and own.memory_type == index
        if wanted:
            chosen = (_OWN if is_own else label) in wanted.split(";")
        else:
            chosen = is_own or trial.policy.name == "default"
        if not chosen or size > min(gpu.heaps[memory.heap].size, gpu.max_allocation or size):
            continue
        extra = {
            "memory": label,
            "memory_type": index,
            "heap": memory.heap,
            "flags_asked": flag_names(own.asked if own and is_own else memory.flags),
            "flags_granted": flag_names(memory.flags),
            "policies": [name for name, found in landings.items() if found and found.memory_type == index],
        }
        for test in tests:
            unmapped = test in MAPPED and not memory.has(MemoryFlag.HOST_VISIBLE)
            if test != "memcpy" and not unmapped and (test not in LATENCIES or size == SIZES[0]):
                unit, better = ("us", "lower") if test in LATENCIES else ("GB/s", "higher")
                subject = about(test=test, unit=unit, better=better, settings={} if is_own else {"memory": label})
                yield Planned(subject, Cell(LATENCIES.get(test, test), size, index), extra)
