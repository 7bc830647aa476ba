"""A profile: the time of each op in one graph of one test.

Each op is a series of its own, in microseconds a call. Its calls are part of its identity: when a fusion takes some of
them away, the mean of the rest is another figure, and must not read as a step in the old one.
"""

from collections.abc import Sequence
from typing import NamedTuple

from .runs import Build
from .series import Series, graph_settings
from .value import build_value

PROFILE = "profile"  # the benchmark's name
UNIT = "us"

# Keys of a measurement's `extra`.
GFLOPS = "gflops"
PER_LAYER = "per_layer_us"  # what one more layer adds to the graph of a slice, timed without the logger


class OpTiming(NamedTuple):
    """One op at one build."""

    series: Series
    values: Sequence[float]  # microseconds a call, in each process, oldest first
    gflops: float | None = None

    @property
    def calls(self) -> float:
        return self.series.calls or 1

    @property
    def graph_microseconds(self) -> float:
        return self.calls * (build_value(self.values) or 0)


class Profile(NamedTuple):
    build: Build
    ops: dict[str, OpTiming]  # by name; never empty
    per_layer: float | None = None  # see PER_LAYER

    @property
    def series(self) -> Series:
        """Any of its ops' series. They agree on the device, the policy, the model, the settings and the test."""
        return next(iter(self.ops.values())).series

    @property
    def microseconds(self) -> float:
        return sum(op.graph_microseconds for op in self.ops.values())

    def scaled(self, factor: float) -> "Profile":
        ops = {name: op._replace(values=[factor * value for value in op.values]) for name, op in self.ops.items()}
        return self._replace(ops=ops)


def graph_key(series: Series) -> tuple[object, ...]:
    """Equal for the ops of one graph, and for the speed of the test that runs it."""
    where = series.machine, series.device_id, series.backend, series.driver, series.policy
    return *where, series.model_id, series.test, frozenset(graph_settings(series.settings).items())
