"""The store's profiles for a comparison. Each graph is matched as one series, and then read op by op."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from ...analysis.compare.choice import Match, Member
from ...analysis.compare.graphs import Graph, GraphPair, whole_graph
from ...analysis.compare.pairing import Pair, pair_leftovers
from ...analysis.compare.sides import Axis
from ...analysis.profile.breakdown import runs_graph
from ...data.model.profiles import Profile, graph_key
from ...data.model.samples import Cell, Sample
from ...data.model.series import Series
from ...data.store.database import Store
from ...data.store.profiles import load_profiles
from ...data.store.samples import load_processes, measured_builds, select_series
from ...data.store.selection import Selection


class StoredProfiles:
    """A graph goes by the key of its first op. With no selection, there are none."""

    def __init__(self, store: Store, selection: Selection | None) -> None:
        self.store, self.test, self.series = store, selection and selection.test, {}
        if selection:
            # A profile explains llama-bench's rows, and that of tg4 stands for tg128.
            benchmark = None if selection.benchmark == "llama-bench" else selection.benchmark
            self.series = select_series(store, replace(selection, benchmark=benchmark, test=None), profiled=True)
        by_graph: dict[object, list[int]] = defaultdict(list)
        for key, series in self.series.items():
            by_graph[graph_key(series)].append(key)
        self.ops = {keys[0]: keys for keys in by_graph.values()}
        self.graphs = {key: whole_graph(self.series[key]) for key in self.ops}

    def holds(self, match: Match) -> bool:
        return any(member and member.key in self.graphs for member in (match.a, match.b))

    def behind(self, speed: Series) -> Member | None:
        """The graph that a speed's test runs."""
        fitting = [Member(key, series) for key, series in self.graphs.items() if runs_graph(speed, series)]
        return min(fitting, key=lambda member: member.series.test != speed.test, default=None)

    def measured_builds(self, keys: Collection[int], builds: Sequence[int]) -> dict[int, int]:
        """As the store's function of that name, where a graph has the builds of all its ops."""
        parts = {part: key for key in keys for part in self.ops.get(key, [key])}
        found: dict[int, int] = defaultdict(int)
        for part, bits in measured_builds(self.store, parts, builds).items():
            found[parts[part]] |= bits
        return found

    def pair(self, matches: Sequence[Match], speeds: Sequence[Pair], axes: Sequence[Axis]) -> list[GraphPair]:
        """The graphs that both sides have. Where one test was asked for, only its own and those behind its speeds."""
        matches = [match for match in matches if self.holds(match)]
        graphs = self._load({cell for match in matches for cell in match.cells if cell})
        found = []
        for match in matches:
            a, b = (graphs.get(cell) if cell else None for cell in match.cells)
            can_split = a and match.is_same_runs and len(a.runs.processes) > 1
            found.append((_every_other(a, 0), _every_other(b, 1)) if a and b and can_split else (a, b))
        two_builds = any(match.builds and len(set(match.builds)) == 2 for match in matches)
        pairs = pair_leftovers(found, axes, across_builds=two_builds)
        return [(a, b) for a, b in pairs if a and b and self._is_wanted(b.profile, speeds)]

    def _load(self, cells: Collection[Cell]) -> dict[Cell, Graph]:
        if not cells:
            return {}
        ops = {key: self.series[key] for graph, _ in cells for key in self.ops[graph]}
        keys = {series.id: key for key, series in ops.items()}
        graph_keys = {graph_key(series): key for key, series in self.graphs.items()}
        loaded = load_profiles(self.store, ops, {build for _, build in cells})
        profiles = {(keys[p.series.id], build): p for build, own in loaded.items() for p in own}
        runs = load_processes(self.store, profiles)
        return {
            (graph_keys[graph_key(p.series)], build): Graph(p, Sample(p.series, p.build, runs[key, build]))
            for (key, build), p in profiles.items()
        }

    def _is_wanted(self, profile: Profile, speeds: Sequence[Pair]) -> bool:
        if self.test is None or self.test.lower() == profile.series.test:
            return True
        return any(b and runs_graph(b.series, profile.series) for _, b in speeds)


def _every_other(graph: Graph, first: int) -> Graph:
    profile, runs = graph
    ops = {name: op._replace(values=op.values[first::2] or op.values) for name, op in profile.ops.items()}
    return Graph(profile._replace(ops=ops), Sample(runs.series, runs.build, runs.processes[first::2]))
