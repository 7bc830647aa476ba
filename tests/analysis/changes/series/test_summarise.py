"""What holds for any batch of series, and which results are worth a rerun."""

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from histories import noisy
from summaries import summaries_of, summaries_of_points
from vkwatch.analysis.changes.series.findings import Summary
from vkwatch.data.model.points import POINT
from vkwatch.data.model.value import build_value

FIGURES = st.floats(-1e9, 1e9, width=32) | st.just(np.nan)
RUNS = st.tuples(st.integers(0, 1), st.integers(0, 25), FIGURES, st.integers(0, 2), st.booleans())


@given(st.lists(RUNS, max_size=80))
def test_any_runs_can_be_summarised(runs):
    points = np.zeros(len(runs), POINT)
    for index, run in enumerate(runs):
        points[["series", "build", "value", "environment", "control"]][index] = run
    points["position"], points["run"], points["time"] = points["build"], range(len(runs)), range(len(runs))
    for summary in summaries_of_points(points, 2):
        assert msgspec.json.decode(msgspec.json.encode(summary), type=Summary) == summary
        assert all(0 <= f.score() <= 9 and (f.start or f.end).build <= f.end.build for f in summary.findings)


def stepping(seed):
    random = np.random.default_rng(seed)
    levels = np.repeat(random.choice([30, 45, 50], 4), random.integers(1, 12, 4))
    return [noisy([level] * random.integers(1, 4), seed=seed + build) for build, level in enumerate(levels.tolist())]


def test_a_series_is_judged_the_same_in_any_batch():
    def outline(summary):
        return summary.wants_rerun, [(f.end.build, f.repeated, round(f.score(), 6)) for f in summary.findings]

    histories = [stepping(seed) for seed in range(60)]
    assert list(map(outline, summaries_of(*histories))) == [outline(*summaries_of(own)) for own in histories]


def test_before_and_after_are_the_values_of_the_named_builds():
    histories = [stepping(seed) for seed in range(60)]
    findings = [finding for summary in summaries_of(*histories) for finding in summary.findings]
    assert len(findings) > 60
    for finding in findings:
        assert finding.before == build_value(histories[finding.series][finding.start.build])
        assert finding.after == build_value(histories[finding.series][finding.end.build])


QUIET = noisy([100] * 60)
TWO_SPEEDS = noisy([100, 100, 95, 100, 100, 100, 95, 100, 95, 100] * 6)


@pytest.mark.parametrize(
    ("history", "runs", "wants_rerun", "confirmed"),
    [
        (QUIET, [98.5], False, False),
        (QUIET, [96.5], True, False),
        (QUIET, [95, 100], False, False),
        (QUIET, [95, 95.5], True, False),
        (QUIET, [95, 95.5, 94.5, 95, 95.2, 94.8, 95, 95.1], False, True),
        (QUIET, [95, 95.5, 94.5, 100.5], True, False),
        (QUIET, [70, 70.5], False, True),
        (TWO_SPEEDS, [95], True, False),
        (TWO_SPEEDS, [95] * 6, True, False),
        (TWO_SPEEDS, [95] * 16, False, True),
        (noisy([100, 100, 80, 100] * 15), [80], False, False),
        (noisy([100] * 60, 0.04), [94], False, False),
        ([100, 100.2], [96], False, False),
    ],
)
def test_a_slow_result_is_rerun_until_it_is_settled(history, runs, wants_rerun, confirmed):
    [summary] = summaries_of([*history, runs])
    assert summary.wants_rerun == wants_rerun
    assert any(finding.repeated and finding.score() >= 1 for finding in summary.findings) == confirmed
