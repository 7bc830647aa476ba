"""Failures by signature: where and when each was seen, and which settings bring it on."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import streamlit as st
from markupsafe import Markup

from ...data.model.series import USUAL_SETTINGS, Series
from ...data.store.activity import Fault, count_outcomes
from ...data.store.queries import load_runs
from ...data.store.selection import Selection
from ...data.text import natural_order
from ..components import markup, names
from ..components.addresses import live
from ..components.grid import WINDOW
from ..components.labels import build_links, remarks, timeline_address
from ..components.markup import badge, facts, heading, join, link, muted, notice, table, tag
from ..components.overview import fault_card, fault_devices, fault_span
from ..components.snapshot import Snapshot
from ..components.spreadsheet import SERIES_FIELDS, series_fields
from .controls import View, show, show_empty

_FAULTS_ON_A_PAGE = 8
_NOT_STATED = "not stated"
_CSV_HEADER = ("signature", "kind", "first_build", "last_build", *SERIES_FIELDS, "failed", "simulated")


def page(snapshot: Snapshot) -> None:
    view = View("failures", "Failures", "One entry for each fault, whatever the machine, path or size")
    if not snapshot.faults:
        return show_empty(
            "No run has failed",
            "Crashes, hangs and CPU fallbacks are stored as they happen. So is a saved log:",
            "vkwatch import CRASH.log --build b4678",
        )
    with st.container(horizontal=True):
        failing = {key: snapshot.known[key] for fault in snapshot.faults for key in fault.failed}
        series = view.filter(snapshot, ["device", "benchmark", "policy"], among=failing)
    faults = [fault for fault in snapshot.faults if not series.isdisjoint(fault.failed)]
    shown, pager = view.paged(faults, _FAULTS_ON_A_PAGE)
    asked = st.query_params.get("signature")
    chosen = next((fault for fault in snapshot.faults if fault.id == asked), shown[0] if shown else None)
    if asked and (chosen is None or chosen.id != asked):
        show(notice("The link's failure is not in this store.", tone="warn"))
    left, right = st.columns([2, 3], gap="large")
    with left:
        listed = [fault_card(snapshot, fault, view.address, chosen=fault is chosen) for fault in shown]
        show(
            markup.cards(listed)
            if listed
            else markup.empty_state("No failure matches these filters", "Clear one to see more.")
        )
        pager()
    if chosen:
        view.pin("signature", chosen.id)
        with right:
            show(_fault(snapshot, chosen))
    return view.offer_link_and_csv(_CSV_HEADER, lambda: _csv_rows(snapshot, faults))


def _fault(snapshot: Snapshot, fault: Fault) -> Markup:
    series = snapshot.known[next(iter(fault.failed))]
    placed = [build for build in fault.builds if build in snapshot.positions]
    others = [snapshot.builds[build].name for build in fault.builds if build not in snapshot.positions]
    run = next(load_runs(snapshot.store, Selection(runs=[fault.newest_run])), None)
    seen = {
        "First build": build_links(snapshot.builds[placed[0]], series) if placed else None,
        "Last build": build_links(snapshot.builds[placed[-1]], series) if placed else None,
        "Off the mainline": ", ".join(others[:20]),
        "Devices": link(", ".join(fault_devices(snapshot, fault)), timeline_address(series, live)),
        "Last seen": names.timestamp(fault.last_run),
    }
    return join(
        tag("pre", fault.signature),
        facts(seen),
        heading("Pass and fail by setting", "on those devices", "at its newest builds" if placed else "lately"),
        _by_setting(snapshot, fault),
        heading("The newest run"),
        run and run.command and tag("pre", run.command),
        markup.log_tail(run.failure.log) if run and run.failure and run.failure.log else muted("It left no log."),
        remarks(fault.provenance),
    )


def _by_setting(snapshot: Snapshot, fault: Fault) -> Markup:
    """Passes and failures for each value of each setting. Settings that separate the two come first."""
    failing = {(names.device_key(snapshot.known[key]), snapshot.known[key].benchmark) for key in fault.failed}
    devices = (
        snapshot.facets["device"].get(device, set()) & snapshot.facets["benchmark"].get(name, set())
        for device, name in failing
    )
    builds = set(fault.builds[-WINDOW:])
    if builds.isdisjoint(snapshot.positions):  # a crash log often names no build, and all that passed does
        builds.update(*(snapshot.machines[snapshot.known[key].machine].builds[-WINDOW:] for key in fault.failed))
    outcomes = count_outcomes(snapshot.store, fault.signature, set(fault.failed).union(*devices), builds)
    tried = {key: _settings(snapshot.known[key]) for key in outcomes}
    passed: dict[str, Counter[str]] = defaultdict(Counter)
    failed: dict[str, Counter[str]] = defaultdict(Counter)
    for name in dict.fromkeys(name for settings in tried.values() for name in settings):
        for key, settings in tried.items():
            usual = snapshot.known[key].test and USUAL_SETTINGS.get(name)  # a bare crash log states no settings
            value = settings.get(name) or usual or _NOT_STATED
            passed[name][value] += outcomes[key][0]
            failed[name][value] += outcomes[key][1]

    def cell(name: str) -> Iterator[Markup]:
        for value in sorted(sorted(passed[name], key=lambda value: -failed[name][value])[:12], key=natural_order):
            good, bad = passed[name][value], failed[name][value]
            failures = badge(f"{bad} failed", "worse") if bad else None
            yield tag("div", value, " ", failures, badge(f"{good} passed", "better") if good else None)

    def overlap(name: str) -> tuple[bool, int]:
        return len(passed[name]) == 1, sum(min(good, failed[name][value]) for value, good in passed[name].items())

    stated = [name for name in sorted(passed, key=overlap) if failed[name].total() > failed[name][_NOT_STATED]]
    return table(["Setting", "Results"], ([name, join(*cell(name))] for name in stated))


def _settings(series: Series) -> dict[str, str | None]:
    named = {name: getattr(series, name) for name in ("policy", "backend", "driver", "model", "test")}
    return {**series.settings, **named}


def _csv_rows(snapshot: Snapshot, faults: Sequence[Fault]) -> Iterator[Sequence[object]]:
    for fault in faults:
        span = fault_span(snapshot, fault)
        for key, count in fault.failed.items():
            fields = series_fields(snapshot.known[key])
            yield fault.signature, fault.kind, span[0], span[-1], *fields, count, fault.provenance.simulated
