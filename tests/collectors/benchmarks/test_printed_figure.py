import pytest
from hypothesis import given
from hypothesis import strategies as st

from vkwatch.collectors.benchmarks.printed_figure import UnclearFigure, ends_with_a_figure, last_figure


@pytest.mark.parametrize(
    ("text", "spread", "unit"),
    [
        ("52.1 ± 0.3", 0.3, None),
        ("52.1±0.3 t/s over 5 runs", 0.3, "t/s"),
        ("52.1 Â± 0.3", 0.3, None),
        ("run 2: 52.1 +/- 0.3", 0.3, None),
        ("52.1+-0.3", 0.3, None),
        ("52.1 ms ± 0.3 ms    [User: 40.2 ms, System: 9.1 ms]", 0.3, "ms"),
        ("52.1 ms ± 300 µs", None, "ms"),
        ("52.1 seconds time elapsed  ( +-  0.3% )", None, "seconds"),
        ("52.1 (± 0.3)", 0.3, None),
        ("52.1 ± 0,3", None, None),
        ("52.1 ± nan", None, None),
        ("52.1(3) ms", None, "ms"),
        ("52.1 t/s (0.3)", None, "t/s"),
        ("52.1 t/s (5 runs)", None, "t/s"),
        ("52.1 t/s (n=5)", None, "t/s"),
        ("mean=52.1 stddev=0.3", 0.3, None),
        ("mean 52.1 t/s, sd 0.3", 0.3, "t/s"),
        ('{"speed": 52.1, "stddev": 0.3}', 0.3, None),
        ('{\n  "speed": 52.1,\n  "stddev_ts": 0.3\n}', 0.3, None),
        ("mean: 52.1 t/s\r\nStd dev: 0.3 t/s\r\n", 0.3, "t/s"),
        ("9 tokens\nerror: 52.1", None, None),
        ("52.1 t/s (n =   5)", None, "t/s"),
        ("52.1 t/s, n=5", None, "t/s"),
        ("52.1 t/s over 5 runs", None, "t/s"),
        ("52.1 [51.8, 52.4]", None, None),
        ("52.1 t/s (95% CI 51.8-52.4)", None, "t/s"),
        ("52.1 ms (min 51.8 ms, max 52.4 ms)", None, "ms"),
        ("Time (mean ± sd): 52.1 ms ± 0.3 ms\n  Range (min … max):  51.8 ms … 52.4 ms    10 runs\n", 0.3, "ms"),
        ("took 5 s (52.1 t/s)", None, "t/s"),
        ("| tg128 | 52.1 ± 0.3 |\n\ndone", 0.3, None),
        ("9 ± 1\n52.1", None, None),
    ],
)
def test_a_spread_is_not_the_figure(text, spread, unit):
    assert last_figure(text)[:3] == (52.1, spread, unit)


@pytest.mark.parametrize("text", ["batch 32, 1200 samples/s", "threads 8, 1200 runs per second"])
def test_a_rate_is_no_count_of_runs(text):
    assert last_figure(text).value == 1200


def test_a_decimal_comma_is_unclear_beside_a_spread_too():
    with pytest.raises(UnclearFigure, match="decimal comma"):
        last_figure("52,1 ± 0,3")


@given(st.floats(0, 1e12), st.floats(0, 1e3), st.sampled_from(["{} ± {}", "speed: {} t/s +/- {}", "{} ({})"]))
def test_any_figure_is_read_back(value, spread, form):
    assert last_figure(form.format(value, spread)).value == value
    assert ends_with_a_figure(form.format(value, spread)) == ("(" not in form)
