"""What the page of one change says, in the dashboard and in the static report."""

from collections.abc import Iterator, Sequence
from shlex import quote

import plotly.graph_objects as go
from markupsafe import Markup

from ..analysis.changes.text import change_markdown
from ..data.model.bisections import Bisection, Culprit, Probe
from ..data.model.changes import Change, Shift
from ..data.model.runs import Build
from ..data.model.series import Series
from ..data.text import counted, format_value, markdown_text
from . import names
from .addresses import Address, nowhere
from .labels import SERIES_COLUMNS, build_links, remarks, series_cells, timeline_address
from .markup import (
    badge,
    bullets,
    details,
    extent_of,
    heading,
    interval_bar,
    join,
    link,
    linkified,
    log_tail,
    muted,
    notice,
    outside_link,
    table,
    tag,
)
from .overview import change_badges, provenances
from .panels import Panel, is_worse, panel_title, panel_with, provenance_of, timeline_of
from .snapshot import Snapshot

_CHARTS = 2
_ROWS_IN_VIEW = 10
_MOST_ROWS = 60

CSV_HEADER = (
    "change", "kind", "state", "cause", "headline", "machine", "device", "driver", "policy", "benchmark", "model",
    "settings", "test", "size_bytes", "from", "to", "before", "after", "unit", "simulated", "note",
)  # fmt: skip


def csv_rows(changes: Sequence[Change]) -> Iterator[Sequence[object]]:
    for change in changes:
        for shift in (*change.shifts, *change.costs):
            s = shift.series
            yield (
                change.id, change.kind, change.state, change.cause, change.headline, s.machine, s.device, s.driver,
                s.policy, s.benchmark, s.model, names.settings_text(s.settings), s.test, s.size_bytes,
                shift.start and shift.start.name, shift.end.name, shift.before, shift.after, s.unit, change.simulated,
                change.triage.note,
            )  # fmt: skip


def standing(change: Change) -> Markup:
    recovered = change.recovered and f"recovered at {change.recovered.name}"
    return change_badges(change) + muted(change.span, recovered, change.id)


def bisection_of(change: Change, bisections: Sequence[Bisection]) -> Bisection | None:
    """The latest that was started from the change, or that ended at its commit on one of its machines."""
    machines = {shift.series.machine for shift in change.shifts}

    def explains(bisection: Bisection) -> bool:
        blamed = {names.revision(culprit.first_bad) for culprit in bisection.culprits if culprit.first_bad}
        found_it = change.kind != "policy" and bisection.machine in machines and names.revision(change.end) in blamed
        return bisection.change in (change.id, *change.aliases) if bisection.change else found_it

    return next(filter(explains, bisections), None)


def panels(snapshot: Snapshot, change: Change) -> list[Panel]:
    """Those of the series that moved most, each with the policies and drivers beside it."""
    found: dict[Panel, None] = {}
    for shift in change.shifts:
        if len(found) < _CHARTS and (key := snapshot.series_keys.get(shift.series.id)):
            found[panel_with(snapshot, key)] = None
    return list(found)


def markdown(snapshot: Snapshot, change: Change, bisection: Bisection | None) -> str:
    """The report to copy."""
    said = provenances(snapshot, [change])[0]
    sources = sorted(said.sources) if len(said.sources) <= _CHARTS else []
    lines = [
        *(f"Note: {note}" for note in sorted(said.notes)[:_ROWS_IN_VIEW]),
        *(f"Source: {text}" for text in sources),
    ]
    return "\n\n".join(
        filter(None, [change_markdown(change), *map(markdown_text, lines), bisection and bisection.markdown])
    )


def charts(snapshot: Snapshot, change: Change, address: Address) -> list[tuple[Markup, go.Figure]]:
    snapshot.histories([key for panel in panels(snapshot, change) for key in panel])  # one scan of the store for all
    return [
        (
            panel_title(snapshot, panel, provenance_of(snapshot, panel).simulated, address),
            timeline_of(snapshot, panel, [change], nowhere).draw(290),
        )
        for panel in panels(snapshot, change)
    ]


def reasons(snapshot: Snapshot, change: Change) -> Markup:
    said, failure = change.triage, change.failure
    verdict = join([said.note and linkified(said.note), said.link and outside_link(said.link, said.link)], " ")
    return join([
        heading("Evidence"),
        change.mismatch and notice(tag("b", "Mismatched libraries: "), change.mismatch, tone="warn"),
        bullets(change.evidence),
        failure and failure.log and details("Log", log_tail(failure.log)),
        remarks(provenances(snapshot, [change])[0]),
        verdict and notice(tag("b", "Triage: "), verdict, " ", muted(names.timestamp(said.at))),
    ])  # fmt: skip


def next_step(change: Change) -> tuple[str, str] | None:
    """What to do about it, and the command."""
    if change.kind == "policy":
        settings = (f"export {quote(name)}={quote(value)}" for name, value in change.variables.items())
        return ("Use the faster policy", "\n".join(settings)) if change.variables else None
    command = f"vkwatch bisect {change.id} --repo DIR"
    if change.can_bisect:
        return "Bisect it, on the machine that measured it", command
    if change.start not in (None, change.end) and change.kind != "drift" and change.cause != "environment":
        return "Check the commit, on the machine that measured it", command
    return None


