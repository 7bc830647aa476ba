"""Group rows into Runs, each with a machine, a build, a policy, and an id that comes from its content."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from msgspec import Raw, Struct
from msgspec.json import Encoder
from msgspec.structs import replace

from ....analysis.changes.libraries import mismatch
from ....data.errors import VkwatchError
from ....data.model.devices import together
from ....data.model.record import digest
from ....data.model.runs import Build, Environment, Measurement, Model, Run, Subject
from ....data.store.reimports import UNMAPPED, content_id, printout_of
from ...machine.devices import capability_facts
from ..context.repeats import too_far_apart
from ..folder import Input
from ..labels import backend_and_driver
from ..llama_bench import base_name, write_in_defaults
from ..report import FileReport
from ..rows import NO_ORIGIN, Block, Hardware, Origin, Row
from ..syntax.cells import parse_time
from .assignment import Assigner, Assignment
from .hardware import Host, find_host, on_device, with_hints

_UNPLACED = "it has no release's number to place it in history. --build gives one, as does a CSV's `build` column."
_QUANTISATION = r"(?:i?q\d(?:[_-](?:[kmsl01]|xx?[sl]|nl))*|b?f16|f32|mxfp4)(?![a-z\d])"
_DOUBTED = (
    "for a likely repeat, yet is stored as one, since nothing tells them apart. "
    "If they differ, import each with its own --driver, --policy, --machine or --build LABEL."
)
_RUNS_COMPARED = 1000  # of one file; a larger one is a program's record, and has to be read quickly
_TELLING_DIGITS = 8  # other than zeros; two processes do not print so many alike
_encode = Encoder().encode


class _Setup(NamedTuple):
    """All that follows from a row's hardware and its block."""

    host: Host
    environment: Environment
    subjects: dict[int, tuple[Subject, Subject]]  # by the id() of a row's subject: that one, and the completed one
    digest: str
    drivers: tuple[str | None, str | None]  # as a label names it, and as a caption or a file's name hints


class _OpenRun(Struct, gc=False):
    """A run that may get more rows."""

    origin: Origin
    assignment: Assignment
    setup: _Setup
    block: Block
    written: str  # a digest of what the text says around it
    rows: dict[str, Row]


@dataclass
class Seen:
    """What the files of one import have held so far."""

    crashes: Counter[bytes] = field(default_factory=Counter)  # equal crash logs
    firsts: dict[object, tuple[str, Row]] = field(
        default_factory=dict
    )  # each test's first row at a build, and its file


