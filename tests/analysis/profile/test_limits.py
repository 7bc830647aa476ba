import pytest
from msgspec.structs import replace

from profiles import make_profile
from vkwatch.analysis.profile.limits import bytes_read, op_rates, read_bandwidth
from vkwatch.data.model.samples import Bandwidth

ATTENTION = "FLASH_ATTN_EXT dst(128,32,1,1),  q(128,{},32,1),  k(128,256,8,1),  v(128,256,8,1),  m(256,1,1,1)"


@pytest.mark.parametrize(
    ("op", "settings", "size"),
    [
        ("MUL_MAT_VEC q4_K m=1024 n=1 k=4096", {}, 1024 * 4096 * 144 / 256),
        ("MUL_MAT_ADD MUL_MAT_VEC f32 m=32 n=4 k=64", {}, 32 * 64 * 4),
        ("MUL_MAT_ID_VEC mxfp4 m=64 n=4 k=64 n_expert=32", {}, 4 * 64 * 64 * 17 / 32),
        (ATTENTION.format(1), {}, 2 * 128 * 256 * 8 * 2),
        (ATTENTION.format(1), {"type_k": "q8_0"}, 128 * 256 * 8 * (2 + 34 / 32)),
        (ATTENTION.format(512), {}, None),
        ("MUL_MAT q4_K m=1024 n=512 k=4096", {}, None),
        ("MUL_MAT_VEC m=1024 k=4096", {}, None),
        ("MUL_MAT_VEC q99_9 m=1024 n=1 k=4096", {}, None),
        ("MUL_MAT_VEC f16 m=128 n=1 k=256 batch=32", {}, None),
        ("MUL_MAT_ID_VEC q4_K m=64 n=1 k=256", {}, None),
        ("GLU", {}, None),
    ],
)
def test_the_bytes_that_an_op_reads(op, settings, size):
    assert bytes_read(op, settings) == size


def test_a_vector_is_set_against_memory_and_a_batch_against_the_fastest_op():
    gflops = {
        "MUL_MAT_VEC f16 m=1000 n=1 k=1000": 50,
        "MUL_MAT f16 m=9 n=512 k=9": 400,
        "MUL_MAT f32 m=9 n=512 k=9": 100,
    }
    profile = make_profile(dict.fromkeys([*gflops, "GLU"], (1, 40.0)))
    profile.ops.update({op: profile.ops[op]._replace(gflops=rate) for op, rate in gflops.items()})
    rates = op_rates(profile, 200)
    assert [(rate.value, rate.unit, rate.reached) for rate in rates.values()] == [
        (50, "GB/s", 0.25),
        (400, "GFLOPS", 1),
        (100, "GFLOPS", 0.25),
    ]


def test_the_limit_is_a_large_read_of_the_memory_that_the_policy_lands_in():
    series = make_profile({"GLU": (1, 1.0)}).series
    reads = [
        Bandwidth(replace(series, size_bytes=2**30), 90, "DL", ("default",)),
        Bandwidth(replace(series, size_bytes=2**16), 900, "DL", ("default",)),
        Bandwidth(replace(series, size_bytes=2**30, settings={"memory": "HV"}), 6, "HV", ("prefer-host",)),
        Bandwidth(replace(series, size_bytes=2**31, device_id="2"), 500, "DL", ("default",)),
    ]
    assert read_bandwidth(series, reads).value == 90
    assert read_bandwidth(replace(series, policy="prefer-host"), reads).value == 6
    assert read_bandwidth(series, reads[1:]) is None
