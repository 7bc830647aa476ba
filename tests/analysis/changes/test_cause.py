"""Code or machine, and the reruns that tell."""

import pytest

from factories import subject
from histories import changes_after, crash, noisy, outline, recorded, runs_of
from vkwatch.analysis.changes.environments import differences
from vkwatch.data.model.hardware import Device, Fingerprint, Gpu
from vkwatch.data.model.runs import Environment

OLD, NEW = recorded(), recorded(driver_version="Mesa 24.3")
AMDVLK = Device(name="Test GPU", driver="AMD open-source driver")


@pytest.mark.parametrize(
    ("before", "after", "control", "cause"),
    [
        (Environment(), Environment(), None, "unknown"),
        (Environment(facts={"ggml bf16": "0"}), Environment(facts={"ggml bf16": "1"}), None, "unknown"),
        (Environment(), OLD, None, "unknown"),
        (OLD, OLD, None, "unknown"),
        (recorded(ggml_bf16="0"), recorded(ggml_bf16="1"), None, "unknown"),
        (OLD, recorded(build_options="A=1"), None, "unknown"),
        (OLD, NEW, None, "environment"),
        (OLD, NEW, 50, "code"),
        (OLD, NEW, 21, "environment"),
        (OLD, OLD, 21, "environment"),
        (Environment(), Environment(), 49, "code"),
    ],
)
def test_cause(store, before, after, control, cause):
    [change] = changes_after(
        store,
        runs_of([50, 50, 50], environment=before),
        runs_of([20, 20], first=103, environment=after),
        runs_of([control] if control else [], first=102, environment=after, purpose="control"),
    )
    assert (change.cause, *outline([change])) == (cause, ("regression", "confirmed", 102, 103))


def test_equal_environments_leave_the_cause_unknown_and_name_the_command(store, vkwatch):
    [change] = changes_after(store, runs_of([50, 50, 20, 20], environment=OLD))
    shown = vkwatch("changes", change.id).stdout
    assert "cause unknown" in shown
    assert f"To settle it, measure both builds again on box: vkwatch bisect {change.id}" in shown


@pytest.mark.parametrize(
    ("fields", "cause"), [({"purpose": "bisect"}, "code"), ({"machine": "b"}, "code"), ({}, "unknown")]
)
def test_a_bisect_or_a_second_machine_blames_the_code(store, fields, cause):
    first = runs_of([50, 50, 20, 20], environment=OLD)
    [change] = changes_after(store, first, runs_of([50, 20], first=101, environment=OLD, **fields))
    assert change.cause == cause


def test_an_old_control_says_nothing_of_a_later_drop(store):
    early = runs_of([50, 50, 50]) + runs_of([50], first=102, purpose="control")
    assert changes_after(store, early, runs_of([20, 20], first=103))[0].cause == "unknown"


def test_a_driver_update_under_one_build_is_a_step(store):
    [change] = changes_after(store, runs_of([50, 50], environment=OLD), runs_of([20], first=101, environment=NEW))
    assert (change.cause, change.span, change.can_bisect) == ("environment", "b101", False)
    assert change.headline == "tg128 2.5x slower on Test GPU: Mesa 24.0 to 24.3"


def test_old_builds_measured_after_an_update_are_controls_and_not_dips(store):
    [change] = changes_after(
        store,
        runs_of([50] * 5, step=10, environment=OLD),
        runs_of([20, 20], first=150, environment=NEW),
        runs_of([[20, 20]], first=115, environment=NEW, purpose="bisect"),
    )
    assert (change.cause, change.shifts[0].control, change.span) == ("environment", "moved", "b140 to b150")


def test_a_step_among_old_builds_measured_again_is_found(store):
    [change] = changes_after(
        store,
        runs_of([50, 50], step=100, environment=OLD),
        runs_of([50, 50, 20, 20, 50, 50], first=110, environment=NEW),
    )
    assert outline([change]) == [("regression", "recovered", 111, 112)]


def test_one_machines_update_is_apart_from_a_commit_that_hit_another(store):
    found = changes_after(
        store,
        runs_of([50, 50, 10, 10], environment=OLD),
        runs_of([50, 50], machine="updated", environment=OLD),
        runs_of([30, 30], machine="updated", first=102, environment=NEW),
    )
    assert [(change.cause, change.shifts[0].series.machine) for change in found] == [
        ("unknown", "box"),
        ("environment", "updated"),
    ]
    assert found[0].id != found[1].id


def test_one_driver_replacing_another_is_an_environment_change(store):
    [change] = changes_after(store, runs_of(noisy([50] * 4)), runs_of(noisy([30] * 2), first=104, device=AMDVLK))
    assert (change.cause, *outline([change])) == ("environment", ("regression", "confirmed", 103, 104))
    assert change.headline.endswith(": RADV replaced by AMDVLK")
    assert changes_after(store, runs_of([50], first=105, test="pp512")) == []  # they run side by side after all


def test_a_mismatch_of_libraries_leads(store):
    mismatched = Environment(facts={"CUDA toolkit": "13.3", "GPU libraries": "libcuda.so.1, libcudart.so.12"})
    log = crash(102, "out of device memory", "out_of_memory", subject(None), environment=mismatched)
    for runs, start in (([log], None), (runs_of([50]), 100)):
        [change] = changes_after(store, runs)
        assert outline([change]) == [("failure", "suspected", start, 102)]
        assert change.headline.startswith("Mismatched libraries, compiled by CUDA 13.3 but loads libcudart.so.12")
        assert "b102 only exposed it" in change.headline


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        ({"memory_class": "full_bar", "heaps": "a"}, {"memory_class": "no_bar", "heaps": "b"}, ["resizable BAR off"]),
        ({"build_options": "A=1 B=1"}, {"build_options": "A=1 B=0"}, ["built with other options (was B=1; now B=0)"]),
        ({}, {"build_options": "A=1"}, []),
        ({"compiler": "GCC: (gcc 14.3.0-18) 14.3.0"}, {"compiler": "GCC: (gcc 14.3.0-19) 14.3.0"}, []),
        ({"compiler": "GCC: (a) 13.2"}, {"compiler": "GCC: (a) 14.1"}, ["compiler GCC: 13.2 to GCC: 14.1"]),
        ({}, {"kernel": "6.9", "driver_version": "Mesa 24.3 (LLVM 19)"}, ["Mesa 24.0 to 24.3", "kernel 6.8 to 6.9"]),
    ],
)
def test_differences_in_words(before, after, words):
    assert [difference.text for difference in differences(recorded(**before), recorded(**after))] == words


def test_a_driver_variable_that_appears_is_a_difference():
    tuned = Environment(facts=OLD.facts | {"RADV_PERFTEST": "nogttspill"})
    assert [difference.text for difference in differences(OLD, tuned)] == ["RADV_PERFTEST=nogttspill set"]


def test_a_machine_that_loses_its_driver_is_not_the_codes_fault(store):
    def machine(*gpus):
        return Environment(fingerprint=Fingerprint(cpu="c", cores=1, memory_bytes=1, os="o", kernel="k", gpus=gpus))

    working = machine(Gpu(index=0, name="Test GPU", kind="discrete"))
    fallback = crash(102, "no device", "cpu_fallback", subject(device=None), environment=machine())
    [change] = changes_after(store, runs_of([50, 50], environment=working), [fallback])
    assert (change.kind, change.cause, change.span) == ("failure", "environment", "b101 to b102")
