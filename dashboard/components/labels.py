"""The words and badges that go wherever a series or a build is shown."""

from collections.abc import Collection, Iterable

from markupsafe import Markup

from ...data.model.changes import Shift
from ...data.model.runs import Build
from ...data.model.series import Series
from ...data.store.charts import Provenance
from ...data.text import counted, format_settings
from . import names
from .addresses import Address
from .markup import Tone, badge, details, join, link, linkified, muted, outside_link, policy_chip, table, tag
from .snapshot import Snapshot

SERIES_COLUMNS = ("Device", "Policy", "Model and settings", "Test")
SOURCES_IN_VIEW = 2
_NOTES_IN_VIEW = 3
_MOST_REMARKS = 50


def warnings(series: Iterable[Series], simulated: bool = False) -> list[str]:
    """Why figures may not be what they seem."""
    series = list(series)
    holds = {
        "simulated": simulated,
        "random weights": any(s.model_facts and s.model_facts.random_weights for s in series),
        "software device": any(s.is_software for s in series),
    }
    return [warning for warning, held in holds.items() if held]


def warning_badges(series: Iterable[Series], simulated: bool = False) -> Markup:
    return join(*(badge(text, "warn" if text == "simulated" else "plain") for text in warnings(series, simulated)))


def remarks(provenance: Provenance, *, many_sources: bool = True) -> Markup:
    """The notes and sources of some runs. Long lists fold away."""
    sources = provenance.sources if many_sources or len(provenance.sources) <= SOURCES_IN_VIEW else []
    return _folded(provenance.notes, "note", _NOTES_IN_VIEW) + _folded(sources, "source", SOURCES_IN_VIEW)


def machine_remarks(snapshot: Snapshot, machines: Iterable[str]) -> Markup | None:
    """The notes and sources for a page that draws on several machines."""
    rows = []
    for name in sorted(set(machines) & snapshot.machines.keys()):
        provenance = snapshot.machines[name].provenance
        if text := warning_badges((), provenance.simulated) + remarks(provenance):
            rows.append((name, text))
    listing = table(["Machine", "Notes and sources"], rows) if rows else None
    return details(f"Notes and sources of {len(rows)} machines", listing) if len(rows) > 8 else listing


def series_cells(snapshot: Snapshot, series: Series, address: Address, compared: Collection[str] = ()) -> list[object]:
    """The cells under SERIES_COLUMNS. Where the table compares drivers or policies, that cell is left out."""
    device, settings = names.device_key(series), format_settings(series.settings)
    driver = (
        None if "backend" in compared else series.backend if "driver" in compared else names.backend_and_driver(series)
    )
    return [
        join(snapshot.device_names.get(device, series.device), muted(driver), separator=" "),
        None if "policy" in compared else policy_chip(series.policy, snapshot.palette),
        join(series.model, settings and muted(settings), separator=" "),
        link(series.test_name, timeline_address(series, address), class_=None if series.op else "name"),
    ]


def figure_text(series: Series, value: float | None) -> str:
    return "fails" if value is None else series.measure.format(value)


def after_text(shift: Shift) -> str:
    return "not measured" if shift.stopped else figure_text(shift.series, shift.after)


def shift_tone(shift: Shift) -> Tone:
    """A failure has no ratio, and a figure with no better direction should not move at all: both count as worse."""
    measure, ratio = shift.series.measure, shift.ratio
    return "worse" if ratio is None or not measure.has_direction or measure.sign * (ratio - 1) < 0 else "better"


def timeline_address(series: Series, address: Address) -> str | None:
    if series.op:
        return ops_address(series, address, series.op)
    return address("timeline", device=names.device_key(series), model=series.model, test=series.test)


def ops_address(series: Series, address: Address, op: str | None) -> str | None:
    """The Ops page, at the graph that this op series is part of."""
    return address(
        "ops", model=series.model or names.UNNAMED, test=series.test or names.UNNAMED, graph=series.id, op=op
    )


def sides_of(a: Series, b: Series) -> dict[str, str | None]:
    """The parameters of the Compare page for what two series differ in. Empty if it offers no such sides."""
    for axis in ("policy", "backend", "driver"):
        if getattr(a, axis) != getattr(b, axis):
            return {"by": axis, "a": getattr(a, axis), "b": getattr(b, axis)}
    return {}


def _folded(texts: list[str], noun: str, in_view: int) -> Markup:
    label = tag("b", f"{noun.title()}: ")
    lines = join(*(tag("div", label, linkified(text), class_="remark") for text in texts[:_MOST_REMARKS]))
    if len(texts) <= in_view:
        return lines
    more = "…" if len(texts) > _MOST_REMARKS else None
    return tag("div", details(counted(len(texts), noun), lines, more), class_="remark")


def build_links(build: Build, series: Series | None = None) -> Markup:
    """Its name, then its commit and pull request as links."""
    home, revision = names.repository(build, series), names.revision(build)
    address = f"{home}/commit/{revision}" if home and revision else None
    short_commit = build.commit_beside_name
    commit = outside_link(short_commit or "commit", address) if short_commit or address else None
    pull = build.pull_request and outside_link(f"PR {build.pull_request}", home and f"{home}/pull/{build.pull_request}")
    day = build.committed_at and f"{build.committed_at:%Y-%m-%d}"
    return join(tag("b", build.name), muted(commit, pull, day), separator=" ")
