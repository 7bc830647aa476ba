import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from profiles import make_profile
from vkwatch.analysis.profile.breakdown import break_down
from vkwatch.analysis.profile.names import parse_op
from vkwatch.analysis.profile.pairing import REGROUPED
from vkwatch.analysis.profile.text import ops_json, projection_text, where_the_time_went
from vkwatch.data.model.test_names import parse_test

PRODUCT = "MUL_MAT q4_K m=14336 n=512 k=4096"
ATTENTION = "FLASH_ATTN_EXT dst(128,32,512,1),  q(128,512,32,1)"


def thrice(value, spread=0.003):
    return [value * (1 - spread), value, value * (1 + spread)]


def verdicts(a, b):
    return {part.name: part.verdict for part in break_down(make_profile(a), make_profile(b)).ops}


@pytest.mark.parametrize(
    ("name", "fusion", "kernel"),
    [
        ("GLU", None, "GLU"),
        ("MUL_MAT m=8 n=8 k=8", None, "MUL_MAT"),
        ("MUL_MAT_ADD MUL_MAT_VEC q4_K m=4096 n=1 k=4096", "MUL_MAT_ADD", "MUL_MAT_VEC q4_K"),
        ("RMS_NORM_MUL RMS_NORM(4096,1,1,1)", "RMS_NORM_MUL", "RMS_NORM"),
        ("CONV_2D M=Cout=1152, K=Cin*KW*KH=384", None, "CONV_2D"),
        ("TOP_K K=8 (128,1,1,1)", None, "TOP_K"),
        (ATTENTION, None, "FLASH_ATTN_EXT"),
    ],
)
def test_an_ops_kernel(name, fusion, kernel):
    assert (parse_op(name).fusion, parse_op(name).kernel) == (fusion, kernel)


@pytest.mark.parametrize(
    ("test", "settings", "graphs"),
    [("pp512", {}, 1), ("pp2048 @ d512", {}, 4), ("pp100+tg8", {"n_batch": "50", "n_ubatch": "32"}, 12)],
)
def test_the_graphs_of_a_test(test, settings, graphs):
    assert parse_test(test).graphs(settings) == graphs


def test_a_gain_that_hides_a_loss_is_shown_and_the_parts_add_up():
    a = make_profile({"GLU": (4, thrice(30)), ATTENTION: (4, thrice(60)), PRODUCT: (6, thrice(300))}, "pp512")
    b = make_profile({"GLU": (4, thrice(40)), ATTENTION: (4, thrice(40)), PRODUCT: (6, thrice(301))}, "pp512")
    breakdown = break_down(a, b, (512e6 / 4000, 512e6 / 4200))
    assert (breakdown.total.a, breakdown.total.b) == pytest.approx((4000, 4200))
    assert where_the_time_went(breakdown) == (
        "pp512 -4.8%: FLASH_ATTN_EXT -33.3% (-80 µs), GLU +33.3% (+40 µs), other ops +6 µs, outside ops +0.23 ms"
    )
    glu = next(row for row in ops_json(breakdown) if row["op"] == "GLU")
    assert [glu[field] for field in ("test", "a", "b", "ratio", "verdict")] == ["pp512", 120, 160, 0.75, "slower"]


def test_the_loggers_eras_pair_up():
    old = {
        "MUL_MAT m=64 n=512 k=32": (4, thrice(10)),
        "RMS_NORM": (3, thrice(5)),
        "MUL_MAT_VEC m=9 k=32": (1, thrice(9)),
    }
    new = {
        "MUL_MAT q4_K m=64 n=512 k=32": (2, thrice(8)),
        "MUL_MAT q6_K m=64 n=512 k=32": (2, thrice(12)),
        "RMS_NORM(32,512,1,1)": (3, thrice(10)),
        "MUL_MAT_VEC q6_K m=9 n=1 k=32": (1, thrice(9)),
    }
    assert verdicts(old, new) == {
        "MUL_MAT m=64 n=512 k=32": "same",
        "RMS_NORM(32,512,1,1)": "slower",
        "MUL_MAT_VEC q6_K m=9 n=1 k=32": "same",
    }


