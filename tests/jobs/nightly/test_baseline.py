import pytest

from vkwatch.data.model.runs import Build, Run
from vkwatch.jobs.nightly.delivery import latest_runs


@pytest.mark.parametrize(("runs_a_build", "taken"), [(3, 2000), (70, 7000), (210, 10_000)])
def test_a_baseline_reaches_back_a_hundred_builds(runs_a_build, taken):
    newest_first = (
        Run(id=str(age), machine="box", measurements=(), build=Build(number=20_000 - age // runs_a_build))
        for age in range(20_000)
    )
    assert [run.id for run in latest_runs(newest_first)] == [str(age) for age in reversed(range(taken))]
