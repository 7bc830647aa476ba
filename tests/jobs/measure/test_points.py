import pytest

from vkwatch.data.config import cache_path
from vkwatch.data.model.runs import Build
from vkwatch.jobs.measure.measurer import _fill_in_build
from vkwatch.jobs.measure.points import load_point, save_point

# As the first release wrote it.
RELEASED = """{"workload":{"bench":"transfer","tests":["memcpy"],"timeout":1800.0,"sizes":[2048],
"memory_order":"HV > DL"},"origin":{"cwd":"/srv"},"revision":"","build":{},"policy":{"name":"order-hv-dl-1462",
"variables":{"VKWATCH_MEMORY_ORDER":"HV > DL"}},"gpu":["10005:0000","llvmpipe"],"machine":"box","hardware":"epyc"}"""


def test_a_point_that_the_release_saved_still_loads():
    (cache_path() / "points").mkdir(parents=True)
    (cache_path() / "points" / f"{'a' * 24}.json").write_text(RELEASED)
    saved = load_point("a" * 24)
    assert (saved.workload.sizes, saved.gpu) == ((2048,), ("10005:0000", "llvmpipe"))
    assert saved.policy.variables == {"VKWATCH_MEMORY_ORDER": "HV > DL"}
    assert load_point(save_point(saved)) == saved
    assert load_point(f"../points/{'a' * 24}") is None


@pytest.mark.parametrize(
    ("known", "expected"),
    [
        ({}, {"commit": "abc1234", "number": 5000}),
        ({"number": 5000, "label": "mine"}, {"commit": "abc1234", "number": 5000, "label": "mine"}),
        ({"commit": "abc123"}, {"commit": "abc123", "number": 5000}),
        ({"commit": "abc1234ff"}, {"commit": "abc1234ff", "number": 5000}),
        ({"number": 5001}, {"number": 5001}),
        ({"commit": "def1234"}, {"commit": "def1234"}),
        ({"label": "mine"}, {"label": "mine"}),
    ],
)
def test_what_a_binary_prints_only_fills_gaps_in_the_same_build(known, expected):
    assert _fill_in_build(Build(**known), Build(commit="abc1234", number=5000)) == Build(**expected)