class Assembler:
    """Makes the runs of one file. A run ends when a test repeats, or when its process, build or hardware changes."""

    def __init__(self, assigner: Assigner, report: FileReport, source: Input, start: bytes, seen: Seen) -> None:
        """`start` is how the file begins."""
        self.assigner, self.options, self.report = assigner, assigner.options, report
        self.paste, self.start, self.seen = source.paste, digest(start.split()), seen
        self.open: dict[str | None, _OpenRun] = {}  # by the label of their column
        self.logged: object = None  # the hardware that the log last showed
        self.setups: dict[object, _Setup] = {}  # these hold for as long as `logged` does
        self.repeats: Counter[bytes] = Counter()
        self.subjects: dict[object, dict[int, tuple[Subject, Subject]]] = {}

    def runs(self, pieces: Iterable[Sequence[Block]]) -> Iterator[Run]:
        try:
            for blocks in pieces:
                yield from self._add(blocks)
        except VkwatchError:
            yield from self._close_all()  # the rows before the problem are kept
            raise
        yield from self._close_all()

    def _add(self, blocks: Sequence[Block]) -> Iterator[Run]:
        found = [row.origin.label or block.label for block in blocks for row in block.rows]
        labels = [label for label in dict.fromkeys(found) if label]
        terse = (block for block in blocks if block.omits_defaults)
        write_in_defaults([(block, self.assigner.assign(NO_ORIGIN, block, labels).build.number) for block in terse])
        for block in blocks:
            if not block.continued:
                yield from self._close_all()
            written = digest([block.build, block.label, block.variables, [gpu.device for gpu in block.devices]])
            assignments: dict[object, Assignment] = {}
            if (logged := (block.devices, block.handles, block.facts, block.hinted, block.fingerprint)) != self.logged:
                self.logged, self.setups = logged, {}
            for row in block.rows:
                origin = row.origin
                run = self.open.get(origin.label)
                if run is None or row.key in run.rows or run.origin != origin:
                    if run:
                        yield self._close(run)
                    key = origin.build, origin.label, origin.policy
                    if not (assignment := assignments.get(key)):
                        assignment = assignments[key] = self._assign(origin, block, labels)
                    key = origin.hardware, assignment.driver, assignment.named_driver
                    if not (setup := self.setups.get(key)):
                        setup = self.setups[key] = self._setup(origin.hardware, block, assignment)
                    run = self.open[origin.label] = _OpenRun(origin, assignment, setup, block, written, {})
                run.rows[row.key] = row

    def _close_all(self) -> Iterator[Run]:
        runs, self.open = self.open.values(), {}
        return map(self._close, runs)

    def _assign(self, origin: Origin, block: Block, labels: Sequence[str]) -> Assignment:
        assignment = self.assigner.assign(origin, block, labels)
        own, build, policy = block.build_of(origin), assignment.build, assignment.policy
        if label := origin.label or block.label:
            named = assignment.driver or assignment.named_driver
            driver = f", driver {named}" if named else ""
            self.report.labels[label] = f"{'variant ' if build.label else ''}{build.name}, policy {policy.name}{driver}"
        if policy.name not in self.assigner.policies and not policy.variables:
            self.report.note(None, f"{policy.name} is no policy that vkwatch knows, and is stored by its name")
        if own.number is not None and own.number != build.number and not block.of_fork:
            self.report.note(block.line, f"it says b{own.number}, and is stored as {build.name}")
        elif own.commit and build.number is None and not (build.label or self.options.build or own.committed_at):
            self.report.note(block.line, _UNPLACED)
        return assignment

    def _setup(self, hardware: Hardware, block: Block, assignment: Assignment) -> _Setup:
        driver, drivers = assignment.driver, (assignment.named_driver, block.hinted.driver)
        host = find_host(hardware, block, self.options, self.paste, driver)
        # An id rests on the rows and their log alone, so that it is the same whatever lies beside them.
        identity = digest([host.machine, [gpu.device for gpu in host.gpus()], self.options.model])
        if block.hinted.gpus or block.hinted.cpu:
            host = find_host(with_hints(hardware, block), block, self.options, self.paste, driver)
        self.report.machines[host.machine] = host.reason
        gpus = host.gpus()
        if len(gpus) > 1 and not host.handles:
            self.report.note(block.line, "it does not say which GPU ran, so all are named. --device picks one.")
        if hardware.cpu and not gpus and "Vulkan" in (block.rows[0].subject.backend or ""):
            self.report.note(block.line, "it lists no GPU, so it may have run on the CPU; its device is unknown")
        if block.facts and (warning := mismatch(block.facts)):
            self.report.note(None, warning)
        visible = tuple((gpu.handle, gpu.device) for gpu in host.visible)
        subjects = self.subjects.setdefault((visible, host.handles, drivers), {})
        environment = _environment(*(block.facts | capability_facts(gpus)).items())
        if block.fingerprint:
            environment = replace(environment, fingerprint=block.fingerprint)
        return _Setup(host, environment, subjects, identity, drivers)

    def _complete(self, subject: Subject, setup: _Setup) -> Subject:
        device = together([gpu.device for gpu in setup.host.gpus(backend_and_driver(subject.backend)[0])])
        model, given = subject.model, self.options.model
        if given:
            model = with_model_option(model, given)
        elif model and model.label and not model.file and not self.paste:
            model = replace(model, file=_model_in_file_name(base_name(self.report.name[-400:]) or "", model.label))
        completed = on_device(replace(subject, model=model), device, *setup.drivers)
        setup.subjects[id(subject)] = subject, completed  # while `subject` lives, no other object has its id
        return completed

    def _close(self, run: _OpenRun) -> Run:
        setup, assignment = run.setup, run.assignment
        failure, measurements, content = None, [], []
        for key, row in run.rows.items():
            known = setup.subjects.get(id(row.subject))
            subject = known[1] if known else self._complete(row.subject, setup)
            measurements.append(
                Measurement(subject=subject, value=row.value, stddev=row.stddev, samples=row.samples, extra=row.extra)
            )
            content.append((key, row.value, row.stddev))
            failure = failure or row.failure
        first = next(iter(run.rows.values()))
        if len(self.repeats) < _RUNS_COMPARED and not run.block.may_vary:
            self._doubt_repeats(run, measurements)
        started = parse_time(first.time)
        beginning, repeats = (setup.digest, content[0], started), self.repeats
        if first.failure:
            # Figures tell runs apart, but one fault prints the same log every night.
            beginning, repeats = (beginning, first.extra.get("measured") or first.failure.log), self.seen.crashes
        figures = Raw(_encode(content))  # both digests cover them, and numbers are slow to write
        run_id, repeat = content_id(beginning, assignment.build, assignment.policy, figures, repeats)
        return Run(
            id=run_id,
            printout=None if first.failure else self._printout(run, figures, first.time, repeat),
            machine=setup.host.machine,
            measurements=tuple(measurements),
            build=assignment.build,
            policy=assignment.policy,
            environment=setup.environment,
            failure=failure,
            started_at=started,
            source=self.report.name,
            note=UNMAPPED if assignment.unmapped else None,
        )

    def _doubt_repeats(self, run: _OpenRun, measurements: Sequence[Measurement]) -> None:
        """A rerun can really be far off, so these stay repeats. But the user may know better."""
        place = run.setup.host.machine, run.assignment.build, run.assignment.policy.name
        for row, measurement in zip(run.rows.values(), measurements, strict=True):
            subject = measurement.subject
            if subject.unit == "t/s":
                key = place, row.key, subject.device, subject.model, *subject.settings.values()
                file, first = self.seen.firsts.setdefault(key, (self.report.name, row))
                if too_far_apart(first, row):
                    where = "another of its rows" if file == self.report.name else file
                    self.report.note(run.block.line, f"it is too far from {where} {_DOUBTED}")

    def _printout(self, run: _OpenRun, figures: Raw, time: object, repeat: int) -> int:
        """Of the run as it was written, without the user's options."""
        apart = None
        if time is None and _digits_of(run.rows.values()) < _TELLING_DIGITS:
            # Round figures can be equal by chance, in two files or in one that a script writes for each build.
            apart = self.start, run.block.build_of(run.origin) == Build() and run.assignment.build
        return printout_of((run.origin, run.written, figures, time, repeat, apart))


