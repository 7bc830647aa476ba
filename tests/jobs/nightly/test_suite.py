from pathlib import Path
from types import SimpleNamespace

import pytest

import gpus
from vkwatch.cli.nightly.settings import NightlySettings, suite_of
from vkwatch.cli.options.workload import Measuring
from vkwatch.collectors.builds.source import Revision
from vkwatch.data.config import section
from vkwatch.data.errors import VkwatchError
from vkwatch.data.model.runs import Build


def suite(text="", **flags):
    Path("vkwatch.toml").write_text(text)
    return suite_of(section("nightly", NightlySettings), Measuring(**flags), None)


def policies(entry, gpu):
    measurer = SimpleNamespace(devices=lambda *_: [gpu])
    points = entry.points(measurer, None, Revision(key="", build=Build(number=9222)))
    return [point.policy.name for point in points]


def test_the_usual_suite_covers_the_policies_that_differ_on_the_device():
    inference, *transfers = entries = suite()
    assert inference.workload.tests == ("pp128", "pp512", "pp2048", "tg128")
    assert [entry.workload.bench for entry in transfers] == ["ggml-transfer", "transfer"]
    assert policies(inference, gpus.SMALL_BAR) == ["default", "device-local", "prefer-host"]
    assert policies(inference, gpus.NO_BAR) == ["default", "prefer-host"]
    for entry in entries:
        assert policies(entry, gpus.SOFTWARE) == ["default"]
        assert policies(entry, gpus.APU) == ["default", "prefer-host"]


def test_flags_override_the_entries_that_they_suit(tmp_path):
    text = """
        [nightly]
        model = ["a.gguf", "hf:owner/repo"]
        [[nightly.suite]]
        policy = "prefer-host"
        processes = 5
        [[nightly.suite]]
        bench = "transfer"
        size = [4096, "1MiB"]
    """
    first, second, transfer = suite(text, test=["tg8"], device=["1"])
    assert (first.workload.model, second.workload.model) == (str(tmp_path / "a.gguf"), "hf:owner/repo")
    assert (first.workload.tests, first.processes, first.policies[0].name) == (("tg8",), 5, "prefer-host")
    assert (transfer.workload.tests, transfer.workload.sizes, transfer.devices) == ((), (4096, 2**20), ["1"])
    assert [entry.workload.command for entry in suite(text, command="echo 1")] == ["echo 1"]


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ('bench = "llama"', "no benchmark called llama"),
        ('tests = "tg128"', "no option tests"),
        ("quick = 3", "Expected `bool`"),
        ("processes = 0", ">= 1"),
        ("timeout = 0", "above 0"),
        ('policy = "fast"', "fast"),
    ],
)
def test_a_bad_suite_is_refused_with_its_place(line, said):
    with pytest.raises(VkwatchError, match=rf"vkwatch.toml, \[\[nightly.suite\]\] number 1: .*{said}"):
        suite(f"[[nightly.suite]]\n{line}")
