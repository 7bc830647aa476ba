from pastes import BOTH, as_jsonl, builds, figures, read, records, table, trailer


def test_one_process_that_prints_two_formats_is_read_once():
    header, rule, *rows = table().splitlines(True)
    mixed = header + rule + "".join(row + as_jsonl([full]) for row, full in zip(rows, records(), strict=True))
    assert [len(run.measurements) for run in read(mixed)] == [2]
    assert sorted(figures(read(table(build=5000) + as_jsonl(records())))) == BOTH


def test_each_table_has_its_own_build_or_none():
    assert builds(table(build=5000) + table(900) + table(800, build=5002)) == ["b5000", "unknown build", "b5002"]
    assert builds(trailer(5000) + table() + trailer(5001) + table(900)) == ["b5000", "b5001"]
    assert builds("version: 5000 (abc5000)\n" + table() + table(1200)) == ["unknown build"] * 2
