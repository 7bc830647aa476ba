"""The store as the pages see it: read once, and shared by all visitors until a run arrives."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from functools import cached_property, wraps
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np

from ...analysis.compare.verdict import Verdict
from ...data.model.changes import Change
from ...data.model.runs import Build
from ...data.model.series import Series
from ...data.store.activity import count_measurements, list_faults, machine_activity, store_version
from ...data.store.charts import History, Provenance, Trend, load_histories, load_provenance
from ...data.store.database import Store
from ...data.store.derive import former_series
from ...data.store.ops import list_by_key, list_ops, list_with_graphs
from ...data.store.queries import list_builds, list_environments, list_series
from ...data.store.selection import Selection
from ...jobs.changes.current import current_changes
from ..figures.style import policy_palette
from . import names

_CACHED_BUILD_VALUES = 1_000_000  # 40 MB
_CACHED_RESULTS = 48
_LARGE = 500_000  # measurements; beyond them, analysing an upload takes longer than drawing a page

P = ParamSpec("P")
T = TypeVar("T")
_analysing = threading.Lock()

# What series can be filtered by. The values are the same in every store, so links hold them.
FACETS: dict[str, Callable[[Series], str | None]] = {
    "device": names.device_key,
    "backend": lambda series: series.backend,
    "driver": names.driver_name,
    "benchmark": lambda series: series.benchmark,
    "model": lambda series: series.model,
    "test": lambda series: series.test,
    "policy": lambda series: series.policy,
}


def facets_of(series: Mapping[int, Series]) -> dict[str, dict[str, set[int]]]:
    """For each facet, the series that have each value."""
    index: dict[str, dict[str, set[int]]] = {facet: defaultdict(set) for facet in FACETS}
    for key, each in series.items():
        for facet, value_of in FACETS.items():
            if value := value_of(each):
                index[facet][value].add(key)
    return {facet: dict(values) for facet, values in index.items()}


class Snapshot:
    """`series` leaves out the ops of profiles, which would flood every list. `graphs` has one op of each profile.

    Of a machine that has nothing new, it takes over what the `last` snapshot read, so an upload costs the same
    however large the fleet.
    """

    def __init__(self, store: Store, last: "Snapshot | None" = None) -> None:
        self.store = store
        with store.session():
            self.stamps = store_version(store)
            kept = {name for name, stamp in self.stamps.items() if last and last.stamps.get(name) == stamp}
            listed, machines = (
                list_with_graphs(store, self.stamps.keys() - kept),
                machine_activity(store, self.stamps.keys() - kept),
            )
            self._histories: dict[int, History] = {}
            self.trends: dict[str, dict[int, Trend]] = {}  # by machine, against the usual baseline
            self.is_large = count_measurements(store) > _LARGE
            if last:
                listed |= {key: series for key, series in last.listed.items() if series.machine in kept}
                machines |= {name: last.machines[name] for name in kept}
                self._histories = {
                    key: each for key, each in last._histories.items() if key in listed and listed[key].machine in kept
                }
                self.trends = {name: trends for name, trends in last.trends.items() if name in kept}
            stored, self.environments, self.faults = list_builds(store), list_environments(store), list_faults(store)
            failing_ops = list_by_key(store, {key for fault in self.faults for key in fault.failed} - listed.keys())
        self.machines = dict(sorted(machines.items()))
        self.listed = dict(sorted(listed.items()))  # they have every device and policy
        self.series = {key: series for key, series in self.listed.items() if not series.op}
        self.graphs = {key: series for key, series in self.listed.items() if series.op}
        self.builds = {key: build for key, _, build in stored}  # the mainline oldest first, then the rest
        self.positions = {key: position for key, position, _ in stored if position is not None}
        self.build_keys = {build: key for key, build in self.builds.items()}
        self.palette = policy_palette(series.policy for series in self.listed.values())
        # These two grow as pages ask for ops, so they are for looking up and never for looping over.
        self.known: dict[int, Series] = {}
        self._keys: dict[str, int] = {}
        self._remember(self.listed | failing_ops)
        self.results: dict[Hashable, Any] = {}
        self.verdicts: dict[str, Verdict] = {}  # by policy
        self.earlier_verdicts: dict[str, Verdict] = last.earlier_verdicts | last.verdicts if last else {}

    def changes(self) -> list[Change]:
        """Never cached here, since triage alters them. Visitors who arrive together share one analysis."""
        with _analysing:
            return current_changes(self.store, skip_import=True)

    def find_series(self, ids: Iterable[str]) -> dict[str, int]:
        """The keys of those that the store has, under this id or a newer one. `known` then has their records."""
        ids = list(ids)
        if missing := [id for id in ids if id not in self._keys]:
            with self.store.session():
                former = former_series(self.store)
                current = {id: former.get(id, id) for id in missing}
                self._remember(list_series(self.store, Selection(series=list(current.values()))))
            self._keys |= {id: self._keys[now] for id, now in current.items() if now in self._keys}
        return {id: self._keys[id] for id in ids if id in self._keys}

    def find_one(self, series: Series) -> int | None:
        return self.find_series([series.id]).get(series.id)

    def ops(self, **columns: str | None) -> dict[int, Series]:
        """The op series that have these values."""
        return _ops(self, **columns)

    def _remember(self, found: Mapping[int, Series]) -> dict[int, Series]:
        """Series of a device that is newer than the snapshot are left out."""
        found = {
            key: series
            for key, series in found.items()
            if names.device_key(series) in self.device_names and series.policy in self.palette
        }
        self.known |= found
        self._keys |= {series.id: key for key, series in found.items()}
        return found

    def histories(self, series: Collection[int]) -> dict[int, History]:
        """Each call that finds something missing scans the store, so ask for a whole page's series at once."""
        known = self._histories  # it is replaced and never changed, so visitors need no lock
        if missing := set(series) - known.keys():
            if sum(map(len, known.values())) > _CACHED_BUILD_VALUES:
                known = {key: known[key] for key in series if key in known}
            known = self._histories = known | self.histories_at(missing)
        return {key: known[key] for key in series}

    def provenance(self, series: Collection[int], builds: Collection[int] | None = None) -> dict[int, Provenance]:
        """Of each series' runs, at all builds or at these. A machine whose runs have no remarks needs no scan."""
        found = {key: self.machines[self.known[key].machine].provenance for key in series}
        if remarked := [key for key, machine in found.items() if machine.sources or machine.notes]:
            found |= dict.fromkeys(remarked, Provenance([], [], False)) | load_provenance(self.store, remarked, builds)
        return found

    def histories_at(self, series: Collection[int], builds: Collection[int] | None = None) -> dict[int, History]:
        """Not cached. Builds that have arrived since the snapshot was taken are left out."""
        known = np.fromiter(self.builds, int)
        loaded = load_histories(self.store, series, builds)
        return {key: history[np.isin(history["build"], known, kind="table")] for key, history in loaded.items()}

    @cached_property
    def facets(self) -> dict[str, dict[str, set[int]]]:
        return facets_of(self.series)

    @cached_property
    def device_names(self) -> dict[str, str]:
        """By device key. Where two devices have one name, each is given with its machine."""
        devices = {names.device_key(series): series for series in self.listed.values()}
        alike = Counter(series.device_name for series in devices.values())
        twins = Counter((series.device_name, series.machine) for series in devices.values())

        def name_of(series: Series) -> str:
            name = series.device_name
            where = f"{series.machine}, {series.device_id}" if twins[name, series.machine] > 1 else series.machine
            return name if alike[name] == 1 else f"{name} ({where})"

        return {id: name_of(series) for id, series in devices.items()}

    def is_simulated(self, machine: str) -> bool:
        return self.machines[machine].provenance.simulated

    @cached_property
    def build_ids(self) -> dict[int, str]:
        """What a link calls each build: its name, and more where two have one name."""
        namesakes = Counter(build.name for build in self.builds.values())
        return {key: _long_id(build) if namesakes[build.name] > 1 else build.name for key, build in self.builds.items()}

    def build_id(self, build: Build | None) -> str | None:
        return build and self.build_ids.get(self.build_keys.get(build, -1), build.name)

    def newest_id(self, builds: Iterable[Build]) -> str | None:
        """Of the last of these that is on the mainline."""
        placed = {self.build_keys.get(build, 0) for build in builds} & self.positions.keys()
        return self.build_ids[max(placed, key=self.positions.__getitem__)] if placed else None

    def find_build(self, id: str | None) -> int | None:
        """The build that a link names. Since the link was made, the build may have gained a number or a namesake."""
        if not id:
            return None
        exact = (key for key, known in self.build_ids.items() if known == id)
        renamed = (
            key
            for key, b in self.builds.items()
            if id in (b.name, _long_id(b)) or (id == b.short_commit and not b.label)
        )
        return next(exact, None) or next(renamed, None)

    def devices_of(self, machines: Collection[str]) -> list[str]:
        return sorted({names.device_key(series) for series in self.series.values() if series.machine in machines})


