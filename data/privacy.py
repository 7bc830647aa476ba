"""Take secrets, host names, user names and home paths out of free text before it is kept or sent."""

import getpass
import os
import re
import socket
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from .model.hardware import Fingerprint
from .model.runs import Environment, Failure, Measurement, Policy, Run, Subject
from .text import without_colours

_SECRET_NAME = r"(?:[\w-]{0,60}(?:token|secret|password|passwd|(?:api|access|secret)[_-]?key|credentials?)|-?hft)"
_SECRET_WORDS = ("token", "secret", "passw", "key", "credential", "hft", "bearer", "authorization")
_IS_SECRET = re.compile(_SECRET_NAME, re.IGNORECASE).fullmatch
# What comes before a secret: a flag, a variable, a field of JSON or a header.
_BEFORE_SECRET = "|".join(
    (
        rf"(?i:-hft|--{_SECRET_NAME})(?:=|['\"], *|['\"]?[ \t]++(?:[\\^`]\r?\n[ \t]*)?)",
        rf"(?i:{_SECRET_NAME})=",
        r"[A-Z_]{1,60}_(?:TOKEN|SECRET|PASSWORD|API_KEY)(?: *[=:] *| +(?=['\"]))",
        r"\b(?:setx|setenv|set -\w{1,3}) +[A-Z_]{1,60}_(?:TOKEN|SECRET|PASSWORD|API_KEY) +(?![ =])",
        r"(?i:(?:hf|api|access|auth)[_-]?(?:token|key)|password)['\"]: *(?=['\"])",
        r"(?i:Bearer|Authorization: *(?:Basic|token)|X-Api-Key:) +",
    )
)
_WORD = r"[^\\/\s'\":<>]+(?:'\w+)?"  # of a folder's name, such as O'Brien
_USERS = r"(?:(?:[A-Za-z]:|/mnt/[a-z]|/cygdrive/[a-z]|(?<![\w/])/[a-z])[\\/]+(?i:Users)|/Users)[\\/]+"
# A Windows account is often a full name. Its words reach to the next folder, or else are the capitalised ones.
_HOMES = (
    rf"{_USERS}({_WORD}(?:\\? (?![-./~&|]){_WORD}){{1,4}})(?=\\(?! )|[/>\"])",
    rf"{_USERS}({_WORD}(?:\\? (?![a-z])(?=[^\W\d]){_WORD}(?![^\s'\"])){{0,4}})",
    rf"/home/({_WORD}(?:\\? [A-Z]{_WORD}){{1,3}})(?=/)",
    r"(?<![^\s'\"=])~[a-z_][\w.-]{0,31}(?=/)",
    rf"(?:(?:/var|/usr)?/home|(?:/run)?/media|\\{{1,2}}home)[\\/]+({_WORD})",
)
_USER, _HOST = r"(?<![\w.<\\-])(?:[\w-]{1,30}[\\+])?\w[\w.-]{0,63}", r"\w[\w.-]{0,63}"
# The prompts of the usual shells. Any other word with an @ in it may be a test's name, or a build's.
_PROMPTS = (
    rf"(?m:^)(?:[A-Z][\w'-]{{0,30}} ){{1,3}}{_USER}@{_HOST}(?= (?:MINGW|MSYS|UCRT|CLANG))",
    rf"(?<![^\n ]){_USER}@{_HOST}(?=[$#>] |:[A-Z]:\\)",
    rf"{_USER}@{_HOST}(?=:[~/]|:[^\s$#]{{0,200}} ?[$#]| +(?:[~/]|[A-Z]:\\|MINGW|MSYS|UCRT|CLANG| ?\S+ ?[%$#>\u276f] ))",
    rf"(?<=\[){_USER}@{_HOST}(?=[] :])",
    rf"{_USER}㉿{_HOST}",
    rf"(?m:^){_HOST}:[^\s:]+ {_USER}(?=\$ )",
    rf"(?<=ssh ){_USER}@{_HOST}",
    rf"{_USER}@(?:[A-Za-z][\w-]{{0,63}}(?:\.[\w-]{{1,63}}){{0,4}}\.(?:com|org|net|edu|io|dev|local|lan))\b",
)
# In `uname -a`, and before each line of the system's journal.
_HOSTS = {
    "linux ": rf"(\bLinux ){_HOST}(?= \d+\.\d+\.\d\S* #\d)",
    ":": rf"(?m)^([A-Z][a-z]{{2}} [ \d]\d \d\d:\d\d:\d\d ){_HOST}(?= [\w.@-]{{1,60}}(?:\[\d+\])?: )",
}
# Accounts that name nobody, and that are ordinary words in a log.
_NOBODY = {"root", "user", "admin", "runner", "ubuntu", "debian", "localhost", "llama", "build", "test", "ci", "gpu"}
# The fields that hold free text. Names that the user chose, of machines and builds, stay.
_FREE_TEXT: dict[type, tuple[str, ...]] = {
    Run: ("command", "source", "note", "policy", "environment", "failure", "measurements"),
    Policy: ("variables",),
    Environment: ("facts", "fingerprint"),
    Fingerprint: ("variables",),
    Failure: ("signature", "log"),
    Measurement: ("subject", "extra"),
    Subject: ("test", "settings"),
}


