"""HTML as text, with a table's cells between pipes.

The parser is a streaming one. One that builds a document, such as selectolax, drops rows that were pasted without their
<table>, moves the log lines between rows, and loses the newlines that give a problem its line number.
"""

from html.parser import HTMLParser

_BLOCK_TAGS = {"p", "div", "summary", "h1", "h2", "h3", "h4", "h5", "h6"}


class HtmlText(HTMLParser):
    def __init__(self, line_break: str) -> None:
        """Every newline is kept. The breaks that tags make are written as `line_break`."""
        super().__init__()
        self.line_break = line_break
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
            self.handle_data(self.line_break)
        self.handle_data("\n" * (self.get_starttag_text() or "").count("\n"))

    def handle_endtag(self, tag: str) -> None:
        if tag == "tr" and self.row:
            cells = " | ".join(" ".join(cell.split()) for cell in self.row[1:])
            self.parts += [f"{self.line_break}| {cells} |{self.line_break}", "\n" * "".join(self.row).count("\n")]
            self.row = []
        elif tag in _BLOCK_TAGS:
            self.handle_data(self.line_break)

    def handle_data(self, data: str) -> None:
        if self.row:
            self.row[-1] += data
        else:
            self.parts.append(data)
