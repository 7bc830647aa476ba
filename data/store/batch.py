"""Runs as rows, scrubbed and ready for the store."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from types import UnionType
from typing import Any, get_args

from msgspec import Struct
from msgspec.json import Encoder
from msgspec.structs import fields, replace

from ..model.record import Record, to_json
from ..model.runs import Build, Environment, Run
from ..model.series import Topic
from ..privacy import scrubbed
from .database import naive_utc

_SCALAR_TYPES = {str: "VARCHAR", int: "BIGINT", float: "DOUBLE", bool: "BOOLEAN", datetime: "TIMESTAMP"}
_SQL_TYPES = _SCALAR_TYPES | {tuple[float, ...]: "DOUBLE[]", dict[str, str]: "JSON", Any: "JSON"}
_FIGURES = b"0123456789.,-[]"
_ROWS_AT_ONCE = 200  # they stay in the CPU's cache
_encode_lines = Encoder().encode_lines


class RunRow(Struct, gc=False, omit_defaults=True):
    id: str
    machine: str
    build: int
    started_at: datetime | None = None
    seconds: float | None = None
    purpose: str | None = None
    job: str | None = None
    simulated: bool = False
    printout: int | None = None
    environment: int | None = None
    policy: str | None = None
    variables: dict[str, str] | None = None
    command: str | None = None
    source: str | None = None
    note: str | None = None
    failure: str | None = None
    signature: str | None = None
    log: str | None = None


class MeasurementRow(Struct, gc=False):
    run: str
    ordinal: int
    topic: int
    value: float | None
    stddev: float | None
    samples: tuple[float, ...] | None
    extra: Any


def sql_columns(row: type[Struct]) -> dict[str, str]:
    """The SQL type of each field of a row."""
    return {f.name: _SQL_TYPES[get_args(f.type)[0] if isinstance(f.type, UnionType) else f.type] for f in fields(row)}


@dataclass
class Batch:
    """Runs as JSON Lines of RunRow and MeasurementRow, whose `build`, `environment` and `topic` index the lists.

    JSON takes far less memory than objects do. Its text must be scrubbed already.
    """

    builds: list[Build] = field(default_factory=list)
    environments: list[Environment] = field(default_factory=list)
    topics: list[Topic] = field(default_factory=list)
    runs: bytearray = field(default_factory=bytearray)
    measurements: bytearray = field(default_factory=bytearray)
    has_imports: bool = False  # runs that were read from files, which reimports.py may find other readings of


class BatchBuilder:
    """Gathers runs for a Batch. A reader's runs share subjects, builds and environments, so each is worked on once."""

    def __init__(self) -> None:
        self.size = 0  # in measurements
        self._batch = Batch()
        self._runs: list[RunRow] = []  # these two are encoded many at a time, which is quicker
        self._measurements: list[MeasurementRow] = []
        self._lengths: dict[str, int] = {}  # of each run so far; a second run with its id can only add to the end
        self._indices: dict[tuple[type, str], int] = {}
        self._builds: dict[Build, int] = {}
        self._texts: dict[object, tuple[Any, ...]] = {}  # the fields of a RunRow from `environment` on
        self._topics: dict[tuple[str, str], dict[int, int]] = defaultdict(dict)
        self._kept: list[object] = []  # the caches go by id(), which is an object's own only while it lives

    @property
    def batch(self) -> Batch:
        self._encode()
        self._batch.builds = list(self._builds)
        return self._batch

    def add(self, run: Run) -> None:
        run_id, machine, policy, rows = run.id, run.machine, run.policy.name, self._measurements
        ordinal = known = self._lengths.get(run_id, 0)
        if not known:
            self._runs.append(self._run_row(run))
            if run.printout is not None or "." in run_id:
                self._batch.has_imports = True
        topics = self._topics[machine, policy]
        for m in run.measurements[known:]:
            if (topic := topics.get(id(m.subject))) is None:
                topic = topics[id(m.subject)] = self._index(
                    self._batch.topics, Topic(machine, policy, scrubbed(m.subject))
                )
                self._kept.append(m.subject)
            rows.append(MeasurementRow(run_id, ordinal, topic, m.value, m.stddev, m.samples or None, m.extra or None))
            ordinal += 1
        self._lengths[run_id] = ordinal
        self.size += ordinal - known
        if len(rows) >= _ROWS_AT_ONCE:
            self._encode()

    def _encode(self) -> None:
        skeletons = _encode_lines([row.extra for row in self._measurements]).translate(None, _FIGURES).splitlines()
        if not all(map(_only_figures, set(skeletons))):
            for row, skeleton in zip(self._measurements, skeletons, strict=True):
                row.extra = row.extra if _only_figures(skeleton) else scrubbed(row.extra)
        self._batch.runs += _encode_lines(self._runs)
        self._batch.measurements += _encode_lines(self._measurements)
        self._runs, self._measurements = [], []

    def _run_row(self, run: Run) -> RunRow:
        key = id(run.environment), id(run.policy), run.failure, run.command, run.source, run.note
        texts: Any = self._texts.get(key)
        if texts is None:
            safe = scrubbed(replace(run, measurements=tuple(m for m in run.measurements if m.value is None)))
            environment, policy = self._index(self._batch.environments, safe.environment), safe.policy
            failure = (safe.failure.kind, safe.failure.signature, safe.failure.log) if safe.failure else ()
            texts = environment, policy.name, policy.variables or None, safe.command, safe.source, safe.note, *failure
            self._texts[key] = texts
            self._kept += run.environment, run.policy
        build, started = self._builds.setdefault(run.build, len(self._builds)), run.started_at
        if started and started.tzinfo is not UTC:
            started = naive_utc(started)
        return RunRow(
            run.id, run.machine, build, started, run.seconds, run.purpose, run.job, run.simulated, run.printout, *texts
        )

    def _index(self, records: list[Any], record: Record) -> int:
        index = self._indices.setdefault((type(record), to_json(record)), len(records))
        if index == len(records):
            records.append(record)
        return index


def batch_of(runs: Iterable[Run]) -> Batch:
    """Of runs with one id, the fullest is taken."""
    fullest: dict[str, Run] = {}
    for run in runs:
        fullest[run.id] = max(fullest.get(run.id, run), run, key=lambda version: len(version.measurements))
    builder = BatchBuilder()
    for run in fullest.values():
        builder.add(run)
    return builder.batch


@lru_cache(maxsize=1024)
def _only_figures(skeleton: bytes) -> bool:
    """Whether JSON, with its digits taken out, holds only numbers and times, and so has nothing to scrub."""
    return re.fullmatch(rb'null|\{(?:"\w+":(?:"T::Z")?)*\}', skeleton) is not None
