import math
import random

import pytest
from scipy.stats import t, ttest_ind

from comparisons import WOBBLE, judged
from vkwatch.analysis.compare.interval import History, _quantile, read_history, student_interval
from vkwatch.analysis.stats.noise import Noise


def test_the_interval_is_students():
    a, b = [10, 11, 10.5, 9.8], [12, 12.4, 11.5, 13]
    expected = ttest_ind(list(map(math.log, b)), list(map(math.log, a))).confidence_interval(0.975)
    row = judged(a, b)
    assert (math.log(row.low), math.log(row.high)) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("count", [3, 8, 60])
def test_the_interval_covers_the_true_ratio(count):
    chance = random.Random(count)
    sides = [[[level * chance.lognormvariate(0, 0.05) for _ in range(count)] for level in (10, 8)] for _ in range(300)]
    assert sum(not row.low <= 0.8 <= row.high for row in (judged(a, b) for a, b in sides)) <= 15


def test_medians_that_jump_between_a_fast_and_a_slow_group_prove_nothing():
    row = judged([50] * 18 + [25] * 12, [50] * 12 + [25] * 18)
    assert (row.ratio, row.answer) == (0.5, "unknown")


def test_a_difference_of_means_is_not_one_of_medians():
    row = judged([50] * 40, [49] * 25 + [80] * 15)
    assert row.ratio == 0.98 and row.answer == "unknown"


def test_the_interval_covers_the_ratio_of_the_medians_where_runs_are_skewed():
    chance = random.Random(0)

    def run(slow_tail):
        offset = chance.gauss(0, 1)
        return 50 * math.exp(offset * (slow_tail if offset < 0 else 0.02))

    rows = [judged([run(0.02) for _ in range(40)], [run(0.3) for _ in range(40)]) for _ in range(100)]
    assert sum(not row.low <= 1 <= row.high for row in rows) <= 5


def test_a_small_noisy_side_is_not_hidden_by_a_large_quiet_one():
    assert judged([100 * w for w in WOBBLE] * 8, [85, 95]).answer == "unknown"


def test_rounded_figures_that_tie_are_not_exact():
    assert judged([50] * 5, [50] * 5).high > 1.001


@pytest.mark.parametrize("count", [2, 3])
def test_a_few_runs_that_agree_by_luck_vary_as_their_samples_do(count):
    a, b = ([level * w for w in WOBBLE[:count]] for level in (100, 70))
    assert (judged(a, b).answer, judged(a, b, inner=0.3).answer) == ("slower", "unknown")


def test_lone_runs_must_differ_threefold_and_more_if_their_samples_scatter():
    found = [judged([100], [b], inner=inner).answer for b, inner in ((35, 0), (30, 0), (30, 0.1))]
    assert found == ["likely slower", "slower", "likely slower"]


def test_a_second_run_never_says_less_than_one():
    assert student_interval([100], [20, 21], 0.001).radius < math.log(5)


def test_history_narrows_two_runs_a_side_and_never_below_their_own_spread():
    a, b, history = [100, 102], [80, 81], History(Noise(0.01, 6), [])
    alone, helped = student_interval(a, b, 0.001), student_interval(a, b, 0.001, history)
    assert helped.basis == "history" and helped.radius < 0.08 < 0.3 < alone.radius
    assert helped.deviation == pytest.approx(alone.deviation)


def test_among_many_lone_runs_one_may_be_a_spike():
    history, among_200 = History(Noise(0.01, 5), [100] * 30 + [50]), 0.025 / 200
    assert student_interval([100], [80], 0.025, history).radius < 0.06
    assert student_interval([100], [50], among_200, history).radius > math.log(2)
    assert student_interval([100, 100], [50, 50], among_200, history).radius < 0.12


def test_a_lone_run_is_no_spike_if_its_neighbours_agree():
    history = History(Noise(0.01, 5), [100] * 28 + [80] * 3)
    assert student_interval([100], [80], 0.025 / 200, history).radius < math.log(100 / 80)


def test_a_history_gives_a_cautious_noise_that_one_step_does_not_raise():
    assert read_history([50] * 13) is None
    noise = read_history([50] * 30 + [25]).noise
    assert noise.sigma == 0.01 and noise.dof < 6


@pytest.mark.parametrize("dof", [1, 2, 3, 4.7, 38, 198])
@pytest.mark.parametrize("alpha", [0.5, 0.025, 1e-4, 1e-7])
def test_the_quantile_is_scipys(dof, alpha):
    assert _quantile(dof, alpha) == pytest.approx(t.isf(alpha / 2, dof), rel=0.001 if dof > 1 else 0.01)
