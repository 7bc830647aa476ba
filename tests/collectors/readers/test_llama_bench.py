import pytest

from pastes import as_jsonl, read, records
from vkwatch.data.model.runs import Build


@pytest.mark.parametrize("number", [0, 1, 129, 999])
def test_a_number_that_is_no_release_is_dropped(number):
    assert read(as_jsonl(records(build_number=number)))[0].build == Build(commit="abc5000")
