"""A change in words: its headline, what it spares, its evidence, and a report in Markdown."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from ...data.model.cases import short_case
from ...data.model.changes import MINOR_COST, Change, Shift, Triage, format_span
from ...data.model.series import UNKNOWN_MACHINE, Series
from ...data.text import (
    counted,
    format_change,
    format_settings,
    format_variables,
    listed,
    markdown_code,
    markdown_link,
    markdown_table,
    markdown_text,
)
from ..profile.names import parse_op
from ..tune.text import workaround_sentences
from .environments import across_join, of_the_machine
from .thresholds import THRESHOLDS

FIGURE_COLUMNS = ("Before", "After", "Change")
SHIFT_COLUMNS = ("Machine", "Device", "Backend", "Driver", "Policy", "Model", "Test", "Builds", *FIGURE_COLUMNS)
_MARKDOWN_ROWS = 30
_QUOTED = re.compile(r"tg\d+|pp512")
_FAILURES = {
    "assert": "hits an assertion",
    "out_of_memory": "runs out of memory",
    "device_lost": "loses the device",
    "timeout": "times out",
    "cpu_fallback": "falls back to the CPU",
    "wrong_output": "gives wrong output",
    "crash": "crashes",
    "error": "fails",
    "build": "does not build",
}


def described(change: Change, spared: Sequence[Series], basis: Shift, builds: int) -> Change:
    """The change with its words. Its cause rests on `basis`, and it has lasted so many builds."""
    lead = _lead(change.shifts)  # it goes first, so that figures and charts are of the test in the headline
    change = replace(change, shifts=(lead, *(shift for shift in change.shifts if shift is not lead)))
    hit = [shift.series for shift in change.shifts]
    devices, drivers, policies = _spares(hit, spared)
    limits = [f"{listed(_distinct(s.driver for s in hit), most=3)} only"] if drivers else []
    if not drivers and (driver := _mostly(hit)):
        limits.append(f"mostly {driver}")
    if policies:
        names = _distinct(series.policy for series in hit)
        limits.append(f"{listed(names, most=3)} {'policy' if len(names) == 1 else 'policies'} only")
    return replace(
        change,
        headline=_headline(change, limits),
        spares=(*devices, *drivers, *(f"{policy} policy" for policy in policies)),
        evidence=(*_cause(change, basis), *_cost(change), *_extent(change, builds)),
    )


def change_markdown(change: Change) -> str:
    """A report for an issue or a comment, with no heading of its own. Users' text stays text."""
    facts = f"{change.kind.capitalize()}, {change.state}, {change.span}"
    facts += "" if change.kind == "policy" else f"; cause: {change.cause}"
    parts = [f"**{markdown_text(change.headline)}**", f"{markdown_text(facts)}. Change `{change.id}`."]
    link = change.triage.link
    items = (
        f"Link: {markdown_link(link)}" if link and text == f"Link: {link}" else markdown_text(text)
        for text in notes(change)
    )
    parts.append("\n".join(f"- {item}" for item in items))
    for shifts, title in ((change.shifts, ""), (change.costs, "Where it loses:\n\n")):
        if shifts:
            rows = [shift_row(shift) for shift in shifts[:_MARKDOWN_ROWS]]
            shown = [index for index in range(len(SHIFT_COLUMNS)) if any(row[index] for row in rows)]
            header, *rows = ([row[index] or "" for index in shown] for row in (SHIFT_COLUMNS, *rows))
            parts.append(title + markdown_table(header, rows, right=FIGURE_COLUMNS))
            if len(shifts) > _MARKDOWN_ROWS:
                parts.append(f"And {len(shifts) - _MARKDOWN_ROWS} more series.")
    if change.failure and change.failure.log:
        parts.append(markdown_code("\n".join(change.failure.log.splitlines()[-15:])))
    return "\n\n".join(parts) + "\n"


