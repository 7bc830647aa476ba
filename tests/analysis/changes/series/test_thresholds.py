"""Each tuned rule earns its place: with it switched off, a score on simulated series or a worked case is worse."""

import math
import sys
from collections import Counter
from functools import cache
from pathlib import Path
from random import Random

import pytest

from histories import noisy
from summaries import summaries_of
from vkwatch.analysis.changes.series import drift, reruns, scatter, speed, steps
from vkwatch.analysis.changes.series.thresholds import THRESHOLDS
from vkwatch.analysis.stats.noise import Noise

sys.path.insert(0, str(Path(__file__).parents[4] / "benchmarks/detection"))
from generate import generate, noise
from score import matches


@pytest.fixture
def switch(monkeypatch):
    def to(**values):
        for module in (drift, reruns, scatter, speed, steps):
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
        counts["unconfirmed"] += sum(not f.repeated and matches(truth, [f.end.build], 5) for f in listed)
        counts["drift"] += sum(finding.kind == "drift" for finding in summary.findings)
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
        ("wander", 0, "confirmed"),
        ("precedent", 1, "listed"),
        ("cold_start", 999, "listed"),
        ("drift_doubt", 0, "drift"),
        ("recovery_errors", 0, "unconfirmed"),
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
        ("refuting_share", 0.9, [*noisy([100] * 60), [90, 90, 100]]),
        ("second_speed", 9, [*noisy([100, 100, 100, 90] * 15), 91]),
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
        ("jump", 1e9, noisy([50] * 30 + [35] * 2 + [50] * 30), [("regression", False)]),
        ("sharpness", -1e9, ramp(10, 0.2, 0.003), [("drift", True)]),
        ("sure_drift", 0, ramp(200, 0.07, 0.01), [("drift", False)]),
        ("wide_gap", 1e9, [50, 50, 20, 20, 30, 30], [("improvement", True), ("regression", True)]),
        ("spike_return", 99, [50, 50.2, 49.9, 30, 42, 42.1, 42], [("improvement", True), ("regression", False)]),
        ("correlation_bar", 0, [math.exp(x) for x in noise(Random(2720), "ar1", 60, 0.02)], [("regression", False)]),
        ("plain", 1e9, [50, 50.3, 35, 35.1], [("regression", True)]),
        ("huge", 1e9, noisy([50] * 30 + [10] + [50] * 30), [("regression", False)]),
        ("ruled_out", 1, [*noisy([100, 100, 100, 90, 100] * 12), [90] * 6], [("regression", False)]),
        ("lasting_runs", 1000, [*noisy([100, 95, 100, 100] * 15), [95] * 16], [("regression", True)]),
        ("disturbed", 1e9, [*noisy([100, 93] * 30), [95.5] * 25], [("regression", True)]),
        ("lasting_sigmas", 0, [*noisy([100] * 60, 0.02), [95.5] * 12], []),
        ("outlier", 1e9, [*noisy([100] * 30 + [88] + [100] * 29), [70, 70]], [("regression", False)]),
        ("fewest_runs", 2, noisy([50] * 30 + [35] * 2 + [50] * 30), [("regression", False)]),
        ("settling", 0, noisy([53] * 3 + [50] * 40, 0.003), []),
        ("huge_precedent", 0.6, noisy(([50] * 11 + [22]) * 3 + [50] * 5 + [16] * 2), [("regression", True)]),
        ("rare_dips", 999, noisy(([50] * 11 + [10]) * 6 + [50]), []),
        ("rare_jumps", 999, noisy(([50] * 11 + [10] * 2) * 6 + [50] * 5), []),
        ("few_gaps", 99, [66, 51, 50, 44, 51, 44, 49, 42, 55], []),
        ("recovery_share", 0, noisy([50] * 20 + [20] * 10 + [47.5] * 10), [("regression", True)]),
        ("sure_drift_builds", 0, ramp(7, 0.2, 0.001), [("drift", False)]),
        ("drift_builds", 99, ramp(10, 0.2, 0.003), [("drift", True)]),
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


BLURRED = noisy([100] * 40 + [96] * 40, 0.015)


@pytest.mark.parametrize(("rule", "off"), [("reach", 2), ("reach_likelihood", 0), ("build_weight", (0.01, 0.01))])
def test_the_reach_of_a_blurred_step_depends_on_it(switch, rule, off):
    def reach():
        [step] = [finding for finding in summaries_of(BLURRED)[0].findings if finding.score() >= 1]
        return step.reach

    first, last = usual = reach()
    assert 30 < first < 40 <= last < 50
    switch(**{rule: off})
    assert reach() != usual


def test_the_scatter_inside_a_process_can_only_raise_the_noise(switch):
    quiet = Noise(0.01, 20)
    assert scatter.at_least_inside(quiet, 0.001) == quiet
    assert scatter.at_least_inside(quiet, 0.2).sigma == pytest.approx(0.1)
    switch(inside_share=0)
    assert scatter.at_least_inside(quiet, 0.2) == quiet
