import html

import pytest

from pastes import GPU, HEADER, as_jsonl, banner, figures, piped, read, reading, records, table, trailer
from vkwatch.data.model.runs import Build

CLEAN = banner() + table(build=5000)
ASSERTION = "/home/ann/llama.cpp/ggml/src/ggml.c:12: GGML_ASSERT(n > 0) failed\nAborted (core dumped)\n"


def each_row(change):
    return lambda text: "".join(change(line) if line.startswith("|") else line for line in text.splitlines(True))


def joined(mark):
    return each_row(lambda line: "" if "---" in line else mark.join(line.strip("| \n").split(" | ")) + "\n")


def html_row(line):
    cells = "".join(f'<td align="right">{html.escape(cell)}</td>\n' for cell in line.strip("| \n").split(" | "))
    return "" if "---" in line else f"<tr>\n{cells.replace('±', '&plusmn;')}</tr>\n"


MANGLED = ("+", "+/-", "Â±", "┬▒", "?", "??", "�", "卤", "&#177;")
PASTES = {
    "prose": lambda text: f"Hi, I ran the test and t/s looks low, see pp512:\n```\n{text}```\nThanks, all, for this!\n",
    "quoted twice": lambda text: "".join(f"> > {line}" for line in text.splitlines(True)),
    "indented": lambda text: "".join(f"    {line}" for line in text.splitlines(True)),
    "log prefix": lambda text: "".join(f"Mar 01 host bench[12]: {line}" for line in text.splitlines(True)),
    "CI log": lambda text: "".join(f"2025-03-01T10:00:00.123Z {line}" for line in text.splitlines(True)),
    "one line of HTML": lambda text: f"<p>{text.replace(chr(10), '<br>')}</p>",
    "HTML table": each_row(html_row),
    "tabs": joined("\t"),
    "tabs with spaces": joined(" \t"),
    "aligned spaces": joined("    "),
    "single spaces": joined(" "),
    "commas": joined(","),
    "no outer pipes": each_row(lambda line: line.strip("| \n") + "\n"),
    "no last pipe": each_row(lambda line: line.rstrip("| \n") + "\n"),
    "box drawing": each_row(lambda line: line.replace("|", "│").replace("---", "───")),
    "bold": lambda text: text.replace("45.67 ± 0.50", "**45.67 ± 0.50**").replace("t/s", "**t/s**"),
    "bold mean": lambda text: text.replace("45.67", "**45.67**"),
    "decimal commas": each_row(lambda line: line.replace(".", ",")),
    "log lines in the table": each_row(lambda line: line + "ggml_vulkan: Compiling shaders...Done!\nVulkan Timings:\n"),
    "log glued to a row": lambda text: text.replace("| llama", "ggml_vulkan: Compiling shaders...| llama"),
    "banner below the header": lambda text: text.removeprefix(banner()).replace("| llama", banner() + "| llama", 1),
    "build above the table": lambda text: banner() + trailer(5000) + table(),
    "standard error last": lambda text: text.removeprefix(banner()) + banner(),
    "line breaks lost": lambda text: text.replace("|\n|", "| |"),
    "dittos": lambda text: text.replace("llama 7B Q4_0 | 3.56 GiB | 6.74 B | Vulkan | 99 | tg", "| | | | | tg"),
    "blank lines": lambda text: text.replace("\n", "\n\n"),
    "no header": lambda text: banner() + text.split("--- |\n")[1],
    "no-break spaces": lambda text: text.replace(" ", "\xa0"),
    "colours": lambda text: text.replace("45.67", "\x1b[32m45.67\x1b[0m"),
    "another table": lambda text: text + "\n" + piped(("part", "name"), ("RAM", "2 x 16 GB")),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 with no mark": lambda text: text.encode("utf-16-le"),
    "Windows-1252": lambda text: text.encode("cp1252"),
    "OEM code page": lambda text: text.encode("cp437"),
    **{f"± as {s}": lambda text, s=s: text.replace("±", s) for s in MANGLED},
    "± lost": lambda text: text.replace("±", ""),
    "± with no spaces": lambda text: text.replace(" ± ", "±"),
}  # fmt: skip


