"""What lies behind a point of the timeline, and how two points compare."""

from collections.abc import Sequence
from shlex import quote
from statistics import median
from typing import NamedTuple

import streamlit as st
from markupsafe import Markup

from ...analysis.compare.rows import judge
from ...data.model.runs import Measurement, Run
from ...data.model.samples import Sample
from ...data.model.series import Series
from ...data.store.charts import Provenance, load_point
from ...data.store.samples import load_processes
from ...data.text import format_value
from .. import names
from ..addresses import live
from ..hardware import fingerprint_facts
from ..labels import build_links, remarks, warning_badges
from ..markup import details, facts, join, link, log_tail, muted, notice, policy_chip, side_by_side, table, tag
from ..ratios import TONES, interval_text
from ..snapshot import Snapshot
from .controls import set_parameters, show


class Point(NamedTuple):
    series: int
    build: int


def show_points(snapshot: Snapshot, points: Sequence[Point]) -> None:
    with st.container(border=True, key="points"):
        with st.container(horizontal=True, vertical_alignment="center"):
            show(_comparison(snapshot, *points) if len(points) == 2 else muted("Click another point to compare."))
            st.button("Close", icon=":material/close:", on_click=lambda: set_parameters(point=None))
        show(side_by_side(*(_point(snapshot, point) for point in points)))
        # It may open below the fold. The script runs whenever its text differs, hence the points in it.
        st.html(
            f"<script>vkwatchReveal('.st-key-points') // {hash(tuple(points))}</script>", unsafe_allow_javascript=True
        )


def _comparison(snapshot: Snapshot, *points: Point) -> Markup:
    a, b = (snapshot.series[point.series] for point in points)
    if (a.unit, a.better) != (b.unit, b.better):
        return notice("These two are in different units, so they have no ratio.")
    processes = load_processes(snapshot.store, points)
    first, second = (Sample(snapshot.series[p.series], snapshot.builds[p.build], processes.get(p, ())) for p in points)
    row = next(iter(judge([(first, second)])), None)
    if row is None or row.ratio is None:
        return notice("These two have no ratio of speeds.")
    sides = {"by": "build", "a": snapshot.build_ids[points[0].build], "b": snapshot.build_ids[points[1].build]}
    for axis in ("driver", "policy"):
        if getattr(a, axis) != getattr(b, axis):
            sides = {"by": axis, "a": getattr(a, axis), "b": getattr(b, axis), "build": sides.get("build", sides["b"])}
    return notice(
        tag("b", f"The second against the first: {names.percent(row.ratio)}, {row.answer}"), " ",
        muted(interval_text(row), link("Compare on all devices", live("compare", **sides))), tone=TONES[row.answer],
    )  # fmt: skip


def _point(snapshot: Snapshot, point: Point) -> Markup:
    series, found = snapshot.series[point.series], load_point(snapshot.store, *point)
    if not found:
        return muted("This series has no run at that build.")
    provenance = Provenance()
    for run, _ in found:
        provenance.add(run.source, run.note, run.simulated)
    newest = found[-1][0]
    fingerprint = newest.environment.fingerprint
    environment = (fingerprint_facts(fingerprint) if fingerprint else {}) | newest.environment.facts
    variables = (f"{name}={quote(value)}" for name, value in newest.policy.variables.items())
    values = [m.value for run, m in found if m.value is not None and run.purpose != "control"]
    failures = {run.failure.signature: run.failure for run, m in found if run.failure and m.value is None}
    return join([
        tag("div", build_links(snapshot.builds[point.build], series)),
        tag("div", tag("b", format_value(median(values), series.unit) if values else "Failed"), " ", muted(
            names.test_name(series), names.device_name(series), names.driver_name(series),
            policy_chip(series.policy, snapshot.palette),
        ), " ", warning_badges([series], provenance.simulated)),
        table(["Run", "Purpose", "Value", "Samples"], (_run(series, *each) for each in found), ["Value"]),
        *(notice(tag("code", f.signature), f.log and log_tail(f.log), tone="worse") for f in failures.values()),
        newest.command and tag("pre", " ".join([*variables, newest.command])),
        details("Fingerprint and environment", facts(environment.items())) if environment else None,
        remarks(provenance),
    ])  # fmt: skip


def _run(series: Series, run: Run, measurement: Measurement) -> list[object]:
    value, samples = measurement.value, measurement.samples
    figure = run.failure and run.failure.kind if value is None else format_value(value, series.unit)
    spread = f" ± {measurement.stddev / value:.1%}" if value and measurement.stddev else ""
    listed = ", ".join(map(format_value, samples[:20])) + " …" * (len(samples) > 20)
    purpose = None if run.purpose == "history" else run.purpose
    return [
        tag("span", names.timestamp(run.started_at) or run.id[:8], class_="name"),
        purpose,
        f"{figure}{spread}",
        listed,
    ]
