"""This machine as each policy's processes see it: its name, its GPUs and their environment."""

import os
from collections.abc import Callable, Sequence
from functools import cached_property

from msgspec.structs import replace

from ...collectors.backends.vulkan import VISIBLE_DEVICES
from ...collectors.benchmarks import find_benchmark
from ...collectors.benchmarks.environment import policy_variables_in_shell
from ...collectors.benchmarks.trial import Unsupported
from ...collectors.benchmarks.workload import Workload
from ...collectors.machine.devices import at_indices, ggml_order, named, usable
from ...collectors.machine.fingerprint import list_gpus, take_fingerprint
from ...collectors.machine.identity import Identity, identify_machine
from ...data.config import cache_path
from ...data.errors import VkwatchError
from ...data.model.hardware import Fingerprint, Gpu
from ...data.model.record import to_json
from ...data.model.runs import Policy
from ...data.store.database import Store
from ...data.store.twins import has_untagged_results, holder_of
from .policies import custom_policies

_CHOOSING_GPUS = {"-ts", "--tensor-split", "-dev", "--device", "-mg", "--main-gpu"}


class Machine:
    def __init__(self, say: Callable[[str], None], store: Store | None = None, is_named: bool = False) -> None:
        """`is_named` says that the user gave it a name, which may be meant to join several boxes."""
        self._say, self._store, self._is_named = say, store or Store(), is_named
        self._fingerprints: dict[str, Fingerprint] = {}

    @cached_property
    def inherited(self) -> dict[str, str]:
        """The shell's variables, less those that only a policy may set."""
        ignored = policy_variables_in_shell(custom_policies().values())
        if ignored:
            self._say(f"Ignoring {', '.join(ignored)} from the shell. To measure with it: --policy {ignored[0]}=VALUE")
        return {name: value for name, value in os.environ.items() if name not in ignored}

    @cached_property
    def fingerprint(self) -> Fingerprint:
        return take_fingerprint(self.inherited)

    @cached_property
    def identity(self) -> Identity:
        return identify_machine(self.fingerprint, self._has_results)

    @cached_property
    def name(self) -> str:
        """As its store files it, which may have heard of an identical box first."""
        own = self.identity
        is_taken = own.name != own.full_name and holder_of(self._store, own.name) not in (None, own.full_name)
        return own.full_name if is_taken else own.name

    def seen_by(self, policy: Policy) -> Fingerprint:
        """A policy's driver variables can change the heaps, the order of the devices, or the driver itself."""
        variables = {name: value for name, value in policy.variables.items() if not name.startswith(("GGML_", "VKW"))}
        if (key := to_json(variables)) not in self._fingerprints:
            seen = take_fingerprint(self.inherited | variables) if variables else self.fingerprint
            needs_tag = self.name != self.identity.full_name and not self._is_named
            self._fingerprints[key] = replace(seen, installation=self.identity.full_name) if needs_tag else seen
        return self._fingerprints[key]

    def devices(self, workload: Workload, names: Sequence[str]) -> list[Gpu | None]:
        """None stands for the program's own choice."""
        benchmark, gpus = find_benchmark(workload.bench), self.fingerprint.gpus
        if benchmark.needs_gpu and not gpus:
            list_gpus(self.inherited)  # which says why
        asked = [part.strip() for name in names for part in name.split(",")]
        shown = self.inherited.get(VISIBLE_DEVICES)
        if asked and "all" not in asked:
            return list(dict.fromkeys(gpu for name in asked for gpu in named(gpus, name, shown)))
        found = usable(gpus) if shown is None else at_indices(gpus, shown)
        if benchmark.needs_gpu:
            if not found:
                raise VkwatchError(f"{VISIBLE_DEVICES}={shown} names no device of this machine.")
            return list(found)
        shared = asked or shown or benchmark.devices == "all" or _CHOOSING_GPUS & set(workload.arguments)
        if not found or benchmark.devices == "none" or (shared and len(found) > 1):
            return [None]
        return list(found)

    def offered(self, gpu: Gpu | None, policy: Policy) -> list[Gpu]:
        """The GPUs that ggml will see, in its order."""
        gpus = self.seen_by(policy).gpus
        shown = policy.variables.get(VISIBLE_DEVICES, None if gpu else self.inherited.get(VISIBLE_DEVICES))
        if shown is not None:
            return at_indices(gpus, shown)
        if gpu:
            # The very same device if it is still there, else that card under its driver, else under any driver.
            found = sorted((g for g in gpus if g.id == gpu.id), key=lambda g: (g != gpu, g.driver != gpu.driver))
            if not found:
                raise Unsupported(f"Policy {policy.name} hides {gpu.name}.")
            return found[:1]
        return ggml_order(gpus)

    def _has_results(self, hardware: str) -> bool:
        """Whether this box has measured under that name. A runner may keep its store, or only its cache."""
        points = (file.read_text(errors="replace") for file in (cache_path() / "points").glob("*.json"))
        has_points = any(f'"hardware":"{hardware}"' in point for point in points)
        return has_points or any(has_untagged_results(store, hardware) for store in (self._store, Store()))
