import html
import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from vkwatch.data.errors import VkwatchError
from vkwatch.data.text import (
    csv_cell,
    format_bytes,
    markdown_code,
    markdown_link,
    markdown_table,
    markdown_text,
    one_line,
    parse_bytes,
)

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
hostile = st.text("ab1 _*`[]()<>!#|\\~&;:/@-+=.\n")


@given(hostile)
@example("12. x")
def test_text_renders_as_itself(text):
    rendered = MARKDOWN.render(markdown_text(text)).replace("\u2060", "")
    plain = html.escape(" ".join(text.split()))
    assert rendered == (f"<p>{plain}</p>\n" if plain else "")


@given(hostile)
def test_nothing_leaves_its_cell_or_its_block(text):
    assert MARKDOWN.render(markdown_table(["a", "b"], [[text, "end"]])).endswith(
        ">end</td>\n</tr>\n</tbody>\n</table>\n"
    )
    assert [token.type for token in MARKDOWN.parse(markdown_code(text))] == ["fence"]


def test_text_mentions_nobody():
    assert not any(magic in markdown_text("@ann #12 ftp://a.b :tada:") for magic in ("@a", "#1", "://", ":tada"))
    assert markdown_text("llama 7B Q4_K - Medium") == "llama 7B Q4_K - Medium"


def test_a_spreadsheet_runs_no_cell():
    assert [csv_cell(value) for value in ("=1+1", " @x", "-a", "a=b", -1.5)] == ["'=1+1", "' @x", "'-a", "a=b", -1.5]


def test_sizes():
    assert [parse_bytes(text) for text in ("4096", "2 KiB", "64mb", "1.5G")] == [4096, 2048, 2**26, 3 * 2**29]
    assert format_bytes(3 * 2**29) == "1.5 GiB"
    for text in ("", "0", "-1", "big", "1,5G"):
        with pytest.raises(VkwatchError, match="is not a size"):
            parse_bytes(text)


@given(st.text(st.characters(max_codepoint=0x2070), max_size=30))
@example("\x1b[31mred\x1b]0;title\x07 \u202etxt")
def test_no_control_character_is_passed_on(text):
    for shown in (markdown_text(text), markdown_code(text), markdown_link(f"https://a.b/{text}"), one_line(text)):
        assert not re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]", shown)


def test_an_address_stays_whole():
    address = "https://example.org/a_b_/@ann?x=1&y=:z:#12"
    shown = html.escape(address)
    assert MARKDOWN.render(markdown_text(f"See ({address}).")) == f"<p>See (<code>{shown}</code>).</p>\n"
    assert MARKDOWN.render(markdown_link(address)) == f'<p><a href="{shown}">{shown}</a></p>\n'
    assert "<a" not in MARKDOWN.render(markdown_link("javascript:alert(1)"))
