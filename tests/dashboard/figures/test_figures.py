"""What the pages are drawn from, without a browser."""

import csv
import io
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta

import numpy as np
import plotly.graph_objects as go
import pytest
from hypothesis import given
from hypothesis import strategies as st

from factories import make_run, subject
from fleet import ASSERTION, FIRST, LAST, STEP, UPDATE, fleet_runs
from vkwatch.analysis.compare.sides import Side
from vkwatch.collectors.machine.lock import machine_lock
from vkwatch.dashboard import names, warming
from vkwatch.dashboard.addresses import live
from vkwatch.dashboard.bandwidth import curves_of, transfer_series, transfers_of
from vkwatch.dashboard.figures.curves import bandwidth_figure, sweep_figure
from vkwatch.dashboard.figures.style import policy_palette
from vkwatch.dashboard.figures.thinning import thin
from vkwatch.dashboard.grid import cell_texts, grid_rows
from vkwatch.dashboard.markup import linkified, outside_link, table
from vkwatch.dashboard.panels import CSV_HEADER, csv_rows, panels_of, timeline_of
from vkwatch.dashboard.ratios import find_sweeps
from vkwatch.dashboard.snapshot import take_snapshot
from vkwatch.dashboard.spreadsheet import csv_text
from vkwatch.data.model.runs import Build, Measurement, Run
from vkwatch.data.model.series import Aliases
from vkwatch.data.store.changes import read_changes
from vkwatch.data.store.database import Store
from vkwatch.data.store.derive import set_aliases
from vkwatch.data.store.ingest import add_runs
from vkwatch.jobs.compare.stored import compare_stored


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("fleet") / "store.duckdb")
    add_runs(store, fleet_runs())
    return take_snapshot(store)


def snapshot_of(store, runs):
    add_runs(store, runs)
    return take_snapshot(store)


def drawn(snapshot, machine="box", test="tg128", settings=None, **options):
    """The figure, checked against Plotly's schema."""
    wanted = (machine, test, settings or {})
    keys = {key for key, s in snapshot.series.items() if (s.machine, s.test, s.settings) == wanted}
    [panel] = panels_of(snapshot, keys)
    return go.Figure(timeline_of(snapshot, panel, snapshot.changes(), live, **options).draw().to_dict())


def lines(figure):
    return {trace.name: trace for trace in figure.data if trace.mode == "lines+markers"}


@given(st.integers(300, 5000), st.lists(st.floats(0.01, 0.99), min_size=1, max_size=4), st.integers(0, 99))
def test_thinning_keeps_every_level_and_a_lone_dip(count, places, seed):
    values = np.random.default_rng(seed).normal(100, 0.1, count)
    for place in places:
        values[int(place * count) :] *= 0.8
    dip = seed * (count - 1) // 99
    values[dip] = 1
    kept = thin(values, 200)
    assert len(kept) <= 202
    assert {0, dip, count - 1} <= set(kept)
    # Nothing that was dropped lies outside the points kept near it.
    reach = count // 50 + 1
    for index in range(0, count, 7):
        near = values[kept[abs(kept - index) <= reach]]
        assert near.min() <= values[index] <= near.max()


@given(st.integers(1, 1999))
def test_thinning_draws_a_step_at_its_own_build(step):
    values = np.random.default_rng(step).normal(100, 0.5, 2000)
    values[step:] *= 0.9
    assert {step - 1, step} <= set(thin(values, 200))


def test_timeline_has_a_line_for_each_policy_with_its_spread_and_commit(fleet):
    figure = drawn(fleet, "desk")
    default = lines(figure)["default"]
    assert set(lines(figure)) == {"default", "device-local"}
    assert default.y[STEP - FIRST - 1] == pytest.approx(50, rel=0.03)
    assert default.y[STEP - FIRST] == pytest.approx(14.7, rel=0.03)
    build = next(build for build in fleet.builds.values() if build.number == STEP)
    assert all(part in default.text[STEP - FIRST] for part in (f"b{STEP}", build.commit[:9], "3 runs", "t/s"))
    band = figure.data[0]
    assert band.fill == "toself" and band.y[0] > default.y[0] > band.y[-1]
    assert (figure.layout.yaxis.title.text, figure.layout.xaxis.ticktext[0]) == ("t/s", f"b{LAST}")
    [mark] = [note for note in figure.layout.annotations if "change?id=" in note.text]
    assert mark.x == STEP - FIRST - 0.5


