"""What the overview says, in the dashboard and in the static report."""

from collections import Counter
from collections.abc import Iterator, Sequence

from markupsafe import Markup

from ...analysis.tune.fleet import WrongDefault, wrong_defaults
from ...data.model.changes import Change, Kind
from ...data.store.activity import Activity, Fault
from ...data.text import counted, listed
from ..figures.style import cut
from . import names
from .addresses import Address, nowhere
from .cards import change_cards
from .grid import WINDOW
from .labels import warning_badges
from .markup import badge, card, cards, empty_state, heading, join, link, muted, notice, side_by_side, tag
from .snapshot import Snapshot

_NOUNS: dict[Kind, tuple[str, str | None]] = {
    "regression": ("open regression", None),
    "failure": ("open failure", None),
    "stopped": ("stopped test", None),
    "drift": ("drift", None),
    "policy": ("better policy", "better policies"),
    "improvement": ("improvement", None),
}
_IN_THE_SIDE_COLUMN = 3
_LINKED_DEVICES = 6


def summary(snapshot: Snapshot, changes: Sequence[Change], address: Address = nowhere) -> Markup:
    kinds = Counter(change.kind for change in changes if change.is_open)
    found = (
        link(counted(kinds[kind], *nouns), address("change", kind=kind, state=("suspected", "confirmed")))
        for kind, nouns in _NOUNS.items()
        if kinds[kind]
    )
    scope = f"{counted(len(snapshot.device_names), 'device')}, {counted(len(snapshot.builds), 'build')}"
    return join(join(*found, separator=", ") or "Nothing is open", scope, separator=" · ")


def _most_pressing(changes: Sequence[Change], count: int) -> list[Change]:
    """The first open ones. The best policy is among them even on a bad day, since it is a fix that costs nothing."""
    pending = [change for change in changes if change.is_open]
    policy = next((change for change in pending if change.kind == "policy"), None)
    return pending[:count] if policy is None or policy in pending[:count] else [*pending[: count - 1], policy]


def find_wrong_defaults(snapshot: Snapshot, changes: Sequence[Change]) -> list[WrongDefault]:
    return wrong_defaults(changes, lambda name: (each for each in snapshot.series.values() if each.policy == name))


def wrong_default_notices(
    snapshot: Snapshot, changes: Sequence[Change], address: Address, only: Change | None = None
) -> Markup:
    """Switches that win across a vendor or a driver: all of them, or those that one change is evidence for."""

    def evidence_link(change: Change) -> Markup:
        series = change.shifts[0].series
        name = snapshot.device_names.get(names.device_key(series), series.device_name)
        return link(name, address("change", id=change.id))

    def say(found: WrongDefault) -> Markup:
        policy = found.changes[0].shifts[0].series.policy
        everywhere = address("compare", by="policy", a="default", b=policy)
        links = [*map(evidence_link, found.changes[:_LINKED_DEVICES]), everywhere and link("Every device", everywhere)]
        return notice(badge("wrong default?", "warn"), found.headline, tag("div", muted(*links)), tone="warn")

    findings = find_wrong_defaults(snapshot, changes)
    return join(*(say(found) for found in findings if only is None or only in found.changes))


def change_list(snapshot: Snapshot, changes: Sequence[Change], address: Address) -> Markup:
    """Their cards, or why there are none."""
    if changes:
        return change_cards(snapshot, changes, address)
    if any(len(machine.builds) > 1 for machine in snapshot.machines.values()):
        return empty_state("All quiet", "No regression, failure or better policy is open.")
    return empty_state(
        "No history to judge yet",
        "A change needs two builds, or two policies, measured on one machine.",
        "vkwatch run --bench llama-bench --repo DIR --rev GOOD --rev HEAD",
        "vkwatch run --bench llama-bench --bin DIR --policy default --policy device-local",
    )


def fault_span(snapshot: Snapshot, fault: Fault) -> list[str]:
    """Its first and last builds, or the one."""
    builds = [build for build in fault.builds if build in snapshot.positions] or fault.builds
    return names.end_names([snapshot.builds[build] for build in builds])


def fault_devices(snapshot: Snapshot, fault: Fault) -> list[str]:
    return sorted({snapshot.device_names[names.device_key(snapshot.known[key])] for key in fault.failed})


