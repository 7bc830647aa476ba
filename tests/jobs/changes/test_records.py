"""Triage covers what was seen, and stays with it."""

import math
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from random import Random

import pytest

from factories import MODEL, subject
from histories import changes_after, noisy, outline, run_of, runs_of
from vkwatch.data.model.hardware import Device
from vkwatch.data.model.runs import Model
from vkwatch.data.store.derive import former_model_names, former_series
from vkwatch.data.store.forget import forget_runs
from vkwatch.data.store.ingest import add_runs
from vkwatch.data.store.queries import list_series
from vkwatch.data.store.selection import Selection
from vkwatch.jobs.changes.current import current_changes, find_change, overruled, triage

CARD_B = Device(name="Card B", driver="radv")


def card_a():
    return runs_of(noisy([50] * 20 + [46] * 6, sigma=0.005), first=7000)


def card_b():
    return runs_of(noisy([90] * 20 + [30] * 6), first=7000, device=CARD_B)


@pytest.mark.parametrize("state", ["dismissed", "accepted"])
def test_another_card_needs_a_decision_of_its_own(store, vkwatch, state):
    [first] = changes_after(store, card_a())
    vkwatch("triage", first.id, state, "--note", "Only 8%")
    add_runs(store, card_b())
    new, old = vkwatch("changes", "--check", "--json", code=1).json
    assert (new["state"], new["note"], [row["device"] for row in new["series"]]) == ("confirmed", None, ["Card B"])
    assert (old["id"], old["state"], old["note"], len(old["series"])) == (first.id, state, "Only 8%", 1)


def test_results_that_arrived_after_the_listing_are_not_covered(store):
    [first] = changes_after(store, card_a())
    add_runs(store, card_b())
    assert len(triage(store, first.id, "dismissed").shifts) == 1
    assert [change.gates for change in current_changes(store)] == [True, False]


def test_a_word_on_a_stale_page_covers_what_the_page_showed_until_it_is_taken_back(store):
    [first] = changes_after(store, card_a())
    changes_after(store, card_b())
    triage(store, first.id, "dismissed", seen=first)
    assert [change.gates for change in current_changes(store)] == [True, False]
    assert len(triage(store, first.id, None).shifts) == 2


def test_a_much_larger_drop_opens_the_change_again(store):
    [first] = changes_after(store, runs_of(noisy([50] * 8 + [42], sigma=0.005)))
    triage(store, first.id, "accepted", "Small")
    [same] = changes_after(store, runs_of([41.5], first=108, purpose="confirm"))
    [grown] = changes_after(store, runs_of([[15] * 5], first=108, purpose="confirm"))
    assert (same.state, grown.id, grown.is_open, grown.reopened) == ("accepted", first.id, True, True)
    assert (grown.triage.note, [event.state for event in grown.events]) == ("Small", ["suspected", grown.state])
    assert triage(store, first.id, "accepted").state == "accepted"


@pytest.mark.parametrize(("after", "states"), [(465, ["accepted"]), (300, ["confirmed", "accepted"])])
def test_only_a_slight_step_of_another_test_on_that_card_is_covered(store, after, states):
    triage(store, changes_after(store, card_a())[0].id, "accepted")
    found = changes_after(store, runs_of(noisy([500] * 20 + [after] * 6, sigma=0.005), first=7000, test="pp512"))
    assert [change.state for change in found] == states


def test_a_triaged_change_that_is_explained_away_stays_and_lends_its_id_to_no_other(store):
    [first] = changes_after(store, runs_of([*noisy([50] * 20), 35], first=83))
    triage(store, first.id, "accepted", "Meant")
    [kept] = changes_after(store, runs_of([[50, 50]], first=103, purpose="confirm"))
    assert (kept.id, kept.state, kept.withdrawn, kept.triage.note) == (first.id, "accepted", True, "Meant")
    found = changes_after(store, runs_of([35, 35], first=104))
    assert [(change.id == first.id, change.triage.note) for change in found] == [(False, None), (True, "Meant")]


def test_a_refuted_change_leaves_the_list_but_answers_to_its_id(store):
    [first] = changes_after(store, runs_of([50, 50.2, 49.9, 35]))
    assert changes_after(store, runs_of([[50, 50]], first=103, purpose="confirm")) == []
    assert find_change(store, first.id).withdrawn
    [other] = changes_after(store, runs_of([90, 90, 90, 20, 20], device=CARD_B))
    assert other.id != first.id


def test_id_and_triage_stay_while_any_run_does(store, vkwatch):
    runs = runs_of([50, 50, 50, 20, 20, 20])
    [first] = changes_after(store, runs)
    triage(store, first.id, "accepted", "Meant")
    for builds, withdrawn in ((["b102", "b103"], False), (["b104", "b105"], True)):
        for build in builds:
            forget_runs(store, Selection(build=build))
        [change] = vkwatch("changes", "--json").json
        assert change | {"id": first.id, "state": "accepted", "note": "Meant", "withdrawn": withdrawn} == change
    forget_runs(store, Selection(machine="box"))
    assert current_changes(store) == []
    assert [(change.id, change.state) for change in changes_after(store, runs)] == [(first.id, "accepted")]


