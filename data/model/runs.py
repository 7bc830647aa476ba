"""A Run and its parts: what collectors and readers make, the store keeps and bundles carry."""

import uuid
from datetime import datetime
from operator import attrgetter
from typing import Annotated, Any, Literal

from msgspec import Meta, field

from .hardware import Device, Fingerprint
from .measure import Better, Measure
from .record import Record

MAX_NESTING = 64  # of the fields that vkwatch does not know

Name = Annotated[str, Meta(min_length=1, max_length=500)]
Count = Annotated[int, Meta(ge=0, le=2**62)]
Time = Annotated[datetime, Meta(tz=True)]
Purpose = Literal["history", "confirm", "control", "compare", "bisect"]
FailureKind = Literal[
    "assert", "out_of_memory", "device_lost", "timeout", "cpu_fallback", "build", "wrong_output", "crash", "error"
]

_value = attrgetter("value")


class Build(Record, frozen=True, kw_only=True):
    """What was measured. A label makes it a variant; its commit and number are then those it is based on."""

    commit: Annotated[str, Meta(pattern="^[0-9a-f]{4,64}$")] | None = None
    number: Count | None = None  # commits up to and including this one; None where that cannot be trusted
    label: Name | None = None
    committed_at: Time | None = None
    depth: Count | None = None  # the clone's commits up to this one, if it has no number; orders equal dates
    pull_request: Count | None = None
    repository: Name | None = None  # web address, for links

    @property
    def short_commit(self) -> str | None:
        return self.commit and self.commit[:9]

    @property
    def name(self) -> str:
        base = f"b{self.number}" if self.number is not None else self.short_commit
        if self.label:
            return f"{self.label} on {base}" if base else self.label
        return base or "unknown build"

    @property
    def commit_beside_name(self) -> str | None:
        """The short hash, unless the name already has it."""
        return self.short_commit if self.number is not None else None

    def is_same(self, other: "Build") -> bool:
        """Whether two reports name one build. Hashes of any length decide; without them, numbers do."""
        if self.label != other.label:
            return False
        if self.commit and other.commit:
            return self.commit.startswith(other.commit) or other.commit.startswith(self.commit)
        if self.number is None and other.number is None:
            return self.commit == other.commit
        return self.number == other.number


class Policy(Record, frozen=True):
    name: Name = "default"
    variables: dict[str, str] = field(default_factory=dict)


class Environment(Record, frozen=True, kw_only=True):
    """What can change under the code. Facts are flat and readable ("driver version"), so that two can be compared."""

    facts: dict[str, str] = field(default_factory=dict)
    fingerprint: Fingerprint | None = None


class Slice(Record, frozen=True, kw_only=True):
    """What a slice was cut from."""

    model: Name
    layers: Annotated[int, Meta(ge=1, le=10_000)]
    whole_layers: Annotated[int, Meta(ge=1, le=10_000)]


class Shapes(Record, frozen=True, kw_only=True):
    """The lengths that set the sizes of a graph's inputs and its output."""

    embedding: Count
    values: Count  # in one layer's V cache, for each token
    vocabulary: Count


class Model(Record, frozen=True, kw_only=True):
    label: Name | None = None  # as in llama-bench's table
    file: Name | None = None  # base name, never a path
    size_bytes: Count | None = None
    parameters: Count | None = None
    digest: Name | None = None  # of the file's content
    dense: bool | None = None
    random_weights: bool = False
    slice: Slice | None = None
    shapes: Shapes | None = None


class Subject(Record, frozen=True, kw_only=True):
    """What a measurement is of, in its source's own terms. series.py decides which subjects are one series."""

    benchmark: Name
    test: Name | None  # None for a failure that names no test
    unit: Name | None = None
    better: Better = "higher"
    device: Device | None = None
    backend: Name | None = None
    model: Model | None = None
    size_bytes: Count | None = None
    settings: dict[str, str] = field(default_factory=dict)  # llama-bench's go by its JSON names; booleans are 0 or 1
    op: Annotated[str, Meta(min_length=1, max_length=2001)] | None = None  # in a profile, as the perf logger names it
    calls: Annotated[float, Meta(gt=0)] | None = None  # of that op in one graph

    @property
    def measure(self) -> Measure:
        return Measure(self.unit, self.better)


class Measurement(Record, frozen=True, kw_only=True):
    subject: Subject
    value: float | None  # None for a test that the run failed to finish
    stddev: float | None = None
    samples: tuple[float, ...] = ()  # in the subject's unit
    extra: dict[str, Any] = field(default_factory=dict)  # fields that have no bearing on the series


class Failure(Record, frozen=True, kw_only=True):
    kind: FailureKind
    signature: str  # the same for one fault, whatever the machine, path or size
    log: str = ""


class Run(Record, frozen=True, kw_only=True):
    """One process. If it failed, each test that it did not finish is a measurement with no value."""

    id: Name = field(default_factory=lambda: uuid.uuid4().hex)  # readers derive it from the content instead
    machine: Name
    measurements: Annotated[tuple[Measurement, ...], Meta(min_length=1)]
    build: Build = field(default_factory=Build)
    policy: Policy = field(default_factory=Policy)
    environment: Environment = field(default_factory=Environment)
    failure: Failure | None = None
    started_at: Time | None = None
    seconds: float | None = None
    command: str | None = None
    source: str | None = None  # the file or publication that it was read from
    purpose: Purpose = "history"  # a control is an old build on today's machine: evidence, not a point on the chart
    job: str | None = None  # what it was measured for, so that the job can resume
    note: str | None = None
    printout: Count | None = None  # equal for all imports of one process's output, whatever their options
    simulated: bool = False

    def __post_init__(self) -> None:
        if (self.failure is not None) != (None in map(_value, self.measurements)):
            raise ValueError("a run has a failure exactly when one of its measurements has no value")
