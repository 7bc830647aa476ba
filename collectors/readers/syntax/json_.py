"""JSON objects in a text: an array, whole or cut off, or one a line, with anything else around them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from ....data.errors import VkwatchError
from ....data.model.runs import MAX_NESTING

_START = re.compile(r'\{\s*"')
# A string never spans lines, so a quotation mark that a crash left open spoils one line and no more.
_TOKEN = re.compile(r'"(?:[^"\\\n]|\\.)*+"|[{}\[\]]')
_FLAT = re.compile(r'\{(?:[^"{}\[]++|"(?:[^"\\\n]|\\.)*+"|\[[^"{}\[\]]*+\])*+\}')
_MEMBER = re.compile(r'\s*(?:[{}\[\]]|"[^"]*"\s*[:,]?|-?[\d.eE+-]+\s*,?\s*$)')
_TOO_DEEP = re.compile(r'(?:(?:\[|\{\s*"[^"\n]{0,200}"\s*:)\s*){%d}' % (MAX_NESTING + 1))  # noqa: UP031
_NOT_FINITE = re.compile(r"(?<=[:,\[] )-?(?:nan|inf|NaN|Infinity)\b")
_TRAILING_COMMA = re.compile(r",(?=\s*[}\]])")
_NESTING_LIMIT = f"JSON may nest at most {MAX_NESTING} deep"
_decode = msgspec.json.Decoder(dict[str, Any]).decode


def json_objects(text: str) -> Iterator[tuple[int, int, dict[str, Any] | None]]:
    """The start, end and fields (None if damaged) of each object. A wrapper, as {"results": [...]}, is looked into."""
    if match := _TOO_DEEP.search(text):
        raise VkwatchError(_NESTING_LIMIT, line=text.count("\n", 0, match.start()) + 1)
    position = 0
    while opening := _START.search(text, position):
        start = opening.start()
        end, whole = _end(text, start)
        fields = _fields(text[start:end]) if whole else None
        if fields is not None and _is_wrapper(fields):
            position = start + 1
            continue
        if fields is None and (inner := _START.search(text, start + 1, end)):
            end = inner.start()  # a new process took up where a crashed one left off
        yield start, end, fields
        position = end


def _end(text: str, start: int) -> tuple[int, bool]:
    if flat := _FLAT.match(text, start):
        return flat.end(), True
    depth = 0
    for token in _TOKEN.finditer(text, start):
        if token[0] == "{" and depth and not text[start : token.start()][-200:].rstrip().endswith((":", "[", ",")):
            return token.start(), False
        depth += (token[0] in "{[") - (token[0] in "}]")
        if depth > MAX_NESTING:
            raise VkwatchError(_NESTING_LIMIT, line=text.count("\n", 0, token.start()) + 1)
        if depth == 0:
            return token.end(), True
    return len(text), False


def _fields(source: str) -> dict[str, Any] | None:
    with suppress(msgspec.DecodeError):
        return _decode(source)
    # Log lines land inside an object when both streams go to one file, and llama-bench prints nan and inf bare.
    source = "\n".join(line for line in source.split("\n") if _MEMBER.match(line))
    with suppress(msgspec.DecodeError):
        return _decode(_TRAILING_COMMA.sub("", _NOT_FINITE.sub("null", source)))
    return None


def _is_wrapper(fields: dict[str, Any]) -> bool:
    inside = (item for value in fields.values() for item in (value[:1] if isinstance(value, list) else [value]))
    return "avg_ts" not in fields and any(
        isinstance(item, dict) and ("avg_ts" in item or _is_wrapper(item)) for item in inside
    )