def _digits_of(rows: Iterable[Row]) -> int:
    return len(re.sub(r"\D|0", "", str([(row.value, row.stddev) for row in rows])))


def with_model_option(model: Model | None, given: str) -> Model:
    if model:
        return replace(model, file=model.file or base_name(given))
    return Model(file=base_name(given)) if given.endswith(".gguf") else Model(label=given)


@lru_cache(maxsize=1024)
def _environment(*facts: tuple[str, str]) -> Environment:
    return Environment(facts=dict(facts))


@lru_cache(maxsize=256)
def _model_in_file_name(name: str, label: str) -> str | None:
    """The model that a log is named after: from the family that its table shows, through a size, to a quantisation.

    Markdown holds no file name, and two fine-tunes can share everything else.
    """
    family = re.match(r"[A-Za-z]{3,4}", label)
    name = re.sub(r"(?i)llama[-_.](?:bench|cpp)|[-_.](?:b\d{4,5}|\d{4}-?\d\d-?\d\d|run\d+)(?![a-z\d])", "", name)
    pattern = rf"(?<![a-z]){family and family[0]}[\w.-]*?\db(?![a-z])[\w.-]*?(?<![a-z]){_QUANTISATION}"
    return found[0] if family and (found := re.search(pattern, name, re.IGNORECASE)) else None
