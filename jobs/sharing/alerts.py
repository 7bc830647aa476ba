"""The [alerts] settings, the record of what was done on GitHub, and the one comment kept on a pull request."""

import os
from collections.abc import Callable
from typing import Annotated, Literal

from msgspec import Meta

from ...data.errors import VkwatchError
from ...data.model.changes import Kind
from ...data.model.record import Record
from .github import API, MAX_BODY, Comment, GitHub
from .messages import truncated, without_mentions

_MARKER = "<!-- vkwatch comparison -->"


class AlertSettings(Record, frozen=True, forbid_unknown_fields=True):
    issues: bool = False  # whether `nightly` keeps them; `alert` always does
    repository: str | None = None
    api_url: str | None = None
    label: Annotated[str, Meta(pattern=r"^[^,]{1,50}$")] = "vkwatch"
    kinds: tuple[Kind, ...] = ("regression", "failure")
    most: Annotated[int, Meta(ge=1)] = 10  # new issues at one time

    def connect(self, say: Callable[[str], None]) -> GitHub:
        if not (repository := self.repository or os.environ.get("GITHUB_REPOSITORY")):
            raise VkwatchError("Name the repository for alerts: --repository OWNER/NAME, or [alerts] repository.")
        api = self.api_url or os.environ.get("GITHUB_API_URL") or API
        return GitHub(repository, os.environ.get("GITHUB_TOKEN", "").strip(), api, say)


class Action(Record, frozen=True):
    action: Literal["opened", "updated", "closed", "reopened", "unchanged", "held back", "commented"]
    number: int | None
    url: str | None
    change: str | None
    title: str

    def __str__(self) -> str:
        return f"{self.action.capitalize()}{f' #{self.number}' if self.number else ''}: {self.title}"


def keep_comment(github: GitHub, number: int, markdown: str, dry_run: bool = False) -> Action:
    path = f"/issues/{number}/comments"
    body = truncated(f"{_MARKER}\n\n{without_mentions(markdown.strip())}", MAX_BODY)

    def find_own() -> Comment | None:
        marked = (c for c in github.items(path, Comment) if (c.body or "").startswith(_MARKER))
        return next((c for c in marked if c.user and (c.user.type == "Bot" or c.user.login == github.login)), None)

    if comment := find_own():
        action = "unchanged" if comment.body == body else "updated"
        if action == "updated" and not dry_run:
            github.edit(f"/issues/comments/{comment.id}", body=body)
    else:
        action = "commented"
        comment = None if dry_run else github.create(path, Comment, find_own, body=body)
    return Action(action, number, comment and comment.html_url, None, "the comparison")
