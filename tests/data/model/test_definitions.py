"""The definitions that every layer shares: a build's value, the same build, a device's name and a measure."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from factories import make_run
from vkwatch.data.model.devices import device_slug, short_name, split_names, together
from vkwatch.data.model.hardware import Device
from vkwatch.data.model.mainline import merge_builds
from vkwatch.data.model.measure import Measure
from vkwatch.data.model.runs import Build
from vkwatch.data.model.value import build_value
from vkwatch.data.store.database import Store
from vkwatch.data.store.ingest import add_runs
from vkwatch.data.store.queries import list_series


def test_a_builds_value_is_the_median_of_the_runs_that_gave_a_figure():
    assert build_value([20.0, 20.2, None, 20.4, 20.1, 34.0]) == 20.2
    assert build_value([None]) is None


@settings(max_examples=5)
@given(builds=st.lists(st.lists(st.floats(0.01, 1e6), min_size=1, max_size=6), min_size=1, max_size=5))
def test_the_view_gives_the_same_value_and_leaves_out_controls(tmp_path_factory, builds):
    store = Store(tmp_path_factory.mktemp("values") / "store.duckdb")
    runs = [make_run(number, {"tg128": figure}) for number, figures in enumerate(builds) for figure in figures]
    add_runs(store, [*runs, make_run(0, {"tg128": 1e9}, purpose="control")])
    with store.session() as connection:
        values = [value for (value,) in connection.execute("SELECT value FROM history ORDER BY position").fetchall()]
    assert values == pytest.approx([build_value(figures) for figures in builds], rel=1e-12)


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        (Build(commit="abcdef1"), Build(commit="abcdef1234", number=7), True),
        (Build(number=7), Build(commit="abcdef1", number=7), True),
        (Build(commit="1234567", number=7), Build(commit="abcdef1", number=7), False),
        (Build(number=7), Build(number=7, label="patch"), False),
        (Build(number=7, label="patch"), Build(number=8, label="patch"), False),
        (Build(label="patch"), Build(label="patch"), True),
        (Build(commit="abcdef1"), Build(number=7), False),
        (Build(commit="abcdef1"), Build(), False),
    ],
)
def test_the_store_merges_exactly_the_reports_that_are_the_same_build(one, other, same):
    assert one.is_same(other) == other.is_same(one) == same
    assert len(merge_builds({1: one, 2: other})) == (1 if same else 2)


@pytest.mark.parametrize(
    ("name", "short", "slug"),
    [
        ("AMD Radeon RX 560 Series (RADV POLARIS11)", "RX 560", "radeon-rx-560"),
        ("NVIDIA GeForce RTX 4090, NVIDIA GeForce RTX 3060", "RTX 4090, RTX 3060", "rtx-4090-rtx-3060"),
        ("AMD Radeon Graphics (RADV RENOIR)", "AMD Radeon Graphics (RADV RENOIR)", "radeon-renoir"),
        ("llvmpipe (LLVM 15.0.6, 256 bits)", "llvmpipe", "llvmpipe"),
    ],
)
def test_a_devices_short_name_and_identity(name, short, slug):
    assert (short_name(name), device_slug(name)) == (short, slug)


def test_several_gpus_are_one_device_with_all_their_names():
    names = ["llvmpipe (LLVM 15.0.6, 256 bits)", "Advanced Micro Devices, Inc. Navi 31"]
    device = together([Device(name=name, driver="radv") for name in names])
    assert (split_names(device.name), device.driver) == (names, "radv")


def test_gpus_that_were_stored_with_a_plus_between_them_carry_on_their_series(store):
    cards = [Device(name="GPU A", id="1", driver="radv"), Device(name="GPU B", id="2", driver="NVIDIA")]
    add_runs(store, [make_run(1, device=Device(name="GPU A + GPU B", id="1+2", driver="radv + NVIDIA"))])
    [before] = list_series(store).values()
    add_runs(store, [make_run(2, device=together(cards))])
    assert [(series.id, series.device) for series in list_series(store).values()] == [(before.id, "GPU A, GPU B")]


@pytest.mark.parametrize(
    ("measure", "before", "after", "speedup", "words"),
    [
        (Measure("t/s", "higher"), 50, 46, 0.92, "8% slower"),
        (Measure("us", "lower"), 40, 10, 4, "4.0x faster"),
        (Measure("points", "higher"), 1, 12, 12, "12x higher"),
        (Measure("s", "lower"), 0, 2, None, "slower (0 to 2 s)"),
    ],
)
def test_a_measure_knows_which_way_is_better(measure, before, after, speedup, words):
    assert (measure.speedup(before, after), measure.describe(before, after)) == (speedup, words)