def test_a_variant_stands_apart_from_the_mainline(fleet):
    figure = drawn(fleet, "desk")
    [patch] = [trace for trace in figure.data if trace.text and "my patch" in trace.text[0]]
    assert patch.mode == "markers" and patch.x[0] > max(lines(figure)["default"].x) + 1


def test_a_build_that_nobody_named_is_drawn(store):
    [_, point] = drawn(snapshot_of(store, [make_run(Build())])).data
    assert list(point.y) == [50] and "unknown build" in point.text[0]


def test_timeline_marks_environment_events_and_failures(fleet):
    figure = drawn(fleet, "laptop", "pp512", {"n_ubatch": "2048"})
    [event] = [note for note in figure.layout.annotations if "Environment" in note.hovertext]
    assert event.x == UPDATE - FIRST - 0.5 and "24.3" in event.hovertext
    [crosses] = [trace for trace in figure.data if trace.marker.symbol == "x"]
    assert list(crosses.x) == [LAST - FIRST - 2, LAST - FIRST - 1, LAST - FIRST]


def test_relative_scale_starts_at_the_first_build_of_the_span(fleet):
    default = lines(drawn(fleet, "desk", relative=True, span=(fleet.find_build(f"b{STEP - 1}"), None)))["default"]
    assert default.y[0] == pytest.approx(100) and default.y[1] == pytest.approx(29.4, rel=0.05)


def test_controls_are_not_points(store):
    runs = [make_run(1000), make_run(1001), make_run(1000, {"tg128": 5.0}, purpose="control")]
    assert list(lines(drawn(snapshot_of(store, runs)))["default"].y) == [50, 50]


def test_names_stay_text_in_a_figure_and_its_csv(store):
    hostile = '=<a href="https://example.org">x</a>'
    snapshot = snapshot_of(store, [make_run(Build(label=hostile), policy=hostile), make_run(1000, policy=hostile)])
    assert "<a href" not in str(drawn(snapshot).to_dict())
    rows = list(
        csv.DictReader(io.StringIO(csv_text(CSV_HEADER, csv_rows(snapshot, snapshot.histories(snapshot.series)))))
    )
    assert [(row["policy"], row["build"]) for row in rows] == [(f"'{hostile}", "b1000"), (f"'{hostile}", f"'{hostile}")]


def test_only_web_addresses_become_links():
    assert "<a" not in outside_link("x", "javascript:alert(1)") + table(["<a>"], [["<a>"]])
    assert linkified("<b> see https://example.org/a?b=1&c=2.").startswith(
        '&lt;b&gt; see <a href="https://example.org/a?b=1&amp;c=2"'
    )


def test_a_policy_keeps_its_look_as_others_arrive():
    earlier, later = policy_palette(["mine", "prefer-host"]), policy_palette(["mine", "default", "yours"])
    assert earlier.items() <= later.items()
    assert len({look.colour for look in later.values()}) == len({look.symbol for look in later.values()}) == 6


def test_a_first_page_shows_each_devices_main_tests(fleet):
    first = [fleet.series[panel[0]] for panel in panels_of(fleet, set(fleet.series))[:4]]
    assert [(s.machine, s.test) for s in first] == [(m, t) for m in ("desk", "laptop") for t in ("tg128", "pp512")]


def cells(snapshot, baseline=None):
    rows = grid_rows(snapshot, snapshot.find_build(baseline))
    return {(m.series.machine, m.series.policy, m.series.test, *m.series.settings): m for row in rows for m in row}


def test_grid_sets_the_newest_mainline_build_against_the_baseline(fleet):
    assert cells(fleet)["desk", "default", "tg128"].speed == pytest.approx(14.7 / 50, rel=0.03)
    assert cells(fleet, f"b{STEP}")["desk", "default", "tg128"].speed == pytest.approx(1, rel=0.03)
    assert cell_texts([cells(fleet)["laptop", "default", "pp512", "n_ubatch"]]) == ("fails", None)


def test_grid_takes_a_longer_time_as_slower(store):
    def timed(number, seconds):
        what = subject("decode", unit="s", better="lower")
        return Run(machine="box", build=Build(number=number), measurements=(Measurement(subject=what, value=seconds),))

    assert cell_texts(list(cells(snapshot_of(store, [timed(1000, 13.0), timed(1001, 40.0)])).values())) == (
        "−68%",
        "40 s",
    )


