"""Keep the derived tables, `builds` and `series`, true to what runs reported."""

from collections.abc import Collection
from functools import partial

import msgspec

from ..model.branches import label_branches
from ..model.mainline import combine, merge_builds, positions
from ..model.record import to_json
from ..model.runs import Build
from ..model.series import Aliases, Topic, derive_series
from .branches import load_sightings
from .database import Connection, Store, stage

_BUILD_COLUMNS = {
    "key": "INTEGER",
    "position": "INTEGER",
    "name": "VARCHAR",
    "commit": "VARCHAR",
    "number": "BIGINT",
    "label": "VARCHAR",
    "record": "JSON",
    "reports": "INTEGER[]",
}


def set_aliases(store: Store, aliases: Aliases) -> None:
    """Remember the user's aliases, and derive every series again if they changed."""
    with store.session() as connection:
        if aliases == _aliases(connection):
            return
    with store.transaction(derived=True) as connection:
        connection.execute("DELETE FROM aliases")
        connection.execute("INSERT INTO aliases VALUES (?)", [to_json(aliases)])
        update_series(connection)


def update_builds(connection: Connection) -> None:
    decode = msgspec.json.Decoder(Build).decode
    kept = _builds_before_the_new(connection)
    rows = connection.execute(
        "SELECT key, record FROM reported_builds WHERE build_key IS NULL OR ? = 0", [kept]
    ).fetchall()
    reported = {key: decode(record) for key, record in rows}
    reported = label_branches(reported, partial(load_sightings, connection))
    groups = merge_builds(reported)
    builds = {key: combine([reported[report] for report in reports]) for key, reports in groups.items()}
    places = {key: kept + position for key, position in positions(builds).items()}
    stage(
        connection,
        "merged",
        _BUILD_COLUMNS,
        [
            {
                "key": key,
                "position": places.get(key),
                "name": build.name,
                "commit": build.commit,
                "number": build.number,
                "label": build.label,
                "record": build,
                "reports": groups[key],
            }
            for key, build in builds.items()
        ],
    )
    connection.execute("CREATE OR REPLACE TEMP TABLE placed AS SELECT unnest(reports) AS report, * FROM merged")
    moved = connection.execute("""
        SELECT list(report) FROM placed
        JOIN reported_builds ON reported_builds.key = report JOIN builds ON builds.key = reported_builds.build_key
        WHERE builds.key != placed.key OR builds.record != placed.record
            OR (builds.position IS NULL) != (placed.position IS NULL)
    """).fetchall()[0][0]
    connection.execute("""
        UPDATE reported_builds SET build_key = placed.key FROM placed
        WHERE report = reported_builds.key AND build_key IS DISTINCT FROM placed.key
    """)
    if not kept:
        connection.execute("DELETE FROM builds")
    connection.execute("INSERT INTO builds BY NAME SELECT * EXCLUDE (reports) FROM merged ORDER BY position")
    if moved:
        touch(connection, "SELECT subject_key FROM measurements WHERE reported_build_key IN (SELECT unnest(?))", moved)


def _builds_before_the_new(connection: Connection) -> int:
    """The length of the mainline if the new reports only continue it, so that it can stay as it is. Otherwise 0.

    A long history is imported in parts, and each would derive all the builds again.
    """
    [(length,)] = connection.execute("""
        WITH new AS (
            SELECT (record->>'number')::BIGINT AS number, record->>'commit' AS commit
            FROM reported_builds WHERE build_key IS NULL
        )
        SELECT count(position) FROM builds
        WHERE (SELECT bool_and(coalesce(number > (SELECT max(number) FROM builds), false)) FROM new)
            AND NOT EXISTS (FROM reported_builds WHERE (record->>'committed_at') IS NOT NULL)
            AND NOT EXISTS (
                FROM new JOIN builds AS old ON left(new.commit, 4) = left(old.commit, 4)
                WHERE starts_with(new.commit, old.commit) OR starts_with(old.commit, new.commit)
            )
    """).fetchall()
    return length


