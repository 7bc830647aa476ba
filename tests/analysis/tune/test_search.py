import math
import random

from hypothesis import given
from hypothesis import strategies as st

from vkwatch.analysis.tune.search import Search, confirm
from vkwatch.analysis.tune.setups import DEFAULTS, Move, Setup, moves
from vkwatch.data.model.runs import Build

SWITCHES = [f"GGML_VK_{letter}" for letter in "ABCDEFGHIJKL"]


def device(factors, seed=0, noise=0.01, wrong=()):
    """`factors` maps a name and a value to what they multiply the speed by."""
    chance, runs = random.Random(seed), []

    def measure(setup, is_checked):
        runs.append(setup)
        if is_checked and setup.variables.keys() & set(wrong):
            return None
        return math.prod(factors.get(pair, 1) for pair in setup) * chance.lognormvariate(0, noise)

    measure.runs = runs
    return measure


def tuned(measure, start=DEFAULTS):
    search = Search(start, measure, lambda setup: setup.effect(None, Build(), 2048))
    search.run(moves(start, SWITCHES))
    gain = search.leader != start and confirm(start, search.leader, measure)
    return search.leader if gain and gain.is_confirmed else start


@given(st.sets(st.sampled_from(SWITCHES), max_size=3), st.sets(st.sampled_from(SWITCHES), max_size=2), st.integers())
def test_it_drops_what_harms_and_finds_what_helps(harmful, helpful, seed):
    factors = {(name, "1"): 0.7 for name in harmful} | {(name, "1"): 1.2 for name in helpful}
    found = tuned(device(factors, seed), Setup.of(dict.fromkeys(harmful, "1"), {}))
    assert helpful <= found.variables.keys() and not (harmful - helpful) & found.variables.keys()


def test_noise_is_rarely_a_winner_and_most_moves_get_one_run():
    devices = [device({}, seed) for seed in range(100)]
    assert sum(tuned(measure) != DEFAULTS for measure in devices) <= 3
    assert sum(len(measure.runs) for measure in devices) / 100 < 2.2 * len(moves(DEFAULTS, SWITCHES))


def test_a_faster_switch_with_wrong_output_does_not_win():
    measure = device({("GGML_VK_A", "1"): 2, ("GGML_VK_B", "1"): 1.1}, wrong=["GGML_VK_A"])
    assert tuned(measure).variables == {"GGML_VK_B": "1"}


def test_a_gain_that_a_far_slower_setting_hid_is_found():
    def measure(setup, is_checked):
        return 1 if "GGML_VK_L" not in setup.variables else 10 if setup.flags["n_ubatch"] != "1024" else 12

    assert tuned(measure) == Setup.of({"GGML_VK_L": "1"}, {"n_ubatch": "1024"})


def test_a_start_that_fails_is_beaten_by_whatever_works():
    found = tuned(lambda setup, is_checked: 5 if setup.flags["flash_attn"] == "0" else None)
    assert found.moves_from(DEFAULTS) == [Move("flash_attn", "0")]


def test_only_variables_that_change_the_work_are_tried():
    known = ["GGML_VK_PERF_LOGGER", "GGML_VK_VISIBLE_DEVICES", "GGML_VK_FORCE_MAX_BUFFER_SIZE", "GGML_VK_BRAND_NEW"]
    assert [move.text for move in moves(DEFAULTS, known) if not move.is_flag] == ["GGML_VK_BRAND_NEW=1"]
