import math
import random
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from scipy.stats import ttest_ind

from factories import GPU, MODEL, make_run, subject
from vkwatch.analysis.compare.rounds import Budget, settle
from vkwatch.analysis.compare.rows import judge, pair_runs
from vkwatch.analysis.compare.sides import Side, parse_side
from vkwatch.analysis.stats.interval import Spread, log_ratio
from vkwatch.data.errors import VkwatchError
from vkwatch.data.model.hardware import Device
from vkwatch.data.model.runs import Build, Environment, Failure, Measurement, Policy, Run
from vkwatch.data.store.ingest import add_runs
from vkwatch.data.store.queries import load_runs
from vkwatch.data.store.selection import Selection
from vkwatch.jobs.compare.stored import compare_stored, stored_verdict

WOBBLE = (1.0, 1.004, 0.997, 1.002, 0.998)
CRASH = Failure(kind="device_lost", signature="device lost")
APU = Device(name="Test APU", driver="radv", memory_class="uma")


def runs(build, values, count=5, **fields):
    return [make_run(build, {test: value * w for test, value in values.items()}, **fields) for w in WOBBLE[:count]]


def run_of(*measurements, policy="default", **fields):
    return Run(machine="box", policy=Policy(policy), measurements=measurements, **fields)


def compare(store, a, b, **selection):
    return compare_stored(store, parse_side(a), parse_side(b), Selection(**selection))


def answers(comparison):
    return {row.series.test: row.answer for row in comparison.rows}


def test_the_interval_is_students():
    a, b = [10, 11, 10.5, 9.8], [12, 12.4, 11.5, 13]
    centre, radius, *_ = log_ratio(a, b, 0.05)
    expected = ttest_ind(list(map(math.log, b)), list(map(math.log, a))).confidence_interval()
    assert (centre - radius, centre + radius) == pytest.approx(expected)


@given(*[st.lists(st.floats(1e-9, 1e12), min_size=1, max_size=6)] * 2)
def test_swapping_the_sides_inverts_the_row(a, b):
    a, b = ([make_run(values={"tg": value}) for value in values] for values in (a, b))
    [row], [swapped] = judge(pair_runs(a, b)), judge(pair_runs(b, a))
    assert row.low <= row.ratio <= row.high
    assert (row.ratio, row.low) == pytest.approx((1 / swapped.ratio, 1 / swapped.high))
    assert swapped.answer == {"faster": "slower", "slower": "faster"}.get(row.answer, row.answer)


def noisy(chance, level=100.0, tests=4, spread=0.04):
    return lambda: make_run(values={f"t{n}": level * chance.lognormvariate(0, spread) for n in range(tests)}, seconds=1)


def test_many_rows_and_many_looks_rarely_flag_a_build_against_itself():
    chance = random.Random(0)
    wide, narrow = noisy(chance, tests=20), noisy(chance)
    stored = [judge(pair_runs([wide() for _ in range(3)], [wide() for _ in range(3)])) for _ in range(200)]
    looked = [settle([(narrow, narrow)], Budget(8), chance=chance).rows for _ in range(100)]
    for found in (stored, looked):
        assert sum(any(row.answer in ("faster", "slower") for row in rows) for rows in found) <= 0.05 * len(found)


def test_measuring_stops_when_settled_or_out_of_budget():
    chance = random.Random(0)
    clear = settle([(noisy(chance, spread=0.01), noisy(chance, 50, spread=0.01))], Budget(), chance=chance)
    assert (clear.rounds, clear.ending, {row.answer for row in clear.rows}) == (3, "settled", {"slower"})
    murky = (noisy(chance, spread=0.3),) * 2
    assert settle([murky], Budget(5), chance=chance)[2:] == (5, "runs")
    assert settle([murky], Budget(20, 9), chance=chance)[2:] == (4, "time")


def test_rounds_interleave_in_random_order_and_survive_an_interruption():
    chance, order = random.Random(0), []

    def side(name):
        def measure():
            if len(order) == 20:
                raise KeyboardInterrupt
            order.append(name)
            return noisy(chance, spread=0.3)()

        return measure

    assert settle([(side("a"), side("b"))], Budget(), chance=chance)[2:] == (10, "interrupted")
    assert set(zip(order[::2], order[1::2], strict=True)) == {("a", "b"), ("b", "a")}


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


