"""What the overview says, in the dashboard and in the static report."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from markupsafe import Markup

from ..data.model.changes import Change, Kind, Shift
from ..data.model.record import digest
from ..data.store.activity import Activity, Fault
from ..data.store.charts import Provenance
from ..data.text import counted, format_value
from . import names
from .addresses import Address, nowhere
from .figures.sparkline import bars, sparkline
from .figures.style import BETTER, WORSE
from .labels import remarks, warning_badges
from .markup import Tone, badge, card, cards, empty_state, heading, join, link, muted, tag
from .panels import is_worse
from .snapshot import Snapshot

_NOUNS: dict[Kind, tuple[str, str | None]] = {
    "regression": ("open regression", None), "failure": ("open failure", None), "drift": ("drift", None),
    "policy": ("better policy", "better policies"), "improvement": ("improvement", None),
}  # fmt: skip
_IN_THE_MARGIN = 3
_SHIFTS_ASKED = 8
_SPARKLINE_BUILDS = 60  # before the step
_NEW_FAILURE_BUILDS = 30


def summary(snapshot: Snapshot, changes: Sequence[Change], address: Address = nowhere) -> Markup:
    kinds = Counter(change.kind for change in changes if change.is_open)
    found = (
        link(counted(kinds[kind], *nouns), address("change", kind=kind, state=("suspected", "confirmed")))
        for kind, nouns in _NOUNS.items()
        if kinds[kind]
    )
    scope = f"{counted(len(snapshot.device_names), 'device')}, {counted(len(snapshot.builds), 'build')}"
    return join([join(found, ", ") or "Nothing is open", scope], " · ")


def most_pressing(changes: Sequence[Change], count: int) -> list[Change]:
    """The first open ones. The best policy is among them even on a bad day, since it is a fix that costs nothing."""
    pending = [change for change in changes if change.is_open]
    policy = next((change for change in pending if change.kind == "policy"), None)
    return pending[:count] if policy is None or policy in pending[:count] else [*pending[: count - 1], policy]


def tone_of(change: Change) -> Tone:
    if change.kind == "policy":
        return "warn"
    lead = change.shifts[0]
    return "worse" if change.kind in ("regression", "failure") or is_worse(lead.series, lead.ratio) else "better"


def change_badges(change: Change) -> Markup:
    kind = badge("better policy" if change.kind == "policy" else change.kind, tone_of(change))
    cause = badge(f"cause: {change.cause}") if change.kind != "policy" else None
    return join([kind, badge(change.state), cause, warning_badges((s.series for s in change.shifts), change.simulated)])


def figures_of(shift: Shift) -> str:
    before, after = shift.before, shift.after
    if after is None:
        return "fails"
    unit = shift.series.unit
    return ("" if before is None else f"{format_value(before, unit if unit == 'B' else None)} → ") + format_value(
        after, unit
    )


def provenances(snapshot: Snapshot, changes: Sequence[Change]) -> list[Provenance]:
    """Of the runs on either side of each change. What was said of other builds may have nothing to do with it."""
    shifts = [change.shifts[:_SHIFTS_ASKED] for change in changes]
    cells = [
        {
            (snapshot.series_keys.get(series.id), snapshot.build_keys.get(build))
            for shift in some
            for series, build in ((shift.baseline or shift.series, shift.start or shift.end), (shift.series, shift.end))
        }
        for some in shifts
    ]
    points = [{(series, build) for series, build in some if series and build} for some in cells]
    found = snapshot.provenance_at(set().union(*points))
    return [Provenance.of_all(found[point] for point in some) for some in points]


def change_cards(snapshot: Snapshot, changes: Sequence[Change], address: Address) -> Markup:
    leads = [snapshot.series_keys.get(change.shifts[0].series.id) for change in changes]
    snapshot.histories([key for key in leads if key])  # one scan of the store for all
    return cards(
        _change_card(change, provenance, _picture(snapshot, change, lead), address)
        for change, provenance, lead in zip(changes, provenances(snapshot, changes), leads, strict=True)
    )


def _change_card(change: Change, provenance: Provenance, picture: str, address: Address) -> Markup:
    shift = change.shifts[0]
    facts = muted(change.span, None if shift.after is None else figures_of(shift))
    note = change.triage.note and tag("div", tag("b", "Triage: "), names.cut(change.triage.note, 300), class_="remark")
    return card(
        change.headline, address("change", id=change.id), change_badges(change), facts, note,
        remarks(provenance, many_sources=False), tone=tone_of(change) if change.is_open else "plain",
        image=tag("img", src=picture, alt=figures_of(shift)),
    )  # fmt: skip


def _picture(snapshot: Snapshot, change: Change, lead: int | None) -> str:
    shift = change.shifts[0]
    colour = WORSE if tone_of(change) == "worse" else BETTER
    if shift.baseline and shift.before and shift.after:
        old, new = (snapshot.palette.get(series.policy) for series in (shift.baseline, shift.series))
        return bars(
            shift.before, shift.after, (old.colour, new.colour) if old and new and old != new else (None, colour)
        )
    levels = snapshot.histories([lead])[lead].levels if lead else None
    end = snapshot.build_keys.get(shift.end)
    if levels is None or end is None or end not in levels["build"]:
        return sparkline(np.array([value for value in (shift.before, shift.after) if value], float), 1, colour)
    levels = levels[np.isin(levels["build"], [*snapshot.positions, end])]
    step = int(np.flatnonzero(levels["build"] == end)[0])
    began = np.flatnonzero(levels["build"] == snapshot.build_keys.get(shift.start or shift.end, end))
    # As much of the past as there is of the present, so that an old step is not squeezed against the edge.
    start = max(0, min([*began.tolist(), step - max(_SPARKLINE_BUILDS, len(levels) - step)]))
    moving = int(began[0]) + 1 if change.kind == "drift" and len(began) else step
    return sparkline(levels["value"][start:], moving - start, colour)


def open_changes(snapshot: Snapshot, shown: Sequence[Change], changes: Sequence[Change], address: Address) -> Markup:
    rest = len(changes) - len(shown)
    more = link(f"{rest:,} more, open or closed", address("change")) if rest else None
    return heading("Open changes", more) + (change_cards(snapshot, shown, address) if shown else nothing_open(snapshot))


def nothing_open(snapshot: Snapshot) -> Markup:
    if any(len(machine.builds) > 1 for machine in snapshot.machines.values()):
        return empty_state("All quiet", "No regression, failure or better policy is open.")
    return empty_state(
        "No history to judge yet", "A change needs two builds, or two policies, measured on one machine.",
        "vkwatch run --bench llama-bench --repo DIR --rev GOOD --rev HEAD",
        "vkwatch run --bench llama-bench --bin DIR --policy default --policy device-local",
    )  # fmt: skip


def fault_id(fault: Fault) -> str:
    return digest(fault.signature)[:10]


def fault_span(snapshot: Snapshot, fault: Fault) -> list[str]:
    """Its first and last builds, or the one."""
    builds = [build for build in fault.builds if build in snapshot.positions] or fault.builds
    return list(dict.fromkeys(snapshot.builds[build].name for build in (builds[0], builds[-1])))


def fault_devices(snapshot: Snapshot, fault: Fault) -> list[str]:
    return sorted({snapshot.device_names[names.device_key(snapshot.series[key])] for key in fault.failed})


def fault_card(snapshot: Snapshot, fault: Fault, address: Address, *, chosen: bool = False) -> Markup:
    devices = fault_devices(snapshot, fault)
    where = ", ".join(devices) if len(devices) <= 2 else f"{len(devices)} devices"
    badges = warning_badges((snapshot.series[key] for key in fault.failed), fault.provenance.simulated)
    seen = muted(" to ".join(fault_span(snapshot, fault)), where, counted(fault.runs, "run"))
    return card(
        names.cut(fault.signature, 110), address("failures", signature=fault_id(fault)),
        badge(fault.kind.replace("_", " "), "worse"), badges, seen, tone="worse chosen" if chosen else "worse",
    )  # fmt: skip


def new_faults(snapshot: Snapshot) -> Iterator[Fault]:
    """Those first seen in a machine's recent builds, or only off the mainline."""
    for fault in snapshot.faults:
        machines = {snapshot.series[key].machine for key in fault.failed} & snapshot.machines.keys()
        recent = {build for name in machines for build in snapshot.machines[name].builds[-_NEW_FAILURE_BUILDS:]}
        if fault.builds[0] in recent or fault.builds[0] not in snapshot.positions:
            yield fault


