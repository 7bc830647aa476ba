"""Take secrets, host names, user names and home paths out of free text before it is kept or sent."""

import getpass
import os
import re
import socket
from functools import cache, lru_cache
from pathlib import Path

from msgspec.structs import replace

from .runs import Run

_SECRET_NAME = r"[\w-]*(?:token|secret|password|passwd|api[_-]?key|credential)"


def scrub(text: str) -> str:
    """The text with what identifies a person or unlocks something replaced. Scrubbing twice changes nothing."""
    for pattern, replacement in _rules():
        text = pattern.sub(replacement, text)
    return text


def scrubbed(run: Run) -> Run:
    """The run with all its free text scrubbed."""
    failure = run.failure
    return replace(
        run,
        command=run.command and _scrub_value(run.command),
        source=run.source and _scrub_value(run.source),
        note=run.note and _scrub_value(run.note),
        policy=replace(run.policy, variables=_scrub_values(run.policy.variables)),
        environment=replace(run.environment, facts=_scrub_values(run.environment.facts)),
        failure=failure and replace(failure, signature=scrub(failure.signature), log=scrub(failure.log)),
    )


_scrub_value = lru_cache(maxsize=4096)(scrub)


def _scrub_values(values: dict[str, str]) -> dict[str, str]:
    return {name: _scrub_value(value) for name, value in values.items()}


@cache
def _rules() -> list[tuple[re.Pattern[str], str]]:
    secrets = [v for name, v in os.environ.items() if re.search(_SECRET_NAME, name, re.IGNORECASE) and len(v) >= 8]
    host = socket.gethostname()
    rules = [
        *((re.escape(secret), "<secret>") for secret in secrets),
        (r"\b(?:hf_|gh[pousr]_|github_pat_|vkw_)[\w-]{16,}", "<secret>"),
        (rf"(?i)((?<![\w-])(?:--{_SECRET_NAME}[= ]|{_SECRET_NAME}=)|\bBearer )[^\s'\"]+", r"\1<secret>"),
        (r"(?<=://)[^/\s@]+@", ""),
        (r"(?:/home|/Users|[A-Za-z]:[\\/]+Users)[\\/]+[^\\/\s'\":]+", "~"),
        *([(rf"(?<![\w/]){re.escape(str(Path.home()))}(?!\w)", "~")] if Path.home().name else []),
        (rf"(?<![\w.<-])(?:{re.escape(host)}|{re.escape(host.split('.')[0])})(?![\w-])", "<host>"),
        (rf"(?<![\w.<-]){re.escape(getpass.getuser())}(?=[@/\\])", "<user>"),
    ]
    return [(re.compile(pattern), replacement) for pattern, replacement in rules]