@pytest.mark.parametrize("way", PASTES)
def test_a_paste_reads_as_the_clean_text_does(way):
    [clean], [pasted] = read(CLEAN), read(PASTES[way](CLEAN))
    assert figures([pasted]) == [("pp512", 1234.56, 0.5), ("tg128", 45.67, 0.5)]
    assert pasted == clean


def test_a_damaged_row_is_skipped_with_its_line():
    whole = reading(CLEAN.replace("45.67", "4x.67"), CLEAN.replace("| Vulkan | 99 | tg128", "| 99 | tg128"))
    assert figures(whole) == [("pp512", 1234.56, 0.5)] * 2
    assert [remark.line for report in whole.files for remark in report.skipped] == [6, 6]


@pytest.mark.parametrize("cell", ["45.67 -> 50.10", "45.67 / 50.10", "45.67 → 50.10", "45.67-50.10", "4x67"])
def test_two_speeds_in_a_cell_are_not_a_mean_and_a_deviation(cell):
    whole = reading(CLEAN.replace("45.67 ± 0.50", cell))
    assert (len(figures(whole)), whole.partial) == (1, True)


def test_pipes_in_a_pattern_stay_in_their_cell():
    assert read(table(ot="ffn_(up|down)=CPU"))[0].measurements[0].subject.settings == {
        "n_gpu_layers": "99", "tensor_buft_overrides": "ffn_(up|down)=CPU"
    }  # fmt: skip


def builds(text, **options):
    return [run.build.name for run in read(text, **options)]


def test_each_table_has_its_own_build_or_none():
    assert builds(table(build=5000) + table(900) + table(800, build=5002)) == ["b5000", "unknown build", "b5002"]
    assert builds(trailer(5000) + table() + trailer(5001) + table(900)) == ["b5000", "b5001"]
    assert builds("version: 5000 (abc5000)\n" + table() + table(900)) == ["unknown build"] * 2


@pytest.mark.parametrize(
    ("first", "second", "own", "expected"),
    [
        ("Before:", "**After**", (None, None), ["before", "after"]),
        ("<summary>master</summary>", "### This PR", (5000, 5003), ["b5000", "This PR on b5003"]),
        ("before", "after", (5000, 5001), ["b5000", "b5001"]),
        ("before", "after", (5000, 5000), ["before on b5000", "after on b5000"]),
        ("b5000:", "Build 5001", (None, None), ["b5000", "b5001"]),
        ("Mesa 24.0", "Mesa 24.3", (5000, 5000), ["Mesa 24.0 on b5000", "Mesa 24.3 on b5000"]),
        ("Run 1:", "Run 2:", (5000, 5000), ["b5000", "b5000"]),
        ("Mon 10:00", "elapsed 35 s", (5000, 5000), ["b5000", "b5000"]),
        ("Here is what I get on my new card:", "", (5000, 5000), ["b5000", "b5000"]),
        ("PR:", "", (5003, 5003), ["PR on b5003", "PR on b5003"]),
    ],
)
def test_captions(first, second, own, expected):
    text = f"{first}\n```\n{banner()}{table(build=own[0])}```\n{second}\n```\n{banner()}{table(900, build=own[1])}```\n"
    assert builds(text) == expected


def test_captions_part_rows_that_have_no_header():
    row = table().splitlines(True)[2]
    assert builds(f"before\n{row}\nafter\n{row}") == ["before", "after"]
    assert builds(f"- {row}+ {row}") == ["before", "after"]
    assert builds(table().replace("Vulkan", "Vulkan (PR)", 1)) == ["PR", "unknown build"]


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
        ("b4600", "default", 15), ("b4600", "device-local", 50)
    ]  # fmt: skip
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


def test_headings_keep_like_comparisons_apart():
    runs = read(
        "".join(f"**{name}**\n" + piped(("Test", "Before", "After"), ("pp1", "1.5", "2.5")) for name in ("One", "Two"))
    )
    assert [(run.build.label, run.measurements[0].subject.settings["table"]) for run in runs] == [
        ("before", "One"), ("after", "One"), ("before", "Two"), ("after", "Two")
    ]  # fmt: skip