class _Rule(NamedTuple):
    words: tuple[str, ...]  # every match holds one, in some case. The patterns are slow to compile and to run.
    pattern: str
    replacement: str


@lru_cache(maxsize=8192)
def scrub(text: str) -> str:
    """The text with what identifies a person or unlocks something replaced. Scrubbing twice changes nothing."""
    text = without_colours(text)  # a prompt's would hide its shape
    folded = text.casefold()
    for rule in _rules():
        if any(word in folded for word in rule.words):
            text = re.sub(rule.pattern, rule.replacement, text)
    return text


def scrubbed(value: Any) -> Any:
    """A run, or any part of one, with all its free text scrubbed."""
    if isinstance(value, str):
        return scrub(value)
    if isinstance(value, dict):
        return {k: "<secret>" if isinstance(v, str) and _names_secret(k) else scrubbed(v) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(scrubbed, value))
    if names := _FREE_TEXT.get(type(value)):
        return replace(value, **{name: scrubbed(getattr(value, name)) for name in names})
    return value


@lru_cache(maxsize=8192)
def _names_secret(name: str) -> bool:
    """MY_TOKEN does; "time per token" and ms_per_token do not."""
    return bool(_IS_SECRET(name)) and not name.lower().endswith("per_token")


@cache
def _rules() -> list[_Rule]:
    secrets = [value for name, value in os.environ.items() if _names_secret(name) and len(value) >= 8]
    host, user = socket.gethostname(), getpass.getuser()
    hosts = "|".join(map(re.escape, (host, host.partition(".")[0])))
    # Where the name could be an ordinary word, only its use as an address goes.
    host_rule = rf"(?<=@)(?:{hosts})\b" if host in _NOBODY else rf"(?<![\w.<-])(?:{hosts})(?![\w-])"
    user_rule = rf"(?<![\w.<-]){re.escape(user)}" + ("(?=@)" if user in _NOBODY else r"(?![\w-])")
    home = str(Path.home())
    return [
        *(_Rule((secret.casefold(),), re.escape(secret), "<secret>") for secret in secrets),
        _Rule(("_",), r"\b(?:hf_[A-Za-z0-9]{20,}|(?:gh[pousr]_|github_pat_|vkw_)[\w-]{16,})", "<secret>"),
        _Rule(
            _SECRET_WORDS,
            rf"((?<![\w-])(?:{_BEFORE_SECRET}))(?:(['\"])[^\n'\"]*\2|['\"]?[^\s'\"]+)",
            r"\1\2<secret>\2",
        ),
        _Rule(("://",), r"(?<=://)[^/\s@]+@", ""),
        *(_Rule(("users", "home", "media", "~"), pattern, "~") for pattern in _HOMES),
        *(_Rule(("@", "㉿", "$ "), prompt, "<user>@<host>") for prompt in _PROMPTS),
        *(_Rule((word,), pattern, r"\1<host>") for word, pattern in _HOSTS.items()),
        *([_Rule((home.casefold(),), rf"(?<![\w/]){re.escape(home)}(?![\w-])", "~")] if Path.home().name else []),
        _Rule((host.partition(".")[0].casefold(),), host_rule, "<host>"),
        _Rule((user.casefold(),), user_rule, "<user>"),
    ]
