from pastes import as_jsonl, figures, piped, read


def test_batched_bench_is_the_same_as_a_table_and_as_jsonl():
    settings = {"n_kv_max": 512, "n_batch": 2048, "flash_attn": -1, "n_threads": 4}
    fields = {"pp": 16, "tg": 8, "pl": 2, "n_kv": 48, "speed_pp": 300.5, "speed_tg": 20.25, "speed": 53.5}
    printed = f"main: {', '.join(f'{name} = {value}' for name, value in settings.items())}\n\n" + piped(
        ("PP", "TG", "B", "N_KV", "S_PP t/s", "S_TG t/s", "S t/s"), tuple(map(str, fields.values()))
    )
    [shown], [written] = read(printed), read(as_jsonl([settings | fields]))
    assert [m.subject for m in shown.measurements] == [m.subject for m in written.measurements]
    assert figures([shown]) == [
        ("pp16 (tg8, B=2)", 300.5, None),
        ("tg8 (pp16, B=2)", 20.25, None),
        ("pp16+tg8 (B=2)", 53.5, None),
    ]
