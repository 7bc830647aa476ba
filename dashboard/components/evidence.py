"""What the page of one change says, in the dashboard and in the static report."""

from collections.abc import Iterator, Sequence
from itertools import islice
from shlex import quote
from typing import NamedTuple

import plotly.graph_objects as go
from markupsafe import Markup

from ...analysis.changes.text import change_markdown
from ...analysis.profile.breakdown import Breakdown, break_down, runs_graph
from ...analysis.tune.text import workaround_sentences
from ...data.model.bisections import Bisection, Culprit, Probe
from ...data.model.changes import Change, Shift
from ...data.model.profiles import Profile
from ...data.model.series import Series
from ...data.text import counted, format_change, format_value, markdown_link, markdown_text
from ...jobs.bisect.command import bisect_command
from ...jobs.changes.breakdowns import profiles_around
from . import labels, markup, names
from .addresses import Address, nowhere
from .cards import change_badges, change_provenance
from .labels import SERIES_COLUMNS, build_links, remarks, series_cells, shift_tone
from .markup import badge, bullets, details, heading, join, link, log_tail, muted, notice, outside_link, table, tag
from .panels import Panel, panel_title, panel_with, timeline_of
from .snapshot import Snapshot
from .spreadsheet import SERIES_FIELDS, series_fields
from .waterfall import waterfalls

_CHARTS = 2
_ROWS_IN_VIEW = 10
_MOST_ROWS = 60
REPORT_HEADING = heading("Report", "Markdown, for an issue or a pull request")

_CHANGE_FIELDS = ("change", "kind", "state", "cause", "headline")
CSV_HEADER = (*_CHANGE_FIELDS, *SERIES_FIELDS, "from", "to", "before", "after", "unit", "simulated", "note")


def csv_rows(changes: Sequence[Change]) -> Iterator[Sequence[object]]:
    for change in changes:
        fields = change.id, change.kind, change.state, change.cause, change.headline
        for shift in (*change.shifts, *change.costs):
            step = shift.start and shift.start.name, shift.end.name, shift.before, shift.after, shift.series.unit
            yield *fields, *series_fields(shift.series), *step, change.simulated, change.triage.note


def status(change: Change) -> Markup:
    recovered = change.recovered and f"recovered at {change.recovered.name}"
    return change_badges(change) + muted(change.span, recovered, change.id)


def bisection_of(change: Change, bisections: Sequence[Bisection]) -> Bisection | None:
    """The latest that was started from the change, or that ended at its commit on one of its machines."""
    machines = {shift.series.machine for shift in change.shifts}

    def explains(bisection: Bisection) -> bool:
        blamed = any(culprit.first_bad.is_same(change.end) for culprit in bisection.culprits if culprit.first_bad)
        found_it = change.kind != "policy" and bisection.machine in machines and blamed
        return bisection.change in change.ids if bisection.change else found_it

    return next(filter(explains, bisections), None)


def panels(snapshot: Snapshot, change: Change) -> list[Panel]:
    """Those of the series that moved most, each with the policies and drivers beside it."""
    found: dict[Panel, None] = {}
    for shift in change.shifts:
        if len(found) < _CHARTS and (key := snapshot.find_one(shift.series)):
            found[panel_with(snapshot, key)] = None
    return list(found)


def markdown(snapshot: Snapshot, change: Change, bisection: Bisection | None) -> str:
    """The report to copy into an issue."""
    provenance = change_provenance(snapshot, change)
    lines = [f"Note: {markdown_text(note)}" for note in provenance.notes[:_ROWS_IN_VIEW]]
    if len(provenance.sources) <= labels.SOURCES_IN_VIEW:
        sources = (markdown_text(each) if " " in each else markdown_link(each) for each in provenance.sources)
        lines += [f"Source: {source}" for source in sources]
    parts = [change_markdown(change), *lines, bisection and bisection.markdown]
    return "\n\n".join(filter(None, parts))


def charts(snapshot: Snapshot, change: Change, address: Address) -> Iterator[tuple[Markup, go.Figure]]:
    shown = panels(snapshot, change)
    snapshot.histories([key for panel in shown for key in panel])  # one scan of the store for all
    for panel in shown:
        title = panel_title(snapshot, panel, snapshot.is_simulated(snapshot.known[panel[0]].machine), address)
        yield title, timeline_of(snapshot, panel, [change], nowhere).draw(290)


