"""What an issue, a comment and a job summary say of a change."""

import re
from collections.abc import Callable
from urllib.parse import quote

from ...analysis.changes.text import change_markdown
from ...data.model.bisections import Culprit
from ...data.model.changes import Change
from ...data.model.runs import Build
from ...data.text import listed, markdown_text, one_line, printable
from .findings import Findings
from .github import MAX_TITLE

_TRUNCATION_NOTICE = "\n\n(Cut short here, to fit.)"


def change_report(change: Change, findings: Findings) -> str:
    parts = [change_markdown(change).rstrip()]
    if bisection := findings.bisection_of(change):
        # Written from the bisection's fields, since its own Markdown may have come from any runner and is not trusted.
        parts.append(markdown_text(f"Bisected on {bisection.machine}: {bisection.headline}"))
        parts.append("\n".join(map(_culprit, bisection.culprits)))
    elif change.can_bisect and change.is_open and change.is_bad:
        parts.append(f"To find the commit, on a machine that shows it: `vkwatch nightly --change {change.id}`")
    if findings.url:
        parts.append(f"[Charts and evidence]({quote(findings.url, ':/%')}/change?id={quote(change.id)})")
    return "\n\n".join(filter(None, parts))


def issue_title(change: Change) -> str:
    """A title shows backslashes, so it cannot be escaped as Markdown is."""
    text, span = (_without_references(part).replace("`", "'") for part in (change.headline, f" ({change.span[:80]})"))
    room = MAX_TITLE - len(span) - 1
    return f"{text if len(text) <= room else text[: room - 1] + '…'} {span}"


def without_mentions(markdown: str) -> str:
    """An @ that follows a letter or a slash mentions nobody, and may be part of an address."""
    return re.sub(r"(?<![A-Za-z0-9/])(@|&(?:#0*64|#[xX]0*40|commat);)(?=\w)", "\\1\u2060", printable(markdown))


def truncated(markdown: str, most: int, size: Callable[[str], int] = len) -> str:
    """Cut at the end of a line, so that no backslash is separated from the character that it escapes."""
    if size(markdown) <= most:
        return markdown
    kept, room = [], most - len(_TRUNCATION_NOTICE)
    for line in markdown.split("\n"):
        if (room := room - size(line) - 1) < 0:
            break
        kept.append(line)
    return "\n".join(kept) + _TRUNCATION_NOTICE


def _culprit(culprit: Culprit) -> str:
    if culprit.first_bad:
        return f"- {_commit(culprit.first_bad)} {markdown_text(culprit.title or '')}".rstrip()
    return f"- One of {listed([_commit(build) for build in culprit.candidates], most=10)}"


def _commit(build: Build) -> str:
    """The hash is in a code span, so that GitHub adds no reference to the commit's page."""
    return markdown_text(build.name) + (f" `{build.commit}`" if build.commit else "")


def _without_references(text: str) -> str:
    return re.sub(r"@(?=\w)|#(?=\d)|\bGH-(?=\d)", "\\g<0>\u2060", one_line(text), flags=re.IGNORECASE)
