"""The [serve] section of vkwatch.toml."""

from typing import Annotated

from msgspec import Meta

from ..data.model.record import Record

Positive = Annotated[int, Meta(gt=0)]


class ServeSettings(Record, frozen=True, forbid_unknown_fields=True):
    hosts: tuple[str, ...] = ()  # public names that a proxy serves this under
    private: bool = False  # reading needs a token too
    max_upload_mib: Positive = 16
    max_unpacked_mib: Positive = 64
    requests_per_minute: Positive = 1200  # to the API, from one address
