"""Profiles as tables: each op's share of the time, and how near each kernel comes to its GPU's limit."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from ...analysis.profile.limits import BANDWIDTH, Rate, mean_rate, op_rates, read_bandwidth
from ...analysis.profile.names import parse_op
from ...data.model.profiles import PROFILE, OpTiming, Profile, graph_key
from ...data.model.samples import Bandwidth
from ...data.model.series import Series
from ...data.model.test_names import canonical_test
from ...data.model.value import build_value
from ...data.store.charts import History
from ...data.store.ops import newest_builds
from ...data.store.profiles import load_profiles
from ...data.store.samples import load_bandwidths
from ...data.text import format_change, format_settings, format_value
from ..figures.sparkline import sparkline
from ..figures.style import NEUTRAL
from . import markup, names
from .labels import warning_badges, warnings
from .markup import join, link, muted, table, tag
from .snapshot import Snapshot, cached_in_snapshot
from .spreadsheet import SERIES_FIELDS, series_fields

_KERNEL_COLUMNS = 5
CSV_HEADER = (*SERIES_FIELDS, "build", "calls", "us_a_call", "share", "rate", "rate_unit", "limit", "labels")


class Kernel(NamedTuple):
    """The ops of one graph that run the same code against the same limit."""

    name: str
    share: float  # of the time of all ops
    rate: Rate

    @property
    def shortfall(self) -> float:
        """The share of the ops' time that it would save by running at its limit."""
        return self.share * max(0, 1 - (self.rate.reached or 1))


class Graph(NamedTuple):
    """One device's profile, set against its limits."""

    profile: Profile
    read: Bandwidth | None
    rates: dict[str, Rate]  # by op

    @property
    def id(self) -> str:
        """What a link calls it: the id of any of its ops leads to it."""
        return self.profile.series.id

    def share(self, timing: OpTiming) -> float:
        return timing.graph_microseconds / self.profile.microseconds

    @property
    def kernels(self) -> list[Kernel]:
        """The furthest from its limit first."""
        groups, total = defaultdict(list), self.profile.microseconds
        for name, rate in self.rates.items():
            groups[parse_op(name).kernel, rate.unit, rate.limit].append((self.profile.ops[name], rate))
        found = [
            Kernel(name, sum(timing.graph_microseconds for timing, _ in timed) / total, mean_rate(timed))
            for (name, _, _), timed in groups.items()
        ]
        return sorted(found, key=lambda kernel: (-kernel.shortfall, -kernel.share))


def ops_of(snapshot: Snapshot, model: str | None, test: str | None) -> dict[int, Series]:
    """Those of every test that runs the same graph."""
    graph = canonical_test(test)
    tests = {
        each.test for each in snapshot.graphs.values() if each.model == model and canonical_test(each.test) == graph
    }
    return {key: series for name in tests for key, series in snapshot.ops(model=model, test=name).items()}


@cached_in_snapshot
def graphs_of(snapshot: Snapshot, model: str | None, test: str | None, until: int | None) -> list[Graph]:
    """Each device's newest profile of a test, up to a build. The one with most to gain comes first."""
    ops = ops_of(snapshot, model, test)
    machines = {series.machine for series in ops.values()}
    reads = {
        key: series
        for key in snapshot.facets["test"].get("gpu_read", ())
        if (series := snapshot.series[key]).machine in machines
    }
    with snapshot.store.session():
        newest = _newest_of_each_graph(snapshot, ops, until)
        profiles = load_profiles(snapshot.store, ops, set(newest.values()))
        bandwidths = list(load_bandwidths(snapshot.store, reads).values())
    graphs = []
    for build, found in profiles.items():
        for profile in (profile for profile in found if newest.get(graph_key(profile.series)) == build):
            read = read_bandwidth(profile.series, bandwidths)
            graphs.append(Graph(profile, read, op_rates(profile, read.value if read else None)))
    return sorted(graphs, key=lambda graph: -max((kernel.shortfall for kernel in graph.kernels), default=0))


def _newest_of_each_graph(snapshot: Snapshot, ops: Mapping[int, Series], until: int | None) -> dict[object, int]:
    """Most are at their machine's last builds, so the rest of the history is seldom read."""
    order = {
        build: place for place, build in enumerate([*snapshot.builds.keys() - snapshot.positions, *snapshot.positions])
    }
    if until is None:
        machines = {series.machine for series in ops.values()}
        tries = [{build for name in machines for build in snapshot.machines[name].builds[-2:]}, order]
    elif until in snapshot.positions:
        tries = [[until], [build for build in snapshot.positions if order[build] <= order[until]]]
    else:
        tries = [[until]]
    graph_of, newest = {key: graph_key(series) for key, series in ops.items()}, {}
    for builds in tries:
        if waiting := [key for key, graph in graph_of.items() if graph not in newest]:
            found = newest_builds(snapshot.store, waiting, builds)
            newest |= {graph_of[key]: found[key] for key in sorted(found, key=lambda key: order[found[key]])}
    return newest


