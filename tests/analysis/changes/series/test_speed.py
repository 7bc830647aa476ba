"""What counts as a change of speed in one series."""

import pytest

from factories import make_run, subject
from histories import changes_after, noisy, outline, run_of, runs_of
from vkwatch.data.model.runs import Build


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([50, 17], [("regression", "suspected", 100, 101)]),
        ([50, 47], []),
        ([[50, 50.2, 49.9], [45, 45.1, 44.8]], [("regression", "suspected", 100, 101)]),
        ([[50, 56, 44], [45, 51, 40]], []),
        ([50, 50.3, 49.8, 17], [("regression", "suspected", 102, 103)]),
        ([50, 50.3, 49.8, [17, 17.1]], [("regression", "confirmed", 102, 103)]),
        ([50, 50.3, 49.8, [17, 50.1]], []),
        ([50, 50.3, 17, 17.1], [("regression", "confirmed", 101, 102)]),
        ([50, 50.3, 49.8, 46, 46.2, 45.9], [("regression", "confirmed", 102, 103)]),
        ([50, 50.3, 75, 75.4], [("improvement", "confirmed", 101, 102)]),
        ([56, 6.3, 56], [("regression", "recovered", 100, 101)]),
        ([50, 50.3, 49.8, 35, 50.1, 50], []),
        ([50, 50.3, 49.8, [35, 35.2], 50.1, 50], [("regression", "recovered", 102, 103)]),
        ([50, 50.3, 30, 30.1, 30, 50.1, 50], [("regression", "recovered", 101, 102)]),
        ([50, 50, 20, 20, 30, 30], [("regression", "confirmed", 101, 102), ("improvement", "confirmed", 103, 104)]),
        ([50, 50, 20, 20, 70, 70], [("improvement", "confirmed", 103, 104), ("regression", "recovered", 101, 102)]),
        ([50, 22, 50, 50, 50, 50, 36, 35, 35, 35, 34.6, 35.5], [("regression", "confirmed", 105, 106)]),
        ([50, 50.3, 150, 49.8, 50], []),
        ([50, 58, 44, 53, 41, 57, 46, 42], []),
        ([50, 50, 0, 0], [("regression", "confirmed", 101, 102)]),
        ([50] * 30, []),
        ([50, 1e308, 1e-320, 50], []),
        (noisy([50] * 300), []),
        (noisy([50] * 60 + [17]), [("regression", "suspected", 159, 160)]),
        (noisy([50] * 60 + [45]), [("regression", "suspected", 159, 160)]),
        (noisy([50] * 60 + [47.5] * 20), [("regression", "confirmed", 159, 160)]),
        (noisy([50] * 30 + [30] + [50] * 30), []),
        (noisy([50] * 30 + [10] + [50] * 30), [("regression", "recovered", 129, 130)]),
        (noisy([50] * 30 + [35] * 2 + [50] * 30), [("regression", "recovered", 129, 130)]),
        (
            noisy([50] * 30 + [40] * 9 + [30] * 9 + [50] * 5),
            [("regression", "recovered", 138, 139), ("regression", "recovered", 129, 130)],
        ),
        (noisy(([50] * 11 + [30]) * 6), []),
        (noisy(([50] * 11 + [25]) * 6 + [50] * 5 + [16]), [("regression", "suspected", 176, 177)]),
    ],
)
def test_one_series(store, values, expected):
    assert outline(changes_after(store, runs_of(values))) == expected


def test_two_drops_in_a_sparse_range_are_both_found(store):
    values = [1480, 1505, 1500, 1491, 1493, 1197, 1199, 1200, 1225, 1230, 1232, 963, 966, 964]
    found = [change for change in changes_after(store, runs_of(values, step=40)) if change.kind == "regression"]
    assert sorted(outline(found)) == [("regression", "confirmed", 260, 300), ("regression", "confirmed", 500, 540)]


@pytest.mark.parametrize(("count", "total", "sigma"), [(10, 0.2, 0.003), (60, 0.15, 0.01), (400, 0.1, 0.01)])
def test_slow_drift_is_drift(store, count, total, sigma):
    [change] = changes_after(store, runs_of(noisy([50 * (1 - total * i / count) for i in range(count)], sigma)))
    assert (change.kind, change.gates, change.is_bad) == ("drift", False, True)
    assert change.shifts[0].ratio == pytest.approx(1 - total, abs=0.3 * total)


def test_direction_follows_the_unit(store):
    seconds = subject("VAE", benchmark="command", unit="s", better="lower")
    [change] = changes_after(store, [run_of(100 + i, [(seconds, value)]) for i, value in enumerate([13, 13.1, 40, 40])])
    assert (change.kind, change.headline) == ("regression", "VAE 3.1x slower on Test GPU")


def test_variants_never_join_the_history(store):
    patched = make_run(Build(number=103, label="patch"), {"tg128": 10})
    assert changes_after(store, runs_of([50, 50, 50, 50]), [patched]) == []


@pytest.mark.parametrize("width", [3, 5, 10, 30])
def test_a_steep_ramp_is_not_lost(store, width):
    values = [50 - 10 * min(max(index - 60, 0) / width, 1) for index in range(120)]
    found = changes_after(store, runs_of(noisy(values)))
    assert found and all(change.is_bad and change.is_open for change in found)


@pytest.mark.parametrize("before", [3, 8, 40])
@pytest.mark.parametrize("levels", [(40, 30), (46, 42), (25, 22)])
def test_two_drops_at_consecutive_builds_are_both_confirmed(store, before, levels):
    found = changes_after(store, runs_of(noisy([50] * before + [levels[0]] + [levels[1]] * 5, 0.004)))
    last_good = 99 + before
    assert sorted(outline(found)) == [
        ("regression", "confirmed", build, build + 1) for build in (last_good, last_good + 1)
    ]


@pytest.mark.parametrize("spread", [0.002, 0.01, 0.02])
def test_a_short_history_uses_its_repeats(store, spread):
    runs = [[value * (1 - spread), value, value * (1 + spread)] for value in (719, 745, 722, 785)]
    [change] = changes_after(store, runs_of(runs))
    assert (change.kind, change.is_open, change.span) == ("improvement", True, "b102 to b103")


def test_a_step_shows_the_medians_of_the_builds_that_it_names(store):
    runs = runs_of([50, 50.1, 49.9, [50.4, 50.2, 50.5], [20, 20.1], 21, 21.2])
    [change] = changes_after(store, runs, runs_of([[20.3, 20.4, 20.5]], first=104, purpose="confirm"))
    assert (change.span, change.shifts[0].before, change.shifts[0].after) == ("b103 to b104", 50.4, 20.3)