def test_tests_can_run_across_a_table():
    text = piped(
        ("Chip", "Model", "pp512 t/s", "tg128 t/s", "Commit"), ("A", "llama 7B", "900.5 ± 1.5", "40.5", "abc1234")
    )
    assert figures(read(text)) == [("pp512", 900.5, 1.5), ("tg128", 40.5, None)]


def test_the_build_option_fills_gaps_and_corrects_only_an_input_of_one_build():
    assert builds(table(build=5000) + table(900), build="b5001") == ["b5000", "b5001"]
    assert builds(table(build=5000) + table(900, build=5002), build="b5001") == ["b5000", "b5002"]
    assert read(table(build=5000), build="b5001")[0].build == Build(number=5001)
    assert read(table(build=5000), build="b5000")[0].build == Build(commit="abc5000", number=5000)
    assert read(as_jsonl(records(build_number=1)), build="b9222")[0].build == Build(number=9222)
    assert builds(table(build=5000), build="mine") == ["mine on b5000"]


def devices(text, **options):
    return [m.subject.device and m.subject.device.name for run in read(text, **options) for m in run.measurements[:1]]


def test_a_device_is_never_guessed():
    two = banner("First 1", "Second 2")
    assert devices(table()) == devices(table(dev="Vulkan0")) == [None]
    assert devices(two + table()) == devices(as_jsonl(records(gpu_info="First 1, Second 2"))) == ["First 1, Second 2"]
    assert devices(two + table(dev="Vulkan1")) == devices(two + table(), device="second") == ["Second 2"]
    assert devices(as_jsonl(records(gpu_info="llvmpipe (LLVM 15, 256 bits), Second 2", devices="Vulkan1"))) == [
        "Second 2"
    ]
    assert devices(two + "load_tensors: Vulkan1 model buffer size = 10.00 MiB\n" + table()) == ["Second 2"]
    assert devices(banner() + table().replace("Vulkan", "CPU")) == [None]
    assert devices(banner() + table() + banner("Other 2") + table()) == [GPU, "Other 2"]


def test_machines():
    def machine(text, **options):
        return read(text, **options)[0].machine

    assert machine(CLEAN) == machine(banner("AMD Test Card 100", driver="AMD open-source driver") + table())
    assert machine(CLEAN) == machine(banner(GPU, "llvmpipe (LLVM 15.0.6, 256 bits)") + table())
    assert machine(banner("AMD Radeon Graphics (RADV RENOIR)") + table()) == "imported-radeon-renoir"
    assert machine(as_jsonl(records())) != machine(as_jsonl(records(cpu_info="Other CPU 5")))
    assert machine(CLEAN, name=None) == machine(CLEAN.encode("utf-16"), name=None) != machine(CLEAN)
    assert machine(CLEAN, name=None) != machine(CLEAN.replace("45.67", "45.68"), name=None)
    assert machine(CLEAN, name=None, machine="box") == "box"


def outcomes(text):
    return [
        (run.build.number, run.failure and run.failure.kind, [m.value for m in run.measurements]) for run in read(text)
    ]


def test_a_crash_belongs_to_the_process_that_it_ended():
    assert outcomes(banner() + table(tg=None) + ASSERTION + CLEAN) == [
        (None, "assert", [1234.56, None]), (5000, None, [1234.56, 45.67])
    ]  # fmt: skip
    assert outcomes(table(None, None) + ASSERTION + table(build=5000))[0] == (None, "assert", [None])
    assert outcomes(CLEAN + banner() + ASSERTION) == [(5000, None, [1234.56, 45.67]), (None, "assert", [None])]
    assert outcomes(ASSERTION + CLEAN) == [(None, "assert", [None]), (5000, None, [1234.56, 45.67])]
    assert outcomes(f"{banner()}version: 6000 (abc6000)\nThen:\n{banner()}{ASSERTION}") == [(6000, "assert", [None])]
    assert outcomes(banner() + ASSERTION + banner() + "vk::DeviceLostError\n")[1][1] == "device_lost"


