"""The way into the store: Runs, or for large imports the same thing in columns."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, Protocol, TypeVar, cast

from msgspec import Raw, Struct
from msgspec.json import Encoder
from msgspec.structs import replace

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
_encode = Encoder().encode

R = TypeVar("R", bound=Record)


class _Row(Struct, gc=False):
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

    Rows come as a JSON array, or as an Arrow table, which may leave out the columns that it has nothing for.
    Their text must be scrubbed already.
    """

    builds: list[Build] = field(default_factory=list)
    environments: list[Environment] = field(default_factory=list)
    topics: list[Topic] = field(default_factory=list)
    runs: Raw | ArrowTable = field(default_factory=lambda: Raw(b"[]"))
    measurements: Raw | ArrowTable = field(default_factory=lambda: Raw(b"[]"))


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


def _stage(connection: Connection, name: str, columns: dict[str, str], rows: Raw | ArrowTable) -> None:
    stage(connection, name, columns, cast(Any, rows) if isinstance(rows, Raw) else [])
    if not isinstance(rows, Raw):
        connection.register("arrow_rows", rows)
        connection.execute(f"INSERT INTO {name} BY NAME FROM arrow_rows")
        connection.unregister("arrow_rows")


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
    texts: dict[object, dict[str, Any]] = {}
    builds: dict[Build, int] = {}
    topics: dict[tuple[str, str], dict[int, int]] = defaultdict(dict)
    run_rows, measurement_rows = [], []
    for run in fullest.values():
        name, machine, policy = run.id, run.machine, run.policy.name
        shape = (
            id(run.environment),
            policy,
            *run.policy.variables.items(),
            run.failure,
            run.command,
            run.source,
            run.note,
        )
        if (text := texts.get(shape)) is None:
            clean = scrubbed(replace(run, measurements=tuple(m for m in run.measurements if m.value is None)))
            text = texts[shape] = _text_columns(clean) | {"environment": index(batch.environments, clean.environment)}
        if (build := builds.get(run.build)) is None:
            build = builds[run.build] = index(batch.builds, run.build)
        run_rows.append({
            "id": name, "machine": machine, "build": build, "policy": policy, "seconds": run.seconds, "job": run.job,
            "started_at": run.started_at and _utc(run.started_at), "purpose": run.purpose, "simulated": run.simulated,
            **text,
        })  # fmt: skip
        own_topics = topics[machine, policy]
        for ordinal, m in enumerate(run.measurements):
            if (topic := own_topics.get(id(m.subject))) is None:
                topic = own_topics[id(m.subject)] = index(batch.topics, Topic(machine, policy, _clean(m).subject))
            extra = None
            if m.extra:
                encoded = _encode(m.extra)
                extra = Raw(encoded) if _only_figures(encoded.translate(None, _FIGURES)) else _clean(m).extra
            measurement_rows.append(_Row(name, ordinal, topic, m.value, m.stddev, m.samples or None, extra))
    batch.runs, batch.measurements = Raw(_encode(run_rows)), Raw(_encode(measurement_rows))
    return batch


def _clean(measurement: Measurement) -> Measurement:
    return scrubbed(Run(id="-", machine="-", measurements=(replace(measurement, value=0.0),))).measurements[0]


@lru_cache(maxsize=1024)
def _only_figures(skeleton: bytes) -> bool:
    """Whether JSON, with its digits taken out, holds only numbers and times, and so has nothing to scrub."""
    return re.fullmatch(rb'\{(?:"\w+":(?:"T::Z")?)*\}', skeleton) is not None


def _text_columns(run: Run) -> dict[str, Any]:
    columns = {"variables": run.policy.variables, "command": run.command, "source": run.source, "note": run.note}
    if run.failure:
        columns |= {"failure": run.failure.kind, "signature": run.failure.signature, "log": run.failure.log}
    return {name: value for name, value in columns.items() if value not in (None, {})}


def _utc(time: datetime) -> datetime:
    return time.astimezone(UTC).replace(tzinfo=None)
