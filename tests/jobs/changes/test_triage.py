"""Ids, triage, the commands, and keeping the list current."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from histories import changes_after, noisy, outline, runs_of
from vkwatch.analysis.changes.find import analyse
from vkwatch.analysis.changes.series.families import find_families
from vkwatch.analysis.changes.text import change_markdown
from vkwatch.data.errors import VkwatchError
from vkwatch.data.model.hardware import Device
from vkwatch.data.store.changes import write_analysis
from vkwatch.data.store.database import Store
from vkwatch.data.store.forget import forget_runs
from vkwatch.data.store.ingest import add_runs
from vkwatch.data.store.selection import Selection
from vkwatch.data.store.snapshot import read_snapshot
from vkwatch.jobs.changes.current import RULES, current_changes, find_change, triage


def test_a_change_from_first_sight_to_recovery(store, vkwatch):
    add_runs(store, runs_of([50, 50.2, 49.9, 17], step=10))
    [change] = vkwatch("changes", "--check", "--json").json
    assert change | {"series": None} == change | {
        "kind": "regression",
        "cause": "unknown",
        "state": "suspected",
        "series": None,
        "from": {"commit": None, "build_number": 120, "label": None},
        "to": {"commit": None, "build_number": 130, "label": None},
    }
    assert (
        change["series"][0].items()
        >= {
            "device": "Test GPU",
            "driver": "RADV",
            "policy": "default",
            "model": "llama 1B Q8_0",
            "test": "tg128",
            "before": 49.9,
            "after": 17,
        }.items()
    )

    add_runs(store, runs_of([17.1], first=140))
    assert change["id"] in vkwatch("changes", "--check", code=1).stdout
    vkwatch("changes", "--check", "--machine", "another")
    vkwatch("triage", change["id"], "accepted", "--note", "Meant", "--link", "https://example.org/1")
    assert "Note: Meant" in vkwatch("changes", change["id"], "--check").stdout
    assert "No change has the id" in vkwatch("triage", "nothing", "accepted", code=2).stderr

    [later] = changes_after(store, runs_of([50], first=150))
    assert (later.id, later.state, later.triage.link) == (change["id"], "recovered", "https://example.org/1")


def test_ids_last_and_agree_between_stores(store, tmp_path):
    nights = [
        runs_of([50, 50.2, 49.9, 17], step=10),
        runs_of([17.2, 16.9], first=140, step=10),
        runs_of([80, 80, 30, 30], first=90, step=20, machine="another"),
        runs_of([[50, 50.1], [17, 17.1]], first=124, purpose="bisect"),
    ]
    seen = [changes_after(store, runs) for runs in nights]
    assert outline(seen[-1]) == [("regression", "confirmed", 124, 125)]
    at_once = changes_after(Store(tmp_path / "server.duckdb"), *reversed(nights))
    assert {change.id for changes in (*seen, at_once) for change in changes} == {seen[0][0].id}
    assert [change.as_json() for change in at_once] == [change.as_json() for change in seen[-1]]


def test_a_range_that_holds_two_drops_splits_into_two_ids(store):
    [whole] = changes_after(store, runs_of([50, 50, 20, 20], step=10))
    parts = changes_after(store, runs_of([35, 35, 35], first=113, purpose="bisect"))
    assert sorted(change.span for change in parts) == ["b110 to b113", "b115 to b120"]
    assert len({change.id for change in parts} | {whole.id}) == 2


def test_changes_that_prove_to_be_one_keep_both_ids(store):
    fixed, still = runs_of([50, 50, 20, 20, 50]), runs_of([50, 50, 20, 20, 20], test="pp512")
    ids = [change.id for change in changes_after(store, fixed, still)]
    [merged] = changes_after(store, runs_of([50], first=105, test="pp512"))
    assert find_change(store, ids[0]) == find_change(store, ids[1]) == merged


def test_triage_keeps_what_it_is_not_given(store):
    [change] = changes_after(store, runs_of([50, 50, 20, 20]))
    triage(store, change.id, "dismissed", "Noise", "https://example.org/a")
    again = triage(store, change.id[:4], None, link="")
    assert (again.state, again.triage.note, again.triage.link) == ("confirmed", "Noise", None)
    for bad in ({"link": "javascript:alert(1)"}, {"link": "https://a b"}, {"note": "x" * 10_001}):
        with pytest.raises(VkwatchError):
            triage(store, change.id, "accepted", **bad)
    assert find_change(store, change.id) == again


def test_only_touched_series_are_analysed_again(store):
    add_runs(store, [run for test in "abcde" for run in runs_of(noisy([50] * 8), test=test)])
    said = []
    current_changes(store, say=said.append)
    add_runs(store, runs_of([10], first=108, test="c"))
    found = current_changes(store, say=said.append)
    assert current_changes(store, say=said.append) == found == current_changes(store, afresh=True)
    assert (said, len(found)) == (["Analysed 5 of 5 series.", "Analysed 1 of 5 series."], 1)


def test_analysis_reads_the_store_once_and_writes_it_once(store, monkeypatch):
    add_runs(store, runs_of([50, 50, 20, 20]))
    opened, attach = [], store._attach
    monkeypatch.setattr(store, "_attach", lambda connection: opened.append(connection) or attach(connection))
    assert (len(current_changes(store)), len(opened)) == (1, 2)
    assert (len(current_changes(store)), len(opened)) == (1, 3)


def test_a_snapshot_leaves_out_runs_that_arrive_between_its_batches(store, monkeypatch):
    monkeypatch.setattr("vkwatch.data.store.snapshot._FEW_FAMILIES", 0)
    monkeypatch.setattr("vkwatch.data.store.snapshot._POINTS_AT_ONCE", 1)
    add_runs(store, [run for test in "abc" for run in runs_of([50, 50, 20, 20], test=test)])
    snapshot = read_snapshot(store, RULES, find_families)
    add_runs(store, [run for test in "abc" for run in runs_of([50, 50], first=104, test=test)])
    summaries, [change] = analyse(snapshot)
    assert (change.state, len(change.shifts)) == ("confirmed", 3)
    assert write_analysis(store, snapshot, summaries, [change])
    assert write_analysis(store, snapshot, summaries, []) is None
    assert [(later.id, later.state) for later in current_changes(store)] == [(change.id, "recovered")]


def test_summaries_of_earlier_rules_are_never_decoded_and_ids_and_triage_stay(store):
    [change] = changes_after(store, runs_of([50, 50, 20, 20]))
    with store.transaction() as connection:
        connection.execute("""
            UPDATE summaries SET stamp = '5f0c1e', record = '["another shape"]';
            UPDATE analysis SET stamp = '1/1/1';
            UPDATE findings SET id = 'r000001', record = replace(record, id, 'r000001');
            INSERT INTO triage_history
            SELECT 1, id, 'accepted', 'Meant', NULL, '2026-01-01', NULL, record->'shifts' FROM findings
        """)
    [later] = current_changes(store)
    assert (later.id, later.aliases, later.state, later.triage.note) == ("r000001", (change.id,), "accepted", "Meant")


def test_a_current_list_loads_no_analysis(store):
    changes_after(store, runs_of([50, 20]))
    script = """