def bisection_report(bisection: Bisection, series: Series) -> Markup:
    def named(culprit: Culprit) -> Markup:
        several = f"{counted(len(culprit.candidates), 'candidate')}, {_ends(culprit.candidates)}"
        which = build_links(culprit.first_bad, series) if culprit.first_bad else several
        return notice(
            which, tag("div", muted(culprit.title, f"confidence {min(culprit.confidence, 0.999):.1%}")), tone="worse"
        )

    def tried(probe: Probe) -> list[object]:
        values = ", ".join(format_value(value) for value in probe.values[:8])
        return [
            build_links(probe.build, series),
            values,
            f"{probe.failures} failed" if probe.failures else probe.skipped,
        ]

    effort = f"{counted(bisection.runs, 'run')} over {counted(bisection.commits, 'commit')}"
    probes = table(["Build", bisection.unit or "Values", ""], map(tried, bisection.probes))
    return join([
        heading("Bisect", bisection.state, effort, f"updated {names.ago(bisection.updated_at)}"),
        tag("p", bisection.headline), *map(named, bisection.culprits),
        details(f"{counted(len(bisection.probes), 'commit')} tried", probes),
    ])  # fmt: skip


def _ends(builds: Sequence[Build]) -> str:
    return " to ".join(build.name for build in (*builds[:1], *builds[1:][-1:]))


def commits(snapshot: Snapshot, change: Change) -> Markup | None:
    start, end, series = change.start, change.end, change.shifts[0].series
    if start is None or start == end:
        return None
    first, last = (snapshot.positions.get(snapshot.build_keys.get(build, -1)) for build in (start, end))
    between = [] if first is None or last is None else list(snapshot.positions)[first + 1 : last]
    home, old, new = names.repository(end, series), names.revision(start), names.revision(end)
    count = end.number - start.number if end.number is not None and start.number is not None else 0
    whole = outside_link("list them all", f"{home}/compare/{old}...{new}") if home and old and new else None
    inner = join(tag("div", build_links(snapshot.builds[key], series)) for key in between[:_MOST_ROWS])
    return join([
        heading("Commits in range", counted(count, "commit") if count > 0 else None, whole),
        tag("div", build_links(start, series), " ", badge("before")),
        inner if len(between) <= 6 else details(f"{len(between):,} known builds between", inner),
        tag("div", build_links(end, series), " ", badge("after")),
    ])  # fmt: skip


def environment(change: Change) -> Markup | None:
    if change.kind == "policy":
        return None
    rows = [(difference.fact, difference.before, difference.after) for difference in change.differences]
    return heading("Environment") + (
        table(["Fact", "Before", "After"], rows) if rows else muted("No difference is recorded.")
    )


def reach(snapshot: Snapshot, change: Change, address: Address) -> Markup:
    """The series that it hits, costs and spares."""
    spared = [snapshot.series[key] for id in change.spared if (key := snapshot.series_keys.get(id))]
    level = table(SERIES_COLUMNS, (series_cells(snapshot, series, address) for series in spared[:_MOST_ROWS]))
    return join([
        heading("Series that gain" if change.kind == "policy" else "Series hit", f"{len(change.shifts):,}"),
        _shifts(snapshot, change, change.shifts, address),
        (change.costs and heading("Series that lose") + _shifts(snapshot, change, change.costs, address)) or None,
        heading("Series spared", f"{len(spared):,}") if change.spares or change.kind != "policy" else None,
        tag("p", "; ".join(change.spares)) if change.spares else None,
        details("Measured on both sides, and level", level, open=len(spared) <= _ROWS_IN_VIEW) if spared else None,
        muted("No like series was shown to be level.") if change.kind != "policy" and not spared else None,
    ])  # fmt: skip


def _shifts(snapshot: Snapshot, change: Change, shifts: Sequence[Shift], address: Address) -> Markup:
    extent = extent_of(shift.ratio for shift in (*change.shifts, *change.costs))
    figures = ("Default", "This policy", "Change") if change.kind == "policy" else ("Before", "After", "Change")

    def row(shift: Shift) -> list[object]:
        series, ratio = shift.series, shift.ratio
        tone = "worse" if is_worse(series, ratio) else "better"
        return [
            *series_cells(snapshot, series, address),
            None if shift.before is None else format_value(shift.before, series.unit),
            "fails" if shift.after is None else format_value(shift.after, series.unit),
            None if ratio is None else tag("b", names.percent(ratio)),
            None if ratio is None else interval_bar(ratio, 1, ratio, extent, tone),
        ]

    def listed(some: Sequence[Shift]) -> Markup:
        return table([*SERIES_COLUMNS, *figures, ""], map(row, some), figures)

    rest = shifts[_ROWS_IN_VIEW:_MOST_ROWS]
    beyond = muted("The CSV has all of them.") if len(shifts) > _MOST_ROWS else None
    return listed(shifts[:_ROWS_IN_VIEW]) + (details(f"{len(rest)} more", listed(rest), beyond) if rest else "")


def elsewhere(snapshot: Snapshot, change: Change, address: Address) -> Markup:
    """Links to the same data on other pages."""
    lead = change.shifts[0]
    series, other = lead.series, lead.baseline
    sides = {"by": "build", "a": snapshot.build_id(change.start), "b": snapshot.build_id(change.end)}
    if other and other.policy != series.policy:
        sides = {"by": "policy", "a": other.policy, "b": series.policy}
    elif other:
        sides = {"by": "driver", "a": other.driver, "b": series.driver}
    return muted(
        link("Timeline", timeline_address(series, address)),
        link("Compare the two sides", address("compare", **sides)) if sides["a"] else None,
        link("Machine", address("machines", machine=series.machine)),
    )
