"""Failures by signature: where and when each was seen, and which settings bring it on."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

import streamlit as st
from markupsafe import Markup

from ...data.model.devices import short_name
from ...data.model.series import USUAL_SETTINGS, Series
from ...data.store.activity import Fault, Outcomes, list_faults, load_outcomes
from ...data.store.queries import load_runs
from ...data.store.selection import Selection
from ...data.text import natural_order
from ..components import markup, names
from ..components.addresses import live
from ..components.grid import WINDOW
from ..components.labels import build_links, remarks, timeline_address
from ..components.markup import badge, facts, heading, join, link, muted, notice, table, tag
from ..components.overview import fault_card, fault_devices, fault_span
from ..components.snapshot import Snapshot, cached_in_snapshot
from ..components.spreadsheet import SERIES_FIELDS, series_fields
from .controls import View, filter_test, show, show_empty

Counts = dict[str, Counter[str]]  # runs, by a setting's name and value

_FAULTS_ON_A_PAGE = 8
_FILTERS = ("device", "backend", "benchmark", "policy")
_ENOUGH_RESULTS = 10_000  # series times builds; a fault on a whole fleet needs few builds to show its settings
_LOGS = 8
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
        series = view.filter(snapshot, _FILTERS, among=failing)
    faults = snapshot.faults if len(series) == len(failing) else _faults_of(snapshot, frozenset(series))
    shown, pager = view.paged(faults, _FAULTS_ON_A_PAGE)
    asked = st.query_params.get("signature")
    chosen = next((fault for fault in faults if fault.id == asked), shown[0] if shown else None)
    if asked and all(fault.id != asked for fault in snapshot.faults):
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


@cached_in_snapshot
def _faults_of(snapshot: Snapshot, series: frozenset[int]) -> list[Fault]:
    found = list_faults(snapshot.store, series)
    return [fault for fault in found if snapshot.builds.keys() >= set(fault.builds)]  # a run may have just arrived


def _fault(snapshot: Snapshot, fault: Fault) -> Markup:
    series = snapshot.known[next(iter(fault.failed))]
    placed = [build for build in fault.builds if build in snapshot.positions]
    others = [snapshot.builds[build].name for build in fault.builds if build not in snapshot.positions]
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
        heading(
            "Pass and fail by setting", "in runs, on those devices", "at its newest builds" if placed else "lately"
        ),
        _by_setting(snapshot, fault),
        _logs(snapshot, fault),
        remarks(fault.provenance),
    )


def _logs(snapshot: Snapshot, fault: Fault) -> Markup:
    """Each machine's newest run. The latest is open."""
    newest = dict(islice(fault.newest_runs.items(), _LOGS))
    runs = {run.id: run for run in load_runs(snapshot.store, Selection(runs=list(newest.values())))}
    logs = []
    for machine, run in ((machine, runs[id]) for machine, id in newest.items() if id in runs):
        devices = dict.fromkeys(m.subject.device.name for m in run.measurements if m.subject.device)
        about = muted(
            *map(short_name, devices), run.build.name, run.policy.name, names.timestamp(run.started_at) or run.source
        )
        log = markup.log_tail(run.failure.log) if run.failure and run.failure.log else muted("It left no log.")
        title = join(tag("b", machine), about, separator=" ")
        logs.append(markup.details(title, run.command and tag("pre", run.command), log, open=not logs))
    more = f"{_LOGS} of {len(fault.newest_runs)}; filter for the rest" if len(fault.newest_runs) > _LOGS else None
    return heading("The newest run of each machine", more) + join(*logs)


def _by_setting(snapshot: Snapshot, fault: Fault) -> Markup:
    """Passes and failures for each value of each setting. Settings that separate the two come first."""
    failing = {(names.device_key(snapshot.known[key]), snapshot.known[key].benchmark) for key in fault.failed}
    devices = (
        snapshot.facets["device"].get(device, set()) & snapshot.facets["benchmark"].get(name, set())
        for device, name in failing
    )
    passes = filter_test(_FILTERS)
    tried = {key for key in set(fault.failed).union(*devices) if passes(snapshot.known[key])}
    newest = min(WINDOW, max(1, _ENOUGH_RESULTS // max(1, len(tried))))
    builds = set(fault.builds[-newest:])
    if builds.isdisjoint(snapshot.positions):  # a crash log often names no build, and all that passed does
        builds.update(*(snapshot.machines[snapshot.known[key].machine].builds[-newest:] for key in fault.failed))
    passed, failed = _count_runs(snapshot, load_outcomes(snapshot.store, fault.signature, tried, builds))

    def cell(name: str) -> Iterator[Markup]:
        for value in sorted(sorted(passed[name], key=lambda value: -failed[name][value])[:12], key=natural_order):
            good, bad = passed[name][value], failed[name][value]
            failures = badge(f"{bad} failed", "worse") if bad else None
            yield tag("div", value, " ", failures, badge(f"{good} passed", "better") if good else None)

    def overlap(name: str) -> tuple[bool, int]:
        return len(passed[name]) == 1, sum(min(good, failed[name][value]) for value, good in passed[name].items())

    stated = [name for name in sorted(passed, key=overlap) if failed[name].total() > failed[name][_NOT_STATED]]
    return table(["Setting", "Results"], ([name, join(*cell(name))] for name in stated))


def _count_runs(snapshot: Snapshot, outcomes: Mapping[int, Outcomes]) -> tuple[Counts, Counts]:
    """The runs that passed, and those that failed. One that failed any test with a value did not pass with it."""
    tried = {key: _settings(snapshot.known[key]) for key in outcomes}
    passed: Counts = defaultdict(Counter)
    failed: Counts = defaultdict(Counter)
    for name in dict.fromkeys(name for settings in tried.values() for name in settings):
        by_value = defaultdict(list)
        for key, settings in tried.items():
            usual = snapshot.known[key].test and USUAL_SETTINGS.get(name)  # a bare crash log states no settings
            by_value[settings.get(name) or usual or _NOT_STATED].append(outcomes[key])
        for value, found in by_value.items():
            bad = set().union(*(each.failed for each in found))
            passed[name][value] = len(set().union(*(each.passed for each in found)) - bad)
            failed[name][value] = len(bad)
    return passed, failed


def _settings(series: Series) -> dict[str, str | None]:
    named = {name: getattr(series, name) for name in ("policy", "backend", "driver", "model", "test")}
    return {**series.settings, **named}


def _csv_rows(snapshot: Snapshot, faults: Sequence[Fault]) -> Iterator[Sequence[object]]:
    for fault in faults:
        span = fault_span(snapshot, fault)
        for key, count in fault.failed.items():
            fields = series_fields(snapshot.known[key])
            yield fault.signature, fault.kind, span[0], span[-1], *fields, count, fault.provenance.simulated