def test_a_fusion_is_judged_as_a_group_though_the_calls_that_remain_are_dearer():
    plain = {"ADD": (8, thrice(5)), PRODUCT: (4, thrice(100))}
    fused = {"ADD": (1, thrice(20)), f"MUL_MAT_ADD {PRODUCT}": (3, thrice(105)), PRODUCT: (1, thrice(105))}
    assert verdicts(plain, fused) == {REGROUPED: "same"}


NAMES = ["ADD", "GLU", "RMS_NORM", "RMS_NORM(1,2)", "X_Y ADD", PRODUCT, "MUL_MAT m=14336 n=512 k=4096", ATTENTION]
GRAPHS = st.dictionaries(st.sampled_from(NAMES), st.tuples(st.integers(1, 3), st.floats(1, 1e4)), min_size=1)


@given(GRAPHS, GRAPHS)
def test_every_op_counts_once_whatever_the_names(a, b):
    a, b = make_profile(a), make_profile(b)
    total = break_down(a, b).total
    assert (total.a, total.b) == pytest.approx((a.microseconds, b.microseconds))


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        (100, 134, "likely slower"),
        (100, 108, "unknown"),
        ([100] * 6, [102] * 6, "same"),  # certain, and too small to matter
        (thrice(2.0), thrice(2.2), "unknown"),  # within what timestamps wander by
        ([100, 100], [103.1, 103.1], "unknown"),  # two runs can agree by luck
        (thrice(100), thrice(110), "slower"),
    ],
)
def test_an_ops_verdict(before, after, verdict):
    others = {f"OP{index}": (1, 50) for index in range(20)}
    assert verdicts({"GLU": (4, before)} | others, {"GLU": (4, after)} | others)["GLU"] == verdict


def test_a_graph_against_itself_is_seldom_flagged():
    chance = random.Random(1)

    def measured():
        return {f"OP{index}": (4, [chance.lognormvariate(4, 0.015) for _ in range(3)]) for index in range(25)}

    flagged = sum(bool({"slower", "faster"} & set(verdicts(measured(), measured()).values())) for _ in range(200))
    assert flagged <= 10


@pytest.mark.parametrize(
    ("fixed", "layer", "op"),
    [(100, 0, 0), (0, 20, 0), (0, 20, 20)],
    ids=["paid once", "between the ops of each layer", "in an op"],
)
def test_a_slices_change_is_projected_by_where_it_is_paid(fixed, layer, op):
    """A token takes 200 µs, and 100 µs for each layer."""

    def graph(layers, changed):
        return 200 + changed * fixed + layers * (100 + changed * layer)

    a, b = (make_profile({"GLU": (4, 130 + changed * op)}, per_layer=100 + changed * layer) for changed in (0, 1))
    breakdown = break_down(a, b, (1e6 / graph(4, 0), 1e6 / graph(4, 1)))
    assert breakdown.projected == pytest.approx(graph(32, 0) / graph(32, 1))
    assert projection_text(breakdown).startswith("projected for the whole llama-8b: -")


def test_noise_in_a_layers_time_projects_no_change_that_the_slice_lacks():
    a, b = (make_profile({"GLU": (4, 100)}, per_layer=time) for time in (100, 105))
    assert break_down(a, b, (1e6 / 600, 1e6 / 600)).projected == 1


def test_a_prompts_ops_recur_in_every_layer_and_the_rest_is_paid_once():
    a, b = (make_profile({"GLU": (4, time)}, "pp512") for time in (1000, 1100))
    projected = break_down(a, b, (512e6 / 6000, 512e6 / 7000)).projected
    assert projected == pytest.approx((2000 + 32 * 1000) / (2600 + 32 * 1100))


def test_an_op_that_moves_by_a_trifle_of_its_graph_is_not_flagged():
    before, after = ({PRODUCT: (8, thrice(1200)), "SET_ROWS": (4, thrice(time))} for time in (6.2, 7.2))
    assert verdicts(before, after)["SET_ROWS"] == "unknown"
    assert verdicts(before | {PRODUCT: (1, thrice(100))}, after | {PRODUCT: (1, thrice(100))})["SET_ROWS"] == "slower"
