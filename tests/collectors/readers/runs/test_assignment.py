from pastes import CLEAN, HEADER, as_jsonl, banner, builds, piped, read, records, table
from vkwatch.data.model.runs import Build

COLUMNS = piped(
    (*HEADER[:6], "old code t/s", "t/s (patch)", "diff"),
    ("llama 1B Q8_0", "1.22 GiB", "1.24 B", "Vulkan", "99", "tg16", "15.00 ± 0.10", "50.00 ± 0.20", "+233%"),
)


def sides(text, **options):
    return [(run.build.name, run.policy.name, run.measurements[0].value) for run in read(text, **options)]


def test_speed_columns_are_variants_until_they_are_mapped():
    assert sides(COLUMNS) == [("old code", "default", 15), ("patch", "default", 50)]
    assert sides(COLUMNS, build="b4600") == [("old code on b4600", "default", 15), ("patch on b4600", "default", 50)]
    assert sides(COLUMNS, labels={"old": "b1", "PATCH": "b2"}) == [("b1", "default", 15), ("b2", "default", 50)]
    assert sides(COLUMNS.replace("old code", "master"), build="b4600", labels={"patch": "policy=device-local"}) == [
        ("b4600", "default", 15),
        ("b4600", "device-local", 50),
    ]
    assert sides(COLUMNS.replace("old code t/s", "t/s").replace(" (patch)", ""))[1][0] == "column 2"


def test_a_policy_that_the_text_names_is_used():
    assert [side[1] for side in sides(COLUMNS.replace("patch", "PREFER_HOST"))] == ["default", "prefer-host"]
    commands = (
        "./llama-bench -m m.gguf",
        "GGML_VK_PREFER_HOST_MEMORY=0 ./llama-bench",
        "GGML_VK_DISABLE_F16=1 llama-bench -p 1",
    )
    text = "".join(f"$ {command}\n{banner()}{table(900 + n, build=5000)}" for n, command in enumerate(commands))
    assert sides(text) == [
        ("b5000", "default", 900),
        ("b5000", "prefer-host", 901),
        ("b5000", "GGML_VK_DISABLE_F16=1", 902),
    ]
    text = f"Without GGML_VK_PREFER_HOST_MEMORY:\n{table()}With GGML_VK_PREFER_HOST_MEMORY=1:\n{table(900)}"
    assert [side[:2] for side in sides(text)] == [("unknown build", "default"), ("unknown build", "prefer-host")]


def test_the_build_option_fills_gaps_and_corrects_only_an_input_of_one_build():
    assert builds(table(build=5000) + table(900), build="b5001") == ["b5000", "b5001"]
    assert builds(table(build=5000) + table(900, build=5002), build="b5001") == ["b5000", "b5002"]
    assert read(table(build=5000), build="b5001")[0].build == Build(number=5001)
    assert read(table(build=5000), build="b5000")[0].build == Build(commit="abc5000", number=5000)
    assert read(as_jsonl(records(build_number=1)), build="b9222")[0].build == Build(number=9222)
    assert builds(table(build=5000), build="mine") == ["mine on b5000"]


def test_a_hash_of_any_length_is_one_build_to_the_build_option():
    text = table() + "build: abc5000 (1)\n" + table(900) + "build: abc5000ff (1)\n"
    assert builds(text, build="b5001") == ["b5001"] * 2
    assert builds(text.replace("abc5000ff", "def6000"), build="b5001") == ["abc5000", "def6000"]
    assert read(CLEAN, build="abc5000ff")[0].build == Build(commit="abc5000ff", number=5000)
