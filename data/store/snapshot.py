"""Read all that the analysis of changes needs, in one visit to the store."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import chain, islice

from ..model.series import Series
from ..model.snapshot import Batch, Snapshot
from .changes import read_changes, read_stamps, read_triage
from .database import Store
from .points import count_measurements, count_points, load_passes, load_points, read_newest_run, run_details
from .queries import list_builds, list_environments, list_series

_POINTS_AT_ONCE = 500_000
_FEW_FAMILIES = 50  # these are read at once without being counted first

Family = tuple[list[int], list[int]]  # its series, and the others that its unnamed failures could belong to


def read_snapshot(
    store: Store, rules: int, find_families: Callable[[Mapping[int, Series]], list[Family]], afresh: bool = False
) -> Snapshot:
    """Only points beyond the first batch need another visit. The store is free between batches."""
    with store.session() as connection:
        token, _, stamp = read_stamps(store, rules)
        series = dict(sorted(list_series(store).items(), key=lambda item: item[1].id))  # one order in every store
        builds = {stored.key: stored for stored in list_builds(store)}
        revisions = dict(connection.execute("SELECT key, revision FROM series").fetchall())
        stored = [] if afresh else connection.execute("SELECT series_key, stamp, record FROM summaries").fetchall()
        stored_stamps = {key: stamp for key, stamp, _ in stored}

        stale: dict[int, str] = {}
        families = []
        for keys, matches in find_families(series):
            # A new revision is above all earlier ones, so every edit alters this count or this sum.
            own = f"{rules}/{len(keys) + len(matches)}/{sum(revisions[key] for key in keys + matches)}"
            if any(stored_stamps.get(key) != own for key in keys):
                stale |= dict.fromkeys(keys, own)
                families.append((keys, matches))

        positions = {key: stored.position for key, stored in builds.items()}
        newest_run = read_newest_run(store)
        batches = (_read_batch(store, part, positions, newest_run) for part in _split(store, families))
        first_batch = list(islice(batches, 1))
        return Snapshot(
            token=token,
            stamp=stamp,
            series=series,
            builds=builds,
            environments=list_environments(store),
            changes=read_changes(store),
            triage=read_triage(store),
            summaries={key: record for key, _, record in stored if key in series and key not in stale},
            stale=stale,
            batches=chain(iter(first_batch), batches),
            run_details=partial(run_details, store),
        )


def _split(store: Store, families: list[Family]) -> Iterator[list[Family]]:
    """Parts that bound the memory. Neighbours in the store go together, so that a read can skip the rest."""
    is_large = len(families) > _FEW_FAMILIES and count_measurements(store) > _POINTS_AT_ONCE
    counts = count_points(store) if is_large else {}
    part, size = [], 0
    for keys, matches in sorted(families):
        part.append((keys, matches))
        size += sum(counts.get(key, 0) for key in keys)
        if size >= _POINTS_AT_ONCE:
            yield part
            part, size = [], 0
    if part:
        yield part


def _read_batch(store: Store, families: list[Family], positions: Mapping[int, int | None], newest_run: int) -> Batch:
    with store.session():
        points = load_points(store, [key for keys, _ in families for key in keys], positions, newest_run)
        failing = set(points["series"][points["fault"] != 0].tolist())
        passes = {
            keys[0]: load_passes(store, matches, positions, newest_run)
            for keys, matches in families
            if matches and failing.intersection(keys)
        }
    return Batch([keys for keys, _ in families], points, passes)
