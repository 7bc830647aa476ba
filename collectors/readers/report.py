"""What an import says of each file."""

from dataclasses import dataclass, field

from ...data.model.runs import Run

MAX_REMARKS = 1000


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
    part_of: str | None = None  # the file that this one was read together with
    machines: dict[str, str] = field(default_factory=dict)  # each one chosen, and why
    labels: dict[str, str] = field(default_factory=dict)  # each column's or table's label, and what it became
    notes: list[Remark] = field(default_factory=list)
    skipped: list[Remark] = field(default_factory=list)  # what could not be read; any makes the import partial

    def note(self, line: int | None, text: str) -> None:
        """Say something once, at the first line that it applies to."""
        if len(self.notes) < MAX_REMARKS and all(note.text != text for note in self.notes):
            self.notes.append(Remark(line, text))

    def skip(self, line: int | None, text: str) -> None:
        if len(self.skipped) < MAX_REMARKS:
            self.skipped.append(Remark(line, text))
        elif len(self.skipped) == MAX_REMARKS:
            self.skipped.append(Remark(line, "more was skipped from here on, and is not listed"))

    def add_format(self, name: str) -> None:
        if name not in self.formats:
            self.formats.append(name)

    def extend(self, later: "FileReport", lines_before: int) -> None:
        """Add the report on a later span of the same file."""
        for name in later.formats:
            self.add_format(name)
        self.runs += later.runs
        self.measurements += later.measurements
        self.failures += later.failures
        self.machines |= later.machines
        self.labels |= later.labels
        for say, remarks in ((self.note, later.notes), (self.skip, later.skipped)):
            for remark in remarks:
                say(remark.line and remark.line + lines_before, remark.text)

    def add_run(self, run: Run) -> Run:
        self.runs += 1
        self.measurements += len(run.measurements)
        if run.failure:
            self.failures.append(f"{run.failure.kind}: {run.failure.signature}")
        return run
