"""What the text between tables says: where a process starts, which build it was, and what its author calls it."""

import re
from collections.abc import Sequence
from functools import lru_cache

from ....data.model.runs import Build
from ...backends import any_backend
from ...backends.vulkan import SWITCH_PREFIX
from ..labels import is_label, named_policy, tidy_label
from ..llama_bench import reported_build
from ..rows import Caption

_BUILD_LINE = re.compile(r"\bbuild: *([0-9a-f]{4,64}(?:-dirty)?|unknown) *\((\d{1,9})\)(?! with)")
# What --version prints, and what the other programs begin with.
_VERSION = re.compile(
    r"\b(?:version|build)(?::| =) (\d{1,9}) \(([0-9a-f]{4,64})\)|\(build (\d{1,9}), commit ([0-9a-f]{4,64})\)"
    r"|\bbuild(?:_info)? *: b(\d{1,9})-([0-9a-f]{4,64})"
)
_COMMAND = re.compile(r"(?:llama-[\w-]+|test-backend-ops)(?:\.exe)?[\"']? +(?:-|perf\b)|(?:[/\\]|=\S* )llama-bench\b")
_BANNER = re.compile(any_backend(lambda backend: backend.banner) + r"|\b(device_info):")
SETS_VARIABLE = re.compile(rf"^\W*(?:export|set|\$env:) ?{SWITCH_PREFIX}")
_LOG = re.compile(
    r"^\W*(?:\w+_\w+ ?:|(?:main|build|version|warning|error|WARNING|srv|slot)\b ?:? +\S.*[:=(]|Backend \d|Device "
    r"|Testing \d|built with|Vulkan Timings|\d+\.\d\d\.\d{3}|#\d+ |CREATE TABLE)"
    r"|^\s*(?:```|~~~)|not supported|\|.*\|| = |^\W*$"
)
_ORDINARY_IN_A_SENTENCE = re.compile(r"(?i)\b(?:new|old|good|bad|current|latest|default|base|main|previous)\b")
# Counters, clocks and sensor readings. A caption with one of these does not make its table a variant.
_DIFFERS_IN_REPEATS = re.compile(
    r"\b(?:run|try|attempt|iteration|round|pass|test|repeat|night|trial)s?\b\W*\d|\d\d:\d\d|\d{4}-?\d\d-?\d\d"
    r"|\b(?:first|second|third|again|rerun|running|starting|done|finished|\d(?:st|nd|rd|th))\b"
    r"|: \S|\t|\d ?(?:m?s|°?C|W|%)(?!\w)",
    re.IGNORECASE,
)


def build_line(lines: Sequence[str]) -> tuple[int, Build] | None:
    """The index of the `build:` line that ends llama-bench's Markdown, and the build that it names."""
    for index, line in enumerate(lines):
        if "build:" in line and (match := _BUILD_LINE.search(line)):
            return index, reported_build(match[1], match[2])
    return None


@lru_cache(maxsize=16)
def versions(text: str) -> list[Build]:
    if "version" not in text and "build" not in text:
        return []
    found = (filter(None, groups) for groups in _VERSION.findall(text))
    return [reported_build(commit, number) for number, commit in found]


def process_starts(lines: Sequence[str]) -> list[int]:
    """The indices of the lines at which a new process begins to print."""
    starts: list[int] = []
    seen: set[str] = set()
    for index, line in enumerate(lines):
        if not (mark := _start_mark(line[:2000])):
            continue
        if not starts or mark in seen or mark == "command":
            starts.append(index)
            seen = set()
        seen.add(mark)
    return starts


@lru_cache(maxsize=256)
def _start_mark(line: str) -> str | None:
    """What kind of opening line this is. A process prints each kind once."""
    if banner := _BANNER.search(line[:300]):
        return re.sub(r"(?i)(found) \d", r"\1", banner[banner.lastindex or 0])
    return "command" if is_command(line) else None


def starts_another(gap: Sequence[str]) -> bool:
    """Whether the rows after these lines are another process's, though no header says so."""
    return bool(build_line(gap) or process_starts(gap) or ((found := find_caption(gap)) and found.is_label))


def is_command(line: str) -> bool:
    return ("llama-" in line or "-ops" in line) and _COMMAND.search(line[:2000]) is not None and "[0x" not in line


def find_caption(lines: Sequence[str]) -> Caption | None:
    """The words that introduce what follows these lines."""
    unlike_logs = [line for line in lines[-60:] if len(line) < 200 and not _LOG.search(line)]
    prose = [line.strip() for line in unlike_logs if not _start_mark(line) and not SETS_VARIABLE.match(line)][-3:]
    for line in reversed(prose):
        words, introduces = len(line.split()), line.rstrip("* ").endswith(":") or line.startswith("#")
        limit = 14 if introduces else 3 if line.endswith((".", "?", "!")) else 6
        telling = line if words <= 4 or named_policy(line) else _ORDINARY_IN_A_SENTENCE.sub("", line)
        if words <= limit and is_label(telling) and (text := tidy_label(line)):
            return Caption(text, True)
    last = prose[-1] if prose else ""
    text = tidy_label(last)
    return Caption(text, False) if text and len(last.split()) <= 10 and not _DIFFERS_IN_REPEATS.search(last) else None
