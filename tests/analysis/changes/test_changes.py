"""What counts as a change, in one series and across many."""

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from factories import GPU, make_run, subject
from histories import changes_after, crash, noisy, outline, recorded, run_of, runs_of
from vkwatch.analysis.changes.series.families import summarise
from vkwatch.analysis.changes.series.levels import Setting, epoch_table
from vkwatch.analysis.changes.series.signals import Summary
from vkwatch.data.model.hardware import Device
from vkwatch.data.model.points import POINT
from vkwatch.data.model.runs import Build, Failure, Model
from vkwatch.data.model.series import Series

OTHER = Device(name="Other GPU", driver="radv")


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
)  # fmt: skip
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


def models(values, sigma, count, **fields):
    return [
        run_of(100 + index, [(subject(model=Model(label=f"model {model}")), value)], **fields)
        for model in range(count)
        for index, value in enumerate(noisy(values, sigma, seed=model))
    ]


def test_forty_series_are_one_change_that_names_what_it_spares(store):
    falling, level = [50] * 20 + [40] * 6, [50] * 26
    [change] = changes_after(
        store,
        models(falling, 0.02, 40),
        runs_of(noisy([30] * 4 + [24] * 2), step=5, machine="sparse", device=Device(name="Third GPU")),
        runs_of(noisy(level), policy="device-local", test="tg128"),
        runs_of(noisy(level), machine="other", device=OTHER),
        runs_of(noisy(level[:10]), machine="retired", device=Device(name="Old GPU")),
    )
    assert outline([change]) == [("regression", "confirmed", 119, 120)]
    assert len(change.shifts) == 41
    assert change.spares == ("Other GPU", "device-local policy")
    assert "default policy only" in change.headline


def test_siblings_show_what_one_series_cannot(store):
    assert changes_after(store, models([50, 50, 50, 47], 0.015, 1, machine="alone")) == []
    assert outline(changes_after(store, models([50, 50, 50, 47], 0.015, 30))) == [("regression", "suspected", 102, 103)]


def test_siblings_vouch_for_a_dip_of_one_build(store):
    assert outline(changes_after(store, models([50, 50, 35, 50], 0.01, 6))) == [("regression", "recovered", 101, 102)]


def test_noisy_siblings_raise_the_bar(store):
    assert changes_after(store, models([50, 50], 0.12, 40)) == []


def test_size_and_breadth_rank_changes(store):
    found = changes_after(
        store,
        runs_of([50, 50, 40, 40, 40, 40, 40, 40], test="narrow"),
        models([50, 50, 50, 50, 40, 40, 40, 40], 0.003, 8),
        runs_of([50, 50, 50, 50, 50, 50, 10, 10], test="deep"),
        runs_of([50, 50, 50, 500, 500, 500, 500, 500], test="better"),
    )
    assert [change.shifts[0].series.test for change in found] == ["deep", "tg128", "narrow", "better"]


def test_a_partial_fix_leaves_the_rest_open(store):
    found = changes_after(store, runs_of([50, 50, 20, 20, 50, 50]), runs_of([50, 50, 20, 20, 20, 20], test="pp512"))
    assert [(change.state, change.shifts[0].series.test) for change in found] == [
        ("confirmed", "pp512"),
        ("recovered", "tg128"),
    ]


def test_the_first_series_is_the_one_in_the_headline(store):
    [change] = changes_after(
        store, [make_run(100, {"pp1": 55, "tg128": 51})], [make_run(101, {"pp1": 15, "tg128": 15})]
    )
    assert change.headline.startswith("tg128 3.4x slower")
    assert [shift.series.test for shift in change.shifts] == ["tg128", "pp1"]


def test_a_better_policy_needs_no_history(store):
    [change] = changes_after(
        store,
        [make_run(Build(), {"tg128": 14.6, "pp512": 400, "pp16": 100})],
        [make_run(Build(), {"tg128": 50, "pp512": 405, "pp16": 88}, policy="device-local")],
        [make_run(Build(), {"tg128": 15.5, "pp512": 40}, policy="prefer-host")],
    )
    assert (change.kind, change.gates) == ("policy", False)
    assert change.headline.startswith("tg128 3.4x faster on Test GPU with GGML_VK_DISABLE_HOST_VISIBLE_VIDMEM=1")
    assert [(shift.series.test, shift.before, shift.after) for shift in change.shifts] == [("tg128", 14.6, 50)]
    assert [shift.series.test for shift in change.costs] == ["pp16"]


