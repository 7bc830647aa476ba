"""Runs in columns, scrubbed and ready for the store."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, Protocol, TypeVar

from msgspec import Raw, Struct
from msgspec.json import Encoder
from msgspec.structs import replace

from .privacy import scrubbed
from .record import Record, to_json
from .runs import Build, Environment, Measurement, Run
from .series import Topic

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
            text = texts[shape] = _text_columns(clean, index(batch.environments, clean.environment))
        if (build := builds.get(run.build)) is None:
            build = builds[run.build] = index(batch.builds, run.build)
        started = run.started_at if not run.started_at or run.started_at.tzinfo is UTC else naive_utc(run.started_at)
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


def _text_columns(run: Run, environment: int) -> tuple[Any, ...]:
    failure = (run.failure.kind, run.failure.signature, run.failure.log) if run.failure else ()
    return environment, run.policy.variables or None, run.command, run.source, run.note, *failure


def naive_utc(time: datetime) -> datetime:
    return time.astimezone(UTC).replace(tzinfo=None)
