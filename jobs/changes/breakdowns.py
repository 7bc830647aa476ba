"""Where the time went in a change: the profiles of its leading graphs, at the builds on each side."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ...analysis.profile.breakdown import Breakdown, break_down, profile_behind
from ...analysis.profile.text import ops_json, projection_text, where_the_time_went
from ...data.model.changes import Change, Shift
from ...data.model.profiles import Profile, graph_key
from ...data.model.runs import Build
from ...data.model.series import Series
from ...data.model.snapshot import Snapshot
from ...data.model.test_names import parse_test
from ...data.store.changes import ops_of_model
from ...data.store.database import Store
from ...data.store.profiles import load_profiles
from ...data.store.queries import list_builds

_MOST_GRAPHS = 4
_MOST_TRIED = 12  # series of a change whose profiles are looked for


def breakdowns(store: Store, change: Change) -> list[Breakdown]:
    """The headline's graph first. A change with no profiles on both sides has none."""
    found: list[Breakdown] = []
    for shift, a, b in profiles_around(store, change.shifts):
        if a and b and len(found) < _MOST_GRAPHS:
            speeds = None if shift.series.op else (shift.before or 0, shift.after or 0)
            found.append(break_down(a, b, speeds))
    return found


def profiles_around(store: Store, shifts: Sequence[Shift]) -> Iterator[tuple[Shift, Profile | None, Profile | None]]:
    """One shift for each of the leading graphs, with its profiles before and after."""
    graphs: dict[object, Shift] = {}
    for shift in filter(_has_two_graphs, shifts):
        graphs.setdefault(graph_key(shift.series), shift)
    leading = list(graphs.values())[:_MOST_TRIED]
    if not leading:
        return iter(())
    with store.session():
        keys = {stored.build: stored.key for stored in list_builds(store)}
        ops = ops_of_model(store, [one for shift in leading for one in (shift.series, shift.baseline) if one])
        builds = {keys[build] for shift in leading for build in (shift.start, shift.end) if build in keys}
        profiles = load_profiles(store, ops, builds) if builds else {}

    def behind(series: Series, build: Build | None) -> Profile | None:
        return profile_behind(series, profiles.get(keys[build], ())) if build in keys else None

    return ((s, behind(s.baseline or s.series, s.start), behind(s.series, s.end)) for s in leading)


def _has_two_graphs(shift: Shift) -> bool:
    """A build has one profile of a graph, so an update of the machine under one build has nothing to compare."""
    series = shift.series
    is_graph = bool(series.op) or (series.benchmark == "llama-bench" and parse_test(series.test) is not None)
    return is_graph and shift.after is not None and (shift.start != shift.end or shift.baseline is not None)


def with_breakdowns(store: Store, changes: Sequence[Change], snapshot: Snapshot) -> Iterator[Change]:
    """Profiles are read again only for a change that moved, or whose machines have new op times."""
    stored = {old.id: old for old in snapshot.changes}
    touched = {snapshot.series[key].machine for key in snapshot.stale if snapshot.series[key].op}
    for change in changes:
        machines, old = {shift.series.machine for shift in change.shifts}, stored.get(change.id)
        if change.withdrawn or machines.isdisjoint(snapshot.profiled):
            yield change
        elif old and old.shifts == change.shifts and machines.isdisjoint(touched):
            yield replace(change, ops=old.ops, time_went=old.time_went)
        else:
            found = breakdowns(store, change)
            rows = tuple(row for breakdown in found for row in ops_json(breakdown))
            yield replace(change, ops=rows, time_went=tuple(_sentences(found)))


def _sentences(found: list[Breakdown]) -> Iterator[str]:
    subjects = [(breakdown.b.series.model, breakdown.b.series.device_name) for breakdown in found]
    for breakdown, (model, device) in zip(found, subjects, strict=True):
        which = f" ({model} on {device})" if len(set(subjects)) > 1 else ""
        parts = filter(None, (where_the_time_went(breakdown), projection_text(breakdown)))
        yield f"Where the time went{which}. {'; '.join(parts)}."
