import json

import pytest

from pastes import as_jsonl, banner, read, record
from vkwatch.jobs.import_ import Options, Reading

STOCK, FORK = (as_jsonl([record(build_commit=f"abc{n}", build_number=n)]) for n in (5000, 5100))


@pytest.fixture
def imported(tmp_path):
    def runs(files, **options):
        (folder := tmp_path / "results").mkdir(exist_ok=True)
        for name, text in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")
        whole = Reading([folder], Options(**options))
        found = list(whole)
        assert not whole.partial
        return found

    return runs


@pytest.mark.parametrize(
    ("files", "name"),
    [
        ({"a.json": FORK, "a.meta": "source_branch: tuned\nexit_code: 0\n"}, "tuned on abc5100"),
        ({"a.json": FORK, "info.json": json.dumps({"commit": "abc5100ff", "branch": "tuned"})}, "tuned on abc5100"),
        ({"a.json": FORK, "a.env": "REPO=https://example.org/ann/llama.cpp.git\n"}, "ann/llama.cpp on abc5100"),
        ({"a.json": json.dumps({"branch": "tuned", "results": [json.loads(FORK)]})}, "tuned on b5100"),
        ({"a-fork.json": FORK}, "fork on abc5100"),
        ({"0810-fixed.json": FORK, "0810-stock.json": STOCK}, "fixed on abc5100"),
        ({"0810-fixed.json": FORK, "0810-stock.json": STOCK, "0810-fixed.meta": "branch: master"}, "b5100"),
        ({"a.json": FORK, "b.meta": "branch: tuned\ncommit: def5100\n"}, "b5100"),
        ({"fixed.json": FORK}, "b5100"),
        ({"my-fork/a.json": FORK}, "fork on abc5100"),
        ({"a.json": FORK, "build.txt": "branch: tuned\n"}, "tuned on abc5100"),
        ({"a.json": json.dumps(json.loads(FORK) | {"branch": "tuned"})}, "tuned on b5100"),
        ({"a.log": f"ann@box:~/llama.cpp (tuned)$ ./llama-bench -r 1\n{FORK}"}, "tuned on abc5100"),
        ({"a.log": f"$ git clone https://example.org/ann/llama.cpp\n{FORK}"}, "ann/llama.cpp on abc5100"),
        ({"a.log": f"$ git checkout tuned\n$ git checkout b5100\n{FORK}"}, "b5100"),
        ({"a.log": f"ann@box:~/llama.cpp (master)$ ./llama-bench -r 1\n{FORK}"}, "b5100"),
    ],
)
def test_a_fork_is_known_by_what_lies_around_it(imported, files, name):
    assert [run.build.name for run in imported(files) if run.build.commit == "abc5100"] == [name]


def test_the_user_can_put_a_doubted_build_on_the_mainline(imported):
    assert [run.build.name for run in imported({"a-fork.json": FORK}, build="b5100")] == ["b5100"]
    assert [run.build.name for run in imported({"a-fork.json": FORK}, labels={"fork": "b5100"})] == ["b5100"]


@pytest.mark.parametrize(
    ("name", "text", "failures"),
    [
        ("notes.txt", "Depth 65536 dies with vk::DeviceLostError, so we stop at 32768.\n", 0),
        ("a.meta", "note: earlier ErrorDeviceLost\n", 0),
        ("summary.json", json.dumps({"known": "GGML_ASSERT(x) failed"}, indent=1), 0),
        ("README.md", banner() + "Segmentation fault\n", 0),
        ("KNOWN_ISSUES.md", "```\nggml.c:5: GGML_ASSERT(x) failed\n```\n", 0),
        ("crash.log", "Segmentation fault (core dumped)\n", 1),
        ("a.stderr", "terminate called after throwing an instance of 'vk::DeviceLostError'\n", 1),
    ],
)
def test_a_side_file_that_quotes_an_error_is_no_failed_run(imported, name, text, failures):
    assert sum(run.failure is not None for run in imported({"a.json": STOCK, name: text})) == failures


DUMP = """GPU0:
VkPhysicalDeviceProperties:
    deviceType = PHYSICAL_DEVICE_TYPE_DISCRETE_GPU
    deviceName = Test Card 100
memoryHeaps: count = 1
    memoryHeaps[0]:
        size = 4294967296 (0x100000000) (4.00 GiB)
memoryTypes: count = 1
    memoryTypes[0]:
        heapIndex = 0
        propertyFlags = 0x0001: count = 1
"""


def test_vulkaninfo_is_a_machine_s_fingerprint():
    [alone], [beside] = read(DUMP), read(STOCK + DUMP)
    assert (alone.machine, alone.measurements[0].value) == ("imported-test-card-100", 2**32)
    assert [m.subject.benchmark for m in beside.measurements] == ["llama-bench"]
    for run in (alone, beside):
        assert [gpu.memory_class for gpu in run.environment.fingerprint.gpus] == ["no_bar"]
