import os
import subprocess
from dataclasses import replace

import pytest
from msgspec import structs

from faulty_driver import build_faulty_driver
from gpus import APU, FULL_BAR, GIB, MIB, SMALL_BAR, gpu
from vkwatch.analysis.memory.policies import find_policy
from vkwatch.collectors.benchmarks import ggml_transfer, transfer
from vkwatch.collectors.benchmarks.trial import Trial, Unsupported
from vkwatch.collectors.benchmarks.workload import Workload
from vkwatch.collectors.builds.source import Binaries
from vkwatch.collectors.machine.fingerprint import list_gpus
from vkwatch.data.errors import VkwatchError
from vkwatch.data.model.hardware import MemoryType
from vkwatch.data.model.runs import Build
from vkwatch.data.model.series import Aliases, Topic, derive_series


@pytest.fixture(scope="module")
def lavapipe():
    return next(gpu for gpu in list_gpus() if gpu.driver == "llvmpipe")


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    return build_faulty_driver(tmp_path_factory.mktemp("driver"))


def trial_of(gpu, policy="default", env=None, libraries=(), build=None, **workload):
    usual = {"bench": "transfer", "sizes": (2048,), "repetitions": 1}
    return Trial(
        workload=Workload(**usual | workload),
        binaries=Binaries(build=Build(number=build), libraries=libraries),
        policy=find_policy(policy),
        gpu=gpu,
        gpus=(gpu,),
        env=os.environ | (env or {}),
    )


def with_fault(lavapipe, faulty, fault, **workload):
    return transfer.measure(trial_of(structs.replace(lavapipe, index=0), env=faulty | {"FAULT": fault}, **workload))


def failed_tests(outcome):
    return {m.subject.test for m in outcome.measurements if m.value is None}


def memories(trial):
    return [s.settings.get("memory", "own") for s in transfer.subjects(trial) if s.test == "upload"]


def test_quick_run_measures_every_test_and_records_what_was_granted(vkwatch):
    vkwatch("run", "--bench", "transfer", "--quick", "--device", "llvmpipe")
    rows = vkwatch("results", "--json").json
    assert {row["test"] for row in rows} == set(transfer.TESTS)
    assert all(row["value"] > 0 and row["failure"] is None for row in rows)
    cells = {(row["test"], row["size_bytes"]): row for row in rows}
    assert len(cells) == len(rows) == 8 * 4 + 2
    write, upload, latency = (cells[test, 2048] for test in ("host_write", "upload", "upload_latency"))
    assert (write["unit"], latency["unit"]) == ("GB/s", "us")
    assert latency["value"] == pytest.approx(2048 / upload["value"] / 1000)
    assert [write["extra"][name] for name in ("memory_type", "heap", "flags_asked", "flags_granted")] == [
        0,
        0,
        "DL+HV+HC",
        "DL+HV+HC+CA",
    ]


def test_a_driver_crash_costs_one_run_and_keeps_its_finished_cells(vkwatch, faulty, tmp_path):
    (tmp_path / "vkwatch.toml").write_text('[policies.unlucky]\nFAULT = "crash"\n')
    options = ("--size", "2KiB", "--policy", "unlucky,default", "--json")
    rows = vkwatch("run", "--bench", "transfer", *options, env=faulty, code=2).json
    assert {(row["policy"], row["test"], row["failure"]) for row in rows if row["value"] is None} == {
        ("unlucky", "gpu_read", "crash"),
        ("unlucky", "gpu_write", "crash"),
    }
    assert len(rows) == 2 * len(transfer.TESTS)


