"""Series that end: with a twin in their place, or with none."""

import json

import pytest

from factories import GPU, subject
from fleet import SMALL_BAR, environment
from histories import changes_after, crash, noisy, outline, run_of, runs_of
from vkwatch.data.model.hardware import Device
from vkwatch.data.model.runs import Model
from vkwatch.data.store.ingest import add_runs
from vkwatch.data.store.queries import list_series

AMDVLK = Device(name="Test GPU", driver="AMD open-source driver")
ROW = {
    "cpu_info": "AMD Ryzen 7 5700X 8-Core Processor",
    "gpu_info": "AMD Radeon RX 6800 (RADV NAVI21)",
    "backends": "Vulkan",
    "model_filename": "llama-2-7b.Q4_0.gguf",
    "model_type": "llama 7B Q4_0",
    "model_size": 3825065984,
    "model_n_params": 6738415616,
    "n_gpu_layers": 99,
    "flash_attn": False,
    "n_prompt": 0,
    "n_gen": 128,
}


def bench_rows(speeds, first, **fields):
    for number, speed in enumerate(speeds, first):
        build = {
            "build_commit": f"abc{number}",
            "build_number": number,
            "test_time": f"2026-01-{number % 100:02}T01:00:00Z",
        }
        yield json.dumps(ROW | build | fields | {"avg_ts": speed, "stddev_ts": speed / 200}) + "\n"


@pytest.mark.parametrize(
    ("fields", "options", "words"),
    [
        ({"gpu_info": "llvmpipe (LLVM 19.1.7, 256 bits)"}, ("--machine", "box"), "RX 6800 replaced by llvmpipe"),
        ({"gpu_info": "llvmpipe (LLVM 19.1.7, 256 bits)"}, (), "RX 6800 replaced by llvmpipe"),
        ({"gpu_info": ""}, (), "RX 6800 replaced by"),
        ({"flash_attn": -1}, (), "flash_attn 0 to auto"),
    ],
)
def test_a_drop_across_a_join_names_what_else_changed(vkwatch, tmp_path, fields, options, words):
    rows = [*bench_rows(noisy([50] * 6), 7001), *bench_rows(noisy([1] * 3), 7007, **fields)]
    (tmp_path / "rows.jsonl").write_text("".join(rows))
    vkwatch("import", "rows.jsonl", *options)
    [change] = vkwatch("changes", "--check", "--json", code=1).json
    assert (change["kind"], change["from"]["build_number"], change["to"]["build_number"]) == ("regression", 7006, 7007)
    assert words in change["headline"]


def test_a_driver_and_its_rollback_both_show(store, vkwatch):
    add_runs(store, runs_of([50] * 4) + runs_of([30] * 3, first=104, device=AMDVLK) + runs_of([50] * 3, first=107))
    found = [(c["kind"], c["state"], c["environment"]) for c in vkwatch("changes", "--json").json]
    assert found == [
        ("improvement", "confirmed", ["AMDVLK replaced by RADV"]),
        ("regression", "recovered", ["RADV replaced by AMDVLK"]),
    ]


def test_the_rollback_of_a_faster_driver_is_a_regression(store):
    runs = runs_of([50] * 4) + runs_of([70] * 3, first=104, device=AMDVLK) + runs_of([50] * 3, first=107)
    assert outline(changes_after(store, runs))[0] == ("regression", "confirmed", 106, 107)


def test_drivers_that_take_turns_are_no_change(store):
    assert changes_after(store, runs_of([50] * 4, step=2), runs_of([30] * 4, first=101, step=2, device=AMDVLK)) == []


def with_settings(speeds, first, **settings):
    return [run_of(build, [(subject(settings=settings), speed)]) for build, speed in enumerate(speeds, first)]


def test_a_series_is_set_against_its_nearest_twin_only(store):
    old = with_settings([50] * 3, 100) + with_settings([70] * 3, 100, flash_attn="1")
    assert changes_after(store, old, with_settings([50] * 3, 103, n_ubatch="1024")) == []


def test_single_results_with_other_settings_are_no_history(store):
    assert changes_after(store, with_settings([50], 100), with_settings([35], 150, n_ubatch="64")) == []


def test_a_series_that_stops_on_a_live_machine_is_reported(store, vkwatch):
    add_runs(store, runs_of([50] * 5) + runs_of([500] * 8, test="pp512"))
    [change] = vkwatch("changes", "--check", "--json").json
    assert (change["kind"], change["state"], change["to"]["build_number"]) == ("stopped", "suspected", 105)
    assert change["headline"] == "tg128 is no longer measured on Test GPU"
    assert changes_after(store, runs_of([50], first=107)) == []


@pytest.mark.parametrize(
    "stopping",
    [
        runs_of([50] * 2),  # a one-off
        runs_of([50] * 4, step=2),  # measured now and then
        runs_of([50] * 10),  # only two builds behind
        runs_of([50] * 5) + runs_of([52] * 7, first=105, test="tg32"),  # another took its place in the suite
        runs_of([50] * 5, machine="retired"),
        [run_of(100 + i, [(subject(model=Model(label=name)), 50)]) for i in range(5) for name in "ab"],  # pruned
    ],
)
def test_other_ends_are_not(store, stopping):
    assert changes_after(store, stopping, runs_of([500] * 12, test="pp512")) == []


def test_one_that_fails_is_a_failure_only(store):
    found = changes_after(store, runs_of([50] * 5), [crash(105)], runs_of([500] * 9, test="pp512"))
    assert [change.kind for change in found] == ["failure"]


@pytest.mark.parametrize(("device", "kinds"), [(SMALL_BAR.device, []), (GPU, ["stopped"])])
def test_a_test_that_vkwatch_was_not_asked_for_has_not_stopped_unless_its_device_is_gone(store, device, kinds):
    here = {"environment": environment(SMALL_BAR)}
    runs = runs_of([50] * 5, device=device, **here) + runs_of([500] * 9, test="pp512", device=SMALL_BAR.device, **here)
    assert [change.kind for change in changes_after(store, runs)] == kinds


@pytest.mark.parametrize(("memory", "same"), [("uma", "none"), ("full_bar", "mmap")])
def test_automatic_loading_carries_on_the_series_of_what_it_does_on_that_device(store, memory, same):
    device = Device(name="Test GPU", memory_class=memory)
    modes = (same, same, "auto", "auto")
    runs = [run_of(100 + i, [(subject(device=device, settings={"load_mode": m}), 50)]) for i, m in enumerate(modes)]
    add_runs(store, runs)
    assert len(list_series(store)) == 1
