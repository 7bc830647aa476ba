"""The search, on simulated histories."""

import math
from contextlib import suppress
from functools import partial
from random import Random

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from vkwatch.analysis import find_first_bad
from vkwatch.analysis.search.bisection import Search


class History:
    """`level(commit, runs so far)` with multiplicative noise, and a record of what was asked."""

    def __init__(self, level, noise=0.0, seed=0):
        self.level, self.noise, self.random, self.asked = level, noise, Random(seed), []

    def __call__(self, commit):
        self.asked.append(commit)
        level = self.level(commit, len(self.asked))
        return None if level is None else level * math.exp(self.random.gauss(0, self.noise))

    @property
    def builds(self):
        return len(set(self.asked))


def drop(at, before=100, after=80):
    return lambda commit, _: after if commit >= at else before


@given(
    st.integers(2, 5000).flatmap(lambda count: st.tuples(st.just(count), st.integers(1, count - 1))),
    st.sampled_from([(100, 30), (1, 0), (0, -1), (5, -5), (-1, -2), (1e9, 1e9 - 1), (1e300, 0), (1e-300, 0)]),
)
@example((512, 1), (100, 30))
def test_a_metric_without_noise_costs_at_most_two_builds_more_than_halving(place, levels):
    count, culprit = place
    history = History(drop(culprit, *levels))
    verdict = find_first_bad(count, history)
    assert (verdict.first_bad, verdict.candidates) == (culprit, [culprit])
    assert history.builds <= 2 + 2 + math.ceil(math.log2(count))


@pytest.mark.parametrize(("noise", "after"), [(0.002, 99), (0.03, 88), (0.15, 50)])
def test_learns_the_noise_and_the_drop(noise, after):
    for seed in range(10):
        assert find_first_bad(256, History(drop(25 * seed + 3, after=after), noise, seed)).first_bad == 25 * seed + 3


@pytest.mark.parametrize(("after", "least", "most"), [(95, 0.7, 0.95), (70, 0.99, 1)])
def test_only_a_step_well_above_the_noise_is_stated_as_sure(after, least, most):
    for seed in range(3):
        verdict = find_first_bad(64, History(drop(40, after=after), 0.03, seed))
        assert verdict.first_bad == 40
        assert least < verdict.confidence <= most


def test_a_huge_range():
    assert find_first_bad(10**12, History(drop(123_456_789_012), 0.02)).first_bad == 123_456_789_012


@pytest.mark.parametrize(
    "level",
    [
        lambda commit, run: 100,
        drop(50, after=120),
        lambda commit, run: 100 * 0.99**run,
        lambda commit, run: 100 if run < 5 else 70,
        lambda commit, run: 100 - commit / 4,
        lambda commit, run: None,
    ],
    ids=["flat", "rise", "machine warms", "machine throttles", "slope", "nothing builds"],
)
def test_blames_nobody(level):
    assert [find_first_bad(100, History(level, 0.01, seed)).first_bad for seed in range(3)] == [None] * 3


@pytest.mark.parametrize("count", [0, 1])
def test_nothing_to_compare(count):
    history = History(drop(0))
    assert (find_first_bad(count, history).candidates, history.asked) == ([], [])


@pytest.mark.parametrize("second", [41, 90, 200])
@pytest.mark.parametrize("ratios", [(0.8, 0.8), (0.3, 0.85), (0.85, 0.3)])
def test_two_drops(second, ratios):
    history = History(lambda commit, _: ratios[0] ** (commit >= 40) * ratios[1] ** (commit >= second), 0.01)
    assert [step.first_bad for step in find_first_bad(256, history).steps] == [40, second]


def test_builds_with_speeds_of_their_own_are_no_further_culprits():
    for seed in range(20):
        offsets = [math.exp(Random(f"{seed}/{commit}").gauss(0, 0.01)) for commit in range(256)]
        history = History(lambda commit, _, offsets=offsets: offsets[commit] * (0.75 if commit >= 99 else 1), 0.002)
        assert [step.first_bad for step in find_first_bad(256, history).steps] == [99]


@pytest.mark.parametrize("speed", [lambda run: 0.99**run, lambda run: 1 if run < 9 else 0.8], ids=["slowly", "at once"])
def test_a_drifting_machine(speed):
    verdict = find_first_bad(256, History(lambda commit, run: drop(201)(commit, run) * speed(run), 0.01))
    assert ([step.first_bad for step in verdict.steps], verdict.drifted) == ([201], True)


def test_broken_commits_beside_the_culprit_are_candidates():
    verdict = find_first_bad(64, History(lambda commit, run: None if commit in (0, 19, 20) else drop(21)(commit, run)))
    assert (verdict.first_bad, verdict.candidates) == (None, [19, 20, 21])


def test_a_long_broken_stretch_is_not_walked():
    history = History(lambda commit, run: None if 300 < commit < 700 else drop(900)(commit, run))
    assert find_first_bad(1000, history).first_bad == 900
    assert history.builds < 20


