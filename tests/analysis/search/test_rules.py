"""Each tuned rule of the search earns its place: on a simulated history, the search does worse with it switched off."""

import math
from itertools import chain, cycle, repeat
from random import Random

import pytest

from vkwatch.analysis.search.bisection import Search, find_first_bad
from vkwatch.analysis.search.thresholds import THRESHOLDS

COMMITS, BUILD_COST = 256, 10


def simulate(seed, drops=(), noise=0.01, offsets=0.0, outliers=0.0, speed=None, broken=(), failing=0.0, blamed=None):
    """Whether the search finds these drops and no others, and its cost in runs. `blamed` is how many it should name."""
    random = Random(seed)
    places = sorted(random.sample([c for c in range(1, COMMITS) if not {c, c - 1} & {*broken}], len(drops)))
    own = [math.exp(random.gauss(0, offsets)) for _ in range(COMMITS)]
    asked = []

    def measure(commit):
        asked.append(commit)
        if commit in broken:
            return None
        if failing:
            return float(commit < places[0] or random.random() > failing)
        level = own[commit] * math.prod(1 - drop for place, drop in zip(places, drops, strict=True) if commit >= place)
        lost = random.uniform(0.1, 0.6) if random.random() < outliers else 0
        return level * (speed(commit, len(asked)) if speed else 1) * math.exp(random.gauss(0, noise)) * (1 - lost)

    steps = Search(measure, failures=bool(failing)).run(0, COMMITS - 1).steps
    if blamed == 0:
        right = all(step.first_bad is None for step in steps)
    else:
        expected = places[:blamed]
        right = len(steps) == len(expected) and all(
            place in step.candidates and len(step.candidates) <= 8 and step.first_bad in (None, place)
            for place, step in zip(expected, steps, strict=True)
        )
    return right, BUILD_COST * len(set(asked)) + len(asked)


NOISY = {"noise": 0.03, "outliers": 0.05}
HISTORIES = {
    "no drop": NOISY,
    "small drop": NOISY | {"drops": [0.05]},
    "uneven builds": NOISY | {"drops": [0.05], "offsets": 0.015},
    "quiet, uneven builds": {"drops": [0.2], "noise": 0.002, "offsets": 0.02},
    "rise": {"drops": [-0.2], "blamed": 0},
    "slope": {"speed": lambda commit, run: 1 - commit / 1000, "blamed": 0},
    "30% and 5%": {"drops": [0.3, 0.05]},
    "drop among broken": {"speed": lambda commit, run: 1 - 0.2 * (commit > 120), "broken": range(70, 180), "blamed": 0},
    "two drops": {"drops": [0.2, 0.2]},
    "3x and a little": {"drops": [0.66, 0.04], "noise": 0.002, "blamed": 1},
    "20% and a little": {"drops": [0.2, 0.02], "noise": 0.002, "blamed": 1},
    "throttling": {"drops": [0.2], "speed": lambda commit, run: 0.8 if run > 9 else 1},
    "disturbed throttling": {"drops": [0.2], "speed": lambda commit, run: 0.8 if run > 9 else 1, "outliers": 0.08},
    "slow warming": {"drops": [0.05], "speed": lambda commit, run: 0.998**run, "noise": 0.02},
    "broken stretch": {"drops": [0.2], "broken": range(70, 180)},
    "two speeds": {"drops": [0.1], "speed": lambda commit, run: 0.8 if Random(run).random() < 0.4 else 1},
    "rare failure": {"drops": [1], "failing": 0.05},
}


@pytest.mark.parametrize(
    ("threshold", "off", "history", "seed"),
    [
        ("different", 0.5, "no drop", 24),
        ("better_sigmas", math.inf, "rise", 0),
        ("runs_of_ends_alone", math.inf, "uneven builds", 41),
        ("commits_beside_ends", math.inf, "no drop", 0),
        ("least_gain_for_failures", THRESHOLDS.least_gain, "rare failure", 1),
        ("times_more_for_failures", 1, "rare failure", 0),
        ("spare_builds", 50, "slope", 0),
        ("broken_distance", 1, "broken stretch", 1),
        ("broken_discount", 1, "drop among broken", 0),
        ("trend_z", 1e9, "slow warming", 2),
        ("reference_every", math.inf, "throttling", 0),
        ("paired_outlier_shares", THRESHOLDS.outlier_shares, "disturbed throttling", 0),
        ("clear_share", 0, "quiet, uneven builds", 2),
        ("clear_sigmas", math.inf, "two drops", 0),
        ("further_chance", 1, "30% and 5%", 0),
        ("further_share", 0, "3x and a little", 0),
        ("further_size", 0, "20% and a little", 0),
        ("offset_margin", 0, "quiet, uneven builds", 6),
        ("one_speed_odds", math.inf, "two speeds", 0),
        ("drift_runs", 3, "two speeds", 15),
        ("shortlist_chance", 1, "uneven builds", 3),
    ],
)
def test_the_search_is_wrong_or_dearer_without(monkeypatch, threshold, off, history, seed):
    right, cost = simulate(seed, **HISTORIES[history])
    monkeypatch.setitem(vars(THRESHOLDS), threshold, off)
    right_without, cost_without = simulate(seed, **HISTORIES[history])
    assert right
    assert not right_without or cost_without > 1.1 * cost


def test_equal_neighbours_are_seldom_blamed_and_soon_left(monkeypatch):
    def blames_and_runs():
        random, asked = Random(1), []

        def measure(commit):
            asked.append(commit)
            return math.exp(random.gauss(0, 0.03))

        return sum(find_first_bad(2, measure).first_bad is not None for _ in range(60)), len(asked) / 60

    blames, runs = blames_and_runs()
    monkeypatch.setitem(vars(THRESHOLDS), "odds_of_a_commit", math.inf)
    blames_without, runs_without = blames_and_runs()
    assert blames == 0 < blames_without
    assert runs < runs_without / 2


def test_a_streak_at_the_slower_of_two_speeds_is_run_again_if_the_good_side_showed_that_speed(monkeypatch):
    def blamed():
        random = Random(1)
        speeds = [chain([100, 80], repeat(100, 5), cycle([80, 100])), chain(repeat(80, 7), cycle([100, 100, 80]))]
        return find_first_bad(2, lambda commit: next(speeds[commit]) * random.gauss(1, 0.003)).first_bad

    assert blamed() is None
    monkeypatch.setitem(vars(THRESHOLDS), "rounds_in_doubt", 0)
    assert blamed() == 1


def test_a_build_with_an_odd_speed_splits_the_range_but_is_not_blamed(monkeypatch):
    assert simulate(0, **HISTORIES["quiet, uneven builds"])[0]
    monkeypatch.setattr(Search, "_without_small_steps", lambda self, steps, first, last: steps)
    assert not simulate(0, **HISTORIES["quiet, uneven builds"])[0]


@pytest.mark.parametrize("throttled_from", range(14, 20))
def test_the_sides_are_confirmed_in_case_the_machine_slowed_in_the_last_runs(throttled_from):
    right, _ = simulate(3, drops=[0.2], speed=lambda commit, run: 0.8 if run >= throttled_from else 1)
    assert right


def test_a_step_that_a_builds_own_speed_could_explain_gets_more_runs(monkeypatch):
    def first_bad():
        random = Random(5)
        return find_first_bad(COMMITS, lambda c: (95 if c == 255 else 100) * math.exp(random.gauss(0, 0.03))).first_bad

    assert first_bad() == 255
    monkeypatch.setitem(vars(THRESHOLDS), "runs_to_prove", 0)
    assert first_bad() is None