def stale_machines(snapshot: Snapshot) -> dict[str, Activity]:
    """Those that fell silent last come first."""
    stale = [(machine.last_run, name) for name, machine in snapshot.machines.items() if machine.is_stale]
    return {name: snapshot.machines[name] for _, name in sorted(stale, reverse=True)}


def health(snapshot: Snapshot, address: Address) -> Markup:
    """New failures and stale machines: the first few, where other pages have the rest."""
    most = _IN_THE_MARGIN if address("failures") else None
    faults, stale = list(new_faults(snapshot)), stale_machines(snapshot)
    silent = [
        card(name, address("machines", machine=name), muted(f"Last ran {names.ago(machine.last_run)}"), tone="warn")
        for name, machine in stale.items()
        if machine.last_run
    ]
    failures = [fault_card(snapshot, fault, address) for fault in faults[:most]]
    return join([
        heading("New failures", link(f"all {len(snapshot.faults)}", address("failures")) if snapshot.faults else None),
        cards(failures) if failures else muted("None."),
        heading("Stale machines", link(f"{len(stale)} of {len(snapshot.machines)}", address("machines"))),
        cards(silent[:most]) if silent else muted("None has missed two nights."),
    ])  # fmt: skip


def top(snapshot: Snapshot, shown: Sequence[Change], changes: Sequence[Change], address: Address) -> Markup:
    columns = (open_changes(snapshot, shown, changes, address), health(snapshot, address))
    return tag("div", *(tag("div", column) for column in columns), class_="split aside")