def test_old_series_ids_and_triage_follow_a_model_that_is_relabelled(store):
    def runs(model, first, speeds):
        return [run_of(build, [(subject(model=model), speed)]) for build, speed in enumerate(speeds, first)]

    [first] = changes_after(store, runs(Model(label="llama ?B Q8_0"), 100, [50, 50, 20, 20]))
    triage(store, first.id, "accepted")
    whole = Model(label="llama ?B Q8_0", size_bytes=MODEL.size_bytes, parameters=MODEL.parameters)
    [later] = changes_after(store, runs(whole, 104, [20]), runs(MODEL, 105, [20]))
    [series] = list_series(store).values()
    assert former_series(store) == {first.shifts[0].series.id: series.id}
    assert former_model_names(store) == {"llama ?B Q8_0": {"llama 1B Q8_0"}}
    assert (later.id, later.state, later.withdrawn) == (first.id, "accepted", False)


def test_the_second_of_two_people_is_told_and_both_are_in_the_history(store, vkwatch):
    [change] = changes_after(store, runs_of([50, 50, 20, 20]))
    words = {"first": "accepted", "second": "dismissed"}
    with ThreadPoolExecutor(2) as pool:
        done = dict(
            zip(words, pool.map(lambda by: vkwatch("triage", change.id, words[by], "--by", by), words), strict=True)
        )
    [now] = vkwatch("changes", "--json").json
    earlier, later = now["history"]
    assert {entry["by"]: entry["state"] for entry in now["history"]} == words
    assert (now["state"], done[earlier["by"]].stderr, earlier["at"] <= later["at"]) == (later["state"], "", True)
    assert f"had been {earlier['state']} by {earlier['by']} on 20" in done[later["by"]].stderr

    on_screen = find_change(store, change.id)
    assert overruled(triage(store, change.id, "accepted", by="third", seen=on_screen), on_screen) is None
    assert "by third" in overruled(triage(store, change.id, None, seen=on_screen), on_screen)


@pytest.mark.parametrize("seed", range(8))
def test_no_order_of_arrival_loses_a_note_or_hides_a_large_drop(store, seed):
    """Four cards each have a small drop, a large one or both, at builds that they often share."""
    random, runs, large = Random(seed), [], {}
    for card in range(4):
        small_at, large_at = (random.choice([None, 104, 104, 105, 109]) for _ in range(2))
        levels = [
            50 * (0.88 if small_at and build >= small_at else 1) * (0.3 if large_at and build >= large_at else 1)
            for build in range(100, 114)
        ]
        where = {"device": Device(name=f"Card {card}"), "machine": f"box {card // 2}"}
        runs += runs_of(noisy(levels, 0.005, seed=seed * 4 + card), **where)
        large[f"Card {card}"] = large_at
    runs.sort(key=random.choice([lambda run: random.random(), lambda run: run.build.number, lambda run: 0]))
    cuts = [0, *sorted(random.sample(range(1, len(runs)), 5)), len(runs)]

    said, forgotten = {}, []

    def check():
        listed = {change.id: change for change in current_changes(store)}
        alive = {series.id for series in list_series(store).values()}
        for id, (note, seen) in said.items():
            if alive & {shift.series.id for shift in seen.shifts}:
                assert (listed[id].triage.note, listed[id].kind) == (note, seen.kind)
                assert {shift.series.id for shift in listed[id].shifts} & {shift.series.id for shift in seen.shifts}
        for change in listed.values():
            assert change.triage.note == (said[change.id][0] if change.id in said else None)
            if change.state in ("accepted", "dismissed") and not change.withdrawn:
                saw = {shift.series.id: shift for shift in said[change.id][1].shifts}
                for shift in (shift for shift in change.shifts if shift.size > math.log(2)):
                    was = saw[shift.series.id]
                    assert was.size > math.log(2)
                    assert was.start.number < shift.end.number and shift.start.number < was.end.number
        return list(listed.values())

    shown = []
    for step, (start, end) in enumerate(pairwise(cuts)):
        add_runs(store, runs[start:end])
        # The person may be looking at a list from before these runs.
        shown = check() if random.random() < 0.7 else shown
        for change in [change for change in shown if change.is_open and random.random() < 0.5]:
            note = f"Step {step}, {change.id}"
            said[triage(store, change.id, random.choice(["accepted", "dismissed"]), note, seen=change).id] = (
                note,
                change,
            )
        if random.random() < 0.4:
            lost = random.sample(runs[:end], min(end, 4))
            forget_runs(store, Selection(runs=[run.id for run in lost]))
            forgotten += lost
    add_runs(store, forgotten)
    drops = {
        (shift.series.device, shift.end.number)
        for change in check()
        for shift in change.shifts
        if change.kind == "regression" and not change.withdrawn and shift.size > math.log(2)
    }
    assert drops == {(card, at) for card, at in large.items() if at}


def test_two_drops_at_consecutive_builds_are_both_confirmed(store):
    found = changes_after(store, runs_of(noisy([100] * 8 + [70] + [40] * 4)))
    assert sorted(outline(found)) == [("regression", "confirmed", 107, 108), ("regression", "confirmed", 108, 109)]


def test_a_short_history_uses_its_repeats(store):
    levels = [noisy([level] * 3, seed=level) for level in (719, 745, 722, 785)]
    assert ("improvement", 102, 103) in [
        (kind, a, b) for kind, _, a, b in outline(changes_after(store, runs_of(levels)))
    ]
