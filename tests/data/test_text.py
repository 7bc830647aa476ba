import getpass
import html
import io
import socket
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from msgspec.structs import replace

from factories import make_run
from vkwatch.data.bundle import bundle_bytes, read_bundle
from vkwatch.data.errors import VkwatchError
from vkwatch.data.model.runs import Policy
from vkwatch.data.privacy import scrub
from vkwatch.data.text import csv_cell, format_bytes, markdown_code, markdown_table, markdown_text, parse_bytes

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
    assert not any(magic in markdown_text("@ann #12 https://a.b :tada:") for magic in ("@a", "#1", "://", ":tada"))
    assert markdown_text("llama 7B Q4_K - Medium") == "llama 7B Q4_K - Medium"


def test_a_spreadsheet_runs_no_cell():
    assert [csv_cell(value) for value in ("=1+1", " @x", "-a", "a=b", -1.5)] == ["'=1+1", "' @x", "'-a", "a=b", -1.5]


def test_sizes():
    assert [parse_bytes(text) for text in ("4096", "2 KiB", "64mb", "1.5G")] == [4096, 2048, 2**26, 3 * 2**29]
    assert format_bytes(3 * 2**29) == "1.5 GiB"
    for text in ("", "0", "-1", "big", "1,5G"):
        with pytest.raises(VkwatchError, match="is not a size"):
            parse_bytes(text)


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        ("-m /home/ann/m.gguf", "-m ~/m.gguf"),
        (r"C:\Users\ann\m.gguf", r"~\m.gguf"),
        (f"{Path.home()}/m.gguf", "~/m.gguf"),
        ("--api-key abc --hf-token=xyz HF_TOKEN=q", "--api-key <secret> --hf-token=<secret> HF_TOKEN=<secret>"),
        ("https://ann:pw@example.org/x vkw_" + "a" * 43, "https://example.org/x <secret>"),
        (f"{getpass.getuser()}@{socket.gethostname()}: oops", "<user>@<host>: oops"),
        ("llama-bench --prompt-tokens 512 n_tokens=5 eos_token = 2", None),
    ],
)
def test_scrubbing(text, clean):
    assert scrub(text) == scrub(scrub(text)) == (clean or text)


def test_a_bundle_is_scrubbed():
    run = replace(make_run(command="bench -m /home/ann/m.gguf"), policy=Policy("p", {"MY_TOKEN": "x"}))
    [measurement] = run.measurements
    subject = replace(measurement.subject, settings={"rpc": "/home/ann/a"})
    run = replace(run, measurements=(replace(measurement, subject=subject, extra={"files": ["/home/ann/b"]}),))
    [read] = read_bundle(io.BytesIO(bundle_bytes([run])))
    assert (read.command, read.policy.variables) == ("bench -m ~/m.gguf", {"MY_TOKEN": "<secret>"})
    assert "ann" not in repr(read)
