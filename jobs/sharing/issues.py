"""Keep one GitHub issue for each confirmed change, and edit it in place.

Each issue begins with a hidden marker of its change, so GitHub holds all the state and any runner can take over.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from ...data.model.changes import Change
from ...data.model.record import Record, to_json
from .alerts import Action, AlertSettings
from .findings import Findings
from .github import MAX_BODY, GitHub, Issue
from .matching import Outline, is_told_by, outline, short_hash
from .messages import change_report, issue_title, truncated

_MARKER = re.compile(r"<!-- vkwatch (\{.*?\}) -->")
_CLOSE_REASONS = {"recovered": "completed", "accepted": "not_planned", "dismissed": "not_planned"}
_FOOTER = "<sub>vkwatch rewrites this text, and closes the issue on recovery. Once you close it, it stays so.</sub>"


class _Marker(Record, frozen=True):
    change: Outline
    ended: bool  # as last written; where the issue's state differs, a person has closed or reopened it
    title: str  # a hash, to tell whether a person has reworded it
    triaged: bool = False  # it ended by a person's word, which covers only the machines that they saw

    def speaks_for(self, other: Outline) -> bool:
        return not self.triaged or set(other.machines) <= set(self.change.machines)


class _Tracked(NamedTuple):
    issue: Issue
    marker: _Marker


@dataclass
class Issues:
    github: GitHub
    settings: AlertSettings
    findings: Findings
    dry_run: bool = False

    def keep_current(self) -> Iterator[Action]:
        changes, tracked = self.findings.changes, self._tracked()
        paired = _pair(changes, tracked)
        yield from (self._update(change, *paired[change.id]) for change in changes if change.id in paired)
        new = [change for change in changes if change.id not in paired and self._needs_issue(change)]
        yield from map(self._open, new[: self.settings.most])
        for change in new[self.settings.most :]:
            yield Action("held back", None, None, change.id, issue_title(change))
        if not self.dry_run:
            yield from self._close_duplicates(self._tracked() if new else tracked, new)

    def _needs_issue(self, change: Change) -> bool:
        """One commit gets one issue, though it may slow both a test and an op in it."""
        others = filter(self._is_wanted, self.findings.changes)
        return self._is_wanted(change) and not any(is_told_by(change, other) for other in others)

    def _is_wanted(self, change: Change) -> bool:
        wanted = change.kind in self.settings.kinds and (change.is_bad or change.kind != "drift")
        return wanted and _is_alarming(change)

    def _tracked(self) -> list[_Tracked]:
        """vkwatch's issues. Anyone can paste a marker, so an issue must also have the label, or be this token's."""
        query = {"state": "all", "sort": "created", "direction": "asc"}  # so that a new issue cannot shift the pages
        issues = list(self.github.items("/issues", Issue, labels=self.settings.label, **query))
        if self.github.login:  # GitHub drops the label if the user has no right to push
            issues += self.github.items("/issues", Issue, creator=self.github.login, **query)
        tracked = {}
        for issue in issues:
            if issue.pull_request is None and (marker := _MARKER.match(issue.body or "")):
                with suppress(msgspec.DecodeError):
                    tracked[issue.number] = _Tracked(issue, msgspec.json.decode(marker[1], type=_Marker))
        return [tracked[number] for number in sorted(tracked)]

    def _body(self, change: Change) -> str:
        ended, triaged = change.state in _CLOSE_REASONS, change.state in ("accepted", "dismissed")
        marker = _Marker(outline(change), ended, short_hash(issue_title(change)), triaged)
        hidden = to_json(marker).replace(">", r"\u003e")
        return truncated(f"<!-- vkwatch {hidden} -->\n\n{change_report(change, self.findings)}\n\n{_FOOTER}", MAX_BODY)

    def _open(self, change: Change) -> Action:
        def find() -> Issue | None:
            own = (issue for issue, marker in self._tracked() if marker.change.id == change.id)
            return next((issue for issue in own if issue.state == "open"), None)

        title, body = issue_title(change), self._body(change)
        if self.dry_run:
            return Action("opened", None, None, change.id, title)
        issue = self.github.create("/issues", Issue, find, title=title, body=body, labels=[self.settings.label])
        return Action("opened", issue.number, issue.html_url, change.id, title)

    def _update(self, change: Change, issue: Issue, marker: _Marker) -> Action:
        title, body = issue_title(change), self._body(change)
        action, closed = "unchanged", issue.state == "closed"
        fields = {"body": body} | ({"title": title} if short_hash(issue.title) == marker.title else {})
        # A runner that sees only itself must not close an issue that still affects another.
        if self.findings.knows_machines_of(marker.change):
            if not closed and change.state in _CLOSE_REASONS and not marker.ended:
                action, fields = "closed", fields | {"state": "closed", "state_reason": _CLOSE_REASONS[change.state]}
            elif closed and marker.ended and _is_alarming(change):
                action, fields = "reopened", fields | {"state": "open"}
            elif not closed and (issue.body or "").replace("\r\n", "\n") != body:
                action = "updated"
        if action != "unchanged" and not self.dry_run:
            self.github.edit(f"/issues/{issue.number}", **fields)
        return Action(action, issue.number, issue.html_url, change.id, title)

    def _close_duplicates(self, tracked: Sequence[_Tracked], new: Sequence[Change]) -> Iterator[Action]:
        """Two changes can prove to be one, and two runners can open an issue at the same moment. The oldest stays."""
        own_ids = _by_id(self.findings.changes)
        still_open = [(issue, marker.change) for issue, marker in tracked if issue.state == "open"]
        for change in self.findings.changes:
            own = [issue for issue, marked in still_open if marked.id in change.ids]
            rivals = [(issue, marked) for issue, marked in still_open if change in new and marked.id not in own_ids]
            same = own + [issue for issue, marked in rivals if marked.matches(outline(change))]
            oldest = min((issue.number for issue in same), default=None)
            for issue in own:
                if issue.number != oldest:
                    body = f"Duplicate of #{oldest}"
                    self.github.edit(f"/issues/{issue.number}", body=body, state="closed", state_reason="not_planned")
                    yield Action("closed", issue.number, issue.html_url, change.id, body)


def _is_alarming(change: Change) -> bool:
    return change.state == "confirmed" and not change.is_minor and not change.withdrawn


def _pair(changes: Sequence[Change], tracked: Sequence[_Tracked]) -> dict[str, _Tracked]:
    """Each change's issue: one that has one of its ids, or else one that matches it. Open ones come first."""
    tracked, by_id = sorted(tracked, key=lambda own: own.issue.state != "open"), _by_id(changes)
    paired = {}
    for own in reversed(tracked):
        # Another runner's store can give the same id to its own drop at the same builds.
        if (change := by_id.get(own.marker.change.id)) and own.marker.speaks_for(outline(change)):
            paired[change.id] = own
    unpaired = [own for own in tracked if own.marker.change.id not in by_id]
    for change in changes:
        if change.id not in paired:
            # Where a fix reaches only some series, the issue stays with the rest, whichever part kept the id.
            closing = [own for id, own in paired.items() if by_id[id].state == "recovered" and not own.marker.ended]
            candidates, sought = unpaired + (closing if change.is_open else []), outline(change)
            matching = (own for own in candidates if own.marker.change.matches(sought))
            if found := next((own for own in matching if own.marker.speaks_for(sought)), None):
                unpaired = [own for own in unpaired if own is not found]
                paired = {id: own for id, own in paired.items() if own is not found} | {change.id: found}
    return paired


def _by_id(changes: Sequence[Change]) -> dict[str, Change]:
    return {id: change for change in changes for id in change.ids}
