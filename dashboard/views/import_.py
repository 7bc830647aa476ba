"""Paste or drop output, see how it was read, then save."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from operator import itemgetter
from typing import Any

import streamlit as st
from markupsafe import Markup

from ...data.errors import VkwatchError
from ...data.model.runs import Run
from ...data.model.series import USUAL_SETTINGS
from ...data.text import counted, format_bytes, format_settings, format_value, markdown_text
from ...jobs.import_ import FileReport, Options, Reading, Remark, Source, store_reading
from ..components.addresses import live
from ..components.markup import badge, details, facts, heading, join, link, muted, notice, table, tag
from ..components.snapshot import Snapshot, take_snapshot
from ..components.spreadsheet import SERIES_FIELDS
from . import access
from .controls import View, show, show_empty, show_error, tell
from .earlier_imports import FIELDS, show_imports

MOST_RUNS = 20_000  # they are all in the server's memory until they are saved
_PREVIEW_ROWS = 25
_LISTED = 12
_MOST_LABELS = 48
_CSV_HEADER = (*SERIES_FIELDS, "build", "value", "stddev", "unit", "failure")


def page(snapshot: Snapshot) -> None:
    view = View("import", "Import", "Benchmark output and tables, profiles, crash logs, vulkaninfo and bundles")
    if not access.may_write():
        return show(notice(link("Sign in", access.sign_in_link()), " with a maintainer's token to import."))
    sources = _ask_for_sources()
    with st.container(horizontal=True, vertical_alignment="bottom"):
        fields = {name: st.text_input(name.title(), placeholder=hint, key=_key(name)) for name, hint in FIELDS.items()}
        st.button("Read")  # the text is sent when it loses focus, which a click here brings about
    if sources:
        try:
            _show_reading(view, snapshot, sources, {name: text.strip() or None for name, text in fields.items()})
        except VkwatchError as error:
            show_error(error)
    else:
        advice = "Prose around a table does no harm. For folders, use the command:"
        show_empty("Nothing is stored until you save", advice, "vkwatch import PATH...")
    return show_imports(view, snapshot.store)


def _ask_for_sources() -> list[Source]:
    """What was said of one input must not apply to the next, so the fields are emptied when it is replaced."""
    form, example = st.session_state.get("saves", 0), "| model | size | params | backend | test | t/s |"
    left, right = st.columns([3, 2], gap="medium")
    text = left.text_area("Paste output", height=190, placeholder=example, key=f"paste-{form}")
    files = right.file_uploader("Or drop files", accept_multiple_files=True, key=f"files-{form}")
    ids = {file.file_id for file in files}
    last_text, last_ids = st.session_state.get("input", ("", set()))
    same_text = text and last_text and (text in last_text or last_text in text)
    if (last_text or last_ids) and not (same_text or ids & last_ids):
        st.session_state["inputs"] = st.session_state.get("inputs", 0) + 1
    st.session_state["input"] = text, ids
    pasted = [Source(text.encode())] if text.strip() else []
    return pasted + [Source(file.getvalue(), file.name) for file in files]


def _key(field: str) -> str:
    """A widget with a new key starts empty."""
    return f"{field}-{st.session_state.get('inputs', 0)}"


def _show_reading(view: View, snapshot: Snapshot, sources: Sequence[Source], given: Mapping[str, Any]) -> None:
    reading = Reading(sources, Options(**given))
    runs = list(islice(reading, MOST_RUNS + 1))
    if labels := _map_labels(reading.files):
        reading = Reading(sources, Options(**given, labels=labels))
        runs = list(islice(reading, MOST_RUNS + 1))
    if len(runs) > MOST_RUNS:
        raise VkwatchError(f"That is more than {MOST_RUNS:,} runs. Use `vkwatch import` for it.")
    reports = sorted(reading.files, key=lambda report: not report.skipped)
    in_view = max(_LISTED, sum(bool(report.skipped) for report in reports))
    rest = details(counted(len(reports) - in_view, "more file"), *map(_report, reports[in_view:]))
    show(
        heading("How it was read", counted(len(reports), "input")),
        *map(_report, reports[:in_view]),
        rest if reports[in_view:] else None,
    )
    if not runs:
        return
    count = sum(len(run.measurements) for run in runs)
    with st.container(horizontal=True, vertical_alignment="center"):
        if st.button("Save", type="primary") and access.may_write():
            tell(_save(snapshot, reading, runs))
            st.session_state["saves"] = st.session_state.get("saves", 0) + 1
            st.rerun()
        show(muted(f"{counted(count, 'measurement')} in {counted(len(runs), 'run')}, not saved yet"))
    show(_preview(runs), muted(f"The first {_PREVIEW_ROWS}. The CSV has all.") if count > _PREVIEW_ROWS else None)
    view.offer_link_and_csv(_CSV_HEADER, lambda: map(itemgetter(*_CSV_HEADER), _rows(runs)))


def _map_labels(reports: Sequence[FileReport]) -> dict[str, str]:
    labels = list(dict.fromkeys(label for report in reports for label in report.labels))
    if not labels:
        return {}
    show(heading("Columns and labelled tables", "each is a variant, unless you give it a build or policy=NAME"))
    with st.container(horizontal=True):
        mapped = {
            label: st.text_input(markdown_text(label), key=_key(f"label-{label}"), placeholder="A variant")
            for label in labels[:_MOST_LABELS]
        }
    if len(labels) > _MOST_LABELS:
        show(muted(f"To map the other {len(labels) - _MOST_LABELS:,}, use vkwatch import --map."))
    return {label: meaning.strip() for label, meaning in mapped.items() if meaning.strip()}


def _report(report: FileReport) -> Markup:
    def lines(remarks: Sequence[Remark]) -> Markup:
        said = [tag("div", remark.line and f"Line {remark.line}: ", remark.text) for remark in remarks[:_LISTED]]
        return join(*said, f"and {len(remarks) - _LISTED} more" if len(remarks) > _LISTED else None)

    found = {
        "Machine": join(*(tag("div", name, " ", muted(why)) for name, why in report.machines.items())),
        "Labels": join(*(tag("div", f"{label}: {meaning}") for label, meaning in report.labels.items())),
        "Failures": join(*(tag("div", failure) for failure in report.failures[:_LISTED])),
        "Read with": report.part_of,
        "Notes": lines(report.notes),
        "Skipped": lines(report.skipped),
    }
    summary = muted(*report.formats, counted(report.measurements, "measurement"))
    return notice(tag("b", report.name), " ", summary, facts(found), tone="warn" if report.skipped else "plain")


def _save(snapshot: Snapshot, reading: Reading, runs: Sequence[Run]) -> Markup:
    added = store_reading(snapshot.store, reading, access.visitor())
    skipped = "Part of the input could not be read, and is not stored. " if reading.partial else None
    if not (added.measurements or added.replaced):
        known = "Nothing was added: these runs are stored already. To say something else of them, correct their import."
        return notice(skipped, known, tone="warn")
    said = [f"Saved {counted(added.measurements, 'new measurement')}."] if added.measurements else []
    if added.replaced:
        said.append(f"Updated {counted(added.replaced, 'stored run')}.")
    if added.copies:
        said.append(f"Stored before under other options: {counted(added.copies, 'run')}. Only the newest copy counts.")
    if all(run.failure for run in runs):
        onward = link("See the failure", live("failures"))
    elif ops := [m.subject for run in runs for m in run.measurements if m.subject.op]:
        onward = link("See the ops", live("ops", test=ops[0].test))
    else:
        devices = take_snapshot(snapshot.store).devices_of({run.machine for run in runs})
        onward = link("See them on the timeline", live("timeline", device=devices))
    return notice(tag("b", " ".join(said)), " ", skipped, onward, tone="better")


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
