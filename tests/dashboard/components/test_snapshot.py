import random
from datetime import UTC, datetime, timedelta

from factories import make_run
from fleet import ASSERTION, LAST
from vkwatch.dashboard.components.grid import grid_rows
from vkwatch.dashboard.components.snapshot import Snapshot, take_snapshot
from vkwatch.data.model.runs import Build
from vkwatch.data.model.series import Aliases
from vkwatch.data.store.derive import set_aliases
from vkwatch.data.store.forget import forget_runs
from vkwatch.data.store.ingest import add_runs
from vkwatch.data.store.selection import Selection


def test_a_snapshot_is_shared_until_a_run_arrives(store, snapshot_of):
    first = snapshot_of([make_run(1000)])
    assert take_snapshot(store) is first
    second = snapshot_of([make_run(1001)])
    assert [len(each.histories([1])[1]) for each in (first, second)] == [1, 2]


def test_a_snapshot_that_takes_over_from_the_last_equals_a_fresh_one(store):
    def contents(snapshot):
        histories = {key: history.tobytes() for key, history in snapshot.histories(snapshot.series).items()}
        return snapshot.listed, snapshot.machines, snapshot.faults, histories, grid_rows(snapshot, None)

    chance = random.Random(3)
    for turn in range(14):
        machine, number = chance.choice("abc"), chance.randrange(1000, 1006)
        # A bare hash has no place in history until a run, perhaps another machine's, gives its number.
        build = Build(commit=f"{number}abc", number=chance.choice([number, None]))
        add_runs(store, [make_run(build, {"tg128": 50.0 + turn}, machine=machine)])
        if turn == 6:
            set_aliases(store, Aliases(machine={"a": "b"}))
        if turn == 10:
            forget_runs(store, Selection(machine="c"))
        assert contents(take_snapshot(store)) == contents(Snapshot(store))


def test_machines_go_by_their_aliases_and_fall_stale(store):
    def ran(machine, days):
        return make_run(machine=machine, started_at=datetime.now(UTC) - timedelta(days=days))

    add_runs(store, [ran("old name", 9), ran("desk", 1), ran("silent", 3), make_run(machine="pasted")])
    set_aliases(store, Aliases(machine={"old name": "desk"}))
    machines = take_snapshot(store).machines
    assert {name: (each.runs, each.is_stale) for name, each in machines.items()} == {
        "desk": (2, False),
        "silent": (1, True),
        "pasted": (1, False),
    }


def test_failures_group_by_signature(fleet):
    [fault] = fleet.faults
    assert (fault.signature, fault.runs) == (ASSERTION.signature, 3)
    assert [fleet.builds[key].number for key in fault.builds] == [LAST - 2, LAST - 1, LAST]
