from pastes import BOTH, as_sql, figures, read, records


def test_sql_is_parsed_and_never_run(tmp_path):
    rows = records(model_filename="it's, 'so'.gguf")
    [run] = read(f"ATTACH '{tmp_path}/made.db' AS made;\n{as_sql(rows)}DROP TABLE runs;\n")
    assert figures([run]) == BOTH
    assert not (tmp_path / "made.db").exists()
