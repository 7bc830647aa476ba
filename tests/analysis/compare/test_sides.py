import pytest

from vkwatch.analysis.compare.sides import Side, complete_sides, parse_side
from vkwatch.data.errors import VkwatchError


def test_sides():
    assert parse_side("b1, policy=x") == Side("b1", "x")
    assert parse_side("with n=4, fast") == Side("with n=4, fast")
    with pytest.raises(VkwatchError, match="not a side"):
        parse_side("policy=")


@pytest.mark.parametrize("text", ["pr=18918", "pr=#18918", "pr=https://github.com/ggml-org/llama.cpp/pull/18918/files"])
def test_a_pull_request_as_people_paste_it(text):
    assert parse_side(text).pull_request == 18918


def test_flags_keep_their_commas_and_a_backend_is_set_against_vulkan():
    assert parse_side("b1,flags=-ot a=CPU,b=CPU") == Side("b1", flags="-ot a=CPU,b=CPU")
    assert complete_sides(Side("b1"), parse_side("backend=CUDA"))[0] == Side("b1", backend="Vulkan")
