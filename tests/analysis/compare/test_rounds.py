import random

from comparisons import noisy
from factories import make_run
from vkwatch.analysis.compare.pairing import pair_runs
from vkwatch.analysis.compare.rounds import Budget, Contest, settle
from vkwatch.analysis.compare.rows import judge


def end(settlement):
    return settlement.rounds, settlement.ending


def test_many_rows_and_many_looks_rarely_flag_a_build_against_itself():
    chance = random.Random(0)
    wide, narrow = noisy(chance, tests=20), noisy(chance)
    stored = [judge(pair_runs([wide() for _ in range(3)], [wide() for _ in range(3)])) for _ in range(200)]
    looked = [settle([Contest(narrow, narrow)], Budget(8), chance=chance).rows for _ in range(100)]
    for found in (stored, looked):
        assert sum(any(row.answer in ("faster", "slower") for row in rows) for rows in found) <= 0.05 * len(found)


def test_measuring_stops_when_settled_or_out_of_budget():
    chance = random.Random(0)
    clear = settle([Contest(noisy(chance, spread=0.01), noisy(chance, 50, spread=0.01))], Budget(), chance=chance)
    assert (clear.rounds, clear.ending, {row.answer for row in clear.rows}) == (3, "every row was settled", {"slower"})
    murky = Contest(*[noisy(chance, spread=0.3)] * 2)
    assert end(settle([murky], Budget(5), chance=chance)) == (5, "the budget of runs ended (--runs)")
    assert end(settle([murky], Budget(), chance=chance)) == (6, "the runs allowed (--runs) could settle no more")
    assert end(settle([murky], Budget(20, 9), chance=chance)) == (4, "the budget of time ended (--budget)")


def test_rounds_interleave_in_random_order_and_survive_an_interruption():
    chance, order = random.Random(0), []

    def side(name):
        def measure():
            if len(order) == 10:
                raise KeyboardInterrupt
            order.append(name)
            return noisy(chance, spread=0.3)()

        return measure

    assert end(settle([Contest(side("a"), side("b"))], Budget(), chance=chance)) == (5, "it was interrupted")
    assert set(zip(order[::2], order[1::2], strict=True)) == {("a", "b"), ("b", "a")}


def test_a_row_is_not_settled_by_two_rounds_that_agree():
    same = Contest(*[lambda: make_run(values={"tg128": 50})] * 2)
    assert settle([same], Budget(2000)).rounds >= 3 and settle([same], Budget(4)).rounds == 3