def test_policies_are_compared_on_one_build_and_device_only(store):
    assert not changes_after(
        store,
        [make_run(100, {"tg128": 15}), make_run(101, {"tg128": 50}, policy="device-local")],
        [make_run(100, {"tg128": 50}, policy="device-local", device=OTHER)],
    )


def test_a_policy_finding_ends_when_the_default_catches_up(store):
    [first] = changes_after(store, runs_of([15, 15]), runs_of([50, 50], policy="device-local"))
    later = changes_after(store, runs_of([50], first=102), runs_of([50], first=102, policy="device-local"))
    assert [(change.id, change.state) for change in later if change.kind == "policy"] == [(first.id, "recovered")]


def test_failures_are_changes_by_signature(store):
    found = changes_after(
        store,
        runs_of([50, 50]),
        runs_of([50, 50], machine="other"),
        runs_of([50, 50], test="pp512"),
        [crash(102), crash(103), crash(102, machine="other"), crash(102, "lost", "device_lost", subject("pp512"))],
    )
    assert outline(found) == [("failure", "confirmed", 101, 102), ("failure", "suspected", 101, 102)]
    assert [(len(change.shifts), change.failure.kind, change.gates) for change in found] == [
        (2, "assert", True),
        (1, "device_lost", True),
    ]
    later = changes_after(store, runs_of([50], first=104, test="pp512"))
    assert (later[-1].id, later[-1].state) == (found[1].id, "recovered")


def test_what_never_passed_is_no_change(store):
    assert changes_after(store, [crash(100), crash(101)]) == []


def test_a_crash_that_reruns_do_not_show_is_dropped(store):
    assert (
        changes_after(store, runs_of([50, 50]), [crash(102)], runs_of([[50, 50]], first=102, purpose="confirm")) == []
    )


def test_a_crash_log_that_names_no_test_follows_the_machines_passes(store):
    log = crash(102, about=subject(None, model=None, unit=None))
    assert changes_after(store, [log]) == []
    assert outline(changes_after(store, runs_of([50, 50]))) == [("failure", "suspected", 101, 102)]


def test_wrong_output_is_never_a_baseline(store):
    wrong = Failure(kind="wrong_output", signature="check failed")
    broken = [run_of(build, [(subject(), 150), (subject("pp512"), None)], failure=wrong) for build in (102, 103)]
    found = changes_after(store, runs_of([50, 50]), broken, runs_of([50, 50], first=104))
    assert outline(found) == [("failure", "recovered", 101, 102)]


def placed(build, first, second, cpu):
    sizes = {"model on Vulkan0": first, "model on Vulkan1": second, "model on CPU": cpu}
    about = {"benchmark": "placement", "unit": "B", "better": "neither"}
    return run_of(build, [(subject(test, **about), size * 2**30) for test, size in sizes.items()])


@pytest.mark.parametrize(
    ("places", "expected"),
    [
        ([(8, 8, 1), (16, 0, 1)], [("regression", "suspected", 100, 101)]),
        ([(16, 0, 1), (4, 0, 13), (4, 0, 13)], [("regression", "confirmed", 100, 101)]),
        ([(4, 0, 13), (16, 0, 1)], [("improvement", "suspected", 100, 101)]),
        ([(8, 8, 1), (16, 0, 1), (8, 8, 1)], [("regression", "recovered", 100, 101)]),
        ([(8, 8, 1), (8.1, 7.9, 1)], []),
    ],
)
def test_a_model_that_moves_is_a_change(store, places, expected):
    assert outline(changes_after(store, [placed(100 + i, *place) for i, place in enumerate(places)])) == expected


def test_a_benchmark_with_no_build_changes_with_its_machine(store):
    def copies(value, memory):
        return [make_run(Build(), {"host_write": value}, environment=recorded(memory_class=memory), device=GPU)]

    [change] = changes_after(store, copies(20, "full_bar"), copies(5, "small_bar"))
    assert (change.cause, change.differences[0].text) == ("environment", "resizable BAR off")


