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

from ..model.record import Record, to_json
from ..model.runs import Build, Environment, Measurement, Run
from ..model.series import Topic
from ..privacy import scrubbed
from .database import naive_utc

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
_encode, _encode_lines = Encoder().encode, Encoder().encode_lines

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
    runs: bytearray | ArrowTable = field(default_factory=bytearray)
    measurements: bytearray | ArrowTable = field(default_factory=bytearray)


class BatchBuilder:
    """Takes runs one at a time, and keeps them as JSON, which takes far less memory than objects.

    A reader's runs share their subjects, builds and environments, so each object is worked on once.
    """

    def __init__(self) -> None:
        self.size = 0  # in measurements
        self._batch = Batch()
        self._runs, self._measurements = bytearray(), bytearray()
        self._lengths: dict[str, int] = {}
        self._indices: dict[tuple[type, str], int] = {}
        self._builds: dict[Build, int] = {}
        self._texts: dict[object, tuple[Any, ...]] = {}
        self._topics: dict[tuple[str, str], dict[int, int]] = defaultdict(dict)
        self._kept: list[object] = []  # while an object lives, no other has its id

    def add(self, run: Run) -> None:
        name, machine, policy = run.id, run.machine, run.policy.name
        known = self._lengths.get(name, 0)
        if not known:
            self._runs += _encode(self._run_row(run))
            self._runs += b"\n"
        topics, rows = self._topics[machine, policy], []
        for ordinal, m in enumerate(run.measurements[known:], known):
            if (topic := topics.get(id(m.subject))) is None:
                topic = self._index(self._batch.topics, Topic(machine, policy, _clean(m).subject))
                topics[id(m.subject)] = topic
                self._kept.append(m.subject)
            extra = None
            if m.extra:
                encoded = _encode(m.extra)
                extra = Raw(encoded) if _only_figures(encoded.translate(None, _FIGURES)) else _clean(m).extra
            rows.append(_MeasurementRow(name, ordinal, topic, m.value, m.stddev, m.samples or None, extra))
        self._measurements += _encode_lines(rows)
        self._lengths[name] = known + len(rows)
        self.size += len(rows)

    def finish(self) -> Batch:
        self._batch.runs, self._batch.measurements = self._runs, self._measurements
        return self._batch

    def _run_row(self, run: Run) -> _RunRow:
        shape = id(run.environment), id(run.policy), run.failure, run.command, run.source, run.note
        if (text := self._texts.get(shape)) is None:
            clean = scrubbed(replace(run, measurements=tuple(m for m in run.measurements if m.value is None)))
            text = self._texts[shape] = _text_columns(clean, self._index(self._batch.environments, clean.environment))
            self._kept += run.environment, run.policy
        if (build := self._builds.get(run.build)) is None:
            build = self._builds[run.build] = self._index(self._batch.builds, run.build)
        started = run.started_at if not run.started_at or run.started_at.tzinfo is UTC else naive_utc(run.started_at)
        return _RunRow(
            run.id,
            run.machine,
            build,
            run.policy.name,
            started,
            run.seconds,
            run.purpose,
            run.job,
            run.simulated,
            *text,
        )

    def _index(self, records: list[R], record: R) -> int:
        place = self._indices.setdefault((type(record), to_json(record)), len(records))
        if place == len(records):
            records.append(record)
        return place


def batch_of(runs: Iterable[Run]) -> Batch:
    """Of runs with one id, the fullest is taken."""
    fullest: dict[str, Run] = {}
    for run in runs:
        if run.id not in fullest or len(run.measurements) > len(fullest[run.id].measurements):
            fullest[run.id] = run
    builder = BatchBuilder()
    for run in fullest.values():
        builder.add(run)
    return builder.finish()


def _clean(measurement: Measurement) -> Measurement:
    return scrubbed(Run(id="-", machine="-", measurements=(replace(measurement, value=0.0),))).measurements[0]


@lru_cache(maxsize=1024)
def _only_figures(skeleton: bytes) -> bool:
    """Whether JSON, with its digits taken out, holds only numbers and times, and so has nothing to scrub."""
    return re.fullmatch(rb'\{(?:"\w+":(?:"T::Z")?)*\}', skeleton) is not None


def _text_columns(run: Run, environment: int) -> tuple[Any, ...]:
    failure = (run.failure.kind, run.failure.signature, run.failure.log) if run.failure else ()
    return environment, run.policy.variables or None, run.command, run.source, run.note, *failure
