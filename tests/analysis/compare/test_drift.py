import pytest

from comparisons import WOBBLE, judged, sample
from vkwatch.analysis.compare.rows import judge
from vkwatch.data.model.samples import Sample


def one_after_the_other(a, b, **fields):
    [row] = judge([(sample(a, **fields), sample(b, start=len(a), **fields))])
    return row.answer


@pytest.mark.parametrize("count", [5, 10, 40])
def test_a_machine_that_slows_steadily_is_not_a_slower_build(count):
    values = [100 * 0.99**run for run in range(2 * count)]
    assert one_after_the_other(values[:count], values[count:]) == "unknown"


def test_samples_that_scatter_show_a_busy_machine():
    a, b = runs_at(100), runs_at(80)
    assert [one_after_the_other(a, b, inner=inner) for inner in (0.02, 0.2)] == ["slower", "unknown"]


def test_a_software_device_must_be_measured_in_turn():
    a, b = runs_at(100), runs_at(5)
    assert one_after_the_other(a, b, memory_class="software") == "unknown"
    assert judged(a, b, memory_class="software").answer == "slower"


def test_one_later_run_does_not_make_two_blocks_count_as_measured_in_turn():
    a, b = sample(runs_at(100), memory_class="software"), sample(runs_at(50), start=5, memory_class="software")
    again = Sample(a.series, a.build, a.runs + sample([100], start=10).runs)
    assert judge([(again, b)])[0].answer == "unknown"


def runs_at(level):
    return [level * w for w in WOBBLE]