@pytest.mark.parametrize("width", [3, 5, 10, 30])
def test_a_steep_ramp_is_not_lost(store, width):
    values = [50 - 10 * min(max(index - 60, 0) / width, 1) for index in range(120)]
    found = changes_after(store, runs_of(noisy(values)))
    assert found and all(change.is_bad and change.is_open for change in found)


def test_an_outlier_beside_a_step_does_not_split_the_change(store):
    early = noisy(([50] * 14 + [38]) * 2 + [50] * 9 + [39] + [40] * 20)
    assert len(changes_after(store, models([50] * 40 + [40] * 20, 0.01, 3), runs_of(early))) == 1


@given(
    st.lists(
        st.tuples(
            st.integers(0, 25), st.floats(-1e9, 1e9, width=32) | st.just(np.nan), st.integers(0, 2), st.booleans()
        )
    )
)
def test_any_runs_can_be_summarised(runs):
    points = np.zeros(len(runs), POINT)
    for name, column in zip(("build", "value", "environment", "control"), zip(*runs, strict=True), strict=False):
        points[name] = column
    points["position"], points["run"], points["time"] = points["build"], range(len(runs)), range(len(runs))
    unknown = dict.fromkeys(("device", "device_id", "driver", "model", "unit"))
    series = Series(id="a", machine="m", policy="default", benchmark="b", test="t", **unknown)
    summary = summarise({1: series}, {1: points}, Setting(epoch_table({1: 1, 2: 2}), None))[1]
    assert msgspec.json.decode(msgspec.json.encode(summary), type=Summary) == summary
    assert all(0 <= clue.score() <= 9 and (clue.start or clue.end).build <= clue.end.build for clue in summary.clues)


def test_hashes_are_ordered_by_commit_date_or_said_to_be_left_out(vkwatch, tmp_path):
    rows = [f"abcdef{day:02},2026-01-{day:02},tg128,{50 if day < 6 else 30}\n" for day in range(10, 0, -1)]
    for column in ("date", "commit_date"):
        (tmp_path / f"{column}.csv").write_text(f"commit,{column},test,value\n{''.join(rows)}")
    vkwatch("import", "date.csv", "--db", "unordered.duckdb")
    assert "Not analysed: 10 builds" in vkwatch("changes", "--db", "unordered.duckdb").stdout
    vkwatch("import", "commit_date.csv")
    [change] = vkwatch("changes", "--json").json
    assert (change["to"]["commit"], change["headline"]) == ("abcdef06", "tg128 1.7x slower")


def test_a_variant_far_ahead_is_pointed_out_and_leads_with_a_quoted_test_as_a_policy(vkwatch, tmp_path):
    (tmp_path / "a.md").write_text("| test | old code t/s | patch t/s |\n| pp1 | 15 | 55 |\n| tg128 | 15 | 51 |\n")
    vkwatch("import", "a.md")
    said = vkwatch("changes").stdout
    assert "'patch' beats 'old code' by up to 3.7x (pp1). See `vkwatch compare 'old code' patch`" in said
    vkwatch("import", "a.md", "--map", "patch=policy=device-local", "--map", "old code=policy=default")
    [change] = vkwatch("changes", "--json").json
    assert change["headline"].startswith("tg128 3.4x faster with")
    assert change["headline"].endswith("(the device-local policy), in 2 series")


def test_a_flaky_failure_is_one_change_that_keeps_its_ids_and_hides_no_lasting_one(store):
    shown = []
    for build in range(100, 150, 10):
        shown.append(changes_after(store, runs_of([50] * 9, first=build, environment=recorded()), [crash(build + 9)]))
        assert shown[-1][0].gates
    [flaky] = changes_after(store, runs_of([50, 50], first=150))
    assert (flaky.flakes, flaky.cause, flaky.end.number, flaky.recovered.number) == (5, "unknown", 109, 150)
    assert "now and then" in flaky.headline
    assert flaky.id == shown[0][0].id
    assert {change.id for changes in shown for change in changes} <= {flaky.id, *flaky.aliases}
    found = changes_after(store, [crash(build) for build in (152, 153, 154)])
    assert outline(found) == [("failure", "confirmed", 151, 152), ("failure", "recovered", 108, 109)]
