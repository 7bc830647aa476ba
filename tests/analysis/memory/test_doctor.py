import json
import re
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from gpus import APU, CACHED_UMA, FULL_BAR, GIB, NO_BAR, SMALL_BAR, SOFTWARE, numbered, vulkaninfo
from vkwatch.analysis.memory.doctor import diagnose
from vkwatch.analysis.memory.findings import Question
from vkwatch.collectors.machine.fingerprint import list_gpus
from vkwatch.collectors.readers.vulkaninfo import MAX_BYTES, read_vulkaninfo
from vkwatch.data.errors import VkwatchError
from vkwatch.data.model.runs import Build

MACHINE = numbered(SMALL_BAR, APU, SOFTWARE)
DUMP = vulkaninfo(*MACHINE)


def real_vulkaninfo(*options):
    return subprocess.run(["vulkaninfo", *options], capture_output=True, check=True).stdout


def each_line(form):
    return lambda text: "".join(form.format(line) for line in text.splitlines()).encode()


PASTES = {
    "clean": str.encode,
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "no indentation": lambda text: text.replace("\t", "").encode(),
    "one line": lambda text: " ".join(text.split()).encode(),
    "quoted": each_line("> {}\n"),
    "ci log": each_line("2026-01-02T03:04:05.678Z {}\n"),
    "double spaced": each_line("{}  \n\n"),
    "hard spaces": lambda text: text.replace(" ", "\xa0").encode(),
    "escaped markdown": lambda text: re.sub(r"[_\[\]]", r"\\\g<0>", text).encode(),
    "in an issue": lambda text: f"Slow on GPU0: see\n<details>\n\n```\n$ vulkaninfo\n{text}```\n</details>".encode(),
    "twice": lambda text: (text * 2).encode(),
}


@pytest.mark.parametrize("paste", PASTES)
def test_a_pasted_dump_reads_like_a_clean_one(paste):
    assert read_vulkaninfo(PASTES[paste](DUMP)) == (MACHINE, [])


def test_real_vulkaninfo_agrees_with_vulkan(tmp_path):
    real_vulkaninfo("--html")
    summary_first = real_vulkaninfo("--summary") + real_vulkaninfo()
    expected = [structs.replace(gpu, serial=None, api_version=None, buffer_types=None) for gpu in list_gpus()]
    for dump in (real_vulkaninfo(), summary_first, (tmp_path / "vulkaninfo.html").read_bytes()):
        assert read_vulkaninfo(dump) == (expected, [])


def test_output_without_memory_says_what_to_send(vkwatch, tmp_path):
    (tmp_path / "summary.txt").write_bytes(real_vulkaninfo("--summary"))
    message = vkwatch("doctor", "--vulkaninfo", "summary.txt", code=2).stderr
    assert "--summary" in message and "vulkaninfo > vulkaninfo.txt" in message
    real_vulkaninfo("--json", "-o", "profile.json")
    with pytest.raises(VkwatchError, match=r"--json.*full text"):
        read_vulkaninfo((tmp_path / "profile.json").read_bytes())
    with pytest.raises(VkwatchError, match="more than 32 MiB"):
        read_vulkaninfo(bytes(MAX_BYTES + 1))


def test_older_json():
    document = {
        "VkPhysicalDeviceProperties": {"deviceName": "APU", "deviceType": 1, "vendorID": 0x1002, "deviceID": 3},
        "VkPhysicalDeviceMemoryProperties": {
            "memoryHeaps": [{"size": heap.size} for heap in APU.heaps],
            "memoryTypes": [{"heapIndex": memory.heap, "propertyFlags": memory.flags} for memory in APU.types],
        },
    }
    expected = structs.replace(APU, driver=None, driver_version=None)
    assert read_vulkaninfo(json.dumps(document).encode()).gpus == [expected]


def test_a_bare_memory_section_is_not_given_to_a_device_of_the_summary():
    summary = "GPU0:\n\tdeviceName = Card\nGPU1:\n\tdeviceType = PHYSICAL_DEVICE_TYPE_CPU\n\tdeviceName = llvmpipe\n"
    text = vulkaninfo(FULL_BAR)
    [gpu] = read_vulkaninfo((summary + text[text.index("memoryHeaps") :]).encode()).gpus
    assert (gpu.name, gpu.memory_class) == ("", "full_bar")


def test_a_cut_off_dump_never_gives_part_of_a_device():
    for end in range(len(DUMP)):
        try:
            gpus = read_vulkaninfo(DUMP[:end].encode()).gpus
        except VkwatchError:
            continue
        assert gpus == MACHINE[: len(gpus)]
    assert "APU: its memory section is cut off" in read_vulkaninfo(DUMP[: DUMP.index("GPU2") - 200].encode()).skipped[0]


@given(st.lists(st.sampled_from(DUMP.splitlines()) | st.text(max_size=20), max_size=80))
def test_any_jumble_is_read_or_refused(lines):
    try:
        gpus = read_vulkaninfo("\n".join(lines).encode()).gpus
    except VkwatchError as error:
        assert "vulkaninfo" in str(error)
    else:
        assert len(diagnose(gpus)) == len(gpus)


