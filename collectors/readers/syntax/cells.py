"""Numbers and times, as programs print them and as spreadsheets save them again."""

import math
import re
import unicodedata
from datetime import UTC, datetime

from ....data.errors import VkwatchError

UNKNOWN_MARK = "?"  # the decimal mark of a table with semicolons, in which 1.234 is as ambiguous as 1,234

_GROUPED = r"[+-]?[1-9]\d{{0,2}}(?:{0}\d{{3}})+(?:{1}\d+)?"
_COMMA_GROUPS = re.compile(_GROUPED.format(",", r"\."))
_POINT_GROUPS = re.compile(_GROUPED.format(r"\.", ","))
_NOT_DIGITS = str.maketrans({"−": "-", "'": None, "’": None, " ": None, "\xa0": None, "\u202f": None, "\u2009": None})
_LOCAL_TIME = re.compile(
    r"(\d{1,2})([/.-])(\d{1,2})\2(\d{4})[ ,T]+(\d{1,2}):(\d\d)(?::(\d\d))? ?([AP]M)?", re.IGNORECASE
)


class BadRow(VkwatchError):
    """One row cannot be read. The rest of its file can."""


class DerivedRow(BadRow):
    """It is worked out from other rows, so nothing is lost without it."""


def parse_number(cell: object, name: str, decimal: str | None = None) -> float:
    """A finite number. `decimal` is the table's decimal mark, where that is known; it settles 1,234."""
    try:
        value = float(_without_locale(cell, name, decimal) if isinstance(cell, str) else cell)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        value = math.nan
    if not math.isfinite(value) or isinstance(cell, bool):
        raise BadRow(f"{name} is not a number: {quoted(cell)}" if cell not in ("", None) else f"{name} has no value")
    return value


def parse_count(cell: object, name: str, decimal: str | None = None) -> int:
    """A whole number that is not negative. Marks between its digits can only be grouping."""
    if type(cell) is int and 0 <= cell < 2**62:
        return cell
    if isinstance(cell, str) and not re.search(r"[.,]0+$", cell) and re.fullmatch(r"\d{1,3}([.,]\d{3})+", cell):
        cell = re.sub("[.,]", "", cell)
    value = parse_number(cell, name, decimal)
    if not (0 <= value < 2**62 and value.is_integer()):
        raise BadRow(f"{name} is not a whole number: {quoted(cell)}")
    return int(value)


def decimal_mark(cells: list[str]) -> str | None:
    """The mark that these cells show to be the decimal one, if any does."""
    for cell in cells:
        digits = cell.translate(_NOT_DIGITS)
        if match := re.fullmatch(r"[+-]?([\d.,]*\d)([.,])(\d+)(?:[eE][+-]?\d+)?", digits):
            whole, mark, fraction = match.groups()
            if mark in whole:
                return "," if mark == "." else "."
            if len(fraction) != 3 or len(whole) > 3 or whole == "0":
                return mark
    return None


def parse_time(cell: object) -> datetime | None:
    """A time, in UTC unless it says otherwise. None where it is no time, or day and month could be either way."""
    if not isinstance(cell, str):
        return None
    try:
        if cell[-1:] != "Z" and (match := _LOCAL_TIME.fullmatch(cell)):
            first, second, year, hour, minute, seconds = (int(match[part] or 0) for part in (1, 3, 4, 5, 6, 7))
            day_first = match[2] == "." or first > 12
            if not day_first and first != second and second <= 12:
                return None
            day, month = (first, second) if day_first else (second, first)
            hour = hour % 12 + 12 * (match[8].upper() == "PM") if match[8] else hour
            return datetime(year, month, day, hour, minute, seconds, tzinfo=UTC)
        time = datetime.fromisoformat(cell)
        return time if time.tzinfo is UTC else time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None


def parse_name(cell: object) -> str | None:
    """Text that fits a record's name field, or None for an empty cell."""
    text = "" if cell is None else " ".join(unicodedata.normalize("NFC", str(cell)).replace("\0", "").split())
    if len(text) > 500:
        raise BadRow(f"a name may have at most 500 characters: {quoted(text)}")
    return text or None


def split_at_spaces(line: str) -> list[list[str]]:
    """The ways to cut a header that is laid out with spaces, whose names may hold a space themselves."""
    return [re.split(r" {2,}", line.strip()), line.split(), re.findall(r"\S+(?: t/s| s\b)?", line)]


def quoted(cell: object) -> str:
    text = repr(cell)
    return text if len(text) <= 40 else text[:37] + "..."


def _without_locale(cell: str, name: str, decimal: str | None) -> str:
    digits = cell.translate(_NOT_DIGITS)
    if "_" in digits:
        raise ValueError
    if "," not in digits and decimal not in (",", UNKNOWN_MARK):
        return digits
    if decimal not in (",", "."):
        decimal = decimal_mark([digits])
    if decimal is None and (_COMMA_GROUPS.fullmatch(digits) or _POINT_GROUPS.fullmatch(digits)):
        readings = f"{re.sub('[.,]', '', digits)} or {digits.replace(',', '.')}0"
        raise BadRow(f"{name} {cell} could be {readings}. Save the numbers without grouping, or with two decimals.")
    if decimal == ",":
        return (digits.replace(".", "") if _POINT_GROUPS.fullmatch(digits) else digits).replace(",", ".")
    return digits.replace(",", "" if _COMMA_GROUPS.fullmatch(digits) else ".")
