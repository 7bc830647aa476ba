"""The way into the store: Runs, or for large imports the same thing in columns."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol, TypeVar

from msgspec import Raw, Struct
from msgspec.json import Encoder
from msgspec.structs import replace

from .bundle import MAX_RUN_BYTES
from .derive import touch, update_builds, update_series
from .forget import forget_runs
from .kin import retold
from .privacy import scrubbed
from .record import Record, digest, to_json
from .runs import Build, Environment, Measurement, Run
from .selection import Selection
from .series import Topic
from .store import Connection, Store, stage

RUN_COLUMNS = {
    "id": "VARCHAR", "machine": "VARCHAR", "build": "INTEGER", "environment": "INTEGER", "policy": "VARCHAR",
    "variables": "JSON", "started_at": "TIMESTAMP", "seconds": "DOUBLE", "command": "VARCHAR", "source": "VARCHAR",
    "purpose": "VARCHAR", "job": "VARCHAR", "note": "VARCHAR", "simulated": "BOOLEAN",
    "failure": "VARCHAR", "signature": "VARCHAR", "log": "VARCHAR",
}  # fmt: skip
MEASUREMENT_COLUMNS = {
    "run": "VARCHAR", "ordinal": "INTEGER", "topic": "INTEGER",
    "value": "DOUBLE", "stddev": "DOUBLE", "samples": "DOUBLE[]", "extra": "JSON",
}  # fmt: skip

_FIGURES = b"0123456789.,-[]"
_encoder = Encoder()

R = TypeVar("R", bound=Record)


class _RunRow(Struct, gc=False, omit_defaults=True):
    id: str
    machine: str
    build: int
    policy: str
    started_at: datetime | None = None
    seconds: float | None = None
    purpose: str | None = None
    job: str | None = None
    simulated: bool = False
    environment: int | None = None
    variables: dict[str, str] | None = None
    command: str | None = None
    source: str | None = None
    note: str | None = None
    failure: str | None = None
    signature: str | None = None
    log: str | None = None


class _MeasurementRow(Struct, gc=False):
    run: str
    ordinal: int
    topic: int
    value: float | None
    stddev: float | None
    samples: tuple[float, ...] | None
    extra: Any


class ArrowTable(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


@dataclass
class Batch:
    """Runs in columns. `build`, `environment` and `topic` index the lists; `run` is a run's id.

    Rows come as JSON Lines, or as an Arrow table, which may leave out the columns that it has nothing for.
    Their text must be scrubbed already.
    """

    builds: list[Build] = field(default_factory=list)
    environments: list[Environment] = field(default_factory=list)
    topics: list[Topic] = field(default_factory=list)
    runs: bytes | ArrowTable = b""
    measurements: bytes | ArrowTable = b""


@dataclass(frozen=True)
class Added:
    """How much was new."""

    runs: int
    measurements: int
    replaced: int = 0  # stored runs that a fuller reading of the same log took the place of

    def __add__(self, other: "Added") -> "Added":
        return Added(self.runs + other.runs, self.measurements + other.measurements, self.replaced + other.replaced)


def add_runs(store: Store, runs: Iterable[Run], uploader: str | None = None) -> Added:
    """Store runs, all or none. What is already there, by run id and place in the run, stays as it is."""
    return add_batch(store, batch_of(runs), uploader)


def add_batch(store: Store, batch: Batch, uploader: str | None = None) -> Added:
    with store.transaction() as connection:
        _stage(connection, "incoming_runs", RUN_COLUMNS, batch.runs)
        _stage(connection, "incoming_measurements", MEASUREMENT_COLUMNS, batch.measurements)
        # A known run may have grown, but only its own sender may add to it.
        connection.execute(
            """
            CREATE OR REPLACE TEMP TABLE known AS
            SELECT id, key, uploader IS NOT DISTINCT FROM ? AS own, new.source
            FROM runs JOIN incoming_runs new USING (id)
            """,
            [uploader],
        )
        connection.execute("""
            DELETE FROM incoming_runs WHERE id IN (SELECT id FROM known);
            DELETE FROM incoming_measurements USING (
                SELECT id, own, max(ordinal) AS last FROM known JOIN measurements ON run_key = key GROUP BY ALL
            ) WHERE run = id AND (ordinal <= last OR NOT own)
        """)
        lesser = retold(connection, batch.builds, batch.topics, uploader)
        stale = _set_aside(connection, lesser) if lesser else {}
        [(runs, measurements)] = connection.execute(
            "SELECT (SELECT count(*) FROM incoming_runs), (SELECT count(*) FROM incoming_measurements)"
        ).fetchall()
        if measurements:
            _insert(connection, batch, uploader)
        if stale:
            forget_runs(store, Selection(runs=list(stale)))
        return Added(runs - len(stale), max(measurements - sum(stale.values()), 0), len(stale))


def _set_aside(connection: Connection, ids: list[str]) -> dict[str, int]:
    """Take these runs out of what is coming in. Those that are stored are returned, with their sizes."""
    stage(connection, "lesser", {"id": "VARCHAR"}, [{"id": run} for run in ids])
    stored = connection.execute("""
        DELETE FROM incoming_runs WHERE id IN (FROM lesser);
        DELETE FROM incoming_measurements WHERE run IN (FROM lesser);
        SELECT id, count(*) FROM lesser JOIN runs USING (id) JOIN measurements ON run_key = key GROUP BY id
    """)
    return dict(stored.fetchall())


def _insert(connection: Connection, batch: Batch, uploader: str | None) -> None:
    _intern(connection, "environments", batch.environments, "SELECT environment FROM incoming_runs")
    if _intern(connection, "reported_builds", batch.builds, "SELECT build FROM incoming_runs"):
        update_builds(connection)
    if _intern(connection, "subjects", batch.topics, "SELECT topic FROM incoming_measurements"):
        update_series(connection, {topic.machine for topic in batch.topics})
    connection.execute(
        """
        INSERT INTO runs BY NAME
        SELECT
            (SELECT coalesce(max(key), 0) FROM runs) + row_number() OVER (ORDER BY run.rowid) AS key,
            run.* EXCLUDE (build, environment)
                REPLACE (coalesce(purpose, 'history') AS purpose, coalesce(simulated, false) AS simulated),
            b.key AS reported_build_key, e.key AS environment_key, ? AS uploader, ? AS stored_at
        FROM incoming_runs AS run
        JOIN reported_builds_keys AS b ON b.index = run.build JOIN environments_keys AS e ON e.index = run.environment
        ORDER BY key
        """,
        [uploader, _utc(datetime.now(UTC))],
    )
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


def _intern(connection: Connection, table: str, records: Sequence[Record], used: str) -> int:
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


def _stage(connection: Connection, name: str, columns: dict[str, str], rows: bytes | ArrowTable) -> None:
    if not isinstance(rows, bytes):
        stage(connection, name, columns, [])
        connection.register("arrow_rows", rows)
        connection.execute(f"INSERT INTO {name} BY NAME FROM arrow_rows")
        connection.unregister("arrow_rows")
        return
    # DuckDB parses a file several times as fast as it does the same JSON in a parameter.
    with TemporaryDirectory() as folder:
        (path := Path(folder, "rows.jsonl")).write_bytes(rows)
        connection.execute(
            f"CREATE OR REPLACE TEMP TABLE {name} AS FROM read_ndjson(?, columns = {columns}, maximum_object_size = ?)",
            [str(path), min(len(rows), 2 * MAX_RUN_BYTES) + 1],
        )


def batch_of(runs: Iterable[Run]) -> Batch:
    """A reader's runs share their subjects, builds and environments, so each object is worked on once."""
    batch = Batch()
    indices: dict[tuple[type, str], int] = {}

    def index(records: list[R], record: R) -> int:
        place = indices.setdefault((type(record), to_json(record)), len(records))
        if place == len(records):
            records.append(record)
        return place

    fullest: dict[str, Run] = {}
    for run in runs:
        if run.id not in fullest or len(run.measurements) > len(fullest[run.id].measurements):
            fullest[run.id] = run
    texts: dict[object, tuple[Any, ...]] = {}
    builds: dict[Build, int] = {}
    topics: dict[tuple[str, str], dict[int, int]] = defaultdict(dict)
    run_rows, measurement_rows = [], []
    for run in fullest.values():
        name, machine, policy = run.id, run.machine, run.policy.name
        shape = id(run.environment), id(run.policy), run.failure, run.command, run.source, run.note
        if (text := texts.get(shape)) is None:
            clean = scrubbed(replace(run, measurements=tuple(m for m in run.measurements if m.value is None)))
            text = texts[shape] = index(batch.environments, clean.environment), *_text_columns(clean)
        if (build := builds.get(run.build)) is None:
            build = builds[run.build] = index(batch.builds, run.build)
        started = run.started_at if not run.started_at or run.started_at.tzinfo is UTC else _utc(run.started_at)
        run_rows.append(
            _RunRow(name, machine, build, policy, started, run.seconds, run.purpose, run.job, run.simulated, *text)
        )
        own_topics = topics[machine, policy]
        for ordinal, m in enumerate(run.measurements):
            if (topic := own_topics.get(id(m.subject))) is None:
                topic = own_topics[id(m.subject)] = index(batch.topics, Topic(machine, policy, _clean(m).subject))
            extra = None
            if m.extra:
                encoded = _encoder.encode(m.extra)
                extra = Raw(encoded) if _only_figures(encoded.translate(None, _FIGURES)) else _clean(m).extra
            measurement_rows.append(_MeasurementRow(name, ordinal, topic, m.value, m.stddev, m.samples or None, extra))
    batch.runs, batch.measurements = _encoder.encode_lines(run_rows), _encoder.encode_lines(measurement_rows)
    return batch


def _clean(measurement: Measurement) -> Measurement:
    return scrubbed(Run(id="-", machine="-", measurements=(replace(measurement, value=0.0),))).measurements[0]


@lru_cache(maxsize=1024)
def _only_figures(skeleton: bytes) -> bool:
    """Whether JSON, with its digits taken out, holds only numbers and times, and so has nothing to scrub."""
    return re.fullmatch(rb'\{(?:"\w+":(?:"T::Z")?)*\}', skeleton) is not None


def _text_columns(run: Run) -> tuple[Any, ...]:
    failure = (run.failure.kind, run.failure.signature, run.failure.log) if run.failure else ()
    return run.policy.variables or None, run.command, run.source, run.note, *failure


def _utc(time: datetime) -> datetime:
    return time.astimezone(UTC).replace(tzinfo=None)
