from datetime import UTC, datetime

import pytest

from vkwatch.analysis.memory.eras import MILESTONES
from vkwatch.analysis.memory.policies import POLICIES
from vkwatch.analysis.memory.switches import support
from vkwatch.data.model.runs import Build


@pytest.mark.parametrize(("day", "expected"), [(8, "no"), (10, "unknown"), (12, "yes")])
def test_a_date_places_a_build_with_no_number(day, expected):
    build = Build(commit="abcdef1", committed_at=datetime(2025, 2, day, tzinfo=UTC))
    assert support(POLICIES["prefer-host"], build) == expected


def test_milestones_are_in_order():
    numbers = [(m.lacking, m.having, m.earliest) for m in MILESTONES]
    assert numbers == sorted(numbers) == sorted(numbers, key=lambda row: row[2])


def test_the_commit_count_of_a_squashed_copy_is_no_sign_of_age():
    copy = Build(number=3, committed_at=datetime(2026, 1, 1, tzinfo=UTC))
    assert [support(POLICIES["prefer-host"], build) for build in (copy, Build(number=3))] == ["yes", "unknown"]