def warnings(*gpus, build=None, **question):
    first = diagnose(numbered(*gpus), Question(build=build and Build(number=build), **question))[0]
    return {finding.code: finding.sentence for finding in first.findings if finding.severity == "warning"}


def test_a_healthy_card_has_no_warnings():
    assert warnings(FULL_BAR, SOFTWARE, model_bytes=4 * GIB) == {}


def test_a_small_bar_matters_only_to_builds_that_use_it():
    assert "before b12171" in warnings(SMALL_BAR)["small_bar"]
    assert "set GGML_VK_DISABLE_HOST_VISIBLE_VIDMEM=1" in warnings(SMALL_BAR, build=9222)["small_bar"]
    assert "update to b6113" in warnings(SMALL_BAR, build=4678)["small_bar"]
    assert "small_bar" not in warnings(SMALL_BAR, build=3830) | warnings(SMALL_BAR, build=12171)


def test_uncached_reads_on_uma():
    assert "default (type 2" in warnings(APU)["uncached_reads"]
    assert "under prefer-host (type 1" in warnings(APU, build=9222)["uncached_reads"]
    assert "uncached_reads" not in warnings(CACHED_UMA) | warnings(FULL_BAR)


def test_switches_that_do_nothing():
    assert re.search("VIDMEM.*SYSMEM.*ignores it on UMA", warnings(APU)["idle_switch"])
    assert "VIDMEM" in warnings(NO_BAR)["idle_switch"]
    assert "VIDMEM" in warnings(SMALL_BAR, build=12171)["idle_switch"]
    assert "idle_switch" not in warnings(SMALL_BAR, build=9222)
    assert "b6113 ignores policy sysmem-fallback" in warnings(FULL_BAR, build=6113)["ignored_by_build"]


def test_two_drivers_are_not_two_cards():
    other = structs.replace(FULL_BAR, driver="AMD open-source driver")
    assert "radv (device 0) and AMD open-source driver (device 1)" in warnings(FULL_BAR, other)["two_drivers"]
    assert warnings(FULL_BAR, FULL_BAR) == {}
    assert warnings(structs.replace(FULL_BAR, slot="1"), structs.replace(other, slot="2")) == {}


def test_too_little_heap():
    assert "more than this device's 8 GiB" in warnings(FULL_BAR, model_bytes=9 * GIB)["too_little_heap"]
    assert "too little for the KV cache" in warnings(FULL_BAR, model_bytes=int(7.5 * GIB))["too_little_heap"]
    assert "split it" in warnings(FULL_BAR, FULL_BAR, model_bytes=9 * GIB)["too_little_heap"]
    assert "too_little_heap" not in warnings(APU, model_bytes=6 * GIB)
    assert "default and device-local" in warnings(FULL_BAR, buffer_size=9 * GIB)["buffer_fits_nowhere"]


def test_variables_that_do_not_mean_what_they_say():
    variables = {"GGML_VK_PREFER_HOST_MEMORY": "0", "GGML_VK_SUBALLOCATION_BLOCK_SIZE": "1G"}
    assert set(warnings(FULL_BAR, variables=variables)) == {"switch_set_to_off", "size_with_suffix"}


def test_json_by_size_and_build_with_a_users_policy(vkwatch, tmp_path):
    (tmp_path / "vkwatch.toml").write_text('[policies.mine]\norder = "HV+CA"\n')

    def places(*options):
        devices = vkwatch("doctor", "--vulkaninfo", "-", "--json", *options, input=DUMP).json
        assert [(d["name"], d["driver"], d["memory_class"]) for d in devices[:2]] == [
            ("Old Card", "radv", "small_bar"),
            ("APU", "radv", "uma"),
        ]
        assert "software device" in devices[2]["warnings"][0]
        return [(policy["memory_type"], policy["heap"]) for policy in devices[0]["policies"].values()]

    assert places() == [(0, 0), (0, 0), (1, 1), (0, 0), (3, 1)]
    assert places("--build", "b9222")[0] == (2, 2)
    assert places("--build", "b9222", "--buffer-size", "512MiB")[0] == (0, 0)
    assert not (tmp_path / "store.duckdb").exists()


def test_markdown_keeps_a_name_as_text_and_adds_up_a_split_model(vkwatch, tmp_path):
    for part in (1, 2):
        with (tmp_path / f"m-0000{part}-of-00002.gguf").open("wb") as file:
            file.truncate(3 * GIB)
    dump = vulkaninfo(structs.replace(SMALL_BAR, name="<img src=x> | [a](b)"))
    text = vkwatch("doctor", "--vulkaninfo", "-", "--markdown", "--model", "m-00001-of-00002.gguf", input=dump).stdout
    assert r"\<img src=x\> \| \[a\](b)" in text
    assert "it takes 6 GiB" in text and "before b12171" in text and "from b12171" in text


def test_this_machine(vkwatch):
    text = vkwatch("doctor").stdout
    assert "Machine " in text and "llvmpipe" in text and "software device" in text
    assert "No Vulkan device" in vkwatch("doctor", env={"VK_ICD_FILENAMES": "none.json"}, code=2).stderr
