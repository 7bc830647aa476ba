"""One GitHub issue for each confirmed change, and one comment on a pull request, both edited in place.

Each issue begins with a hidden note of its change, so GitHub holds all the state and any machine can carry on.
"""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple, TypeVar

import msgspec
from msgspec import Meta

from ...data.config import section
from ...data.errors import VkwatchError
from ...data.model.changes import Change, Kind
from ...data.model.record import Record, digest, to_json
from .findings import Findings, Outline, is_called, outline
from .github import API, MAX_BODY, MAX_TITLE, Comment, GitHub, Issue, Uncertain
from .messages import fitted, report, title, without_mentions

_NOTE = re.compile(r"<!-- vkwatch (\{.*?\}) -->")
_COMMENT_MARK = "<!-- vkwatch comparison -->"
_ENDINGS = {"recovered": "completed", "accepted": "not_planned", "dismissed": "not_planned"}
_TRIES = 3

T = TypeVar("T")


class AlertSettings(Record, frozen=True, forbid_unknown_fields=True):
    issues: bool = False  # whether `nightly` keeps them; `alert` always does
    repository: str | None = None
    api_url: str | None = None
    label: Annotated[str, Meta(pattern=r"^[^,]{1,50}$")] = "vkwatch"
    kinds: tuple[Kind, ...] = ("regression", "failure")
    most: Annotated[int, Meta(ge=1)] = 10  # new issues at one time


class Action(Record, frozen=True):
    action: Literal["opened", "updated", "closed", "reopened", "unchanged", "held back", "commented"]
    number: int | None
    url: str | None
    change: str | None
    title: str

    def __str__(self) -> str:
        return f"{self.action.capitalize()}{f' #{self.number}' if self.number else ''}: {self.title}"


class _Note(Record, frozen=True):
    change: Outline
    ended: bool  # as last written; where the issue's state differs, a person has decided
    title: str  # a digest, to tell whether a person has reworded it


class _Known(NamedTuple):
    issue: Issue
    note: _Note


def alert_settings() -> AlertSettings:
    return section("alerts", AlertSettings)


def open_github(settings: AlertSettings, say: Callable[[str], None]) -> GitHub:
    if not (repository := settings.repository or os.environ.get("GITHUB_REPOSITORY")):
        raise VkwatchError("Name the repository for alerts: --repository OWNER/NAME, or [alerts] repository.")
    api = settings.api_url or os.environ.get("GITHUB_API_URL") or API
    return GitHub(repository, os.environ.get("GITHUB_TOKEN", "").strip(), api, say)


