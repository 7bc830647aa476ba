"""Read all that the analysis of changes needs, in one visit to the store."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import chain, islice

from ..model.points import Points
from ..model.series import Series
from ..model.snapshot import Batch, Snapshot
from .changes import read_changes, read_stamps, read_triage
from .database import Connection, Store
from .points import load_points, run_details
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
        [(newest_run,)] = connection.execute("SELECT coalesce(max(key), 0) FROM runs").fetchall()
        load = partial(load_points, store, positions=positions, newest_run=newest_run)
        batches = (_read_batch(part, load) for part in _split(connection, families))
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


def _split(connection: Connection, families: list[Family]) -> Iterator[list[Family]]:
    """Parts that bound the memory. Neighbours in the store go together, so that a read can skip the rest."""
    query = """
        SELECT series_key, sum(count) FROM (SELECT subject_key, count(*) AS count FROM measurements GROUP BY ALL)
        JOIN subjects ON key = subject_key GROUP BY ALL
    """
    counts = dict(connection.execute(query).fetchall()) if len(families) > _FEW_FAMILIES else {}
    part, size = [], 0
    for keys, matches in sorted(families):
        part.append((keys, matches))
        size += sum(counts.get(key, 0) for key in keys)
        if size >= _POINTS_AT_ONCE:
            yield part
            part, size = [], 0
    if part:
        yield part


def _read_batch(families: list[Family], load: Callable[..., Points]) -> Batch:
    points = load([key for keys, _ in families for key in keys])
    failing = set(points["series"][points["fault"] != 0].tolist())
    unnamed = ((keys, matches) for keys, matches in families if matches and failing.intersection(keys))
    passes = {keys[0]: load(matches, first_passes=True) for keys, matches in unnamed}
    return Batch([keys for keys, _ in families], points, passes)
