"""Find the figure in a program's output: 52.1 in `52.1 ± 0.3 ms`."""

import math
import re
from typing import NamedTuple

# Digits that end a word, as in tg128, are not a figure. Commas count only between groups of three.
_DIGITS = r"(?:(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?"
_UNIT = r"(?!(?:nan|NaN|inf)\b)[a-zA-Zµ%][a-zA-Z/%]{0,20}"
_SPREAD = rf"(?:\d+,\d+|{_DIGITS}|nan|NaN|inf)"
_PLUS_MINUS = r"Â?±|\ufffd|\+[ ]?/?[ ]?[-\u2212]|\\pm|&plusmn;"  # also as it reads in the wrong encoding
_SPREAD_WORD = r"(?i:std[ ._]*(?:dev|err)\w*\.?|std|sd|sem?|sigma|\u03c3|err(?:or)?)"
_RANGE = rf"{_DIGITS}(?:[ ]?{_UNIT})?(?:,[ ]|[ ]?(?:[-\u2013…]|\.\.+|to)[ ]?)(?:max[ =:]*)?{_DIGITS}(?:[ ]?{_UNIT})?"
_FIGURE = re.compile(
    rf"""
    (?P<value>(?<![\w.^])-?{_DIGITS}|\b(?:nan|NaN|inf)\b)
    (?:[ \t]?(?!{_SPREAD_WORD}[ =:]+[\d.])(?P<unit>{_UNIT})(?![\w=:]))?
    (?:
        [ \t,;]{{0,20}}[(\[]?[ \t]*(?:{_PLUS_MINUS}|["']?{_SPREAD_WORD}["']?[ \t]*[=:]?)[ \t]*(?P<spread>{_SPREAD})
        (?:[ \t]?(?P<last_unit>{_UNIT}))?
      | [ \t]?\((?P<bracketed>{_DIGITS})[ \t]?(?:%|(?P=unit))?\)(?:[ \t]?(?P<outer_unit>{_UNIT}))?
      | [ \t]?[(\[](?:\d\d%[ ]CI|range|min)?[ =:]{{0,3}}{_RANGE}[)\]]
    )?
    """,
    re.VERBOSE,
)
# Asides that follow a figure: how many runs it rests on, the relative spread of `perf stat`, and hyperfine's range.
_COUNT = r"n *= *\d+|\d+ (?:runs|samples|reps|repetitions)"
_ASIDE = re.compile(
    rf"[(\[] *(?:{_COUNT}|\d+ iterations|(?:{_PLUS_MINUS}) *{_DIGITS} ?%) *[)\]]"
    rf"|(?:,|\bover|\bfrom) (?:{_COUNT})\b(?!/| per\b| a second)|Range \(min … max\):.*"
)
# A deviation on a line of its own belongs to the figure above. An error there may be what is measured.
_BEFORE_A_DEVIATION = re.compile(r"""\r?\n[ \t]{0,20}(?=["']?(?i:std[ ._]?dev|sd\b))""")
_DECIMAL_COMMA = re.compile(r"(?<![\w.,])\d+,\d+$")
_LABEL = re.compile(r"(?:[\w ]+[:=])?\s*")
_LONGEST_LINE = 2000  # characters that are searched, at a line's end


class UnclearFigure(Exception):
    pass


class Figure(NamedTuple):
    value: float
    spread: float | None  # where it is printed in the figure's own unit
    unit: str | None  # the word after it, which may be no unit at all
    line: str


def last_figure(text: str) -> Figure | None:
    """In the last line that has one: the last figure with a spread, or else the last of any kind."""
    for line in (line[-_LONGEST_LINE:] for line in reversed(_BEFORE_A_DEVIATION.sub(" ", text).splitlines())):
        if found := list(_FIGURE.finditer(_ASIDE.sub(lambda aside: " " * len(aside[0]), line))):
            return _read(([match for match in found if match["spread"]] or found)[-1], line)
    return None


def ends_with_a_figure(text: str) -> bool:
    """Whether its last line is one figure, with at most a label and a unit: a script's own summary."""
    line = text.strip().rpartition("\n")[2][-_LONGEST_LINE:]
    match = _FIGURE.search(line)
    if not match or match["bracketed"]:  # llama-bench ends with `build: 1234567 (9222)`
        return False
    return match.end() == len(line) and bool(_LABEL.fullmatch(line, 0, match.start()))


def _read(match: re.Match[str], line: str) -> Figure:
    start, end = match.span("value")
    if "," not in match["value"] and _DECIMAL_COMMA.search(line, max(0, start - 30), end):
        raise UnclearFigure("the last figure may have a decimal comma; print it with a point, or give --metric")
    if not math.isfinite(value := float(match["value"].replace(",", ""))):
        raise UnclearFigure("the last figure is not a finite number")
    unit = match["unit"] or match["outer_unit"] or match["last_unit"]
    is_in_its_unit = match["spread"] and "," not in match["spread"] and match["last_unit"] in (None, unit)
    spread = float(match["spread"]) if is_in_its_unit and match["last_unit"] != "%" else math.nan
    return Figure(value, spread if math.isfinite(spread) else None, unit, line.strip())
