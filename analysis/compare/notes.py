"""What a reader must know before trusting a comparison's rows."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import median_high

from ...data.model.samples import Sample
from ...data.text import counted, format_value
from ..memory.policies import POLICIES, why_unsupported
from ..stats.interval import LONE_RUN_FACTOR, runs_needed
from .rows import Pair, Row, conflicts, left_out, level, measured_apart
from .sides import Side

_MOST_EXAMPLES = 5


def comparison_notes(a: Side, b: Side, pairs: Sequence[Pair], rows: Sequence[Row], margin: float) -> list[str]:
    notes = [
        *(["Some of these figures are simulated."] if any(row.simulated for row in rows) else []),
        *_failures(a, b, rows),
        *_ignored_policies(a, b, rows),
        *(_environments(a, b, rows) if a.driver == b.driver else ()),
        *_placement(pairs),
        *_thin_evidence(rows, margin),
        *_left_out(a, b, left_out(pairs)),
    ]
    return list(dict.fromkeys(notes))


def _failures(a: Side, b: Side, rows: Sequence[Row]) -> Iterator[str]:
    faults = Counter(
        (side.name, failure.kind, failure.signature)
        for row in rows
        for side, sample in ((a, row.a), (b, row.b))
        if sample
        for failure in sample.failures[-1:]
    )
    for (name, kind, signature), count in faults.most_common(_MOST_EXAMPLES):
        yield f"{name} failed in {counted(count, 'row')} ({kind}): {signature}"


def _ignored_policies(a: Side, b: Side, rows: Sequence[Row]) -> Iterator[str]:
    if a.policy != b.policy:
        for name, build in {(s.series.policy, s.build): None for row in rows for s in (row.a, row.b) if s}:
            if name in POLICIES and (reason := why_unsupported(POLICIES[name], build)):
                yield reason


def _environments(a: Side, b: Side, rows: Sequence[Row]) -> Iterator[str]:
    newest = Counter((row.a.processes[-1].facts, row.b.processes[-1].facts) for row in rows if row.a and row.b)
    differing: Counter[tuple[str, str, str]] = Counter()
    for facts, count in newest.items():
        differing.update(dict.fromkeys(conflicts(*facts), count))
    for (fact, old, new), count in differing.most_common(_MOST_EXAMPLES):
        yield (
            f"The environment differs too, in {counted(count, 'row')}: "
            f"{fact} is {old} for {a.name} and {new} for {b.name}."
        )


def _placement(pairs: Sequence[Pair]) -> Iterator[str]:
    moved = (
        f"Memory moved on {b.series.device}: {b.series.test} went from "
        f"{format_value(old, a.series.unit)} to {format_value(new, b.series.unit)}."
        for a, b in pairs
        if a and b and b.series.better == "neither"
        if (old := level(a)) is not None and (new := level(b)) is not None and not math.isclose(old, new, rel_tol=0.1)
    )
    yield from list(dict.fromkeys(moved))[:_MOST_EXAMPLES]


def _thin_evidence(rows: Sequence[Row], margin: float) -> Iterator[str]:
    bases = Counter(row.basis for row in rows)
    if count := bases["assumed"]:
        yield (
            f"Little is known of {counted(count, 'row')}, with only one run a side, or two. The spread inside a run "
            f"says little about the next, and a lone run can be {LONE_RUN_FACTOR:g} times off, so the interval is "
            "that wide. Measure 3 or more runs a side."
        )
    if count := bases["history"]:
        yield (
            f"With only one run on a side, or two, the interval of {counted(count, 'row')} rests on how much the "
            "series varies between nearby builds. Measure 3 or more runs a side to be sure."
        )
    if any(row.answer in ("faster", "slower") and row.a and row.b and measured_apart(row.a, row.b) for row in rows):
        yield (
            "One side was measured before the other, so a machine that got busier in between would look the same. "
            "--measure rules that out."
        )
    needs = [
        # Enough to exclude either no change or the margin, whichever is further from the ratio seen.
        runs_needed(row.deviation, max(change, math.log1p(margin) - change), row.alpha)
        for row in rows
        if row.answer == "unknown" and row.basis == "runs" and row.ratio and row.deviation
        for change in [abs(math.log(row.ratio))]
    ]
    if needs:
        typical = median_high(need or math.inf for need in needs)
        have = median_high(len(row.b.values) for row in rows if row.b and row.basis == "runs")
        if typical == math.inf:
            yield f"Runs vary too much to settle {counted(len(needs), 'row')}. Is something else using the machine?"
        elif typical > have:
            which = "the unknown row" if len(needs) == 1 else "most of the unknown rows"
            yield f"About {typical} runs a side, measured in turn, would settle {which}."


def _left_out(a: Side, b: Side, pairs: Sequence[Pair]) -> Iterator[str]:
    for index, side in enumerate((a, b)):
        if alone := [sample for pair in pairs if (sample := pair[index])]:
            examples = map(_example, alone[:2])
            more = ", ..." if len(alone) > 2 else ""
            yield f"Left out: {counted(len(alone), 'test')} that only {side.name} has ({', '.join(examples)}{more})."


def _example(sample: Sample) -> str:
    series = sample.series
    test = series.test if series.policy == "default" else f"{series.test} under {series.policy}"
    return f"{test} at {format_value(level(sample) or 0, series.unit)} on {series.device or series.machine}"
