"""JSON objects in a text: an array, whole or cut off, or one a line, with anything else around them."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from ....data.errors import VkwatchError
from ....data.model.runs import MAX_NESTING

GROUP = "group"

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


class JsonObject(NamedTuple):
    start: int
    end: int
    fields: dict[str, Any] | None  # None where the object is cut off or damaged
    around: dict[str, Any]  # the plain fields of the objects that it is in


class _Wrapper(NamedTuple):
    end: int
    fields: dict[str, Any]
    groups: list[tuple[int, str]]  # where several of its keys hold results: each key's place in the text, and the key

    def fields_at(self, position: int) -> dict[str, Any]:
        """The key that results are under is a field of theirs, as in {"radv": [...], "amdvlk": [...]}."""
        index = bisect_left(self.groups, (position, ""))
        if not index:
            return self.fields
        _, key = self.groups[index - 1]
        return self.fields | {GROUP: f"{self.fields.get(GROUP, '')} {key}".strip()}


def json_objects(text: str) -> Iterator[JsonObject]:
    """The innermost objects that hold results: a wrapper such as {"results": [...]} is looked into."""
    if match := _TOO_DEEP.search(text):
        raise VkwatchError(_NESTING_LIMIT, line=text.count("\n", 0, match.start()) + 1)
    position = 0
    wrappers = [_Wrapper(len(text), {}, [])]
    while opening := _START.search(text, position):
        start = opening.start()
        end, whole = _end(text, start)
        fields = _fields(text[start:end]) if whole else None
        while wrappers[-1].end <= start:
            wrappers.pop()
        around = wrappers[-1].fields_at(start)
        if fields is not None and _is_wrapper(fields):
            wrappers.append(_Wrapper(end, around | _plain_fields(fields), _groups(fields, text, start, end)))
            position = start + 1
            continue
        if fields is None and (inner := _START.search(text, start + 1, end)):
            end = inner.start()  # a new process took up where a crashed one left off
        yield JsonObject(start, end, fields, around)
        position = end


def _groups(wrapper: dict[str, Any], text: str, start: int, end: int) -> list[tuple[int, str]]:
    keys = {key for key, value in wrapper.items() if _is_wrapper({key: value})}
    groups, depth = [], 0
    for token in _TOKEN.finditer(text, start, end) if len(keys) > 1 else ():
        depth += (token[0] in "{[") - (token[0] in "}]")
        if depth == 1 and token[0][1:-1] in keys:
            groups.append((token.start(), token[0][1:-1]))
    return groups


def _plain_fields(wrapper: dict[str, Any]) -> dict[str, Any]:
    """With those of its objects that hold no results, as "system.driver"."""
    plain = {}
    for name, value in wrapper.items():
        if isinstance(value, dict) and "avg_ts" not in value and not _is_wrapper(value):
            plain |= {f"{name}.{inner}": field for inner, field in _plain_fields(value).items()}
        elif isinstance(value, list) and value and all(isinstance(word, str) for word in value):
            plain[name] = " ".join(value)
        elif not isinstance(value, dict | list):
            plain[name] = value
    return plain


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
