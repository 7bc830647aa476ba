"""A change in words: its headline, what it spares, its evidence, and a report in Markdown."""

import math
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from ...data.model.changes import Change, Shift
from ...data.model.devices import short_name
from ...data.model.series import UNKNOWN_MACHINE, Series
from ...data.text import counted, format_bytes, format_value, markdown_code, markdown_table, markdown_text
from .environments import of_the_machine

SHIFT_COLUMNS = ("Machine", "Device", "Driver", "Policy", "Model", "Test", "Before", "After", "Change")
FIGURE_COLUMNS = SHIFT_COLUMNS[-3:]
_MARKDOWN_ROWS = 30
_SPEED_OR_TIME = re.compile(r".*/s|[kMGT]?FLOPS|[mnuµ]?s(/.*)?|seconds|min")
_QUOTED = re.compile(r"tg\d+|pp512")
_FAILURES = {
    "assert": "hits an assertion", "out_of_memory": "runs out of memory", "device_lost": "loses the device",
    "timeout": "times out", "cpu_fallback": "falls back to the CPU", "wrong_output": "gives wrong output",
    "crash": "crashes", "error": "fails", "build": "does not build",
}  # fmt: skip


def described(change: Change, spared: Sequence[Series], witness: Shift, builds: int) -> Change:
    """The change with its words. Its cause rests on `witness`, and it has lasted so many builds."""
    lead = _telling(change.shifts)  # it goes first, so that figures and charts are of the test in the headline
    change = replace(change, shifts=(lead, *(shift for shift in change.shifts if shift is not lead)))
    hit = [shift.series for shift in change.shifts]
    devices, drivers, policies = _spares(hit, spared)
    limits = [f"{_listed(_distinct(s.driver for s in hit))} only"] if drivers else []
    if not drivers and (driver := _mostly(hit)):
        limits.append(f"mostly {driver}")
    if policies:
        names = _distinct(series.policy for series in hit)
        limits.append(f"{_listed(names)} {'policy' if len(names) == 1 else 'policies'} only")
    return replace(
        change,
        headline=_headline(change, limits),
        spares=(*devices, *drivers, *(f"{policy} policy" for policy in policies)),
        evidence=(*_cause(change, witness), *_standing(change, builds)),
    )


def change_markdown(change: Change) -> str:
    """A report for an issue or a comment, with no heading of its own. Users' text stays text."""
    facts = f"{change.kind.capitalize()}, {change.state}, {change.span}"
    facts += "" if change.kind == "policy" else f"; cause: {change.cause}"
    parts = [f"**{markdown_text(change.headline)}**", f"{markdown_text(facts)}. Change `{change.id}`."]
    parts.append("\n".join(f"- {markdown_text(sentence)}" for sentence in notes(change)))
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
    spares = [f"It spares {_listed(change.spares, most=6)}."] if change.spares else []
    said = [f"{name}: {text}" for name, text in (("Note", change.triage.note), ("Link", change.triage.link)) if text]
    return [*change.evidence, *spares, *said]


def shift_row(shift: Shift) -> tuple[str | None, ...]:
    """Cells for SHIFT_COLUMNS."""
    series = shift.series
    before = None if shift.before is None else format_value(shift.before, series.unit)
    after = "fails" if shift.after is None else format_value(shift.after, series.unit)
    settings = ", ".join(f"{name}={value}" for name, value in series.settings.items())
    test = f"{_test(series)} ({settings})" if settings else _test(series)
    amount = f"{shift.ratio - 1:+.1%}" if shift.ratio and shift.ratio > 0 else None
    return series.machine, series.device, series.driver, series.policy, _model(series), test, before, after, amount


def _headline(change: Change, limits: list[str]) -> str:
    lead, hit = change.shifts[0], [shift.series for shift in change.shifts]
    devices = list({(series.machine, series.device_id): _device(series) for series in hit}.values())
    where = f" on {devices[0]}" + (f" and {counted(len(devices) - 1, 'other device')}" if devices[1:] else "")
    where = "" if devices == [UNKNOWN_MACHINE] else where
    if change.failure:
        named = lead.series.test and change.failure.kind != "build"
        subject = _test(lead.series) if named else "llama-server" if lead.series.benchmark == "server" else "llama.cpp"
        what = f"{subject} {_FAILURES[change.failure.kind]}{' now and then' * bool(change.flakes)}{where}"
    elif lead.series.better == "neither":
        before, after = (format_value(value or 0, lead.series.unit) for value in (lead.before, lead.after))
        what = f"Placement changes{where}: {lead.series.test} from {before} to {after}"
    else:
        same = [shift for shift in change.shifts if shift.series.test == lead.series.test]
        most = "up to " if abs((same[-1].ratio or 1) / (lead.ratio or 1) - 1) > 0.1 else ""
        what = f"{_test(lead.series)} {'drifts ' * (change.kind == 'drift')}{most}{_amount(lead)}{where}"
    if change.kind == "policy":
        what += f" with {_setting(change)}"
    text = ", ".join([what, *limits])
    if len(hit) > 1:
        text += f", in {len(hit)} series" if text.endswith(")") else f" ({len(hit)} series)"
    if change.mismatch:
        exposed = f"; {change.end.name} only exposed it" if change.start != change.end else ""
        text = f"Mismatched libraries, {change.mismatch}{exposed}: {text}"
    elif change.cause == "environment" and change.differences:
        text += f": {change.differences[0].text}"
    return f"Simulated: {text}" if change.simulated else text


