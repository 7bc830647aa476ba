from comparisons import answers, compare, run_of, runs
from factories import make_run, subject
from vkwatch.analysis.compare.verdict import give_verdict
from vkwatch.data.model.runs import Build, Measurement
from vkwatch.data.store.ingest import add_runs


def test_one_run_a_side_says_how_little_is_known(store):
    for number, values in ((1, {"pp512": 20354, "tg128": 14.5}), (2, {"pp512": 57000, "tg128": 50})):
        tight = (
            Measurement(subject=subject(t), value=v, stddev=v / 1000, samples=(v,) * 50) for t, v in values.items()
        )
        add_runs(store, [run_of(*tight, build=Build(number=number))])
    comparison = compare(store, "b1", "b2")
    assert answers(comparison) == {"pp512": "likely faster", "tg128": "faster"}
    assert "one run a side cannot confirm it" in comparison.notes[0]
    assert "may win on" in give_verdict(compare(store, "b1", "b2", test="pp512")).headline


def test_sides_measured_apart_allow_for_drift(store):
    a, b, c = (runs(number, {"tg128": 50 + number}) for number in (1, 2, 3))
    add_runs(store, [*(run for pair in zip(a, b, strict=True) for run in pair), *c])
    in_turn, apart = compare(store, "b1", "b2"), compare(store, "b1", "b3")
    assert apart.rows[0].high / apart.rows[0].low > in_turn.rows[0].high / in_turn.rows[0].low * 1.002
    assert in_turn.notes == [] and "not measured in turn" in apart.notes[0]


def test_a_test_that_is_left_out_names_its_policy(store):
    add_runs(store, runs(1, {"tg128": 50}) + runs(2, {"tg128": 50}) + runs(1, {"tg128": 9}, policy="prefer-host"))
    assert "only b1 has (tg128 under prefer-host at 9" in compare(store, "b1", "b2").notes[-1]


def test_memory_that_moved_is_mentioned_if_it_is_much(store):
    for number, size in ((1, 1000), (2, 1020), (3, 2048)):
        placed = Measurement(subject=subject("KV", unit="B", better="neither"), value=size)
        add_runs(store, [run_of(placed, build=Build(number=number))])
    assert compare(store, "b1", "b2").notes == []
    assert compare(store, "b1", "b3").notes == ["Memory moved on Test GPU: KV went from 1000 B to 2 KiB."]


def test_an_unknown_row_says_how_many_runs_would_settle_it(store):
    add_runs(store, [make_run(n, {"tg128": v}) for v in (49, 50, 51) for n in (1, 2)])
    assert compare(store, "b1", "b2").notes[0].startswith("About 4 runs a side, measured in turn, would settle")
