import random

import pytest
from msgspec.structs import replace

from comparisons import CRASH, WOBBLE, answers, compare, run_of, runs
from factories import GPU, make_run, subject
from vkwatch.analysis.compare.pairing import pair_runs
from vkwatch.analysis.compare.rows import judge
from vkwatch.analysis.compare.verdict import give_verdict
from vkwatch.data.errors import VkwatchError
from vkwatch.data.model.hardware import Device
from vkwatch.data.model.runs import Build, Environment, Failure, Measurement, Run
from vkwatch.data.store.ingest import add_runs

OLD, NEW = (Environment(facts={"driver version": version}) for version in ("24.0", "24.3"))


def test_a_side_has_the_value_that_the_view_gives_its_build(store):
    wrong = Failure(kind="wrong_output", signature="check failed")
    repeats = [Measurement(subject=subject(), value=value) for value in (1, 2, 3)]
    add_runs(
        store,
        [
            *(make_run(1, {"tg128": value}) for value in (20.0, 20.2, 20.4, 20.1, 34.0)),
            *runs(1, {"tg128": 90}, purpose="control"),
            run_of(*repeats, build=Build(number=2)),
            *(make_run(2, {"tg128": 10 + n}) for n in range(120)),
            make_run(2, {"tg128": 999, "pp512": None}, failure=wrong),
        ],
    )
    [row] = compare(store, "b1", "b2", test="tg128").rows
    with store.session() as connection:
        values = connection.execute("SELECT value FROM build_values WHERE runs > 0 ORDER BY value").fetchall()
    assert [(row.a.value,), (row.b.value,)] == values == [(20.2,), (68,)]
    assert (row.ratio, row.answer, len(row.a.processes)) == (68 / 20.2, "failed", 5)


def test_a_driver_update_is_not_blamed_on_the_build(store):
    add_runs(store, runs(1, {"tg128": 50}, environment=OLD) + runs(2, {"tg128": 40}, environment=NEW))
    assert "driver version is 24.0 for b1 and 24.3 for b2" in compare(store, "b1", "b2").notes[0]
    add_runs(store, runs(1, {"tg128": 40}, environment=NEW, purpose="control"))
    comparison = compare(store, "b1", "b2")
    assert [(row.a.value, row.answer) for row in comparison.rows] == [(50, "unknown")]
    assert "as controls show: tg128 -20.0%" in comparison.notes[1]


def test_a_control_that_agrees_rules_out_a_busier_machine(store):
    software = {"device": replace(GPU, memory_class="software")}
    add_runs(store, runs(1, {"tg128": 50}, **software) + runs(2, {"tg128": 40}, **software))
    assert answers(compare(store, "b1", "b2")) == {"tg128": "unknown"}
    add_runs(store, runs(1, {"tg128": 50}, purpose="control", **software))
    comparison = compare(store, "b1", "b2")
    assert (answers(comparison), comparison.notes) == ({"tg128": "slower"}, [])


def test_runs_that_are_set_aside_for_their_environment_are_mentioned(store):
    add_runs(store, runs(1, {"tg128": 50}, environment=OLD) + runs(2, {"tg128": 40}, environment=NEW))
    add_runs(store, runs(1, {"tg128": 40}, count=3, environment=NEW))
    comparison = compare(store, "b1", "b2")
    assert [(row.a.value, row.a.set_aside, row.answer) for row in comparison.rows] == [(40, 5, "same")]
    assert "some runs of b1 were set aside" in comparison.notes[0]


def test_a_control_is_not_a_build_at_which_policies_meet(store):
    add_runs(store, runs(7000, {"tg128": 50}) + runs(7000, {"tg128": 50}, policy="device-local"))
    add_runs(store, runs(7001, {"tg128": 50}) + runs(7001, {"tg128": 9}, policy="device-local", purpose="control"))
    assert [row.b.build.number for row in compare(store, "policy=default", "policy=device-local").rows] == [7000]