@pytest.mark.parametrize(
    "disguise",
    [{}, {"types": (MemoryType(0, 0b1011),), "kind": "integrated"}],
    ids=["as it is", "with flushes and a spinning wait"],
)
def test_the_validation_layers_find_nothing(lavapipe, tmp_path, disguise):
    log = tmp_path / "validation.log"
    (tmp_path / "vk_layer_settings.txt").write_text(
        f"khronos_validation.log_filename = {log}\n"
        "khronos_validation.debug_action = VK_DBG_LAYER_ACTION_LOG_MSG\n"
        "khronos_validation.report_flags = error,warn,perf,info\n"
        "khronos_validation.enables = VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT\n"
    )
    env = {"VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation", "VK_LAYER_SETTINGS_PATH": str(tmp_path)}
    outcome = transfer.measure(trial_of(structs.replace(lavapipe, **disguise), env=env, sizes=(64, 2048, 1_000_000)))
    assert (outcome.failure, outcome.note, len(outcome.measurements)) == (None, None, 8 * 3 + 2)
    said = log.read_text()
    assert "Validation Layer Active" in said
    assert not any(word in said for word in ("Validation Error", "Validation Warning", "Performance Warning")), said


@pytest.mark.parametrize(
    ("fault", "kind", "failed"),
    [
        ("short copy", "wrong_output", set(transfer.TESTS) - {"memcpy"}),
        ("short shader", "wrong_output", {"gpu_read", "gpu_write"}),
        ("lost", "device_lost", set(transfer.TESTS) - {"memcpy"}),
        ("full", "out_of_memory", set(transfer.TESTS)),
    ],
)
def test_a_faulty_driver_gives_failures_and_no_figures(lavapipe, faulty, fault, kind, failed):
    outcome = with_fault(lavapipe, faulty, fault)
    assert (outcome.failure.kind, failed_tests(outcome)) == (kind, failed)


def test_a_hang_times_out(lavapipe, faulty):
    outcome = with_fault(lavapipe, faulty, "hang", tests=("gpu_read",), timeout=2)
    assert (outcome.failure.kind, failed_tests(outcome)) == ("timeout", {"gpu_read"})


def test_a_size_that_does_not_fit_is_a_note_and_no_failure(lavapipe, faulty):
    outcome = with_fault(lavapipe, faulty, "small heap", tests=("upload",), sizes=(2048, 16 * MIB, 64 * MIB))
    assert [m.subject.size_bytes for m in outcome.measurements] == [2048]
    assert outcome.note == "Not measured from 16 MiB in memory type 0: the driver refused the allocation."
    assert outcome.failure is None


def test_a_stopped_clock_skips_the_shader(lavapipe, faulty):
    outcome = with_fault(lavapipe, faulty, "stopped clock", tests=("upload", "gpu_write"))
    assert [m.subject.test for m in outcome.measurements] == ["upload"]
    assert "timestamps" in outcome.note


def test_default_covers_every_type_and_another_policy_its_own():
    assert memories(trial_of(FULL_BAR)) == ["no flags", "DL", "HV+HC", "HV+HC+CA", "own"]
    assert memories(trial_of(FULL_BAR, "prefer-host")) == ["own"]
    own = [s for s in transfer.subjects(trial_of(FULL_BAR)) if not s.settings]
    assert (
        own
        == transfer.subjects(trial_of(FULL_BAR, "prefer-host"))
        == transfer.subjects(trial_of(FULL_BAR, "cached-first"))
    )
    assert not {s.test for s in transfer.subjects(trial_of(FULL_BAR, "device-local"))} & set(transfer.MAPPED)


def test_a_small_bar_takes_only_what_fits_by_the_rules_of_the_build():
    assert memories(trial_of(SMALL_BAR, build=5000, sizes=(64 * MIB,))) == ["DL", "HV+HC", "own", "HV+HC+CA"]
    assert memories(trial_of(SMALL_BAR, build=5000, sizes=(GIB,))) == ["own", "HV+HC", "HV+HC+CA"]
    assert memories(trial_of(SMALL_BAR, sizes=(64 * MIB,))) == ["own", "HV+HC", "DL+HV+HC", "HV+HC+CA"]


def test_repeated_and_unusable_types_are_left_out():
    types = [(0, 1), (0, 1), (1, 6), (1, 6), (0, 0xC1), (0, 0x21), (2, 1), (1, 14)]
    card = gpu("Card", "discrete", [GIB] * 3, types, buffer_types=0b01111110)
    assert transfer.memory_labels(card) == {1: "DL, heap 0", 2: "HV+HC", 6: "DL, heap 2"}