def notes(change: Change) -> list[str]:
    """All that there is to say under the headline, a sentence or two at a time."""
    spares = [f"It spares {listed(change.spares, most=6)}."] if change.spares else []
    said = [f"{name}: {text}" for name, text in (("Note", change.triage.note), ("Link", change.triage.link)) if text]
    if change.reopened:
        said.append(f"It is now more than was seen when it was marked {change.triage.state}, so it is open again.")
    remedies = workaround_sentences(change.workarounds, change.gone_with)
    return [*change.time_went, *remedies, *change.evidence, *_next_step(change), *spares, *said]


def triage_line(entry: Triage) -> str:
    """Such as "accepted by ana on 2026-01-04 11:02 UTC: Meant"."""
    who = f" by {entry.by}" if entry.by else ""
    when = f" on {entry.at:%Y-%m-%d %H:%M} UTC" if entry.at else ""
    note = f": {entry.note}" if entry.note else ""
    return f"{entry.state or 'left to the evidence'}{who}{when}{note}"


def _next_step(change: Change) -> Iterator[str]:
    is_step = change.kind in ("regression", "improvement", "failure") and change.start not in (None, change.end)
    if is_step and change.is_open and change.cause == "unknown" and not (change.flakes or change.shifts[0].baseline):
        machine = change.shifts[0].series.machine
        yield f"To settle it, measure both builds again on {machine}: vkwatch bisect {change.id}"


def shift_row(shift: Shift) -> tuple[str | None, ...]:
    """Cells for SHIFT_COLUMNS."""
    series = shift.series
    before = None if shift.before is None else series.measure.format(shift.before)
    missing = "not measured" if shift.stopped else "fails"
    after = missing if shift.after is None else series.measure.format(shift.after)
    test = f"{series.test_name} ({format_settings(series.settings)})" if series.settings else series.test_name
    amount = format_change(shift.ratio) if shift.ratio and shift.ratio > 0 else None
    unsaid = series.model_facts and series.model_facts.random_weights and "random weights" not in str(series.model)
    model = f"{series.model} (random weights)" if unsaid else series.model
    about = series.machine, series.device, series.backend, series.driver, series.policy, model, test
    return *about, format_span(shift.start, shift.end), before, after, amount


def _headline(change: Change, limits: list[str]) -> str:
    lead, hit = change.shifts[0], [shift.series for shift in change.shifts]
    devices = list({_device_key(series): series.device_name for series in hit}.values())
    where = f" on {devices[0]}" + (f" and {counted(len(devices) - 1, 'other device')}" if devices[1:] else "")
    where = "" if devices == [UNKNOWN_MACHINE] else where
    backends = _distinct(series.backend for series in hit)
    if backends and "Vulkan" not in backends and backends != devices:  # a reader takes Vulkan for granted
        where += f" under {listed(backends)}"
    if change.failure:
        project = (change.end.repository or "llama.cpp").rpartition("/")[2]
        program = "llama-server" if lead.series.benchmark == "server" else project
        subject = lead.series.test_name if lead.series.test and change.failure.kind != "build" else program
        if lead.series.benchmark == "test-backend-ops" and change.failure.kind != "build":
            subject = lead.series.benchmark  # one case's failure is filed under all that the process was to run
        what = f"{subject} {_FAILURES[change.failure.kind]}{where}"
        if change.flake_rate:
            what += f" now and then: flaky, in {change.flake_rate:.{0 if change.flake_rate >= 0.01 else 1}%} of runs"
    elif change.kind == "stopped":
        what = f"{lead.series.test_name} is no longer measured{where}"
    elif lead.series.op:
        what = _op_headline(change, where)
    elif not lead.series.measure.has_direction:
        what = f"Placement changes{where}: {_placement(lead)}"
    else:
        same = [shift for shift in _in_the_headline(change.shifts) if shift.series.test == lead.series.test]
        most = "up to " if abs((same[-1].ratio or 1) / (lead.ratio or 1) - 1) > THRESHOLDS.uneven_share else ""
        drifts = "drifts " if change.kind == "drift" else ""
        what = f"{short_case(lead.series.test_name)} {drifts}{most}{_amount(lead)}{where}"
    if change.kind == "policy":
        what += f" with {_setting(change)}"
    text = ", ".join([what, *limits])
    if len(hit) > 1:
        text += f", in {len(hit)} series" if text.endswith(")") else f" ({len(hit)} series)"
    if change.mismatch:
        exposed = f"; {change.end.name} only exposed it" if change.start != change.end else ""
        text = f"Mismatched libraries, {change.mismatch}{exposed}: {text}"
    elif lead.baseline and change.kind != "policy":
        joined = ", ".join(one.text for one in across_join(lead.baseline, lead.series))
        text += f": {joined}" if change.cause == "environment" else f"; also changed: {joined}"
    elif change.cause == "environment" and change.differences:
        text += f": {change.differences[0].text}"
    return f"Simulated: {text}" if change.simulated else text


