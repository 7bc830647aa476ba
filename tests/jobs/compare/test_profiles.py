import random
from functools import partial

import pytest
from msgspec.structs import replace

from comparisons import compare, profile_run, run_of, runs
from factories import GPU, make_run, subject
from vkwatch.analysis.compare.rounds import Budget, Contest, settle
from vkwatch.analysis.compare.sides import Side
from vkwatch.analysis.compare.text import comparison_markdown
from vkwatch.analysis.compare.verdict import give_verdict
from vkwatch.analysis.profile.breakdown import moved_kernels
from vkwatch.data.model.runs import Build, Measurement, Model, Slice
from vkwatch.data.store.ingest import add_runs
from vkwatch.jobs.compare.stored import breakdown_of, compare_stored

PRODUCT = "MUL_MAT q4_K m=14336 n=512 k=4096"
OPS = {PRODUCT: 4000, "GLU": 200, "ROPE": 10}


def profiles(build, ops, seed=0, **fields):
    chance = random.Random(f"{build}{seed}")
    return [profile_run(ops, chance, build=build, **fields) for _ in range(4)]


def verdicts(breakdown):
    return {part.name: part.verdict for part in breakdown.parts}


def test_a_slices_row_says_where_its_time_went_and_what_the_model_would_lose(store, vkwatch):
    model = Model(label="8b slice", slice=Slice(model="llama-8b", layers=4, whole_layers=32))
    for build, ops, microseconds in ((1, OPS, 5000), (2, OPS | {"GLU": 300}, 6000)):
        speeds = [Measurement(subject=subject("pp512", model=model), value=512e6 / microseconds + n) for n in range(4)]
        add_runs(store, [run_of(speed, build=Build(number=build)) for speed in speeds])
        add_runs(store, profiles(build, ops, model=model))
    found = vkwatch("compare", "b1", "b2", "--json").json
    [row] = found["rows"]
    assert (row["ratio"], found["left_out"]) == (pytest.approx(5 / 6, rel=0.001), [])
    assert row["projected"] == pytest.approx((5000 + 7 * 4210) / (6000 + 7 * 4310), rel=0.01)
    moved = {op["op"]: round(op["b"] - op["a"], -2) for op in found["ops"] if op["verdict"] == "slower"}
    assert moved == {"GLU": 100, "outside ops": 900}
    text = vkwatch("compare", "b1", "b2").stdout
    assert "projected for the whole llama-8b: -" in text and "Time outside ops: +0.9" in text.splitlines()[0]

    without_ops = compare_stored(store, Side("b1"), Side("b2"), ops=False)
    assert not without_ops.breakdowns
    assert verdicts(breakdown_of(store, without_ops.rows[0]))["GLU"] == "slower"


@pytest.mark.parametrize(("op", "is_worse"), [("GLU", True), ("ROPE", False)])
def test_profiles_alone_can_be_compared_and_only_a_costly_op_is_worse(store, op, is_worse):
    add_runs(store, profiles(1, OPS) + profiles(2, OPS | {op: OPS[op] * 1.5}))
    comparison = compare(store, "b1", "b2")
    assert (comparison.rows, comparison.left_out, comparison.is_worse) == ([], [], is_worse)
    assert verdicts(comparison.breakdowns[0])[op] == "slower"


def test_policies_meet_at_the_newest_build_with_profiles_though_its_ops_were_renamed(store):
    renamed = {"SWIGLU": 200}
    for policy, ops in (("default", renamed), ("other", {"SWIGLU": 400})):
        add_runs(store, profiles(1, OPS, policy=policy) + profiles(2, ops, policy=policy))
    assert verdicts(compare(store, "policy=default", "policy=other").breakdowns[0]) == {"SWIGLU": "slower"}
    earlier = compare_stored(store, Side(policy="default"), Side(policy="other"), until="b1")
    assert set(verdicts(earlier.breakdowns[0])) == set(OPS)


def test_one_test_keeps_the_profile_that_stands_for_it(store):
    for build in (1, 2):
        add_runs(store, runs(build, {"tg128": 50}) + profiles(build, OPS, test="tg4") + profiles(build, OPS))
    [breakdown] = compare(store, "b1", "b2", test="tg128", benchmark="llama-bench").breakdowns
    assert breakdown.b.series.test == "tg4" and breakdown.outside


def test_a_build_against_itself_splits_its_profiles(store):
    add_runs(store, profiles(1, OPS))
    [breakdown] = compare(store, "b1", "b1").breakdowns
    assert len(breakdown.a.ops["GLU"].values) == 2 and breakdown.a.ops["GLU"].values != breakdown.b.ops["GLU"].values


def test_a_software_devices_ops_are_not_judged_from_runs_in_blocks(store):
    device = replace(GPU, memory_class="software")
    add_runs(store, profiles(1, OPS, device=device) + profiles(2, OPS | {"GLU": 400}, device=device))
    assert not compare(store, "b1", "b2").is_worse


