from vkwatch.collectors.benchmarks import server


def converse(vkwatch, llama_bin, *arguments, code=0):
    vkwatch(
        "run",
        "--bench",
        "server",
        "--bin",
        llama_bin,
        "--build",
        "b9222",
        "--quick",
        "--no-confirm",
        "--prompt-tokens",
        "16",
        "--reply-tokens",
        "4",
        "--turns",
        "2",
        "--",
        *arguments,
        code=code,
    )
    return vkwatch("results", "--json").json


def test_a_real_server_holds_a_conversation_on_loopback(vkwatch, llama_bin):
    rows = converse(vkwatch, llama_bin, "--host", "0.0.0.0", "--port", "1", "--api-key", "hunter2", "-ub", "8")
    figures = {row["test"]: row for row in rows if row["benchmark"] == "server"}
    assert list(figures) == [f"{test}, turn {n}" for n in (1, 2) for test in ("time to first token", "pp16", "tg4")]
    assert all(row["value"] > 0 and row["settings"]["arguments"] == "-ub 8" for row in figures.values())
    assert any(row["test"] == "model on Vulkan0" and row["value"] > 0 for row in rows)


def test_a_server_that_will_not_start_is_a_failure(vkwatch, llama_bin):
    rows = converse(vkwatch, llama_bin, "--no-such-flag", code=2)
    assert {row["value"] for row in rows} == {None}


def test_what_a_server_read_from_config_ini_is_recorded_without_secrets(tmp_path):
    (file := tmp_path / "config.ini").write_text(
        "[*]\nubatch-size = 64 ; small\n; fa = on\napi-key = a\nhf-token = b\n"
    )
    facts = server._configured(f"0.00.002.123 I using config file: {file}\n")
    assert facts == {"llama.cpp config.ini": "ubatch-size=64 hf-token=<secret>"}
    assert server._configured("an older server's log") == {}
