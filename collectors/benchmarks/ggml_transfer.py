"""`ggml-transfer`: `ggml_backend_tensor_set` and `_get`, through the libraries of the build under test."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from ...data.model.hardware import Device
from ...data.model.runs import Subject
from ..backends.log import listed_devices
from ..gpu.protocol import NO_DEVICE, TOO_OLD, Cell
from ..machine.devices import capability_facts, identify
from ..machine.failures import make_failure
from ..machine.system import library_name
from .copies import Planned, gpu_of, narrow_transfers, outcome_of, run_child, sizes_of, tests_of
from .trial import Outcome, Trial, Unsupported

TESTS = ("tensor_set", "tensor_get")

narrow = narrow_transfers


def measure(trial: Trial) -> Outcome:
    backend, libraries = f"Vulkan{trial.gpus.index(gpu_of(trial))}", ggml_libraries(trial.binaries.libraries)
    readings, finished = run_child(trial, "ggml", _plan(trial, trial.device), libraries=libraries, backend=backend)
    if finished.returncode == TOO_OLD:
        raise Unsupported(f"{trial.build_name} lacks ggml's device API, which dates from October 2024.")
    no_device = finished.returncode == NO_DEVICE
    failure = make_failure("cpu_fallback", "ggml found no Vulkan device", finished.log) if no_device else None
    used = [listed for listed in listed_devices(finished.stderr) if listed.handle == backend]
    plan = _plan(trial, identify(used[0], trial.gpus) if used else trial.device)
    return replace(outcome_of(plan, readings, finished, failure), facts=capability_facts(used))


def subjects(trial: Trial) -> list[Subject]:
    return [planned.subject for planned in _plan(trial, trial.device)]


def _plan(trial: Trial, device: Device | None) -> list[Planned]:
    about = partial(Subject, benchmark="ggml-transfer", unit="GB/s", device=device, backend="Vulkan")
    return [
        Planned(about(test=test, size_bytes=size), Cell(test, size), {})
        for size in sizes_of(trial.workload)
        for test in tests_of(trial.workload, TESTS)
    ]


def ggml_libraries(folders: Sequence[Path]) -> list[str]:
    """ggml's base library, where the build has one, and its registry."""
    for folder in folders:
        files = {library_name(path): str(path) for path in sorted(folder.glob("*ggml*"), reverse=True)}
        if "ggml" in files:
            return [files[name] for name in ("ggml-base", "ggml") if name in files]
    raise Unsupported("This needs a build with shared libraries (BUILD_SHARED_LIBS), and that one has no libggml.")
