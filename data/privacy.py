"""Take secrets, host names, user names and home paths out of free text before it is kept or sent."""

import getpass
import os
import re
import socket
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from .model.hardware import Fingerprint
from .model.runs import Environment, Failure, Measurement, Policy, Run, Subject

_SECRET_NAME = r"[\w-]{0,60}(?:token|secret|password|passwd|(?:api|access|secret)[_-]?key|credentials?)"
_IS_SECRET = re.compile(_SECRET_NAME, re.IGNORECASE).fullmatch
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


@lru_cache(maxsize=8192)
def scrub(text: str) -> str:
    """The text with what identifies a person or unlocks something replaced. Scrubbing twice changes nothing."""
    for pattern, replacement in _rules():
        text = pattern.sub(replacement, text)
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
def _rules() -> list[tuple[re.Pattern[str], str]]:
    secrets = [value for name, value in os.environ.items() if _names_secret(name) and len(value) >= 8]
    host, user = socket.gethostname(), getpass.getuser()
    hosts = "|".join(map(re.escape, (host, host.partition(".")[0])))
    # Where the name could be an ordinary word, only its use as an address goes.
    host_rule = rf"(?<=@)(?:{hosts})\b" if host in _NOBODY else rf"(?<![\w.<-])(?:{hosts})(?![\w-])"
    user_rule = rf"(?<![\w.<-]){re.escape(user)}" + ("(?=@)" if user in _NOBODY else r"(?![\w-])")
    rules = [
        *((re.escape(secret), "<secret>") for secret in secrets),
        (r"\b(?:hf_[A-Za-z0-9]{20,}|(?:gh[pousr]_|github_pat_|vkw_)[\w-]{16,})", "<secret>"),
        (rf"(?i)((?<![\w-])(?:--{_SECRET_NAME}[= ]|{_SECRET_NAME}=)['\"]?|\bBearer )[^\s'\"]+", r"\1<secret>"),
        (r"(?<=://)[^/\s@]+@", ""),
        (r"(?:/home|/Users|/media|[A-Za-z]:[\\/]+Users)[\\/]+[^\\/\s'\":]+", "~"),
        *([(rf"(?<![\w/]){re.escape(str(Path.home()))}(?![\w-])", "~")] if Path.home().name else []),
        (host_rule, "<host>"),
        (user_rule, "<user>"),
    ]
    return [(re.compile(pattern), replacement) for pattern, replacement in rules]
