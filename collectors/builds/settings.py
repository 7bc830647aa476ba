"""The [build] section of vkwatch.toml."""

from typing import Annotated

from msgspec import Meta

from ...data.model.record import Record


class BuildSettings(Record, frozen=True, forbid_unknown_fields=True):
    command: str | None = None
    preset: str | None = None
    dir: str | None = None  # relative to the checkout
    jobs: Annotated[int, Meta(ge=1)] | None = None
    timeout: Annotated[float, Meta(gt=0)] = 7200
    cache_size: str | int = "10GiB"
    mainline: str | None = None  # a branch
    at_once: Annotated[int, Meta(ge=1)] | None = None  # builds that a bisection makes side by side
