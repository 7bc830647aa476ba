from datetime import UTC, datetime

from factories import make_run
from vkwatch.data.store.forget import forget_runs
from vkwatch.data.store.ingest import add_runs
from vkwatch.data.store.queries import load_runs
from vkwatch.data.store.selection import Selection


def test_since_goes_by_when_a_run_was_received(store):
    now = datetime.now(UTC)
    early = make_run(1, started_at=now.replace(year=2999, day=1))
    add_runs(store, [early], "runner")
    stolen_at = datetime.now(UTC)
    add_runs(store, [early, make_run(2), make_run(3, started_at=now.replace(year=2001, day=1))], "runner")
    add_runs(store, [other := make_run(4)], "other")
    assert forget_runs(store, Selection(uploader="runner", since=stolen_at)) == 2
    assert list(load_runs(store)) == [early, other]


def test_a_run_stays_until_each_of_its_senders_is_forgotten(vkwatch, store):
    run = make_run()
    for uploader in ("first", "second", "third", "second"):
        add_runs(store, [run], uploader)
    assert vkwatch("forget", "--token", "third", "--yes", "--json").json == {"removed": 0, "kept": 1}
    assert [forget_runs(store, Selection(uploader=name)) for name in ("first", "first", "second")] == [0, 0, 1]
    add_runs(store, [run], "first")
    assert forget_runs(store, Selection(uploader="first")) == 1


def test_false_figures_do_not_stay_because_another_sent_true_ones_under_their_id(store):
    add_runs(store, [make_run(values={"tg128": 1.0}, id="r")], "liar")
    add_runs(store, [make_run(values={"tg128": 50.0}, id="r")], "honest")
    assert forget_runs(store, Selection(uploader="liar")) == 1
