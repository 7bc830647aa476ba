"""What analysis keeps in the store: each series' summary, the changes, and people's triage."""

import uuid
from collections.abc import Mapping, Sequence
from datetime import UTC
from typing import TYPE_CHECKING

import msgspec

from ..model.changes import Change, Triage
from ..model.record import to_json
from ..model.runs import Build
from ..model.series import Series
from .database import NOW, Store, stage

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


def read_changes(store: Store) -> list[Change]:
    with store.session() as connection:
        rows = connection.execute("SELECT record FROM findings").fetchall()
    return [msgspec.json.decode(record, type=Change) for (record,) in rows]


def write_analysis(
    store: Store, snapshot: "Snapshot", summaries: Mapping[int, object], changes: Sequence[Change]
) -> str | None:
    """Store what differs from the snapshot, and give the new token; or None if another analysis got there first."""
    token = uuid.uuid4().hex
    new_summaries = [
        {"series_key": key, "stamp": stamp, "record": to_json(summaries[key])} for key, stamp in snapshot.stale.items()
    ]
    stored = {change.id: change for change in snapshot.changes}
    unchanged = {change.id for change in changes if stored.get(change.id) == change}
    rows = [_row(change) for change in changes if change.id not in unchanged]
    with store.transaction() as connection:
        if connection.execute("SELECT (SELECT token FROM analysis)").fetchall() != [(snapshot.token,)]:
            return None
        stage(connection, "new_summaries", _SUMMARY_COLUMNS, new_summaries)
        stage(connection, "new_findings", dict.fromkeys(_CHANGE_COLUMNS, "VARCHAR"), rows)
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


def _row(change: Change) -> dict[str, str | None]:
    start, end = change.start and change.start.name, change.end.name
    values = (change.id, change.kind, change.cause, change.state, start, end, change.headline, to_json(change))
    return dict(zip(_CHANGE_COLUMNS, values, strict=True))


def read_triage(store: Store) -> dict[str, Triage]:
    with store.session() as connection:
        rows = connection.execute("SELECT id, state, note, link, triaged_at FROM triage").fetchall()
    return {
        id: Triage(state=state, note=note, link=link, at=at.replace(tzinfo=UTC)) for id, state, note, link, at in rows
    }


def write_triage(store: Store, id: str, triage: Triage) -> None:
    with store.transaction() as connection:
        connection.execute("DELETE FROM triage WHERE id = ?", [id])
        connection.execute(
            f"INSERT INTO triage VALUES (?, ?, ?, ?, {NOW})", [id, triage.state, triage.note, triage.link]
        )


def count_runs_to_outvote(store: Store, series: Sequence[Series], build: Build) -> int:
    """By how many a build's other runs outnumber its reruns, in the series where that is most."""
    query = """
        SELECT count(*) - 2 * count(*) FILTER (purpose = 'confirm') FROM keyed_results
        WHERE series IN (SELECT unnest(?)) AND build = ? AND value IS NOT NULL AND purpose != 'control' GROUP BY series
    """
    with store.session() as connection:
        rows = connection.execute(query, [[one.id for one in series], build.name]).fetchall()
    return max((count for (count,) in rows), default=0)
