import pytest
from msgspec.structs import replace

from comparisons import WOBBLE, answers, compare, run_of, runs
from factories import MODEL, subject
from vkwatch.analysis.compare.verdict import give_verdict
from vkwatch.data.model.hardware import Device
from vkwatch.data.model.runs import Build, Measurement
from vkwatch.data.store.ingest import add_runs

APU = Device(name="Test APU", driver="radv", memory_class="uma")


def gpu_read(value, memory, policies, size=2**30):
    settings = {} if "default" in policies else {"memory": memory}
    cell = subject("gpu_read", benchmark="transfer", unit="GB/s", model=None, size_bytes=size, settings=settings)
    return Measurement(subject=cell, value=value, extra={"memory": memory, "policies": policies})


def host_bound(store, model):
    add_runs(
        store,
        [
            run_of(
                gpu_read(2000 * w, "DL", ["default", "device-local"]),
                gpu_read(44 * w, "HV+HC", ["prefer-host"]),
                gpu_read(900, "HV+HC", ["prefer-host"], size=2**20),
            )
            for w in WOBBLE
        ]
        + [
            run_of(Measurement(subject=subject(model=model), value=speed * w), policy=policy, build=Build(number=9222))
            for policy, speed in (("default", 700), ("prefer-host", 33))
            for w in WOBBLE
        ],
    )
    return give_verdict(compare(store, "policy=default", "policy=prefer-host"))


def test_the_verdict_sets_transfers_beside_models_and_explains_a_speed(store):
    add_runs(store, runs(9222, {"pp1024": 165, "tg128": 20}, device=APU, machine="apu"))
    add_runs(store, runs(9222, {"pp1024": 328, "tg128": 18}, device=APU, machine="apu", policy="prefer-host"))
    verdict = host_bound(store, MODEL)
    assert verdict.headline == "Against default, prefer-host loses on Test GPU; both wins and loses on Test APU."
    assert [(d.inference.result, d.transfer and d.transfer.result) for d in verdict.devices] == [
        ("mixed", None),
        ("loses", "loses"),
    ]
    assert verdict.untested == ["full_bar", "no_bar"]
    [explanation] = verdict.explanations
    assert "prefer-host" in explanation and "because the GPU reads host memory (HV+HC) at about 43.9" in explanation
    assert answers(compare(store, "b9222", "policy=prefer-host", machine="box")).keys() == {"tg128", "gpu_read"}
    same_memory = compare(store, "policy=default", "policy=device-local")
    assert answers(same_memory) == {"gpu_read": "same"}
    assert "Only transfers were measured on small_bar" in " ".join(give_verdict(same_memory).notes)


@pytest.mark.parametrize(
    ("label", "dense", "explained"),
    [("llama 1B", False, 0), ("llama 8x7B Q4_0", None, 0), ("qwen3moe 30B.A3B", None, 0), ("llama ?B F16", None, 1)],
)
def test_bandwidth_explains_only_dense_models(store, label, dense, explained):
    assert len(host_bound(store, replace(MODEL, label=label, dense=dense)).explanations) == explained


def test_no_speed_is_explained_by_a_read_that_fits_in_the_cache_or_is_far_off(store):
    add_runs(store, [run_of(gpu_read(66, "HV+HC", ["default"], size=2**20), gpu_read(100, "DL", []))])
    add_runs(store, runs(1, {"tg128": 50}) + runs(2, {"tg128": 50}))
    assert give_verdict(compare(store, "b1", "b2")).explanations == []


def test_a_gain_in_transfers_is_projected_onto_a_model_that_only_one_side_ran(store):
    copy = subject("tensor_set", benchmark="ggml-transfer", unit="GB/s", model=None, size_bytes=2048)
    before = run_of(Measurement(subject=copy, value=0.0512), Measurement(subject=subject("tg128"), value=1000.0))
    add_runs(store, [before, run_of(Measurement(subject=copy, value=2.048), policy="prefer-host")])
    verdict = give_verdict(compare(store, "policy=default", "policy=prefer-host"))
    assert verdict.explanations[0].startswith("Projection from transfers")
    assert verdict.projections[0].ratio > 1.2