def _op_headline(change: Change, where: str) -> str:
    """Such as "GLU 34% slower on H100 in pp512, a projected +0.8% of a model's time"."""
    lead, names = change.shifts[0], [parse_op(shift.series.op or "") for shift in change.shifts]
    kernels, operations = {name.kernel for name in names}, {name.op for name in names}
    subject = names[0].kernel if len(kernels) == 1 else names[0].op
    subject += f" and {counted(len(operations) - 1, 'other op')}" if len(operations) > 1 else ""
    text = f"{subject} {'drifts ' if change.kind == 'drift' else ''}{_amount(lead)}{where}"
    text += f" in {lead.series.test}" if lead.series.test else ""
    if change.cost is None:
        return text
    return f"{text}, a projected {change.cost:+.{1 if abs(change.cost) >= 0.001 else 2}%} of a model's time"


def _cost(change: Change) -> Iterator[str]:
    if change.is_minor and change.is_bad:
        yield f"It costs under {MINOR_COST:.1%} of a model's time, so it raises no alert and fails no check."


def _in_the_headline(shifts: Sequence[Shift]) -> list[Shift]:
    """Those whose sizes it may give. A software device's say nothing about a GPU, so they count only if they lead."""
    return [shift for shift in shifts if shift.series.is_software == shifts[0].series.is_software]


def _lead(shifts: Sequence[Shift]) -> Shift:
    """The largest move, unless a test that people quote moved nearly as far. Of ops, the costliest."""
    if shifts[0].series.op:
        return shifts[0]
    shifts = _in_the_headline(shifts)
    sizes = [abs(math.log(shift.ratio)) if shift.ratio and shift.ratio > 0 else 0 for shift in shifts]
    near = (shift for shift, size in zip(shifts, sizes, strict=True) if size >= THRESHOLDS.quoted_share * sizes[0])
    return next((shift for shift in near if _QUOTED.fullmatch(shift.series.test or "")), shifts[0])


def _amount(shift: Shift) -> str:
    """How its two builds differ, unless noise in them hides over half of the step."""
    measure, ratio, estimate = shift.series.measure, shift.ratio, shift.estimated_ratio
    if ratio and estimate and (ratio - 1) * (estimate - 1) < (estimate - 1) ** 2 / 2:
        return f"an estimated {measure.describe(1, estimate)}"
    return measure.describe(shift.before or 0, shift.after or 0)


def _placement(shift: Shift) -> str:
    before, after = (shift.series.measure.format(value or 0) for value in (shift.before, shift.after))
    return f"{shift.series.test} from {before} to {after}"


def _setting(change: Change) -> str:
    variables = format_variables(change.variables)
    policy = change.shifts[0].series.policy
    return f"{variables} (the {policy} policy)" if variables else f"the {policy} policy"


