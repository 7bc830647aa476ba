"""How many suspicions a fleet can list before most of them are chance."""

from collections.abc import Mapping

import numpy as np

from .series.findings import Finding, Summary
from .series.thresholds import THRESHOLDS


def without_chance_findings(scores: Mapping[Finding, float], summaries: Mapping[int, Summary]) -> dict[Finding, float]:
    """The same scores, except that unconfirmed steps of long histories that chance explains fall just short of 1.

    Among thousands of quiet series, some noise always looks like a step. So the bar is the lowest at which chance
    gives a small share of the places that pass it, much as in the false discovery rate of Benjamini and Hochberg,
    Journal of the Royal Statistical Society B 57 (1995). What is held back can still be borne out by its siblings.
    """
    long = {key for key, summary in summaries.items() if summary.builds > THRESHOLDS.short_history}
    steps = [f for f, score in scores.items() if score >= 1 and f.error and f.baseline is None and f.series in long]
    steps.sort(key=lambda step: -step.deviate())
    # One commit that moves a hundred series says nothing for a step at another build.
    _, firsts = np.unique([step.end.build for step in steps], return_index=True)
    places = np.searchsorted(np.sort(firsts), np.arange(len(steps)), "right")
    deviates = np.array([step.deviate() for step in steps])
    by_chance = len(long) * THRESHOLDS.chance_steps * np.exp(-THRESHOLDS.chance_decay * deviates)
    passing = np.flatnonzero(by_chance <= THRESHOLDS.false_steps + THRESHOLDS.false_share * places)
    rest = steps[passing.max(initial=-1) + 1 :]
    return {**scores, **{step: 0.99 for step in rest if not step.repeated and abs(step.size) < THRESHOLDS.huge}}
