"""The default suite: what is measured on a device when the user names no model."""

from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from ...collectors.benchmarks.llama_bench.flags import names_tests
from ...collectors.benchmarks.workload import Workload
from ...collectors.models.files import RANDOM, SLICE
from ...data.model.hardware import Gpu
from ...data.model.profiles import PROFILE
from ...data.text import format_bytes

SLICES = ("llama-8b", "qwen3-30b-a3b", "gpt-oss-20b", "llama-7b")
SMALL_MODEL = f"{RANDOM}small"

_HEADROOM = 768 * 2**20  # for the KV cache, the compute buffers and a desktop
_SOFTWARE_TESTS = ("pp16", "tg2")  # a software device takes seconds for a graph


def default_suite(workload: Workload, gpus: Sequence[Gpu], say: Callable[[str], None]) -> list[Workload]:
    """The workloads that stand for this one on these GPUs, speeds first. One that names its model is just itself."""
    plain = replace(workload, with_profiles=False)
    is_software = all(gpu.kind == "cpu" for gpu in gpus)
    if is_software and workload.bench == PROFILE:
        tests = workload.tests if names_tests(workload) else _SOFTWARE_TESTS
        return [replace(plain, model=workload.model or f"{SLICE}tiny", tests=tests)]
    if is_software or workload.model or workload.bench not in ("llama-bench", PROFILE):
        return [plain]
    slices = [replace(plain, model=model) for model in _fitting_slices(gpus, workload.quick, say)]
    profiles = [replace(one, bench=PROFILE) for one in slices] if workload.with_profiles else []
    # A slice is too large for a small BAR. This model fits into one, and so shows what that does to generation.
    needs_small = not slices or (workload.bench != PROFILE and any(gpu.memory_class == "small_bar" for gpu in gpus))
    return [*slices, *([replace(plain, model=SMALL_MODEL)] if needs_small else []), *profiles]


def _fitting_slices(gpus: Sequence[Gpu], quick: bool, say: Callable[[str], None]) -> Iterator[str]:
    from ...collectors.models.slices.files import slice_facts  # gguf and NumPy are slow to import

    smallest = min(gpus, key=lambda gpu: gpu.room_bytes)
    for name in SLICES[:1] if quick else SLICES:
        size = slice_facts(name).size_bytes or 0
        if size + _HEADROOM <= smallest.room_bytes:
            yield SLICE + name
        else:
            say(
                f"Leaving out {SLICE}{name}: with its buffers, {format_bytes(size)} does not fit in the "
                f"{format_bytes(smallest.room_bytes)} of {smallest.name}."
            )
