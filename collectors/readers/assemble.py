"""Rows to Runs: each on a machine, a build and a policy, with an id that comes from its content."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from ...analysis.changes.libraries import mismatch
from ...data.model.record import digest
from ...data.model.runs import Environment, Measurement, Model, Run, Subject
from ...data.store.reimports import UNMAPPED, content_id
from ..machine.devices import capability_facts
from .cells import moment
from .eras import write_in_defaults
from .hardware import Site, device_of, site_of
from .llama_bench import base_name
from .options import Side, Sides, own_build
from .report import FileReport
from .rows import NO_ORIGIN, Block, Hardware, Origin, Row

_UNPLACED = "it has no release's number to place it in history. --build gives one, as does a CSV's `build` column."
_QUANTISATION = r"(?:i?q\d(?:[_-](?:[kmsl01]|xx?[sl]|nl))*|b?f16|f32|mxfp4)(?![a-z\d])"


class _Place(NamedTuple):
    """All that follows from a row's hardware and its block."""

    site: Site
    environment: Environment
    subjects: dict[int, tuple[Subject, Subject]]  # by the id of the row's, which is kept alive beside the whole one
    stem: str


class _Open(Struct, gc=False):
    """A run that may get more rows."""

    origin: Origin
    side: Side
    place: _Place
    rows: dict[str, Row]


