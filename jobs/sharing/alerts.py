"""What issues and pull-request comments share: the [alerts] settings, and the record of what was done."""

import os
from collections.abc import Callable
from typing import Annotated, Literal

from msgspec import Meta

from ...data.errors import VkwatchError
from ...data.model.changes import Kind
from ...data.model.record import Record
from .github import API, GitHub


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
