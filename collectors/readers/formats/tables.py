"""Tables of tests: llama-bench's Markdown, compare-llama-bench.py's tables, plain CSV, and what people make of them."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, get_args

import msgspec
from msgspec.structs import replace

from ....data.model.profiles import PROFILE
from ....data.model.record import digest
from ....data.model.runs import Build, Failure, FailureKind, Model, Subject
from ..labels import named_build
from ..llama_bench import IK_FORK, IK_SETTINGS, base_name, reported_build, setting_text
from ..rows import Hardware, Origin, Reader, Row
from ..syntax.cells import (
    BadRow,
    DerivedRow,
    parse_count,
    parse_name,
    parse_number,
    parse_time,
    quoted,
    split_at_spaces,
)
from .columns import (
    CONTEXTS,
    DEPTHS,
    DERIVED_WORDS,
    FACTS,
    KNOWN,
    NAME_OF_TIME,
    SETTINGS,
    TEST,
    ValueColumn,
    column_name,
    column_names,
    named_test,
    time_unit,
    value_columns,
)

HEADER_PATTERN = (
    r"test|/s|metric|op_name|ggml op|(?:pp|tg) ?\d++(?!.*\d\.\d)"
    r"|(?:^|[|\t,;])[ *\"]*(?:depth|context|ctx|benchmark|workload|scenario|prefill|prompt|processing|pp)\b"
)

_TOKENS_A_SECOND = r"(?i: ?(?:(?:tk?|tok|tokens?)/s(?:ec)?|tps))?"
# Whatever stands between a mean with decimals and its deviation is a ± that some code page has mangled or lost,
# unless it plainly joins two speeds.
_SPEED = re.compile(
    r"~?(?P<mean>[-+−]?(?:\d{1,3}(?: \d{3})+(?:[.,]\d+)?|\d[\d.,'’]*+)(?:[eE][-+]?\d+)?)"
    rf"{_TOKENS_A_SECOND}"
    r"(?:(?: *\(?(?:±|\+/?-?) *|(?<=[.,]\d\d)(?! *(?:[-–/>→⇒~x]|=>|vs|to))[^\d().,]{1,14})"
    r"(?P<stddev>\d[\d.,]*+)\)?(?! *[%x×]))?"
    rf"{_TOKENS_A_SECOND}(?: *(?:\S+ -?nan|\(.*\)|[-+−][\d.]+ ?%|[^\w\s]{{1,3}}))?"
)
_AMOUNT = re.compile(r"(\d[\d.,]*) ?([KMGTB]?)(i?B)?")
_NOT_MEASURED = {"", "-", "--", "---", "—", "–", "n/a", "na", "null", "none", "?", "nan", "unknown"}
_FAILURE_WORDS: dict[str, FailureKind] = {
    **{kind: kind for kind in get_args(FailureKind)},
    **dict.fromkeys(("crashed", "crashes", "segfault"), "crash"),
    **dict.fromkeys(("fail", "failed"), "error"),
    "oom": "out_of_memory",
}
_RUN_FACTS = {"build", "commit", "committed_at", "label", "time", "gpus", "cpu", "machine", "driver", "policy"}
_TIME_UNIT = re.compile(r"(?i)(?:[mnuµμ]?s(?:ecs?)?|(?:milli|micro|nano)?seconds?|min(?:utes?)?|h)(?:(?:/| per ).+)?")
_FORK_QUANTISATION = re.compile(r"\bI?Q\d_\w*_R\d|\bIQ\d_K")
_BACKEND_AND_LABEL = re.compile(r"([\w,+]+(?: BLAS)?) +[-(\[ ]*(.+?)[)\]]?")
_DERIVED_ROW = re.compile(rf"(?i)\W*(?:{DERIVED_WORDS})\W*(?:t/s\W*)?")
_SUMMARY_ROW = re.compile(r"(?i)\W*(?:(?:grand )?totals?|sum|average|avg|(?:geo)?mean|median)\W*")
_DEPTH = re.compile(r"(?i)d?([\d.,]+) ?(k)?(?: tokens)?")

_Pairs = tuple[tuple[str, str], ...]  # of a column's name and its cell


def spaced_headers(line: str) -> list[list[str]]:
    """Most of the names must be known, since a sentence can hold the words "test" and "t/s" too."""
    ways = [(cells, [column_name(cell) in KNOWN for cell in cells]) for cells in split_at_spaces(line)]
    return [cells for cells, known in ways if known[0] and 2 * sum(known) >= len(known)]


@lru_cache(maxsize=256)
def reader(header: tuple[str, ...], _above: str) -> Reader | None:
    names = column_names(header)
    columns = value_columns(header, names)
    if not columns:
        return None
    table = _Table(header, names, columns)
    if table.plain:
        return Reader("plain table", table.read)
    name = "comparison table" if len(columns) > 1 else "llama-bench"
    others = ", ".join(header[place] for place in table.extras)
    remark = f"these columns are kept as extra fields, and not as results: {others}"[:300] if others else None
    return Reader(name, table.read, "parameters" in names, remark=remark)


class _Table:
    def __init__(self, header: Sequence[str], names: list[str], columns: list[ValueColumn]) -> None:
        self.header, self.columns, self.plain = header, columns, columns[0].plain
        taken = {place for column in columns for place in (column.place, column.stddev)}
        others = [(place, key) for place, key in enumerate(names) if key and place not in taken]
        self.facts = [(place, key) for place, key in others if key in FACTS]
        # llama-bench and its forks put their settings before the speed; what people add comes after it.
        unknown_end = 0 if self.plain else columns[0].place
        known = SETTINGS | DEPTHS | CONTEXTS if columns[0].test else SETTINGS
        unknown = [(p, key) for p, key in others if key not in FACTS and p < unknown_end and not _is_reading(key)]
        self.settings = [(p, key) for p, key in others if key in known or (p, key) in unknown]
        self.extras = [place for place, key in others if (place, key) not in (*self.facts, *self.settings)]
        self.described = [place for place, _ in (*self.facts, *self.settings)]
        self.subject = lru_cache(maxsize=4096)(self._subject)

    def read(self, cells: Sequence[Any], decimal: str | None) -> list[Row]:
        cells = ["" if cell is None else str(cell) for cell in cells]
        facts = {key: cells[place] for place, key in self.facts if cells[place]}
        if setting_text("simulated", facts.get("simulated")) == "1":
            raise BadRow("it is simulated, which only a bundle can carry")
        derived = next((cells[place] for place in self.described if _DERIVED_ROW.fullmatch(cells[place])), None)
        if self.columns[0].test and _SUMMARY_ROW.fullmatch(cells[0]):  # in a column of tests, "total" may be one
            derived = cells[0]
        if derived:
            raise DerivedRow(f"the row {quoted(derived)} is worked out from others, and was passed over")
        settings = (*_exported(facts.get("settings")), *((key, cells[p].strip("*`")) for p, key in self.settings))
        extra = {self.header[place]: cells[place] for place in self.extras if cells[place]}
        origin, time = _origin(facts, dict(settings)), facts.get("time")
        about = tuple((key, cell) for key, cell in facts.items() if key not in _RUN_FACTS)
        rows = []
        for column in self.columns:
            heading, cell = self.header[column.place], cells[column.place].replace("*", "").strip("_` ")
            word = (facts.get("failure") or cell).lower().replace(" ", "_")
            if word in _NOT_MEASURED:
                continue
            subject, key = self.subject(about, settings, column, decimal)
            row = Row(subject, key, replace(origin, label=column.label or origin.label), None, extra=extra, time=time)
            if kind := _FAILURE_WORDS.get(word):
                row.failure = Failure(kind=kind, signature=kind.replace("_", " "))
            elif figures := _SPEED.fullmatch(cell):
                row.value = parse_number(figures["mean"], heading, decimal)
                if row.value <= 0 and subject.unit == "t/s":
                    raise BadRow(f"{heading} is {row.value:g}, so nothing was measured")
                if stddev := figures["stddev"] or (column.stddev is not None and cells[column.stddev]):
                    row.stddev = parse_number(stddev, "±", decimal)
            else:
                raise BadRow(f"{heading} is not a number: {quoted(cell)}")
            rows.append(row)
        if not rows:
            raise BadRow("it has no value")
        return rows

    def _subject(self, about: _Pairs, settings: _Pairs, column: ValueColumn, mark: str | None) -> tuple[Subject, str]:
        facts = dict(about)
        test = column.test or parse_name(facts.get("test", "").strip("*`"))
        if column.test in ("pp", "tg") and "test" in facts:
            test = parse_name(f"{test} ({facts['test']})")
        is_profile = facts.get("benchmark") == PROFILE and "operation" in facts
        if "operation" in facts and not is_profile:
            test = parse_name(f"{facts['operation']}({facts.get('operands', '')})")
        if not (test or is_profile or "failure" in facts):
            raise BadRow("it names no test")
        inference = TEST.fullmatch(test or "") is not None
        unit = parse_name(facts.get("unit")) or column.unit or ("t/s" if inference else time_unit(test or ""))
        operation = re.fullmatch(r"[A-Z][A-Z_\d]+\(.*\)", test or "") is not None
        if not (inference or operation or self.plain or column.unit or column.test):
            if not (named := named_test(test or "")):
                raise BadRow(f"{quoted(test)} is not a test, such as pp512")
            test, unit = named
        benchmark = "llama-bench" if inference else "test-backend-ops" if operation else "table"
        better = facts.get("better", "").lower()
        timed = _TIME_UNIT.fullmatch(unit) if unit else NAME_OF_TIME.search(test or "")
        backend = _BACKEND_AND_LABEL.fullmatch(facts.get("backend", ""))
        subject = Subject(
            benchmark=parse_name(facts.get("benchmark")) or benchmark,
            test=test,
            unit=unit,
            better=better if better in ("higher", "lower", "neither") else "lower" if timed else "higher",
            backend=parse_name(backend[1] if backend else facts.get("backend")),
            model=_model(facts, mark),
            size_bytes=parse_count(facts["size_bytes"], "size_bytes") if "size_bytes" in facts else None,
            settings={key: text for key, cell in settings if (text := setting_text(key, cell))},
        )
        if is_profile:
            subject = replace(
                subject, op=facts["operation"][:2000], calls=parse_number(facts.get("calls", 1), "calls") or 1
            )
        return _at_depth(subject, DEPTHS | CONTEXTS if column.test else DEPTHS), digest(subject)


def _is_reading(name: str) -> bool:
    """Whether a column counts repeats or holds a time, and so tells no series apart."""
    return name in ("run", "trial", "attempt", "round") or NAME_OF_TIME.search(name) is not None


def _at_depth(subject: Subject, names: set[str]) -> Subject:
    """Move a column of depths into the test's name, where llama-bench has it."""
    name = next((name for name in subject.settings if name in names), None)
    if not (name and subject.test and "@" not in subject.test and (depth := _DEPTH.fullmatch(subject.settings[name]))):
        return subject
    tokens = round(parse_number(depth[1], name) * 1024) if depth[2] else parse_count(depth[1], name)
    settings = {key: value for key, value in subject.settings.items() if key != name}
    return replace(subject, test=f"{subject.test} @ d{tokens}" if tokens else subject.test, settings=settings)


