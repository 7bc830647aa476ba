import pytest
from hypothesis import given
from hypothesis import strategies as st

from pastes import figures, read, reading
from vkwatch.collectors.readers.syntax.cells import BadRow, parse_number, parse_time


@pytest.mark.parametrize(
    "rows", ['5000,pp512,"1,234"\n5001,pp512,"1,234.50"', "5.000;pp512;1.234\n5.001;pp512;1.234,50"]
)
def test_a_doubtful_number_is_settled_by_its_table_or_refused(rows):
    header = "build,test,value\n".replace(",", rows[rows.index("p") - 1])
    assert figures(read(header + rows)) == [("pp512", 1234, None), ("pp512", 1234.5, None)]
    alone = reading(header + rows.splitlines()[0])
    assert list(alone) == []
    assert "could be 1234 or 1.2340" in alone.files[0].skipped[0].text


def test_times_are_kept_only_where_they_are_certain():
    assert parse_time("25/03/2025 10:11").isoformat() == parse_time("3/25/2025 10:11 AM").isoformat()
    assert parse_time("03/04/2025 10:11") is None


@given(st.decimals(0, 10**7, places=2), st.sampled_from([",.", ".,", " ,", "'."]))
def test_numbers_survive_any_locale(amount, marks):
    assert parse_number(f"{amount:,}".translate(str.maketrans(",.", marks)), "x") == float(amount)


@pytest.mark.parametrize("cell", ["nan", "inf", "1e999", "", "1_0", "fast", None, True, [1]])
def test_what_is_no_number_is_refused(cell):
    with pytest.raises(BadRow):
        parse_number(cell, "x")