def update_series(connection: Connection, machines: Collection[str] | None = None) -> None:
    """Derive the series of these machines, or of all."""
    aliases = _aliases(connection)
    names = None
    if machines is not None:
        renamed = {aliases.machine.get(machine, machine) for machine in machines}
        names = [*renamed, *(old for old, new in aliases.machine.items() if new in renamed)]
    rows = connection.execute(
        "SELECT key, record FROM subjects WHERE $1::VARCHAR[] IS NULL OR list_contains($1, record->>'machine') "
        "ORDER BY key",
        [names],
    ).fetchall()
    decode = msgspec.json.Decoder(Topic).decode
    topics = [decode(record) for _, record in rows]
    derived = derive_series(topics, aliases)
    links = [{"subject": key, "id": series.id} for (key, _), series in zip(rows, derived, strict=True)]
    stage(connection, "links", {"subject": "INTEGER", "id": "VARCHAR"}, links)
    records = [{"id": series.id, "record": series} for series in {s.id: s for s in derived}.values()]
    stage(connection, "derived", {"id": "VARCHAR", "record": "JSON"}, records)
    connection.execute("""
        INSERT INTO series (key, id)
        SELECT (SELECT coalesce(max(key), 0) FROM series) + row_number() OVER (ORDER BY derived.rowid), id
        FROM derived ANTI JOIN series USING (id);

        UPDATE series SET
            machine = new.record->>'machine', device = new.record->>'device', device_id = new.record->>'device_id',
            driver = new.record->>'driver', policy = new.record->>'policy', benchmark = new.record->>'benchmark',
            model = new.record->>'model', test = new.record->>'test', unit = new.record->>'unit',
            size_bytes = (new.record->>'size_bytes')::BIGINT, op = new.record->>'op',
            calls = (new.record->>'calls')::DOUBLE, record = new.record, revision = nextval('revisions')
        FROM derived AS new WHERE new.id = series.id AND new.record IS DISTINCT FROM series.record;

        CREATE OR REPLACE TEMP TABLE relinked AS
        SELECT subject, subjects.series_key AS old_key, series.key AS new_key
        FROM links JOIN series USING (id) JOIN subjects ON subjects.key = subject
        WHERE subjects.series_key IS DISTINCT FROM series.key;

        UPDATE subjects SET series_key = new_key FROM relinked WHERE subject = key;
        UPDATE series SET revision = nextval('revisions')
        WHERE key IN (SELECT old_key FROM relinked UNION SELECT new_key FROM relinked);

        CREATE OR REPLACE TEMP TABLE ended AS
        SELECT old.id, arg_min(new.id, subject) AS successor
        FROM relinked JOIN series AS old ON old.key = old_key JOIN series AS new ON new.key = new_key
        WHERE old_key NOT IN (SELECT series_key FROM subjects WHERE series_key IS NOT NULL) GROUP BY old.id;

        DELETE FROM series WHERE NOT EXISTS (FROM subjects WHERE series_key = series.key);
        UPDATE former_series SET successor = ended.successor FROM ended WHERE former_series.successor = ended.id;
        INSERT INTO former_series FROM ended;
        DELETE FROM former_series WHERE id IN (SELECT id FROM series)
    """)


def former_series(store: Store) -> dict[str, str]:
    """For each id that a series once had, the one that it has now."""
    with store.session() as connection:
        return dict(connection.execute("SELECT id, successor FROM former_series").fetchall())


def former_model_names(store: Store) -> dict[str, set[str]]:
    """For each label that runs gave a model which is now shown under another name, those names."""
    with store.session() as connection:
        rows = connection.execute("""
            SELECT subjects.record->>'$.subject.model.label' AS label, list(DISTINCT model)
            FROM subjects JOIN series ON series.key = series_key WHERE op IS NULL AND label != model GROUP BY label
        """).fetchall()
    return {label: set(names) for label, names in rows}


def touch(connection: Connection, subject_keys: str, *parameters: object) -> None:
    """Mark the series of the subjects that a query selects as changed, so that they are analysed again."""
    connection.execute(
        "UPDATE series SET revision = nextval('revisions') "
        f"WHERE key IN (SELECT series_key FROM subjects WHERE key IN ({subject_keys}))",
        parameters,
    )


def _aliases(connection: Connection) -> Aliases:
    row = connection.execute("SELECT record FROM aliases").fetchone()
    return msgspec.json.decode(row[0], type=Aliases) if row else Aliases()
