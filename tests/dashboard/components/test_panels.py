import csv
import io
from dataclasses import replace

import plotly.graph_objects as go
import pytest

from factories import make_run
from fleet import FIRST, LAST, STEP, UPDATE
from vkwatch.dashboard.components.addresses import live
from vkwatch.dashboard.components.panels import CSV_HEADER, WHOLE_SPAN, csv_rows, panels_of, timeline_of
from vkwatch.dashboard.components.spreadsheet import csv_text
from vkwatch.data.model.runs import Build


def drawn(snapshot, machine="box", test="tg128", settings=None, span=WHOLE_SPAN, **options):
    """The figure, checked against Plotly's schema."""
    wanted = (machine, test, settings or {})
    keys = {key for key, s in snapshot.series.items() if (s.machine, s.test, s.settings) == wanted}
    [panel] = panels_of(snapshot, keys)
    return go.Figure(replace(timeline_of(snapshot, panel, snapshot.changes(), live, span), **options).draw().to_dict())


def lines(figure):
    return {trace.name: trace for trace in figure.data if trace.mode == "lines+markers"}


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


def test_a_build_that_nobody_named_is_drawn(snapshot_of):
    [_, point] = drawn(snapshot_of([make_run(Build())])).data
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


def test_controls_are_not_points(snapshot_of):
    runs = [make_run(1000), make_run(1001), make_run(1000, {"tg128": 5.0}, purpose="control")]
    assert list(lines(drawn(snapshot_of(runs)))["default"].y) == [50, 50]


def test_names_stay_text_in_a_figure_and_its_csv(snapshot_of):
    hostile = '=<a href="https://example.org">x</a>'
    snapshot = snapshot_of([make_run(Build(label=hostile), policy=hostile), make_run(1000, policy=hostile)])
    assert "<a href" not in str(drawn(snapshot).to_dict())
    rows = list(csv.DictReader(io.StringIO(csv_text(CSV_HEADER, csv_rows(snapshot, snapshot.series)))))
    assert [(row["policy"], row["build"]) for row in rows] == [(f"'{hostile}", "b1000"), (f"'{hostile}", f"'{hostile}")]


def test_a_first_page_shows_each_devices_main_tests(fleet):
    first = [fleet.series[panel[0]] for panel in panels_of(fleet, set(fleet.series))[:4]]
    assert [(s.machine, s.test) for s in first] == [(m, t) for m in ("desk", "laptop") for t in ("tg128", "pp512")]
