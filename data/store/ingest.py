"""The way into the store: Runs, or a Batch of them, in one transaction."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from ..bundle import MAX_RUN_BYTES
from ..model.record import Record, digest, to_json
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

_KEYS = "(?::JSON::INTEGER[])"


@dataclass(frozen=True)
class Added:
    """How much was new."""

    runs: int
    measurements: int
    replaced: int = 0  # stored runs that a fuller reading of the same log took the place of
    copies: int = 0  # stored runs that are the same process under other options, and no longer count as evidence

    def __add__(self, other: "Added") -> "Added":
        return Added(*map(sum, zip(astuple(self), astuple(other), strict=True)))


class _Stored(NamedTuple):
    """Where a batch's list of records is in their table."""

    keys: str  # a JSON array, for `_KEYS`; a list would be far slower to pass
    any_new: bool


def add_runs(store: Store, runs: Iterable[Run], uploader: str | None = None) -> Added:
    """Store runs, all or none. What is already there, by run id and place in the run, stays as it is."""
    return add_batch(store, batch_of(tell_twins_apart(store, runs)), uploader)


def add_batch(store: Store, batch: Batch, uploader: str | None = None, import_id: str | None = None) -> Added:
    with store.transaction() as connection:
        _stage(connection, "incoming_runs", sql_columns(RunRow), batch.runs)
        _stage(connection, "incoming_measurements", sql_columns(MeasurementRow), batch.measurements)
        _leave_out_known(connection, uploader)
        # Planning a query takes milliseconds, and a measuring job stores its runs one at a time.
        stale = leave_out_superseded(connection, batch, uploader, import_id) if batch.has_imports else {}
        [(runs, measurements)] = connection.execute(
            "SELECT (SELECT count(*) FROM incoming_runs), (SELECT count(*) FROM incoming_measurements)"
        ).fetchall()
        copies = 0
        if measurements:
            _insert(connection, batch, uploader, import_id)
        if measurements and batch.has_imports:
            twins, copies = earlier_copies(connection, uploader, stale)
            stale |= twins
        if stale and import_id:
            _keep_for_undoing(store, list(stale), import_id)
        if stale:
            forget_runs(store, Selection(runs=list(stale)))
        return Added(runs - len(stale), max(measurements - sum(stale.values()), 0), len(stale), copies)


@contextmanager
def one_of_many(store: Store, threads: int) -> Iterator[None]:
    """The transaction of one part of a long write, which leaves the other cores to whoever reads the next part.

    At each checkpoint DuckDB would join the tables' last row groups, and compress them again. That can wait.
    """
    with store.session() as connection:
        connection.execute(f"SET threads = {threads:d}; SET max_vacuum_tasks = 0")
        with store.transaction():
            yield
        # After an error the engine is not used again, so its settings do not matter.
        connection.execute("CHECKPOINT; RESET threads; RESET max_vacuum_tasks")


def _leave_out_known(connection: Connection, uploader: str | None) -> None:
    """A known run may have grown, but only its own sender may add to it."""
    [(found,)] = connection.execute(
        """
        CREATE OR REPLACE TEMP TABLE known AS
        SELECT id, key, uploader IS NOT DISTINCT FROM ? AS own, new.source FROM runs JOIN incoming_runs new USING (id)
        """,
        [uploader],
    ).fetchall()
    if found:
        add_later_receipts(connection, uploader)
        connection.execute("""
            DELETE FROM incoming_runs WHERE id IN (SELECT id FROM known);
            DELETE FROM incoming_measurements USING (
                SELECT id, own, max(ordinal) AS last FROM known JOIN measurements ON run_key = key GROUP BY ALL
            ) WHERE run = id AND (ordinal <= last OR NOT own)
        """)


