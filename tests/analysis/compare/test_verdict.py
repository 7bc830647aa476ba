import pytest
from msgspec.structs import replace

from comparisons import CRASH, compare, run_of, runs
from factories import GPU, make_run, subject
from vkwatch.analysis.compare.verdict import give_verdict
from vkwatch.data.model.runs import Build, Failure, Measurement
from vkwatch.data.store.ingest import add_runs


@pytest.mark.parametrize(
    ("value", "stddev", "result"), [(40, 0.5, "may lose"), (47, 0.1, "unknown"), (40, 8, "unknown")]
)
def test_lone_runs_give_a_hint_if_they_differ_by_more_than_their_samples(store, value, stddev, result):
    second = run_of(Measurement(subject=subject(), value=value, stddev=stddev), build=Build(number=2))
    add_runs(store, [make_run(1), second])
    assert give_verdict(compare(store, "b1", "b2")).devices[0].result == result


def test_a_device_goes_by_its_short_name(store):
    device = replace(GPU, name="AMD Radeon RX 560 Series (RADV POLARIS11)")
    add_runs(store, runs(1, {"tg128": 50}, device=device) + runs(2, {"tg128": 15}, device=device))
    assert give_verdict(compare(store, "b1", "b2")).headline == "Against b1, b2 loses on RX 560."


@pytest.mark.parametrize(
    ("failure", "speed", "result"),
    [(CRASH, 50, "both fail"), (Failure(kind="assert", signature="another"), 50, "fails"), (CRASH, 35, "loses")],
)
def test_a_failure_of_a_excuses_only_the_same_one_and_hides_no_loss(store, failure, speed, result):
    failed = [make_run(build, {"pp512": None}, failure=own) for build, own in ((1, CRASH), (2, failure))]
    add_runs(store, runs(1, {"tg128": 50}) + runs(2, {"tg128": speed}) + failed)
    assert give_verdict(compare(store, "b1", "b2")).devices[0].result == result


@pytest.mark.parametrize(("before", "after", "result"), [("ADD and MUL", "ADD", "both fail"), ("ADD", "MUL", "fails")])
def test_mending_some_wrong_ops_is_no_new_failure(store, before, after, result):
    for build, ops in ((1, before), (2, after)):
        failure = Failure(kind="wrong_output", signature=f"wrong results from {ops}")
        add_runs(store, [make_run(build, {"tg128": None}, failure=failure)])
    assert give_verdict(compare(store, "b1", "b2")).devices[0].result == result
