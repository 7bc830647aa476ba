"""What analysis keeps in the store: each series' summary, the changes, and people's triage."""

import uuid
from collections.abc import Mapping, Sequence
from datetime import UTC
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from ..model.changes import Change, Shift, Triage
from ..model.profiles import PROFILE
from ..model.record import to_json
from ..model.runs import Build
from ..model.series import Series
from .database import NOW, Store, stage
from .derive import former_series

if TYPE_CHECKING:  # it would load NumPy
    from ..model.snapshot import Snapshot

_SUMMARY_COLUMNS = {"series_key": "INTEGER", "stamp": "VARCHAR", "record": "VARCHAR"}
_CHANGE_COLUMNS = ("id", "kind", "cause", "state", "from_build", "to_build", "headline", "record")


def read_stamps(store: Store, rules: int) -> tuple[str | None, str | None, str]:
    """The stored changes' token, the stamp of the series that they were made from, and that of the series now."""
    with store.session() as connection:
        [(token, analysed, count, revisions)] = connection.execute(
            "SELECT (SELECT token FROM analysis), (SELECT stamp FROM analysis), count(*), sum(revision) FROM series"
        ).fetchall()
    return token, analysed, f"{rules}/{count}/{revisions}"


def read_changes(store: Store, hidden: bool = False) -> list[Change]:
    """The listed records, before triage, or the hidden ones as well."""
    with store.session() as connection:
        rows = connection.execute("SELECT record FROM findings WHERE ? OR NOT hidden", [hidden]).fetchall()
    return [msgspec.json.decode(record, type=Change) for (record,) in rows]


def write_analysis(
    store: Store, snapshot: "Snapshot", summaries: Mapping[int, object], changes: Sequence[Change]
) -> str | None:
    """Store what differs from the snapshot, and give the new token; or None if another write got there first."""
    token = uuid.uuid4().hex
    new_summaries = [
        {"series_key": key, "stamp": stamp, "record": to_json(summaries[key])} for key, stamp in snapshot.stale.items()
    ]
    stored = {change.id: change for change in snapshot.changes}
    unchanged = {change.id for change in changes if stored.get(change.id) == change}
    rows = [_row(change) for change in changes if change.id not in unchanged]
    with store.transaction(derived=True) as connection:
        if connection.execute("SELECT (SELECT token FROM analysis)").fetchall() != [(snapshot.token,)]:
            return None
        stage(connection, "new_summaries", _SUMMARY_COLUMNS, new_summaries)
        stage(connection, "new_findings", dict.fromkeys(_CHANGE_COLUMNS, "VARCHAR") | {"hidden": "BOOLEAN"}, rows)
        connection.execute(
            "DELETE FROM findings WHERE id NOT IN (SELECT unnest(?::JSON::VARCHAR[]))", [to_json(unchanged)]
        )
        connection.execute(
            """
            DELETE FROM summaries
            WHERE series_key IN (SELECT series_key FROM new_summaries) OR series_key NOT IN (SELECT key FROM series);
            INSERT INTO summaries BY NAME FROM new_summaries;
            INSERT INTO findings BY NAME FROM new_findings;
            DELETE FROM analysis;
            INSERT INTO analysis VALUES (?, ?)
            """,
            [token, snapshot.stamp],
        )
    return token


def _row(change: Change) -> Mapping[str, object]:
    start, end = change.start and change.start.name, change.end.name
    values = (change.id, change.kind, change.cause, change.state, start, end, change.headline, to_json(change))
    return dict(zip(_CHANGE_COLUMNS, values, strict=True)) | {"hidden": change.hidden}


def read_triage(store: Store) -> dict[str, list[Triage]]:
    """What was said under each id, oldest first."""
    with store.session() as connection:
        rows = connection.execute(
            "SELECT id, state, note, link, triaged_at, author, seen FROM triage_history ORDER BY ordinal"
        ).fetchall()
        former = former_series(store) if rows else {}
    said: dict[str, list[Triage]] = {}
    for id, state, note, link, at, author, seen in rows:
        shifts = with_current_ids(msgspec.json.decode(seen, type=tuple[Shift, ...]), former)
        entry = Triage(state=state, note=note, link=link, at=at.replace(tzinfo=UTC), by=author, seen=shifts)
        said.setdefault(id, []).append(entry)
    return said


def with_current_ids(shifts: Sequence[Shift], former: Mapping[str, str]) -> tuple[Shift, ...]:
    return tuple(
        replace(shift, series=replace(shift.series, id=former[shift.series.id])) if shift.series.id in former else shift
        for shift in shifts
    )


def add_triage(store: Store, id: str, entry: Triage, analyse_again: bool) -> None:
    """The token changes, so that an analysis which began without this word is not stored."""
    with store.transaction() as connection:
        connection.execute(
            f"""
            INSERT INTO triage_history (ordinal, id, state, note, link, triaged_at, author, seen)
            SELECT coalesce(max(ordinal), 0) + 1, ?, ?, ?, ?, {NOW}, ?, ? FROM triage_history
            """,
            [id, entry.state, entry.note, entry.link, entry.by, to_json(entry.seen)],
        )
        connection.execute(
            "UPDATE analysis SET token = ?, stamp = if(?, NULL, stamp)", [uuid.uuid4().hex, analyse_again]
        )


def ops_of_model(store: Store, like: Sequence[Series]) -> dict[int, Series]:
    """The ops that were profiled with the model, and on the device, of any of these series."""
    wanted = {f"{one.machine}/{one.device_id or ''}/{one.model or ''}" for one in like}
    with store.session() as connection:
        rows = connection.execute(
            "SELECT key, record FROM series WHERE benchmark = ? AND op IS NOT NULL "
            "AND machine IN (SELECT unnest(?::VARCHAR[])) "
            "AND concat(machine, '/', device_id, '/', model) IN (SELECT unnest(?::JSON::VARCHAR[]))",
            [PROFILE, list({one.machine for one in like}), to_json(wanted)],
        ).fetchall()
    return {key: msgspec.json.decode(record, type=Series) for key, record in rows}


def count_runs_to_outvote(store: Store, series: Sequence[Series], build: Build) -> int:
    """By how many a build's other runs outnumber its reruns, in the series where that is most."""
    query = """
        SELECT count(*) - 2 * count(*) FILTER (purpose = 'confirm') FROM keyed_results
        WHERE series IN (SELECT unnest(?)) AND build = ? AND value IS NOT NULL AND purpose != 'control' GROUP BY series
    """
    with store.session() as connection:
        rows = connection.execute(query, [[one.id for one in series], build.name]).fetchall()
    return max((count for (count,) in rows), default=0)
