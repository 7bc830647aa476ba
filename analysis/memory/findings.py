"""What `doctor` is asked about a device, and what it finds."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from ...data.model.runs import Build, Policy
from .placement import DEFAULT_BUFFER_SIZE
from .policies import POLICIES


class Question(NamedTuple):
    """What to assume. No build means the newest known, and earlier ones are mentioned where they differ."""

    policies: Mapping[str, Policy] = POLICIES
    buffer_size: int = DEFAULT_BUFFER_SIZE
    build: Build | None = None
    model_bytes: int | None = None
    variables: Mapping[str, str] = {}  # those of the user's shell


class Finding(NamedTuple):
    code: str
    severity: Literal["warning", "note"]
    text: str
    fix: str

    @property
    def sentence(self) -> str:
        return f"{self.text} {self.fix}"
