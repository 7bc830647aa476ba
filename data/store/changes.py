"""What analysis keeps in the store: each series' summary, the latest list of changes, and people's triage."""

import uuid
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC
from typing import NamedTuple

import msgspec

from ..model.changes import Change, Triage
from ..model.record import to_json
from .database import NOW, Store, stage

_FINDING_COLUMNS: dict[str, str] = dict.fromkeys(
    ("id", "kind", "cause", "state", "from_build", "to_build", "headline", "record"), "VARCHAR"
)


class Standing(NamedTuple):
    token: str | None  # of the stored list
    analysed: str | None  # the stamp of the series that the list was made from
    stamp: str  # of the series as they are
    triage: dict[str, Triage]


def read_standing(store: Store, rules: int) -> Standing:
    """`rules` is the version of the analysis, which is part of every stamp."""
    with store.session() as connection:
        [(token, analysed, count, revisions)] = connection.execute(
            "SELECT (SELECT token FROM analysis), (SELECT stamp FROM analysis), count(*), sum(revision) FROM series"
        ).fetchall()
        rows = connection.execute("SELECT id, state, note, link, triaged_at FROM triage").fetchall()
    triage = {
        id: Triage(state=state, note=note, link=link, at=at.replace(tzinfo=UTC)) for id, state, note, link, at in rows
    }
    return Standing(token, analysed, f"{rules}/{count}/{revisions}", triage)


def read_revisions(store: Store) -> dict[int, int]:
    with store.session() as connection:
        return dict(connection.execute("SELECT key, revision FROM series").fetchall())


def read_summaries(store: Store) -> dict[int, tuple[str, str]]:
    """The stamp and the JSON of each series' summary."""
    with store.session() as connection:
        rows = connection.execute("SELECT series_key, stamp, record FROM summaries").fetchall()
    return {key: (stamp, record) for key, stamp, record in rows}


def read_changes(store: Store) -> list[Change]:
    with store.session() as connection:
        rows = connection.execute("SELECT record FROM findings").fetchall()
    decode = msgspec.json.Decoder(Change).decode
    return [decode(record) for (record,) in rows]


def write_analysis(
    store: Store,
    standing: Standing,
    summaries: Mapping[int, tuple[str, str]],
    changes: Sequence[Change],
    unchanged: Collection[str],
) -> str | None:
    """Store new summaries and the new list, and give its token; or None if another analysis got there first."""
    token = uuid.uuid4().hex
    rows = [{"series_key": key, "stamp": stamp, "record": record} for key, (stamp, record) in summaries.items()]
    findings = [
        {
            "id": c.id, "kind": c.kind, "cause": c.cause, "state": c.state, "from_build": c.start and c.start.name,
            "to_build": c.end.name, "headline": c.headline, "record": to_json(c),
        }
        for c in changes if c.id not in unchanged
    ]  # fmt: skip
    with store.transaction() as connection:
        if connection.execute("SELECT (SELECT token FROM analysis)").fetchall() != [(standing.token,)]:
            return None
        stage(connection, "new_summaries", {"series_key": "INTEGER", "stamp": "VARCHAR", "record": "VARCHAR"}, rows)
        stage(connection, "new_findings", _FINDING_COLUMNS, findings)
        connection.execute(
            "DELETE FROM findings WHERE id NOT IN (SELECT unnest(?::JSON::VARCHAR[]))", [to_json(list(unchanged))]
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
            [token, standing.stamp],
        )
    return token


def write_triage(store: Store, id: str, triage: Triage) -> None:
    with store.transaction() as connection:
        connection.execute("DELETE FROM triage WHERE id = ?", [id])
        connection.execute(
            f"INSERT INTO triage VALUES (?, ?, ?, ?, {NOW})", [id, triage.state, triage.note, triage.link]
        )
