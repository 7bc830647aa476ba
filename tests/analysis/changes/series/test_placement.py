"""A model that moves."""

import pytest

from factories import subject
from histories import changes_after, outline, run_of


def placed(build, first, second, cpu):
    sizes = {"model on Vulkan0": first, "model on Vulkan1": second, "model on CPU": cpu}
    about = {"benchmark": "placement", "unit": "B", "better": "neither"}
    return run_of(build, [(subject(test, **about), size * 2**30) for test, size in sizes.items()])


@pytest.mark.parametrize(
    ("places", "expected"),
    [
        ([(8, 8, 1), (16, 0, 1)], [("regression", "suspected", 100, 101)]),
        ([(16, 0, 1), (4, 0, 13), (4, 0, 13)], [("regression", "confirmed", 100, 101)]),
        ([(4, 0, 13), (16, 0, 1)], [("improvement", "suspected", 100, 101)]),
        ([(8, 8, 1), (16, 0, 1), (8, 8, 1)], [("regression", "recovered", 100, 101)]),
        ([(8, 8, 1), (8.1, 7.9, 1)], []),
    ],
)
def test_a_model_that_moves_is_a_change(store, places, expected):
    assert outline(changes_after(store, [placed(100 + i, *place) for i, place in enumerate(places)])) == expected
