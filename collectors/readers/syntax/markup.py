"""Undo what pasting does to a text: HTML, quotes, colours, odd spaces and line ends."""

import html
import re
from html.parser import HTMLParser

from ...backends.log import without_colour

_TAGS = (
    "a|b|blockquote|body|code|details|div|em|font|h[1-6]|head|html|i|li|meta|p|pre|span|strong|summary|table|tbody"
    "|thead|tt|u|ul|td|th|tr|colgroup|col|markdown-accessiblity-table"
)
_BLOCK_TAGS = {"p", "div", "summary", "h1", "h2", "h3", "h4", "h5", "h6"}
_TAG = re.compile(rf"""</?(?:br|{_TAGS})(?:\s(?:[^<>"']|"[^<>"]*"|'[^<>']*'){{0,2000}})?/?>""", re.IGNORECASE)
# A paste mixes HTML with logs, in which `vector<int>` and `i<n && j>0` are text and must not reach a parser as markup.
_NOT_MARKUP = re.compile(rf"&|(?!{_TAG.pattern})<", re.IGNORECASE)
_ENTITY = re.compile(r"&(?:#\d{1,7}|#x[0-9a-fA-F]{1,6}|[a-zA-Z]{2,8});")
# Quoted replies, and the time that a CI log puts on every line.
_MARGIN = re.compile(r"^(?:[ \t]*>)+ ?|^\d{4}-\d\d-\d\dT[\d:.]+Z ", re.MULTILINE)
_ODD = re.compile("[│┃║\xa0\u202f\u2009\ufeff\u200b]")
_PLAIN = {"│": "|", "┃": "|", "║": "|", "\ufeff": "", "\u200b": ""}
_SOFT_BREAK = "\x1e"  # starts a new line that keeps the number of the line that it is on


def clean_lines(text: str) -> list[tuple[int, str]]:
    """Lines without markup, each with its number in the original."""
    if "\r" in text:
        text = re.sub(r"\r+\n", "\n", text) if "\n" in text else text.replace("\r", "\n")
    text = without_colour(text).replace("\r", _SOFT_BREAK)
    if "<" in text and _TAG.search(text):
        text = _HtmlText().read(_NOT_MARKUP.sub(lambda sign: html.escape(sign[0]), text))
    if "&" in text:
        text = _ENTITY.sub(lambda entity: html.unescape(entity[0]).replace("\n", " "), text)
    if not text.isascii():
        text = _ODD.sub(lambda odd: _PLAIN.get(odd[0], " "), text)
    if ">" in text or "Z " in text:
        text = _MARGIN.sub("", text)
    if "||" in text or "| |" in text:
        text = "\n".join(map(_unflattened, text.split("\n")))
    lines = enumerate(text.split("\n"), 1)
    return [(n, part) for n, line in lines for part in line.split(_SOFT_BREAK)] if _SOFT_BREAK in text else list(lines)


def _unflattened(line: str) -> str:
    """Separate the rows of a table that has lost its line breaks."""
    if line.count("iB |") < 2 - ("-- |" in line or "-: |" in line):
        return line
    return re.sub(r"(?<=\|) ?(?=\| ?[A-Za-z:-])", _SOFT_BREAK, line)


class _HtmlText(HTMLParser):
    """HTML as text, with a table's cells between pipes. A parser that builds a document would drop rows that were
    pasted without their <table>, move the log lines between rows, and lose the newlines that line numbers rest on.
    """

    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self.row: list[str] = []  # the text since <tr>: what came before the first cell, then each cell

    def read(self, html: str) -> str:
        self.feed(html)
        self.handle_endtag("tr")  # a paste may end inside a row
        return "".join(self.parts)

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if tag == "tr":
            self.handle_endtag("tr")
        if tag == "tr" or (tag in ("td", "th") and self.row):
            self.row.append("")
        elif tag == "br":
            self.handle_data(_SOFT_BREAK)
        self.handle_data("\n" * (self.get_starttag_text() or "").count("\n"))

    def handle_endtag(self, tag: str) -> None:
        if tag == "tr" and self.row:
            cells = " | ".join(" ".join(cell.split()) for cell in self.row[1:])
            self.parts += [f"{_SOFT_BREAK}| {cells} |{_SOFT_BREAK}", "\n" * "".join(self.row).count("\n")]
            self.row = []
        elif tag in _BLOCK_TAGS:
            self.handle_data(_SOFT_BREAK)

    def handle_data(self, data: str) -> None:
        if self.row:
            self.row[-1] += data
        else:
            self.parts.append(data)
