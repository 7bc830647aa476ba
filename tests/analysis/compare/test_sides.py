import pytest

from vkwatch.analysis.compare.sides import Side, parse_side
from vkwatch.data.errors import VkwatchError


def test_sides():
    assert parse_side("b1, policy=x") == Side("b1", "x")
    assert parse_side("with n=4, fast") == Side("with n=4, fast")
    with pytest.raises(VkwatchError, match="not a side"):
        parse_side("policy=")