def _long_id(build: Build) -> str:
    return " ".join(filter(None, (build.name, build.short_commit or (build.label and "(variant)"))))


def cached_in_snapshot(function: Callable[Concatenate[Snapshot, P], T]) -> Callable[Concatenate[Snapshot, P], T]:
    """Cache a function's results in the snapshot that it is called with, so that they are freed with it."""

    @wraps(function)
    def cached(snapshot: Snapshot, *arguments: P.args, **named: P.kwargs) -> T:
        key = (function, arguments, *named.items())
        if (result := snapshot.results.get(key)) is None:
            if len(snapshot.results) > _CACHED_RESULTS:
                snapshot.results.clear()
            result = snapshot.results[key] = function(snapshot, *arguments, **named)
        return result

    return cached


@cached_in_snapshot
def _ops(snapshot: Snapshot, **columns: str | None) -> dict[int, Series]:
    return snapshot._remember(list_ops(snapshot.store, **columns))


_latest: dict[tuple[Path, int], Snapshot] = {}  # one at most


def take_snapshot(store: Store) -> Snapshot:
    """A file that has taken the store's place, such as a new store, is read afresh."""
    with store.session():  # which also makes visitors take turns
        file = store.path, store.path.stat().st_ino
        snapshot = _latest.get(file)
        if snapshot is None or snapshot.stamps != store_version(store):
            snapshot = Snapshot(store, snapshot)
            _latest.clear()
            _latest[file] = snapshot
        return snapshot
