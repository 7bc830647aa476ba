"""Paste or drop output, see how it was read, then save."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import streamlit as st
from markupsafe import Markup

from ...data.model.runs import Run
from ...data.model.series import USUAL_SETTINGS
from ...data.store.ingest import add_runs
from ...data.text import counted, format_bytes, format_value, markdown_text
from ...jobs.import_ import FileReport, Options, Reading, Remark, Source
from .. import access, names
from ..addresses import live
from ..markup import badge, empty_state, facts, heading, join, link, muted, notice, table, tag
from ..snapshot import Snapshot, take_snapshot
from .controls import View, show

MOST_RUNS = 20_000  # they are all in the server's memory until they are saved
_PREVIEW_ROWS = 25
_LISTED = 12
_HINTS = {
    "machine": "A new one", "build": "b4678, hash or label", "policy": "default", "device": "As read",
    "driver": "As read", "model": "As read",
}  # fmt: skip
_CSV_HEADER = ("machine", "device", "driver", "policy", "build", "benchmark", "model", "settings", "test", "size_bytes",
               "value", "stddev", "unit", "failure")  # fmt: skip


def page(snapshot: Snapshot) -> None:
    view = View(
        "import", "Import", "llama-bench in any format, comparison tables, transfer tables, crash logs, bundles"
    )
    if not access.may_write():
        return show(notice(link("Sign in", access.SIGN_IN), " with a token to import."))
    left, right = st.columns([3, 2], gap="medium")
    text = left.text_area("Paste output", height=190, placeholder="| model | size | params | backend | test | t/s |")
    files = right.file_uploader("Or drop files", accept_multiple_files=True)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        given = {name: st.text_input(name.title(), placeholder=hint).strip() or None for name, hint in _HINTS.items()}
        st.button("Read")  # leaving the text is what sends it, and this is somewhere to go
    sources = [Source(text.encode())] * bool(text.strip()) + [Source(file.getvalue(), file.name) for file in files]
    if not sources:
        return show(empty_state(
            "Nothing is stored until you save", "Prose around a table does no harm. For folders, use the command:",
            "vkwatch import PATH...",
        ))  # fmt: skip

    runs, reports = _read(sources, Options(**given))  # type: ignore
    if labels := _map_labels(reports):
        runs, reports = _read(sources, Options(**given, labels=labels))
    if len(runs) > MOST_RUNS:
        return show(notice(f"That is more than {MOST_RUNS:,} runs. Use vkwatch import for it.", tone="worse"))
    show(
        heading("How it was read"),
        *map(_report, reports[:_LISTED]),
        *(_report(r) for r in reports[_LISTED:] if r.skipped),
    )
    if runs:
        count = sum(len(run.measurements) for run in runs)
        with st.container(horizontal=True, vertical_alignment="center"):
            if st.button("Save", type="primary") and access.may_write():
                show(_save(snapshot, runs))
            else:
                show(muted(f"{counted(count, 'measurement')} in {counted(len(runs), 'run')}, not saved yet"))
        show(_preview(runs), muted(f"The first {_PREVIEW_ROWS}. The CSV has all.") if count > _PREVIEW_ROWS else None)
        view.offer(_CSV_HEADER, lambda: _csv_rows(runs))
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
                mapped[label] = st.text_input(
                    markdown_text(label), key=f"label-{label}", placeholder="A variant"
                ).strip()
    return {label: meaning for label, meaning in mapped.items() if meaning}


def _report(report: FileReport) -> Markup:
    def lines(remarks: Sequence[Remark]) -> Markup:
        said = [tag("div", remark.line and f"Line {remark.line}: ", remark.text) for remark in remarks[:_LISTED]]
        return join([*said, f"and {len(remarks) - _LISTED} more" if remarks[_LISTED:] else None])

    found = facts([
        ("Machine", join(tag("div", name, " ", muted(why)) for name, why in report.machines.items())),
        ("Labels", join(tag("div", f"{label}: {meaning}") for label, meaning in report.labels.items())),
        ("Failures", join(tag("div", failure) for failure in report.failures[:_LISTED])),
        ("Notes", lines(report.notes)), ("Skipped", lines(report.skipped)),
    ])  # fmt: skip
    title = join([tag("b", report.name), muted(*report.formats, counted(report.measurements, "measurement"))], " ")
    return notice(title, found, tone="warn" if report.skipped else "plain")


def _save(snapshot: Snapshot, runs: Sequence[Run]) -> Markup:
    added = add_runs(snapshot.store, runs)
    if not added.measurements:
        return notice("The store has all of this already.")
    machines = {run.machine for run in runs}
    devices = {names.device_key(s) for s in take_snapshot(snapshot.store).series.values() if s.machine in machines}
    onward = link("See the failure", live("failures")) if all(run.failure for run in runs) else None
    onward = onward or link("See them on the timeline", live("timeline", device=sorted(devices)))
    return notice(tag("b", f"Saved {counted(added.measurements, 'measurement')}. "), onward, tone="better")


def _preview(runs: Sequence[Run]) -> Markup:
    rows = (
        [
            device or "unknown", driver, policy, build, model, muted(settings) if settings else None,
            " ".join(filter(None, [test, size and format_bytes(size)])),
            badge(failure, "worse") if failure else format_value(value, unit),
            format_value(stddev) if stddev else None,
        ]
        for _, device, driver, policy, build, _, model, settings, test, size, value, stddev, unit, failure
        in islice(_csv_rows(runs), _PREVIEW_ROWS)
    )  # fmt: skip
    return table(
        ["Device", "Driver", "Policy", "Build", "Model", "Settings", "Test", "Value", "±"], rows, ["Value", "±"]
    )


def _csv_rows(runs: Sequence[Run]) -> Iterator[Sequence[Any]]:
    for run in runs:
        for measurement in run.measurements:
            s, device = measurement.subject, measurement.subject.device
            settings = {name: value for name, value in s.settings.items() if USUAL_SETTINGS.get(name) != value}
            yield (
                run.machine, device and device.name, device and device.driver, run.policy.name, run.build.name,
                s.benchmark, s.model and (s.model.label or s.model.file), names.settings_text(settings), s.test,
                s.size_bytes, measurement.value, measurement.stddev, s.unit,
                run.failure.kind if run.failure and measurement.value is None else None,
            )  # fmt: skip
