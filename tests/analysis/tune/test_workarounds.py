import random

import pytest

from vkwatch.analysis.tune.workarounds import Regression, judge_stored, try_move

DROP = Regression([100, 101, 99], [80, 80.5, 79.5])


def tried(good, bad, regression=DROP, noise=0.01):
    chance, runs = random.Random(0), {"good": [], "bad": []}

    def readings(side, count):
        while len(runs[side]) < count:
            runs[side].append({"good": good, "bad": bad}[side] * chance.lognormvariate(0, noise))
        return runs[side]

    outcome = try_move(regression, readings)
    return outcome.works, outcome.explains, sum(map(len, runs.values()))


def test_a_move_that_does_nothing_costs_one_run():
    assert tried(100, 80) == (False, False, 1)


@pytest.mark.parametrize(
    ("good", "bad", "works", "explains"),
    [
        (100, 100, True, True),  # it turns the slow path off
        (140, 105, True, False),  # it helps both builds, and the step is still there
        (500, 400, True, False),  # it helps both so much that the same step takes little time
        (60, 60, False, True),  # it is slower, but has no step
        (8, 7.84, False, False),  # the same time is lost, in a graph that is twelve times as long
    ],
)
def test_a_workaround_is_told_from_a_hint_at_the_cause(good, bad, works, explains):
    assert tried(good, bad)[:2] == (works, explains)
    stored = judge_stored(DROP, [good, good * 1.002], [bad, bad * 1.002])
    assert (stored.works, stored.explains) == (works, explains)


def test_a_flaky_failure_is_not_cleared_by_one_run_that_passes():
    flaky = Regression([1, 1, 1, 1], [1, 0, 1, 1], is_failure=True)
    assert tried(1, 1, flaky, noise=0) == (True, True, 16)


def test_a_few_runs_that_all_failed_do_not_make_one_pass_a_cure():
    always = Regression([1, 1, 1], [0, 0, 0], is_failure=True)
    assert not try_move(always, lambda side, count: [1, 1, 0, 1, 1, 1][:count]).works


def test_stored_runs_that_are_lone_or_disagree_prove_nothing():
    assert not judge_stored(DROP, [100], [100]).works
    assert not judge_stored(DROP, [100, 100], [85, 110]).works
