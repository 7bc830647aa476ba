"""Figures as people read them, and users' text kept as text in Markdown and spreadsheets."""

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from urllib.parse import quote

from .errors import VkwatchError

# A spreadsheet runs a cell that starts so. The store's CSV export applies the same pattern in SQL.
FORMULA_START = r"^[\t\r\n]|^ *[=+\-@]"

_WIDEST = 60  # one long cell does not pad its whole column
_WORD_JOINER = "\u2060"
_MARKUP = re.compile(r"[\\`*\[\]<>|~$&!]|(?<![^\W_])_|_(?![^\W_])|^[#+=-]")
# Control characters, and the marks that reverse the direction of the text after them.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_ADDRESS = re.compile(r"\b(https?://[^\s`|<>\\]*[\w/=])", re.IGNORECASE)
_ADDRESS_MARKS = ":/?#[]@!$&'()*+,;=%"
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?= |$)")
# Mentions, issue references, bare links and :emoji: are made from the rendered text, so a backslash cannot stop them.
_MAGIC = re.compile(r"@(?=\w)|#(?=\d)|\bGH-(?=\d)|:(?=//|[\w+-]+:)|\bwww(?=\.)", re.IGNORECASE)


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def format_bytes(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if abs(size) < 1024:
            return f"{round(size, 2):g} {unit}"
        size /= 1024
    return f"{round(size, 2):g} TiB"


def parse_bytes(text: str) -> int:
    """4096, 2 KiB or 1.5G. As memory is counted, K, KB and KiB are all 1,024 bytes."""
    match = re.fullmatch(r"(\d{1,18}(?:\.\d+)?) *(?:([kmgt])i?)?b?", text.strip().lower())
    size = match and int(Decimal(match[1]) * 1024 ** " kmgt".index(match[2] or " "))
    if not size:
        raise VkwatchError(f"{text!r} is not a size. Write one like 4096, 2KiB, 64MiB or 1.5GiB.")
    return size


def format_value(value: float, unit: str | None = None) -> str:
    """About four significant digits, with the unit if one is given."""
    if unit == "B":
        return format_bytes(value)
    number = f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return f"{number} {unit}" if unit else number


def format_change(ratio: float) -> str:
    """A ratio as llama.cpp's pull requests write it: "+35.7%" for 1.357."""
    return f"{ratio - 1:+z,.1%}"


def format_settings(settings: Mapping[str, str]) -> str:
    return ", ".join(f"{name}={value}" for name, value in sorted(settings.items()))


def format_variables(variables: Mapping[str, str]) -> str:
    """As they stand before a command in a POSIX shell."""
    return " ".join(f"{name}={shlex.quote(value)}" for name, value in variables.items())


def listed(names: Sequence[str], most: int | None = None, word: str = "and") -> str:
    """Names as a sentence lists them: "a, b and c", or "a, b and 4 more" if there are more than `most`."""
    if most and len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    return f" {word} ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def natural_order(text: str) -> list[str]:
    """A sort key that puts pp64 before pp512."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", text.lower())]


def without_colours(text: str) -> str:
    return _COLOUR.sub("", text)


def printable(text: str) -> str:
    """Text that cannot steer a terminal or hide a part of itself. Lines and tabs stay, and colours go."""
    return _CONTROLS.sub("?", without_colours(text).replace("\r\n", "\n"))


def one_line(text: object) -> str:
    return printable(" ".join(str(text).split()))


def markdown_text(text: object) -> str:
    """One line that renders as itself, on GitHub and in Streamlit, and mentions nobody.

    A web address in it becomes code, which can be copied whole but is no link.
    """
    parts = _ADDRESS.split(one_line(text).strip())  # the addresses are every second part
    return "".join(f"`{part}`" if index % 2 else _escaped(part) for index, part in enumerate(parts))


def _escaped(text: str) -> str:
    escaped = _LIST_NUMBER.sub(r"\1\\\2", _MARKUP.sub(r"\\\g<0>", text))
    return _MAGIC.sub(rf"\g<0>{_WORD_JOINER}", escaped)


def markdown_link(address: str) -> str:
    """A link that shows its address. What is no web address stays text."""
    if not address.lower().startswith(("http://", "https://")):
        return markdown_text(address)
    return f"<{quote(address, safe=_ADDRESS_MARKS)}>"


def markdown_code(text: str, language: str = "") -> str:
    """A fenced block that nothing in the text can close."""
    text = printable(text).rstrip()
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{text}\n{fence}"


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]], right: Sequence[str] = ()) -> str:
    """A table whose cells are all plain text. `right` names the columns that align right."""
    cells = [["" if cell is None else markdown_text(cell) for cell in row] for row in (header, *rows)]
    widths = [min(max(3, *map(len, column)), _WIDEST) for column in zip(*cells, strict=True)]
    columns = [(width, name in right) for width, name in zip(widths, header, strict=True)]
    cells.insert(1, ["-" * (width - 1) + ":" if flush else ":" + "-" * (width - 1) for width, flush in columns])
    return "\n".join(
        "| "
        + " | ".join(c.rjust(w) if flush else c.ljust(w) for c, (w, flush) in zip(row, columns, strict=True))
        + " |"
        for row in cells
    )


def csv_cell(value: object) -> object:
    """The value, with text that a spreadsheet would run turned into text that it shows."""
    return f"'{value}" if isinstance(value, str) and re.match(FORMULA_START, value) else value
