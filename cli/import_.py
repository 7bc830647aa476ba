"""vkwatch import"""

import gc
import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from ..data.errors import VkwatchError
from ..data.store.database import Store
from ..data.store.imports import Import, list_imports, undo_import
from ..data.text import counted
from ..jobs.import_ import FileReport, Options, Reading, Remark, read_stream, read_through, store_reading
from ..jobs.import_corrections import correct_import
from .options.common import Db, Json, open_store, print_json, print_table, print_text, say

_FILES_LISTED = 20
_REMARKS_LISTED = 10
_NEWEST_COUNTS = "Both copies are kept, but `changes` counts only this one."

Paths = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="PATH...", help="Files and folders. - is standard input.", readable=False, show_default=False
    ),
]
Machine = Annotated[str | None, typer.Option(help="The machine. Default: the hardware that each file names.")]
Build = Annotated[str | None, typer.Option(help="b4678 or a hash, for results that lack one; or a variant's label.")]
Policy = Annotated[str | None, typer.Option(help="The policy, for results that name none.")]
Device = Annotated[str | None, typer.Option(help="The GPU that ran: its name, or part of one that the file lists.")]
Driver = Annotated[str | None, typer.Option(help="The driver, for results that name none.")]
Model = Annotated[str | None, typer.Option(help="The model or its file name, for results that lack it.")]
Map = Annotated[
    list[str] | None,
    typer.Option(
        "--map",
        metavar="LABEL=TARGET",
        help="What a speed column or a labelled table is: before=b4677, patch=policy=device-local, new=driver=RADV.",
    ),
]


