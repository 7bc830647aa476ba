"""Changes of ops, and where a change's time went."""

from random import Random

import pytest

from factories import GPU, subject
from histories import changes_after, run_of
from played_bench import write_release
from profiles import SLICE
from vkwatch.analysis.changes.series.families import find_families
from vkwatch.analysis.changes.summaries import summarise_all
from vkwatch.data.model.hardware import Device
from vkwatch.data.model.runs import Model
from vkwatch.data.store.ingest import add_runs
from vkwatch.data.store.queries import load_runs
from vkwatch.data.store.snapshot import read_snapshot
from vkwatch.jobs.changes.current import RULES, current_changes, triage

PRODUCT = "MUL_MAT q4_K m=4096 n=512 k=4096"
GRAPH = {PRODUCT: 9000, "FLASH_ATTN_EXT": 600, "GLU": 300, "RMS_NORM": 50, "MUL": 50}


def profiles(after, before=GRAPH, outside=None, test="pp512", **about):
    """Six builds of each graph. With the time `outside` the ops of each, they have speeds too."""
    noise, runs = Random(repr(about)), []
    for build in range(100, 112):
        ops = after if build >= 106 else before
        usual = {"benchmark": "profile", "unit": "us", "better": "lower", "calls": 1}
        runs.append(
            run_of(
                build, [(subject(test, op=op, **usual, **about), us * noise.gauss(1, 0.004)) for op, us in ops.items()]
            )
        )
        if outside:
            runs.append(run_of(build, [(subject(test, **about), 512e6 / (sum(ops.values()) + outside[build >= 106]))]))
    return runs


def test_one_kernel_is_one_change_and_cost_ranks_them(store):
    slower = GRAPH | {"GLU": 400, PRODUCT: 9500}
    wider = {op.replace("m=4096", "m=14336"): us for op, us in slower.items()}
    found = changes_after(
        store,
        profiles(slower),
        profiles(slower, device=Device(name="Other GPU")),
        profiles(wider, dict(zip(wider, GRAPH.values(), strict=True)), model=Model(label="wider")),
    )
    assert [(c.headline.split()[0], len(c.shifts), round(c.cost, 2), c.gates) for c in found] == [
        ("MUL_MAT", 3, 0.05, True),
        ("GLU", 3, 0.01, True),
    ]


def test_a_cheap_one_is_listed_and_fails_no_check(store, vkwatch):
    add_runs(store, profiles(GRAPH | {"MUL": 80}))
    [change] = vkwatch("changes", "--check", "--json").json
    assert (change["state"], round(change["cost"], 3)) == ("confirmed", 0.003)


def test_a_rename_or_a_fusion_is_no_change(store):
    rest = {op: us for op, us in GRAPH.items() if op not in ("RMS_NORM", "MUL")}
    renamed = {op.replace("q4_K ", ""): us for op, us in GRAPH.items()}
    assert not changes_after(
        store,
        profiles(GRAPH, before=renamed, model=Model(label="renamed")),
        profiles(rest | {"RMS_NORM_MUL RMS_NORM": 80}, model=Model(label="fused")),
        profiles(rest | {"RMS_NORM": 80}, model=Model(label="fused under its old name")),
    )


def test_a_named_fusion_hides_no_other_kernel(store):
    [change] = changes_after(
        store, profiles({PRODUCT: 9000, "FLASH_ATTN_EXT": 600, "GLU": 340, "RMS_NORM_MUL RMS_NORM": 50})
    )
    assert change.headline.startswith("GLU 1")


def test_a_graph_that_slows_as_a_whole_is_one_change(store):
    [change] = changes_after(store, profiles({op: 1.2 * us for op, us in GRAPH.items()}))
    assert change.headline.startswith("MUL_MAT and 4 other ops 2")


def test_ops_with_no_test_or_device_are_series_like_any_other(store):
    [change] = changes_after(store, profiles(GRAPH | {"GLU": 600}, test=None, device=None))
    triage(store, change.id, "accepted")
    later = changes_after(store, profiles(GRAPH, device=GPU))
    assert [(one.id, one.state) for one in later] == [(change.id, "accepted")]
    assert current_changes(store, afresh=True) == later


@pytest.mark.parametrize(("op", "times", "rerun"), [("GLU", 1.1, True), ("GLU", 1.045, False), ("MUL", 1.1, False)])
def test_only_a_clear_loss_of_a_large_op_is_rerun(store, op, times, rerun):
    add_runs(store, profiles(GRAPH | {op: GRAPH[op] * times})[:7])
    summaries = summarise_all(read_snapshot(store, RULES, find_families))
    assert any(summary.wants_rerun for summary in summaries.values()) == rerun


def test_untouched_ops_with_nothing_to_say_are_not_read(store):
    changes_after(store, profiles(GRAPH | {"GLU": 600}))
    assert [series.op for series in read_snapshot(store, RULES, find_families).series.values()] == ["GLU"]


def test_a_change_of_speed_says_where_the_time_went(store, vkwatch):
    add_runs(store, profiles(GRAPH | {"GLU": 900}, outside=(2000, 3000), model=SLICE))
    [change] = [one for one in vkwatch("changes", "--json").json if not one["series"][0]["op"]]
    added = {row["op"]: row["b"] - row["a"] for row in change["ops"] if row["test"] == "pp512"}
    assert (round(added["GLU"], -2), round(sum(added.values()))) == (600, 1600)
    for options in ((), ("--markdown",)):
        shown = vkwatch("changes", change["id"], *options).stdout
        assert all(
            words in shown for words in ("pp512 -11.8%: GLU +", "outside ops +", "projected for the whole llama-8b")
        )


def test_confirming_a_drop_profiles_both_builds(store, vkwatch, tmp_path):
    for number, glu in ((5000, 100), (5001, 900)):
        write_release(tmp_path / f"b{number}", glu=glu)
        vkwatch("run", "--bin", tmp_path / f"b{number}", "--model", "random:tiny", "--test", "pp512")
    profiled = [run.build.number for run in load_runs(store) if run.measurements[0].subject.op]
    [speed] = [change for change in current_changes(store) if not change.shifts[0].series.op]
    assert (profiled, speed.cause) == ([5000, 5000, 5001, 5001], "code")
    assert "GLU +800.0%" in speed.time_went[0]