def test_each_answer_and_the_direction_of_a_time(store):
    add_runs(
        store, runs(1, {"pp512": 1000, "tg128": 50, "tg32": 60}) + runs(2, {"pp512": 1100, "tg128": 40, "tg32": 60})
    )
    time = subject("latency", unit="us", better="lower")
    for number, values in ((1, (10, 10.1, 9.9)), (2, (20, 20.1, 19.9))):
        add_runs(store, [run_of(Measurement(subject=time, value=v), build=Build(number=number)) for v in values])
    comparison = compare(store, "b1", "b2")
    assert answers(comparison) == {"pp512": "faster", "tg128": "slower", "tg32": "same", "latency": "slower"}
    assert [row.ratio for row in comparison.rows] == pytest.approx([0.5, 1.1, 1.0, 0.8], rel=1e-3)


def test_a_series_history_stands_in_for_repeated_runs(store):
    chance = random.Random(0)
    add_runs(store, [make_run(n, {"tg128": chance.gauss(50 if n < 40 else 40, 0.3)}) for n in range(1, 41)])
    assert [(row.answer, row.basis) for row in compare(store, "b39", "b40").rows] == [("slower", "history")]
    assert answers(compare(store, "b38", "b39")) != {"tg128": "slower"}


def test_the_builds_after_a_lone_run_show_that_it_is_no_spike(store):
    def measure(builds, value):
        add_runs(store, [make_run(number, {f"pp{n}": value for n in range(1, 51)}) for number in builds])

    measure(range(1, 31), 50)
    measure([31], 40)
    assert set(answers(compare(store, "b30", "b31")).values()) == {"unknown"}
    measure([32, 33], 40)
    assert set(answers(compare(store, "b30", "b31")).values()) == {"slower"}


def test_two_runs_a_side_are_not_drowned_by_other_rows(store):
    sweep = [subject("upload", benchmark="transfer", model=None, size_bytes=size) for size in range(1, 101)]
    for number, speed in ((1, 50), (2, 40)):
        add_runs(store, runs(number, {"tg128": speed}, count=2))
        add_runs(store, [make_run(number, {f"pp{n}": 99 for n in range(1, 101)}, machine="lone")])
        add_runs(
            store,
            [run_of(*(Measurement(subject=s, value=w) for s in sweep), build=Build(number=number)) for w in WOBBLE],
        )
    [row] = [row for row in compare(store, "b1", "b2").rows if row.series.test == "tg128"]
    assert (row.answer, row.basis) == ("slower", "runs") and 0.77 < row.low < row.high < 0.83


def test_a_test_repeated_inside_one_process_counts_once(store):
    both = [
        run_of(*(Measurement(subject=subject(), value=value * w) for w in WOBBLE), build=Build(number=number))
        for number, value in ((1, 50), (2, 40))
    ]
    add_runs(store, both)
    for [row] in (compare(store, "b1", "b2").rows, judge(pair_runs(both[:1], both[1:]))):
        assert (len(row.a.processes), row.answer) == (1, "likely slower")


def test_a_crash_is_a_failure_even_where_it_names_no_test_or_hardware(store):
    nameless = Measurement(subject=subject(None, device=None, model=None), value=None)
    add_runs(
        store,
        [
            *runs(1, {"pp512": 1000, "tg128": 50}),
            make_run(2, {"pp512": 1000, "tg128": None}, failure=CRASH),
            Run(machine="unknown", build=Build(number=3), measurements=(nameless,), failure=CRASH),
        ],
    )
    comparison = compare(store, "b1", "b2")
    assert answers(comparison)["tg128"] == "failed" and comparison.is_worse
    assert "b2 failed in 1 row (device_lost): device lost" in comparison.notes
    assert "fails on Test GPU" in give_verdict(comparison).headline
    assert give_verdict(compare(store, "b2", "b1")).devices[0].result == "fixes"
    assert answers(compare(store, "b1", "b3")) == {None: "failed"}


def test_policies_meet_at_the_newest_build_that_both_have(store):
    for build, default, other in ((7000, 50, 50), (7001, 15, 50), (Build(number=7002, label="patch"), 9, 1)):
        add_runs(store, runs(build, {"tg128": default}) + runs(build, {"tg128": other}, policy="device-local"))
    add_runs(store, [make_run(number, {"tg128": 99}) for number in range(7002, 7042)])
    [row] = compare(store, "policy=default", "policy=device-local").rows
    assert (row.a.build.number, row.b.build.number, row.answer) == (7001, 7001, "faster")
    assert answers(compare(store, "b7000", "policy=device-local")) == {"tg128": "same"}
    assert answers(compare(store, "policy=default", "policy=device-local", build="patch")) == {"tg128": "slower"}