def _exported(cell: str | None) -> list[tuple[str, str]]:
    """`vkwatch export` writes all the settings in one cell."""
    try:
        return list(msgspec.json.decode(cell, type=dict[str, str]).items()) if cell else []
    except msgspec.DecodeError:
        return [("settings", cell or "")]


def _model(facts: dict[str, str], decimal: str | None) -> Model | None:
    label, file = parse_name(facts.get("model", "").strip("*`")), base_name(facts.get("file"))
    size = _amount(facts["gibibytes"] + " G" if "gibibytes" in facts else facts.get("size"), 1024, decimal)
    parameters = _amount(facts.get("parameters"), 1000, decimal)
    return Model(label=label, file=file, size_bytes=size, parameters=parameters) if label or file else None


def _amount(cell: str | None, base: int, decimal: str | None) -> int | None:
    if not cell or not (match := _AMOUNT.fullmatch(cell)):
        return None
    power = {"": 0, "K": 1, "M": 2, "G": 3, "B": 3 if base == 1000 else 0, "T": 4}[match[2]]
    return parse_count(round(parse_number(match[1], "size", decimal) * base**power), "size")


def _origin(facts: dict[str, str], settings: dict[str, str]) -> Origin:
    build, label = Build(), parse_name(facts.get("label"))
    if "build" in facts or "commit" in facts:
        # Whoever wrote a table chose its numbers, so they are not doubted as a binary's own are.
        written = facts.get("build", "")
        if written.startswith("#") and not written[1:].isdecimal():
            raise BadRow(f"the build is a spreadsheet's error: {quoted(written)}")
        written = "" if written.lower() in _NOT_MEASURED else written
        counted = re.fullmatch(r"[b#]?(\d{1,3}[.,' ]\d{3}|\d{1,6}(?:[.,]0+)?|\d[.,]\d+E\+0\d)", written)
        build = Build(number=parse_count(counted[1], "build")) if counted else named_build(written) or Build()
        if written.isdecimal() and not counted:
            build = reported_build(written, None)  # a hash that happens to hold no letter
        if written and build == Build():
            label = label or parse_name(written)
        if "commit" in facts:
            build = replace(build, commit=reported_build(facts["commit"], None).commit or build.commit)
            label = label or (parse_name(facts["commit"]) if build == Build() else None)
        if build.commit and "committed_at" in facts:
            build = replace(build, committed_at=parse_time(facts["committed_at"]))
    fork_only = "@pp" in facts.get("test", "") or _FORK_QUANTISATION.search(facts.get("model", ""))
    if fork_only or not IK_SETTINGS.isdisjoint(settings):
        build = replace(build, label=IK_FORK)
    if backend := _BACKEND_AND_LABEL.fullmatch(facts.get("backend", "")):
        label = label or parse_name(backend[2])
    named = {key: parse_name(facts.get(key)) for key in ("gpus", "cpu", "machine", "driver")}
    handles = settings.get("devices") if settings.get("devices") not in ("", "auto") else None
    return Origin(build, Hardware(handles=handles, **named), label, parse_name(facts.get("policy")))
