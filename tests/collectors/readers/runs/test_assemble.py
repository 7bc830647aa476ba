from pastes import as_jsonl, read, records


def test_a_test_that_repeats_starts_a_new_run():
    assert [len(run.measurements) for run in read(as_jsonl(records() * 3))] == [2, 2, 2]
    assert len({run.id for run in read(as_jsonl(records() * 3))}) == 3
