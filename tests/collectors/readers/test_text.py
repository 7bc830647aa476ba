from hypothesis import example, given
from hypothesis import strategies as st

from vkwatch.collectors.readers.text import decode_text


@given(
    st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff")),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
@example("Level ±1%\r\n", "utf-8")
def test_text_comes_back_as_it_was_written(text, encoding):
    assert decode_text(text.encode(encoding)) == text
