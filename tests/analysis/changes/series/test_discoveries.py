"""What a large fleet lists, when most of its series are quiet."""

import pytest
from msgspec.structs import replace

from histories import noisy
from summaries import summaries_of
from vkwatch.analysis.changes.discoveries import without_chance_findings

SLIGHT, QUIET, SHORT = summaries_of(noisy([100] * 20 + [97.3] * 20), noisy([100] * 40), [50, 50.3, 49.8, 40])
[STEP] = [finding for finding in SLIGHT.findings if finding.score() >= 1]


def is_listed(step, quiet_series, others=(), summary=SLIGHT):
    summaries = dict.fromkeys(range(quiet_series + 1), QUIET) | {step.series: summary}
    return without_chance_findings({f: f.score() for f in (step, *others)}, summaries)[step] >= 1


@pytest.mark.parametrize(("quiet_series", "expected"), [(0, True), (50, True), (5000, False)])
def test_a_slight_step_is_listed_unless_chance_would_give_many_like_it(quiet_series, expected):
    assert not STEP.repeated
    assert is_listed(STEP, quiet_series) == expected


@pytest.mark.parametrize("fields", [{"repeated": True}, {"size": -0.3}, {"size": -1.2, "error": 25}])
def test_a_confirmed_or_plain_or_huge_step_is_always_listed(fields):
    assert is_listed(replace(STEP, **fields), 5000)


def test_a_short_history_is_left_alone():
    [step] = [finding for finding in SHORT.findings if finding.score() >= 1]
    assert is_listed(step, 5000, summary=SHORT)


def test_steps_at_many_builds_lower_the_bar_and_one_wide_commit_does_not():
    together = [replace(STEP, series=key, size=-0.3) for key in range(1, 500)]
    apart = [replace(step, end=replace(step.end, build=100 + step.series)) for step in together]
    assert is_listed(STEP, 5000, apart)
    assert not is_listed(STEP, 5000, together)