@pytest.mark.parametrize(
    ("log", "kind", "signature"),
    [
        ("/src/ggml/x.cpp:10:5: error: no member y\nninja: build stopped.\n", "build", "x.cpp: error: no member y"),
        (banner() + "timeout: sending signal KILL to command 'llama-bench'\nKilled\n", "timeout", "timed out"),
        ("vk::DeviceLostError\nexit code 124\n", "device_lost", "device lost"),
        ("ggml_vulkan: No devices found.\n", "cpu_fallback", "no GPU was used"),
    ],
)
def test_failures_that_a_live_run_would_know_from_the_process(log, kind, signature):
    [run] = read(log)
    assert (run.failure.kind, run.failure.signature) == (kind, signature)


def test_a_warning_is_no_failure():
    warning = "ggml_vulkan: Failed to allocate pinned memory (vk::Device::allocateMemory: ErrorOutOfDeviceMemory)\n"
    assert outcomes(banner() + warning + table()) == [(None, None, [1234.56, 45.67])]


def test_speeds_measured_on_the_cpu_by_accident_are_a_failure():
    [run] = read("ggml_vulkan: No devices found.\n" + table(build=5000))
    assert (run.failure.kind, [m.value for m in run.measurements]) == ("cpu_fallback", [None, None])
    assert run.measurements[0].extra == {"measured": 1234.56}
    assert read("ggml_vulkan: No devices found.\n" + table(ngl=0))[0].failure is None


def test_a_verbose_log_gives_placement():
    [run] = read(banner() + "load_tensors: Vulkan0 model buffer size = 2.00 MiB\n" + table())
    assert ("model on Vulkan0", 2 * 2**20, None) in figures([run])


@pytest.mark.parametrize(
    "remark",
    [
        "It used to die with a Segmentation fault, but now it works:",
        "This PR fixes the ErrorDeviceLost on Intel.",
        "} catch (const vk::SystemError& e) { // ErrorOutOfDeviceMemory",
        "    throw vk::DeviceLostError(message);",
        "I no longer see GGML_ASSERT(n > 0) failed",
    ],
)
def test_a_remark_on_a_crash_beside_results_is_no_crash(remark):
    for text in (f"{remark}\n{CLEAN}", f"{CLEAN}{remark}\n", f"{banner()}{table()}\n{remark}\n"):
        assert [run.failure for run in read(text)] == [None]
    assert read(f"{remark}\n{banner()}{table()}{ASSERTION}")[-1].failure.kind == "assert"


def test_a_version_above_a_table_is_its_build_unless_it_is_a_drivers():
    text = f"version 7063\n{table(700)}\nversion 7108\n{table(500)}"
    assert [run.build for run in read(text)] == [Build(number=7063), Build(number=7108)]
    assert [run.build.number for run in read(text.replace("version", "driver version"))] == [None, None]


def test_a_report_in_words_alone_is_a_crash():
    assert read("When I run it, I get a Segmentation fault.\n")[0].failure.signature == "SIGSEGV"


@pytest.mark.parametrize(
    ("columns", "cells", "unit", "better"),
    [
        ("value", "vae (s),13", "s", "lower"),
        ("value", "load_ms,13", "ms", "lower"),
        ("value", "latency,13", None, "lower"),
        ("value,unit", "vae,13,s/it", "s/it", "lower"),
        ("value,unit", "vae,13,Milliseconds", "Milliseconds", "lower"),
        ("seconds", "vae,13", "s", "lower"),
        ("time_ms", "vae,13", "ms", "lower"),
        ("time (s)", "vae,13", "s", "lower"),
        ("value,unit", "vae,13,it/s", "it/s", "higher"),
        ("value", "tokens_per_sec,13", None, "higher"),
        ("value", "items,13", None, "higher"),
        ("value,seconds", "tg128,13,60", "t/s", "higher"),
    ],
)
def test_a_plain_table_knows_a_time(columns, cells, unit, better):
    [measurement] = read(f"build,test,{columns}\n7,{cells}\n")[0].measurements
    assert (measurement.value, measurement.subject.unit, measurement.subject.better) == (13, unit, better)
