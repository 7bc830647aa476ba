"""What the user adds to an import."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from ...data.errors import VkwatchError
from ...data.model.runs import Build


@dataclass(frozen=True, kw_only=True)
class Options:
    """What the user knows and the input may lack."""

    machine: str | None = None
    build: str | None = None  # b4678, a hash or a label
    policy: str | None = None
    device: str | None = None
    driver: str | None = None
    model: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)  # a column's or table's label to a build, or policy=NAME

    def __post_init__(self) -> None:
        given = (self.machine, self.build, self.policy, self.device, self.driver, self.model)
        for text in (*given, *self.labels, *self.labels.values()):
            if text is not None and not (text.strip() and len(text) <= 400 and text.isprintable()):
                raise VkwatchError(f"{text[:50]!r} cannot be a name, which has 1 to 400 printable characters.")

    def given(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if value}


def parse_build(text: str) -> Build:
    """b4678, a hash or a label."""
    if number := re.fullmatch(r"b?(\d{1,6})", text):
        return Build(number=int(number[1]))
    return Build(commit=text.lower()) if re.fullmatch(r"[0-9a-fA-F]{6,64}", text) else Build(label=text)
