"""Each tuned rule, on findings whose scores are set by hand. Every test fails if its rule is switched off."""

import math

from msgspec.structs import replace

from vkwatch.analysis.changes.find import analyse
from vkwatch.analysis.changes.series.findings import Finding, Mark, Summary
from vkwatch.analysis.stats.noise import Noise
from vkwatch.data.model.changes import ranked
from vkwatch.data.model.mainline import StoredBuild
from vkwatch.data.model.record import to_json
from vkwatch.data.model.runs import Build, Environment
from vkwatch.data.model.series import Series
from vkwatch.data.model.snapshot import Snapshot

BUILDS = {key: StoredBuild(key, key, Build(number=key)) for key in range(30)}
SURE, HINT, FAINT = 3, 0.9, 0.55


def mark(build, run=0):
    return Mark(build, 0, run, build)


def drop(score=SURE, at=10, ratio=0.8, **fields):
    """With no error, a finding's score is its ceiling."""
    usual = {"kind": "regression", "start": mark(at - 1), "end": mark(at), "before": 50, "after": 50 * ratio}
    return Finding(**usual | fields, series=0, first_seen=mark(at), size=math.log(ratio), ceiling=score)


def series(*findings, last=29, sigma=0.01, **fields):
    usual = {"machine": "box", "device": "GPU 1", "device_id": "1", "driver": "RADV", "policy": "default"}
    usual |= {"benchmark": "llama-bench", "model": "llama", "test": "tg128", "unit": "t/s"}
    summary = Summary(findings=findings, first=mark(0), last=mark(last), noise=Noise(sigma, 1))
    return Series(id="", **usual | fields), summary


def changes(*fleet, stored=(), builds=BUILDS):
    summaries = {
        key: to_json(replace(summary, findings=[replace(finding, series=key) for finding in summary.findings]))
        for key, (_, summary) in enumerate(fleet)
    }
    snapshot = Snapshot(
        token=None,
        stamp="",
        series={key: replace(one, id=f"{key:04}") for key, (one, _) in enumerate(fleet)},
        series_count=len(fleet),
        machines={one.machine for one, _ in fleet},
        profiled=set(),
        builds=builds,
        environments={0: Environment()},
        changes=list(stored),
        triage={},
        summaries=summaries,
        stale={},
        batches=iter(()),
        run_details=lambda runs: {},
        visits=lambda machines: {},
    )
    return analyse(snapshot)[1]


def sizes(*fleet):
    return [(change.state, len(change.shifts)) for change in changes(*fleet)]


def test_a_larger_fleet_has_a_higher_bar():
    assert sizes(series(drop(1.1))) == [("suspected", 1)]
    assert sizes(series(drop(1.1)), *[series()] * 200) == []


def test_a_sure_finding_supports_hints_on_its_device_but_no_likely_outlier():
    others = series(drop(HINT)), series(drop(FAINT)), series(drop(HINT, lone=True)), series(drop(HINT), machine="far")
    assert sizes(series(drop()), *others, *[series()] * 9) == [("suspected", 2)]


def test_a_confirmed_finding_supports_repeated_hints_on_other_devices():
    others = [series(drop(score, repeated=True), machine=f"scores {score}") for score in (HINT, 0.75)]
    assert sizes(series(drop(repeated=True)), *others) == [("confirmed", 2)]


def hints(count, score=HINT, tests=("tg128",)):
    return [series(drop(score, end=mark(10, run)), test=tests[run % len(tests)]) for run in range(count)]


def test_hints_add_up_unless_they_are_faint_or_no_more_than_stray():
    assert sizes(*hints(6)) == [("suspected", 6)]
    assert sizes(*hints(6, FAINT)) == []
    assert sizes(*hints(6), *[series()] * 40) == []


def test_hints_add_up_within_one_test_or_across_a_benchmark():
    assert sizes(*hints(6), *[series(test="pp512")] * 40) == [("suspected", 6)]
    assert sizes(*hints(6, tests="abcdef")) == [("suspected", 6)]


def test_hints_from_one_process_count_once():
    assert sizes(*[series(drop(HINT), test=test) for test in "abcdef"]) == []


