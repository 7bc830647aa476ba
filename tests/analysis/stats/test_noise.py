"""The estimators of noise."""

from random import Random

import pytest

from vkwatch.analysis.stats.noise import Noise, differences, from_differences, from_repeats, pooled, robust_spread


def normal(count, level=0.0, seed=0):
    random = Random(seed)
    return [random.gauss(level, 0.02) for _ in range(count)]


def test_repeats_ignore_how_their_groups_differ():
    noise = from_repeats([[1, 3], [10, 12], [50], []])
    assert (noise.sigma, noise.dof) == (pytest.approx(2**0.5), 2)


def test_differences_leave_out_a_step():
    assert from_differences(normal(500) + normal(500, 5, seed=1), steps=1).sigma == pytest.approx(0.02, rel=0.1)


def test_the_robust_spread_ignores_outliers_and_sees_through_rounding():
    assert robust_spread(differences([*normal(1000), 1, -1])) == pytest.approx(0.02, rel=0.1)
    assert robust_spread([0, 0, 0, 1]) > 0


def test_pooling_is_the_same_as_estimating_from_all():
    groups = normal(3), normal(9, seed=1)
    together = pooled(from_repeats([group]) for group in groups)
    assert (together.sigma, together.dof) == (pytest.approx(from_repeats(groups).sigma), 10)


def test_nothing_gives_no_degrees_of_freedom():
    assert from_repeats([[1]]) == from_differences([1]) == pooled([]) == Noise(0, 0)