def test_one_run_a_side_says_how_little_is_known(store):
    for number, values in ((1, {"pp512": 20354, "tg128": 14.5}), (2, {"pp512": 57000, "tg128": 50})):
        tight = (
            Measurement(subject=subject(t), value=v, stddev=v / 1000, samples=(v,) * 50) for t, v in values.items()
        )
        add_runs(store, [run_of(*tight, build=Build(number=number))])
    comparison = compare(store, "b1", "b2")
    assert answers(comparison) == {"pp512": "unknown", "tg128": "faster"}
    assert "only one run a side" in comparison.notes[0]
    assert "may win on" in stored_verdict(store, compare(store, "b1", "b2", test="pp512")).headline


def test_sides_measured_apart_allow_for_drift(store):
    a, b, c = (runs(number, {"tg128": 50 + number}) for number in (1, 2, 3))
    add_runs(store, [*(run for pair in zip(a, b, strict=True) for run in pair), *c])
    in_turn, apart = compare(store, "b1", "b2"), compare(store, "b1", "b3")
    assert apart.rows[0].high / apart.rows[0].low > in_turn.rows[0].high / in_turn.rows[0].low * 1.002
    assert in_turn.notes == [] and "measured before the other" in apart.notes[0]


def test_a_series_history_stands_in_for_repeated_runs(store):
    chance = random.Random(0)
    add_runs(store, [make_run(n, {"tg128": chance.gauss(50 if n < 40 else 40, 0.3)}) for n in range(1, 41)])
    assert [(row.answer, row.basis) for row in compare(store, "b39", "b40").rows] == [("slower", "history")]
    assert answers(compare(store, "b38", "b39")) != {"tg128": "slower"}


def test_two_runs_a_side_are_not_drowned_by_other_rows(store):
    sweep = [subject("upload", benchmark="transfer", model=None, size_bytes=size) for size in range(1, 101)]
    for number, speed in ((1, 50), (2, 40)):
        add_runs(store, runs(number, {"tg128": speed}, count=2))
        add_runs(store, [make_run(number, {f"pp{n}": 99 for n in range(1, 101)}, machine="lone")])
        add_runs(store, [
            run_of(*(Measurement(subject=s, value=w) for s in sweep), build=Build(number=number)) for w in WOBBLE
        ])  # fmt: skip
    [row] = [row for row in compare(store, "b1", "b2").rows if row.series.test == "tg128"]
    assert (row.answer, row.basis) == ("slower", "runs") and 0.77 < row.low < row.high < 0.83


def test_history_narrows_two_runs_a_side_and_never_below_their_own_spread():
    a, b, usual = [100, 102], [80, 81], Spread(0.01, 6)
    alone, helped = log_ratio(a, b, 0.001), log_ratio(a, b, 0.001, usual)
    assert helped.basis == "history" and helped.radius < 0.08 < 0.3 < alone.radius
    assert helped.deviation == pytest.approx(alone.deviation)


def test_a_test_repeated_inside_one_process_counts_once(store):
    both = [
        run_of(*(Measurement(subject=subject(), value=value * w) for w in WOBBLE), build=Build(number=number))
        for number, value in ((1, 50), (2, 40))
    ]
    add_runs(store, both)
    for [row] in (compare(store, "b1", "b2").rows, judge(pair_runs(both[:1], both[1:]))):
        assert (len(row.a.processes), row.answer) == (1, "unknown")


def test_a_crash_is_a_failure_even_where_it_names_no_test_or_hardware(store):
    nameless = Measurement(subject=subject(None, device=None, model=None), value=None)
    add_runs(store, [
        *runs(1, {"pp512": 1000, "tg128": 50}), make_run(2, {"pp512": 1000, "tg128": None}, failure=CRASH),
        Run(machine="unknown", build=Build(number=3), measurements=(nameless,), failure=CRASH),
    ])  # fmt: skip
    comparison = compare(store, "b1", "b2")
    assert answers(comparison)["tg128"] == "failed" and comparison.is_worse
    assert "b2 failed in 1 row (device_lost): device lost" in comparison.notes
    assert "fails on Test GPU" in stored_verdict(store, comparison).headline
    assert stored_verdict(store, compare(store, "b2", "b1")).devices[0].result == "fixes"
    assert answers(compare(store, "b1", "b3")) == {None: "failed"}