def _keep_for_undoing(store: Store, ids: list[str], import_id: str) -> None:
    rows = [{"id": run.id, "record": run} for run in load_runs(store, Selection(runs=ids))]
    with store.session() as connection:
        stage(connection, "leaving", {"id": "VARCHAR", "record": "JSON"}, rows)
        connection.execute(
            "INSERT INTO replaced_runs SELECT ?, import_id, uploader, record FROM leaving JOIN runs USING (id)",
            [import_id],
        )


def _insert(connection: Connection, batch: Batch, uploader: str | None, import_id: str | None) -> None:
    environments = _add_records(connection, "environments", batch.environments, "SELECT environment FROM incoming_runs")
    builds = _add_records(connection, "reported_builds", batch.builds, "SELECT build FROM incoming_runs")
    subjects = _add_records(connection, "subjects", batch.topics, "SELECT topic FROM incoming_measurements")
    if subjects.any_new:
        update_series(connection, {topic.machine for topic in batch.topics})
    connection.execute(
        f"""
        INSERT INTO runs BY NAME
        SELECT
            (SELECT coalesce(max(key), 0) FROM runs) + row_number() OVER (ORDER BY rowid) AS key,
            * EXCLUDE (build, environment)
                REPLACE (coalesce(purpose, 'history') AS purpose, coalesce(simulated, false) AS simulated),
            {_KEYS}[build + 1] AS reported_build_key, {_KEYS}[environment + 1] AS environment_key,
            ? AS uploader, ? AS stored_at, ? AS import_id
        FROM incoming_runs ORDER BY key
        """,
        [builds.keys, environments.keys, uploader, naive_utc(datetime.now(UTC)), import_id],
    )
    if builds.any_new:
        update_builds(connection)  # their runs say which of them are the mainline's
    connection.execute(
        f"""
        INSERT INTO measurements BY NAME
        SELECT
            runs.key AS run_key, {_KEYS}[topic + 1] AS subject_key, reported_build_key, environment_key,
            purpose = 'control' AS control, new.* EXCLUDE (run, topic)
        FROM incoming_measurements AS new JOIN runs ON runs.id = new.run
        ORDER BY run_key, ordinal
        """,
        [subjects.keys],
    )
    touch(connection, f"SELECT {_KEYS}[topic + 1] FROM incoming_measurements", subjects.keys)


def _add_records(connection: Connection, table: str, records: Sequence[Record], used: str) -> _Stored:
    """Add the records that `table` lacks, of those whose indices the query `used` selects."""
    ids = [digest(record) for record in records]
    stored = f"SELECT id, key FROM {table} WHERE id IN (SELECT unnest(?::JSON::VARCHAR[]))"
    keys = dict(connection.execute(stored, [to_json(ids)]).fetchall())
    new = {}
    if not all(id in keys for id in ids):
        [(indices, last)] = connection.execute(
            f"SELECT list(DISTINCT #1), (SELECT coalesce(max(key), 0) FROM {table}) FROM ({used})"
        ).fetchall()
        new = {ids[index]: records[index] for index in sorted(indices or ()) if ids[index] not in keys}
        keys |= {id: key for key, id in enumerate(new, last + 1)}
    if new:
        rows = [{"key": keys[id], "id": id, "record": record} for id, record in new.items()]
        stage(connection, "new_records", {"key": "INTEGER", "id": "VARCHAR", "record": "JSON"}, rows)
        connection.execute(f"INSERT INTO {table} BY NAME FROM new_records")
    return _Stored(to_json([keys.get(id) for id in ids]), bool(new))


def _stage(connection: Connection, name: str, columns: dict[str, str], rows: bytearray) -> None:
    # DuckDB parses a file several times as fast as it does the same JSON in a parameter.
    with TemporaryDirectory() as folder:
        (path := Path(folder, "rows.jsonl")).write_bytes(rows)
        connection.execute(
            f"CREATE OR REPLACE TEMP TABLE {name} AS FROM read_ndjson(?, columns = {columns}, maximum_object_size = ?)",
            [str(path), min(len(rows), 2 * MAX_RUN_BYTES) + 1],
        )
