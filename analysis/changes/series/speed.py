"""The findings in series' figures: regressions and their recoveries, improvements and drift."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ...stats.noise import USUAL
from .drift import drift_findings
from .findings import Finding, Summary
from .histories import Histories
from .scatter import Scatter
from .steps import Search, Steps
from .thresholds import THRESHOLDS


class _Step(NamedTuple):
    finding: Finding
    level: float  # before it
    stands: bool  # by itself


def summarise_speed(histories: Histories) -> dict[int, Summary]:
    scatter = Scatter(histories)
    search = Search(histories, scatter)
    steps = search.steps()
    cuts = steps["at"][steps["score"] >= 1]
    dips = search.dips(cuts)

    by_series = defaultdict(list)
    for finding, (level, score) in zip(_findings(search, steps), steps[["level", "score"]].tolist(), strict=True):
        by_series[finding.series].append(_Step(finding, level, score >= 1))
    findings = defaultdict(list, {key: list(_with_recoveries(own)) for key, own in by_series.items()})
    for dip, back in zip(_findings(search, dips), histories.marks(dips["end"]), strict=True):
        findings[dip.series].append(replace(dip, recovered=back))
    for drift in drift_findings(histories, scatter, cuts):
        findings[drift.series].append(drift)

    newest = histories.ends - 1
    wants_rerun = search.surprises(cuts)
    confirmed = steps[steps["is_significant"] & steps["solid_after"] & (steps["size"] < 0) & (steps["score"] >= 1)]
    wants_rerun &= ~np.isin(newest, [confirmed["at"], confirmed["at"] + 1])
    last_gaps = (scatter.gaps[newest] / scatter.gap_errors[newest]).tolist()
    firsts, lasts = histories.marks(histories.starts), histories.marks(newest)
    return {
        key: Summary(
            findings=tuple(findings[key]),
            noise=scatter.noises[series],
            last_gap=last_gaps[series] if histories.lengths[series] > 1 else None,
            first=firsts[series],
            last=lasts[series],
            builds=int(histories.lengths[series]),
            wants_rerun=bool(wants_rerun[series]),
            logarithmic=bool(histories.is_logarithmic[series]),
        )
        for series, key in enumerate(histories.keys)
    }


def _findings(search: Search, steps: Steps) -> Iterator[Finding]:
    histories, scatter, edges = search.histories, search.scatter, search.histories.edges
    earliest, latest = search.reaches(steps)
    for row, first, last in zip(steps.tolist(), earliest.tolist(), latest.tolist(), strict=True):
        start, at, end, level, size, error, bar, ceiling, _, is_significant, solid_before, solid_after = row
        series = histories.series[at]
        # The builds that it names are the nearest that are plainly on their own side, so that their values show it.
        middle, good, bad = level + size / 2, at - 1, at
        while good > start and (scatter.is_spike[good] or (histories.scaled[good] - middle) * size > 0):
            good -= 1
        while bad < end - 1 and (histories.scaled[bad] - middle) * size < 0:
            bad += 1

        control = histories.control(start, at, end)
        is_dip = scatter.is_spike[at]
        was_seen_again = end - at > 1 or histories.was_rerun[at] or (end < histories.ends[series] and not is_dip)
        # A series' first run can be an outlier like any other, and outliers are mostly slow.
        is_cold_start = edges[at] - edges[histories.starts[series]] == 1 and 0 < size < THRESHOLDS.huge
        has_baseline = (solid_before and not is_cold_start) or (control is not None and not control.moved)
        is_like_outlier = (
            not was_seen_again if is_dip else is_cold_start and histories.lengths[series] > THRESHOLDS.cold_start
        )
        yield Finding(
            kind="regression" if size < 0 else "improvement",
            series=histories.keys[series],
            start=histories.mark(good),
            end=histories.mark(bad),
            reach=None if first == last else (histories.mark(first - 1).build, histories.mark(last).build),
            first_seen=histories.first_seen(bad, end),
            before=float(histories.values[good]),
            after=float(histories.values[bad]),
            size=size,
            runs_after=int(edges[end] - edges[at]),
            builds_after=end - at,
            error=error,
            noise=scatter.noises[series],
            bar=bar,
            ceiling=ceiling,
            lone=bool(is_like_outlier and abs(size) < THRESHOLDS.huge),
            repeated=bool(was_seen_again and is_significant and solid_after and has_baseline),
            control=control,
        )


def _with_recoveries(steps: list[_Step]) -> Iterator[Finding]:
    """A rise that brings a series back is the end of a regression. Only what it adds to that is an improvement."""
    drops: list[_Step] = []
    for step in steps:
        rise = step.finding
        if rise.size < 0:
            drops.append(step)
            continue
        ended = [drop for drop in drops if _is_undone(drop, step)]
        drops = [drop for drop in drops if drop not in ended]
        yield from (replace(drop.finding, recovered=rise.end) for drop in ended)
        if old_levels := [drop.level for drop in ended if drop.stands]:
            gain = step.level + rise.size - max(old_levels)
            if gain >= THRESHOLDS.smallest_step:
                yield replace(rise, size=gain, bar=max(rise.bar, THRESHOLDS.bar * THRESHOLDS.confirming_bar))
        elif step.stands or not ended:
            yield rise
    yield from (drop.finding for drop in drops)


def _is_undone(drop: _Step, rise: _Step) -> bool:
    """Whether the rise comes back to within the noise or a tenth of the drop, and at least half way."""
    shortfall, loss = drop.level - (rise.level + rise.finding.size), -drop.finding.size
    noise = THRESHOLDS.recovery_errors * rise.finding.noise.beside(USUAL).sigma * rise.finding.error
    tolerance = min(max(noise, THRESHOLDS.recovery_share * loss), loss / 2)
    return shortfall < tolerance and (rise.stands or not drop.stands)