def fault_card(snapshot: Snapshot, fault: Fault, address: Address, *, chosen: bool = False) -> Markup:
    devices = fault_devices(snapshot, fault)
    where = listed(devices) if len(devices) <= 2 else counted(len(devices), "device")
    kind = badge(fault.kind.replace("_", " "), "worse")
    badges = warning_badges((snapshot.known[key] for key in fault.failed), fault.provenance.simulated)
    backends = ", ".join(sorted({backend for key in fault.failed if (backend := snapshot.known[key].backend)}))
    seen = muted(" to ".join(fault_span(snapshot, fault)), where, counted(fault.runs, "run"), backends)
    tone = "worse chosen" if chosen else "worse"
    page = address("failures", signature=fault.id)
    return card(cut(fault.signature, 110), page, kind, badges, seen, tone=tone)


def new_faults(snapshot: Snapshot) -> Iterator[Fault]:
    """Those first seen in a machine's recent builds, or only off the mainline."""
    for fault in snapshot.faults:
        machines = {snapshot.known[key].machine for key in fault.failed} & snapshot.machines.keys()
        recent = {build for name in machines for build in snapshot.machines[name].builds[-WINDOW:]}
        if fault.builds[0] in recent or fault.builds[0] not in snapshot.positions:
            yield fault


def stale_machines(snapshot: Snapshot) -> dict[str, Activity]:
    """Those that fell silent last come first."""
    stale = [(machine.last_run, name) for name, machine in snapshot.machines.items() if machine.is_stale]
    return {name: snapshot.machines[name] for _, name in sorted(stale, reverse=True)}


def _recoveries(snapshot: Snapshot, changes: Sequence[Change], address: Address) -> Markup | None:
    """The last that came back, of those that did so in their machine's recent builds."""
    recent = []
    for change in changes:
        if not (change.state == "recovered" and change.is_bad and change.recovered):
            continue
        machine, build = (
            snapshot.machines.get(change.shifts[0].series.machine),
            snapshot.build_keys.get(change.recovered),
        )
        if machine and build in machine.builds[-WINDOW:]:
            recent.append((snapshot.positions[build], snapshot.builds[build].name, change))
    recent.sort(key=lambda each: -each[0])
    shown = (
        card(
            change.headline, address("change", id=change.id), muted(change.span, f"recovered at {name}"), tone="better"
        )
        for _, name, change in recent[:_IN_THE_SIDE_COLUMN]
    )
    return heading("Recovered", link("all", address("change", state="recovered"))) + cards(shown) if recent else None


def _health(snapshot: Snapshot, address: Address) -> Markup:
    """New failures and stale machines: the first few, where other pages have the rest."""
    most = _IN_THE_SIDE_COLUMN if address("failures") else None
    faults, stale = list(new_faults(snapshot)), stale_machines(snapshot)
    silent = [
        card(name, address("machines", machine=name), muted(f"Last ran {names.ago(machine.last_run)}"), tone="warn")
        for name, machine in stale.items()
        if machine.last_run
    ]
    failures = [fault_card(snapshot, fault, address) for fault in faults[:most]]
    others = len(snapshot.faults) - len(failures)
    return join(
        heading("New failures", link(f"{others:,} more, new or old", address("failures")) if others else None),
        cards(failures) if failures else muted("None."),
        heading("Stale machines", link(f"{len(stale)} of {len(snapshot.machines)}", address("machines"))),
        cards(silent[:most]) if silent else muted("None has missed two nights."),
    )


def headlines(snapshot: Snapshot, changes: Sequence[Change], count: int, address: Address) -> Markup:
    """The most pressing open changes, with recoveries, new failures and stale machines beside them."""
    shown = _most_pressing(changes, count)
    rest = len(changes) - len(shown)
    more = link(f"{rest:,} more, open or closed", address("change")) if rest else None
    listing = join(
        heading("Open changes", more),
        wrong_default_notices(snapshot, changes, address),
        change_list(snapshot, shown, address),
    )
    return side_by_side(
        listing, join(_recoveries(snapshot, changes, address), _health(snapshot, address)), style="split aside"
    )