class Assembler:
    """Makes the runs of one file."""

    def __init__(self, sides: Sides, report: FileReport, paste: str | None, crashes: Counter[bytes]) -> None:
        """`paste` is the machine of a pasted text. `crashes` counts, over the whole import, logs that read alike."""
        self.sides, self.options, self.report, self.paste, self.crashes = sides, sides.options, report, paste, crashes
        self.open: dict[str | None, _Open] = {}
        self.surroundings: object = None
        self.places: dict[object, _Place] = {}  # these hold for as long as the surroundings do
        self.seen: Counter[bytes] = Counter()
        self.subjects: dict[object, dict[int, tuple[Subject, Subject]]] = {}

    def add(self, blocks: Sequence[Block]) -> Iterator[Run]:
        """The runs that these blocks complete."""
        found = (row.origin.label or block.label for block in blocks for row in block.rows)
        labels = [label for label in dict.fromkeys(found) if label]
        terse = (block for block in blocks if block.omits_defaults)
        write_in_defaults([(block, self.sides.decide(NO_ORIGIN, block, labels).build.number) for block in terse])
        for block in blocks:
            if not block.continued:
                yield from self.finish()
            sides: dict[object, Side] = {}
            if (surroundings := (block.devices, block.handles, block.facts)) != self.surroundings:
                self.surroundings, self.places = surroundings, {}
            places = self.places
            for row in block.rows:
                origin = row.origin
                run = self.open.get(origin.label)
                if run is None or row.key in run.rows or run.origin != origin:
                    if run:
                        yield self._run(run)
                    if not (side := sides.get(key := (origin.build, origin.label, origin.policy))):
                        side = sides[key] = self._side(origin, block, labels)
                    if not (place := places.get(key := (origin.hardware, side.driver))):
                        place = places[key] = self._place(origin.hardware, block, side.driver)
                    run = self.open[origin.label] = _Open(origin, side, place, {})
                run.rows[row.key] = row

    def finish(self) -> Iterator[Run]:
        runs, self.open = self.open.values(), {}
        return map(self._run, runs)

    def _side(self, origin: Origin, block: Block, labels: Sequence[str]) -> Side:
        side = self.sides.decide(origin, block, labels)
        if label := origin.label or block.label:
            self.report.labels[label] = _described(side)
        if side.policy.name not in self.sides.policies and not side.policy.variables:
            self.report.note(None, f"{side.policy.name} is no policy that vkwatch knows, and is stored by its name")
        own = own_build(origin, block)
        if own.number is not None and own.number != side.build.number:
            self.report.note(block.line, f"it says b{own.number}, and is stored as {side.build.name}")
        elif (
            own.commit
            and side.build.number is None
            and not (side.build.label or self.options.build or own.committed_at)
        ):
            self.report.note(block.line, _UNPLACED)
        return side

    def _place(self, hardware: Hardware, block: Block, driver: str | None) -> _Place:
        site = site_of(hardware, block, self.options, self.paste, driver)
        self.report.machines[site.machine] = site.why
        gpus = site.gpus()
        if len(gpus) > 1 and not site.handles:
            self.report.note(block.line, "it does not say which GPU ran, so all are named. --device picks one.")
        if hardware.cpu and not gpus and "Vulkan" in (block.rows[0].subject.backend or ""):
            self.report.note(block.line, "it lists no GPU, so it may have run on the CPU; its device is unknown")
        if block.facts and (warning := mismatch(block.facts)):
            self.report.note(None, warning)
        subjects = self.subjects.setdefault((*((g.handle, g.device) for g in site.visible), site.handles), {})
        stem = digest([site.machine, [gpu.device for gpu in gpus], self.options.model])
        return _Place(site, _environment(*(block.facts | capability_facts(gpus)).items()), subjects, stem)

    def _subject(self, subject: Subject, place: _Place) -> Subject:
        whole = replace(subject, device=device_of(place.site.gpus(subject.backend)), model=self._model(subject.model))
        place.subjects[id(subject)] = subject, whole
        return whole

    def _model(self, model: Model | None) -> Model | None:
        if given := self.options.model:
            if model is None:
                return Model(file=base_name(given)) if given.endswith(".gguf") else Model(label=given)
            return replace(model, file=model.file or base_name(given))
        if model and model.label and not model.file and not self.paste:
            return replace(model, file=model_in_name(base_name(self.report.name[-400:]) or "", model.label))
        return model

    def _run(self, run: _Open) -> Run:
        place, side, report = run.place, run.side, self.report
        subjects, failure, measurements, content = place.subjects, None, [], []
        for key, row in run.rows.items():
            known = subjects.get(id(row.subject))
            subject = known[1] if known else self._subject(row.subject, place)
            measurements.append(
                Measurement(subject=subject, value=row.value, stddev=row.stddev, samples=row.samples, extra=row.extra)
            )
            content.append((key, row.value, row.stddev))
            failure = failure or row.failure
        first = run.rows[content[0][0]]
        started = moment(first.time)
        beginning, counter = (place.stem, content[0], started), self.seen
        if first.failure:
            # Numbers tell runs apart, but one fault prints the same log every night.
            beginning, counter = (beginning, first.extra.get("measured") or first.failure.log), self.crashes
        if failure:
            report.failures.append(f"{failure.kind}: {failure.signature}")
        report.runs += 1
        report.measurements += len(content)
        return Run(
            id=content_id(beginning, side.build, side.policy, content, counter),
            machine=place.site.machine,
            measurements=tuple(measurements),
            build=side.build,
            policy=side.policy,
            environment=place.environment,
            failure=failure,
            started_at=started,
            source=report.name,
            note=UNMAPPED if side.unmapped else None,
        )


@lru_cache(maxsize=1024)
def _environment(*facts: tuple[str, str]) -> Environment:
    return Environment(facts=dict(facts))


@lru_cache(maxsize=256)
def model_in_name(name: str, label: str) -> str | None:
    """The model that a log is named after: from the family that its table shows, through a size, to a quantisation.

    Markdown holds no file name, and two fine-tunes can share everything else.
    """
    family = re.match(r"[A-Za-z]{3,4}", label)
    name = re.sub(r"(?i)llama[-_.](?:bench|cpp)|[-_.](?:b\d{4,5}|\d{4}-?\d\d-?\d\d|run\d+)(?![a-z\d])", "", name)
    pattern = rf"(?<![a-z]){family and family[0]}[\w.-]*?\db(?![a-z])[\w.-]*?(?<![a-z]){_QUANTISATION}"
    return found[0] if family and (found := re.search(pattern, name, re.IGNORECASE)) else None


def _described(side: Side) -> str:
    build = f"variant {side.build.name}" if side.build.label else side.build.name
    return ", ".join([build, f"policy {side.policy.name}", *([f"driver {side.driver}"] if side.driver else [])])
