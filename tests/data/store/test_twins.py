from vkwatch.data.model.hardware import Fingerprint
from vkwatch.data.model.runs import Environment, Measurement, Run, Subject
from vkwatch.data.store.ingest import add_runs
from vkwatch.data.store.twins import has_untagged_results, tell_twins_apart


def run(tag, machine="box"):
    seen = Fingerprint(cpu="", cores=1, memory_bytes=1, os="", kernel="", installation=tag and f"box-{tag}")
    figure = Measurement(subject=Subject(benchmark="command", test="t"), value=1.0)
    return Run(machine=machine, environment=Environment(fingerprint=seen), measurements=(figure,))


def names(store, *runs):
    filed = list(tell_twins_apart(store, runs))
    add_runs(store, filed)
    return [one.machine for one in filed]


def test_the_first_box_carries_on_the_history_and_its_twin_gets_its_own(store):
    assert names(store, run(None)) == ["box"]
    assert names(store, run("a"), run("b"), run("a")) == ["box", "box-b", "box"]
    assert names(store, run("b"), run(None), run("a")) == ["box-b", "box", "box"]


def test_a_chosen_name_joins_boxes(store):
    assert names(store, run("a", "pool"), run("b", "pool")) == ["pool", "pool"]


def test_only_a_box_s_own_untagged_runs_are_its_history(store):
    assert not has_untagged_results(store, "box") and not store.path.exists()
    add_runs(store, [run(None)], uploader="another")
    add_runs(store, [run("a")])
    assert not has_untagged_results(store, "box")
    add_runs(store, [run(None)])
    assert has_untagged_results(store, "box")