def test_the_comment_shows_what_moved_and_folds_the_rest(store):
    add_runs(store, runs(1, {"pp512": 1000, "tg128": 50}) + runs(2, {"pp512": 1357, "tg128": 50}))
    add_runs(store, profiles(1, OPS) + profiles(2, OPS | {"GLU": 100}))
    comparison = compare(store, "b1", "b2")
    shown, folded = comparison_markdown(comparison, give_verdict(comparison)).split("<details>")
    assert "+35.7%" in shown and "Faster ops: GLU" in shown
    assert "tg128" in folded and "tg128" not in shown


def test_rounds_go_only_to_the_graphs_that_are_unsettled():
    chance, ran = random.Random(0), []

    def side(test, glu):
        return lambda: ran.append(test) or profile_run(OPS | {"GLU": glu}, chance, test=test)

    contests = [Contest(side("pp512", 400), side("pp512", 424)), Contest(side("tg4", 200), side("tg4", 200))]
    found = settle(contests, Budget(), chance=chance)
    assert [verdicts(each)["GLU"] == "slower" for each in found.breakdowns] == [True, False]
    assert ran.count("tg4") == 4 < ran.count("pp512") < 20


def test_a_contest_that_one_side_cannot_run_is_dropped():
    found = settle([Contest(make_run, lambda: None), Contest(make_run, make_run)], Budget())
    assert ([row.answer for row in found.rows], found.rounds) == (["same"], 3)


def test_a_slower_op_is_named_before_the_speeds_are_measured_again():
    chance = random.Random(0)
    ops = [lambda glu=glu: replace(profile_run(OPS | {"GLU": glu}, chance), seconds=1) for glu in (220, 242)]
    speeds = [lambda: make_run(seconds=5)] * 2
    found = settle([Contest(*speeds), Contest(*ops)], Budget(seconds=20), chance=chance)
    assert (verdicts(found.breakdowns[0])["GLU"], len(found.rows[0].a.values)) == ("slower", 1)


def test_profiles_go_first_but_every_speed_gets_a_round():
    chance, seen = random.Random(0), []
    ops = [lambda glu=glu: replace(profile_run(OPS | {"GLU": glu}, chance), seconds=1) for glu in (220, 242)]
    speeds = [lambda: make_run(seconds=50)] * 2
    contests = [Contest(*speeds), Contest(*ops, goes_first=True)]
    found = settle(contests, Budget(seconds=6), chance=chance, after_round=seen.append)
    assert (verdicts(seen[-2].breakdowns[0])["GLU"], seen[-2].rows) == ("slower", [])
    assert len(found.rows[0].a.values) == 1


def test_a_profile_with_a_suspect_op_is_repeated_before_the_quiet_ones():
    chance = random.Random(0)

    def side(test, glu):
        return lambda: replace(profile_run(OPS | {"GLU": glu}, chance, test=test), seconds=1)

    quiet = [Contest(side(f"pp{size}", 220), side(f"pp{size}", 220)) for size in range(1, 9)]
    found = settle([*quiet, Contest(side("pp512", 220), side("pp512", 242))], Budget(seconds=24), chance=chance)
    assert [each.b.series.test for each in found.breakdowns if verdicts(each)["GLU"] == "slower"] == ["pp512"]


@pytest.mark.parametrize("shapes", [(250,), (125, 125), (80, 85, 85), (170, 40, 40)])
def test_a_tenth_on_a_kernel_with_5_percent_of_its_graph_is_named_first_however_many_shapes_share_it(shapes):
    chance = random.Random(0)

    def side(test, factor):
        rope = {f"ROPE ({128 * (index + 1)},32)": time * factor for index, time in enumerate(shapes)}
        return lambda: replace(profile_run({PRODUCT: 4750} | rope, chance, test=test), seconds=1)

    quiet = [Contest(side(f"pp{size}", 1), side(f"pp{size}", 1)) for size in range(1, 9)]
    found = settle([*quiet, Contest(side("pp512", 1), side("pp512", 1.1))], Budget(seconds=24), chance=chance)
    named = [(each.b.series.test, kernel.name) for each in found.breakdowns for kernel in moved_kernels(each)]
    assert named == [("pp512", "ROPE")]


@pytest.mark.parametrize(
    ("runs", "rounds"),
    [(20, ["ops", "pp512", "whole", "whole"]), (3, ["ops", "whole", "whole"]), (1, ["whole"])],
)
def test_brief_rounds_go_first_and_to_the_suspect_graph_but_leave_room_for_two_whole_ones(runs, rounds):
    chance, ran = random.Random(0), []

    def process(glu, tests, name):
        ran.append(name)
        graphs = [profile_run(OPS | {"GLU": glu if test == "pp512" else 220}, chance, test=test) for test in tests]
        return replace(graphs[0], measurements=tuple(m for graph in graphs for m in graph.measurements))

    def contest(tests, name):
        return Contest(*(partial(process, glu, tests or ["pp512", "tg4"], name) for glu in (220, 242)), brief=brief)

    def brief(tests):
        return contest(tests, ",".join(tests) or "ops")

    found = settle([contest([], "whole")], Budget(runs), chance=chance)
    assert ran[::2] == ran[1::2] == rounds
    assert runs < 20 or [verdicts(each)["GLU"] for each in found.breakdowns] == ["slower", "same"]
