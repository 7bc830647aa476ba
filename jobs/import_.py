"""Read files, folders and pastes into runs, and say what was read and what was not."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..data.ingest import Added
from ..data.runs import Run
from ..data.store import Store


@dataclass(frozen=True)
class Source:
    """Bytes that are not on disk. A dropped file has a name; pasted text has none, and is a new machine."""

    data: bytes
    name: str | None = None


@dataclass(frozen=True, kw_only=True)
class Options:
    """What the user knows and the input may lack."""

    machine: str | None = None
    build: str | None = None  # b4678, a hash or a label
    policy: str | None = None
    device: str | None = None
    driver: str | None = None
    model: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)  # a column's or table's label to a build, or policy=NAME


@dataclass(frozen=True)
class Remark:
    line: int | None
    text: str


@dataclass
class FileReport:
    name: str
    formats: list[str] = field(default_factory=list)
    runs: int = 0
    measurements: int = 0
    failures: list[str] = field(default_factory=list)  # "kind: signature"
    machines: dict[str, str] = field(default_factory=dict)  # each one chosen, and why
    labels: dict[str, str] = field(default_factory=dict)  # each column's or table's label, and what it became
    notes: list[Remark] = field(default_factory=list)
    skipped: list[Remark] = field(default_factory=list)  # what could not be read; any makes the import partial


class Reading:
    """Iterate for the runs, which are read as they are asked for. `files` is complete once that is done."""

    def __init__(self, inputs: Sequence[Path | Source], options: Options | None = None) -> None:
        self.files: list[FileReport] = []

    def __iter__(self) -> Iterator[Run]:
        raise NotImplementedError

    @property
    def partial(self) -> bool:
        return any(report.skipped for report in self.files)


def store_reading(store: Store, reading: Reading, uploader: str | None = None) -> Added:
    raise NotImplementedError
