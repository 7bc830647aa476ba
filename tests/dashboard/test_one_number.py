"""Wherever a figure stands beside a build's name, it is the same figure: the median of its runs, without controls."""

from html import unescape

import httpx
import numpy as np
import pytest

from factories import make_run
from github_stand_in import GitHubStandIn
from serving import Server
from vkwatch.dashboard.components.addresses import live
from vkwatch.dashboard.components.cards import change_cards
from vkwatch.dashboard.components.grid import grid_rows, grid_table
from vkwatch.dashboard.components.panels import timeline_of
from vkwatch.dashboard.components.snapshot import take_snapshot
from vkwatch.dashboard.figures.sparkline import sparkline
from vkwatch.dashboard.figures.style import WORSE
from vkwatch.dashboard.views.point import point_details
from vkwatch.data.store.charts import Point
from vkwatch.data.store.database import Store
from vkwatch.data.store.ingest import add_runs

# Neither figure is a mean of its build's runs, a median without the reruns or with the controls, or a neighbour's.
BEFORE, AFTER = 50.4, 20.3
EARLIER, LATER = [50.0, 49.9, 50.1, 50.0, 49.8, 50.1, 49.9], [19.9, 20.0, 19.8]
VALUES = [*EARLIER, BEFORE, AFTER, *LATER]
LAST_GOOD, FIRST_BAD = 1007, 1008


def runs_at(build, figures, purpose="history"):
    return [make_run(build, {"tg128": figure}, purpose=purpose) for figure in figures]


@pytest.fixture(scope="module")
def snapshot(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("one-number") / "store.duckdb")
    runs = [run for build, value in enumerate(EARLIER, 1000) for run in runs_at(build, [value])]
    runs += runs_at(LAST_GOOD, [50.2, 50.4, 50.9])
    runs += runs_at(FIRST_BAD, [20.0, 20.2, 20.4, 20.1, 34.0])
    runs += runs_at(FIRST_BAD, [20.3, 20.6], "confirm")
    runs += runs_at(LAST_GOOD, [49.2, 49.3, 49.4], "control")
    runs += [run for build, value in enumerate(LATER, FIRST_BAD + 1) for run in runs_at(build, [value])]
    add_runs(store, runs)
    return take_snapshot(store)


def test_the_card_and_its_sparkline(snapshot):
    card = unescape(change_cards(snapshot, snapshot.changes(), live))
    assert f"b{LAST_GOOD} to b{FIRST_BAD} · {BEFORE} → {AFTER} t/s" in card
    assert sparkline(np.array(VALUES), len(EARLIER) + 1, WORSE) in card


def test_the_timeline_and_its_points(snapshot):
    [series] = snapshot.series
    figure = timeline_of(snapshot, (series,), snapshot.changes(), live).draw()
    [line] = [trace for trace in figure.data if trace.mode == "lines+markers"]
    assert list(line.y) == VALUES
    for build, value in ((LAST_GOOD, BEFORE), (FIRST_BAD, AFTER)):
        assert f"<b>{value} t/s</b>" in point_details(snapshot, Point(series, snapshot.find_build(f"b{build}")))


@pytest.mark.parametrize(("build", "value"), [(LAST_GOOD, BEFORE), (FIRST_BAD, AFTER)])
def test_the_grid(snapshot, build, value):
    rows = grid_rows(snapshot, snapshot.find_build(f"b{build}"))
    assert f"{value} t/s at b{build} to {LATER[-1]} t/s" in grid_table(snapshot, rows, live)


def test_compare_and_changes(snapshot, vkwatch):
    options = "--json", "--db", snapshot.store.path
    [row] = vkwatch("compare", f"b{LAST_GOOD}", f"b{FIRST_BAD}", *options).json["rows"]
    assert (row["a"]["value"], row["b"]["value"]) == (BEFORE, AFTER)
    [change] = vkwatch("changes", *options).json
    assert [(series["before"], series["after"]) for series in change["series"]] == [(BEFORE, AFTER)]


def test_the_api(snapshot):
    with Server("--db", snapshot.store.path) as server, httpx.Client(base_url=server.url, timeout=120) as client:
        [change] = client.get("/api/changes").json()
        [series] = change["series"]
        points = client.get(f"/api/series/{series['id']}").json()["points"]
    assert (series["before"], series["after"]) == (BEFORE, AFTER)
    assert [point["value"] for point in points] == VALUES


def test_an_alert(snapshot, vkwatch):
    with GitHubStandIn() as github:
        vkwatch("alert", "--db", snapshot.store.path, env=github.env)
    [issue] = github.issues
    assert f"| {BEFORE} t/s | {AFTER} t/s |" in issue["body"]


def test_a_point_with_more_runs_than_its_table_lists(snapshot_of):
    snapshot = snapshot_of(runs_at(1000, [20.0] * 31 + [30.0] * 30))
    assert "<b>20 t/s</b>" in point_details(snapshot, Point(*snapshot.series, *snapshot.builds))