def _telling(shifts: Sequence[Shift]) -> Shift:
    """The largest move, unless a test that people quote moved nearly as far."""
    sizes = [abs(math.log(shift.ratio)) if shift.ratio and shift.ratio > 0 else 0 for shift in shifts]
    near = (shift for shift, size in zip(shifts, sizes, strict=True) if size >= 0.85 * sizes[0])
    return next((shift for shift in near if _QUOTED.fullmatch(shift.series.test or "")), shifts[0])


def _amount(shift: Shift) -> str:
    series, before, after = shift.series, shift.before or 0, shift.after or 0
    word = "higher" if after > before else "lower"
    if _SPEED_OR_TIME.fullmatch(series.unit or ""):
        word = "faster" if word == series.better else "slower"
    if min(before, after) <= 0:
        return f"{word} ({format_value(before)} to {format_value(after, series.unit)})"
    times = max(before, after) / min(before, after)
    return f"{times:.{int(times < 10)}f}x {word}" if times >= 1.5 else f"{abs(after / before - 1):.0%} {word}"


def _setting(change: Change) -> str:
    variables = " ".join(f"{name}={shlex.quote(value)}" for name, value in change.variables.items())
    policy = change.shifts[0].series.policy
    return f"{variables} (the {policy} policy)" if variables else f"the {policy} policy"


def _cause(change: Change, witness: Shift) -> Iterator[str]:
    if change.kind == "policy":
        yield f"On one build, {_setting(change)} beats the default in {counted(len(change.shifts), 'test')}."
        if change.costs:
            worst = change.costs[0]
            yield f"It loses in {counted(len(change.costs), 'test')}: {_test(worst.series)} is {_amount(worst)}."
        return
    if change.mismatch:
        yield f"The binary was {change.mismatch}. Fix that first: the commit exposed it, and may not be at fault."
    if change.failure:
        yield f"Signature: {change.failure.signature}"
    if change.flakes:
        yield f"It came and went at {change.flakes} builds, so the first is no culprit. It may well come again."
        return
    moved = next((shift for shift in change.shifts[1:] if shift.series.better == "neither"), None)
    if moved and change.shifts[0].series.better != "neither":
        yield "Placement changed too: {} from {} to {}.".format(moved.series.test, *shift_row(moved)[6:8])
    listed = "; ".join(difference.text for difference in change.differences)
    if witness.control and witness.start:
        old, value = witness.start.name, witness.control_value
        gives = "" if value is None else f" ({format_value(value, witness.series.unit)})"
        if witness.control == "held":
            yield f"Measured again on the same machine, {old} does not do it{gives}, so it is the code."
        else:
            yield f"Measured again, {old} now does the same{gives}, so it is the machine."
        if listed:
            yield f"The environment differs: {listed}."
        elif witness.control == "moved":
            yield "No recorded fact differs. Look at other load, temperature and power settings."
    elif change.cause == "code":
        yield "The recorded environment is the same on both sides." if not listed else f"The build reports {listed}."
    elif change.cause == "environment" and of_the_machine(list(change.differences)):
        untested = "" if change.start == change.end else " The build differs too, and no control has told them apart."
        yield f"The environment differs: {listed}.{untested}"
    elif not change.mismatch:
        yield "No control or recorded environment tells code from machine." + (
            f" The runs show {listed}." * bool(listed)
        )


def _standing(change: Change, builds: int) -> Iterator[str]:
    runs = max(shift.runs_after for shift in change.shifts)
    if change.recovered:
        yield f"{'The default caught up' if change.kind == 'policy' else 'It recovered'} at {change.recovered.name}."
    elif change.kind == "drift":
        yield f"It built up over {builds} measured builds, with no single step to bisect."
    elif change.start is None:
        yield "No earlier build is known to pass."
    else:
        seen = f"Seen in {counted(runs, 'run')}" + (f" over {builds} builds" if 1 < builds <= runs else "")
        yield f"{seen}." + (" More runs, or later builds, would confirm it." if change.state == "suspected" else "")


def _spares(hit: Sequence[Series], spared: Sequence[Series]) -> tuple[list[str], list[str], list[str]]:
    """Devices that it misses altogether; and on those that it hits, drivers and policies that it misses."""
    devices = {(series.machine, series.device_id) for series in hit}
    names = {_device(series) for series in hit}
    near = [series for series in spared if (series.machine, series.device_id) in devices]
    drivers, policies = ({getattr(series, name) for series in hit} for name in ("driver", "policy"))
    return (
        _distinct(
            f"{_device(series)} on {series.machine}" if _device(series) in names else _device(series)
            for series in spared
            if (series.machine, series.device_id) not in devices
        ),
        _distinct(series.driver for series in near if series.driver not in drivers and None not in drivers),
        _distinct(series.policy for series in near if series.driver in drivers and series.policy not in policies),
    )


def _mostly(hit: Sequence[Series]) -> str | None:
    """The driver that has nearly all of it, where one device has several."""
    counts = Counter(series.driver for series in hit).most_common()
    one_device = len({(series.machine, series.device_id) for series in hit}) == 1
    return counts[0][0] if one_device and len(counts) > 1 and counts[0][1] >= 0.8 * len(hit) else None


def _device(series: Series) -> str:
    return short_name(series.device) if series.device else series.machine


def _model(series: Series) -> str | None:
    random = series.model_facts and series.model_facts.random_weights
    return f"{series.model} (random weights)" if random and "random weights" not in str(series.model) else series.model


def _test(series: Series) -> str:
    name = series.test or series.model or series.benchmark
    return f"{name} of {format_bytes(series.size_bytes)}" if series.size_bytes else name


def _distinct(names: Iterable[str | None]) -> list[str]:
    return sorted({name for name in names if name})


def _listed(names: Sequence[str], most: int = 3) -> str:
    names = [*names[: most - 1], f"{len(names) - most + 1} more"] if len(names) > most else names
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))