@pytest.mark.parametrize(("ratio", "text"), [(1.042, "+4.2%"), (0.29, "−71%"), (3.41, "3.4×"), (0.004, "−99.6%")])
def test_ratios_read_plainly(ratio, text):
    assert names.percent(ratio) == text


def test_a_policys_bandwidth_follows_it_out_of_a_small_bar(fleet):
    transfers, _ = transfers_of(fleet, frozenset(transfer_series(fleet)))
    by_memory = {curve.name: curve for curve in curves_of(fleet, transfers, "gpu_read", True)}
    by_policy = curves_of(fleet, transfers, "gpu_read", False)
    assert list(by_memory) == ["DL+HV+HC (default)", "DL (device-local)", "HV+HC (prefer-host)", "HV+HC+CA"]
    assert max(by_memory["DL+HV+HC (default)"].values) == 2**26 and max(by_policy[0].values) == 2**30
    assert by_policy[-1].look == by_memory["HV+HC (prefer-host)"].look == fleet.palette["prefer-host"]
    layout = go.Figure(bandwidth_figure(by_policy, "GB/s").to_dict()).layout
    assert (layout.xaxis.type, layout.yaxis.type, layout.yaxis.title.text) == ("log", "log", "GB/s")
    assert go.Figure(sweep_figure(by_policy, "size", "GB/s").to_dict()).layout.xaxis.title.text == "size"


def test_sweeps_are_found_over_prompt_size_depth_and_batch(store):
    subjects = [subject(test) for test in ("pp64", "pp512", "tg32", "tg32 @ d4096")]
    subjects.append(subject("pp512", settings={"n_ubatch": "128"}))
    measurements = tuple(Measurement(subject=each, value=10.0) for each in subjects)
    add_runs(
        store, [Run(machine="box", build=Build(number=number), measurements=measurements) for number in (1000, 1001)]
    )
    sweeps = find_sweeps(compare_stored(store, Side("b1000"), Side("b1001")).rows)
    assert {sweep.over: (sweep.subject, sorted(sweep.rows)) for sweep in sweeps} == {
        "prompt size (tokens)": ("ppN", [64, 512]),
        "depth (tokens)": ("tg32", [0, 4096]),
        "micro-batch size (tokens)": ("pp512", [128, 512]),
    }


def test_a_snapshot_is_shared_until_a_run_arrives(store):
    first = snapshot_of(store, [make_run(1000)])
    assert take_snapshot(store) is first
    second = snapshot_of(store, [make_run(1001)])
    assert [len(each.histories([1])[1].levels) for each in (first, second)] == [1, 2]


def test_machines_go_by_their_aliases_and_fall_stale(store):
    def ran(machine, days):
        return make_run(machine=machine, started_at=datetime.now(UTC) - timedelta(days=days))

    add_runs(store, [ran("old name", 9), ran("desk", 1), ran("silent", 3), make_run(machine="pasted")])
    set_aliases(store, Aliases(machine={"old name": "desk"}))
    machines = take_snapshot(store).machines
    assert {name: (each.runs, each.is_stale) for name, each in machines.items()} == {
        "desk": (2, False), "silent": (1, True), "pasted": (1, False),
    }  # fmt: skip


def test_failures_group_by_signature(fleet):
    [fault] = fleet.faults
    assert (fault.signature, fault.runs) == (ASSERTION.signature, 3)
    assert [fleet.builds[key].number for key in fault.builds] == [LAST - 2, LAST - 1, LAST]


def test_uploads_are_analysed_ahead_but_not_while_a_job_measures(store, monkeypatch):
    monkeypatch.setattr(warming, "QUIET_SECONDS", 0.02)
    add_runs(store, [make_run(1000 + n, {"tg128": 50.0 + n / 10 if n < 8 else 10.0}) for n in range(12)])
    with warming.kept_warm(store):
        with machine_lock(print):
            time.sleep(0.3)
            assert read_changes(store) == []
        for _ in range(1200):
            if changes := read_changes(store):
                break
            time.sleep(0.05)
    assert [change.kind for change in changes] == ["regression"]


def test_figures_and_the_report_do_not_load_streamlit():
    code = "import sys, vkwatch.dashboard.report, vkwatch.dashboard.bandwidth; sys.exit('streamlit' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