@dataclass
class Issues:
    github: GitHub
    settings: AlertSettings
    findings: Findings
    dry_run: bool = False

    def keep_current(self) -> Iterator[Action]:
        known = self._known()
        paired = _pair(self.findings.changes, known)
        for change in self.findings.changes:
            if change.id in paired:
                yield self._update(change, paired[change.id])
        new = [change for change in self.findings.changes if change.id not in paired and self._deserves_one(change)]
        for change in new[: self.settings.most]:
            yield self._open(change)
        for change in new[self.settings.most :]:
            yield Action("held back", None, None, change.id, title(change, MAX_TITLE))
        if not self.dry_run:
            yield from self._close_duplicates(self._known() if new else known, new)

    def _deserves_one(self, change: Change) -> bool:
        wanted = change.kind in self.settings.kinds and (change.is_bad or change.kind != "drift")
        return wanted and change.state == "confirmed"

    def _known(self) -> list[_Known]:
        """Anyone can paste a note, but only maintainers can add the label. A token without that right has a login."""
        listed = self.github.issues(labels=self.settings.label)
        listed += self.github.issues(creator=self.github.login) if self.github.login else []
        known = {}
        for issue in listed:
            if note := _NOTE.match(issue.body or ""):
                with suppress(msgspec.DecodeError):
                    known[issue.number] = _Known(issue, msgspec.json.decode(note[1], type=_Note))
        return [known[number] for number in sorted(known)]

    def _text(self, change: Change) -> tuple[str, str]:
        heading = title(change, MAX_TITLE)
        note = _Note(outline(change), change.state in _ENDINGS, digest(heading)[:8])
        hidden = to_json(note).replace(">", r"\u003e")
        footer = (
            "<sub>vkwatch rewrites this text, and closes the issue on recovery. Once you close it, it stays so.</sub>"
        )
        return heading, fitted(f"<!-- vkwatch {hidden} -->\n\n{report(change, self.findings)}\n\n{footer}", MAX_BODY)

    def _open(self, change: Change) -> Action:
        heading, body = self._text(change)
        if self.dry_run:
            return Action("opened", None, None, change.id, heading)
        issue = _once(
            lambda: self.github.create_issue(title=heading, body=body, labels=[self.settings.label]),
            lambda: next((issue for issue, note in self._known() if note.change.id == change.id), None),
        )
        return Action("opened", issue.number, issue.html_url, change.id, heading)

    def _update(self, change: Change, known: _Known) -> Action:
        (issue, note), (heading, body) = known, self._text(change)
        ended, closed, action = change.state in _ENDINGS, issue.state == "closed", "unchanged"
        fields = {"body": body} | ({"title": heading} if digest(issue.title)[:8] == note.title else {})
        # A runner that sees only itself must not close what another still suffers from.
        if self.findings.speaks_for(note.change):
            if not closed and ended and not note.ended:
                action, fields = "closed", fields | {"state": "closed", "state_reason": _ENDINGS[change.state]}
            elif closed and note.ended and change.state == "confirmed":
                action, fields = "reopened", fields | {"state": "open"}
            elif not closed and (issue.body or "").replace("\r\n", "\n") != body:
                action = "updated"
        if action != "unchanged" and not self.dry_run:
            self.github.edit_issue(issue.number, **fields)
        return Action(action, issue.number, issue.html_url, change.id, heading)

    def _close_duplicates(self, known: Sequence[_Known], new: Sequence[Change]) -> Iterator[Action]:
        """Two changes can prove to be one, and two runners can open an issue at the same moment. The oldest stays."""
        ids = {id for change in self.findings.changes for id in (change.id, *change.aliases)}
        for change in self.findings.changes:
            same = [
                issue
                for issue, note in known
                if issue.state == "open"
                if is_called(change, note.change.id)
                or (change in new and note.change.id not in ids and note.change.resembles(outline(change)))
            ]
            for issue, note in known:
                if issue in same[1:] and is_called(change, note.change.id):
                    body = f"Duplicate of #{same[0].number}"
                    self.github.edit_issue(issue.number, body=body, state="closed", state_reason="not_planned")
                    yield Action("closed", issue.number, issue.html_url, change.id, body)


def _pair(changes: Sequence[Change], known: Sequence[_Known]) -> dict[str, _Known]:
    """Each change's issue: one that has one of its ids, or else one that resembles it. Open ones come first."""
    known = sorted(known, key=lambda own: own.issue.state != "open")
    owners = {id: change for change in changes for id in (change.id, *change.aliases)}
    paired = {owner.id: own for own in reversed(known) if (owner := owners.get(own.note.change.id))}
    free = [own for own in known if own.note.change.id not in owners]
    for change in changes:
        if change.id not in paired:
            # Where a fix reaches only some series, the issue stays with the rest, whichever part kept the id.
            ending = [id for id, own in paired.items() if owners[id].state == "recovered" and not own.note.ended]
            offered, sought = free + [paired[id] for id in ending if change.is_open], outline(change)
            if found := next((own for own in offered if own.note.change.resembles(sought)), None):
                free = [own for own in free if own is not found]
                paired = {id: own for id, own in paired.items() if own is not found} | {change.id: found}
    return paired


def keep_comment(github: GitHub, number: int, markdown: str, dry_run: bool = False) -> Action:
    body = fitted(f"{_COMMENT_MARK}\n\n{without_mentions(markdown.strip())}", MAX_BODY)

    def own() -> Comment | None:
        marked = (c for c in github.comments(number) if c.user and (c.body or "").startswith(_COMMENT_MARK))
        return next((c for c in marked if c.user and (c.user.type == "Bot" or c.user.login == github.login)), None)

    comment = own()
    action = "commented" if comment is None else "unchanged" if comment.body == body else "updated"
    if action != "unchanged" and not dry_run:
        comment = (
            github.edit_comment(comment.id, body)
            if comment
            else _once(lambda: github.create_comment(number, body), own)
        )
    return Action(action, number, comment and comment.html_url, None, "the comparison")


def _once(create: Callable[[], T], find: Callable[[], T | None]) -> T:
    """Create something, and after an answer that was lost, look for it before trying again."""
    for _ in range(_TRIES - 1):
        try:
            return create()
        except Uncertain:
            if found := find():
                return found
    return create()