def test_a_driver_update_is_not_blamed_on_the_build(store):
    old, new = (Environment(facts={"driver version": version}) for version in ("24.0", "24.3"))
    add_runs(store, runs(1, {"tg128": 50}, environment=old) + runs(2, {"tg128": 40}, environment=new))
    assert "driver version is 24.0 for b1 and 24.3 for b2" in compare(store, "b1", "b2").notes[0]
    add_runs(store, runs(1, {"tg128": 40}, environment=new, purpose="control"))
    comparison = compare(store, "b1", "b2")
    assert (answers(comparison), comparison.notes) == ({"tg128": "same"}, [])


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


def test_a_test_that_is_left_out_names_its_policy(store):
    add_runs(store, runs(1, {"tg128": 50}) + runs(2, {"tg128": 50}) + runs(1, {"tg128": 9}, policy="prefer-host"))
    assert "only b1 has (tg128 under prefer-host at 9" in compare(store, "b1", "b2").notes[-1]


def test_sides():
    assert parse_side("b1, policy=x") == Side("b1", "x")
    assert parse_side("with n=4, fast") == Side("with n=4, fast")
    with pytest.raises(VkwatchError, match="not a side"):
        parse_side("policy=")


def gpu_read(value, memory, policies, size=2**30):
    settings = {} if "default" in policies else {"memory": memory}
    cell = subject("gpu_read", benchmark="transfer", unit="GB/s", model=None, size_bytes=size, settings=settings)
    return Measurement(subject=cell, value=value, extra={"memory": memory, "policies": policies})


def host_bound(store, model):
    add_runs(store, [
        run_of(
            gpu_read(2000 * w, "DL", ["default", "device-local"]), gpu_read(44 * w, "HV+HC", ["prefer-host"]),
            gpu_read(900, "HV+HC", ["prefer-host"], size=2**20),
        )
        for w in WOBBLE
    ] + [
        run_of(Measurement(subject=subject(model=model), value=speed * w), policy=policy, build=Build(number=9222))
        for policy, speed in (("default", 700), ("prefer-host", 33)) for w in WOBBLE
    ])  # fmt: skip
    return stored_verdict(store, compare(store, "policy=default", "policy=prefer-host"))


def test_the_verdict_sets_transfers_beside_models_and_explains_a_speed(store):
    add_runs(store, runs(9222, {"pp1024": 165, "tg128": 20}, device=APU, machine="apu"))
    add_runs(store, runs(9222, {"pp1024": 328, "tg128": 18}, device=APU, machine="apu", policy="prefer-host"))
    verdict = host_bound(store, MODEL)
    assert verdict.headline == "Against default, prefer-host loses on Test GPU; both wins and loses on Test APU."
    assert [(d.inference.result, d.transfer and d.transfer.result) for d in verdict.devices] == [
        ("mixed", None), ("loses", "loses"),
    ]  # fmt: skip
    assert verdict.untested == ["full_bar", "no_bar"]
    [explanation] = verdict.explanations
    assert "prefer-host" in explanation and "because the GPU reads host memory (HV+HC) at about 43.9" in explanation
    assert answers(compare(store, "b9222", "policy=prefer-host", machine="box")).keys() == {"tg128", "gpu_read"}
    same_memory = compare(store, "policy=default", "policy=device-local")
    assert answers(same_memory) == {"gpu_read": "same"}
    assert "Only transfers were measured on small_bar" in " ".join(stored_verdict(store, same_memory).notes)


@pytest.mark.parametrize(
    ("label", "dense", "explained"),
    [("llama 1B", False, 0), ("llama 8x7B Q4_0", None, 0), ("qwen3moe 30B.A3B", None, 0), ("llama ?B F16", None, 1)],
)
def test_bandwidth_explains_only_dense_models(store, label, dense, explained):
    assert len(host_bound(store, replace(MODEL, label=label, dense=dense)).explanations) == explained