def time_breakdown(snapshot: Snapshot, change: Change, address: Address) -> Markup | None:
    return waterfalls(snapshot, islice(_breakdowns(snapshot, change), _CHARTS), address) if change.ops else None


def _breakdowns(snapshot: Snapshot, change: Change) -> Iterator[tuple[Series, Breakdown]]:
    for shift, a, b in profiles_around(snapshot.store, change.shifts):
        if a and b:
            before, after = (
                (_speed(snapshot, a), _speed(snapshot, b)) if shift.series.op else (shift.before, shift.after)
            )
            yield shift.series, break_down(a, b, (before, after) if before and after else None)


def _speed(snapshot: Snapshot, profile: Profile) -> float | None:
    """The t/s of its graph without the logger. With it, an op's change shows against the whole graph and model."""
    on_device = sorted(snapshot.facets["device"].get(names.device_key(profile.series), ()))
    timed = (key for key in on_device if snapshot.series[key].benchmark == "llama-bench")
    speeds = [key for key in timed if runs_graph(snapshot.series[key], profile.series)]
    histories = snapshot.histories_at(speeds, [snapshot.build_keys.get(profile.build, 0)])
    return next((float(row["value"]) for history in histories.values() for row in history if row["runs"]), None)


def findings(snapshot: Snapshot, change: Change) -> Markup:
    word, failure = change.triage, change.failure
    said = join(
        word.note and markup.linkified(word.note), word.link and outside_link(word.link, word.link), separator=" "
    )
    grown = f"It is now more than was seen when it was marked {word.state}, so it is open again."
    return join(
        heading("Evidence"),
        notice(grown, tone="warn") if change.reopened else None,
        change.mismatch and notice(tag("b", "Mismatched libraries: "), change.mismatch, tone="warn"),
        *(notice(sentence, tone="better") for sentence in workaround_sentences(change.workarounds, change.gone_with)),
        bullets(change.evidence),
        failure and failure.log and details("Log", log_tail(failure.log)),
        remarks(change_provenance(snapshot, change)),
        said and notice(tag("b", "Triage: "), said, " ", muted(word.by, names.timestamp(word.at))),
    )


class Step(NamedTuple):
    title: Markup
    command: str


def next_step(snapshot: Snapshot, change: Change) -> Step | None:
    """What to do about it. The command needs no store, so it works on any machine."""
    if change.kind == "policy":
        settings = (f"export {quote(name)}={quote(value)}" for name, value in change.variables.items())
        return Step(heading("Use the faster policy"), "\n".join(settings)) if change.variables else None
    if change.kind in ("drift", "stopped") or change.cause == "environment":
        return None
    command = bisect_command(snapshot.store, change)
    if command is None:
        return None
    series = change.shifts[0].series
    is_own_model = series.model_facts and not (series.model_facts.slice or series.model_facts.random_weights)
    advice = join(
        "Run it on a GPU that shows this: in a checkout or, between two releases, in any folder.",
        f" It needs the file of {series.model}." if is_own_model else None,
    )
    return Step(heading("Bisect it" if change.can_bisect else "Check the commit") + muted(advice), command)


def bisection_report(bisection: Bisection, series: Series) -> Markup:
    def culprit_notice(culprit: Culprit) -> Markup:
        several = f"{counted(len(culprit.candidates), 'candidate')}, {' to '.join(names.end_names(culprit.candidates))}"
        which = build_links(culprit.first_bad, series) if culprit.first_bad else several
        confidence = f"confidence {min(culprit.confidence, 0.999):.1%}"
        return notice(which, tag("div", muted(culprit.title, confidence)), tone="worse")

    def probe_row(probe: Probe) -> list[object]:
        values = ", ".join(format_value(value) for value in probe.values[:8])
        outcome = f"{probe.failures} failed" if probe.failures else probe.skipped
        return [build_links(probe.build, series), values, outcome]

    effort = f"{counted(bisection.runs, 'run')} over {counted(bisection.commits, 'commit')} on {bisection.machine}"
    title = heading("Bisect", bisection.state, effort, f"updated {names.ago(bisection.updated_at)}")
    probes = table(["Build", bisection.unit or "Values", ""], map(probe_row, bisection.probes))
    tried = details(f"{counted(len(bisection.probes), 'commit')} tried", probes)
    left = bisection.seconds_left and f"about {counted(round(bisection.seconds_left / 60) or 1, 'minute')} left"
    progress = muted(bisection.doing, left) if bisection.state == "running" else None
    found = map(culprit_notice, bisection.culprits)
    return join(title, tag("p", bisection.headline), progress, *found, bullets(bisection.time_went), tried)


