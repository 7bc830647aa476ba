"""The words and badges that go wherever a series or a build is shown."""

from collections.abc import Collection, Iterable

from markupsafe import Markup

from ..data.model.runs import Build
from ..data.model.series import Series
from ..data.store.charts import Provenance
from ..data.text import counted
from . import names
from .addresses import Address
from .markup import badge, details, join, link, linkified, muted, outside_link, policy_chip, table, tag
from .snapshot import Snapshot

SERIES_COLUMNS = ("Device", "Policy", "Model and settings", "Test")
_REMARKS_IN_VIEW = 2


def warnings(series: Iterable[Series], simulated: bool = False) -> list[str]:
    """Why figures may not be what they seem."""
    series = list(series)
    holds = {
        "simulated": simulated,
        "random weights": any(s.model_facts and s.model_facts.random_weights for s in series),
        "software device": any(s.memory_class == "software" for s in series),
    }
    return [warning for warning, held in holds.items() if held]


def warning_badges(series: Iterable[Series], simulated: bool = False) -> Markup:
    return join(
        badge(warning, "warn" if warning == "simulated" else "plain") for warning in warnings(series, simulated)
    )


def remarks(provenance: Provenance, *, many_sources: bool = True) -> Markup:
    """The notes and sources of some runs. Long lists fold away."""
    sources = sorted(provenance.sources) if many_sources or len(provenance.sources) <= _REMARKS_IN_VIEW else []
    return _listed(sorted(provenance.notes), "Note", "note") + _listed(sources, "Source", "source")


def machine_remarks(snapshot: Snapshot, machines: Iterable[str]) -> Markup:
    """The same for a page that draws on several machines."""
    said = {name: snapshot.machines[name].provenance for name in sorted(set(machines) & snapshot.machines.keys())}
    rows = [(name, join([warning_badges((), each.simulated), remarks(each)])) for name, each in said.items()]
    rows = [row for row in rows if row[1]]
    listed = table(["Machine", "Notes and sources"], rows)
    return (
        details(f"Notes and sources of {len(rows)} machines", listed) if len(rows) > 8 else listed if rows else Markup()
    )


def series_cells(snapshot: Snapshot, series: Series, address: Address, compared: Collection[str] = ()) -> list[object]:
    """Under SERIES_COLUMNS. A driver or policy that is compared is not the row's own, and is left out."""
    device, settings = names.device_key(series), names.settings_text(series.settings)
    driver = None if "driver" in compared else names.driver_beside_device(series)
    return [
        join([snapshot.device_names.get(device, series.device), muted(driver)], " "),
        None if "policy" in compared else policy_chip(series.policy, snapshot.palette),
        join([series.model, settings and muted(settings)], " "),
        link(names.test_name(series), timeline_address(series, address), class_="name"),
    ]


def timeline_address(series: Series, address: Address) -> str | None:
    return address("timeline", device=names.device_key(series), model=series.model, test=series.test)


def _listed(texts: list[str], label: str, noun: str) -> Markup:
    lines = join(tag("div", tag("b", f"{label}: "), linkified(text), class_="remark") for text in texts[:50])
    if len(texts) <= _REMARKS_IN_VIEW + (noun == "note"):
        return lines
    return tag("div", details(counted(len(texts), noun), lines, "…" * (len(texts) > 50)), class_="remark")


def build_links(build: Build, series: Series | None = None) -> Markup:
    """Its name, then its commit and pull request as links."""
    home, address = names.repository(build, series), names.commit_address(build, series)
    commit = outside_link((build.commit or "commit")[:9], address) if build.commit or address else None
    pull = build.pull_request and outside_link(f"PR {build.pull_request}", home and f"{home}/pull/{build.pull_request}")
    day = build.committed_at and f"{build.committed_at:%Y-%m-%d}"
    return join([tag("b", build.name), muted(commit, pull, day)], " ")