def test_drivers_pair_although_they_name_the_gpu_differently(store):
    radv = Device(name="AMD Radeon 8060S (RADV GFX1151)", driver="radv")
    amdvlk = Device(name="Radeon 8060S", driver="AMD open-source driver")
    add_runs(store, runs(1, {"pp512": 1300}, device=radv) + runs(1, {"pp512": 350}, device=amdvlk))
    add_runs(store, [make_run(1, {"tg128": None}, failure=CRASH, machine="elsewhere")])
    assert answers(compare(store, "driver=amdvlk", "driver=RADV")) == {"pp512": "faster"}
    with pytest.raises(VkwatchError, match="AMD open-source driver, RADV"):
        compare(store, "driver=nvidia", "driver=RADV")


def test_a_build_against_itself_splits_its_runs(store):
    add_runs(store, runs(1, {"tg128": 50}))
    [row] = compare(store, "b1", "b1").rows
    assert (len(row.a.values), len(row.b.values), row.answer) == (3, 2, "same")


def test_the_command_on_stored_runs(store, vkwatch):
    device = replace(GPU, name="<b>GPU</b> | @all")
    add_runs(store, runs(1, {"tg128": 50}, device=device) + runs(2, {"tg128": 40}, device=device, simulated=True))
    [row] = vkwatch("compare", "b1", "b2", "--json", "--exit-code", code=1).json["rows"]
    assert row["verdict"] == "slower" and row["interval"][0] < row["ratio"] == pytest.approx(0.8)
    text = " ".join(vkwatch("compare", "b1", "b2", "--markdown").stdout.split())
    assert "| Model | Test | t/s b1 | t/s b2 | Speed | Interval | Runs | Result |" in text
    assert "| llama 1B Q8_0 | tg128 | 50 | 40 | -20.0% | -20.8% to -19.2% | 5 / 5 | slower |" in text.replace("\\", "")
    assert "simulated" in text and "<b>" not in text and "@all" not in text
    assert "no test in common" in vkwatch("compare", "b1", "b2", "--test", "pp512", code=2).stderr


def test_the_verdict_leads_and_a_long_table_keeps_its_differences(store, vkwatch):
    steady = {f"pp{n}": 100 for n in range(1, 51)}
    add_runs(store, runs(1, steady | {"tg128": 50}) + runs(2, steady | {"tg128": 40}))
    text = vkwatch("compare", "b1", "b2").stdout
    assert text.startswith("Against b1, b2 loses on Test GPU.") and "Not shown: 50 rows" in text
    assert [line.split()[-1] for line in text.splitlines() if "5 / 5" in line] == ["slower"]
    assert vkwatch("compare", "b1", "b2", "--all").stdout.count("5 / 5") == 51


def test_only_the_newest_hundred_runs_with_no_build_count(store):
    speeds = [10] * 150 + [20] * 100
    add_runs(store, [make_run(Build(), {"tg128": speed}, policy=name) for name in "ab" for speed in speeds])
    [row] = compare(store, "policy=a", "policy=b").rows
    assert row.a.values == row.b.values == [20] * 100


def test_two_pasted_lone_runs_are_likely_slower(vkwatch):
    header = "| model | size | params | backend | ngl | test | t/s |\n|---|---|---|---|---|---|---|\n"
    for build, speed in (("b5001", "4831 ± 18"), ("b5002", "2179 ± 3")):
        table = f"{header}| llama 7B Q4_0 | 3.56 GiB | 6.74 B | Vulkan | 99 | pp512 | {speed} |\n"
        vkwatch("import", "-", "--build", build, "--machine", "box", input=table)
    printed = vkwatch("compare", "b5001", "b5002", "--exit-code").stdout
    assert "1 likely slower" in printed and "-54.9%" in printed and "one run a side cannot confirm it" in printed


def test_reading_a_store_that_is_not_there_makes_none(vkwatch, tmp_path):
    vkwatch("compare", "default", "b2", "--db", tmp_path / "typo.duckdb", code=2)
    assert not list(tmp_path.glob("typo*"))


def test_saved_output_as_a_side_is_sent_to_import(vkwatch, tmp_path):
    (tmp_path / "before.md").write_text("| test | t/s |")
    assert "before.md is a file. Read saved output with" in vkwatch("compare", "before.md", "b9000", code=2).stderr
