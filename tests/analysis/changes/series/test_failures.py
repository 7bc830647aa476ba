"""Failures in one series."""

from factories import subject
from histories import changes_after, crash, outline, run_of, runs_of
from vkwatch.data.model.runs import Failure


def test_a_crash_that_reruns_do_not_show_is_dropped(store):
    assert (
        changes_after(store, runs_of([50, 50]), [crash(102)], runs_of([[50, 50]], first=102, purpose="confirm")) == []
    )


def test_wrong_output_is_never_a_baseline(store):
    wrong = Failure(kind="wrong_output", signature="check failed")
    broken = [run_of(build, [(subject(), 150), (subject("pp512"), None)], failure=wrong) for build in (102, 103)]
    found = changes_after(store, runs_of([50, 50]), broken, runs_of([50, 50], first=104))
    assert outline(found) == [("failure", "recovered", 101, 102)]