@pytest.mark.parametrize("memory", [None, "HV+HC+CA"])
def test_a_series_can_be_measured_alone(memory):
    trial = trial_of(APU, sizes=())
    subject = next(
        s
        for s in transfer.subjects(trial)
        if (s.test, s.size_bytes, s.settings.get("memory")) == ("host_read", MIB, memory)
    )
    series = derive_series([Topic("box", "default", subject)], Aliases())
    assert transfer.subjects(replace(trial, workload=transfer.narrow(trial.workload, series))) == [subject]


@pytest.mark.parametrize(
    ("workload", "message"),
    [
        ({"tests": ("tg128",)}, "no test called tg128"),
        ({"sizes": (1000,)}, "multiple of 64"),
        ({"sizes": (8 * GIB,)}, "up to 4 GiB"),
        ({"arguments": ("-fa",)}, "could take -fa"),
        ({"tests": ("host_read",), "policy": "device-local"}, "no memory for host_read"),
    ],
)
def test_a_request_that_cannot_be_met_says_why(workload, message):
    with pytest.raises(VkwatchError, match=message):
        transfer.subjects(trial_of(FULL_BAR, **workload))


def test_ggml_transfer_makes_series_of_a_build_by_policy(vkwatch, llama_bin):
    rows = vkwatch(
        "run",
        "--bench",
        "ggml-transfer",
        "--bin",
        llama_bin,
        "--build",
        "b9222",
        "--policy",
        "default,device-local",
        "--size",
        "2KiB,1MiB",
        "--processes",
        "1",
        "--device",
        "llvmpipe",
        "--json",
    ).json
    assert sorted((row["policy"], row["test"], row["size_bytes"]) for row in rows) == [
        (policy, test, size)
        for policy in ("default", "device-local")
        for test in ("tensor_get", "tensor_set")
        for size in (2048, MIB)
    ]
    assert all((row["build_number"], row["unit"], row["driver"]) == (9222, "GB/s", "llvmpipe") for row in rows)
    assert all(row["value"] > 0 for row in rows)


@pytest.mark.parametrize(
    ("fault", "shown", "kind"), [("short copy", "0", "wrong_output"), ("none", "", "cpu_fallback")]
)
def test_ggml_gives_no_figure_for_wrong_bytes_or_no_device(lavapipe, faulty, llama_bin, fault, shown, kind):
    env = faulty | {"FAULT": fault} | ({"GGML_VK_VISIBLE_DEVICES": shown} if shown else {})
    outcome = ggml_transfer.measure(trial_of(lavapipe, env=env, libraries=(llama_bin, llama_bin.parent / "lib")))
    assert (outcome.failure.kind, failed_tests(outcome)) == (kind, {"tensor_set", "tensor_get"})


def test_ggml_transfer_needs_shared_libraries(lavapipe, tmp_path):
    with pytest.raises(Unsupported, match="no libggml"):
        ggml_transfer.measure(trial_of(lavapipe, libraries=(tmp_path,)))


def test_a_ggml_without_the_device_api_is_unsupported(lavapipe, tmp_path):
    subprocess.run(["cc", "-shared", "-x", "c", "-", "-o", tmp_path / "libggml.so"], input=b"int old;", check=True)
    with pytest.raises(Unsupported, match="lacks ggml's device API"):
        ggml_transfer.measure(trial_of(lavapipe, libraries=(tmp_path,)))


def test_ggml_transfer_finds_a_backend_in_the_folder_that_was_compiled_in(lavapipe, tmp_path):
    """This ggml has a device only after its own search, and then lacks the function to open it."""
    source = b"""static long found;
    void ggml_backend_load_all_from_path(char *folder) { found |= !folder; }
    long ggml_backend_dev_by_name(char *name) { return found; }"""
    subprocess.run(["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", tmp_path / "libggml.so"], input=source, check=True)
    with pytest.raises(Unsupported, match="lacks ggml's device API"):
        ggml_transfer.measure(trial_of(lavapipe, libraries=(tmp_path,)))
