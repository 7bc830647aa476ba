"""What the text between tables says: where a process starts, which build it was, and what its author calls it."""

import re
from collections.abc import Sequence
from functools import lru_cache

from ....data.model.runs import Build
from ...backends import any_backend
from ...backends.vulkan import SWITCH_PREFIX
from ..fields import is_chosen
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
# A backtrace, and a shell's report of a crash, name the program too.
_REPORT = re.compile(r"\[0x|\(core dumped\)|^(?:zsh|fish): |^\[\d+\] +(?:[-+] +)?\d+ [A-Za-z]|: line \d+: +\d+ [A-Z]")
_BANNER = re.compile(any_backend(lambda backend: backend.banner) + r"|\b(device_info):")
SETS_VARIABLE = re.compile(rf"^\W*(?:export|set|\$env:) ?{SWITCH_PREFIX}")
_LOG = re.compile(
    r"^\W*(?:\w+_\w+ ?:|(?:main|build|version|warning|error|WARNING|srv|slot)\b ?:? +\S.*[:=(]|Backend \d|Device "
    r"|Testing \d|built with|Vulkan Timings|\d+\.\d\d\.\d{3}|#\d+ |CREATE TABLE)"
    r"|^\s*(?:```|~~~)|not supported|\|.*\|| = |^\W*$"
)
_LINES_OF_SETUP = 20
_ORDINARY_IN_A_SENTENCE = re.compile(r"(?i)\b(?:new|old|good|bad|current|latest|default|base|main|previous)\b")
_COUNTER = re.compile(
    r"\b(?:run|try|attempt|iteration|round|pass|repeat|night|trial)s?\b\W*\d|\d\d:\d\d|\d{4}-?\d\d-?\d\d|\brerun\b",
    re.IGNORECASE,
)
# Counters, clocks and sensor readings. A caption with one of these does not make its table a variant.
_DIFFERS_IN_REPEATS = re.compile(
    rf"{_COUNTER.pattern}|\btests?\b\W*\d"
    r"|\b(?:first|second|third|again|running|starting|done|finished|\d(?:st|nd|rd|th))\b"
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


def starts_another(gap: Sequence[str], anew: bool = False) -> bool:
    """Whether the results after these lines are another process's. Where they start `anew`, any caption shows that."""
    if build_line(gap) or process_starts(gap):
        return True
    caption = find_caption(prose(gap))
    return caption is not None and (caption.is_label or (anew and len(gap) <= 4))


def is_command(line: str) -> bool:
    return ("llama-" in line or "-ops" in line) and bool(_COMMAND.search(line[:2000])) and not _REPORT.search(line)


def prose(lines: Sequence[str]) -> list[str]:
    """The last few of these lines that a person wrote."""
    unlike_logs = [line for line in lines[-60:] if len(line) < 200 and not _LOG.search(line)]
    return [line.strip() for line in unlike_logs if not _start_mark(line) and not SETS_VARIABLE.match(line)][-3:]


def headings(prose: Sequence[str]) -> list[str]:
    """The lines that introduce something, as opposed to sentences that discuss it."""
    lengths = ((line, 16 if _introduces(line) else 4 if line.endswith((".", "?", "!")) else 8) for line in prose)
    return [text for line, most in lengths if len(line.split()) <= most and (text := tidy_label(line))]


def stated_choices(lines: Sequence[str]) -> list[str]:
    """What the last of these lines say of how a run was set up, such as "Driver: 575.51" and "power limit 250W"."""
    found = []
    for line in lines[-_LINES_OF_SETUP:]:
        text = tidy_label(line) if len(line) < 200 and not _LOG.search(line) and not _start_mark(line) else None
        if text and is_chosen(text.partition(": ")[0]) and not _COUNTER.search(text) and re.search(r"\d|: ", text):
            found.append(text)
    return found


def find_heading(prose: Sequence[str]) -> str | None:
    """What stands over a table and its like, such as a model's name above `Master:` and `PR:`."""
    others = [text for text in headings(prose) if not is_label(text) and not _DIFFERS_IN_REPEATS.search(text)]
    return others[-1] if others else None


def counts_repeats(prose: Sequence[str]) -> bool:
    """Whether the last of these lines calls what follows one run of several."""
    return bool(prose) and _COUNTER.search(prose[-1]) is not None


def find_caption(prose: Sequence[str]) -> Caption | None:
    """The words that introduce what follows these lines."""
    for line in reversed(prose):
        words = len(line.split())
        limit = 14 if _introduces(line) else 3 if line.endswith((".", "?", "!")) else 6
        telling = line if words <= 4 or named_policy(line) else _ORDINARY_IN_A_SENTENCE.sub("", line)
        if words <= limit and is_label(telling) and (text := tidy_label(line)):
            return Caption(text, True)
    last = prose[-1] if prose else ""
    text = tidy_label(last)
    return Caption(text, False) if text and len(last.split()) <= 10 and not _DIFFERS_IN_REPEATS.search(last) else None


def _introduces(line: str) -> bool:
    return line.rstrip("* ").endswith(":") or line.startswith("#")