def _cause(change: Change, basis: Shift) -> Iterator[str]:
    if change.kind == "policy":
        yield f"On one build, {_setting(change)} beats the default in {counted(len(change.shifts), 'test')}."
        if change.costs:
            worst = change.costs[0]
            yield f"It loses in {counted(len(change.costs), 'test')}: {worst.series.test_name} is {_amount(worst)}."
        return
    if change.kind == "stopped":
        yield "Its machine has measured later builds without it. If that is meant, accept this change."
        yield from (f"The environment differs: {one.text}." for one in change.differences[:1])
        return
    if change.mismatch:
        yield f"The binary was {change.mismatch}. Fix that first: the commit exposed it, and may not be at fault."
    if change.failure:
        yield f"Signature: {change.failure.signature}"
    if change.flakes:
        yield f"It came and went at {counted(change.flakes, 'build')}, so the first may be no culprit."
        return
    moved = next((shift for shift in change.shifts if not shift.series.measure.has_direction), None)
    if moved and change.shifts[0].series.measure.has_direction:
        yield f"Placement changed too: {_placement(moved)}."
    facts = "; ".join(difference.text for difference in change.differences)
    if basis.control and basis.start:
        gives = "" if basis.control_value is None else f" ({basis.series.measure.format(basis.control_value)})"
        if basis.control == "held":
            yield f"Measured again on the same machine, {basis.start.name} does not do it{gives}, so it is the code."
        else:
            yield f"Measured again, {basis.start.name} now does the same{gives}, so it is the machine."
        if facts:
            yield f"The environment differs: {facts}."
        elif basis.control == "moved":
            yield "No recorded fact differs. Look at other load, temperature and power settings."
    elif change.cause == "code":
        shown = f" The build reports {facts}." if facts else ""
        yield f"Several machines take the same step, so it is the code.{shown}"
    elif basis.baseline:
        yield f"One series ends here and a near twin begins: {facts}."
    elif change.cause == "environment" and of_the_machine(change.differences):
        untested = "" if change.start == change.end else " The build differs too, and no control has told them apart."
        yield f"The environment differs: {facts}.{untested}"
    elif not change.mismatch:
        shown = f" The runs show {facts}." if facts else ""
        yield f"No control, bisect or second machine tells code from machine.{shown}"


def _extent(change: Change, builds: int) -> Iterator[str]:
    lead, runs = change.shifts[0], max(shift.runs_after for shift in change.shifts)
    if lead.ratio and lead.estimated_ratio and abs(lead.ratio - lead.estimated_ratio) >= THRESHOLDS.estimate_gap:
        estimate = format_change(lead.estimated_ratio)
        yield f"Estimated over the builds on each side, {lead.series.test_name} changed by {estimate}."
    if change.recovered:
        yield f"{'The default caught up' if change.kind == 'policy' else 'It recovered'} at {change.recovered.name}."
    elif change.kind == "drift":
        yield f"It built up over {builds} measured builds, with no single step to bisect."
    elif change.flakes or change.kind == "stopped":
        return
    elif change.start is None:
        yield "No earlier build is known to pass."
    else:
        seen = f"Seen in {counted(runs, 'run')}" + (f" over {builds} builds" if 1 < builds <= runs else "")
        yield f"{seen}." + (" More runs, or later builds, would confirm it." if change.state == "suspected" else "")


def _spares(hit: Sequence[Series], spared: Sequence[Series]) -> tuple[list[str], list[str], list[str]]:
    """Devices that it misses altogether; and on those that it hits, drivers and policies that it misses."""
    devices, names = {_device_key(series) for series in hit}, {series.device_name for series in hit}
    drivers, policies = {series.driver for series in hit}, {series.policy for series in hit}
    near = [series for series in spared if _device_key(series) in devices]
    others = [series for series in spared if _device_key(series) not in devices]
    return (
        _distinct(f"{s.device_name} on {s.machine}" if s.device_name in names else s.device_name for s in others),
        _distinct(series.driver for series in near if series.driver not in drivers and None not in drivers),
        _distinct(series.policy for series in near if series.driver in drivers and series.policy not in policies),
    )


def _mostly(hit: Sequence[Series]) -> str | None:
    """The driver that has nearly all of it, where one device has several."""
    [(driver, count)] = Counter(series.driver for series in hit).most_common(1)
    one_device = len(set(map(_device_key, hit))) == 1
    return driver if one_device and THRESHOLDS.mostly_share * len(hit) <= count < len(hit) else None


def _device_key(series: Series) -> tuple[str, str | None]:
    return series.machine, series.device_id


def _distinct(names: Iterable[str | None]) -> list[str]:
    return sorted({name for name in names if name})
