"""Rows to Runs: each on a machine, a build and a policy, with an id that comes from its content."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from ...data.hardware import Device
from ...data.kin import UNMAPPED, content_id
from ...data.record import digest
from ...data.runs import Environment, Measurement, Model, Run, Subject
from ..devices import capability_facts
from ..ggml_log import LoggedDevice, named_device
from .eras import write_in_defaults
from .hardware import UNKNOWN_MACHINE, device_of, machine_of, used_gpus, visible_gpus
from .options import Side, Sides, label_of
from .report import FileReport
from .rows import NO_ORIGIN, Block, Origin, Row

_QUANTISATION = r"(?:i?q\d(?:[_-](?:[kmsl01]|xx?[sl]|nl))*|b?f16|f32|mxfp4)(?![a-z\d])"


class _Place(NamedTuple):
    """All that follows from a row's origin and its block."""

    machine: str
    side: Side
    visible: list[LoggedDevice]
    handles: str | None
    environment: Environment
    subjects: dict[int, tuple[Subject, Subject]]  # by the id of the row's, which is kept alive beside the whole one
    stem: str


@dataclass
class _Open:
    """A run that may get more rows."""

    origin: Origin
    place: _Place
    rows: list[Row] = field(default_factory=list)
    keys: set[str] = field(default_factory=set)


