import json
import math
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vkwatch.analysis import detect_changes
from vkwatch.analysis.stats import compiling, segmentation, steps
from vkwatch.analysis.stats.thresholds import THRESHOLDS

sys.path.insert(0, str(Path(__file__).parents[3] / "benchmarks/detection"))
from generate import generate, generate_one
from score import matches


def indices(values):
    return [step.index for step in detect_changes(values)]


def noisy(levels, noise=0.01, seed=0):
    return np.asarray(levels, float) * np.exp(np.random.default_rng(seed).normal(0, noise, len(levels)))


def test_a_step_has_its_place_levels_and_evidence():
    [step] = detect_changes(noisy([100] * 60 + [80] * 40))
    assert step.index == 60
    assert (step.before, step.after) == pytest.approx((100, 80), rel=0.01)
    assert step.sigmas == pytest.approx(math.log(100 / 80) / 0.01, rel=0.2)


@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        pytest.param([100] * 3 + [80] * 2, [3], id="five points"),
        pytest.param([100] * 2 + [50] * 8, [2], id="second point is the last good"),
        pytest.param([40] + [100] * 9, [], id="cold first run"),
        pytest.param([100] * 9 + [10] + [100] * 8, [], id="one-point dip"),
        pytest.param([100] * 9 + [10] * 2 + [100] * 8, [], id="two-point dip"),
        pytest.param([100] * 9 + [70] * 3 + [100] * 8, [9, 12], id="three-point dip"),
        pytest.param([100] * 5 + [80] * 6 + [62] * 3, [5, 11], id="two drops"),
        pytest.param([100] * 8 + [85] * 2, [8], id="two newest"),
        pytest.param([100] * 8 + [118, 80, 80], [9], id="stray point before a drop"),
        pytest.param([100] * 2 + [33], [2], id="newest of three"),
        pytest.param([100] * 17 + [33], [17], id="newest"),
        pytest.param([100] * 17 + [300], [17], id="newest, upwards"),
        pytest.param([100] * 8 + [50, 20], [8, 9], id="two falls running"),
        pytest.param([100] * 8 + [33] + [100] * 8 + [33], [17], id="newest after one old dip"),
        pytest.param(([100] * 5 + [33]) * 4, [], id="newest is a habitual outlier"),
        pytest.param([100] * 8 + [33, 100], [], id="newest ends a one-point dip"),
        pytest.param([100] * 17 + [85], [], id="newest may be an outlier"),
    ],
)
def test_short_histories(levels, expected):
    assert indices(noisy(levels, 0.004)) == expected


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([], []),
        ([1], []),
        ([1, 9], []),
        ([7] * 50, []),
        ([0] * 50, []),
        ([math.nan] * 9, []),
        ([100] * 20 + [98] * 20, [20]),
        ([100] * 20 + [99] * 20, []),
        ([5] * 9 + [0] * 9, [9]),
        ([5] * 9 + [0] + [5] * 9 + [4] * 9, [19]),
        ([-5] * 9 + [-9] * 9, [9]),
        ([-1] * 9 + [1] * 9, [9]),
        ([1e308] * 5 + [-1e308] * 5, [5]),
        ([1e-300] * 5 + [1e300] * 5, [5]),
        ([9, None, 9, math.inf, 9, 9, math.nan, 3, -math.inf, 3, 3], [7]),
    ],
)
@pytest.mark.filterwarnings("error")
def test_unusual_values(values, expected):
    assert indices(values) == expected


def test_lists_and_arrays_agree():
    values = [100, 101, 99, 100, 100, 60, 61, 60, 59]
    frozen = np.array(values, float)
    frozen.flags.writeable = False
    for form in (tuple(values), np.array(values), np.float32(values), np.repeat(values, 2)[::2], frozen):
        assert detect_changes(form) == detect_changes(values) != []


def test_a_table_is_refused():
    with pytest.raises(ValueError, match="one dimension"):
        detect_changes([[1, 2], [3, 4]])


@pytest.mark.parametrize(
    "make",
    [
        pytest.param(lambda rng: rng.normal(100, 3, 200), id="normal"),
        pytest.param(lambda rng: 100 + rng.standard_t(3, 200), id="heavy tails"),
        pytest.param(lambda rng: rng.normal(100, 1, 200) - 8 * (rng.random(200) < 0.3), id="two modes"),
        pytest.param(lambda rng: 100 + np.convolve(rng.normal(0, 2, 219), 0.6 ** np.arange(20), "valid"), id="sticky"),
        pytest.param(lambda rng: np.round(rng.normal(10.3, 0.5, 200)), id="rounded"),
        pytest.param(lambda rng: rng.normal(0, 1, 200), id="around zero"),
        pytest.param(lambda rng: rng.normal(np.linspace(100, 80, 200), 0.5), id="drift"),
        pytest.param(lambda rng: rng.normal(np.interp(range(200), [50, 150], [100, 90]), 0.3), id="drift that ends"),
    ],
)
def test_noise_and_drift_raise_few_alarms(make):
    rng = np.random.default_rng(1)
    assert sum(len(indices(make(rng))) for _ in range(250)) <= 15  # 0.3 in 1,000 points