def test_a_finding_that_noise_blurs_joins_the_place_of_the_others():
    assert sizes(series(drop()), series(drop()), series(drop(at=8, reach=(7, 11)))) == [("suspected", 3)]


def test_a_few_series_that_were_not_measured_since_recover_with_the_rest():
    fixed, unseen = series(drop(recovered=mark(20))), series(drop(), last=15)
    assert sizes(fixed, unseen) == [("recovered", 2)]
    assert sizes(fixed, unseen, unseen) == [("suspected", 2), ("recovered", 1)]


def test_a_hint_does_not_stay_open_when_its_support_has_recovered():
    assert sizes(series(drop(recovered=mark(20))), series(drop(HINT))) == [("recovered", 1)]


def test_a_failure_is_flaky_after_three_brief_times():
    def flakes(*builds, lasting=1):
        usual = {"kind": "failure", "builds_after": lasting, "runs_after": 3}
        failures = [drop(at=at, recovered=mark(at + lasting), **usual) for at in builds]
        return [change.flakes for change in changes(series(*failures))]

    assert (flakes(5, 10), flakes(5, 10, 15), flakes(5, 10, 15, lasting=3)) == ([0, 0], [3], [0, 0, 0])


def test_a_policy_warns_of_a_loss_more_readily_than_it_claims_a_gain():
    moves = (SURE, 2), (FAINT, 1.2), (FAINT, 0.9), (0.2, 0.9)
    [change] = changes(*(series(drop(score, ratio=ratio, kind="policy"), policy="host") for score, ratio in moves))
    assert (len(change.shifts), len(change.costs)) == (1, 1)


def test_a_series_too_noisy_to_show_a_change_is_not_spared():
    quiet, noisy = series(machine="a", device="GPU 2"), series(machine="b", device="GPU 3", sigma=0.15)
    assert changes(series(drop()), quiet, noisy)[0].spares == ("GPU 2",)


def test_an_id_follows_a_step_that_moves_a_little():
    [old] = changes(series(drop()))
    assert [changes(series(drop(at=at)), stored=[old])[0].id == old.id for at in (12, 13)] == [True, False]


def test_an_id_stays_when_builds_that_were_known_by_hash_get_numbers():
    hashed = {key: StoredBuild(key, key, Build(commit=f"{key:02}abcde")) for key in BUILDS}
    numbered = {key: StoredBuild(key, key, Build(commit=f"{key:02}abcdef01", number=key)) for key in BUILDS}
    [old] = changes(series(drop()), builds=hashed)
    assert changes(series(drop()), stored=[old], builds=numbered)[0].id == old.id


def test_a_headline_says_up_to_and_names_the_driver_that_has_most_of_it():
    [change] = changes(series(drop(ratio=0.5)), *[series(drop())] * 3, series(drop(), driver="AMDVLK"))
    assert change.headline == "tg128 up to 2.0x slower on GPU 1, mostly RADV (5 series)"
    [change] = changes(series(drop(ratio=0.79)), series(drop(), driver="AMDVLK"))
    assert change.headline == "tg128 21% slower on GPU 1 (2 series)"


def test_a_quoted_test_leads_only_if_it_moved_nearly_as_far():
    leads = [changes(series(drop(ratio=0.5), test="pp1"), series(drop(ratio=r)))[0].shifts[0] for r in (0.52, 0.8)]
    assert [shift.series.test for shift in leads] == ["tg128", "pp1"]


def test_an_estimate_over_many_builds_is_labelled_wherever_it_shows():
    same, near, hidden = (changes(series(drop(after=after)))[0] for after in (40, 42, 51))
    assert not any("Estimated" in sentence for sentence in same.evidence)
    assert (near.headline, near.shifts[0].estimated_ratio) == ("tg128 16% slower on GPU 1", 0.8)
    assert "Estimated over the builds on each side, tg128 changed by -20.0%." in near.evidence
    assert (hidden.headline, hidden.shifts[0].after) == ("tg128 an estimated 20% slower on GPU 1", 51)


def test_a_confirmed_change_ranks_above_a_somewhat_larger_suspicion():
    found = changes(series(drop(ratio=0.7)), series(drop(at=20, repeated=True)))
    assert [change.state for change in ranked(found)] == ["confirmed", "suspected"]
