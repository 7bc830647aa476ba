"""The benchmarks. A new one is a module that meets `trial.BenchmarkModule`, and a line in the table below.

`workload` says what to measure, `trial` is the contract, and `environment` gives a process its variables. `logits`
checks a model's output, and `verify` runs the user's own check. `copies` is what the two transfer benchmarks share,
and `printed_figure` reads the output of a `command`.
"""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Literal, cast

from ...data.errors import VkwatchError

if TYPE_CHECKING:
    from .trial import BenchmarkModule


@dataclass(frozen=True)
class Benchmark:
    module_name: str
    target: str | None = None  # the program to build; None builds everything
    uses_build: bool = True
    uses_model: bool = False
    check: Literal["logits", "ops"] | None = None  # how its output can be checked
    needs_gpu: bool = True
    # With no --device: measure each GPU in turn, offer them all to the program, or name none for it.
    devices: Literal["each", "all", "none"] = "each"
    processes: int = 3  # for each point
    warm_up: bool = True  # whether a first process is thrown away

    @property
    def runs_llama_bench(self) -> bool:
        """And so takes its flags. Others build it only for its libraries."""
        return self.target == "llama-bench" and self.uses_model

    @property
    def module(self) -> "BenchmarkModule":
        return cast("BenchmarkModule", import_module(f".{self.module_name}", __package__))


BENCHMARKS = {
    "transfer": Benchmark("transfer", uses_build=False, processes=1, warm_up=False),
    "ggml-transfer": Benchmark("ggml_transfer", target="llama-bench", warm_up=False),
    "llama-bench": Benchmark(
        "llama_bench.measure", target="llama-bench", uses_model=True, check="logits", needs_gpu=False
    ),
    # A shader that compiles late spoils one repetition, which the median leaves out.
    "profile": Benchmark(
        "profile", target="llama-bench", uses_model=True, check="logits", needs_gpu=False, warm_up=False
    ),
    "ops": Benchmark("ops.measure", target="test-backend-ops", check="ops", needs_gpu=False, warm_up=False),
    "server": Benchmark("server", target="llama-server", uses_model=True, needs_gpu=False, devices="all"),
    "command": Benchmark("command", needs_gpu=False, devices="none"),
}
SERIES_NAMES = {"test-backend-ops": "ops"}  # where a series names its benchmark otherwise, as imported ones do


def find_benchmark(name: str) -> Benchmark:
    name = SERIES_NAMES.get(name, name)
    if name not in BENCHMARKS:
        raise VkwatchError(f"There is no benchmark called {name}. Choose from {', '.join(BENCHMARKS)}.")
    return BENCHMARKS[name]
