"""The store as the pages see it: read once, and shared by all visitors until a run arrives."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable
from functools import cached_property, lru_cache, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np

from ..data.model.changes import Change
from ..data.model.runs import Build
from ..data.model.series import Series
from ..data.store.activity import list_faults, machine_activity, recent_use, store_version
from ..data.store.charts import History, Provenance, load_histories, load_provenance
from ..data.store.database import Store
from ..data.store.queries import list_builds, list_environments, list_series
from ..jobs.changes.current import current_changes
from . import names
from .figures.style import policy_palette

_REMEMBERED_LEVELS = 1_000_000  # 40 MB
_REMEMBERED_ANSWERS = 24

P = ParamSpec("P")
T = TypeVar("T")
_analysing = threading.Lock()

# What series can be filtered by. The values are the same in every store, so links hold them.
FACETS: dict[str, Callable[[Series], str | None]] = {
    "device": names.device_key,
    "driver": names.driver_name,
    "benchmark": lambda series: series.benchmark,
    "model": lambda series: series.model,
    "test": lambda series: series.test,
    "policy": lambda series: series.policy,
}


class Snapshot:
    def __init__(self, store: Store) -> None:
        self.store = store
        with store.session():
            self.series = list_series(store)
            stored = list_builds(store)
            self.environments = list_environments(store)
            self.machines = machine_activity(store)
            self.use = recent_use(store)
            self.faults = list_faults(store)
        self.builds = {key: build for key, _, build in stored}  # the mainline oldest first, then the rest
        self.positions = {key: position for key, position, _ in stored if position is not None}
        self.build_keys = {build: key for key, build in self.builds.items()}
        self.series_keys = {series.id: key for key, series in self.series.items()}
        self.palette = policy_palette(series.policy for series in self.series.values())
        self._histories: dict[int, History] = {}
        self._provenance: dict[tuple[int, int], Provenance] = {}
        self.answers: dict[Hashable, Any] = {}
        self._reading = threading.Lock()

    def changes(self) -> list[Change]:
        """Asked anew each time, since triage alters them. Visitors who come together share one analysis."""
        with _analysing:
            return current_changes(self.store)

    def histories(self, series: Collection[int]) -> dict[int, History]:
        with self._reading:
            if sum(len(history.levels) for history in self._histories.values()) > _REMEMBERED_LEVELS:
                self._histories.clear()
            if missing := set(series) - set(self._histories):
                self._histories |= self.histories_at(missing, None)
            return {key: self._histories[key] for key in series}

    def provenance_at(self, points: set[tuple[int, int]]) -> dict[tuple[int, int], Provenance]:
        with self._reading:
            if missing := points - self._provenance.keys():
                self._provenance |= load_provenance(self.store, missing)
            return {point: self._provenance[point] for point in points}

    def histories_at(self, series: Collection[int], builds: Collection[int] | None) -> dict[int, History]:
        """Builds that have arrived since the snapshot are left out."""
        if not series:
            return {}
        known = np.zeros(max(self.builds, default=0) + 2, bool)
        known[list(self.builds)] = True
        return {
            key: History(levels[known.take(levels["build"], mode="clip")], provenance)
            for key, (levels, provenance) in load_histories(self.store, series, builds).items()
        }

    @cached_property
    def facets(self) -> dict[str, dict[str, set[int]]]:
        """For each facet, the series that have each value."""
        index: dict[str, dict[str, set[int]]] = {facet: defaultdict(set) for facet in FACETS}
        for key, series in self.series.items():
            for facet, value_of in FACETS.items():
                if value := value_of(series):
                    index[facet][value].add(key)
        return {facet: dict(values) for facet, values in index.items()}

    @cached_property
    def device_names(self) -> dict[str, str]:
        """Each with its machine, where two have one name."""
        devices = {names.device_key(series): series for series in self.series.values()}
        alike = Counter(names.device_name(series) for series in devices.values())
        twins = Counter((names.device_name(series), series.machine) for series in devices.values())

        def name_of(series: Series) -> str:
            name = names.device_name(series)
            where = f"{series.machine}, {series.device_id}" if twins[name, series.machine] > 1 else series.machine
            return name if alike[name] == 1 else f"{name} ({where})"

        return {id: name_of(series) for id, series in devices.items()}

    def is_simulated(self, machine: str) -> bool:
        return machine in self.machines and self.machines[machine].provenance.simulated

    @cached_property
    def build_ids(self) -> dict[int, str]:
        """What a link calls each build: its name, or its hash too where two have one name."""
        namesakes = Counter(build.name for build in self.builds.values())
        return {
            key: build.name if namesakes[build.name] == 1 else f"{build.name} {(build.commit or '')[:9]}".strip()
            for key, build in self.builds.items()
        }

    def build_id(self, build: Build | None) -> str | None:
        return build and self.build_ids.get(self.build_keys.get(build, -1), build.name)

    def find_build(self, id: str | None) -> int | None:
        """A link may be older than the build's number, or than its namesake."""
        if not id:
            return None
        exact = (key for key, known in self.build_ids.items() if known == id)
        alike = (
            key
            for key, build in self.builds.items()
            if id in (build.name, not build.label and (build.commit or "")[:9])
        )
        return next(exact, None) or next(alike, None)


def remembered(question: Callable[Concatenate[Snapshot, P], T]) -> Callable[Concatenate[Snapshot, P], T]:
    """Keep a function's answers in the snapshot that they are about, so that they go when it does."""

    @wraps(question)
    def ask(snapshot: Snapshot, *arguments: P.args, **named: P.kwargs) -> T:
        key = (question, arguments, *named.items())
        if (answer := snapshot.answers.get(key)) is None:
            if len(snapshot.answers) > _REMEMBERED_ANSWERS:
                snapshot.answers.clear()
            answer = snapshot.answers[key] = question(snapshot, *arguments, **named)
        return answer

    return ask


def take_snapshot(store: Store) -> Snapshot:
    return _snapshot(store.path, store_version(store))


@lru_cache(maxsize=1)
def _snapshot(path: object, _version: object) -> Snapshot:
    return Snapshot(Store(str(path)))
