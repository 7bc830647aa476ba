"""What the text between tables says: where a process starts, which build it was, and what its author calls it."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from ...data.model.runs import Build
from .labels import is_label, named_policy, tidy_label
from .llama_bench import reported_build

# llama-bench ends its Markdown with the first. Other tools, and --version, begin with one of the others.
_TRAILER = re.compile(r"\bbuild: *([0-9a-f]{4,64}(?:-dirty)?|unknown) *\((\d{1,9})\)(?! with)")
_VERSION = re.compile(
    r"\b(?:version|build)(?::| =) (\d{1,9}) \(([0-9a-f]{4,64})\)|\(build (\d{1,9}), commit ([0-9a-f]{4,64})\)"
    r"|\bbuild(?:_info)? *: b(\d{1,9})-([0-9a-f]{4,64})"
)
_COMMAND = re.compile(r"(?:llama-[\w-]+|test-backend-ops)(?:\.exe)?[\"']? +(?:-|perf\b)|(?:[/\\]|=\S* )llama-bench\b")
_BANNER = re.compile(
    r"ggml_vulkan: (Found \d|No devices|\d+ =)|\b(Vulkan\d+): .*uma:|ggml_(?:cuda_)?init\w*: (found \d)"
    r"|\b(Device \d+): .*(?:compute capability|gfx)|\b(device_info):|(Vulkan Device):|(ggml_metal\w*: GPU name)"
)
_SHELL_SETS = re.compile(r"^\W*(?:export|set|\$env:) ?GGML_VK_")
_LOG = re.compile(
    r"^\W*(?:\w+_\w+ ?:|(?:main|build|version|warning|error|WARNING|srv|slot)\b ?:? +\S.*[:=(]|Backend \d|Device "
    r"|Testing \d|built with|Vulkan Timings|\d+\.\d\d\.\d{3}|#\d+ |CREATE TABLE)"
    r"|^\s*(?:```|~~~)|not supported|\|.*\|| = |^\W*$"
)
# Counters, clocks and readings differ between mere repeats.
_COUNTER = re.compile(
    r"\b(?:run|try|attempt|iteration|round|pass|test|repeat|night|trial)s?\b\W*\d|\d\d:\d\d|\d{4}-?\d\d-?\d\d"
    r"|\b(?:first|second|third|again|rerun|running|starting|done|finished|\d(?:st|nd|rd|th))\b"
    r"|: \S|\t|\d ?(?:m?s|°?C|W|%)(?!\w)",
    re.IGNORECASE,
)


class Caption(NamedTuple):
    text: str
    plain: bool  # it names a build, a policy or a side; any other matters only to tell like tables apart


def trailer(lines: Sequence[str]) -> tuple[int, Build] | None:
    for place, line in enumerate(lines):
        if "build:" in line and (match := _TRAILER.search(line)):
            return place, reported_build(match[1], match[2])
    return None


@lru_cache(maxsize=16)
def versions(text: str) -> list[Build]:
    found = (
        ([part for part in parts if part] for parts in _VERSION.findall(text))
        if "version" in text or "build" in text
        else ()
    )
    return [reported_build(commit, number) for number, commit in found]


def process_starts(lines: Sequence[str]) -> list[int]:
    """The places of the lines at which a new process begins to print."""
    starts: list[int] = []
    seen: set[str] = set()
    for place, line in enumerate(lines):
        if not (mark := _start_mark(line[:2000])):
            continue
        if not starts or mark in seen or mark == "command":
            starts.append(place)
            seen = set()
        seen.add(mark)
    return starts


@lru_cache(maxsize=256)
def _start_mark(line: str) -> str | None:
    """What kind of opening line this is. A process prints each kind once."""
    if banner := _BANNER.search(line[:300]):
        return re.sub(r"(?i)(found) \d", r"\1", banner[banner.lastindex or 0])
    return "command" if is_command(line) else None


def starts_another(gap: Sequence[str], has_rows: bool) -> bool:
    """Whether the rows after these lines are another process's, though no header says so."""
    if not has_rows:
        return False  # older builds list their devices below the header
    return bool(trailer(gap) or process_starts(gap) or ((found := caption(gap)) and found.plain))


def is_command(line: str) -> bool:
    return ("llama-" in line or "-ops" in line) and _COMMAND.search(line[:2000]) is not None and "[0x" not in line


def sets_variable(line: str) -> bool:
    return _SHELL_SETS.match(line) is not None


def caption(lines: Sequence[str]) -> Caption | None:
    """The words that introduce what follows these lines."""
    prose = [line.strip() for line in lines[-60:] if len(line) < 200 and not _is_output(line)][-3:]
    for line in reversed(prose):
        words, introduces = len(line.split()), line.rstrip("* ").endswith(":") or line.startswith("#")
        limit = 14 if introduces else 3 if line.endswith((".", "?", "!")) else 6
        if words <= limit and is_label(line) and (text := tidy_label(line)):
            if words > 4 and not named_policy(line) and not _names_a_side(line):
                continue
            return Caption(text, True)
    if prose and len(prose[-1].split()) <= 10 and not _COUNTER.search(prose[-1]) and (text := tidy_label(prose[-1])):
        return Caption(text, False)
    return None


def _names_a_side(sentence: str) -> bool:
    """In a longer sentence, "new" and "default" are ordinary words."""
    return is_label(re.sub(r"(?i)\b(?:new|old|good|bad|current|latest|default|base|main|previous)\b", "", sentence))


def _is_output(line: str) -> bool:
    return bool(_LOG.search(line) or _start_mark(line) or sets_variable(line))
