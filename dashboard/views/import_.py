"""Paste or drop output, see how it was read, then save."""

from collections.abc import Iterator, Sequence
from itertools import islice
from operator import itemgetter
from typing import Any

import streamlit as st
from markupsafe import Markup

from ...data.model.runs import Run
from ...data.model.series import USUAL_SETTINGS
from ...data.store.ingest import add_runs
from ...data.text import counted, format_bytes, format_settings, format_value, markdown_text
from ...jobs.import_ import FileReport, Options, Reading, Remark, Source
from ..components.addresses import live
from ..components.markup import badge, facts, heading, join, link, muted, notice, table, tag
from ..components.snapshot import Snapshot, take_snapshot
from ..components.spreadsheet import SERIES_FIELDS
from ..server.site import SIGN_IN
from . import access
from .controls import View, show, show_empty

MOST_RUNS = 20_000  # they are all in the server's memory until they are saved
_PREVIEW_ROWS = 25
_LISTED = 12
_HINTS = {
    "machine": "A new one",
    "build": "b4678, hash or label",
    "policy": "default",
    "device": "As read",
    "driver": "As read",
    "model": "As read",
}
_CSV_HEADER = (*SERIES_FIELDS, "build", "value", "stddev", "unit", "failure")


def page(snapshot: Snapshot) -> None:
    view = View("import", "Import", "llama-bench in any format, comparison and transfer tables, crash logs, bundles")
    if not access.may_write():
        return show(notice(link("Sign in", SIGN_IN), " with a token to import."))
    left, right = st.columns([3, 2], gap="medium")
    text = left.text_area("Paste output", height=190, placeholder="| model | size | params | backend | test | t/s |")
    files = right.file_uploader("Or drop files", accept_multiple_files=True)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        given = {name: st.text_input(name.title(), placeholder=hint).strip() or None for name, hint in _HINTS.items()}
        st.button("Read")  # the text is sent when it loses focus, which a click here brings about
    sources = [Source(text.encode())] if text.strip() else []
    sources += [Source(file.getvalue(), file.name) for file in files]
    if not sources:
        return show_empty(
            "Nothing is stored until you save",
            "Prose around a table does no harm. For folders, use the command:",
            "vkwatch import PATH...",
        )

    runs, reports = _read(sources, Options(**given))  # type: ignore
    if labels := _map_labels(reports):
        runs, reports = _read(sources, Options(**given, labels=labels))
    if len(runs) > MOST_RUNS:
        return show(notice(f"That is more than {MOST_RUNS:,} runs. Use vkwatch import for it.", tone="worse"))
    shown = [report for index, report in enumerate(reports) if index < _LISTED or report.skipped]
    show(heading("How it was read"), *map(_report, shown))
    if runs:
        count = sum(len(run.measurements) for run in runs)
        with st.container(horizontal=True, vertical_alignment="center"):
            if st.button("Save", type="primary") and access.may_write():
                show(_save(snapshot, runs))
            else:
                show(muted(f"{counted(count, 'measurement')} in {counted(len(runs), 'run')}, not saved yet"))
        show(_preview(runs), muted(f"The first {_PREVIEW_ROWS}. The CSV has all.") if count > _PREVIEW_ROWS else None)
        view.offer_link_and_csv(_CSV_HEADER, lambda: map(itemgetter(*_CSV_HEADER), _rows(runs)))
    return None


def _read(sources: Sequence[Source], options: Options) -> tuple[list[Run], list[FileReport]]:
    reading = Reading(sources, options)
    return list(islice(reading, MOST_RUNS + 1)), reading.files


def _map_labels(reports: Sequence[FileReport]) -> dict[str, str]:
    labels = list(dict.fromkeys(label for report in reports for label in report.labels))[:_LISTED]
    mapped = {}
    if labels:
        show(heading("Columns and labelled tables", "each is a variant, unless you give it a build or policy=NAME"))
        with st.container(horizontal=True):
            for label in labels:
                mapped[label] = st.text_input(markdown_text(label), key=f"label-{label}", placeholder="A variant")
    return {label: meaning.strip() for label, meaning in mapped.items() if meaning.strip()}


def _report(report: FileReport) -> Markup:
    def lines(remarks: Sequence[Remark]) -> Markup:
        said = [tag("div", remark.line and f"Line {remark.line}: ", remark.text) for remark in remarks[:_LISTED]]
        return join(*said, f"and {len(remarks) - _LISTED} more" if len(remarks) > _LISTED else None)

    found = {
        "Machine": join(*(tag("div", name, " ", muted(why)) for name, why in report.machines.items())),
        "Labels": join(*(tag("div", f"{label}: {meaning}") for label, meaning in report.labels.items())),
        "Failures": join(*(tag("div", failure) for failure in report.failures[:_LISTED])),
        "Notes": lines(report.notes),
        "Skipped": lines(report.skipped),
    }
    summary = muted(*report.formats, counted(report.measurements, "measurement"))
    return notice(tag("b", report.name), " ", summary, facts(found), tone="warn" if report.skipped else "plain")


def _save(snapshot: Snapshot, runs: Sequence[Run]) -> Markup:
    added = add_runs(snapshot.store, runs)
    if not added.measurements:
        return notice("The store has all of this already.")
    devices = take_snapshot(snapshot.store).devices_of({run.machine for run in runs})
    onward = link("See the failure", live("failures")) if all(run.failure for run in runs) else None
    onward = onward or link("See them on the timeline", live("timeline", device=devices))
    return notice(tag("b", f"Saved {counted(added.measurements, 'measurement')}. "), onward, tone="better")


def _preview(runs: Sequence[Run]) -> Markup:
    rows = []
    for row in islice(_rows(runs), _PREVIEW_ROWS):
        test = " ".join(filter(None, [row["test"], row["op"], row["size_bytes"] and format_bytes(row["size_bytes"])]))
        value = badge(row["failure"], "worse") if row["failure"] else format_value(row["value"], row["unit"])
        spread = format_value(row["stddev"]) if row["stddev"] else None
        where = row["device"] or "unknown", row["backend"], row["driver"], row["policy"], row["build"]
        rows.append([*where, row["model"], row["settings"] and muted(row["settings"]), test, value, spread])
    header = ["Device", "Backend", "Driver", "Policy", "Build", "Model", "Settings", "Test", "Value", "±"]
    return table(header, rows, ["Value", "±"])


def _rows(runs: Sequence[Run]) -> Iterator[dict[str, Any]]:
    """Each measurement as it was read, by the names in _CSV_HEADER. It has no series until it is saved."""
    for run in runs:
        for measurement in run.measurements:
            subject, device, model = measurement.subject, measurement.subject.device, measurement.subject.model
            settings = {name: value for name, value in subject.settings.items() if USUAL_SETTINGS.get(name) != value}
            yield {
                "machine": run.machine,
                "device": device and device.name,
                "driver": device and device.driver,
                "policy": run.policy.name,
                "benchmark": subject.benchmark,
                "model": model and (model.label or model.file),
                "settings": format_settings(settings),
                "test": subject.test,
                "size_bytes": subject.size_bytes,
                "backend": subject.backend,
                "op": subject.op,
                "build": run.build.name,
                "value": measurement.value,
                "stddev": measurement.stddev,
                "unit": subject.unit,
                "failure": run.failure.kind if run.failure and measurement.value is None else None,
            }
