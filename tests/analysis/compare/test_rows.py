from statistics import median

import pytest
from hypothesis import given
from hypothesis import strategies as st

from comparisons import judged
from factories import make_run
from vkwatch.analysis.compare.pairing import pair_runs
from vkwatch.analysis.compare.rows import judge


@given(*[st.lists(st.floats(1e-9, 1e12), min_size=1, max_size=6)] * 2)
def test_swapping_the_sides_inverts_the_row(a, b):
    a, b = ([make_run(values={"tg": value}) for value in values] for values in (a, b))
    [row], [swapped] = judge(pair_runs(a, b)), judge(pair_runs(b, a))
    assert row.low <= row.ratio <= row.high
    assert (row.ratio, row.low) == pytest.approx((1 / swapped.ratio, 1 / swapped.high))
    assert swapped.answer.split() == [{"faster": "slower", "slower": "faster"}.get(w, w) for w in row.answer.split()]


@given(*[st.lists(st.floats(1e-3, 1e6), min_size=1, max_size=12)] * 2)
def test_the_ratio_is_that_of_the_medians_and_the_answer_follows_its_interval(a, b):
    row = judged(a, b)
    assert (row.a.value, row.b.value, row.ratio) == (median(a), median(b), median(b) / median(a))
    assert row.low <= row.ratio <= row.high
    assert {"slower": row.high < 1, "faster": row.low > 1}.get(row.answer, True)


def test_a_tiny_difference_is_not_flagged_however_certain():
    assert [judged([100] * 9, [b] * 9).answer for b in (99.2, 98.8)] == ["same", "slower"]


def test_same_means_within_the_margin():
    assert [judged(*[[100 - off, 100, 100 + off]] * 2).answer for off in (1, 2)] == ["same", "unknown"]
