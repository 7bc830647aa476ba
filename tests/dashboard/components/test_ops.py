import re

import pytest

from factories import MODEL, subject
from fleet import STEP, build, transfer_run
from fleet_profiles import PRODUCT, profile_runs
from vkwatch.dashboard.components import evidence
from vkwatch.dashboard.components.addresses import live
from vkwatch.dashboard.components.cards import change_cards
from vkwatch.dashboard.components.grid import grid_rows
from vkwatch.dashboard.components.ops import furthest, graphs_of
from vkwatch.dashboard.components.snapshot import take_snapshot
from vkwatch.dashboard.report.site import write_site
from vkwatch.data.model.runs import Measurement, Run
from vkwatch.data.store.database import Store
from vkwatch.data.store.ingest import add_runs


@pytest.fixture(scope="module")
def profiled(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("ops") / "store.duckdb")
    add_runs(store, [*profile_runs(), transfer_run()])
    return take_snapshot(store)


def test_ops_stay_out_of_the_grid_and_the_filters(profiled):
    assert [move.series.test_name for row in grid_rows(profiled, None) for move in row] == ["tg32"]
    assert set(profiled.facets["benchmark"]) == {"llama-bench", "transfer"}


def test_the_kernel_with_most_to_gain_is_set_against_the_measured_bandwidth(profiled):
    [graph] = graphs_of(profiled, "8b slice", "tg32", None)
    assert graph.profile.build.number == STEP + 3
    assert graph.rates[PRODUCT].value == pytest.approx(33.03e6 / 700 / 1000, rel=0.01)
    assert re.search(
        r"MUL_MAT_VEC q4_K on Test GPU 560.* 50% of the GPU's measured", furthest(profiled, [graph]).striptags()
    )
    [earlier] = graphs_of(profiled, "8b slice", "tg32", profiled.find_build(f"b{STEP - 1}"))
    assert earlier.profile.ops["GLU"].graph_microseconds == pytest.approx(400, rel=0.01)


def test_generation_is_one_graph_whatever_its_length(snapshot_of):
    def run(machine, test):
        op = subject(test, benchmark="profile", unit="us", better="lower", op="GLU", calls=1.0)
        return Run(machine=machine, build=build(STEP), measurements=(Measurement(subject=op, value=9.0),))

    snapshot = snapshot_of([run("a", "tg32"), run("b", "tg128"), run("c", "tg32 @ d512"), run("d", "pp32")])
    assert {graph.profile.series.machine for graph in graphs_of(snapshot, MODEL.label, "tg32", None)} == {"a", "b"}


def test_every_change_has_a_waterfall_whose_printed_parts_add_up(profiled):
    changes = profiled.changes()
    assert change_cards(profiled, changes, live).count("<img") == len(changes) > 0
    for change in changes:
        html = evidence.time_breakdown(profiled, change, live)
        added = re.findall(r'<tr><td>(?:<b>)?([^<]+).*?>([-+][\d,.]+)</td><td><div class="span', html)
        parts = {name.strip(): float(figure.replace(",", "")) for name, figure in added}
        whole = parts.pop("whole graph")
        assert sum(parts.values()) == whole == pytest.approx(1400, abs=60)
        assert [parts[name] for name in ("GLU", "FLASH_ATTN_EXT", "outside ops")] == pytest.approx(
            [1200, -200, 400], abs=50
        )
        assert "projected for the whole llama-8b" in html


def test_the_report_has_the_waterfall(profiled, tmp_path):
    write_site(profiled.store, tmp_path)
    assert "Where the time went" in (tmp_path / f"change-{profiled.changes()[0].id}.html").read_text()