def graph_name(snapshot: Snapshot, series: Series) -> str:
    policy = None if series.policy == "default" else series.policy
    device = snapshot.device_names[names.device_key(series)]
    return ", ".join(filter(None, (device, names.backend_and_driver(series), policy, format_settings(series.settings))))


def furthest(snapshot: Snapshot, graphs: Sequence[Graph]) -> Markup | None:
    """One sentence on the kernel that has most to gain. `graphs` are in the order that `graphs_of` gives."""
    kernel = next(iter(graphs[0].kernels), None)
    if kernel is None or not kernel.shortfall:
        return None
    limit = "the GPU's measured bandwidth" if kernel.rate.unit == BANDWIDTH else "the graph's fastest op"
    return markup.notice(
        tag("b", f"{kernel.name} on {graph_name(snapshot, graphs[0].profile.series)}"),
        f" has most to gain: it takes {kernel.share:.0%} of the ops' time, and runs at {_rate_text(kernel.rate)}, ",
        f"{kernel.rate.reached:.0%} of {limit}.",
    )


def limits_table(snapshot: Snapshot, graphs: Sequence[Graph], address: Callable[[Graph], str]) -> Markup:
    """A row for each device, and a column for each of the kernels that take most time."""
    kernels = [{kernel.name: kernel for kernel in reversed(graph.kernels)} for graph in graphs]
    shares = sum((Counter({name: kernel.share for name, kernel in own.items()}) for own in kernels), Counter())
    columns = [name for name, _ in shares.most_common(_KERNEL_COLUMNS)]
    rows = []
    for graph, own in zip(graphs, kernels, strict=True):
        series = graph.profile.series
        badges = warning_badges([series], snapshot.is_simulated(series.machine))
        name = join(
            link(graph_name(snapshot, series), address(graph)),
            muted(series.test, graph.profile.build.name),
            badges,
            separator=" ",
        )
        read = format_value(graph.read.value, BANDWIDTH) if graph.read else muted("not measured")
        rows.append([name, read, *(_kernel_cell(own[name]) if name in own else None for name in columns)])
    return tag("div", table(["Device", "GPU reads", *columns], rows, columns), class_="grid")


def _kernel_cell(kernel: Kernel) -> Markup:
    reached = kernel.rate.reached
    text = tag("b", "no limit known" if reached is None else f"{reached:.0%}")
    detail = muted(_rate_text(kernel.rate), f"{kernel.share:.0%} of time")
    return tag("span", text, detail, class_="cell worse", style=f"--strength: {min(45, 130 * kernel.shortfall):.0f}%")


def ops_table(
    graph: Graph, ops: Sequence[OpTiming], histories: Mapping[str, History], address: Callable[[str], str]
) -> Markup:
    """`histories` are the ops' recent builds, by series id."""
    largest = max(timing.graph_microseconds for timing in graph.profile.ops.values())
    is_graph = graph.profile.series.benchmark == PROFILE  # the cases of test-backend-ops make up no whole

    def row(timing: OpTiming) -> list[object]:
        name, values = timing.series.op or "", histories[timing.series.id]["value"]
        rate, values = graph.rates.get(name), values[~np.isnan(values)]
        trend = None
        if len(values) > 1:
            trend = tag("img", src=sparkline(values, len(values) - 1, NEUTRAL), alt="", class_="trend")
        return [
            link(name, address(name)),
            f"{timing.calls:g}" if is_graph else None,
            format_value(build_value(timing.values) or 0),
            f"{graph.share(timing):.1%}" if is_graph else None,
            markup.span_bar(0, timing.graph_microseconds / largest, "better") if is_graph else None,
            rate and _rate_text(rate),
            f"{rate.reached:.0%}" if rate and rate.reached else None,
            trend,
            trend and format_change(values[-1] / values[0]),
        ]

    header = ["Op", "Calls", "µs a call", "Share", "", "Rate", "Of its limit", "Recent builds", "Time"]
    return table(header, map(row, ops), ["Calls", "µs a call", "Share", "Rate", "Of its limit", "Time"])


def csv_rows(snapshot: Snapshot, graphs: Sequence[Graph]) -> Iterator[Sequence[object]]:
    for graph in graphs:
        for name, timing in graph.profile.ops.items():
            series, rate = timing.series, graph.rates.get(name) or (None, None, None)
            figures = timing.calls, build_value(timing.values), graph.share(timing), *rate
            labels = ", ".join(warnings([series], snapshot.is_simulated(series.machine)))
            yield *series_fields(series), graph.profile.build.name, *figures, labels


def _rate_text(rate: Rate) -> str:
    return format_value(rate.value, rate.unit)
