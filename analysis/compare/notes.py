"""What a reader must know before trusting a comparison's rows."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import median_high

from ...data.model.samples import Sample
from ...data.model.series import USUAL_SETTINGS
from ...data.text import counted, format_change, listed
from ..memory.policies import POLICIES, why_unsupported
from .graphs import GraphPair
from .interval import machine_change, measured_apart
from .pairing import LOADING, Pair, conflicts, pairing_key
from .rows import LIKELY, MOVED, Row, left_out
from .sides import Axis, Side, varied
from .thresholds import THRESHOLDS

_MOST_EXAMPLES = 5


def comparison_notes(
    a: Side, b: Side, pairs: Sequence[Pair], rows: Sequence[Row], margin: float, graphs: Sequence[GraphPair] = ()
) -> list[str]:
    # Where there are only profiles, their runs are what was simulated, or measured in another environment.
    measured = rows or [Row(a.runs, b.runs, "unknown") for a, b in graphs]
    notes = [
        *(["Some of these figures are simulated."] if any(row.simulated for row in measured) else []),
        *_failures(a, b, rows),
        *_ignored_policies(a, b, measured),
        *(_environments(a, b, measured) if (a.driver, a.backend) == (b.driver, b.backend) else ()),
        *_loading(a, b, measured),
        *(_placement(pairs) if a.backend == b.backend else ()),
        *_few_runs(rows),
        *_drift(rows, margin),
        *_runs_needed(rows, margin),
        *_left_out(a, b, left_out(pairs)),
    ]
    return list(dict.fromkeys(notes))


def _failures(a: Side, b: Side, rows: Sequence[Row]) -> Iterator[str]:
    sides = [(a.name, row.a) for row in rows] + [(b.name, row.b) for row in rows]
    last = [(name, sample.failures[-1]) for name, sample in sides if sample and sample.failures]
    faults = Counter((name, failure.kind, failure.signature) for name, failure in last)
    for (name, kind, signature), count in faults.most_common(_MOST_EXAMPLES):
        yield f"{name} failed in {counted(count, 'row')} ({kind}): {signature}"


def _ignored_policies(a: Side, b: Side, rows: Sequence[Row]) -> Iterator[str]:
    if a.policy != b.policy:
        for name, build in {(s.series.policy, s.build): None for row in rows for s in (row.a, row.b) if s}:
            if name in POLICIES and (reason := why_unsupported(POLICIES[name], build)):
                yield reason


def _environments(a: Side, b: Side, rows: Sequence[Row]) -> Iterator[str]:
    both = [(row.a, row.b) for row in rows if row.a and row.b]
    differing = Counter(each for x, y in both for each in conflicts(x.processes[-1].facts, y.processes[-1].facts))
    for (fact, old, new), count in differing.most_common(_MOST_EXAMPLES):
        values = f"{fact} is {old} for {a.name} and {new} for {b.name}"
        yield f"The environment differs too, in {counted(count, 'row')}: {values}."
    for side, samples in ((a, [x for x, _ in both]), (b, [y for _, y in both])):
        if count := sum(sample.set_aside > 0 for sample in samples):
            yield (
                f"In {counted(count, 'row')}, some runs of {side.name} were set aside because their environment "
                "differs from the other side's. The value shown is the median of the rest."
            )


def _loading(a: Side, b: Side, rows: Sequence[Row]) -> Iterator[str]:
    stated = Counter(
        (row.a.series.settings.get(LOADING), row.b.series.settings.get(LOADING)) for row in rows if row.a and row.b
    )
    for (first, second), count in stated.items():
        if first != second and LOADING not in {**(a.settings or {}), **(b.settings or {})}:
            side, value = (a, first) if first else (b, second)
            yield (
                f"In {counted(count, 'row')}, only {side.name} has {LOADING}={value}. They are compared all the same, "
                "since its default differs between builds and logs leave a default out."
            )


def _drift(rows: Sequence[Row], margin: float) -> Iterator[str]:
    changes = [(row, machine_change(row.a, row.b)) for row in rows if row.a and row.b]
    moved = [(row, change) for row, change in changes if change and abs(change - 1) > margin]
    if examples := [f"{row.series.test_name} {format_change(change)}" for row, change in moved]:
        yield f"The machine itself changed speed, as controls show: {listed(examples, 3)}. The intervals include that."
    unchecked = [row for row, change in changes if not change]
    affected = [row for row in unchecked if row.answer in MOVED or row.series.is_software]
    if any(
        row.a and row.b and len(row.a.values + row.b.values) > 2 and measured_apart(row.a, row.b) for row in affected
    ):
        yield (
            "The sides were not measured in turn, so a machine that got busier in between would look like a "
            "difference. --measure rules that out."
        )


def _placement(pairs: Sequence[Pair]) -> list[str]:
    moved = (
        f"Memory moved on {b.series.device_name}: {b.series.test_name} went from "
        f"{a.series.measure.format(a.value)} to {b.series.measure.format(b.value)}."
        for a, b in pairs
        if a and b and not b.series.measure.has_direction and a.value is not None and b.value is not None
        if not math.isclose(a.value, b.value, rel_tol=THRESHOLDS.moved_memory)
    )
    return list(dict.fromkeys(moved))[:_MOST_EXAMPLES]


def _few_runs(rows: Sequence[Row]) -> Iterator[str]:
    bases = Counter(row.basis for row in rows if row.answer not in LIKELY)
    if count := sum(row.answer in LIKELY for row in rows):
        yield (
            f"In {counted(count, 'row')}, the difference is large, but one run a side cannot confirm it: a whole "
            "process can be slow by chance. Measure 3 or more runs a side."
        )
    if count := bases["assumed"]:
        yield (
            f"Little is known of {counted(count, 'row')}, with only one run a side, or two. The spread inside a run "
            f"says little about the next, and a lone run can be {THRESHOLDS.worst_factor:g} times off, so the "
            "interval is that wide. Measure 3 or more runs a side."
        )
    if count := bases["history"]:
        yield (
            f"With only one run on a side, or two, the interval of {counted(count, 'row')} rests on how much the "
            "series varies between nearby builds. Measure 3 or more runs a side to be sure."
        )


def _runs_needed(rows: Sequence[Row], margin: float) -> Iterator[str]:
    needs, have = [], []
    for row in rows:
        if row.answer == "unknown" and row.basis == "runs" and row.b and row.ratio and row.deviation:
            needs.append(row.runs_to_settle(margin))
            have.append(len(row.b.values))
    if needs and median_high(needs) == math.inf:
        yield f"Runs vary too much to settle {counted(len(needs), 'row')}. Is something else using the machine?"
    elif needs and median_high(needs) > median_high(have):
        which = "the unknown row" if len(needs) == 1 else "most of the unknown rows"
        yield f"About {median_high(needs)} runs a side, measured in turn, would settle {which}."


def _left_out(a: Side, b: Side, pairs: Sequence[Pair]) -> Iterator[str]:
    near = _one_setting_apart(pairs, varied(a, b))
    for (name, first, second), twins in near.items():
        yield (
            f"Left out: {counted(len(twins), 'test')} in which only {name} differs, {first} for {a.name} and {second} "
            f"for {b.name} ({listed([_example(sample) for _, sample in twins], most=3)})."
        )
    explained = {sample for twins in near.values() for twin in twins for sample in twin}
    for index, side in enumerate((a, b)):
        if alone := [sample for pair in pairs if (sample := pair[index]) and sample not in explained]:
            examples = listed([_example(sample) for sample in alone], most=3)
            yield f"Left out: {counted(len(alone), 'test')} that only {side.name} has ({examples})."


def _one_setting_apart(
    pairs: Sequence[Pair], axes: Sequence[Axis]
) -> dict[tuple[str, str, str], list[tuple[Sample, Sample]]]:
    """Samples of A and of B that would pair but for one setting, by its name and its two values."""
    of_b, found = defaultdict(list), defaultdict(list)
    for b in (b for _, b in pairs if b):
        of_b[pairing_key(b.series, axes, b.series.settings)].append(b)
    for a in (a for a, _ in pairs if a):
        for b in of_b[pairing_key(a.series, axes, a.series.settings)]:
            first, second = (USUAL_SETTINGS | side.series.settings for side in (a, b))
            differing = [name for name in first | second if first.get(name) != second.get(name)]
            if len(differing) == 1:
                [name] = differing
                found[name, first.get(name, "not stated"), second.get(name, "not stated")].append((a, b))
                break
    return found


def _example(sample: Sample) -> str:
    series = sample.series
    test = series.test_name if series.policy == "default" else f"{series.test_name} under {series.policy}"
    return f"{test} at {series.measure.format(sample.value or 0)} on {series.device_name}"
