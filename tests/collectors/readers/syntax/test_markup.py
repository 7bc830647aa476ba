import pytest
from hypothesis import given
from hypothesis import strategies as st

from vkwatch.collectors.readers.syntax.markup import clean_lines


@pytest.mark.parametrize(
    "line",
    ["std::vector<int> x", "GGML_ASSERT(i<n && j>0) failed", "?a=1&param=2", "<!-- <script> <", '<a href="open>'],
)
def test_a_log_among_html_keeps_its_angle_brackets(line):
    assert clean_lines(f'<pre class="log">\n{line}\n</pre>"') == [(1, ""), (2, line), (3, '"')]


def test_html_rows_become_lines_that_keep_their_numbers():
    text = "<tr>\n<td\nalign=left>a<br>b</td><td>1 &lt; 2\n</tr>a log line\n<tr><th><p>c</p><p>d</p><tr><td>cut off"
    assert [(number, line) for number, line in clean_lines(text) if line] == [
        (1, "| a b | 1 < 2 |"),
        (4, "a log line"),
        (5, "| c d |"),
        (5, "| cut off |"),
    ]


@given(st.lists(st.sampled_from(["<tr>", "</tr>", "<td>", "<br>", "<p\n>", "</p>", "<", "<!", "&", "x", "\n"])))
def test_markup_never_moves_a_line(parts):
    text = "".join(parts) + "</tr>\nlast"
    assert clean_lines(text)[-1] == (text.count("\n") + 1, "last")
