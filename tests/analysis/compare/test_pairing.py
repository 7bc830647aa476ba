import pytest
from msgspec.structs import replace

from comparisons import WOBBLE, answers, compare, run_of
from factories import GPU, subject
from vkwatch.analysis.compare.sides import Side
from vkwatch.data.errors import VkwatchError
from vkwatch.data.model.hardware import Device
from vkwatch.data.model.runs import Build, Measurement
from vkwatch.data.store.ingest import add_runs
from vkwatch.jobs.compare.stored import compare_stored

AMDVLK = replace(GPU, driver="AMD open-source driver")


def measure(store, value, build=1, **fields):
    results = (Measurement(subject=subject(**fields), value=value * w) for w in WOBBLE)
    add_runs(store, [run_of(result, build=Build(number=build)) for result in results])


def test_a_side_that_alone_states_use_mmap_is_compared(store):
    measure(store, 6, device=AMDVLK)
    measure(store, 90, settings={"use_mmap": "0"})
    comparison = compare(store, "driver=AMDVLK", "driver=RADV", build="b1")
    assert answers(comparison) == {"tg128": "faster"}
    assert "only RADV has use_mmap=0" in comparison.notes[0]


def test_an_exact_partner_comes_before_one_that_loads_differently(store):
    measure(store, 50, 1, settings={"use_mmap": "1"})
    measure(store, 10, 1, settings={"use_mmap": "0"})
    measure(store, 50, 2, settings={"use_mmap": "1"})
    assert answers(compare(store, "b1", "b2")) == {"tg128": "same"}


def test_a_row_that_is_left_out_over_one_setting_says_which(store):
    measure(store, 50, 1)
    measure(store, 50, 2, settings={"n_ubatch": "256"})
    [note] = compare(store, "b1", "b2").notes
    assert "only n_ubatch differs, 512 for b1 and 256 for b2" in note


@pytest.mark.parametrize(
    ("a", "b", "ratio"),
    [({"flash_attn": "0"}, {"flash_attn": "1"}, 2), (None, {"flash_attn": "1"}, 2), (None, {"flash_attn": "0"}, 0.5)],
)
def test_flags_choose_among_stored_settings(store, a, b, ratio):
    measure(store, 50)
    measure(store, 100, settings={"flash_attn": "1"})
    measure(store, 7, settings={"flash_attn": "1", "n_ubatch": "64"})
    [row] = compare_stored(store, Side(flags=a and str(a), settings=a), Side(flags=str(b), settings=b)).rows
    assert row.ratio == pytest.approx(ratio)


def test_each_vulkan_driver_meets_the_vendors_backend_on_its_own_card(store):
    measure(store, 50)
    measure(store, 25, device=AMDVLK)
    measure(store, 5, device=Device(name="Other GPU", driver="radv"))
    measure(store, 100, device=Device(name=GPU.name), backend="ROCm")
    assert sorted(row.ratio for row in compare(store, "backend=Vulkan", "backend=rocm").rows) == [2, 4]
    with pytest.raises(VkwatchError, match="Those with runs: ROCm, Vulkan"):
        compare(store, "backend=Vulkan", "backend=CUDA")