@pytest.mark.parametrize("rate", [1, 0.5, 0.15])
def test_a_flaky_failure(rate):
    for seed in range(5):
        random = Random(seed)
        search = Search(lambda commit, random=random: float(commit < 37 or random.random() > rate), failures=True)
        assert search.run(0, 99).first_bad == 37


def test_a_failure_as_flaky_on_both_sides_has_no_culprit():
    for seed in range(5):
        random = Random(seed)
        assert Search(lambda _, random=random: float(random.random() > 0.3), failures=True).run(0, 99).first_bad is None


@pytest.mark.parametrize(("favourite", "most_builds"), [(70, 5), (200, 16)])
def test_a_prior_saves_builds_if_right_and_only_costs_them_if_wrong(favourite, most_builds):
    history = History(drop(70), 0.01)
    assert Search(history, prior=[float(commit == favourite) for commit in range(256)]).run(0, 255).first_bad == 70
    assert history.builds <= most_builds


@pytest.mark.parametrize("culprit", [1, 17, 29])
def test_progress_never_rules_out_the_culprit(culprit):
    guesses = []
    Search(History(drop(culprit, after=30)), on_guess=guesses.append).run(0, 29)
    assert len(guesses[0].step.candidates) == 29
    assert all(culprit in guess.step.candidates and guess.step.first_bad is None for guess in guesses)


def test_the_likeliest_suspects_narrow_while_noise_keeps_the_others_in():
    guesses = []
    for seed in range(10):
        Search(History(drop(201, after=95), 0.02, seed), on_guess=guesses.append).run(0, 411)
    assert all(set(guess.likeliest) <= set(guess.step.candidates) for guess in guesses)
    stalled = [guess for guess in guesses if len(guess.step.candidates) > 100]
    assert sum(len(guess.likeliest) <= 16 for guess in stalled) > len(stalled) / 5
    assert sum(201 in guess.likeliest for guess in guesses) > 0.8 * len(guesses)


def test_ready_builds_come_first():
    history, ready = History(drop(70), 0.01), range(0, 256, 12)
    assert Search(history, built=ready, build_cost=lambda: 50).run(0, 255).first_bad == 70
    assert len(set(history.asked) - {*ready, 255}) <= 4


@pytest.mark.parametrize(
    ("levels", "culprits"),
    [
        ({0: 100, 60: 50, 130: 100, 190: 70}, [190]),
        ({0: 100, 100: 50, 160: 85, 200: 70}, [100, 200]),
        ({0: 100, 100: 50, 180: 70}, [100]),
    ],
)
def test_a_drop_that_was_mended_is_not_blamed_for_a_later_one(levels, culprits):
    for seed in range(3):
        history = History(lambda commit, _: levels[max(at for at in levels if at <= commit)], 0.02, seed)
        assert [step.first_bad for step in find_first_bad(256, history).steps] == culprits


@pytest.mark.parametrize("noise", [0, 0.003, 0.03])
@pytest.mark.parametrize("culprit", [None, 170])
def test_a_machine_with_two_speeds(noise, culprit):
    for seed in range(5):
        random, level = Random(seed), drop(culprit or 256, after=90)
        history = History(lambda *at, random=random, level=level: level(*at) * random.choice([1, 1, 0.8]), noise, seed)
        assert find_first_bad(256, history).first_bad == culprit


@pytest.mark.parametrize("reverted", [range(110, 170), range(30, 140), range(170, 230), range(80, 115)])
def test_a_drop_that_was_reverted_for_long_is_not_blamed_for_its_return(reverted):
    history = History(lambda commit, _: 100 if commit < 10 or commit in reverted else 80, 0.01)
    assert find_first_bad(256, history).first_bad == reverted.stop


def test_a_search_that_is_resumed_after_every_few_runs_still_ends():
    taken, verdicts = [], []

    def measure(commit, allowed):
        if len(taken) == allowed:
            raise TimeoutError
        taken.append((commit, (100 if commit < 11 else 70) + len(taken) % 3 / 10))
        return taken[-1][1]

    for allowed in range(4, 44, 4):
        with suppress(TimeoutError):
            verdicts.append(Search(partial(measure, allowed=allowed), earlier=list(taken)).run(0, 31))
    assert verdicts[0].first_bad == 11


def test_a_resumed_search_gives_up_on_equal_ends_as_soon_as_a_whole_one():
    taken, chance = [], Random(0)

    def measure(commit, allowed):
        if len(taken) == allowed:
            raise TimeoutError
        taken.append((commit, chance.lognormvariate(0, 0.03)))
        return taken[-1][1]

    for allowed in range(16, 400, 16):
        with suppress(TimeoutError):
            assert not Search(partial(measure, allowed=allowed), earlier=list(taken)).run(0, 31).steps
            break
    assert len(taken) < 140


def test_a_guess_at_a_small_step_is_not_stated_as_sure():
    guesses = []
    verdict = Search(History(lambda commit, _: 95 if commit > 20 else 100, 0.03), on_guess=guesses.append).run(0, 31)
    assert verdict.first_bad == 21 and guesses[-1].step.confidence < 0.95
