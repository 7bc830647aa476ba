import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from vkwatch.dashboard.figures.thinning import thin


@given(st.integers(300, 5000), st.lists(st.floats(0.01, 0.99), min_size=1, max_size=4), st.integers(0, 99))
def test_thinning_keeps_every_level_and_a_lone_dip(count, places, seed):
    values = np.random.default_rng(seed).normal(100, 0.1, count)
    for place in places:
        values[int(place * count) :] *= 0.8
    dip = seed * (count - 1) // 99
    values[dip] = 1
    kept = thin(values, 200)
    assert len(kept) <= 202
    assert {0, dip, count - 1} <= set(kept)
    # Nothing that was dropped lies outside the points kept near it.
    reach = count // 50 + 1
    for index in range(0, count, 7):
        near = values[kept[abs(kept - index) <= reach]]
        assert near.min() <= values[index] <= near.max()


@given(st.integers(1, 1999))
def test_thinning_draws_a_step_at_its_own_build(step):
    values = np.random.default_rng(step).normal(100, 0.5, 2000)
    values[step:] *= 0.9
    assert {step - 1, step} <= set(thin(values, 200))
