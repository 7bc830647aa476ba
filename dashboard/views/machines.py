"""Each machine's hardware, doctor's findings and environment history, alone or beside another."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import streamlit as st
from markupsafe import Markup

from ...analysis.changes.environments import differences
from ...analysis.memory.text import MEMORY_HEADER, memory_rows
from ...data.model.series import Series
from ...data.store.activity import Period
from ...data.text import counted, natural_order
from ..components import markup, names
from ..components.addresses import live
from ..components.hardware import (
    diagnoses,
    fingerprint_facts,
    gpu_summary,
    newest_fingerprint,
    placement_table,
    unknown_memory,
)
from ..components.labels import remarks, warning_badges
from ..components.markup import badge, facts, heading, join, link, muted, notice, table, tag
from ..components.snapshot import Snapshot
from .controls import View, show

_MACHINES_ON_A_PAGE = 8
_PERIODS = 20


def page(snapshot: Snapshot) -> None:
    stale = sum(machine.is_stale for machine in snapshot.machines.values())
    view = View("machines", "Machines", counted(len(snapshot.machines), "machine"), f"{stale} stale" if stale else None)
    devices: dict[str, dict[str, Series]] = defaultdict(dict)
    for series in snapshot.listed.values():
        devices[series.machine][f"{series.device_id} {series.backend} {series.driver}"] = series
    fleet = sorted(snapshot.machines, key=natural_order)
    fleet.sort(key=lambda name: newest_fingerprint(snapshot, name) is None)
    shown, pager = view.paged(fleet, _MACHINES_ON_A_PAGE)
    listing = st.container()
    with st.container(horizontal=True, vertical_alignment="bottom"):
        chosen = [view.choose("Machine", "machine", fleet, clears=())]
        chosen += [view.choose_optional("Beside", "beside", fleet, "No other")] if len(fleet) > 1 else []
    with listing:
        rows = (_row(snapshot, view, name, list(devices[name].values())) for name in shown)
        header = ["Machine", "Devices", "Memory class", "Runs", "Builds", "Last run", ""]
        show(table(header, rows, ["Runs", "Builds"], wide=True))
        pager()

    machines = [name for name in dict.fromkeys(chosen) if name]
    if len(machines) == 2:
        show(_differences(snapshot, machines), markup.side_by_side(*(_gpus(snapshot, name) for name in machines)))
        show(markup.side_by_side(*(_history(snapshot, name) for name in machines)))
    else:
        about = heading("Fingerprint") + facts(_facts(snapshot, machines[0]))
        show(markup.side_by_side(about + _history(snapshot, machines[0]), _gpus(snapshot, machines[0])))
    view.offer_link_and_csv(("machine", "fact", "value"), lambda: _csv_rows(snapshot, fleet))


def _row(snapshot: Snapshot, view: View, name: str, devices: Sequence[Series]) -> list[object]:
    machine, last = snapshot.machines[name], snapshot.machines[name].last_run
    drivers: dict[str, list[str]] = defaultdict(list)
    for series in devices:
        drivers[series.device_name if series.device else "not recorded"].append(names.backend_and_driver(series))
    classes = dict.fromkeys(names.MEMORY_CLASSES[series.memory_class] for series in devices if series.memory_class)
    return [
        link(name, view.address("machines", machine=name)),
        join(*(tag("div", device, " ", muted(*sorted(set(used)))) for device, used in drivers.items())),
        ", ".join(classes),
        f"{machine.runs:,}",
        f"{len(machine.builds):,}" if machine.builds else None,
        last and tag("span", names.ago(last), title=names.timestamp(last), class_="name"),
        join(badge("stale", "warn") if machine.is_stale else None, warning_badges((), machine.provenance.simulated)),
    ]


def _facts(snapshot: Snapshot, name: str) -> dict[str, str]:
    machine, fingerprint = snapshot.machines[name], newest_fingerprint(snapshot, name)
    known = fingerprint_facts(fingerprint) if fingerprint else {"fingerprint": "none: its figures were imported"}
    recorded = (snapshot.environments[period.environment].facts for period in reversed(machine.periods))
    return known | next(filter(None, recorded), {})  # an import may have come since, with no facts


def _differences(snapshot: Snapshot, machines: Sequence[str]) -> Markup:
    first, second = (_facts(snapshot, name) for name in machines)
    pairs = {fact: (first.get(fact), second.get(fact)) for fact in first | second}
    rows = ([fact, *(tag("mark", v) if v and pair[0] != pair[1] else v for v in pair)] for fact, pair in pairs.items())
    return heading("Side by side", "differences are marked") + table(["Fact", *machines], rows)


def _gpus(snapshot: Snapshot, name: str) -> Markup:
    parts = []
    for diagnosis in diagnoses(snapshot, name):
        gpu = diagnosis.gpu
        parts += [heading(gpu.name, gpu_summary(gpu)), table(MEMORY_HEADER, memory_rows(gpu))]
        for finding in diagnosis.findings:
            tone = "warn" if finding.severity == "warning" else "plain"
            parts.append(notice(finding.text, " ", muted(markup.prose(finding.fix)), tone=tone))
        if not diagnosis.findings:
            parts.append(tag("p", muted("Doctor finds nothing wrong.")))
        parts.append(markup.details("Where each policy lands", placement_table(snapshot, diagnosis)))
    return join(*parts) or heading("Memory", name) + unknown_memory(name)


def _history(snapshot: Snapshot, name: str) -> Markup:
    machine = snapshot.machines[name]
    newest = range(len(machine.periods))[-_PERIODS:]
    rows = (_period_row(snapshot, machine.periods[index], machine.periods[:index]) for index in reversed(newest))
    timeline = link("Timeline", live("timeline", device=snapshot.devices_of([name])))
    title = heading("Environment history", "newest first", timeline)
    return title + table(["Builds", "Environment, and what changed"], rows) + remarks(machine.provenance)


def _period_row(snapshot: Snapshot, period: Period, earlier: Sequence[Period]) -> list[Markup]:
    environment, before = snapshot.environments[period.environment], _previous(snapshot, period, earlier)
    changed = differences(snapshot.environments[before.environment], environment) if before else []
    builds = names.end_names([snapshot.builds[period.first_build], snapshot.builds[period.last_build]])
    days = dict.fromkeys(f"{time:%Y-%m-%d}" for time in (period.first_run, period.last_run) if time)
    when = tag("div", " to ".join(builds)) + muted(" to ".join(days), counted(period.runs, "run"))
    marks = join(*(tag("div", tag("mark", difference.text)) for difference in changed))
    recorded = markup.details(counted(len(environment.facts), "fact"), facts(environment.facts))
    return [when, marks + (recorded if environment.facts else muted("Nothing is recorded."))]


def _previous(snapshot: Snapshot, period: Period, earlier: Sequence[Period]) -> Period | None:
    """The one that this period took over from. Those in use at the same time are another device's or benchmark's."""

    def ended(other: Period) -> bool:
        if other.last_run and period.first_run:
            return other.last_run <= period.first_run
        return snapshot.positions.get(other.last_build, 0) < snapshot.positions.get(period.first_build, 0)

    def likeness(other: Period) -> tuple[bool, bool]:
        own, theirs = (snapshot.environments[each.environment].facts for each in (period, other))
        return own.get("driver") == theirs.get("driver"), own.keys() == theirs.keys()

    return max(filter(ended, reversed(earlier)), key=likeness, default=None)


def _csv_rows(snapshot: Snapshot, fleet: Sequence[str]) -> Iterator[Sequence[object]]:
    for name in fleet:
        machine = snapshot.machines[name]
        state = {"runs": machine.runs, "last run": machine.last_run, "stale": machine.is_stale}
        for fact in (state | {"simulated": machine.provenance.simulated} | _facts(snapshot, name)).items():
            yield name, *fact