def test_the_command_on_stored_runs(store, vkwatch):
    device = replace(GPU, name="<b>GPU</b> | @all")
    add_runs(store, runs(1, {"tg128": 50}, device=device) + runs(2, {"tg128": 40}, device=device, simulated=True))
    [row] = vkwatch("compare", "b1", "b2", "--json", "--exit-code", code=1).json["rows"]
    assert row["verdict"] == "slower" and row["interval"][0] < row["ratio"] == pytest.approx(0.8)
    text = " ".join(vkwatch("compare", "b1", "b2", "--markdown").stdout.split())
    assert "| Model | Test | t/s b1 | t/s b2 | Speedup | Interval | Runs | Result |" in text
    assert "| llama 1B Q8_0 | tg128 | 50.01 | 40.01 | 0.80 | 0.79 to 0.81 | 5 / 5 | slower |" in text
    assert "simulated" in text and "<b>" not in text and "@all" not in text
    assert "no test in common" in vkwatch("compare", "b1", "b2", "--test", "pp512", code=2).stderr


def test_the_verdict_leads_and_a_long_table_keeps_its_differences(store, vkwatch):
    steady = {f"pp{n}": 100 for n in range(1, 51)}
    add_runs(store, runs(1, steady | {"tg128": 50}) + runs(2, steady | {"tg128": 40}))
    text = vkwatch("compare", "b1", "b2").stdout
    assert text.startswith("Against b1, b2 loses on Test GPU.") and "Not shown: 50 rows" in text
    assert [line.split()[-1] for line in text.splitlines() if "5 / 5" in line] == ["slower"]
    assert vkwatch("compare", "b1", "b2", "--all").stdout.count("5 / 5") == 51


def test_measuring_two_policies_and_a_side_that_crashes(vkwatch, tmp_path):
    (tmp_path / "vkwatch.toml").write_text("[policies.slow]\nSPEED = 50\n[policies.broken]\nCRASH = 1\n")
    command = ("--command", 'test -z "$CRASH" && echo ${SPEED:-100}', "--json")
    [row] = vkwatch("compare", "default", "slow", *command).json["rows"]
    assert (row["verdict"], row["ratio"], row["b"]["runs"]) == ("slower", pytest.approx(0.5), 3)
    [row] = vkwatch("compare", "policy=default", "policy=broken", *command).json["rows"]
    assert (row["verdict"], row["b"]["failed_runs"], row["a"]["value"]) == ("failed", 2, 100)


def test_measuring_two_commits(vkwatch, tmp_path):
    def git(*words):
        subprocess.run(["git", "-c", "user.name=t", "-c", "user.email=t@example.org", *words], check=True)

    git("init", "-q", "-b", "master")
    for speed in ("100", "130"):
        (tmp_path / "speed").write_text(speed)
        git("add", "speed")
        git("commit", "-qm", speed)
    [row] = vkwatch("compare", "HEAD~1", "HEAD", "--no-build", "--command", "cat speed", "--json").json["rows"]
    assert (row["verdict"], row["a"]["values"], row["b"]["values"]) == ("faster", [100] * 3, [130] * 3)


def test_folders_of_unknown_builds_go_by_their_names(vkwatch, tmp_path):
    for name, speed in (("old", 100), ("new one", 50)):
        (tmp_path / name).mkdir()
        (tmp_path / name / "llama-bench").write_text(f"#!/bin/sh\necho {speed}\n")
        (tmp_path / name / "llama-bench").chmod(0o755)
    assert "new one against old: 1 slower" in vkwatch("compare", "old", "new one", "--command", "llama-bench").stdout


def test_measuring_real_llama_bench_against_itself(vkwatch, store, llama_bin):
    options = ("--test", "tg4", "--repetitions", "1", "--runs", "2", "--json")
    [row] = vkwatch("compare", llama_bin, llama_bin, *options).json["rows"]
    assert (row["test"], row["a"]["runs"], row["b"]["runs"]) == ("tg4", 2, 2) and row["ratio"] > 0
    assert len(list(load_runs(store))) == 4