def commits(snapshot: Snapshot, change: Change) -> Markup | None:
    start, end, series = change.start, change.end, change.shifts[0].series
    if start is None or start.is_same(end):
        return None
    first, last = (snapshot.positions.get(snapshot.build_keys.get(build, -1)) for build in (start, end))
    between = [] if first is None or last is None else list(snapshot.positions)[first + 1 : last]
    home, old, new = names.repository(end, series), names.revision(start), names.revision(end)
    count = end.number - start.number if end.number is not None and start.number is not None else 0
    whole = outside_link("list them all", f"{home}/compare/{old}...{new}") if home and old and new else None
    inner = join(*(tag("div", build_links(snapshot.builds[key], series)) for key in between[:_MOST_ROWS]))
    return join(
        heading("Commits in range", counted(count, "commit") if count > 0 else None, whole),
        tag("div", build_links(start, series), " ", badge("before")),
        inner if len(between) <= 6 else details(f"{len(between):,} known builds between", inner),
        tag("div", build_links(end, series), " ", badge("after")),
    )


def environment(change: Change) -> Markup | None:
    if change.kind == "policy":
        return None
    rows = [(difference.fact, difference.before, difference.after) for difference in change.differences]
    body = table(["Fact", "Before", "After"], rows) if rows else muted("No difference is recorded.")
    return heading("Environment") + body


def affected_series(snapshot: Snapshot, change: Change, address: Address) -> Markup:
    """The series that it affects, and those that it does not."""
    spared = [snapshot.known[key] for key in snapshot.find_series(change.spared).values()]
    few = len(spared) <= _ROWS_IN_VIEW
    unchanged = table(SERIES_COLUMNS, (series_cells(snapshot, series, address) for series in spared[:_MOST_ROWS]))
    return join(
        heading("Series that gain" if change.kind == "policy" else "Series hit", f"{len(change.shifts):,}"),
        _shift_table(snapshot, change, change.shifts, address),
        heading("Series that lose") + _shift_table(snapshot, change, change.costs, address) if change.costs else None,
        heading("Series spared", f"{len(spared):,}") if change.spares or change.kind != "policy" else None,
        tag("p", "; ".join(change.spares)) if change.spares else None,
        details("Measured on both sides, and unchanged", unchanged, open=few) if spared else None,
        muted("No similar series was shown to be unchanged.") if change.kind != "policy" and not spared else None,
    )


def _shift_table(snapshot: Snapshot, change: Change, shifts: Sequence[Shift], address: Address) -> Markup:
    extent = markup.extent_of(shift.ratio for shift in (*change.shifts, *change.costs))
    figures = ("Default", "This policy", "Change") if change.kind == "policy" else ("Before", "After", "Change")

    def row(shift: Shift) -> list[object]:
        series, ratio = shift.series, shift.ratio
        return [
            *series_cells(snapshot, series, address),
            None if shift.before is None else series.measure.format(shift.before),
            labels.after_text(shift),
            None if ratio is None else tag("b", format_change(ratio)),
            None if ratio is None else markup.interval_bar(ratio, 1, ratio, extent, shift_tone(shift)),
        ]

    def tabulate(some: Sequence[Shift]) -> Markup:
        return table([*SERIES_COLUMNS, *figures, ""], map(row, some), figures, wide=True)

    rest = shifts[_ROWS_IN_VIEW:_MOST_ROWS]
    beyond = muted("The CSV has all of them.") if len(shifts) > _MOST_ROWS else None
    return tabulate(shifts[:_ROWS_IN_VIEW]) + (details(f"{len(rest)} more", tabulate(rest), beyond) if rest else "")


def related_links(snapshot: Snapshot, change: Change, address: Address) -> Markup:
    """Links to the same data on other pages."""
    series, baseline = change.shifts[0].series, change.shifts[0].baseline
    builds = {"by": "build", "a": snapshot.build_id(change.start), "b": snapshot.build_id(change.end)}
    sides = labels.sides_of(baseline or series, series)
    sides = sides | {"until": builds["b"]} if sides else builds
    return muted(
        link("Ops" if series.op else "Timeline", labels.timeline_address(series, address)),
        link("Compare the two sides", address("compare", **sides)) if sides["a"] else None,
        link("Machine", address("machines", machine=series.machine)),
    )