import sys
from vkwatch.data.store.database import Store
from vkwatch.jobs.changes.current import current_changes
print(len(current_changes(Store())), "numba" in sys.modules, "vkwatch.analysis.changes.find" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "1 False False\n"


def test_forgetting_runs_takes_their_changes_away(store):
    assert len(changes_after(store, runs_of([50, 50, 20]), runs_of([50, 10, 10], machine="bad"))) == 2
    forget_runs(store, Selection(machine="bad"))
    assert outline(current_changes(store)) == [("regression", "suspected", 101, 102)]
    forget_runs(store, Selection(build="b102"))
    assert current_changes(store) == []


def test_uploads_refreshes_and_triage_at_once_lose_nothing(store):
    def work(number):
        runs = runs_of([50, 50, 20, 20], first=100 + 10 * number, machine=f"m{number}")
        [change] = [c for c in changes_after(store, runs) if c.shifts[0].series.machine == f"m{number}"]
        return triage(store, change.id, "accepted", f"note {number}").id, f"note {number}"

    with ThreadPoolExecutor(4) as pool:
        said = dict(pool.map(work, range(6)))
    assert {change.id: change.triage.note for change in current_changes(store)} == said


def test_names_stay_text_in_a_report(store):
    [change] = changes_after(store, runs_of([50, 20], device=Device(name="<b>@team</b> | [x](y)")))
    report = change_markdown(triage(store, change.id, None, "ping @team\n# Title"))
    assert not any(markup in report for markup in ("<b>", "@team", "[x]", "\n#"))


def test_a_suspected_drop_that_was_shown_ends_as_recovered(store):
    [suspected] = changes_after(store, runs_of([*noisy([50] * 8), 35]))
    [ended] = changes_after(store, runs_of(noisy([50] * 2), first=109))
    assert (ended.id, ended.state) == (suspected.id, "recovered")
