"""What passes between the stages of reading: a text is cut into Sections of Rows, which become Blocks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from ...data.model.hardware import Fingerprint
from ...data.model.record import digest
from ...data.model.runs import Build, Failure, Subject
from ..backends import perf_logger
from ..backends.backend import LoggedDevice


class Hardware(Struct, frozen=True, kw_only=True, cache_hash=True):
    gpus: str | None = None  # every visible one, as llama-bench joins them
    handles: str | None = None  # those that were asked for, such as Vulkan0/Vulkan1
    cpu: str | None = None
    machine: str | None = None
    driver: str | None = None


class Origin(Struct, frozen=True, gc=False):
    """What a row itself says of where it was measured."""

    build: Build = Build()
    hardware: Hardware = Hardware()
    label: str | None = None  # of its speed column
    policy: str | None = None


NO_ORIGIN = Origin()
KOBOLDCPP_REQUESTS = "koboldcpp requests"
# Requests of one length can have any amount of context behind them.
SERVING = ("llama-server", "llama-cli", KOBOLDCPP_REQUESTS)


class Row(Struct, gc=False):
    """A measurement whose subject has no device yet."""

    subject: Subject
    key: str  # a digest of the subject as it was written, before its context adds anything
    origin: Origin
    value: float | None
    stddev: float | None = None
    samples: tuple[float, ...] = ()
    extra: dict[str, Any] = {}
    time: object = None  # as written
    failure: Failure | None = None

    def with_subject(self, **fields: Any) -> "Row":
        return replace(self, subject=replace(self.subject, **fields))


def make_row(subject: Subject, value: float | None, origin: Origin = NO_ORIGIN, **fields: Any) -> Row:
    return Row(subject, digest(subject), origin, value, **fields)


class Reader(NamedTuple):
    """Reads the rows under one header. It takes a row's cells, and the table's decimal mark where that is known."""

    name: str
    read: Callable[[Sequence[Any], str | None], Sequence[Row]]
    omits_defaults: bool = False  # llama-bench's Markdown has a column only for a setting that is not the default
    in_log: bool = False  # its results are a few lines in the log of a program that is no benchmark
    remark: str | None = None  # for the user, on how the header was understood


class Caption(NamedTuple):
    text: str
    is_label: bool  # it names a build or a policy; any other caption only serves to tell like tables apart


@dataclass
class Graph:
    """One block of the perf logger."""

    ops: perf_logger.Block
    test: int  # this and the repetition are known only from llama-bench's --progress
    repetition: int | None  # None for a warm-up or a prefill
    rows_before: int = 0  # in its section


@dataclass(eq=False)
class Section:
    """One table or stretch of rows, with the lines around it. One with no reader holds only lines."""

    line: int
    before: list[str]
    reader: Reader | None = None
    rows: list[Row] = field(default_factory=list)
    inside: list[str] = field(default_factory=list)
    graphs: list[Graph] = field(default_factory=list)
    # The scan leaves these empty. They are set when the text is divided among processes.
    after: list[str] = field(default_factory=list)
    ended: Build | None = None  # its `build:` line, which shows that it finished
    caption: Caption | None = None
    introduction: list[str] = field(default_factory=list)  # the last few lines of prose above it
    choices: list[str] = field(default_factory=list)  # as a Block's
    profiled: bool = False  # it ran under the perf logger, whether or not its graphs are here

    @property
    def log(self) -> str:
        return "\n".join([*self.before, *self.inside, *self.after])


@dataclass
class Block:
    """Rows that one process printed, as far as the text around them shows, and what that text says."""

    line: int
    rows: list[Row] = field(default_factory=list)
    omits_defaults: bool = False
    continued: bool = False  # the block before was cut off only to save memory
    devices: list[LoggedDevice] = field(default_factory=list)
    handles: str | None = None  # the devices that the log shows in use
    hinted: Hardware = NO_ORIGIN.hardware  # by a caption or another file, for what neither the rows nor the log say
    build: Build = field(default_factory=Build)
    caption: Caption | None = None
    heading: str | None = None  # a caption that stands over several tables
    command: str = ""
    choices: list[str] = field(default_factory=list)  # the lines above it that say how it was set up
    label: str | None = None  # the caption, if it makes these rows a variant
    of_fork: bool = False  # its label is a fork's, whose numbers count another history
    may_vary: bool = False  # its author calls it a repeat, or it is a request to a server
    fingerprint: Fingerprint | None = None
    variables: dict[str, str] = field(default_factory=dict)
    facts: dict[str, str] = field(default_factory=dict)

    @property
    def first_test(self) -> object:
        """Equal for blocks that begin with the same test. Any two requests to one program may share a test."""
        subject = self.rows[0].subject
        return (subject.benchmark, subject.model) if subject.benchmark in SERVING else self.rows[0].key

    def add_settings(self, settings: dict[str, str]) -> None:
        self.rows = [row.with_subject(settings=row.subject.settings | settings) for row in self.rows]

    def build_of(self, origin: Origin) -> Build:
        """The build that a row names, or else the one that the text around it does."""
        build = origin.build if origin.build.commit or origin.build.number is not None else self.build
        label = origin.build.label or self.build.label
        return build if build.label == label else replace(build, label=label)
