"""The way into the store: Runs, or a Batch of them, in one transaction."""

from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from ..bundle import MAX_RUN_BYTES
from ..model.record import Record, digest
from ..model.runs import Run
from .batch import Batch, MeasurementRow, RunRow, batch_of, sql_columns
from .database import Connection, Store, naive_utc, stage
from .derive import touch, update_builds, update_series
from .forget import forget_runs
from .queries import load_runs
from .receipts import add_later_receipts
from .reimports import earlier_copies, leave_out_superseded
from .selection import Selection
from .twins import tell_twins_apart


@dataclass(frozen=True)
class Added:
    """How much was new."""

    runs: int
    measurements: int
    replaced: int = 0  # stored runs that a fuller reading of the same log took the place of
    copies: int = 0  # stored runs that are the same process under other options, and no longer count as evidence

    def __add__(self, other: "Added") -> "Added":
        return Added(*map(sum, zip(astuple(self), astuple(other), strict=True)))


def add_runs(store: Store, runs: Iterable[Run], uploader: str | None = None) -> Added:
    """Store runs, all or none. What is already there, by run id and place in the run, stays as it is."""
    return add_batch(store, batch_of(tell_twins_apart(store, runs)), uploader)


def add_batch(store: Store, batch: Batch, uploader: str | None = None, import_id: str | None = None) -> Added:
    with store.transaction() as connection:
        _stage(connection, "incoming_runs", sql_columns(RunRow), batch.runs)
        _stage(connection, "incoming_measurements", sql_columns(MeasurementRow), batch.measurements)
        # A known run may have grown, but only its own sender may add to it.
        connection.execute(
            """
            CREATE OR REPLACE TEMP TABLE known AS
            SELECT id, key, uploader IS NOT DISTINCT FROM ? AS own, new.source
            FROM runs JOIN incoming_runs new USING (id)
            """,
            [uploader],
        )
        add_later_receipts(connection, uploader)
        connection.execute("""
            DELETE FROM incoming_runs WHERE id IN (SELECT id FROM known);
            DELETE FROM incoming_measurements USING (
                SELECT id, own, max(ordinal) AS last FROM known JOIN measurements ON run_key = key GROUP BY ALL
            ) WHERE run = id AND (ordinal <= last OR NOT own)
        """)
        stale = leave_out_superseded(connection, batch, uploader, import_id)
        [(runs, measurements)] = connection.execute(
            "SELECT (SELECT count(*) FROM incoming_runs), (SELECT count(*) FROM incoming_measurements)"
        ).fetchall()
        copies = 0
        if measurements:
            _insert(connection, batch, uploader, import_id)
            twins, copies = earlier_copies(connection, uploader, stale)
            stale |= twins
        if stale and import_id:
            _keep_for_undoing(store, list(stale), import_id)
        if stale:
            forget_runs(store, Selection(runs=list(stale)))
        return Added(runs - len(stale), max(measurements - sum(stale.values()), 0), len(stale), copies)


def _keep_for_undoing(store: Store, ids: list[str], import_id: str) -> None:
    rows = [{"id": run.id, "record": run} for run in load_runs(store, Selection(runs=ids))]
    with store.session() as connection:
        stage(connection, "leaving", {"id": "VARCHAR", "record": "JSON"}, rows)
        connection.execute(
            "INSERT INTO replaced_runs SELECT ?, import_id, uploader, record FROM leaving JOIN runs USING (id)",
            [import_id],
        )


def _insert(connection: Connection, batch: Batch, uploader: str | None, import_id: str | None) -> None:
    _add_records(connection, "environments", batch.environments, "SELECT environment FROM incoming_runs")
    new_builds = _add_records(connection, "reported_builds", batch.builds, "SELECT build FROM incoming_runs")
    if _add_records(connection, "subjects", batch.topics, "SELECT topic FROM incoming_measurements"):
        update_series(connection, {topic.machine for topic in batch.topics})
    connection.execute(
        """
        INSERT INTO runs BY NAME
        SELECT
            (SELECT coalesce(max(key), 0) FROM runs) + row_number() OVER (ORDER BY run.rowid) AS key,
            run.* EXCLUDE (build, environment)
                REPLACE (coalesce(purpose, 'history') AS purpose, coalesce(simulated, false) AS simulated),
            b.key AS reported_build_key, e.key AS environment_key, ? AS uploader, ? AS stored_at,
            ? AS import_id
        FROM incoming_runs AS run
        JOIN reported_builds_keys AS b ON b.index = run.build JOIN environments_keys AS e ON e.index = run.environment
        ORDER BY key
        """,
        [uploader, naive_utc(datetime.now(UTC)), import_id],
    )
    if new_builds:
        update_builds(connection)  # their runs say which of them are the mainline's
    connection.execute("""
        INSERT INTO measurements BY NAME
        SELECT
            runs.key AS run_key, s.key AS subject_key, reported_build_key, environment_key,
            purpose = 'control' AS control, new.* EXCLUDE (run, topic)
        FROM incoming_measurements AS new
        JOIN runs ON runs.id = new.run JOIN subjects_keys AS s ON s.index = new.topic
        ORDER BY run_key, ordinal
    """)
    touch(connection, "SELECT key FROM subjects_keys")


def _add_records(connection: Connection, table: str, records: Sequence[Record], used: str) -> int:
    """Add the used records that `table` lacks and count them. `<table>_keys` then maps list index to key."""
    rows = [{"index": index, "id": digest(record), "record": record} for index, record in enumerate(records)]
    stage(connection, "offered", {"index": "INTEGER", "id": "VARCHAR", "record": "JSON"}, rows)
    [(added,)] = connection.execute(f"""
        DELETE FROM offered WHERE index NOT IN ({used});
        INSERT INTO {table} (key, id, record)
        SELECT (SELECT coalesce(max(key), 0) FROM {table}) + row_number() OVER (ORDER BY min(index)), id, first(record)
        FROM offered ANTI JOIN {table} USING (id) GROUP BY id
    """).fetchall()
    connection.execute(
        f"CREATE OR REPLACE TEMP TABLE {table}_keys AS SELECT index, key FROM offered JOIN {table} USING (id)"
    )
    return added


def _stage(connection: Connection, name: str, columns: dict[str, str], rows: bytearray) -> None:
    # DuckDB parses a file several times as fast as it does the same JSON in a parameter.
    with TemporaryDirectory() as folder:
        (path := Path(folder, "rows.jsonl")).write_bytes(rows)
        connection.execute(
            f"CREATE OR REPLACE TEMP TABLE {name} AS FROM read_ndjson(?, columns = {columns}, maximum_object_size = ?)",
            [str(path), min(len(rows), 2 * MAX_RUN_BYTES) + 1],
        )
