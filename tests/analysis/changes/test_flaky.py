"""Failures that come and go."""

from fleet import SMALL_BAR, environment
from histories import changes_after, crash, outline, runs_of
from vkwatch.data.store.ingest import add_runs
from vkwatch.jobs.changes.current import triage


def nights(results, first=100):
    """A letter for each build: it passes, crashes, or crashes and then passes a rerun."""
    runs = []
    for build, result in enumerate(results, first):
        runs += [crash(build)] if result in "cr" else []
        runs += runs_of([50], first=build, purpose="confirm" if result == "r" else "history") if result in "pr" else []
    return runs


def test_it_is_open_with_its_rate(store, vkwatch):
    add_runs(store, nights("ppcpppcpcppp"))
    [change] = vkwatch("changes", "--check", "--json", code=1).json
    assert (change["state"], change["flakes"], change["flake_rate"], change["recovered"]) == ("confirmed", 3, 0.3, None)
    assert change["headline"].endswith("now and then: flaky, in 30% of runs")


def test_crashes_that_reruns_refute_add_up(store):
    assert changes_after(store, nights("pprppp")) == []
    [change] = changes_after(store, nights("rpp", first=106))
    assert (change.gates, change.flakes, change.flake_rate) == (True, 2, round(2 / 9, 4))


def test_it_keeps_its_ids_and_ends_only_after_many_passes(store):
    [first] = changes_after(store, nights("pppc"))
    assert changes_after(store, nights("pp", first=104))[0].state == "recovered"
    [flaky] = changes_after(store, nights("c" + "p" * 19, first=106))
    assert (flaky.id, flaky.state) == (first.id, "confirmed")
    [ended] = changes_after(store, nights("p", first=126))
    assert (ended.id, ended.state, ended.recovered.number) == (first.id, "recovered", 107)


def test_accepting_it_covers_its_returns_but_no_lasting_failure(store):
    [flaky] = changes_after(store, nights("pcpcp"))
    triage(store, flaky.id, "accepted")
    assert [(c.id, c.state, c.flakes) for c in changes_after(store, nights("cp", 105))] == [(flaky.id, "accepted", 3)]
    found = changes_after(store, nights("cc", first=107))
    assert outline(found) == [("failure", "confirmed", 106, 107), ("failure", "accepted", 100, 101)]


def test_a_crash_that_vkwatch_has_just_seen_stands_alone_so_that_it_is_rerun(store):
    found = changes_after(store, nights("pcpcp"), [crash(105, environment=environment(SMALL_BAR))])
    assert [(change.state, change.flakes) for change in found] == [("confirmed", 2), ("suspected", 0)]
