from pastes import BOTH, as_csv, as_jsonl, figures, flat, read, reading, record, records


def test_a_spreadsheet_s_totals_and_rounded_sizes_are_not_believed():
    total = ",".join(
        {"build_commit": "Total", "n_prompt": "512", "avg_ts": "1280.23"}.get(n, "") for n in flat(record())
    )
    whole = reading(as_csv(records(model_n_params="1.17E+11")) + total + "\n")
    [run] = whole
    assert (figures([run]), run.measurements[0].subject.model.parameters) == (BOTH, None)
    assert [remark.line for remark in whole.files[0].skipped] == [4]


def test_the_oldest_schema_and_a_fork():
    old = {name: cell for name, cell in record(gpu_info="", vulkan=True, cuda=False).items() if name != "backends"}
    [run] = read(as_jsonl([old]))
    assert (run.measurements[0].subject.backend, run.measurements[0].subject.device) == ("Vulkan", None)
    [run] = read(as_jsonl([record(mla_attn=3, knob="x") | {"watts": 80}]))
    assert run.build.label == "ik_llama.cpp"
    assert run.measurements[0].subject.settings.items() >= {"mla_attn": "3", "knob": "x"}.items()
    assert run.measurements[0].extra["watts"] == 80
