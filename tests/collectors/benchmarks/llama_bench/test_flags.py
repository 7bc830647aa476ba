from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vkwatch.collectors.benchmarks.llama_bench.flags import flags_for, request_of
from vkwatch.collectors.benchmarks.llama_bench.measure import narrow
from vkwatch.collectors.benchmarks.trial import Unsupported
from vkwatch.collectors.benchmarks.workload import Workload
from vkwatch.data.errors import VkwatchError
from vkwatch.data.model.series import Series

OLD = "-p, --n-prompt -n -pg -r -ub -fa -mmp"
NEW = f"{OLD} -d -lm"


def flags(usage, *arguments, **fields):
    return " ".join(flags_for(request_of(Workload(arguments=arguments, **fields)), usage))


def test_a_thin_help_does_not_hide_the_flags_that_every_build_has():
    assert flags("usage: --n-prompt N") == flags("") == "-p 512 -n 128 -r 5"


def test_defaults_are_pinned_with_the_flags_that_a_build_has():
    assert flags(OLD) == "-ub 512 -fa 0 -mmp 1 -p 512 -n 128 -r 5"
    assert flags(NEW) == "-ub 512 -fa 0 -lm mmap -p 512 -n 128 -r 5"


def test_a_passed_flag_replaces_the_pinned_value_instead_of_adding_to_it():
    assert (
        flags(NEW, "--ubatch-size", "16-64*2", "-mmp", "0", "-p", "8") == "-ub 16,32,64 -fa 0 -p 8 -n 128 -r 5 -mmp 0"
    )
    assert "-ub 401 " in flags(NEW, "-ub", "16,32", settings={"n_ubatch": "401"})


def test_named_tests_are_the_only_ones():
    request = request_of(Workload(tests=("pp64+tg8@d32", "tg16 @ d32")))
    assert [test for test, _ in request.combinations()] == ["tg16 @ d32", "pp64+tg8 @ d32"]


def test_a_flag_that_a_build_lacks_is_unsupported():
    with pytest.raises(Unsupported, match="no -d"):
        flags(OLD, tests=("tg16@d32",))


@pytest.mark.parametrize(
    "arguments", ["-p", "-p x", "-p 0 -n 0", "-o md", "-p 1-999999999", "-p 1-9*1", "-pg 5", "-p 1-999 -ub 1-999"]
)
def test_bad_flags_are_refused(arguments):
    with pytest.raises(VkwatchError):
        flags(NEW, *arguments.split())


@given(
    st.lists(st.sampled_from(["-p", "-n", "-pg", "-d", "-ts", "-fa"]) | st.text("0123,-+*/x", max_size=5), max_size=6)
)
def test_any_flags_give_tests_or_a_clear_error(arguments):
    with suppress(VkwatchError):
        assert all(test for test, _ in request_of(Workload(arguments=tuple(arguments))).combinations())


def test_a_sweep_narrows_to_one_series():
    series = Series(
        id="",
        machine="",
        device=None,
        device_id=None,
        driver=None,
        policy="default",
        benchmark="llama-bench",
        model=None,
        test="pp64",
        unit="t/s",
        settings={"flash_attn": "1"},
    )
    narrowed = narrow(Workload(arguments=("-p", "32,64", "-ub", "128,512", "-fa", "0,1", "--prio", "1")), [series])
    assert list(request_of(narrowed).combinations()) == [("pp64", {"n_ubatch": "512", "flash_attn": "1"})]
    assert request_of(narrowed).others == ["--prio", "1"]


NEWEST = "-p, --n-prompt -n -r -lm\n-fa, --flash-attn <on|off|auto> (default: auto)"


def test_flash_attention_is_asked_for_in_words_that_the_build_reads():
    assert "-fa 1,0 " in flags(OLD, "-fa", "on,OFF")
    assert "-fa auto " in flags(NEWEST, "-fa", "-1")
    with pytest.raises(Unsupported, match="no -fa auto"):
        flags(OLD, "-fa", "auto")
    with pytest.raises(VkwatchError, match="not yes"):
        flags(OLD, "-fa", "yes")


@pytest.mark.parametrize(
    ("usage", "given", "passed"),
    [
        (OLD, "-lm mmap", "-mmp 1"),
        (f"{OLD} -dio", "-lm none,mmap", "-mmp 0,1 -dio 0"),
        (f"{OLD} -dio", "-lm dio", "-mmp 0 -dio 1"),
        (NEWEST, "-mmp 0,1", "-lm none,mmap"),
        (NEWEST, "-dio 1", "-lm dio"),
    ],
)
def test_loading_flags_are_translated(usage, given, passed):
    assert flags(usage, *given.split()).endswith(f"-r 5 {passed}")


@pytest.mark.parametrize("modes", ["auto", "mmap,dio"])
def test_a_load_mode_that_an_old_build_cannot_express_is_unsupported(modes):
    with pytest.raises(Unsupported, match="no -lm"):
        flags(f"{OLD} -dio", "-lm", modes)