def command(
    paths: Paths = None,
    machine: Machine = None,
    build: Build = None,
    policy: Policy = None,
    device: Device = None,
    driver: Driver = None,
    model: Model = None,
    mappings: Map = None,
    listing: Annotated[bool, typer.Option("--list", help="List the imports so far, with their ids.")] = False,
    correct: Annotated[str | None, typer.Option(metavar="ID", help="Apply the options to an earlier import.")] = None,
    undo: Annotated[str | None, typer.Option(metavar="ID", help="Take an import back.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say how it would be read, and store nothing.")] = False,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="List every file and remark.")] = False,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Read saved output and bundles: llama-bench in any format, pasted tables, crash logs.

    Exits with 2 if anything had to be skipped. The rest is stored all the same.
    """
    gc.disable()  # a large import makes millions of objects and no cycles
    sys.setswitchinterval(0.0003)  # the thread that stores would wait 5 ms for the interpreter after each query
    labels = parse_mappings(mappings)
    options = Options(
        machine=machine, build=build, policy=policy, device=device, driver=driver, model=model, labels=labels
    )
    actions = [listing, correct is not None, undo is not None]
    if any(actions):
        if paths or dry_run or sum(actions) > 1 or bool(options.given()) != (correct is not None):
            raise VkwatchError("--list and --undo ID stand alone, and --correct ID takes options such as --build.")
        return _earlier_imports(open_store(db, create=False), correct, undo, options, as_json)
    reading = reading_of(paths, options)
    if labels or dry_run:
        read_through(reading)
    added = None if dry_run else store_reading(open_store(db), reading)
    if as_json:
        stored = added and (added.measurements or added.replaced)
        print_json({"id": reading.id if stored else None, "added": added and asdict(added), "files": reading.files})
    else:
        print_reading(reading, verbose)
        if added is None:
            print_text("Nothing was stored.")
        elif added.measurements or added.replaced:
            updated = f", and updated {counted(added.replaced, 'run')}" if added.replaced else ""
            measurements, runs = counted(added.measurements, "measurement"), counted(added.runs, "new run")
            print_text(f"Added {measurements} in {runs}{updated}.")
            if added.copies:
                print_text(f"Stored before, under other options: {counted(added.copies, 'run')}. {_NEWEST_COUNTS}")
            print_text(f"This is import {reading.id}. To take it back: vkwatch import --undo {reading.id}")
        elif any(report.runs for report in reading.files):
            print_text("Added nothing: the store has all of it already.")
    print_skipped(reading, verbose)
    if reading.partial:
        raise typer.Exit(2)
    return None


def _earlier_imports(store: Store, correct: str | None, undo: str | None, options: Options, as_json: bool) -> None:
    if correct is not None:
        changed = correct_import(store, correct, options)
        result, text = {"corrected": changed}, f"Corrected {counted(changed, 'run')}."
    elif undo is not None:
        removed, restored = undo_import(store, undo)
        result, text = {"removed": removed, "restored": restored}, f"Removed {counted(removed, 'run')}."
        text += f" Brought back {counted(restored, 'run')} that it had replaced." if restored else ""
    else:
        result, text = list_imports(store), "No imports yet."
        if result and not as_json:
            return print_table(("id", "when (UTC)", "by", "runs", "from", "machines", "options"), map(_cells, result))
    return print_json(result) if as_json else print_text(text)


def _cells(found: Import) -> list[object]:
    source = f"{found.source} and {found.files - 1:,} more" if found.files > 1 else found.source
    machines = ", ".join(found.machines) if len(found.machines) <= 3 else counted(len(found.machines), "machine")
    options = [f"--{name} {value}" for name, value in found.options.items() if name != "labels"]
    options += [f"--map {label}={target}" for label, target in found.options.get("labels", {}).items()]
    when = f"{found.imported_at:%Y-%m-%d %H:%M}"
    return [found.id, when, found.uploader, f"{found.runs:,}", source, machines, " ".join(options)]


def reading_of(paths: Sequence[Path] | None, options: Options) -> Reading:
    """With no path, standard input is read, unless that would be waiting on a terminal."""
    if not paths and sys.stdin.isatty():
        raise VkwatchError("Name files or folders to read, or - to paste text.")
    given = dict.fromkeys(paths or [Path("-")])
    reading = Reading([read_stream(sys.stdin.buffer) if str(path) == "-" else path for path in given], options)
    if not reading.inputs:
        raise VkwatchError(f"There are no files in {', '.join(map(str, given))}.")
    return reading


def parse_mappings(mappings: Sequence[str] | None) -> dict[str, str]:
    labels = {}
    for mapping in mappings or ():
        kind = next((kind for kind in ("=policy=", "=driver=", "=build=") if kind in mapping), "=")
        label, _, target = mapping.rpartition(kind)
        if not label or not target:
            raise VkwatchError(f"--map {mapping}: write LABEL=BUILD, LABEL=policy=NAME or LABEL=driver=NAME.")
        labels[label] = kind[1:] + target
    return labels


def print_reading(reading: Reading, verbose: bool = False) -> None:
    """What was read, how it was labelled, and on which machines it was put."""
    read = [report for report in reading.files if report.runs]
    if verbose or len(read) <= _FILES_LISTED:
        for report in read:
            print_text(f"{report.name}: {_contents([report])}")
    else:
        print_text(f"{len(read):,} files: {_contents(read)}. --verbose lists them.")
    for failure, times in Counter(failure for report in read for failure in report.failures).most_common():
        print_text(f"  failure {failure}" + (f" ({times} times)" if times > 1 else ""))
    labels = dict.fromkeys(item for report in read for item in report.labels.items())
    for label, meaning in labels:
        print_text(f"  {label!r} is {meaning}")
    if any(meaning.startswith("variant") for _, meaning in labels):
        print_text("  To make a variant a build or a policy, import again with --map LABEL=b4678 or LABEL=policy=NAME.")
    places: dict[str, list[str]] = defaultdict(list)
    for report in reading.files:
        for note in report.notes:
            places[note.text].append(_place(report, note))
    for found in places.values():
        if len(found) >= 3 and not verbose:
            found[:] = [f"{found[0]} and {len(found) - 1:,} more files"]
    notes = [f"{place}: {text}" for text, found in places.items() for place in found]
    for note in _first_of(notes, verbose):
        print_text(note)
    for machine, reason in dict.fromkeys(item for report in read for item in report.machines.items()):
        print_text(f"Machine: {machine} ({reason})")


def print_skipped(reading: Reading, verbose: bool = False) -> None:
    for report in reading.files:
        for line in _first_of([f"{_place(report, each)}: skipped: {each.text}" for each in report.skipped], verbose):
            say(line)


def _contents(reports: Sequence[FileReport]) -> str:
    measurements, runs = sum(report.measurements for report in reports), sum(report.runs for report in reports)
    formats = ", ".join(dict.fromkeys(form for report in reports for form in report.formats or ["log"]))
    return f"{formats}; {counted(measurements, 'measurement')} in {counted(runs, 'run')}"


def _place(report: FileReport, remark: Remark) -> str:
    return f"{report.name}:{remark.line}" if remark.line else report.name


def _first_of(lines: list[str], verbose: bool) -> list[str]:
    if verbose or len(lines) <= _REMARKS_LISTED:
        return lines
    return [*lines[:_REMARKS_LISTED], f"... and {len(lines) - _REMARKS_LISTED:,} more, which --verbose lists"]
