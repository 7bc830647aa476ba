"""What lies behind a point of the timeline, and how two points compare."""

from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from shlex import quote

import streamlit as st
from markupsafe import Markup

from ...analysis.compare.rows import judge
from ...data.model.runs import Measurement, Run
from ...data.model.samples import Sample
from ...data.model.series import Series
from ...data.store.charts import Point, load_point
from ...data.store.samples import load_processes
from ...data.text import format_change, format_value, listed
from ..components import markup, names
from ..components.addresses import live
from ..components.hardware import fingerprint_facts
from ..components.labels import build_links, remarks, sides_of, warning_badges
from ..components.markup import details, facts, join, link, muted, notice, table, tag
from ..components.ratios import TONES, interval_text
from ..components.snapshot import Snapshot
from .controls import reveal, set_parameters, show

# What must be equal for two figures to have a ratio, and what may differ.
_WORK: dict[str, Callable[[Series], object]] = {
    "benchmark": attrgetter("benchmark"),
    "model": attrgetter("model_id"),
    "test": attrgetter("test_name"),
    "unit": attrgetter("measure"),
}
_CIRCUMSTANCES = {"device": names.device_key} | {
    name: attrgetter(name) for name in ("backend", "driver", "policy", "settings")
}


def show_points(snapshot: Snapshot, points: Sequence[Point]) -> None:
    with st.container(border=True, key="points"):
        with st.container(horizontal=True, vertical_alignment="center"):
            show(_comparison(snapshot, *points) if len(points) == 2 else muted("Click another point to compare."))
            st.button("Close", icon=":material/close:", on_click=lambda: set_parameters(point=None))
        show(markup.side_by_side(*(point_details(snapshot, point) for point in points)))
        reveal("points", tuple(points))  # it may open below the fold


def _comparison(snapshot: Snapshot, *points: Point) -> Markup:
    a, b = (snapshot.known[point.series] for point in points)
    if unlike := _differences(a, b, _WORK):
        return notice(
            f"These two differ in their {listed(unlike)}, so they measure different things and have no ratio."
        )
    processes = load_processes(snapshot.store, points)
    first, second = (Sample(snapshot.known[p.series], snapshot.builds[p.build], processes.get(p, ())) for p in points)
    row = next(iter(judge([(first, second)])), None)
    if row is None or row.ratio is None:
        return notice("These two have no ratio of speeds.")
    build_a, build_b = (snapshot.build_ids[point.build] for point in points)
    differing = _differences(a, b, _CIRCUMSTANCES) + (["build"] if build_a != build_b else [])
    address = None
    if differing == ["build"]:
        address = live("compare", by="build", a=build_a, b=build_b)
    elif differing in (["policy"], ["driver"], ["backend"], ["backend", "driver"]):
        address = live("compare", **sides_of(a, b), build=build_b)
    verdict = tag("b", f"The second against the first: {format_change(row.ratio)}, {row.answer}")
    more = address and link("Compare on all devices", address)
    return notice(
        verdict, " ", muted(interval_text(row), f"they differ in {listed(differing)}", more), tone=TONES[row.answer]
    )


def _differences(a: Series, b: Series, facts: Mapping[str, Callable[[Series], object]]) -> list[str]:
    return [name for name, fact in facts.items() if fact(a) != fact(b)]


def point_details(snapshot: Snapshot, point: Point) -> Markup:
    series, found = snapshot.known[point.series], load_point(snapshot.store, point)
    if not found:
        return muted("This series has no run at that build.")
    provenance = snapshot.provenance([point.series], [point.build])[point.series]
    newest, _ = found[-1]
    fingerprint = newest.environment.fingerprint
    environment = (fingerprint_facts(fingerprint) if fingerprint else {}) | newest.environment.facts
    variables = (f"{name}={quote(value)}" for name, value in newest.policy.variables.items())
    failures = {run.failure.signature: run.failure for run, m in found if run.failure and m.value is None}
    policy = markup.policy_chip(series.policy, snapshot.palette)
    subject = muted(series.test_name, series.device_name, names.backend_and_driver(series), policy)
    badges = warning_badges([series], provenance.simulated)
    return join(
        tag("div", build_links(snapshot.builds[point.build], series)),
        tag("div", tag("b", _value(snapshot, point)), " ", subject, " ", badges),
        table(["Run", "Purpose", "Value", "Samples"], (_run(series, *each) for each in found), ["Value"]),
        *(notice(tag("code", f.signature), f.log and markup.log_tail(f.log), tone="worse") for f in failures.values()),
        newest.command and tag("pre", " ".join([*variables, newest.command])),
        details("Fingerprint and environment", facts(environment)) if environment else None,
        remarks(provenance),
    )


def _value(snapshot: Snapshot, point: Point) -> str:
    """The value that the chart shows. The table under it may hold only the newest of the build's runs."""
    history = snapshot.histories([point.series])[point.series]
    for row in history[history["build"] == point.build]:
        return snapshot.known[point.series].measure.format(row["value"]) if row["runs"] else "Failed"
    return "Only controls"


def _run(series: Series, run: Run, measurement: Measurement) -> list[object]:
    value, samples = measurement.value, measurement.samples
    figure = run.failure and run.failure.kind if value is None else series.measure.format(value)
    spread = f" ± {measurement.stddev / value:.1%}" if value and measurement.stddev else ""
    shown = ", ".join(map(format_value, samples[:20])) + (" …" if len(samples) > 20 else "")
    when = tag("span", names.timestamp(run.started_at) or run.id[:8], class_="name")
    purpose = None if run.purpose == "history" else run.purpose
    return [when, purpose, f"{figure}{spread}", shown]
