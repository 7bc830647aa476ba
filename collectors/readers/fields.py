"""Fields that scripts and people put around results: which of them tell runs apart, and which name a fork."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from .labels import named_build
from .rows import Row
from .syntax.json_ import GROUP

_RECORDS = (
    "time|timestamp|date|started|ended|start|end|duration|elapsed|ns|ms|temp|temperature|peak|avg|mean|median|mib|kb|mb|gb"
    "|run|runs|rep|repeat|repetition|iteration|trial|attempt|round|index|id|uuid|pid|seed|series|purpose|status|samples"
    "|commit|sha|hash|message|title|author|description|url|path|file|log|cmd|command|stdout|stderr|error|throughput"
    "|speedup|diff|difference|delta|change|ratio|gain|improvement|winner"
)
_NAME_OF_RECORD = re.compile(rf"(?i)(?<![a-z])(?:{_RECORDS})(?![a-z])")
# A figure with or without its unit, a date, a time, a hash, a counter, or JSON.
_LIKE_A_RECORD = re.compile(r"^[-+−~]?[\d.,]+ ?\D{0,6}$|\d{4}-?\d\d-?\d\d|\d\d:\d\d|(?i:run|try)\W?\d|^[\[{]")
# Under these names even a number is something that a person set or installed.
_CHOSEN = re.compile(
    r"(?i)(?<![a-z])(?:limit|cap|tdp|governor|driver|mesa|rocm|cuda|sdk|kernel|firmware|bios|os)(?![a-z])"
)
_BRANCH = re.compile(r"(?i)(?:^|[_. -])(?:branch|git.ref)$")
_REPOSITORY = re.compile(r"(?i)(?:^|[_. -])(?:repo|repository|remote|origin|fork)(?:.url)?$")
_MAINLINE_BRANCH = re.compile(r"(?i)(?:.*/)?(?:master|main|HEAD|b\d+|v?\d[\d.]*)|\(?(?:HEAD )?detached.*|unknown|none|")
_MAY_NAME_SOURCE = re.compile(r"git|ranch|RANCH|llama\.cpp|checkout")  # far quicker than the next
_LOGGED_SOURCE = re.compile(
    r"git clone .*?(?P<repository>[\w.-]+/[\w.-]*llama\.cpp[\w.-]*)"
    r"|(?:git (?:checkout|switch)(?: -[bc])? |^On branch |^[\W_]{0,4}(?i:(?:git[ _])?branch) ?[:=]) *"
    r"(?P<branch>\w[\w./-]*)\W*$"
    r"|(?:llama\.cpp\S* ?| git:)\((?P<prompt>\w[\w./-]*)[ *+%=<>]*\)(?: ?[$#>%✗]| \./)"
    r"|gh pr checkout (?P<pull>\d+)"
)
_OWNER = re.compile(r"([\w.-]+)/([\w.-]*llama[\w.-]*?)(?:\.git)?/?$", re.IGNORECASE)


def is_record(name: str) -> bool:
    """Whether a field says when and how a run went, such as its temperature, and not how it was set up."""
    return _NAME_OF_RECORD.search(name) is not None


def is_chosen(name: str) -> bool:
    return _CHOSEN.search(name) is not None and not is_record(name)


def choice(name: str, value: object) -> str | None:
    """A field's value as a setting, if someone chose it. Only its name tells a chosen number from a reading."""
    if is_chosen(name) and type(value) in (int, float, str) and re.fullmatch(r"\d[\w.+ -]{0,59}", str(value)):
        return str(value)
    if is_record(name) or not isinstance(value, str | bool):
        return None
    if isinstance(value, bool) or value in ("0", "1"):
        return str(int(value))
    text = " ".join(value.replace("\0", "").split())
    return None if len(text) > 60 or _LIKE_A_RECORD.search(text) or named_build(text) else text or "none"


def off_mainline(fields: Mapping[str, Any]) -> str | None:
    """The branch or the fork that these fields name, unless it is llama.cpp's own mainline."""
    texts = {name: value.strip() for name, value in fields.items() if isinstance(value, str)}
    for name, text in texts.items():
        if _BRANCH.search(name) and not _MAINLINE_BRANCH.fullmatch(text):
            return text[:80]
    for name, text in texts.items():
        owner = _OWNER.search(text[:300]) if _REPOSITORY.search(name) else None
        if owner and owner[1] not in ("ggml-org", "ggerganov") and not text.startswith(("/", "~", ".")):
            return f"{owner[1]}/{owner[2]}"[:80]
    return None


def logged_source(lines: Sequence[str]) -> dict[str, str]:
    """The branch and the repository that a shell's prompt, a git command or a script's header last named."""
    found = {}
    for line in lines:
        if _MAY_NAME_SOURCE.search(line) and (named := _LOGGED_SOURCE.search(line[:300])):
            if named["repository"]:
                found = {"repository": named["repository"], "branch": ""}
            else:
                name = named["branch"] or named["prompt"] or f"PR {named['pull']}"
                found["branch"] = "" if named_build(name.rstrip(".")) else name
    return found


def states_its_source(names: Iterable[str]) -> bool:
    return any(_BRANCH.search(name) or _REPOSITORY.search(name) for name in names)


def wrapped(row: Row, fields: Mapping[str, Any]) -> Row:
    """A row with the fields of the object around it, which split a series only where they are seen to differ."""
    chosen = {name[:100]: text for name, value in fields.items() if (text := choice(name, value))}
    chosen = {name: text for name, text in chosen.items() if not states_its_source([name])}
    chosen.pop(GROUP, None)  # keys may as well be tests or builds, so this counts only where nothing else differs
    row = row.with_subject(settings=chosen | row.subject.settings)
    origin = replace(row.origin, label=row.origin.label or off_mainline(fields))
    return replace(row, origin=origin, extra=dict(fields) | row.extra)
