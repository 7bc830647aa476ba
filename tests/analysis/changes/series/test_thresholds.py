"""Each tuned rule earns its place: with it switched off, a score on simulated series or a worked case is worse."""

import sys
from collections import Counter
from functools import cache
from pathlib import Path

import pytest

from histories import noisy
from summaries import summaries_of
from vkwatch.analysis.changes.series import drift, scatter, speed, steps
from vkwatch.analysis.changes.series.thresholds import THRESHOLDS

sys.path.insert(0, str(Path(__file__).parents[4] / "benchmarks/detection"))
from generate import generate
from score import matches


@pytest.fixture
def switch(monkeypatch):
    def to(**values):
        for module in (drift, scatter, speed, steps):
            monkeypatch.setattr(module, "THRESHOLDS", THRESHOLDS._replace(**values))

    return to


@cache
def simulated():
    return list(generate(101, 1000))


def mistakes():
    counts = Counter()
    for series, summary in zip(simulated(), summaries_of(*(s["values"] for s in simulated())), strict=True):
        truth = series["annotations"]["truth"]
        listed = [f for f in summary.findings if f.score() >= 1 and not f.lone and f.kind != "drift"]
        found = {mark.build for finding in listed for mark in (finding.end, finding.recovered) if mark}
        counts["missed"] += len(truth) - matches(truth, found, 5)
        counts["listed"] += len(found) - matches(truth, found, 5)
        counts["confirmed"] += sum(f.repeated and not matches(truth, [f.end.build], 5) for f in listed)
        counts["rerun"] += summary.wants_rerun and not truth
    return counts


usual_mistakes = cache(mistakes)


@pytest.mark.parametrize(
    ("rule", "off", "worse"),
    [
        ("spike", 1e9, "listed"),
        ("rare", 0.999, "listed"),
        ("bar_growth", 0, "listed"),
        ("low_bar", 4.5, "missed"),
        ("confirming_bar", 0, "confirmed"),
        ("surprise", 0, "rerun"),
        ("quiet", 1, "rerun"),
    ],
)
def test_a_score_is_worse_without_it(switch, rule, off, worse):
    usual = usual_mistakes()
    switch(**{rule: off})
    assert mistakes()[worse] > usual[worse]


@pytest.mark.parametrize(
    ("rule", "off", "history"),
    [
        ("habit", 1, [*noisy([100, 100, 100, 80] * 15), 82]),
        ("refuting", -9, [*noisy([100] * 60), [90, 100]]),
        ("most_runs", 1000, [*noisy([100, 95, 100, 100] * 15), [95] * 16 + [98.5] * 15]),
        ("fewest_builds", 0, [100, 100.2, 96]),
    ],
)
def test_a_rerun_is_wasted_without_it(switch, rule, off, history):
    assert not summaries_of(history)[0].wants_rerun
    switch(**{rule: off})
    assert summaries_of(history)[0].wants_rerun


def ramp(count, total, sigma):
    return noisy([50 * (1 - total * index / count) for index in range(count)], sigma)


@pytest.mark.parametrize(
    ("rule", "off", "history", "expected"),
    [
        ("jump", 1e9, noisy([50] * 30 + [35] * 2 + [50] * 30), [("regression", True)]),
        ("sharpness", -1e9, ramp(10, 0.2, 0.003), [("drift", True)]),
        ("sure_drift", 0, ramp(200, 0.07, 0.01), [("drift", False)]),
        ("wide_gap", 1e9, [50, 50, 20, 20, 30, 30], [("improvement", True), ("regression", True)]),
        ("plain", 1e9, [50, 50.3, 35, 35.1], [("regression", True)]),
        ("huge", 1e9, noisy([50] * 30 + [10] + [50] * 30), [("regression", False)]),
        ("ruled_out", 1, [*noisy([100, 100, 100, 90, 100] * 12), [90] * 6], [("regression", False)]),
        ("lasting_runs", 1000, [*noisy([100, 95, 100, 100] * 15), [95] * 16], [("regression", True)]),
        ("repeats_bar", 9, [[0.98 * v, v, 1.02 * v] for v in (719, 745, 722, 785)], [("improvement", False)]),
    ],
)
def test_a_case_goes_wrong_without_it(switch, rule, off, history, expected):
    def listed():
        [summary] = summaries_of(history)
        return sorted((f.kind, f.repeated) for f in summary.findings if f.score() >= 1 and not f.lone)

    assert listed() == expected
    switch(**{rule: off})
    assert listed() != expected
