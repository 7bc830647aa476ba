import random
from datetime import UTC, datetime
from itertools import permutations

import pytest
from msgspec.structs import replace

from factories import make_run
from vkwatch.data.model.runs import Build
from vkwatch.data.store.ingest import add_runs
from vkwatch.data.store.queries import list_builds


def run_of(number, commit, started_at=None, committed_at=None):
    build = Build(number=number, commit=commit, committed_at=committed_at)
    return replace(make_run(), id=f"{number}-{commit}", build=build, started_at=started_at)


def placed(store):
    return {found.build.name: found.position is not None for found in list_builds(store)}


HISTORY = [run_of(6389, "aaa6389"), run_of(6390, "aaa6390")]


@pytest.mark.parametrize("mainline", [HISTORY, [run_of(6390, "a" * 40)]], ids=["imported", "measured"])
@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_a_branch_with_the_mainline_s_number_is_a_variant_whichever_arrives_first(store, mainline, order):
    arrivals = [mainline, [run_of(6390, "bbb6390")], [run_of(6390, None)]]
    for index in order:
        add_runs(store, arrivals[index])
    assert [(b.build.name, b.position is not None) for b in list_builds(store) if b.build.number == 6390] == [
        ("b6390", True),
        ("bbb6390 on b6390", False),
    ]


def test_where_nothing_decides_neither_is_the_mainline(store):
    add_runs(store, [run_of(6390, "aaa6390"), run_of(6390, "bbb6390")])
    assert placed(store) == {"aaa6390 on b6390": False, "bbb6390 on b6390": False}


def test_a_build_that_ran_before_its_number_existed_is_a_fork_s(store):
    early, born, late = (datetime(2026, 8, day, tzinfo=UTC) for day in (1, 10, 20))
    add_runs(store, [run_of(6400, "c" * 40, late, born), run_of(6410, "bbb6410", early), run_of(6420, "aaa6420", late)])
    assert placed(store) == {"b6400": True, "b6420": True, "bbb6410 on b6410": False}


@pytest.mark.parametrize("seed", range(4))
def test_builds_are_the_same_in_whatever_parts_they_arrive(store, seed):
    generator = random.Random(seed)
    runs = [run_of(number, f"{number:07x}") for number in range(5000, 5006)] + [run_of(None, f"{5004:07x}ff")]
    runs.insert(generator.randrange(len(runs)), runs.pop(generator.randrange(len(runs))))
    for start in range(0, len(runs), 2):
        add_runs(store, runs[start : start + 2])
    assert [(found.position, found.build.number) for found in list_builds(store)] == list(enumerate(range(5000, 5006)))
