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
from vkwatch.jobs.measure.suite import SLICES, default_suite


def suite(text="", **flags):
    Path("vkwatch.toml").write_text(text)
    return suite_of(section("nightly", NightlySettings), Measuring(**flags), None)


def points(entry, gpu):
    measurer = SimpleNamespace(
        devices=lambda *_: [gpu], suite=lambda workload, _: default_suite(workload, [gpu], print)
    )
    return entry.points(measurer, None, Revision(key="", build=Build(number=9222)))


def policies(entry, gpu):
    return list(dict.fromkeys(point.policy.name for point in points(entry, gpu)))


def workloads(entry, gpu):
    return [
        (point.workload.model, point.workload.tests) for point in points(entry, gpu) if point.policy.name == "default"
    ]


def test_the_usual_suite_covers_the_policies_that_differ_on_the_device():
    inference, profile, *transfers = suite()
    assert [entry.workload.bench for entry in transfers] == ["ggml-transfer", "transfer"]
    assert policies(inference, gpus.SMALL_BAR) == ["default", "device-local", "prefer-host"]
    assert policies(inference, gpus.NO_BAR) == ["default", "prefer-host"]
    assert policies(profile, gpus.SMALL_BAR) == ["default"]
    for entry in (inference, *transfers):
        assert policies(entry, gpus.SOFTWARE) == ["default"]
        assert policies(entry, gpus.APU) == ["default", "prefer-host"]


def test_the_usual_suite_has_the_slices_their_profiles_and_the_small_model_once():
    inference, profile, *_ = suite()
    slices, usual = [(f"slice:{name}", ()) for name in SLICES], ("pp128", "pp512", "pp2048", "tg128")
    assert workloads(inference, gpus.FULL_BAR) == [*slices, (None, usual)]
    assert workloads(inference, gpus.SMALL_BAR) == [*slices, ("random:small", usual)]
    assert workloads(inference, gpus.SOFTWARE) == [(None, usual)]
    assert workloads(profile, gpus.FULL_BAR) == slices
    assert {point.workload.bench for point in points(inference, gpus.FULL_BAR)} == {"llama-bench"}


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
