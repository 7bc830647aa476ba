"""Rows are repeats of one series only if nothing in the text tells them apart, and their values could be repeats."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations, pairwise

from msgspec import structs

from ....data.model.runs import Build, Model
from ....data.privacy import scrub
from ..fields import choice, is_record
from ..formats.columns import CONTEXTS, DEPTHS, column_name
from ..report import FileReport
from ..rows import Block, Row
from .commands import command_choices, stated_models

_FURTHEST_RATIO = 1.2  # between two runs of one test, beyond their own deviations
_SHARE_OF_TESTS = 0.25  # a table with fewer that are further apart just has outliers
_MOST_TABLES = 20  # more than that were printed by a script's loop


def keep_unlike_apart(blocks: Sequence[Block], report: FileReport) -> list[Block]:
    _by_headings(blocks)
    _by_extra_fields(blocks, report)
    _by_models_on_commands(blocks)
    _by_setups(blocks, report)
    tables = [table for block in blocks for table in _tables_in(block)]
    _by_values(tables, report)
    return tables


def too_far_apart(one: Row, other: Row) -> bool:
    if one.value is None or other.value is None:
        return False
    low, high = sorted((abs(one.value), abs(other.value)))
    return high > _FURTHEST_RATIO * low and high - low > 3 * ((one.stddev or 0) + (other.stddev or 0))


def _place(block: Block) -> object:
    """Equal for blocks that would be stored as repeats."""
    row = block.rows[0]
    return _source(block, row), block.first_test, str(row.subject.settings), row.subject.model


def _source(block: Block, row: Row) -> object:
    devices = tuple((listed.handle, listed.device) for listed in block.devices)
    return block.build, block.label, block.hinted, devices, block.handles, str(block.variables), row.origin


def _alike(blocks: Iterable[Block]) -> list[list[Block]]:
    groups: dict[object, list[Block]] = defaultdict(list)
    for block in blocks:
        if block.rows[0].value is not None:
            groups[_place(block)].append(block)
    return [group for group in groups.values() if len(group) > 1]


def _by_headings(blocks: Sequence[Block]) -> None:
    """`Master:` under one heading is no repeat of that under another, and stays comparable with its own `PR:`."""
    labelled = [block for block in blocks if block.caption and block.caption.is_label]
    if any(len({block.heading for block in group}) > 1 for group in _alike(labelled)):
        for block in labelled:
            block.add_settings({"table": block.heading} if block.heading else {})


def _by_extra_fields(blocks: Sequence[Block], report: FileReport) -> None:
    """A column that vkwatch does not know becomes a setting if it is all that differs between two rows."""
    groups: dict[object, list[Row]] = defaultdict(list)
    for block in blocks:
        if not all(map(is_record, {name for row in block.rows for name in row.extra})):
            for row in block.rows:
                # A wrapper's choices are settings already, but a row that lacks one would join any value of it.
                own = {name: value for name, value in row.subject.settings.items() if name not in row.extra}
                groups[_source(block, row), row.key, str(own)].append(row)
    telling: set[str] = set()
    for first, *others in groups.values():
        for other in others:
            settled = first.subject.settings.keys() & other.subject.settings.keys()
            if any(first.subject.settings[name] != other.subject.settings[name] for name in settled):
                continue
            names = (name for name in first.extra | other.extra if first.extra.get(name) != other.extra.get(name))
            for name in set(names) - telling:
                values = [row.extra.get(name, "") for row in (first, other)]
                counts = all(str(value).isdecimal() for value in values) and not is_record(name)
                is_depth = column_name(name) in DEPTHS | CONTEXTS
                if all(choice(name, value) for value in values) or (
                    counts and (is_depth or too_far_apart(first, other))
                ):
                    telling.add(name)
    if telling:
        report.note(None, f"rows that differ only in {', '.join(sorted(telling))} are kept apart by it"[:300])
        for block in blocks:
            block.rows = [_with_settings_from_extra(row, telling) for row in block.rows]


def _with_settings_from_extra(row: Row, names: set[str]) -> Row:
    values = {name: row.extra.get(name, "") for name in sorted(names)}
    settings = {name[:100]: choice(name, value) or str(value)[:60] for name, value in values.items()}
    return row.with_subject(settings=settings | row.subject.settings)


def _by_models_on_commands(blocks: Sequence[Block]) -> None:
    """Markdown shows no file, and two fine-tunes can share all that it does show."""
    for group in _alike(blocks):
        files = [stated_models(block.command) for block in group]
        if all(len(names) == 1 for names in files) and any(names != files[0] for names in files):
            for block, [file] in zip(group, files, strict=True):
                block.rows = [
                    row.with_subject(model=structs.replace(row.subject.model or Model(), file=file))
                    for row in block.rows
                ]


def _by_setups(blocks: Sequence[Block], report: FileReport) -> None:
    """Tables whose commands, stated setups or devices' abilities differ become variants, named by what differs."""
    for group in _alike(blocks):
        differences: list[list[str]] = [[] for _ in group]
        for setups in zip(*map(_setups, group), strict=True):
            if all(setups):  # a command that is not shown may have been the same
                shared = set(setups[0]).intersection(*setups)
                for own, setup in zip(differences, setups, strict=True):
                    own += (phrase for phrase in setup if phrase not in shared)
        for block, phrases in zip(group, differences, strict=True):
            if phrases:
                report.note(block.line, "tables that were not set up alike are kept apart, by what differs")
                _set_apart(block, scrub(" ".join(phrases))[-80:])


def _setups(block: Block) -> tuple[list[str], list[str], list[str]]:
    abilities = [f"{name}: {value}" for listed in block.devices for name, value in listed.capabilities.items()]
    return command_choices(block.command), block.choices, abilities


def _set_apart(block: Block, name: str) -> None:
    """A table that has labels already keeps them, so that they stay comparable."""
    if block.label or block.rows[0].origin.label:
        block.add_settings({"table": name.removeprefix("table ")})
    else:
        block.label = name


def _tables_in(block: Block) -> list[Block]:
    """Rows that are pasted without their headers begin a new table where the first test comes again."""
    first = block.rows[0]
    if first.time is not None or first.subject.unit != "t/s" or first.origin.build.number is not None:
        return [block]
    starts = [index for index, row in enumerate(block.rows) if (row.key, row.origin) == (first.key, first.origin)]
    if not 1 < len(starts) <= _MOST_TABLES:
        return [block]
    return [replace(block, rows=block.rows[start:end]) for start, end in pairwise([*starts, len(block.rows)])]


def _by_values(blocks: Sequence[Block], report: FileReport) -> None:
    """Tables that cannot be repeats of each other are numbered. Rows with their own times are a record, not a paste."""
    for group in _alike(block for block in blocks if block.rows[0].time is None):
        if len(group) > _MOST_TABLES or any(block.may_vary for block in group):
            continue
        # Among several tables of a known build, one that is far off is an outlier.
        enough = any if group[0].build == Build() else all
        if not enough(_unlike(one, other) for one, other in combinations(group, 2)):
            continue
        report.note(group[1].line, "nothing tells these tables apart, but they are too unlike to be repeats")
        for number, block in enumerate(group, 1):
            _set_apart(block, f"table {number}")


def _unlike(one: Block, other: Block) -> bool:
    rows = {(row.key, row.origin.label): row for row in one.rows}
    shared = [(twin, row) for row in other.rows if (twin := rows.get((row.key, row.origin.label)))]
    return sum(too_far_apart(*pair) for pair in shared) >= _SHARE_OF_TESTS * len(shared)