def test_a_step_shows_through_drift():
    assert indices(noisy(np.linspace(100, 80, 200) * np.repeat([1, 0.9], 100), 0.005)) == [100]


def test_a_long_series_with_many_levels():
    levels = np.exp(np.cumsum(np.random.default_rng(2).choice([-0.2, 0.2], 1000)))
    assert indices(noisy(np.repeat(levels, 100))) == list(range(100, 100_000, 100))


@given(st.lists(st.tuples(st.floats(), st.integers(1, 6)), max_size=12))
def test_any_floats_give_ordered_steps_at_real_points(runs):
    values = [value for value, count in runs for _ in range(count)]
    found = detect_changes(values)
    assert [step.index for step in found] == sorted({step.index for step in found})
    for step in found:
        assert step.index > 0 and math.isfinite(values[step.index])
        assert 0 < step.sigmas < math.inf


@given(st.integers(0, 1000), st.floats(1e-9, 1e9))
def test_the_unit_does_not_matter(seed, unit):
    values = noisy([100] * 30 + [90] * 5 + [100] * 30, 0.02, seed)
    assert indices(values * unit) == indices(values)


def test_works_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "file").touch()
    nowhere = {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator", "NUMBA_CACHE_DIR": f"{tmp_path}/file/cache"}
    (tmp_path / "loop.py").write_text(
        "from vkwatch.analysis.stats.compiling import quickest\n"
        "compiled = quickest(lambda n: n + 1, points=10**6)\n"
        "print([compiled(4), len(compiled.signatures)])"
    )
    assert json.loads(subprocess.check_output([sys.executable, "loop.py"], env=os.environ | nowhere)) == [5, 1]


def test_a_little_work_loads_neither_numba_nor_scipy():
    code = "import sys, vkwatch.analysis as a; print(len(a.detect_changes([9] * 50 + [3] * 50)), *sys.modules)"
    count, *modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert count == "1" and not {"numba", "scipy"} & set(modules)


def test_python_and_numba_agree(monkeypatch):
    series = [one["values"][:60] for one in generate(5, 60)]
    series += [np.round(noisy([20] * 20 + [18] * 20, 0.03, seed)) for seed in range(20)]
    monkeypatch.setattr(compiling, "_POINTS_IN_PYTHON", 0)
    compiled = list(map(indices, series))
    monkeypatch.setattr(compiling, "_POINTS_IN_PYTHON", math.inf)
    assert list(map(indices, series)) == compiled


def simulated(seed, number):
    series = generate_one(seed, number)
    return series["values"], series["annotations"]["truth"]


# Switching off any of these lowers a score of benchmarks/detection/detection.py, or loses the newest point's step.
RULES = [
    ("rounds", 1, simulated(101, 809)),
    ("correlation_price", 0, simulated(105, 192)),
    ("correlation_doubt", 0, simulated(101, 205)),
    ("pruning", 1, simulated(104, 497)),
    ("widening", 0, simulated(102, 524)),
    ("habit_weight", 0, simulated(101, 667)),
    ("outlier_price", 99, simulated(103, 776)),
    ("slope_doubt", 1e-09, simulated(101, 847)),
    ("sharpness", 0, simulated(104, 372)),
    ("clip", 1000.0, simulated(101, 19)),
    ("dip_price", 1, simulated(101, 107)),
    ("late_price", 1, simulated(101, 186)),
    ("length_price", 0, simulated(101, 261)),
    ("standard_errors", 0, simulated(106, 596)),
    ("beside_slope", 0, simulated(107, 900)),
    ("slope_points", 2, simulated(101, 847)),
    ("early_step", 0, simulated(101, 43)),
    ("smallest_step", 0, simulated(101, 95)),
    ("lone_step", 9, (noisy([100] * 17 + [33]), [17])),
]


@pytest.mark.parametrize(("rule", "off", "case"), RULES, ids=[rule for rule, _, _ in RULES])
def test_a_series_is_misread_without_it(monkeypatch, rule, off, case):
    def is_right():
        found = indices(values)
        return len(found) == len(truth) == matches(truth, found, 5)

    values, truth = case
    monkeypatch.setattr(compiling, "_POINTS_IN_PYTHON", math.inf)
    assert is_right()
    for module in (segmentation, steps):
        monkeypatch.setattr(module, "THRESHOLDS", THRESHOLDS._replace(**{rule: off}))
    assert not is_right()


def test_a_far_outlier_costs_a_little_more_than_a_near_one():
    losses = segmentation._loss_table(np.zeros(50), sigma=1.0, penalty=8.0)
    near, far = (losses[segmentation._bin(sigmas)] for sigmas in (15, 60))
    assert near < far < 8


def test_the_benchmark_meets_its_accuracy_targets():
    script = Path(__file__).parents[3] / "benchmarks/detection/detection.py"
    words = subprocess.check_output([sys.executable, "-B", script, "vkwatch"], text=True).split()
    assert float(words[words.index("F1") + 1]) >= 0.88
    assert float(words[words.index("alarms") + 1]) <= 0.3