class Assembler:
    """Makes the runs of one file."""

    def __init__(self, sides: Sides, report: FileReport, paste: str | None, crashes: Counter[str]) -> None:
        """`paste` is the machine of a pasted text. `crashes` counts, over the whole import, logs that read alike."""
        self.sides, self.options, self.report, self.paste, self.crashes = sides, sides.options, report, paste, crashes
        self.open: dict[str | None, _Open] = {}
        self.environments: dict[object, Environment] = {}
        self.seen: Counter[str] = Counter()
        self.subjects: dict[object, dict[int, tuple[Subject, Subject]]] = {}

    def add(self, blocks: Sequence[Block]) -> Iterator[Run]:
        """The runs that these blocks complete."""
        labels = list(dict.fromkeys(
            label for block in blocks for origin in {row.origin for row in block.rows}
            if (label := label_of(origin, block))
        ))  # fmt: skip
        terse = (block for block in blocks if block.omits_defaults)
        write_in_defaults([(block, self.sides.decide(NO_ORIGIN, block, labels).build.number) for block in terse])
        for block in blocks:
            if not block.continued:
                yield from self.finish()
            places: dict[Origin, _Place] = {}
            for row in block.rows:
                origin = row.origin
                run = self.open.get(origin.label)
                if run is None or row.key in run.keys or (run.origin is not origin and run.origin != origin):
                    if run:
                        yield self._run(run)
                    place = places.get(origin) or places.setdefault(origin, self._place(origin, block, labels))
                    run = self.open[origin.label] = _Open(origin, place)
                run.rows.append(row)
                run.keys.add(row.key)

    def finish(self) -> Iterator[Run]:
        runs, self.open = self.open.values(), {}
        return map(self._run, runs)

    def _place(self, origin: Origin, block: Block, labels: Sequence[str]) -> _Place:
        options, side = self.options, self.sides.decide(origin, block, labels)
        visible = visible_gpus(origin, block)
        if options.device:
            named = [listed for listed in visible if options.device.lower() in listed.device.name.lower()]
            named = named or [listed for listed in visible if listed.handle.lower() == options.device.lower()]
            hardware, visible = visible, named[:1] or [LoggedDevice("0", named_device(options.device))]
            machine = machine_of(hardware or visible, origin.cpu)
        else:
            machine = machine_of(visible, origin.cpu)
        why = "it names no hardware" if machine == UNKNOWN_MACHINE else "the hardware that it names"
        choices = ((options.machine, "--machine"), (origin.machine, "its column"), (self.paste, "pasted text"))
        machine, why = next((choice for choice in choices if choice[0]), (machine, why))
        assert machine
        self.report.machines[machine] = why
        if label := label_of(origin, block):
            self.report.labels[label] = _described(side)

        handles = None if options.device else origin.handles if origin.handles != "auto" else None
        handles = handles or (None if options.device else block.handles)
        driver = side.driver or origin.driver or options.driver
        if driver:
            visible = [
                LoggedDevice(
                    g.handle, replace(g.device, driver=side.driver or g.device.driver or driver), g.capabilities
                )
                for g in visible
            ]
        used = used_gpus(visible, handles, None)
        facts = block.facts | capability_facts(used)
        environment = self.environments.setdefault(tuple(facts.items()), Environment(facts=facts))
        seen_as = tuple((listed.handle, listed.device) for listed in visible), handles
        stem = digest([machine, [listed.device for listed in used], options.model])
        return _Place(machine, side, visible, handles, environment, self.subjects.setdefault(seen_as, {}), stem)

    def _subject(self, subject: Subject, place: _Place) -> Subject:
        device: Device | None = device_of(used_gpus(place.visible, place.handles, subject.backend))
        whole = replace(subject, device=device, model=self._model(subject.model))
        place.subjects[id(subject)] = subject, whole
        return whole

    def _model(self, model: Model | None) -> Model | None:
        if given := self.options.model:
            if model is None:
                return Model(file=given) if given.endswith(".gguf") else Model(label=given)
            return replace(model, file=model.file or given)
        if model and model.label and not model.file and not self.paste:
            return replace(model, file=model_in_name(self.report.name, model.label))
        return model

    def _run(self, run: _Open) -> Run:
        place, rows, first = run.place, run.rows, run.rows[0]
        side, subjects, failure = place.side, place.subjects, None
        measurements = []
        for row in rows:
            known = subjects.get(id(row.subject))
            subject = known[1] if known else self._subject(row.subject, place)
            measurements.append(
                Measurement(subject=subject, value=row.value, stddev=row.stddev, samples=row.samples, extra=row.extra)
            )
            failure = failure or row.failure
        beginning = f"{place.stem} {first.key} {first.value} {first.stddev} {first.extra.get('test_time')}"
        counter = self.seen
        if first.failure:
            # Numbers tell runs apart, but one fault prints the same log every night.
            beginning, counter = f"{beginning} {first.failure.log} {first.extra.get('measured')}", self.crashes
        if failure:
            self.report.failures.append(f"{failure.kind}: {failure.signature}")
        self.report.runs += 1
        self.report.measurements += len(rows)
        return Run(
            id=content_id(beginning, side.build, side.policy, [(r.key, r.value, r.stddev) for r in rows], counter),
            machine=place.machine,
            measurements=tuple(measurements),
            build=side.build,
            policy=side.policy,
            environment=place.environment,
            failure=failure,
            started_at=first.time,
            source=self.report.name,
            note=UNMAPPED if side.unmapped else None,
        )


def model_in_name(file_name: str, label: str) -> str | None:
    """The model that a log is named after: from the family that its table shows, through a size, to a quantisation.

    Markdown holds no file name, and two fine-tunes can share everything else.
    """
    family = re.match(r"[A-Za-z]{3,4}", label)
    name = re.split(r"[/\\]", file_name)[-1]
    name = re.sub(r"(?i)llama[-_.](?:bench|cpp)|[-_.](?:b\d{4,5}|\d{4}-?\d\d-?\d\d|run\d+)(?![a-z\d])", "", name)
    pattern = rf"(?<![a-z]){family and family[0]}[\w.-]*?\db(?![a-z])[\w.-]*?(?<![a-z]){_QUANTISATION}"
    return found[0] if family and (found := re.search(pattern, name, re.IGNORECASE)) else None


def _described(side: Side) -> str:
    build = f"variant {side.build.name}" if side.build.label else side.build.name
    return ", ".join([build, f"policy {side.policy.name}", *([f"driver {side.driver}"] if side.driver else [])])
